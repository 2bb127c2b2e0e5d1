#include "ane/method_forecast.h"

#include <algorithm>
#include <set>

#include "support/text.h"

namespace aneroid {
namespace {

/// No timing of the host's part is public, so its range is wide.
constexpr double kHostSpread = 3;

/// The tensors among a kernel's arguments, lists included, in order and once each.
std::vector<const HostTensor*> tensors_of(const Method& method, const Instruction& kernel) {
  std::vector<const HostTensor*> tensors;
  std::set<int64_t> seen;
  const auto add = [&](int64_t index) {
    if (index >= 0 && method.values.at(index).is_tensor() && seen.insert(index).second) {
      tensors.push_back(&method.values[index].tensor);
    }
  };
  for (const int index : kernel.arguments) {
    add(index);
    if (method.values.at(index).refers_to_values()) {
      std::ranges::for_each(method.values[index].items, add);
    }
  }
  return tensors;
}

double bytes_of(const HostTensor& tensor) {
  const DType dtype = dtype_of_scalar_type(tensor.scalar_type).value_or(DType::U8);
  return Graph::product(tensor.shape) * bits_of(dtype) / 8;
}

/// How many products each result of a kernel sums; 0 unless it is a product or a convolution.
double summed(std::string_view kernel, const std::vector<const HostTensor*>& tensors) {
  const size_t left = kernel == "aten::addmm" ? 1 : 0;
  if (tensors.size() < left + 3) {
    return 0;
  }
  if (kernel == "aten::convolution") {
    return Graph::product(tensors[1]->shape, 1);
  }
  const bool is_product = kernel.ends_with("mm") || kernel.ends_with("::linear");
  return is_product ? Graph::from_end(tensors[left]->shape, 1) : 0;
}

double kernel_ms(const LatencyModel& model, const Method& method, const Instruction& kernel) {
  const std::vector<const HostTensor*> tensors = tensors_of(method, kernel);
  if (tensors.empty() || kernel.kernel.ends_with("et_view")) {
    return 0;
  }
  // `index_put_` copies its last tensor into its first, and touches no more of that.
  const HostTensor& result = *tensors.back();
  const bool selects = contains(kernel.kernel, "embedding") ||
                       contains(kernel.kernel, "slice_copy") || contains(kernel.kernel, "select") ||
                       kernel.kernel == "aten::index" || kernel.kernel == "aten::index_put_";
  double bytes = 0;
  for (const HostTensor* tensor : tensors) {
    bytes += selects ? std::min(bytes_of(*tensor), bytes_of(result)) : bytes_of(*tensor);
  }
  return model.host_kernel_ms(bytes,
                              2 * Graph::product(result.shape) * summed(kernel.kernel, tensors));
}

}  // namespace

// The delegate wraps a tensor of the program's dtype, and converts any other element by element.
double conversion_ms(const Method& method, int instruction, const Function& function,
                     const Chip& chip) {
  const LatencyModel model(chip);
  const Instruction& call = method.instructions.at(instruction);
  std::vector<ValueId> values;
  std::ranges::copy_if(function.inputs, std::back_inserter(values),
                       [&](ValueId id) { return function[id].type.is_tensor(); });
  const size_t inputs = values.size();
  std::ranges::copy(function.body.outputs, std::back_inserter(values));
  double ms = 0;
  for (size_t i = 0; i < std::min(values.size(), call.arguments.size()); ++i) {
    const HostValue& value = method.values.at(call.arguments[i]);
    const DType inner = function[values[i]].type.dtype;
    const DType outer = dtype_of_scalar_type(value.tensor.scalar_type).value_or(inner);
    if (value.is_tensor() && outer != inner) {
      ms += model.conversion_ms(Graph::product(value.tensor.shape), i < inputs ? outer : inner,
                                i < inputs ? inner : outer);
    }
  }
  return ms;
}

MethodForecast forecast_method(const Method& method, const Chip& chip,
                               const std::function<Callee(int instruction)>& callee_of) {
  const LatencyModel model(chip);
  MethodForecast result{.name = method.name};
  for (int i = 0; i < std::ssize(method.instructions); ++i) {
    const Instruction& instruction = method.instructions[i];
    if (instruction.kind == Instruction::Kind::Kernel) {
      result.host_ms += kernel_ms(model, method, instruction);
      ++result.host_kernels;
    }
    if (instruction.kind != Instruction::Kind::Delegate) {
      continue;
    }
    const Callee callee = callee_of(i);
    if (callee.function == nullptr) {
      ++result.other_calls;
      continue;
    }
    ++result.core_ml_calls;
    result.core_ml_ms += callee.forecast->ms;
    result.ms_low += callee.forecast->ms_low;
    result.ms_high += callee.forecast->ms_high;
    result.boundary_ms += conversion_ms(method, i, *callee.function, chip);
  }
  const double outside = result.host_ms + result.boundary_ms;
  result.ms = result.core_ml_ms + outside;
  result.ms_low += outside / kHostSpread;
  result.ms_high += outside * kHostSpread;
  return result;
}

}  // namespace aneroid
