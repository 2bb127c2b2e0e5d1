#include <algorithm>

#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

void check_int64_narrowed(Subject& subject) {
  for (const DelegateCall& call : subject.calls) {
    const auto is_wide = [&](const BoundArgument& argument) {
      return call.host(argument).is_tensor() &&
             dtype_of_scalar_type(call.host(argument).tensor.scalar_type) == DType::I64;
    };
    const auto input = std::ranges::find_if(call.inputs, is_wide);
    if (input != call.inputs.end() && std::ranges::any_of(call.outputs, is_wide)) {
      subject.report({}, fmt::format("Method `{}` passes `{}` as int64 and expects int64 back, but "
                                     "Core ML computes in int32: values past 2147483647 wrap.",
                                     call.method->name, input->name));
      return;
    }
  }
}

}  // namespace

Rule int64_narrowed() {
  return {
      .id = "int64-narrowed",
      .title = "64-bit integers are computed in 32 bits",
      .explanation =
          "Core ML has no int64, so the delegate casts such inputs to int32 and values past 2^31 "
          "wrap without an error. This is harmless for tokens and positions, so it is reported "
          "only where the program also returns int64. No Core ML program can be right for larger "
          "values.",
      .remedy = "Keep arithmetic on large integers out of the delegate.",
      .severity = Severity::Note,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check_int64_narrowed,
  };
}

}  // namespace aneroid::rules
