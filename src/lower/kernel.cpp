#include "lower/kernel.h"

#include <algorithm>

#include "ir/layout.h"
#include "lower/aten_ops.h"
#include "rewrite/rewriter.h"

namespace aneroid::lower {
namespace {

/// How many arguments come before the out-arguments. The last one repeats those, or is the result.
size_t count_of_inputs(const Instruction& instruction, const std::vector<HostValue>& values) {
  const std::vector<int>& all = instruction.arguments;
  require(!all.empty(), "it has no arguments");
  const size_t before_result = all.size() - 1;
  if (before_result > 1 && all[before_result - 1] == all.back()) {
    return before_result - 1;
  }
  const HostValue& result = values[all.back()];
  if (before_result > 1 && result.kind == HostValue::Kind::TensorList &&
      values[all[before_result - 1]].kind == HostValue::Kind::TensorList) {
    return before_result - 1;
  }
  return result.kind == HostValue::Kind::TensorList && result.items.size() <= before_result
             ? before_result - result.items.size()
             : before_result;
}

class KernelLowering {
 public:
  explicit KernelLowering(const std::vector<HostValue>& values)
      : values_(values), builder_(kernel_.function) {}

  LoweredKernel run(const Instruction& instruction) {
    const AtenOp* op = find_aten_op(instruction.kernel).op;
    require(op != nullptr, "Aneroid cannot run this kernel");
    AtenCall call(builder_);
    const std::vector<std::string_view> names =
        parameters_for(*op, count_of_inputs(instruction, values_));
    for (size_t i = 0; i < names.size(); ++i) {
      call.arguments.emplace_back(names[i], argument(instruction.arguments[i]));
    }
    kernel_.outputs = kernel_outputs(instruction, values_);
    for (const int index : kernel_.outputs) {
      call.results.push_back(result_type(values_[index]));
    }
    call.keeps_width = op->aliasing != Aliasing::Computes && call.results.size() == 1 &&
                       !instruction.kernel.starts_with("quantized");
    for (const Var result : lower_call(*op, call)) {
      kernel_.function.body.outputs.push_back(result.id());
    }
    kernel_.outputs.resize(kernel_.function.body.outputs.size());
    kernel_.function.body.ops = builder_.take_ops();
    remove_dead_ops(kernel_.function);
    return std::move(kernel_);
  }

 private:
  static Type result_type(const HostValue& value) {
    if (value.is_tensor()) {
      const bool is_static = value.tensor.dynamism == HostTensor::Dynamism::Static;
      return {value.tensor.dtype(),
              is_static ? value.tensor.shape : Shape(value.tensor.shape.size(), kUnknown)};
    }
    return {value.kind == HostValue::Kind::Int
                ? DType::I64
                : (value.kind == HostValue::Kind::Bool ? DType::Bool : DType::F64)};
  }

  Arg tensor_argument(int index) {
    const HostTensor& tensor = values_[index].tensor;
    const DType dtype = tensor.dtype();
    if (element_count(tensor.shape) == 0) {
      return Arg::of_tensor(builder_.constant(Tensor::zeros(dtype, tensor.shape)), dtype);
    }
    if (tensor.data && !tensor.place) {
      return Arg::of_tensor(
          builder_.constant(gather_strided(
              dtype, tensor.shape, strides_in_order(tensor.shape, tensor.dim_order), *tensor.data)),
          dtype);
    }
    kernel_.inputs.push_back(index);
    return Arg::of_tensor(builder_.input("input", tensor.type()), dtype);
  }

  Arg argument(int64_t index) {
    if (index < 0) {
      return {};
    }
    const HostValue& value = values_[index];
    std::vector<Arg> items;
    switch (value.kind) {
      case HostValue::Kind::None:
        return {};
      case HostValue::Kind::Int:
        return Arg::of_int(value.integer);
      case HostValue::Kind::Bool:
        return Arg::of_bool(value.integer != 0);
      case HostValue::Kind::Double:
        return Arg::of_real(value.reals.at(0));
      case HostValue::Kind::String:
        return Arg::of_text(value.text);
      case HostValue::Kind::Tensor:
        return tensor_argument(static_cast<int>(index));
      case HostValue::Kind::DoubleList:
        std::ranges::transform(value.reals, std::back_inserter(items), Arg::of_real);
        break;
      default:
        for (const int64_t item : value.items) {
          require(value.kind == HostValue::Kind::BoolList || item < 0 ||
                      !values_[item].refers_to_values(),
                  "a list holds a list");
          items.push_back(value.kind == HostValue::Kind::BoolList ? Arg::of_bool(item != 0)
                                                                  : argument(item));
        }
    }
    return Arg::of_list(std::move(items));
  }

  const std::vector<HostValue>& values_;
  LoweredKernel kernel_;
  Builder builder_;
};

}  // namespace

bool knows_kernel(const Instruction& instruction) {
  return find_aten_op(instruction.kernel).op != nullptr;
}

LoweredKernel lower_kernel(const Instruction& instruction, const std::vector<HostValue>& values) {
  return KernelLowering(values).run(instruction);
}

std::vector<int> kernel_outputs(const Instruction& instruction,
                                const std::vector<HostValue>& values) {
  if (instruction.arguments.empty()) {
    return {};
  }
  const HostValue& result = values[instruction.arguments.back()];
  if (result.kind != HostValue::Kind::TensorList) {
    return {instruction.arguments.back()};
  }
  std::vector<int> members(result.items.begin(), result.items.end());
  std::erase(members, -1);
  return members;
}

}  // namespace aneroid::lower
