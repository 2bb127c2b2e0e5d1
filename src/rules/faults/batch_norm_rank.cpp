#include "rules/catalogue.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

bool has_rank_five(const Graph& graph, const Op& op) {
  return graph.result_shape(op).size() == 5;
}

void check_batch_norm_rank(Subject& subject) {
  const Ops ops =
      subject.ops({"batch_norm"}, [&](const Op& op) { return has_rank_five(subject.graph, op); });
  if (!ops.empty()) {
    subject.report(
        ops,
        fmt::format("{} normalises {}; at rank 5 this is reported to crash Apple's compiler.{}",
                    subject.name(*ops[0]), to_string(subject.graph.result_shape(*ops[0])),
                    likewise(ops.size())));
  }
}

Replacement batch_norm_at_rank_four(Builder& builder, const Graph& /*graph*/, const Op& op) {
  const Var x = operand(builder, op, "x");
  std::vector<Given> arguments = arguments_of(builder, op);
  set_argument(arguments, {"x", flatten(x, 2, 3)});
  return Vars{reshape(builder.op(op.type, arguments), sizes(x))};
}

}  // namespace

Rule batch_norm_rank() {
  return {
      .id = "batch-norm-rank",
      .title = "A `batch_norm` has rank 5",
      .explanation =
          "The process is reported to die, often but not always, while Core ML compiles "
          "`BatchNorm3d` on an M1 Pro.",
      .remedy = "Reshape to rank 4 around it, or write it as a multiplication and an addition.",
      .severity = Severity::Warning,
      .effect = Effect::Failure,
      .evidence = Evidence::MeasuredOnce,
      .sources = {"https://github.com/pytorch/executorch/issues/11701"},
      .check = check_batch_norm_rank,
      .repairs = {{.apply = replacing(batch_norm_at_rank_four, "normalised at rank 4")}},
  };
}

}  // namespace aneroid::rules
