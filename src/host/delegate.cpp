#include "host/delegate.h"

#include <algorithm>
#include <unordered_set>

namespace aneroid {
namespace {

/// The delegate keeps names in ordered sets.
void drop_repeats(std::vector<std::string>& names) {
  std::unordered_set<std::string> seen;
  std::erase_if(names, [&](const std::string& name) { return !seen.insert(name).second; });
}

/// ExecuTorch lets through a size below the range that Core ML enforces.
void check_least_sizes(const Feature& feature, const Shape& shape) {
  for (size_t axis = 0; axis < std::min(shape.size(), feature.ranges.size()); ++axis) {
    const SizeRange& range = feature.ranges[axis];
    if (shape[axis] == 1 && range.lower == 2 && range.upper != 2) {
      throw ModelFault(
          fmt::format("the input `{}` has the shape {}, but Core ML takes {}; see "
                      "`aneroid explain size-one-refused`",
                      feature.name, to_string(shape), feature.allowed_shapes()));
    }
  }
}

}  // namespace

CoreMlDelegate::CoreMlDelegate(const Program& program, const std::string& function, Binding binding,
                               const SessionOptions& options)
    : binding_(std::move(binding)), predictor_(program, function, options) {
  drop_repeats(binding_.inputs);
  drop_repeats(binding_.outputs);
}

size_t CoreMlDelegate::count_inputs(size_t arguments) const {
  if (arguments != binding_.inputs.size() + binding_.outputs.size()) {
    throw ModelFault(
        fmt::format("the Core ML model has {} inputs and {} outputs, but its delegate is called "
                    "with {} arguments",
                    binding_.inputs.size(), binding_.outputs.size(), arguments));
  }
  return binding_.inputs.size();
}

void CoreMlDelegate::check_dtype(size_t argument, DType dtype) const {
  constexpr std::array kTaken = {DType::Bool, DType::U8,  DType::I16, DType::I32,
                                 DType::I64,  DType::F16, DType::F32, DType::F64};
  if (std::ranges::count(kTaken, dtype) == 0) {
    const size_t inputs = binding_.inputs.size();
    throw ModelFault(fmt::format(
        "`{}` is {}, which the Core ML delegate refuses",
        argument < inputs ? binding_.inputs[argument] : binding_.outputs.at(argument - inputs),
        name_of(dtype)));
  }
}

std::vector<Tensor> CoreMlDelegate::execute(const std::vector<Tensor>& inputs,
                                            const CoreMlCall& instead) {
  NamedValues named;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const Feature* feature = predictor_.input(binding_.inputs[i]);
    if (feature != nullptr) {
      check_least_sizes(*feature, inputs[i].shape());
    }
    const Tensor input = inputs[i].rank() == 0 ? inputs[i].reshaped({1}) : inputs[i];
    named.emplace(binding_.inputs[i], feature != nullptr && is_integer(feature->dtype)
                                          ? input.as(feature->dtype)
                                          : input);
  }
  const NamedValues results = instead ? instead(named) : predictor_.predict(named);
  std::vector<Tensor> outputs;
  for (const std::string& name : binding_.outputs) {
    if (!results.contains(name) || !std::holds_alternative<Tensor>(results.at(name))) {
      throw ModelFault(fmt::format("the Core ML model has no array output `{}`", name));
    }
    outputs.push_back(std::get<Tensor>(results.at(name)));
  }
  return outputs;
}

Tensor CoreMlDelegate::converted(size_t index, const Tensor& output, const Type& planned) const {
  const bool is_one_number = output.count() == 1 && output.rank() <= 1 && planned.rank() <= 1;
  if (output.rank() != planned.rank() && !is_one_number) {
    refuse(index, output.shape(), planned.shape);
  }
  return (is_one_number ? output.reshaped(Shape(planned.rank(), 1)) : output).as(planned.dtype);
}

void CoreMlDelegate::refuse(size_t index, const Shape& given, const Shape& planned) const {
  throw ModelFault(fmt::format(
      "the Core ML output `{}` has the shape {}, but ExecuTorch planned {} for it. On a device "
      "that {}; see `aneroid explain output-mismatch`",
      binding_.outputs.at(index), to_string(given), to_string(planned),
      element_count(given) > element_count(planned) ? "overwrites other memory" : "is an error"));
}

}  // namespace aneroid
