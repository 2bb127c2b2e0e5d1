// Ops that sample an image on another grid.
#include <algorithm>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/sampling.h"

namespace aneroid::ops {
namespace {

/// Where the samples along an axis lie. The first five are MIL's `sampling_mode`, in order.
enum class Grid : uint8_t {
  Default,
  StrictCorners,
  Corners,
  OffsetCorners,
  Centers,
  NearestStart,
  NearestCenter
};

Grid sampling_mode(const OpCall& call) {
  return static_cast<Grid>(choice(
      call, "sampling_mode",
      {"default", "strict_align_corners", "align_corners", "offset_corners", "unalign_corners"},
      "default"));
}

/// The place of sample `i` of `count`, on an axis whose last pixel is at `span`.
double grid_point(Grid grid, double span, int64_t i, int64_t count) {
  const auto at = static_cast<double>(i);
  const auto n = static_cast<double>(count);
  switch (grid) {
    case Grid::Default:
      return at * (span + 1) / n;
    case Grid::StrictCorners:
      return count == 1 ? 0 : at * span / (n - 1);
    case Grid::Corners:
      return count == 1 ? span / 2 : at * span / (n - 1);
    case Grid::OffsetCorners:
      return (at + 0.5) * std::max(span, 1.0) / n;
    case Grid::Centers:
      return (at + 0.5) * (span + 1) / n - 0.5;
    case Grid::NearestStart:
      return std::floor(at * (span + 1) / n);
    default:
      return std::floor((at + 0.5) * (span + 1) / n);
  }
}

Grid grid_of(const OpCall& call) {
  const std::string& type = call.op.type;
  if (type == "upsample_bilinear") {
    if (call.flag("align_corners", true)) {
      return Grid::StrictCorners;
    }
    return call.flag("half_pixel_centers", true) ? Grid::Centers : Grid::Default;
  }
  if (type.ends_with("nearest_neighbor")) {
    return type.starts_with("upsample") ? Grid::NearestStart : Grid::NearestCenter;
  }
  const Grid grid = sampling_mode(call);
  return choice(call, "interpolation_mode", {"linear", "nearest_neighbor"}, "linear") == 0
             ? grid
             : Grid::NearestCenter;
}

Reals resized_axis(const Reals& x, int axis, int64_t size, Grid grid) {
  Shape shape = x.shape();
  shape[axis] = size;
  const Lines from(x.shape(), axis);
  require(from.length > 0, "an empty axis cannot be resized");
  const auto span = static_cast<double>(from.length - 1);
  Reals y(shape);
  for (int64_t i = 0; i < size; ++i) {
    const double place = std::clamp(grid_point(grid, span, i, size), 0.0, span);
    const double fraction = place - std::floor(place);
    for (int64_t outer = 0; outer < from.outer; ++outer) {
      const int64_t source = (outer * from.length + static_cast<int64_t>(place)) * from.inner;
      for (int64_t j = 0; j < from.inner; ++j) {
        const double low = x[source + j];
        y[(outer * size + i) * from.inner + j] =
            fraction == 0 ? low : low * (1 - fraction) + x[source + from.inner + j] * fraction;
      }
    }
  }
  return y;
}

Results evaluate_resize(const OpCall& call) {
  const Type& result = call.results[0];
  const int64_t axes = call.integer("resized_dims", 2);
  Reals y(call.tensor("x"));
  for (int axis = result.rank() - 1; axis >= result.rank() - axes; --axis) {
    y = resized_axis(y, axis, result.shape[axis], grid_of(call));
  }
  return {y.tensor()};
}

int64_t scaled_size(const OpCall& call, std::string_view parameter, int64_t size) {
  const auto factor = static_cast<float>(call.real(parameter, 1));
  // In fp32, as coremltools computes the size that it declares.
  const float scaled = std::floor(factor * static_cast<float>(size));
  require(factor > 0 && scaled < 0x1p31F && std::isfinite(factor), "`{}` cannot be {}", parameter,
          factor);
  return size == kUnknown ? kUnknown : static_cast<int64_t>(scaled);
}

Types infer_resize_plane(const OpCall& call) {
  grid_of(call);
  Shape shape = shape_of_rank(call, "x", 2);
  int64_t& height = shape.end()[-2];
  int64_t& width = shape.back();
  const bool by_factor = call.op.type.starts_with("upsample");
  height = by_factor ? scaled_size(call, "scale_factor_height", height)
                     : bounded(call, "target_size_height", 1, 1);
  width = by_factor ? scaled_size(call, "scale_factor_width", width)
                    : bounded(call, "target_size_width", 1, 1);
  return x_with_shape(call, shape);
}

Types infer_resize(const OpCall& call) {
  grid_of(call);
  Shape shape = call.shape("x");
  const Shape asked = sizes_in(call, "shape");
  const int64_t axes = bounded(call, "resized_dims", 0);
  require(axes <= std::ssize(asked) && axes <= std::ssize(shape),
          "`resized_dims` is {}, which is too many", axes);
  for (int64_t back = 1; back <= axes; ++back) {
    shape.end()[-back] = asked.end()[-back] == 0 ? shape.end()[-back] : asked.end()[-back];
  }
  return x_with_shape(call, shape);
}

/// Reads an image [B, C, H, W] at fractional places.
struct Sampler {
  Reals image;
  Border border = Border::Constant;
  double padding = 0;
  bool is_nearest = false;

