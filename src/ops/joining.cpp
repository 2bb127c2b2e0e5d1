// Ops that put tensors together, take them apart, or extend them.
#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

/// The operands given for `values`, which must have one dtype and known ranks.
std::vector<const Operand*> values_of(const OpCall& call) {
  const DType dtype = call.type("values").dtype;
  std::vector<const Operand*> values;
  for (const Operand& operand : call.operands) {
    if (operand.parameter != "values") {
      continue;
    }
    require(operand.type.dtype == dtype, "`values` mixes {} and {}", name_of(dtype),
            name_of(operand.type.dtype));
    if (!operand.type.ranked) {
      throw NotKnown("the rank of one of `values` is not known");
    }
    values.push_back(&operand);
  }
  return values;
}

/// Scalars concatenate as vectors of one element.
Shape at_least_vector(const Shape& shape) {
  return shape.empty() ? Shape{1} : shape;
}

Types infer_concat(const OpCall& call) {
  Shape shape = at_least_vector(call.shape("values"));
  const int axis = checked_axis(call.integer("axis"), static_cast<int>(shape.size()));
  const bool interleave = call.flag("interleave");
  int64_t total = 0;
  for (const Operand* value : values_of(call)) {
    const Shape next = at_least_vector(value->type.shape);
    shape[axis] = interleave ? shape[axis] : kUnknown;
    shape = same_shape(shape, next, "the shapes of `values`");
    total = plus(total, next[axis]);
  }
  shape[axis] = total;
  return {Type{call.type("values").dtype, shape}};
}

/// Lays `values` along `axis` of the result: end to end, or dealt out in turn.
Results join_along(const OpCall& call, bool is_new_axis, bool interleave) {
  const Shape& shape = call.results[0].shape;
  const int axis = checked_axis(call.integer("axis"), call.results[0].rank());
  const int count = call.count("values");
  Tensor y = Tensor::allocate(addressable(call.tensor("values")).dtype(), shape);
  const View whole = View::of(shape);
  int64_t begin = 0;
  for (int i = 0; i < count; ++i) {
    const Tensor& value = call.tensor("values", i);
    const int64_t size = is_new_axis || value.rank() == 0 ? 1 : value.shape()[axis];
    write_view(y, whole.narrowed(axis, interleave ? i : begin, size, interleave ? count : 1),
               value);
    begin += size;
  }
  return {y};
}

Results evaluate_concat(const OpCall& call) {
  return join_along(call, false, call.flag("interleave"));
}

Types infer_stack(const OpCall& call) {
  Shape shape = call.shape("values");
  for (const Operand* value : values_of(call)) {
    shape = same_shape(shape, value->type.shape, "the shapes of `values`");
  }
  const int axis = checked_axis(call.integer("axis"), static_cast<int>(shape.size()) + 1);
  shape.insert(shape.begin() + axis, call.count("values"));
  return {Type{call.type("values").dtype, shape}};
}

Results evaluate_stack(const OpCall& call) {
  return join_along(call, true, false);
}

Shape split_sizes(const OpCall& call, int64_t whole) {
  // Bounds the memory that a few bytes of a file can ask for.
  constexpr int64_t kMaxParts = 1 << 16;
  const int64_t count = call.has("split_sizes") ? element_count(call.shape("split_sizes"))
                                                : bounded(call, "num_splits", 1);
  if (count == kUnknown) {
    throw NotKnown("the number of parts is not known");
  }
  require(count <= kMaxParts, "{} parts are too many", count);
  if (!call.is_known("split_sizes")) {
    Shape sizes(count, call.has("split_sizes")
                           ? kUnknown
                           : exact_quotient(whole, count, "the size of the axis"));
    return sizes;
  }
  Shape sizes = bounded_list(call, "split_sizes", static_cast<int>(count), 0);
  int64_t total = 0;
  for (const int64_t size : sizes) {
    total += size;
  }
  same_size(total, whole, "the sum of `split_sizes` and the size of the axis");
  return sizes;
}

Types infer_split(const OpCall& call) {
  const Shape& shape = call.shape("x");
  const int axis = checked_axis(call.integer("axis"), static_cast<int>(shape.size()));
  Types parts;
  for (const int64_t size : split_sizes(call, shape[axis])) {
    parts.push_back(call.type("x"));
    parts.back().shape[axis] = size;
  }
  return parts;
}

Results evaluate_split(const OpCall& call) {
  const Tensor& x = call.tensor("x");
  const int axis = checked_axis(call.integer("axis"), x.rank());
  Results parts;
  int64_t begin = 0;
  for (const Type& type : call.results) {
    parts.emplace_back(read_view(x, View::of(x.shape()).narrowed(axis, begin, type.shape[axis])));
    begin += type.shape[axis];
  }
  return parts;
}

