#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "ane/model_forecast.h"
#include "host/core_ai.h"
#include "host/executor.h"
#include "host/keys.h"

namespace aneroid {

using Steps = std::vector<StepData>;
using Outputs = std::vector<Tensor>;

/// What the module or Core ML calls a method's value, if either names it.
std::string name_of_value(const Model& model, const Method& method, int index);

/// Throws an Error that names the model's kind and the way forward, unless it has ExecuTorch
/// methods or an ML Program.
void require_program(const Model& model);

/// Reads one step from each file of arrays, each photo, and each photo in a folder.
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
  /// Whose Neural Engine is modelled, if the numerics model one.
  TargetNames target;
  std::function<void(const Observation&)> observer;
  /// As in ExecutorOptions.
  uint8_t filler = 0;
  std::function<void(const Instruction&, MethodMemory&)> stand_in;
  /// What `quirks_for` gives, for a caller that runs many methods of one model.
  std::optional<Quirks> quirks;
  /// As in ExecutorOptions.
  CoreMlCall core_ml;
  /// As in SessionOptions.
  Reviser reviser;
};

/// Forecasts which ops of `model` the Neural Engine gets.
Quirks quirks_for(const Model& model, const TargetNames& target);

/// Runs any model step by step, keeping its state.
class Runner {
 public:
  struct Input {
    std::string name;
    /// With the default shape, or the largest if it has none.
    Type type;
    /// Whether a value has to be given: not for a number fixed at export, nor an optional feature.
    bool is_required = true;
    /// Set for an image, which also takes a photo of any size.
    Feature::Color color = Feature::Color::None;
  };

  /// `model` must outlive the runner, unchanged. Any Error here or later names it.
  explicit Runner(const Model& model, const RunOptions& options = {});

  const std::vector<Input>& inputs() const { return inputs_; }
  /// Empty where an output has none.
  const std::vector<std::string>& output_names() const { return output_names_; }

  /// Whether it is a Core AI model with compressed weights, which only its runtime can tell.
  bool is_compressed_inside() const { return is_compressed_inside_; }

  /// One value for each input. Throws an Error that names `step` if it does not suit the model.
  std::vector<std::optional<Tensor>> bind(const StepData& step) const;
  /// The steps with their arrays in order, which suit any model of the same signature.
  Steps by_position(Steps steps) const;
  /// The arrays of `step`, which are outputs to expect, in the order of the model's.
  Outputs in_output_order(const StepData& step) const;
  /// Throws a ModelFault if the model would fail on a device whatever its inputs.
  Outputs run(const StepData& step);

 private:
  void open_method(const RunOptions& options, SessionOptions session);
  void open_program(const RunOptions& options, const SessionOptions& session);
  void open_core_ai(const RunOptions& options);
  Outputs run_in_core_ai(const std::vector<std::optional<Tensor>>& inputs);
  Outputs compute(const StepData& step);
  Outputs predict(const std::vector<std::optional<Tensor>>& inputs);

  const Model& model_;
  std::function<void(const Observation&)> observer_;
  std::vector<Input> inputs_;
  std::vector<std::string> output_names_;
  std::unique_ptr<Executor> executor_;
  std::unique_ptr<Predictor> predictor_;
  std::unique_ptr<CoreAi> core_ai_;
  bool is_compressed_inside_ = false;
  const Function* function_ = nullptr;
};

/// The outputs of each step.
std::vector<Outputs> run(const Model& model, const Steps& steps, const RunOptions& options = {});

}  // namespace aneroid
