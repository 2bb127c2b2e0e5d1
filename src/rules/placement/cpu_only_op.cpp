#include <algorithm>
#include <map>

#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

/// A way to write ops of `type` for the Neural Engine; empty if none is known.
std::string_view rewrite_for(std::string_view type) {
  static const std::map<std::string_view, std::string_view> rewrites = {
      {"lstm gru rnn", "Unroll it into linear, sigmoid and tanh."},
      {"scatter scatter_nd scatter_along_axis slice_update",
       "Blend with a one-hot mask, use `concat`, or update the tensor in the app."},
      {"cumsum", "Multiply by a constant triangular matrix."},
      {"sin cos", "Compute tables of sines and cosines ahead of time."},
      {"band_part one_hot range_1d", "Make the mask or range a constant."},
      {"logical_and logical_or logical_xor", "Multiply fp16 masks, or take their maximum."},
      {"sinh cosh atanh tan mod reduce_prod", "Write it through exp, log and floor."},
      {"cond while_loop", "Unroll or flatten it."},
      {"pad", "Pad with slices and `concat`."},
  };
  for (const auto& [types, rewrite] : rewrites) {
    if (std::ranges::count(split(types, ' '), type) > 0) {
      return rewrite;
    }
  }
  return {};
}

void check_cpu_only_op(Subject& subject) {
  std::map<std::string_view, Ops> by_type;
  for (const Obstacle obstacle : {Obstacle::OpType, Obstacle::Form}) {
    for (const Op* op : subject.blocked_by(obstacle)) {
      by_type[op->type].push_back(op);
    }
  }
  for (const auto& [type, ops] : by_type) {
    Finding* finding = report_if_costly(subject, ops);
    if (finding != nullptr && !rewrite_for(type).empty()) {
      finding->remedy = rewrite_for(type);
    }
  }
}

}  // namespace

Rule cpu_only_op() {
  return {
      .id = "cpu-only-op",
      .title = "The Neural Engine has no such op",
      .explanation =
          "Recurrent layers, scatters, `cumsum`, sorting, control flow and most inverse and "
          "hyperbolic functions run only on the CPU, and so do `sin` and `cos` before the A16 and "
          "M3. Apple publishes no list, so this one comes from recorded plans. Core ML plans in "
          "program order, so such an op also takes its cheap neighbours along.",
      .remedy = "Move the op to the start or the end of the model, or out of it.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredByTwoOrMore,
      .sources = {sources::kDispatchStudy, sources::kAneGuide,
                  "https://github.com/apple/coremltools/issues/1780"},
      .check = check_cpu_only_op,
      .repairs = {hoisting(), engine_forms()},
  };
}

}  // namespace aneroid::rules
