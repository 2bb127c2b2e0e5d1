// torchvision's ops on boxes, which are (left, top, right, bottom).
#include <cmath>

#include <limits>
#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Lowered suppress_boxes(Call c) {
  const Var boxes = c.operand("dets", DType::F32);
  require(boxes.rank() == 2, "`dets` must be a matrix");
  if (size(boxes, 0).is(0)) {
    return full(c.builder(), {0}, DType::I64, 0);
  }
  // A box that is inside out overlaps nothing.
  const Var extent = maximum(narrow(boxes, 1, 2, 2) - narrow(boxes, 1, 0, 2), 0);
  // MIL's op must know how many it may keep.
  constexpr int64_t kMostKept = 1 << 16;
  const int64_t most = largest_size(boxes, 0);
  const bool has_boxes_last = c.builder().function().opset() >= Opset::Ios17;
  const auto laid_out = [&](Var rows) {
    return unsqueeze(has_boxes_last ? swap_axes(rows, 0, 1) : rows, 0);
  };
  std::vector<Given> arguments = {
      {"boxes", laid_out(concat({narrow(boxes, 1, 0, 2) + extent * 0.5, extent}, 1))},
      {"scores", laid_out(unsqueeze(c.operand("scores", DType::F32), 1))},
      {"iou_threshold", like(boxes, c.real("iou_threshold"))},
      {"max_boxes", most == kUnknown ? kMostKept : most}};
  if (!has_boxes_last) {
    arguments.emplace_back("score_threshold", like(boxes, std::numeric_limits<float>::lowest()));
  }
  const Var places =
      cast(flatten(c.builder().results("non_maximum_suppression", arguments).at(2)), DType::I64);
  return narrow(places, 0, 0, Dim(count_along(at_least(places, 0), 0)));
}

/// What each pixel along the image's `axis` gives to each bin of each box: [boxes, bins, pixels].
Var bin_weights(Call c, int axis) {
  const Var boxes = c.value("rois") * c.real("spatial_scale") - (c.flag("aligned") ? 0.5 : 0);
  const int64_t bins = c.per_axis(axis == 2 ? "pooled_height" : "pooled_width", 1, 1, {})[0];
  const auto edge = [&](int column) {
    return unsqueeze(narrow(boxes, 1, column + 3 - axis, 1), 2);
  };
  const Var extent = edge(3) - edge(1);
  const Var bin = (c.flag("aligned") ? extent : maximum(extent, 1)) / static_cast<double>(bins);
  const double ratio = c.real("sampling_ratio");
  const Var samples = ratio > 0 ? like(bin, ratio) : unary("ceil", bin);
  const Dim most(ratio > 0
                     ? samples
                     : reduce("reduce_max",
                              concat({flatten(samples), full(c.builder(), {1}, DType::F32, 1)}, 0),
                              {0}));
  const Var steps = ramp(c.builder(), most);
  const Var places =
      edge(1) + (unsqueeze(ramp(c.builder(), bins), 1) + (steps + 0.5) / maximum(samples, 1)) * bin;
  const Var length = real(bin, size(c.x(), axis));
  const Var counts = at_least(places, -1) & at_most(places, length) & less(steps, samples);
  const Var inside = unsqueeze(minimum(maximum(places, 0), length - 1), 3);
  const Var shares = maximum(1 - abs(inside - ramp(c.builder(), size(c.x(), axis))), 0);
  return reduce("reduce_sum", shares * unsqueeze(cast(counts, DType::F32) / maximum(samples, 1), 3),
                {2}, false);
}

/// Bilinear sampling is separable, so this is two matrix products, which the Neural Engine runs.
Lowered align_regions(Call c) {
  const Var x = c.x();
  require(x.rank() == 4 && c.value("rois").rank() == 2, "it takes images, and a matrix of boxes");
  const Vars weights = c.builder().in_fp32([&] {
    const Var is_own =
        equal(truncated(narrow(c.value("rois"), 1, 0, 1)), ramp(c.builder(), size(x, 0)));
    const Var rows =
        unsqueeze(bin_weights(c, 2), 2) * unsqueeze(unsqueeze(cast(is_own, DType::F32), 1), 3);
    return Vars{flatten(rows, 2), bin_weights(c, 3)};
  });
  const Dim boxes = size(weights[0], 0);
  const Dim height = size(weights[0], 1);
  const Var lines = reshape(swap_axes(x, 1, 2), {size(x, 0) * size(x, 2), size(x, 1) * size(x, 3)});
  const Var strips =
      reshape(matmul(flatten(weights[0], 0, 1), lines), {boxes, height * size(x, 1), size(x, 3)});
  return swap_axes(
      reshape(matmul(strips, weights[1], true), {boxes, height, size(x, 1), size(weights[1], 1)}),
      1, 2);
}

}  // namespace

Family detection_ops() {
  return {
      {"torchvision::nms", "dets scores iou_threshold", suppress_boxes},
      {"torchvision::roi_align",
       "input rois spatial_scale pooled_height pooled_width sampling_ratio aligned", align_regions},
  };
}

}  // namespace aneroid::lower
