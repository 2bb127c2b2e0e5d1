// Ops that take or replace evenly spaced elements.
#include "ops/slicing.h"

#include <algorithm>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/reduction.h"

namespace aneroid::ops {
namespace {

/// What a slice takes from one axis.
struct Range {
  int64_t begin = 0;
  int64_t size = kUnknown;
  int64_t step = 1;
  bool is_squeezed = false;
};

using Bound = std::optional<int64_t>;

/// One value per axis, or none if they depend on a run.
std::vector<Bound> per_axis(const OpCall& call, std::string_view parameter, int64_t fallback) {
  const int64_t rank = std::ssize(call.shape("x"));
  std::vector<Bound> values(rank, fallback);
  if (!call.has(parameter)) {
    return values;
  }
  const int64_t given = element_count(call.shape(parameter));
  require(given == rank || given == kUnknown, "`{}` has {} values, but `x` has rank {}", parameter,
          given, rank);
  if (call.is_known(parameter)) {
    std::ranges::copy(call.integers(parameter), values.begin());
  } else {
    std::ranges::fill(values, std::nullopt);
  }
  return values;
}

std::vector<int64_t> known_per_axis(const OpCall& call, std::string_view parameter,
                                    int64_t fallback) {
  return call.has(parameter)
             ? bounded_list(call, parameter, static_cast<int>(call.shape("x").size()), -INT32_MAX)
             : std::vector<int64_t>(call.shape("x").size(), fallback);
}

/// Python's rule for `begin:end:step` on an axis of `size`.
Range python_slice(int64_t size, int64_t begin, int64_t end, int64_t step) {
  const int64_t lowest = step > 0 ? 0 : -1;
  const auto place = [&](int64_t index) {
    return std::clamp(index < 0 ? index + size : index, lowest, size + lowest);
  };
  const int64_t distance = step > 0 ? place(end) - place(begin) : place(begin) - place(end);
  const int64_t count = distance <= 0 ? 0 : (distance - 1) / std::abs(step) + 1;
  return {count == 0 ? 0 : place(begin), count, step};
}

Range one_element(int64_t size, Bound index, size_t axis) {
  if (size == kUnknown || !index) {
    return {0, 1, 1, true};
  }
  require(*index >= -size && *index < size, "the index {} is out of range for axis {}, of size {}",
          *index, axis, size);
  return {*index < 0 ? *index + size : *index, 1, 1, true};
}

std::vector<Range> ranges_by_index(const OpCall& call) {
  const Shape& shape = call.shape("x");
  const std::vector<Bound> begins = per_axis(call, "begin", 0);
  const std::vector<Bound> ends = per_axis(call, "end", 0);
  const std::vector<int64_t> steps = known_per_axis(call, "stride", 1);
  const std::vector<int64_t> from_start = known_per_axis(call, "begin_mask", 0);
  const std::vector<int64_t> to_end = known_per_axis(call, "end_mask", 0);
  const std::vector<int64_t> squeezed = known_per_axis(call, "squeeze_mask", 0);
  std::vector<Range> ranges(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (squeezed[axis] != 0) {
      ranges[axis] = one_element(shape[axis], from_start[axis] != 0 ? 0 : begins[axis], axis);
      continue;
    }
    const int64_t step = steps[axis];
    require(step != 0, "`stride` is 0 for axis {}", axis);
    const Bound begin = from_start[axis] != 0 ? (step > 0 ? 0 : INT64_MAX) : begins[axis];
    const Bound end = to_end[axis] != 0 ? (step > 0 ? INT64_MAX : INT64_MIN) : ends[axis];
    if (shape[axis] != kUnknown && begin && end) {
      ranges[axis] = python_slice(shape[axis], *begin, *end, step);
    }
  }
  return ranges;
}

std::vector<Range> ranges_by_size(const OpCall& call) {
  const Shape& shape = call.shape("x");
  const std::vector<Bound> begins = per_axis(call, "begin", 0);
  const std::vector<Bound> sizes = per_axis(call, "size", 0);
  std::vector<Range> ranges(shape.size());
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    Range& range = ranges[axis];
    range.size = sizes[axis].value_or(kUnknown);
    require(range.size >= -1, "`size` is {} for axis {}", range.size, axis);
    if (shape[axis] == kUnknown || !begins[axis] || !sizes[axis]) {
      continue;
    }
    range.begin = *begins[axis] < 0 ? *begins[axis] + shape[axis] : *begins[axis];
    require(range.begin >= 0 && std::max<int64_t>(range.size, 0) <= shape[axis] - range.begin,
            "{} elements from {} are out of range for axis {}, of size {}", range.size,
            *begins[axis], axis, shape[axis]);
    range.size = range.size == -1 ? shape[axis] - range.begin : range.size;
  }
  return ranges;
}

std::vector<Range> ranges_of(const OpCall& call) {
  return call.op.type == "slice_by_size" ? ranges_by_size(call) : ranges_by_index(call);
}

Shape shape_of(const std::vector<Range>& ranges) {
  Shape shape;
  for (const Range& range : ranges) {
    if (!range.is_squeezed) {
      shape.push_back(range.size);
    }
  }
  return shape;
}

View view_of(const OpCall& call, const std::vector<Range>& ranges, View view) {
  call.tensor("begin");  // Throws NotKnown, for a caller that folds constants.
  for (size_t axis = 0; axis < ranges.size(); ++axis) {
    const Range& range = ranges[axis];
    if (range.size == kUnknown) {
      throw NotKnown("the extent of the slice is not known");
    }
    view.offset += range.begin * view.strides[axis];
    view.shape[axis] = range.size;
    view.strides[axis] *= range.size > 1 ? range.step : 1;
  }
  return view;
}

Types infer_slice(const OpCall& call) {
  return x_with_shape(call, shape_of(ranges_of(call)));
}

Results evaluate_slice(const OpCall& call) {
  return {read_view(call.tensor("x"), sliced_view(call)).reshaped(call.results[0].shape)};
}

std::vector<Range> updated_ranges(const OpCall& call) {
  std::vector<Range> ranges = ranges_by_index(call);
  same_shape(shape_of(ranges), call.shape("update"), "the shapes of the slice and of `update`");
  return ranges;
}

Types infer_slice_update(const OpCall& call) {
  same_dtype(call, "x", "update");
  updated_ranges(call);
  return like_x(call);
}

Results evaluate_slice_update(const OpCall& call) {
  const View view = updated_view(call);
  Tensor y = addressable(call.tensor("x")).clone();
  write_view(y, view, call.tensor("update"));
  return {y};
}

Types infer_reverse(const OpCall& call) {
  reduced_axes(call);
  return like_x(call);
}

Results evaluate_reverse(const OpCall& call) {
  const std::vector<bool> reversed = reduced_axes(call);
  View view = View::of(call.shape("x"));
  for (int axis = 0; axis < std::ssize(reversed); ++axis) {
    if (reversed[axis]) {
      view = view.narrowed(axis, view.shape[axis] - 1, view.shape[axis], -1);
    }
  }
  return {read_view(call.tensor("x"), view)};
}

int axis_in(const OpCall& call, std::string_view parameter, std::optional<int64_t> fallback = {}) {
  return checked_axis(call.integer(parameter, fallback), static_cast<int>(call.shape("x").size()));
}

Types infer_reverse_sequence(const OpCall& call) {
  const int batch_axis = axis_in(call, "batch_axis", 0);
  require(axis_in(call, "seq_axis", 0) != batch_axis, "`seq_axis` and `batch_axis` are the same");
  check_shape(call, "lengths", {call.shape("x")[batch_axis]});
  return like_x(call);
}

Results evaluate_reverse_sequence(const OpCall& call) {
  const Tensor x = addressable(call.tensor("x"));
  const int axis = axis_in(call, "seq_axis", 0);
  const Ints lengths(call.tensor("lengths"));
  Tensor y = x.clone();
  for (int64_t i = 0; i < lengths.size(); ++i) {
    const int64_t length = lengths[i];
    require(length >= 0 && length <= x.shape()[axis],
            "the length {} is out of range for a size of {}", length, x.shape()[axis]);
    const View one = View::of(x.shape()).narrowed(axis_in(call, "batch_axis", 0), i, 1);
    write_view(y, one.narrowed(axis, 0, length),
               read_view(x, one.narrowed(axis, length - 1, length, -1)));
  }
  return {y};
}

Types infer_sliding_windows(const OpCall& call) {
  Shape shape = call.shape("x");
  const int axis = axis_in(call, "axis");
  const int64_t size = bounded(call, "size", 1);
  const int64_t stride = bounded(call, "stride", 1, 1);
  if (shape[axis] != kUnknown) {
    require(size <= shape[axis], "`size` is {}, but the axis has {} elements", size, shape[axis]);
    shape[axis] = (shape[axis] - size) / stride + 1;
  }
  shape.insert(shape.begin() + axis + 1, size);
  return x_with_shape(call, shape);
}

Results evaluate_sliding_windows(const OpCall& call) {
  const int axis = axis_in(call, "axis");
  const View whole = View::of(call.shape("x"));
  View view = whole.narrowed(axis, 0, call.results[0].shape[axis], call.integer("stride", 1));
  view.strides.insert(view.strides.begin() + axis + 1, whole.strides[axis]);
  view.shape = call.results[0].shape;
  return {read_view(call.tensor("x"), view)};
}

Types infer_band_part(const OpCall& call) {
  shape_of_rank(call, "x", 2);
  return like_x(call);
}

Results evaluate_band_part(const OpCall& call) {
  Tensor y = addressable(call.tensor("x")).clone();
  const int64_t rows = y.shape().end()[-2];
  const int64_t columns = y.shape().back();
  const int64_t lower = call.integer("lower", -1);
  const int64_t upper = call.integer("upper", -1);
  const int width = bits_of(y.dtype()) / 8;
  for (int64_t i = 0; i < y.count(); ++i) {
    const int64_t above = i % columns - i / columns % rows;
    if ((lower >= 0 && -above > lower) || (upper >= 0 && above > upper)) {
      std::fill_n(y.mutable_data<uint8_t>() + i * width, width, 0);
    }
  }
  return {y};
}

}  // namespace