Types infer_tile(const OpCall& call) {
  Shape shape = call.shape("x");
  const Shape reps = sizes_in(call, "reps");
  require(reps.size() == shape.size(), "`reps` has {} values, but `x` has rank {}", reps.size(),
          shape.size());
  std::ranges::transform(shape, reps, shape.begin(), times);
  return x_with_shape(call, shape);
}

Results evaluate_tile(const OpCall& call) {
  const Shape reps = call.integers("reps");
  const View dense = View::of(call.shape("x"));
  View view;
  for (size_t axis = 0; axis < reps.size(); ++axis) {
    view.shape.insert(view.shape.end(), {reps[axis], dense.shape[axis]});
    view.strides.insert(view.strides.end(), {0, dense.strides[axis]});
  }
  return {read_view(call.tensor("x"), view).reshaped(call.results[0].shape)};
}

enum class PadMode : uint8_t { Constant, Reflect, Replicate };

PadMode pad_mode(const OpCall& call) {
  return static_cast<PadMode>(
      choice(call, "mode", {"constant", "reflect", "replicate"}, "constant"));
}

/// What goes before and after each axis.
Shape pads_of(const OpCall& call) {
  const Shape given = sizes_in(call, "pad");
  const size_t rank = call.shape("x").size();
  require(given.size() % 2 == 0 && given.size() <= 2 * rank,
          "`pad` has {} values, but `x` has rank {}", given.size(), rank);
  return joined(Shape(2 * rank - given.size(), 0), given);
}

Types infer_pad(const OpCall& call) {
  Shape shape = call.shape("x");
  const Shape pads = pads_of(call);
  const PadMode mode = pad_mode(call);
  if (call.has("constant_val")) {
    same_size(element_count(call.shape("constant_val")), 1,
              "the sizes of `constant_val` and a scalar");
  }
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    const int64_t most = std::max(pads[2 * axis], pads[2 * axis + 1]);
    if (mode != PadMode::Constant && most > 0 && shape[axis] != kUnknown) {
      require(shape[axis] > (mode == PadMode::Reflect ? most : 0),
              "axis {}, of size {}, is too short to be padded by {}", axis, shape[axis], most);
    }
    shape[axis] = plus(shape[axis], plus(pads[2 * axis], pads[2 * axis + 1]));
  }
  return x_with_shape(call, shape);
}

/// Fills the margins of one axis of `y` from its interior, which has `size` elements.
void fill_margins(Tensor& y, int axis, int64_t before, int64_t size, PadMode mode) {
  const View whole = View::of(y.shape());
  const int64_t after = y.shape()[axis] - before - size;
  const int64_t last = before + size - 1;
  const int64_t mirror = mode == PadMode::Reflect ? 1 : 0;
  write_view(y, whole.narrowed(axis, 0, before),
             read_view(y, whole.narrowed(axis, before + mirror * before, before, -mirror)));
  write_view(y, whole.narrowed(axis, last + 1, after),
             read_view(y, whole.narrowed(axis, last - mirror, after, -mirror)));
}

Results evaluate_pad(const OpCall& call) {
  const Tensor x = addressable(call.tensor("x"));
  const Shape& shape = call.results[0].shape;
  const Shape pads = pads_of(call);
  const Tensor value = call.has("constant_val")
                           ? call.tensor("constant_val").as(x.dtype()).reshaped({}).clone()
                           : Tensor::zeros(x.dtype(), {});
  Tensor y = broadcast_to(value, shape);
  View interior = View::of(shape);
  for (int axis = 0; axis < x.rank(); ++axis) {
    interior = interior.narrowed(axis, pads[2 * axis], x.shape()[axis]);
  }
  write_view(y, interior, x);
  if (const PadMode mode = pad_mode(call); mode != PadMode::Constant) {
    for (int axis = 0; axis < x.rank(); ++axis) {
      fill_margins(y, axis, pads[2 * axis], x.shape()[axis], mode);
    }
  }
  return {y};
}

}  // namespace

Family joining_ops() {
  Family family = {
      {"concat", Opset::Ios15, "values* axis! interleave?!=false", infer_concat, evaluate_concat},
      {"pad", Opset::Ios15, "x pad mode?!='constant' constant_val?!=0.", infer_pad, evaluate_pad},
      {"split", Opset::Ios15, "x num_splits?! split_sizes?! axis!", infer_split, evaluate_split},
      {"stack", Opset::Ios15, "values* axis!", infer_stack, evaluate_stack},
      {"tile", Opset::Ios15, "x reps", infer_tile, evaluate_tile},
  };
  return marked(std::move(family), {{kMovesData}, {kJoins, "concat stack"}, {kRearranges, "tile"}});
}

}  // namespace aneroid::ops
