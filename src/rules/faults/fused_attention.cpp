#include <cmath>

#include "ir/core_ml_facts.h"
#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

constexpr int kFirstAffected = 26;

void check_fused_attention(Subject& subject) {
  const Ops ops = subject.eligible_ops({"scaled_dot_product_attention"});
  if (!ops.empty() && subject.target.reaches(kFirstAffected)) {
    subject.report(ops, fmt::format("{} is fused attention, which is reported to give wrong "
                                    "results on the Neural Engine from iOS 26.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

Replacement unfused(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var query = operand(builder, op, "query");
  const double scale = 1 / std::sqrt(static_cast<double>(size(query, -1).known()));
  Var scores = matrix_product(query * scale, operand(builder, op, "key"), true);
  if (op.input("attn_mask")) {
    const Var mask = operand(builder, op, "attn_mask");
    scores = mask.dtype() == DType::Bool ? where(mask, scores, kMasked) : scores + mask;
  }
  return Vars{matrix_product(builder.op("softmax", {{"x", scores}, {"axis", -1}}),
                             operand(builder, op, "value"), false)};
}

}  // namespace

Rule fused_attention() {
  return {
      .id = "fused-attention",
      .title = "Fused attention gives wrong results from iOS 26",
      .explanation =
          "With `scaled_dot_product_attention` as one op, ExecuTorch's static Llama produced "
          "nonsense on the Neural Engine under iOS 26, and was right under iOS 18. Spelt as "
          "matmul, softmax and matmul it is right on both. No later release is known to be free "
          "of this.",
      .remedy = "Decompose attention into matmul, softmax and matmul, or export for iOS 17.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/pull/16057",
                  "https://github.com/pytorch/executorch/pull/16144"},
      .check = check_fused_attention,
      .repairs = {{.grade = RepairGrade::Rounding,
                   .apply = replacing(unfused, "spelled attention out as products and a softmax")}},
  };
}

}  // namespace aneroid::rules
