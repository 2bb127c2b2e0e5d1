#include <algorithm>

#include "rules/catalogue.h"
#include "support/text.h"

namespace aneroid::rules {
namespace {

/// Whether a result of `type` can be copied into `tensor`. Core ML passes a scalar as [1].
bool fits(const Type& type, const HostTensor& tensor) {
  if (!type.ranked) {
    return true;
  }
  if (tensor.shape.empty()) {
    return std::ranges::all_of(type.shape, [](int64_t size) { return size == 1 || size < 0; });
  }
  const Shape shape = type.shape.empty() ? Shape{1} : type.shape;
  if (shape.size() != tensor.shape.size()) {
    return false;
  }
  if (tensor.dynamism != HostTensor::Dynamism::Static) {
    return tensor.dynamism == HostTensor::Dynamism::Unbounded ||
           Graph::product(shape) <= Graph::product(tensor.shape);
  }
  return std::ranges::equal(shape, tensor.shape,
                            [](int64_t size, int64_t room) { return size < 0 || size == room; });
}

/// Results with one kind of mismatch, and the message for the first.
struct Mismatches {
  Ops producers;
  size_t count = 0;
  std::string first;

  void add(const Op* producer, std::string message) {
    if (producer != nullptr) {
      producers.push_back(producer);
    }
    if (count++ == 0) {
      first = std::move(message);
    }
  }
  std::string message() const { return first + likewise(count, "result"); }
};

struct Tally {
  Mismatches absent;
  Mismatches shapes;
  Mismatches dtypes;
};

void compare(const Subject& subject, const DelegateCall& call, const BoundArgument& output,
             Tally& tally) {
  if (!output.value) {
    tally.absent.add(nullptr, fmt::format("Method `{}` asks for a result `{}`, which the program "
                                          "does not return.",
                                          call.method->name, output.name));
    return;
  }
  if (!call.host(output).is_tensor()) {
    return;
  }
  const HostTensor& tensor = call.host(output).tensor;
  const Type& type = subject.function[*output.value].type;
  const Op* producer = subject.graph.uses.producer(*output.value);
  const std::optional<DType> dtype = dtype_of_scalar_type(tensor.scalar_type);
  if (!fits(type, tensor)) {
    tally.shapes.add(
        producer,
        fmt::format("The program returns `{}` as {}, but method `{}` has room for {}. The delegate "
                    "copies it all the same, which gives wrong values or corrupts memory.",
                    output.name, to_string(type.shape), call.method->name,
                    to_string(tensor.shape)));
  } else if (dtype && is_float(type.dtype) && is_integer(*dtype)) {
    tally.dtypes.add(
        producer,
        fmt::format("The program returns `{}` as {}, but method `{}` expects {}. Older runtimes "
                    "abort in that copy, and large integers come back rounded.",
                    output.name, name_of(type.dtype), call.method->name, name_of(*dtype)));
  }
}

void check_output_mismatch(Subject& subject) {
  Tally tally;
  for (const DelegateCall& call : subject.calls) {
    if (call.names != call.arguments) {
      tally.absent.add(nullptr, fmt::format("Method `{}` passes {}, but the program has {} for "
                                            "inputs and results, so the delegate refuses the call.",
                                            call.method->name, counted(call.arguments, "argument"),
                                            counted(call.names, "distinct name")));
    }
    for (const BoundArgument& output : call.outputs) {
      compare(subject, call, output, tally);
    }
  }
  if (tally.absent.count > 0) {
    subject.report({}, tally.absent.message()).effect = Effect::Failure;
  }
  if (tally.shapes.count > 0) {
    subject.report(tally.shapes.producers, tally.shapes.message());
  }
  if (tally.dtypes.count > 0) {
    Finding& finding = subject.report(tally.dtypes.producers, tally.dtypes.message());
    finding.severity = Severity::Warning;
    finding.effect = Effect::Failure;
    finding.evidence = Evidence::MeasuredOnce;
    finding.remedy = "Cast the result to int32 in the model.";
  }
}

}  // namespace

Rule output_mismatch() {
  return {
      .id = "output-mismatch",
      .title = "A program's results differ from what the method expects",
      .explanation =
          "ExecuTorch plans memory from PyTorch's shapes, and the delegate copies whatever Core ML "
          "returns into it, checking the size only afterwards. Where coremltools lowers an op to "
          "another shape, as it does `diagonal` and `argmax` without `dim`, the copy overruns. A "
          "different count, rank or size is an error, and a float result for an integer tensor is "
          "a warning. A change of width is harmless.",
      .remedy =
          "Keep the op that makes this result out of the delegate, or write it another way: "
          "flatten before `argmax`, index instead of `diagonal`.",
      .severity = Severity::Error,
      .effect = Effect::WrongResult,
      .evidence = Evidence::Proved,
      .sources = {"https://github.com/pytorch/executorch/issues/11718",
                  "https://github.com/pytorch/executorch/issues/11715",
                  "https://github.com/pytorch/executorch/issues/11714", sources::kDelegate},
      .check = check_output_mismatch,
      .repaired_with = "diagonal-as-mask",
  };
}

}  // namespace aneroid::rules
