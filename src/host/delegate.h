#pragma once

#include <memory>
#include <string>
#include <vector>

#include "ir/host.h"
#include "runtime/predictor.h"

namespace aneroid {

/// The model is at fault, not its inputs: on a device, the call would fail or corrupt memory.
class ModelFault : public Error {
 public:
  using Error::Error;
};

using CoreMlCall = std::function<NamedValues(const NamedValues&)>;

/// One loaded call of a Core ML function, with its own state. It binds arguments as ExecuTorch's
/// Core ML delegate does: by position, converting dtypes as C does, with rank 0 passed as [1].
class CoreMlDelegate {
 public:
  /// `program` must outlive it.
  CoreMlDelegate(const Program& program, const std::string& function, Binding binding,
                 const SessionOptions& options);

  /// How many of `arguments` are inputs. Throws a ModelFault if their number is wrong.
  size_t count_inputs(size_t arguments) const;
  const std::string& input_name(size_t index) const { return binding_.inputs.at(index); }
  /// Throws a ModelFault for a dtype that the delegate refuses.
  void check_dtype(size_t argument, DType dtype) const;

  /// The outputs in the shapes that Core ML gives them. `instead`, if set, computes them.
  std::vector<Tensor> execute(const std::vector<Tensor>& inputs,
                              const CoreMlCall& instead = nullptr);

  /// Output `index` for a tensor planned as `planned`. Throws a ModelFault if its rank differs.
  Tensor converted(size_t index, const Tensor& output, const Type& planned) const;
  /// The fault of an output that its tensor cannot be resized for.
  [[noreturn]] void refuse(size_t index, const Shape& given, const Shape& planned) const;

 private:
  Binding binding_;
  Predictor predictor_;
};

}  // namespace aneroid
