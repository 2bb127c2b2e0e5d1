#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "host/delegate.h"
#include "host/memory.h"
#include "ir/model.h"

namespace aneroid {

struct ExecutorOptions {
  /// How to run each Core ML function.
  SessionOptions session;
  /// What memory holds before it is first written.
  uint8_t filler = 0;
  /// Sees each input of a Core ML function, by name; and with no function, each tensor that a
  /// kernel reads or writes, by the kernel's name.
  std::function<void(const Function*, const std::string&, const Tensor&)> observer;
  /// Does the work of each instruction that Aneroid cannot run. If null, such a method is refused.
  std::function<void(const Instruction&, MethodMemory&)> stand_in;
  /// If set, it takes the place of every Core ML function.
  CoreMlCall core_ml;
};

/// What `instruction` needs that Aneroid lacks, such as "the backend XnnpackBackend"; else empty.
std::string lacking_for(const Method& method, const Instruction& instruction);
/// The same for a whole method, as a list.
std::string lacking_for(const Method& method);

/// Runs a method of a .pte as ExecuTorch would, keeping buffers and Core ML state between calls.
/// Portable kernels run through their lowerings to MIL.
class Executor {
 public:
  /// `model` must outlive the executor, unchanged.
  Executor(const Model& model, const Method& method, ExecutorOptions options = {});
  ~Executor();

  /// One value for each of the method's inputs; nothing leaves a number as it was exported. Returns
  /// the outputs that the PyTorch module has, but for None and strings.
  std::vector<Tensor> run(const std::vector<std::optional<Tensor>>& inputs);

 private:
  struct Kernel;

  /// Returns the index of the next instruction.
  int step(int index);
  void call_delegate(int index);
  void call_kernel(int index);
  void observe(const Function* function, const std::string& name, const Tensor& value) const;
  CoreMlDelegate& loaded(int delegate);

  const Model& model_;
  const Method& method_;
  ExecutorOptions options_;
  MethodMemory memory_;
  std::vector<std::unique_ptr<CoreMlDelegate>> delegates_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace aneroid
