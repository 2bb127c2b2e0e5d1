
#include "analysis/patterns.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_nan_test(Subject& subject) {
  const Ops ops = subject.eligible_ops({"equal", "not_equal"}, [&](const Op& op) {
    return is_nan_test(subject.function, op) && dtype_of(subject.graph, op, "x") == DType::F16;
  });
  if (!ops.empty()) {
    subject.report(ops, fmt::format("{} tests for NaN in fp16, which the Neural Engine is reported "
                                    "to get wrong.{}",
                                    subject.name(*ops[0]), likewise(ops.size())));
  }
}

}  // namespace

Rule nan_test() {
  return {
      .id = "nan-test",
      .title = "A test for NaN may run on the Neural Engine",
      .explanation =
          "A program finds NaN by comparing a value with itself. In one model that marked an input "
          "with NaN, the test did not work on the Neural Engine.",
      .remedy = "Mark the case with a separate input, or keep the test in fp32.",
      .severity = Severity::Warning,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Anecdote,
      .sources = {"https://github.com/FluidInference/FluidAudio/issues/679"},
      .check = check_nan_test,
  };
}

}  // namespace aneroid::rules
