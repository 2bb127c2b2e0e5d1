#pragma once

#include "runtime/constants.h"
#include "runtime/plan.h"
#include "runtime/session.h"
#include "runtime/states.h"

namespace aneroid {

/// Executes a verified function on values in their stored form.
class Interpreter {
 public:
  /// The arguments must outlive it, and `options.pool` must be set.
  Interpreter(const Function& function, const SessionOptions& options, StateStore& states);

  /// Gives `ids`, which are the function's inputs, these values, and returns the outputs.
  Results run(const std::vector<ValueId>& ids, Results inputs);

 private:
  /// A value during a run. One that is strided is made dense only when an op needs it so.
  struct Slot {
    std::optional<Datum> datum;
    std::optional<Strided> strided;
  };

  Results run_block(Plan& plan, const std::vector<ValueId>& ids, Results inputs);
  /// Runs the first step, with any that fuse with it, and returns how many that is.
  size_t run_step(std::span<Step> steps);
  void run_loop(Step& step);
  void write_state(Step& step);
  bool update_in_place(Step& step);
  size_t run_twin(std::span<Step> steps);
  std::optional<Strided> run_attention(Step& scoring, const twins::Chain& chain,
                                       std::span<Step> rest);
  bool bind_carried(Step& step, const Shape& shape);
  bool extend(Step& step, const Shape& shape, twins::Chain& chain);
  void run_reference(Step& step);
  void finish(Step& step, Results results);
  void bind_constants(Step& step);
  void bind(Step& step, const Shape* carried_shape = nullptr);
  void bind_dense(Step& step);
  void settle(Step& step);
  void choose_twin(Step& step, const OpCall& call);
  bool rounds_at_once(const Step& step) const;
  void set_outputs(const Op& op, Results values);
  bool is_true(ValueId id);
  Datum& dense_value(ValueId id);
  Datum value_of(ValueId id);
  Slot& slot(ValueId id) { return slots_[static_cast<size_t>(id)]; }
  twins::Inputs inputs_of(const Step& step) { return {step.call, step.strided, *options_.pool}; }

  const Function& function_;
  const SessionOptions& options_;
  StateStore& states_;
  UseDef uses_;
  Constants constants_;
  twins::WeightCache weights_;
  Plan plan_;
  std::vector<Slot> slots_;
  /// Whether every op's result must exist as a tensor, for an observer or for the engine's sake.
  bool shows_results_;
  int64_t iterations_ = 0;
};

}  // namespace aneroid
