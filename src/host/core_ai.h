#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "formats/npz.h"
#include "ir/model.h"
#include "support/worker.h"

namespace aneroid {

/// A buffer that a Core ML function takes and returns, and that Core AI is to keep as a state.
struct KeptBuffer {
  std::string name;
  std::string function;
  /// The function's names for its old and its new value. Either may be empty.
  std::string input;
  std::string output;
  Tensor initial;
};

/// How a product of two computed fp16 tensors is written. Apple's CPU runtime sums a plain one in
/// fp16, which the Neural Engine does not. A wide one is in fp32, and so is only for finding that
/// out.
enum class Sums : uint8_t { Plain, Wide };

/// Apple's Core AI compiler and CPU runtime, from the wheel `coreai-core`. They may abort, so they
/// have a process of their own: python/aneroid/core_ai. Errors leave naming the file to the caller.
class CoreAi {
 public:
  struct Ports {
    std::vector<std::pair<std::string, Type>> inputs;
    std::vector<std::string> outputs;
    /// Whether the model has compressed weights or activations.
    bool is_compressed = false;
  };

  /// Throws an Error that says what to install, if the wheel is missing.
  CoreAi();

  /// Writes the functions of the .mlpackage at `package` as the .aimodel `asset`.
  void write(const Path& package, const std::vector<KeptBuffer>& buffers, Sums sums,
             const Path& asset);

  /// Loads a function, or the usual one if `function` is empty, with its states at zero.
  Ports open(const Path& asset, const std::string& function);

  /// One step of the open function. Nothing if `seconds` pass first, after which this is of no use.
  std::optional<Arrays> run(const Arrays& inputs, double seconds = INFINITY);

 private:
  /// Takes and gives JSON.
  std::optional<std::string> ask(const std::string& request, double seconds = INFINITY);

  TemporaryFolder folder_;
  Worker worker_;
};

}  // namespace aneroid
