#include "rules/catalogue.h"

namespace aneroid::rules {
namespace {

/// Why the program refuses `input`; nothing if it may take it.
std::string input_refusal(const Subject& subject, const DelegateCall& call,
                          const BoundArgument& input) {
  if (!input.value) {
    return "the program has no such input";
  }
  const HostTensor& tensor = call.host(input).tensor;
  const Type& type = subject.function[*input.value].type;
  if (!call.host(input).is_tensor() || tensor.dynamism != HostTensor::Dynamism::Static) {
    return "";
  }
  // Core ML has no scalars at its boundary, so the delegate passes one as [1].
  const auto wrapped = [](const Shape& shape) { return shape.empty() ? Shape{1} : shape; };
  if (!type.ranked ||
      compatible({type.dtype, wrapped(type.shape)}, {type.dtype, wrapped(tensor.shape)})) {
    return "";
  }
  return fmt::format("it is {} where the program takes {}", to_string(tensor.shape),
                     to_string(type.shape));
}

void check_input_mismatch(Subject& subject) {
  std::vector<std::string> messages;
  for (const DelegateCall& call : subject.calls) {
    for (const BoundArgument& input : call.inputs) {
      if (const std::string why = input_refusal(subject, call, input); !why.empty()) {
        messages.push_back(
            fmt::format("Method `{}` passes `{}`, but {}.", call.method->name, input.name, why));
      }
    }
  }
  if (!messages.empty()) {
    subject.report({}, messages[0] + likewise(messages.size(), "input"));
  }
}

}  // namespace

Rule input_mismatch() {
  return {
      .id = "input-mismatch",
      .title = "A method passes an input that the program does not take",
      .explanation =
          "Core ML checks each input's name and shape against the model's description, and fails "
          "the prediction if one is missing or not allowed.",
      .remedy = "Export again, with the same shapes for PyTorch and for Core ML.",
      .severity = Severity::Error,
      .effect = Effect::Failure,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate},
      .check = check_input_mismatch,
  };
}

}  // namespace aneroid::rules
