// Gathers and scatters. Each form says which runs of elements its indices pick; one loop copies
// those runs out, and another combines updates into them.
#include "ops/indexing.h"

#include <cstring>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

/// Runs of `length` elements, by where each starts.
struct Picks {
  Ints starts;
  int64_t length;
};

bool is_scatter(const OpCall& call) {
  return call.op.type.starts_with("scatter");
}

std::string_view source_name(const OpCall& call) {
  return is_scatter(call) ? "data" : "x";
}

int rank_of(const Shape& shape) {
  return static_cast<int>(shape.size());
}

int axis_of(const OpCall& call) {
  return checked_axis(call.integer("axis", 0), rank_of(call.shape(source_name(call))));
}

/// The leading axes that the source and the indices share.
int batch_rank(const OpCall& call, int most) {
  const int64_t rank = bounded(call, "batch_dims", 0, 0);
  const Shape& indices = call.shape("indices");
  require(rank <= most && rank <= rank_of(indices), "`batch_dims` is {}, which is too many", rank);
  same_shape(part(call.shape(source_name(call)), 0, rank), part(indices, 0, rank),
             "the batch axes");
  return static_cast<int>(rank);
}

struct ByAxis {
  static Shape shape(const OpCall& call) {
    const Shape& x = call.shape(source_name(call));
    const Shape& indices = call.shape("indices");
    const int axis = axis_of(call);
    return joined(joined(part(x, 0, axis), part(indices, batch_rank(call, axis), rank_of(indices))),
                  part(x, axis + 1, rank_of(x)));
  }

  static Picks pick(const OpCall& call) {
    const Shape& x = call.shape(source_name(call));
    const Ints indices(call.tensor("indices"));
    const Lines lines(x, axis_of(call));
    const int64_t batches = element_count(part(x, 0, batch_rank(call, axis_of(call))));
    const int64_t each = indices.size() / batches;
    Ints starts(Shape{lines.outer, each});
    for (int64_t outer = 0; outer < lines.outer; ++outer) {
      const int64_t first = outer / (lines.outer / batches) * each;
      for (int64_t i = 0; i < each; ++i) {
        const int64_t index = checked_index(call, indices[first + i], lines.length);
        starts[outer * each + i] = (outer * lines.length + index) * lines.inner;
      }
    }
    return {starts, lines.inner};
  }
};

struct AlongAxis {
  static Shape shape(const OpCall& call) {
    const Shape& x = call.shape(source_name(call));
    const Shape& indices = shape_of_rank(call, "indices", rank_of(x), rank_of(x));
    const int axis = axis_of(call);
    for (int other = 0; other < rank_of(x); ++other) {
      if (other != axis && x[other] != kUnknown && indices[other] > x[other]) {
        fail("`indices` has the shape {}, which does not fit in {}", to_string(indices),
             to_string(x));
      }
    }
    return indices;
  }

  static Picks pick(const OpCall& call) {
    const View x = View::of(call.shape(source_name(call)));
    const Ints indices(call.tensor("indices"));
    const int axis = axis_of(call);
    Ints starts(indices.shape());
    std::vector<int64_t> place(x.shape.size());
    for (int64_t i = 0; i < indices.size(); ++i, advance(place, indices.shape())) {
      for (int a = 0; a < rank_of(x.shape); ++a) {
        starts[i] +=
            x.strides[a] * (a == axis ? checked_index(call, indices[i], x.shape[a]) : place[a]);
      }
    }
    return {starts, 1};
  }
};

struct ByCoordinates {
  static Shape shape(const OpCall& call) {
    const Shape& x = call.shape(source_name(call));
    const Shape& indices = shape_of_rank(call, "indices", 1);
    if (indices.back() == kUnknown) {
      throw NotKnown("the last size of `indices` is not known");
    }
    const int64_t used =
        batch_rank(call, std::min(rank_of(x), rank_of(indices) - 1)) + indices.back();
    require(used <= rank_of(x), "`indices` addresses {} axes, but there are {}", used, x.size());
    return joined(part(indices, 0, rank_of(indices) - 1), part(x, used, rank_of(x)));
  }

  static Picks pick(const OpCall& call) {
    const View x = View::of(call.shape(source_name(call)));
    const Ints indices(call.tensor("indices"));
    const int rank = rank_of(x.shape);
    const int first = batch_rank(call, rank);
    const int depth = static_cast<int>(indices.shape().back());
    Ints starts(part(indices.shape(), 0, rank_of(indices.shape()) - 1));
    const int64_t each = starts.size() / element_count(part(x.shape, 0, first));
    const int64_t batch_size = element_count(part(x.shape, first, rank));
    for (int64_t i = 0; i < starts.size(); ++i) {
      starts[i] = i / each * batch_size;
      for (int a = 0; a < depth; ++a) {
        starts[i] +=
            x.strides[first + a] * checked_index(call, indices[i * depth + a], x.shape[first + a]);
      }
    }
    return {starts, element_count(part(x.shape, first + depth, rank))};
  }
};

