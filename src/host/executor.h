#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "host/delegate.h"
#include "host/memory.h"
#include "ir/model.h"

namespace aneroid {

/// The method holds something that only a device build of ExecuTorch can run.
class CannotRun : public Error {
 public:
  using Error::Error;
};

struct ExecutorOptions {
  /// How to run each Core ML function. Null means the defaults.
  std::function<SessionOptions(const Function&)> session_for;
  std::shared_ptr<ThreadPool> pool;
  /// What memory holds before it is first written.
  uint8_t filler = 0;
  /// Sees the inputs of each Core ML call, by the index of its instruction.
  std::function<void(int, const std::vector<Tensor>&)> on_delegate_call;
};

/// Throws a CannotRun that lists the other backends and unknown kernels in `method`, if any.
void require_runnable(const Method& method);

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

  const MethodMemory& memory() const { return memory_; }

 private:
  struct Kernel;

  /// Returns the index of the next instruction.
  int step(int index);
  void call_delegate(int index);
  void call_kernel(int index);
  CoreMlDelegate& loaded(int delegate);

  const Model& model_;
  const Method& method_;
  ExecutorOptions options_;
  MethodMemory memory_;
  std::vector<std::unique_ptr<CoreMlDelegate>> delegates_;
  std::vector<std::unique_ptr<Kernel>> kernels_;
};

}  // namespace aneroid
