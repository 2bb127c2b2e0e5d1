#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "formats/npz.h"
#include "host/executor.h"
#include "tasks/check.h"

namespace aneroid {

/// The arrays of one call, under their names or as `input_0`, `output_0` and so on.
struct StepData {
  /// What messages call them: their file, say.
  std::string origin;
  Arrays arrays;
};

using Steps = std::vector<StepData>;
using Outputs = std::vector<Tensor>;

/// Reads one step from each file.
Steps read_steps(const std::vector<Path>& files);

/// A value met during a run.
struct Observation {
  /// Null for a tensor that a portable kernel reads or writes.
  const Function* function = nullptr;
  /// Null for an input of the function, and for a kernel's tensor.
  const Op* op = nullptr;
  ValueId id{};
  /// The value's name, or the kernel's.
  std::string_view name;
  const Tensor& value;
};

struct RunOptions {
  /// A method of a .pte or a function of a Core ML model; by default, the usual one.
  std::string method;
  Numerics numerics = Numerics::Declared;
  /// 0 means one for each core.
  int threads = 0;
  /// For Numerics::Ane.
  TargetNames target;
  std::function<void(const Observation&)> observer;
  /// As in ExecutorOptions.
  uint8_t filler = 0;
  std::function<void(const Instruction&, MethodMemory&)> stand_in;
};

/// Runs any model step by step, keeping its state.
class Runner {
 public:
  struct Port {
    std::string name;
    /// With the default shape, or the largest if it has none.
    Type type;
    /// Whether a value has to be given: not for a number fixed at export, nor an optional feature.
    bool is_required = true;
  };

  /// `model` must outlive the runner, unchanged. Any Error here or later names it.
  explicit Runner(const Model& model, const RunOptions& options = {});

  const std::vector<Port>& inputs() const { return inputs_; }
  /// Empty where an output has none.
  const std::vector<std::string>& output_names() const { return output_names_; }

  /// One value for each input. Throws an Error that names `step` if it does not suit the model.
  std::vector<std::optional<Tensor>> bind(const StepData& step) const;
  /// The steps under keys by position, which suit any model of the same signature.
  Steps by_position(Steps steps) const;
  /// Throws a ModelFault if the model would fail on a device whatever its inputs.
  Outputs run(const StepData& step);

 private:
  void open_method(const RunOptions& options, SessionOptions session);
  void open_program(const RunOptions& options, const SessionOptions& session);
  Outputs predict(const std::vector<std::optional<Tensor>>& inputs);

  const Model& model_;
  std::function<void(const Observation&)> observer_;
  std::vector<Port> inputs_;
  std::vector<std::string> output_names_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Predictor> predictor_;
  const Function* function_ = nullptr;
};

/// The outputs of each step.
std::vector<Outputs> run(const Model& model, const Steps& steps, const RunOptions& options = {});

/// Writes each step's outputs as an .npz, as `output_0` and so on; all of the files or none.
void write_outputs(const std::vector<Outputs>& steps, const std::vector<Path>& files);

}  // namespace aneroid