  double pixel(int64_t plane, double row, double column) const {
    const Shape& shape = image.shape();
    const int64_t i = pixel_index(border, row, shape[2]);
    const int64_t j = pixel_index(border, column, shape[3]);
    return i < 0 || j < 0 ? padding : image[(plane * shape[2] + i) * shape[3] + j];
  }

  double at(int64_t plane, double row, double column) const {
    if (is_nearest) {
      return pixel(plane, std::round(row), std::round(column));
    }
    const double top = std::floor(row);
    const double left = std::floor(column);
    const auto along_row = [&](double line) {
      return std::lerp(pixel(plane, line, left), pixel(plane, line, left + 1), column - left);
    };
    return std::lerp(along_row(top), along_row(top + 1), row - top);
  }
};

/// Samples `x` at `points`, which is [B, H, W, 2] with the column first.
Results resample_at(const OpCall& call, const Reals& points) {
  const Sampling sampling(call);
  const Sampler sampler{Reals(call.tensor("x")), sampling.border, call.real("padding_value"),
                        sampling.is_nearest};
  const Shape& x = call.shape("x");
  Reals y(call.results[0].shape);
  const int64_t area = y.shape()[2] * y.shape()[3];
  for (int64_t i = 0; i < y.size(); ++i) {
    const int64_t point = 2 * (i / area / x[1] * area + i % area);
    y[i] = sampler.at(i / area, sampling.to_pixels(points[point + 1], x[2]),
                      sampling.to_pixels(points[point], x[3]));
  }
  return {y.tensor()};
}

Types infer_resample(const OpCall& call) {
  [[maybe_unused]] const Sampling checked(call);
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  check_shape(call, "coordinates", {x[0], kUnknown, kUnknown, 2});
  const Shape& points = call.shape("coordinates");
  return x_with_shape(call, {x[0], x[1], points[1], points[2]});
}

Results evaluate_resample(const OpCall& call) {
  return resample_at(call, Reals(call.tensor("coordinates")));
}

Types infer_affine(const OpCall& call) {
  [[maybe_unused]] const Sampling checked(call);
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  check_shape(call, "transform_matrix",
              {shape_of_rank(call, "transform_matrix", 2, 2)[0] == 1 ? 1 : x[0], 6});
  return x_with_shape(
      call, {x[0], x[1], bounded(call, "output_height", 1), bounded(call, "output_width", 1)});
}

Results evaluate_affine(const OpCall& call) {
  const Shape& y = call.results[0].shape;
  const Reals matrices(call.tensor("transform_matrix"));
  const auto normalized = [aligned = call.flag("align_corners")](int64_t i, int64_t size) {
    return size == 1 ? 0
                     : static_cast<double>(2 * i + 1 - size) /
                           static_cast<double>(aligned ? size - 1 : size);
  };
  Reals points(Shape{y[0], y[2], y[3], 2});
  for (int64_t i = 0; i < points.size(); ++i) {
    const int64_t pixel = i / 2;
    const int64_t row = (pixel / (y[2] * y[3]) * 6 + i % 2 * 3) % matrices.size();
    points[i] = matrices[row] * normalized(pixel % y[3], y[3]) +
                matrices[row + 1] * normalized(pixel / y[3] % y[2], y[2]) + matrices[row + 2];
  }
  return resample_at(call, points);
}

int box_mode(const OpCall& call) {
  return choice(call, "box_coordinate_mode",
                {"corners_height_first", "corners_width_first", "center_size_height_first",
                 "center_size_width_first"},
                "corners_height_first");
}

Types infer_crop_resize(const OpCall& call) {
  box_mode(call);
  sampling_mode(call);
  const Shape& x = shape_of_rank(call, "x", 4, 4);
  const Shape patch = {x[1], bounded(call, "target_height", 1, 1),
                       bounded(call, "target_width", 1, 1)};
  require(call.has("roi") != call.has("boxes"), "it needs `roi` or, from iOS 17, `boxes`");
  if (call.has("boxes")) {
    check_shape(call, "boxes", {kUnknown, 4});
    check_shape(call, "box_indices", {call.shape("boxes")[0]});
    return x_with_shape(call, joined({call.shape("boxes")[0]}, patch));
  }
  const Shape& roi = shape_of_rank(call, "roi", 5, 5);
  check_shape(call, "roi", {kUnknown, 1, roi[2] == 5 ? 5 : 4, 1, 1});
  // A box that names its image gives one patch, yet coremltools declares one for each image.
  const bool is_named = roi[2] != 4 && x[0] != 1;
  return x_with_shape(
      call, joined({roi[0], is_named ? (call.is_known("x") ? 1 : kUnknown) : x[0]}, patch));
}

/// Where the box whose numbers begin at `first` starts and ends, along one axis (0 for rows).
std::pair<double, double> box_edges(const OpCall& call, const Reals& boxes, int64_t first,
                                    int axis) {
  const int mode = box_mode(call);
  const int64_t at = first + (mode % 2 == 0 ? axis : 1 - axis);
  return mode < 2 ? std::pair(boxes[at], boxes[at + 2])
                  : std::pair(boxes[at] - boxes[at + 2] / 2, boxes[at] + boxes[at + 2] / 2);
}

/// Core ML gives the whole image for such a box, by the values that coremltools' own test expects.
bool lies_past_image(const OpCall& call, const Reals& boxes, int64_t first) {
  return call.flag("normalized_coordinates") &&
         std::ranges::all_of(std::array{0, 1}, [&](int axis) {
           const auto [start, end] = box_edges(call, boxes, first, axis);
           return std::min(start, end) >= 1 && start != end;
         });
}

/// The places of that box's samples.
std::vector<double> box_samples(const OpCall& call, const Reals& boxes, int64_t first, int axis) {
  const auto [start, end] = lies_past_image(call, boxes, first)
                                ? std::pair(0.0, 1.0)
                                : box_edges(call, boxes, first, axis);
  const auto last = static_cast<double>(call.shape("x")[2 + axis] - 1);
  const double scale =
      call.real("spatial_scale", 1) * (call.flag("normalized_coordinates") ? last : 1);
  const double span = std::abs(end - start) * scale;
  const Grid grid = sampling_mode(call);
  std::vector<double> places(call.results[0].shape.end()[axis - 2]);
  for (int64_t i = 0; i < std::ssize(places); ++i) {
    const double offset = smaller(larger(grid_point(grid, span, i, std::ssize(places)), 0.0), span);
    // Rounded, so that a box that ends on the last pixel does not fall just past it.
    places[i] = static_cast<float>(start * scale + (end < start ? -offset : offset));
  }
  return places;
}

/// The image that a patch is cut from.
int64_t image_of_patch(const OpCall& call, const Reals& boxes, int64_t patch) {
  const int64_t images = call.shape("x")[0];
  auto image = static_cast<double>(patch);
  if (call.has("box_indices")) {
    image = Reals(call.tensor("box_indices"))[patch];
  } else if (call.has("roi")) {
    image = boxes.shape()[2] == 5 ? boxes[patch * 5] : static_cast<double>(patch % images);
  }
  require(image >= 0 && image < static_cast<double>(images),
          "a box is for image {}, but there are {}", image, images);
  return static_cast<int64_t>(image);
}

Results evaluate_crop_resize(const OpCall& call) {
  const Shape& x = call.shape("x");
  const Sampler sampler{Reals(call.tensor("x")), Border::Clamp};
  const Reals boxes(call.tensor(call.has("roi") ? "roi" : "boxes"));
  const int64_t numbers = boxes.size() / boxes.shape()[0];
  const double padding = call.real("pad_value", 0);
  const auto is_inside = [](double place, int64_t size) {
    return place >= 0 && place <= static_cast<double>(size - 1);
  };
  Reals y(call.results[0].shape);
  const int64_t per_box = call.has("roi") ? y.shape()[1] : 1;
  int64_t next = 0;
  for (int64_t patch = 0; patch < boxes.shape()[0] * per_box; ++patch) {
    const int64_t image = image_of_patch(call, boxes, patch);
    const int64_t first = (patch / per_box + 1) * numbers - 4;
    const std::vector<double> rows = box_samples(call, boxes, first, 0);
    const std::vector<double> columns = box_samples(call, boxes, first, 1);
    for (int64_t channel = 0; channel < x[1]; ++channel) {
      for (const double row : rows) {
        for (const double column : columns) {
          y[next++] = is_inside(row, x[2]) && is_inside(column, x[3])
                          ? sampler.at(image * x[1] + channel, row, column)
                          : padding;
        }
      }
    }
  }
  return {y.tensor()};
}

}  // namespace

Family resizing_ops() {
  Family family = {
      {"affine", Opset::Ios15,
       "x transform_matrix output_height! output_width! sampling_mode! padding_mode! "
       "padding_value! coordinates_mode! align_corners!",
       infer_affine, evaluate_affine},
      {"crop_resize", Opset::Ios15,
       "x roi? boxes?@17 box_indices?@17 target_height?!=1 target_width?!=1 "
       "normalized_coordinates?!=false spatial_scale?!=1. "
       "box_coordinate_mode?!='CORNERS_HEIGHT_FIRST' sampling_mode?!='DEFAULT' pad_value?!=0.@16",
       infer_crop_resize, evaluate_crop_resize},
      {"resample", Opset::Ios15,
       "x coordinates sampling_mode! padding_mode! padding_value! coordinates_mode! align_corners!",
       infer_resample, evaluate_resample},
      {"resize", Opset::Ios17,
       "x shape resized_dims! interpolation_mode?!='LINEAR' sampling_mode?!='DEFAULT'",
       infer_resize, evaluate_resize},
      {"resize_bilinear", Opset::Ios15,
       "x target_size_height?!=1 target_size_width?!=1 sampling_mode?!='DEFAULT'",
       infer_resize_plane, evaluate_resize},
      {"resize_nearest_neighbor", Opset::Ios15, "x target_size_height! target_size_width!",
       infer_resize_plane, evaluate_resize},
      {"upsample_bilinear", Opset::Ios15,
       "x scale_factor_height?!=1 scale_factor_width?!=1 align_corners?!=true "
       "half_pixel_centers?@16",
       infer_resize_plane, evaluate_resize},
      {"upsample_nearest_neighbor", Opset::Ios15,
       "x scale_factor_height?!=1 scale_factor_width?!=1", infer_resize_plane, evaluate_resize},
  };
  return marked(std::move(family), {{kMagnifies, "resample"}});
}

}  // namespace aneroid::ops
