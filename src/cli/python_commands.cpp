#include "cli/python_commands.h"

#include <unistd.h>

#include <algorithm>
#include <string>
#include <vector>

#include "support/error.h"
#include "support/python.h"

namespace aneroid::cli {

void hand_over_to_python(std::span<char*> words) {
  if (words.size() < 2 ||
      std::ranges::count(kPythonCommands, words[1], &PythonCommand::name) == 0) {
    return;
  }
  std::vector<std::string> command = python_command(words[1]);
  std::vector<char*> line;
  std::ranges::transform(command, std::back_inserter(line),
                         [](std::string& word) { return word.data(); });
  line.insert(line.end(), words.begin() + 2, words.end());
  line.push_back(nullptr);
  ::execvp(line[0], line.data());
  fail("`{}` needs Python, and there is no python3 on the PATH", words[1]);
}

}  // namespace aneroid::cli
