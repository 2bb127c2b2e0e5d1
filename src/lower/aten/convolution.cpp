#include <algorithm>
#include <utility>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

struct Geometry {
  Ints strides;
  Ints dilations;
  /// Before and after, for each spatial axis.
  Ints padding;
};

Geometry geometry_of(Call c, const Shape& kernel) {
  const int count = static_cast<int>(kernel.size());
  Geometry geometry{c.per_axis("stride", count, 1, {1}), c.per_axis("dilation", count, 1, {1})};
  const bool is_named = c.has("padding") && c.arg("padding").kind == Arg::Kind::Text;
  const Ints amounts = is_named ? Ints(count, 0) : c.per_axis("padding", count, 0, {0});
  for (int axis = 0; axis < count; ++axis) {
    const int64_t total = is_named && c.text("padding") == "same"
                              ? (Dim(geometry.dilations[axis]) * (kernel[axis] - 1)).known()
                              : 2 * amounts[axis];
    geometry.padding.insert(geometry.padding.end(), {total / 2, total - total / 2});
  }
  return geometry;
}

std::vector<Given> convolution_arguments(Call c, Var x, Var weight, std::optional<Var> bias,
                                         const Geometry& geometry) {
  const bool is_padded =
      std::ranges::any_of(geometry.padding, [](int64_t amount) { return amount != 0; });
  return {{"x", x},
          {"weight", weight},
          {"bias", bias},
          {"strides", geometry.strides},
          {"pad_type", is_padded ? "custom" : "valid"},
          {"pad", geometry.padding},
          {"dilations", geometry.dilations},
          {"groups", c.integer("groups", 1)}};
}

/// PyTorch's `output_padding` cuts less from the end, and past that adds zeros. The op itself cuts
/// both ends alike, since it is reported to shift its output otherwise (rule deconv-crop).
Var transposed_convolution(Call c, Var x, Var weight, std::optional<Var> bias, Geometry geometry) {
  Ints extra = c.per_axis("output_padding", x.rank() - 2, 0, {0});
  Ints uncut(extra.size());
  for (size_t axis = 0; axis < extra.size(); ++axis) {
    uncut[axis] = std::min(extra[axis], geometry.padding[2 * axis]);
    geometry.padding[2 * axis + 1] = geometry.padding[2 * axis] -= uncut[axis];
    extra[axis] -= uncut[axis];
  }
  const bool grows = std::ranges::any_of(extra, [](int64_t amount) { return amount != 0; });
  Var y = conv_transpose(
      c.builder(), convolution_arguments(c, x, weight, grows ? std::nullopt : bias, geometry));
  for (int axis = 2; axis < y.rank(); ++axis) {
    y = pad(y, axis, -uncut[axis - 2], extra[axis - 2]);
  }
  return grows && bias ? y + along(*bias, 1, y.rank()) : y;
}

/// MIL dilates only a constant kernel, so any other is spread out with zeros.
Var dilated_by_hand(Var weight, Ints& dilations) {
  for (int axis = 2; axis < weight.rank(); ++axis) {
    if (const int64_t gap = std::exchange(dilations[axis - 2], 1) - 1; gap > 0) {
      const Var spread =
          flatten(pad(unsqueeze(weight, axis + 1), axis + 1, 0, gap), axis, axis + 1);
      weight = slice(spread, axis, 0, -gap);
    }
  }
  return weight;
}

Var convolution(Call c, bool is_transposed) {
  Var weight = c.operand("weight", DType::F32);
  const Var input = c.operand(c.first(), DType::F32);
  const Var x = with_rank(input, weight.rank());
  require(weight.rank() >= 3 && x.rank() == weight.rank(),
          "the ranks of the input and the weight do not match");
  const Shape shape = weight.shape();
  Geometry geometry = geometry_of(c, Shape(shape.begin() + 2, shape.end()));
  weight = is_weight(weight) ? weight : dilated_by_hand(weight, geometry.dilations);
  const std::optional<Var> bias =
      c.has("bias") ? std::optional(c.operand("bias", DType::F32)) : std::nullopt;
  const std::optional<Var> fused = bias && bias->constant() ? bias : std::nullopt;
  Var y = is_transposed
              ? transposed_convolution(c, x, weight, fused, geometry)
              : c.builder().op("conv", convolution_arguments(c, x, weight, fused, geometry));
  y = bias && !fused ? y + along(*bias, 1, y.rank()) : y;
  return input.rank() < y.rank() ? squeeze(y, 0) : y;
}

