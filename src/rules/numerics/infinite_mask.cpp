#include <algorithm>
#include <map>

#include <cmath>
#include "analysis/patterns.h"
#include "passes/passes.h"
#include "rules/catalogue.h"
#include "rules/repair.h"
#include "support/error.h"

namespace aneroid::rules {
namespace {

/// Adding any score under -16 to this rounds to minus infinity.
constexpr double kLowestHalf = -65504;

/// Whether the constant `id` holds a value that is, or is about to be, minus infinity in fp16.
bool has_infinity(const Graph& graph, ValueId id) {
  constexpr int64_t kSample = 256;
  const Tensor* tensor = graph.function.constant(id);
  if (tensor == nullptr || !tensor->has_data() || !is_float(tensor->dtype())) {
    return false;
  }
  const Tensor flat = tensor->reshaped({tensor->count()});
  const int64_t row =
      std::min(std::max(Graph::from_end(tensor->shape(), 1), kSample), flat.count());
  const int64_t sample = std::min(row, kSample);
  try {
    return std::ranges::any_of(std::initializer_list<int64_t>{0, row - sample}, [&](int64_t first) {
      return std::ranges::any_of(flat.rows(first, first + sample).to_reals(),
                                 [](double value) { return value <= kLowestHalf; });
    });
  } catch (const Error&) {
    return false;  // It lies in a damaged weight file.
  }
}

/// Finds the values that a few steps of masking make from such a constant.
class Masks {
 public:
  explicit Masks(const Graph& graph) : graph_(graph) {}

  bool reach(ValueId id, int steps = kLongestMaskChain) {
    // A mask that has become a condition is no longer added to anything.
    const auto [entry, is_new] = known_.try_emplace({id, steps}, false);
    if (is_new && is_float(graph_.function[id].type.dtype)) {
      entry->second = has_infinity(graph_, id) || (steps > 0 && reach_operands(id, steps - 1));
    }
    return entry->second;
  }

  /// Whether `id` lies on the way of a mask that `reach` has found.
  bool has_reached(ValueId id) const {
    return std::any_of(known_.lower_bound({id, 0}), known_.upper_bound({id, kLongestMaskChain}),
                       [](const auto& entry) { return entry.second; });
  }

 private:
  bool reach_operands(ValueId id, int steps) {
    const Op* op = graph_.uses.producer(id);
    bool found = false;
    if (op != nullptr && carries_mask(*op)) {
      for_each_operand(*op, [&](ValueId operand) { found = found || reach(operand, steps); });
    }
    return found;
  }

  const Graph& graph_;
  std::map<std::pair<ValueId, int>, bool> known_;
};

void check_infinite_mask(Subject& subject) {
  Masks masks(subject.graph);
  const Ops ops =
      subject.eligible_ops({"softmax", "scaled_dot_product_attention"}, [&](const Op& op) {
        const auto masked = op.input(masked_parameter(op));
        return masked && masks.reach(*masked);
      });
  if (ops.empty()) {
    return;
  }
  const Ops products = subject.ops({"mul"}, [&](const Op& op) {
    return (scalar_of(subject.graph, op, "x") == -INFINITY ||
            scalar_of(subject.graph, op, "y") == -INFINITY) &&
           masks.has_reached(op.outputs[0]);
  });
  if (products.empty()) {
    subject.report(ops, fmt::format("{} is masked with minus infinity, or a value that overflows "
                                    "to it, which the Neural Engine mishandles.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
    return;
  }
  Finding& finding = subject.report(
      ops,
      fmt::format("{} multiplies a mask by minus infinity. That is NaN wherever the mask is 0, "
                  "and so is all that {} gives.{}",
                  subject.name(*products[0]), subject.name(*ops[0]), likewise(ops.size())));
  finding.severity = Severity::Error;
  finding.evidence = Evidence::Proved;
}

}  // namespace

Rule infinite_mask() {
  return {
      .id = "infinite-mask",
      .title = "An attention mask holds minus infinity",
      .explanation =
          "Apple says that the Neural Engine mishandles minus infinity in a softmax, and masks "
          "with -10000 or -40000. A mask of fp32's lowest value becomes minus infinity in fp16, "
          "and fp16's own lowest does so as soon as a negative score is added. Masks that are "
          "inputs cannot be seen; of a large constant, only the ends of its first row are read.",
      .remedy = "Mask with -10000.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::AppleDocumented,
      .sources = {sources::kAppleRules},
      .check = check_infinite_mask,
      .repairs = {{.grade = RepairGrade::Rounding,
                   .apply =
                       [](const RepairContext& context) {
                         return done_to(soften_masks(context.edit()), "made masks finite");
                       }}},
  };
}

}  // namespace aneroid::rules
