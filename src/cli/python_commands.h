#pragma once

#include <array>
#include <span>
#include <string_view>

namespace aneroid::cli {

/// A command that needs `transformers`, and so is the Python module `aneroid.NAME`.
struct PythonCommand {
  std::string_view name;
  const char* summary;
};

constexpr std::array kPythonCommands = {
    PythonCommand{"export", "Export a Hugging Face checkpoint as an app wants it"},
    PythonCommand{"chat", "Talk to an exported language model on this machine"}};

/// If the command line names one of those, this process becomes it. Throws an Error if there is no
/// Python.
void hand_over_to_python(std::span<char*> words);

}  // namespace aneroid::cli
