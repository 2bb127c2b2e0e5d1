#include "analysis/graph.h"

#include <algorithm>

#include "analysis/shapes.h"
#include "support/error.h"

namespace aneroid {
namespace {

const Shape no_shape;

/// More than any parameter has; a larger constant is a weight, which a forecast does not read.
constexpr int64_t kLargestParameter = 64;

}  // namespace

bool is_one_of(const Op& op, std::initializer_list<std::string_view> types) {
  return std::ranges::find(types, op.type) != types.end();
}

Graph::Graph(const Function& function)
    : function(function),
      uses(function),
      resolved_(default_shapes(function)),
      data_dependent_(data_dependent_shapes(function, resolved_)) {
  for (Shape& shape : resolved_) {
    std::ranges::replace(shape, kUnknown, 1);
  }
}

const Shape& Graph::shape(ValueId id) const {
  const Type& type = function[id].type;
  return type.is_static() ? type.shape : resolved_[static_cast<size_t>(id)];
}

const Shape& Graph::shape(const Op& op, std::string_view parameter) const {
  const auto id = op.input(parameter);
  return id ? shape(*id) : no_shape;
}

const Shape& Graph::result_shape(const Op& op) const {
  return op.outputs.empty() ? no_shape : shape(op.outputs[0]);
}

double Graph::bytes(ValueId id) const {
  return elements(id) * bits_of(function[id].type.dtype) / 8;
}

bool Graph::is_constant(const Op& op, std::string_view parameter) const {
  const auto id = op.input(parameter);
  return id && uses.is_constant(*id);
}

std::vector<int64_t> Graph::integers(const Op& op, std::string_view parameter) const {
  const Tensor* tensor = function.constant(op, parameter);
  if (tensor == nullptr || !tensor->has_data() || tensor->dtype() == DType::String ||
      tensor->count() > kLargestParameter) {
    return {};
  }
  try {
    return tensor->to_ints();
  } catch (const Error&) {
    return {};  // It lies in a damaged weight file.
  }
}

int64_t Graph::integer(const Op& op, std::string_view parameter, int64_t fallback) const {
  const std::vector<int64_t> values = integers(op, parameter);
  return values.empty() ? fallback : values[0];
}

std::string Graph::text(const Op& op, std::string_view parameter) const {
  const Tensor* tensor = function.constant(op, parameter);
  const bool is_text = tensor != nullptr && tensor->dtype() == DType::String && tensor->has_data();
  return is_text && tensor->count() > 0 ? tensor->strings()[0] : "";
}

double Graph::contraction(const Op& op) const {
  if (op.type == "linear") {
    return from_end(shape(op, "x"), 1);
  }
  if (op.type == "matmul") {
    const Shape& x = shape(op, "x");
    return from_end(x, x.size() > 1 && integer(op, "transpose_x", 0) != 0 ? 2 : 1);
  }
  if (op.type == "einsum") {
    return from_end(shape(op, "values"), 1);
  }
  if (is_one_of(op, {"conv", "conv_quantized"})) {
    return product(shape(op, "weight"), 1);
  }
  if (op.type == "conv_transpose") {
    const Shape& weight = shape(op, "weight");
    const double groups = std::max<int64_t>(integer(op, "groups", 1), 1);
    return weight.empty() ? 0 : weight[0] / groups * product(weight, 2);
  }
  return 0;
}

double Graph::product(const Shape& shape, size_t first_axis) {
  // Keeps sums and products of sizes finite, whatever a damaged file declares.
  constexpr double kMost = 0x1p62;
  double count = 1;
  for (size_t axis = first_axis; axis < shape.size(); ++axis) {
    count = std::min(count * static_cast<double>(shape[axis] < 0 ? 1 : shape[axis]), kMost);
  }
  return count;
}

int64_t Graph::from_end(const Shape& shape, size_t back) {
  return shape.size() < back ? 1 : shape[shape.size() - back];
}

}  // namespace aneroid