/// For each place in a kernel and then each window, its position in the padded, flattened image.
Var window_positions(Call c, const Dim& height, const Dim& width) {
  const Ints kernel = c.per_axis("kernel_size", 2, 1, {});
  const Geometry geometry = geometry_of(c, kernel);
  const auto places = [&](int axis, const Dim& length) {
    const Dim windows =
        (length - geometry.dilations[axis] * (kernel[axis] - 1) - 1) / geometry.strides[axis] + 1;
    return unsqueeze(
               arange(c.builder(), kernel[axis]) * static_cast<double>(geometry.dilations[axis]),
               1) +
           arange(c.builder(), windows) * static_cast<double>(geometry.strides[axis]);
  };
  const Var rows = unsqueeze(unsqueeze(places(0, height), 1), 3);
  const Var positions = rows * whole(rows, width) + unsqueeze(places(1, width), 1);
  return reshape(positions, {kernel[0] * kernel[1], -1});
}

/// The kernel, if its windows cover an image of these sizes once and exactly. They are then only
/// another order of its pixels, which needs no index.
std::optional<Ints> tiling_kernel(Call c, const Dim& height, const Dim& width) {
  const Ints kernel = c.per_axis("kernel_size", 2, 1, {});
  const Geometry geometry = geometry_of(c, kernel);
  const bool tiles = c.x().type().is_static() && height.is_known() && width.is_known() &&
                     geometry.strides == kernel && geometry.dilations == Ints{1, 1} &&
                     height.known() % kernel[0] == 0 && width.known() % kernel[1] == 0;
  return tiles ? std::optional(kernel) : std::nullopt;
}

Lowered image_to_columns(Call c) {
  const Ints padding = c.per_axis("padding", 2, 0, {0});
  const Var x = pad(pad(c.x(), -2, padding[0], padding[0]), -1, padding[1], padding[1]);
  if (const std::optional<Ints> kernel = tiling_kernel(c, size(x, -2), size(x, -1))) {
    const Dim rows = size(x, -2) / (*kernel)[0];
    const Dim columns = size(x, -1) / (*kernel)[1];
    const Var windows = reshape(x, {-1, rows, (*kernel)[0], columns, (*kernel)[1]});
    return reshape(transpose(windows, {0, 2, 4, 1, 3}),
                   joined(part(sizes(x), 0, x.rank() - 3), {-1, rows * columns}));
  }
  return flatten(gather(flatten(x, -2), -1, window_positions(c, size(x, -2), size(x, -1))), -3, -2);
}

Lowered columns_to_image(Call c) {
  const Ints padding = c.per_axis("padding", 2, 0, {0});
  const Dims image = c.dim_list("output_size");
  require(image.size() == 2, "`output_size` must have 2 values");
  const Dims padded = {image[0] + 2 * padding[0], image[1] + 2 * padding[1]};
  const Var positions = window_positions(c, padded[0], padded[1]);
  const Dims outer = joined(part(sizes(c.x()), 0, std::max(c.x().rank() - 2, 0)),
                            {size(c.x(), -2) / size(positions, 0)});
  const auto cropped = [&](Var whole) {
    return narrow(narrow(whole, -2, padding[0], image[0]), -1, padding[1], image[1]);
  };
  if (const std::optional<Ints> kernel = tiling_kernel(c, padded[0], padded[1])) {
    const Var windows = reshape(c.x(), {-1, (*kernel)[0], (*kernel)[1], padded[0] / (*kernel)[0],
                                        padded[1] / (*kernel)[1]});
    return cropped(reshape(transpose(windows, {0, 3, 1, 4, 2}), joined(outer, padded)));
  }
  const Var blank = full(c.builder(), joined(outer, padded), c.dtype(), 0);
  const Var planes =
      unsqueeze(arange(c.builder(), product(outer)) * product(padded).var(c.builder()), 1);
  return cropped(scatter_flat(blank, planes + flatten(positions), c.x(), "add"));
}

}  // namespace

Family convolution_ops() {
  return {
      {"col2im", "self output_size kernel_size dilation padding stride", columns_to_image},
      {"conv1d conv2d conv3d", "input weight bias stride padding dilation groups",
       [](Call c) { return convolution(c, false); }},
      {"conv_transpose1d conv_transpose2d conv_transpose3d",
       "input weight bias stride padding output_padding groups dilation",
       [](Call c) { return convolution(c, true); }},
      {"convolution _convolution",
       "input weight bias stride padding dilation transposed output_padding groups | benchmark "
       "deterministic cudnn_enabled allow_tf32",
       [](Call c) { return convolution(c, c.flag("transposed")); }},
      {"im2col", "self kernel_size dilation padding stride", image_to_columns, Aliasing::Moves},
  };
}

}  // namespace aneroid::lower
