#include <algorithm>

#include "ir/feature_index.h"
#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

bool is_passed(DType dtype) {
  using enum DType;
  return std::ranges::count(std::initializer_list<DType>{Bool, U8, I16, I32, I64, F16, F32, F64},
                            dtype) > 0;
}

/// What the argument is, if the delegate refuses that; else nothing.
std::string refusal(const FeatureIndex& inputs, const DelegateCall& call,
                    const BoundArgument& argument) {
  const HostValue& value = call.host(argument);
  if (!value.is_tensor()) {
    return "a value that is not a tensor";
  }
  const std::optional<DType> dtype = dtype_of_scalar_type(value.tensor.scalar_type);
  if (!dtype || !is_passed(*dtype)) {
    return fmt::format("a tensor of {}", dtype ? name_of(*dtype) : "an unusual dtype");
  }
  const Feature* feature = inputs.find(argument.name);
  return feature != nullptr && feature->kind == Feature::Kind::Image ? "an image" : "";
}

void check_units(Subject& subject, const DelegateCall& call) {
  const Instruction& instruction = call.method->instructions[call.site.instruction];
  const std::string units =
      call.method->delegates[instruction.target].compile_spec("compute_units");
  if (!units.empty() && !find_units(units)) {
    subject
        .report({},
                fmt::format(
                    "Method `{}` asks for the compute units `{}`, so the delegate does not load.",
                    call.method->name, units))
        .remedy = "Export with all, cpu_and_ne, cpu_and_gpu or cpu_only.";
  }
}

void check_delegate_argument(Subject& subject) {
  const FeatureIndex inputs(subject.function.signature.inputs);
  std::vector<std::string> messages;
  for (const DelegateCall& call : subject.calls) {
    check_units(subject, call);
    for (const auto* arguments : {&call.inputs, &call.outputs}) {
      for (const BoundArgument& argument : *arguments) {
        if (const std::string what = refusal(inputs, call, argument); !what.empty()) {
          messages.push_back(
              fmt::format("Method `{}` passes `{}` as {}, which the delegate refuses.",
                          call.method->name, argument.name, what));
        }
      }
    }
  }
  if (!messages.empty()) {
    subject.report({}, messages[0] + likewise(messages.size(), "argument"));
  }
}

}  // namespace

Rule delegate_argument() {
  return {
      .id = "delegate-argument",
      .title = "The delegate cannot pass an argument",
      .explanation =
          "ExecuTorch's Core ML delegate passes tensors of bool, uint8, int16, int32, int64, "
          "fp16, fp32 and fp64, to inputs that are arrays. It refuses int8, bf16 and other "
          "dtypes, plain numbers and image inputs, and it does not load with compute units that "
          "it does not know.",
      .remedy =
          "Cast the tensor to one of those dtypes outside the delegate, and wrap numbers as "
          "tensors.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check_delegate_argument,
  };
}

}  // namespace aneroid::rules