View sliced_view(const OpCall& call) {
  return sliced_view(call, View::of(call.shape("x")));
}

View sliced_view(const OpCall& call, View x) {
  return view_of(call, ranges_of(call), std::move(x));
}

View updated_view(const OpCall& call) {
  return view_of(call, updated_ranges(call), View::of(call.shape("x")));
}

Family slicing_ops() {
  Family family = {
      {"band_part", Opset::Ios15, "x lower?!=-1 upper?!=-1", infer_band_part, evaluate_band_part},
      {"reverse", Opset::Ios15, "x axes?!", infer_reverse, evaluate_reverse},
      {"reverse_sequence", Opset::Ios15, "x lengths seq_axis?!=0 batch_axis?!=0",
       infer_reverse_sequence, evaluate_reverse_sequence},
      {"slice_by_index", Opset::Ios15,
       "x begin end stride?! begin_mask?! end_mask?! squeeze_mask?!", infer_slice, evaluate_slice},
      {"slice_by_size", Opset::Ios15, "x begin size", infer_slice, evaluate_slice},
      {"slice_update", Opset::Ios18,
       "x update begin end stride?! begin_mask?! end_mask?! squeeze_mask?!", infer_slice_update,
       evaluate_slice_update},
      {"sliding_windows", Opset::Ios15, "x axis! size! stride?!=1", infer_sliding_windows,
       evaluate_sliding_windows},
  };
  return marked(std::move(family), {{kMovesData}, {kSlices, "slice_by_index slice_by_size"}});
}

}  // namespace aneroid::ops
