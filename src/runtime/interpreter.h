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
  Results run_block(Plan& plan, const std::vector<ValueId>& ids, Results inputs);
  void run_step(Step& step);
  void run_loop(Step& step);
  void write_state(Step& step);
  bool update_in_place(Step& step);
  void compute(Step& step);

  void bind_constants(Step& step);
  void bind(Step& step);
  void settle(Step& step);
  void set_outputs(const Op& op, Results values);
  bool is_true(ValueId id);
  Datum value_of(ValueId id);
  std::optional<Datum>& slot(ValueId id) { return slots_[static_cast<size_t>(id)]; }

  const Function& function_;
  const SessionOptions& options_;
  StateStore& states_;
  UseDef uses_;
  Constants constants_;
  Plan plan_;
  std::vector<std::optional<Datum>> slots_;
  int64_t iterations_ = 0;
};

}  // namespace aneroid