template <typename Form>
Types infer_gather(const OpCall& call) {
  check_integers(call, "indices");
  return x_with_shape(call, Form::shape(call));
}

Tensor copy_runs(const Tensor& source, const Picks& picks, const Shape& shape) {
  const Tensor x = addressable(source);
  const Bytes bytes = x.bytes();
  const int64_t width = bits_of(x.dtype()) / 8;
  const int64_t run = picks.length * width;
  Tensor y = Tensor::allocate(x.dtype(), shape);
  auto* out = y.mutable_data<uint8_t>();
  for (int64_t i = 0; i < picks.starts.size(); ++i) {
    std::memcpy(out + i * run, bytes.data() + picks.starts[i] * width, run);
  }
  return y;
}

template <typename Form>
Results evaluate_gather(const OpCall& call) {
  return {copy_runs(call.tensor("x"), Form::pick(call), call.results[0].shape)};
}

int scatter_mode(const OpCall& call) {
  return choice(call, "mode", {"update", "add", "sub", "mul", "div", "max", "min"}, "add");
}

template <typename Form>
Types infer_scatter(const OpCall& call) {
  check_integers(call, "indices");
  same_dtype(call, "data", "updates");
  check_shape(call, "updates", Form::shape(call));
  scatter_mode(call);
  return {call.type("data")};
}

template <typename T>
Tensor combine_runs(const OpCall& call, const Picks& picks) {
  using Combine = T (*)(T, T);
  const std::vector<Combine> modes = {
      [](T, T update) { return update; }, add, subtract, multiply, divide, larger<T>, smaller<T>};
  const Combine combine = modes[scatter_mode(call)];
  const Array<T> updates(call.tensor("updates"));
  Array<T> y(call.tensor("data").clone());
  for (int64_t i = 0; i < updates.size(); ++i) {
    T& target = y[picks.starts[i / picks.length] + i % picks.length];
    target = combine(target, updates[i]);
  }
  return y.tensor();
}

/// Needs no arithmetic, so the data, which is often a large cache, keeps its width.
Tensor replace_runs(const OpCall& call, const Picks& picks) {
  Tensor y = addressable(call.tensor("data")).clone();
  const Bytes updates = call.tensor("updates").as(y.dtype()).bytes();
  const int64_t width = bits_of(y.dtype()) / 8;
  const int64_t run = picks.length * width;
  for (int64_t i = 0; i < picks.starts.size(); ++i) {
    std::memcpy(y.mutable_data<uint8_t>() + picks.starts[i] * width, updates.data() + i * run, run);
  }
  return y;
}

template <typename Form>
Results evaluate_scatter(const OpCall& call) {
  const Picks picks = Form::pick(call);
  if (scatter_mode(call) == 0) {
    return {replace_runs(call, picks)};
  }
  return {is_float(call.type("data").dtype) ? combine_runs<double>(call, picks)
                                            : combine_runs<int64_t>(call, picks)};
}

template <typename Form>
OpDef gather(std::string_view name, std::string_view parameters) {
  return {name,    Opset::Ios15,         parameters, infer_gather<Form>, evaluate_gather<Form>,
          nullptr, kMovesData | kGathers};
}

template <typename Form>
OpDef scatter(std::string_view name, std::string_view parameters) {
  return {name,    Opset::Ios15, parameters, infer_scatter<Form>, evaluate_scatter<Form>,
          nullptr, kScatters};
}

}  // namespace

int64_t checked_index(const OpCall& call, int64_t index, int64_t size) {
  require(index >= -size && index < size, "the index {} is out of range for a size of {}", index,
          size);
  require(index >= 0 || call.opset < Opset::Ios17,
          "the index {} is negative, which is out of range from iOS 17", index);
  return index < 0 ? index + size : index;
}

Family indexing_ops() {
  constexpr std::string_view kScatter =
      "data indices updates axis?!=0 mode?!='add' validate_indices?!=false@17";
  return {
      gather<ByAxis>("gather", "x indices axis?!=0 batch_dims?!=0@16 validate_indices?!=false@17"),
      gather<AlongAxis>("gather_along_axis", "x indices axis?!=0 validate_indices?!=false@17"),
      gather<ByCoordinates>("gather_nd", "x indices batch_dims?!=0@16 validate_indices?!=false@17"),
      scatter<ByAxis>("scatter", kScatter),
      scatter<AlongAxis>("scatter_along_axis", kScatter),
      scatter<ByCoordinates>("scatter_nd",
                             "data indices updates mode?!='add' validate_indices?!=false@17"),
  };
}

}  // namespace aneroid::ops
