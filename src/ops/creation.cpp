// Ops that make a tensor from a description of it.
#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

Types infer_const(const OpCall& call) {
  return {call.type("val")};
}

/// The dtype of an optional parameter of one element.
DType scalar_dtype(const OpCall& call, std::string_view parameter, DType fallback) {
  if (!call.has(parameter)) {
    return fallback;
  }
  same_size(element_count(call.shape(parameter)), 1, "the sizes of the value and a scalar");
  return call.type(parameter).dtype;
}

Tensor scalar_or(const OpCall& call, std::string_view parameter, int64_t fallback) {
  return call.has(parameter) ? call.tensor(parameter).reshaped({})
                             : Tensor::from_ints(call.results[0].dtype, {}, {fallback});
}

Types infer_fill(const OpCall& call) {
  return {Type{scalar_dtype(call, "value", DType::F32),
               call.op.type == "fill" ? sizes_in(call, "shape") : call.shape("ref_tensor")}};
}

Results evaluate_fill(const OpCall& call) {
  return {broadcast_to(scalar_or(call, "value", 0), call.results[0].shape)};
}

Types infer_shape(const OpCall& call) {
  return {Type{DType::I32, {call.type("x").ranked ? call.type("x").rank() : kUnknown}}};
}

Results evaluate_shape(const OpCall& call) {
  if (!call.type("x").is_static()) {
    throw NotKnown("the shape of `x` is not known");
  }
  return {int_vector(call.shape("x"))};
}

Types infer_range(const OpCall& call) {
  same_dtype(call, "start", "end");
  const DType dtype = same_dtype(call, "start", "step");
  if (!call.is_known("start") || !call.is_known("end") || !call.is_known("step")) {
    return {Type{dtype, {kUnknown}}};
  }
  const double span =
      is_float(dtype) ? call.real("end") - call.real("start")
                      : static_cast<double>(subtract(call.integer("end"), call.integer("start")));
  const double count = std::ceil(span / call.real("step"));
  require(std::isfinite(count) && count < 0x1p48,
          "a range from {} to {} in steps of {} is too long", call.real("start"), call.real("end"),
          call.real("step"));
  return {Type{dtype, {static_cast<int64_t>(std::max(count, 0.0))}}};
}

template <typename T>
Results range_as(const OpCall& call) {
  const T start = Array<T>(call.tensor("start"))[0];
  const T step = Array<T>(call.tensor("step"))[0];
  Array<T> y(call.results[0].shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = add(start, multiply(static_cast<T>(i), step));
  }
  return {y.tensor()};
}

Results evaluate_range(const OpCall& call) {
  return is_float(call.results[0].dtype) ? range_as<double>(call) : range_as<int64_t>(call);
}

int hot_axis(const OpCall& call) {
  return checked_axis(call.integer("axis", -1), static_cast<int>(call.shape("indices").size()) + 1);
}

Types infer_one_hot(const OpCall& call) {
  check_integers(call, "indices");
  const DType dtype = scalar_dtype(call, "on_value", DType::I32);
  require(dtype == scalar_dtype(call, "off_value", dtype),
          "`on_value` and `off_value` differ in dtype");
  Shape shape = call.shape("indices");
  const int64_t depth =
      call.is_known("one_hot_vector_size") ? bounded(call, "one_hot_vector_size", 0) : kUnknown;
  shape.insert(shape.begin() + hot_axis(call), depth);
  return {Type{dtype, shape}};
}

Results evaluate_one_hot(const OpCall& call) {
  const Shape& shape = call.results[0].shape;
  const Ints indices(call.tensor("indices"));
  const Tensor on = scalar_or(call, "on_value", 1);
  const Lines lines(shape, hot_axis(call));
  Tensor y = broadcast_to(addressable(scalar_or(call, "off_value", 0)).clone(), shape);
  for (int64_t i = 0; i < indices.size(); ++i) {
    if (indices[i] >= 0 && indices[i] < lines.length) {
      write_view(y, {{}, {}, lines.at(i, indices[i])}, on);
    }
  }
  return {y};
}

Types infer_non_zero(const OpCall& call) {
  return {Type{DType::I32, {kUnknown, std::ssize(call.shape("x"))}}};
}

Results evaluate_non_zero(const OpCall& call) {
  const Ints x(call.tensor("x").as(DType::Bool));
  std::vector<int64_t> place(x.shape().size());
  std::vector<int64_t> found;
  int64_t count = 0;
  for (int64_t i = 0; i < x.size(); ++i, advance(place, x.shape())) {
    if (x[i] != 0) {
      found.insert(found.end(), place.begin(), place.end());
      ++count;
    }
  }
  return {Tensor::from_ints(DType::I32, {count, std::ssize(place)}, found)};
}

}  // namespace

Family creation_ops() {
  Family family = {
      {"const", Opset::Ios15, "val", infer_const, nullptr},
      {"fill", Opset::Ios15, "shape value?!", infer_fill, evaluate_fill},
      {"fill_like", Opset::Ios16, "ref_tensor value?!", infer_fill, evaluate_fill},
      {"non_zero", Opset::Ios15, "x", infer_non_zero, evaluate_non_zero},
      {"one_hot", Opset::Ios15, "indices one_hot_vector_size axis?!=-1 on_value?! off_value?!",
       infer_one_hot, evaluate_one_hot},
      {"range_1d", Opset::Ios15, "end start step", infer_range, evaluate_range},
      {"shape", Opset::Ios15, "x", infer_shape, evaluate_shape},
  };
  return marked(std::move(family), {{kMovesData, "fill fill_like"}});
}

}  // namespace aneroid::ops
