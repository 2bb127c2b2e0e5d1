#pragma once

#include "ops/registry.h"
#include "runtime/twins/twin.h"

namespace aneroid {

struct Plan;

/// One op that a run executes, with what has been worked out for it so far.
struct Step {
  enum class Kind : uint8_t { Compute, Cond, While, ReadState, WriteState, SliceUpdate };

  Step(const Function& function, const Op& op);

  const OpDef* def;
  Kind kind;
  OpCall call;
  /// The value behind each of `call.operands`.
  std::vector<ValueId> sources;
  std::vector<Plan> blocks;
  /// The values that nothing reads after this step.
  std::vector<ValueId> dying;
  /// The state that the next step overwrites with this step's result, if it does.
  std::optional<ValueId> replaced_state;
  /// The operand that is the previous step's result, if this step alone reads it, and is
  /// elementwise or a part of attention. The two may then run as one.
  std::optional<int> carried;

  /// Which operands are not constants; set on the first run.
  std::optional<std::vector<int>> variables;
  /// Whether `call.results` and `twin` hold for the shapes in `call`, whatever the values.
  bool is_settled = false;
  twins::Twin twin;
  /// Whether its result is still to be made what the Neural Engine would give.
  bool takes_engine_result = false;
  /// For each operand, its value in this run if that is strided.
  std::vector<const Strided*> strided;
};

/// A block's ops, less the constants.
struct Plan {
  const Block* block;
  std::vector<Step> steps;
  /// The values that the block owns and that outlive its last step.
  std::vector<ValueId> returned;
};

/// Plans a verified function.
Plan make_plan(const Function& function);

}  // namespace aneroid
