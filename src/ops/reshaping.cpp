// Ops that keep a tensor's elements and change their shape or order.
#include "ops/reshaping.h"

#include <algorithm>

#include "ops/checks.h"
#include "ops/families.h"
#include "ops/view.h"
#include "support/text.h"

namespace aneroid::ops {
namespace {

Results evaluate_reshape(const OpCall& call) {
  return {call.tensor("x").reshaped(call.results[0].shape)};
}

/// What the 0 at `axis` of a new shape of `rank` axes stands for. Axes pair up from the back.
int64_t inherited_size(const OpCall& call, int axis, int rank) {
  const Shape& from = call.shape("x");
  const int source = axis + static_cast<int>(from.size()) - rank;
  require(call.opset >= Opset::Ios17 || source == axis,
          "before iOS 17, a 0 in `shape` needs the rank to stay the same");
  return source < 0 ? 1 : from[source];
}

Types infer_reshape(const OpCall& call) {
  if (!call.is_known("shape")) {
    return x_with_shape(call, sizes_in(call, "shape"));
  }
  const int64_t rank = call.tensor("shape").count();
  require(rank <= kMaxRank, "`shape` has {} values, which is too many", rank);
  const Shape asked = call.integers("shape");
  const int64_t count = call.type("x").ranked ? element_count(call.shape("x")) : kUnknown;
  require(std::ranges::count(asked, -1) <= 1, "`shape` has more than one -1");
  Shape shape = asked;
  int64_t rest = 1;
  for (int axis = 0; axis < rank; ++axis) {
    require(asked[axis] >= -1, "`shape` has the size {}", asked[axis]);
    if (asked[axis] == 0 && count != 0) {
      shape[axis] = inherited_size(call, axis, static_cast<int>(rank));
    }
    rest = asked[axis] == -1 ? rest : times(rest, shape[axis]);
  }
  if (count == kUnknown || rest == kUnknown) {
    return x_with_shape(call, shape);
  }
  std::ranges::replace(shape, -1, rest == 0 ? 0 : count / rest);
  if (element_count(shape) != count) {
    fail("cannot reshape {} to [{}]", to_string(call.shape("x")), join(asked));
  }
  return x_with_shape(call, shape);
}

/// An index into a list of `size`, by Python's rule for the ends of a slice.
int slice_end(int64_t index, int64_t size) {
  return static_cast<int>(std::clamp<int64_t>(index < 0 ? index + size : index, 0, size));
}

Types infer_reshape_like(const OpCall& call) {
  const int count = call.count("ref_tensors");
  require(count <= kMaxRank, "there are {} `ref_tensors`, which is too many", count);
  Shape shape;
  for (int i = 0; i < count; ++i) {
    const auto value = [&](std::string_view parameter) {
      const Tensor& given = call.tensor(parameter, i);
      require(given.count() == 1, "each of `{}` must be one value", parameter);
      return given.to_ints()[0];
    };
    const Shape& reference = call.shape("ref_tensors", i);
    const int64_t rank = std::ssize(reference);
    const int begin = slice_end(value("begins"), rank);
    const int end = slice_end(value("end_masks") != 0 ? rank : value("ends"), rank);
    shape = joined(shape, part(reference, begin, std::max(begin, end)));
  }
  same_size(element_count(call.shape("x")), element_count(shape), "the numbers of elements");
  return x_with_shape(call, shape);
}

Types infer_expand_dims(const OpCall& call) {
  const Shape& from = call.shape("x");
  const int64_t added = call.tensor("axes").count();
  require(added <= kMaxRank, "`axes` has {} values, which is too many", added);
  const std::vector<bool> is_new =
      axis_mask(call.integers("axes"), static_cast<int>(from.size() + added));
  require(std::ranges::count(is_new, true) == added, "`axes` names an axis twice");
  Shape shape;
  auto next = from.begin();
  for (const bool inserted : is_new) {
    shape.push_back(inserted ? 1 : *next++);
  }
  return x_with_shape(call, shape);
}

Types infer_squeeze(const OpCall& call) {
  const Shape& from = call.shape("x");
  const int rank = static_cast<int>(from.size());
  const std::vector<bool> chosen =
      call.has("axes") ? axis_mask(call.integers("axes"), rank) : std::vector<bool>(rank, true);
  Shape shape;
  for (int axis = 0; axis < rank; ++axis) {
    if (chosen[axis] && from[axis] == kUnknown) {
      throw NotKnown(fmt::format("whether axis {} has size 1 is not known", axis));
    }
    if (!chosen[axis] || from[axis] != 1) {
      shape.push_back(from[axis]);
    }
  }
  return x_with_shape(call, shape);
}

Types infer_flatten2d(const OpCall& call) {
  const Shape& from = call.shape("x");
  const int rank = static_cast<int>(from.size());
  const int axis = slice_end(call.integer("axis", 1), rank);
  return x_with_shape(call,
                      {element_count(part(from, 0, axis)), element_count(part(from, axis, rank))});
}

Types infer_transpose(const OpCall& call) {
  Shape shape;
  for (const int64_t axis : permutation_of(call)) {
    shape.push_back(call.shape("x")[axis]);
  }
  return x_with_shape(call, shape);
}

Results evaluate_transpose(const OpCall& call) {
  return {transposed(call.tensor("x"), permutation_of(call))};
}

int64_t block_size(const OpCall& call) {
  if (call.op.type == "pixel_shuffle") {
    return bounded(call, "upscale_factor", 1);
  }
  return bounded(call, call.op.type == "pixel_unshuffle" ? "downscale_factor" : "block_size", 1);
}

Types infer_to_space(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  const int64_t block = block_size(call);
  return x_with_shape(call,
                      {x[0], exact_quotient(x[1], times(block, block), "the number of channels"),
                       times(x[2], block), times(x[3], block)});
}

Types infer_to_depth(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  const int64_t block = block_size(call);
  return x_with_shape(
      call, {x[0], times(x[1], times(block, block)), exact_quotient(x[2], block, "the height"),
             exact_quotient(x[3], block, "the width")});
}

Tensor shuffled(const Tensor& x, const Shape& split, const std::vector<int64_t>& order,
                const Shape& shape) {
  return transposed(x.reshaped(split), order).reshaped(shape);
}

Results evaluate_to_space(const OpCall& call) {
  const Shape& x = call.shape("x");
  const Shape& y = call.results[0].shape;
  const int64_t block = block_size(call);
  if (call.op.type == "pixel_shuffle") {
    return {
        shuffled(call.tensor("x"), {x[0], y[1], block, block, x[2], x[3]}, {0, 1, 4, 2, 5, 3}, y)};
  }
  return {
      shuffled(call.tensor("x"), {x[0], block, block, y[1], x[2], x[3]}, {0, 3, 4, 1, 5, 2}, y)};
}

Results evaluate_to_depth(const OpCall& call) {
  const Shape& x = call.shape("x");
  const Shape& y = call.results[0].shape;
  const int64_t block = block_size(call);
  const Shape order =
      call.op.type == "pixel_unshuffle" ? Shape{0, 1, 3, 5, 2, 4} : Shape{0, 3, 5, 1, 2, 4};
  return {shuffled(call.tensor("x"), {x[0], x[1], y[2], block, y[3], block}, order, y)};
}

Types infer_space_to_batch(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  const Shape block = bounded_list(call, "block_shape", 2, 1);
  const Shape pad = bounded_list(call, "paddings", 4, 0);
  return x_with_shape(call,
                      {times(x[0], times(block[0], block[1])), x[1],
                       exact_quotient(plus(x[2], pad[0] + pad[1]), block[0], "the padded height"),
                       exact_quotient(plus(x[3], pad[2] + pad[3]), block[1], "the padded width")});
}

Results evaluate_space_to_batch(const OpCall& call) {
  const Tensor x = addressable(call.tensor("x"));
  const Shape& from = x.shape();
  const Shape& y = call.results[0].shape;
  const Shape block = call.integers("block_shape");
  const Shape pad = call.integers("paddings");
  Tensor padded = Tensor::zeros(x.dtype(), {from[0], from[1], y[2] * block[0], y[3] * block[1]});
  write_view(padded,
             View::of(padded.shape()).narrowed(2, pad[0], from[2]).narrowed(3, pad[2], from[3]), x);
  return {
      shuffled(padded, {from[0], from[1], y[2], block[0], y[3], block[1]}, {3, 5, 0, 1, 2, 4}, y)};
}

int64_t cropped(int64_t size, int64_t removed) {
  require(size == kUnknown || removed <= size, "cannot crop {} from a size of {}", removed, size);
  return size == kUnknown ? kUnknown : size - removed;
}

Types infer_batch_to_space(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  const Shape block = bounded_list(call, "block_shape", 2, 1);
  const Shape crops = bounded_list(call, "crops", 4, 0);
  return x_with_shape(call, {exact_quotient(x[0], times(block[0], block[1]), "the batch size"),
                             x[1], cropped(times(x[2], block[0]), crops[0] + crops[1]),
                             cropped(times(x[3], block[1]), crops[2] + crops[3])});
}

Results evaluate_batch_to_space(const OpCall& call) {
  const Shape& x = call.shape("x");
  const Shape& y = call.results[0].shape;
  const Shape block = call.integers("block_shape");
  const Shape crops = call.integers("crops");
  const Tensor whole = shuffled(call.tensor("x"), {block[0], block[1], y[0], x[1], x[2], x[3]},
                                {2, 3, 4, 0, 5, 1}, {y[0], y[1], x[2] * block[0], x[3] * block[1]});
  return {read_view(
      whole, View::of(whole.shape()).narrowed(2, crops[0], y[2]).narrowed(3, crops[2], y[3]))};
}

Types infer_crop(const OpCall& call) {
  Shape shape = shape_of_rank(call, "x", 2);
  const Shape rows = bounded_list(call, "crop_height", 2, 0);
  const Shape columns = bounded_list(call, "crop_width", 2, 0);
  shape.end()[-2] = cropped(shape.end()[-2], rows[0] + rows[1]);
  shape.back() = cropped(shape.back(), columns[0] + columns[1]);
  return x_with_shape(call, shape);
}

Results evaluate_crop(const OpCall& call) {
  const Shape& y = call.results[0].shape;
  const int rank = call.results[0].rank();
  return {read_view(call.tensor("x"),
                    View::of(call.shape("x"))
                        .narrowed(rank - 2, call.integers("crop_height")[0], y[rank - 2])
                        .narrowed(rank - 1, call.integers("crop_width")[0], y[rank - 1]))};
}

}  // namespace

std::vector<int64_t> permutation_of(const OpCall& call) {
  const int rank = static_cast<int>(call.shape("x").size());
  std::vector<int64_t> order = bounded_list(call, "perm", rank, -rank);
  require(std::ranges::count(axis_mask(order, rank), true) == rank, "`perm` names an axis twice");
  for (int64_t& axis : order) {
    axis = checked_axis(axis, rank);
  }
  return order;
}

Family reshaping_ops() {
  Family family = {
      {"batch_to_space", Opset::Ios15, "x block_shape! crops!", infer_batch_to_space,
       evaluate_batch_to_space},
      {"crop", Opset::Ios15, "x crop_height! crop_width!", infer_crop, evaluate_crop},
      {"depth_to_space", Opset::Ios15, "x block_size!", infer_to_space, evaluate_to_space},
      {"expand_dims", Opset::Ios15, "x axes!", infer_expand_dims, evaluate_reshape},
      {"flatten2d", Opset::Ios15, "x axis?!=1", infer_flatten2d, evaluate_reshape},
      {"pixel_shuffle", Opset::Ios15, "x upscale_factor!", infer_to_space, evaluate_to_space},
      {"pixel_unshuffle", Opset::Ios16, "x downscale_factor!", infer_to_depth, evaluate_to_depth},
      {"reshape", Opset::Ios15, "x shape", infer_reshape, evaluate_reshape},
      {"reshape_like", Opset::Ios16, "x ref_tensors* begins* ends* end_masks*", infer_reshape_like,
       evaluate_reshape},
      {"space_to_batch", Opset::Ios15, "x block_shape! paddings!", infer_space_to_batch,
       evaluate_space_to_batch},
      {"space_to_depth", Opset::Ios15, "x block_size!", infer_to_depth, evaluate_to_depth},
      {"squeeze", Opset::Ios15, "x axes?!", infer_squeeze, evaluate_reshape},
      {"transpose", Opset::Ios15, "x perm!", infer_transpose, evaluate_transpose},
  };
  return marked(std::move(family),
                {{kMovesData},
                 {kReshapes, "expand_dims flatten2d reshape reshape_like squeeze"},
                 {kRearranges, "transpose"}});
}

}  // namespace aneroid::ops
