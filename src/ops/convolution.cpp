// Ops that slide a window over spatial axes: convolutions and pooling.
#include "ops/convolution.h"

#include <algorithm>
#include <limits>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

enum class Padding : uint8_t { Valid, Custom, Same, SameLower };

bool is_transposed(const OpCall& call) {
  return call.op.type == "conv_transpose";
}

/// The elements that a window spans.
int64_t span_of(const Window& w) {
  return w.kernel == kUnknown ? kUnknown : times(w.kernel - 1, w.dilation) + 1;
}

/// Shares out the padding of a "same" mode, which puts the odd element last or first.
void share_padding(Window& w, int64_t total, Padding padding) {
  total = std::max<int64_t>(total, 0);
  w.pad_before = padding == Padding::Same ? total / 2 : total - total / 2;
  w.pad_after = total - w.pad_before;
}

void settle_forward(Window& w, Padding padding, bool ceil_mode) {
  if (padding >= Padding::Same) {
    share_padding(w,
                  (w.input + w.stride - 1) / w.stride * w.stride - w.stride + span_of(w) - w.input,
                  padding);
  }
  const int64_t padded = w.input + w.pad_before + w.pad_after;
  const int64_t room = padded - span_of(w) + (ceil_mode ? w.stride - 1 : 0);
  require(room >= 0, "a window of {} does not fit in a padded size of {}", span_of(w), padded);
  w.output = room / w.stride + 1;
  // As in PyTorch, the last window may not start in the padding.
  if (ceil_mode && padded > w.input && (w.output - 1) * w.stride >= w.input + w.pad_before) {
    --w.output;
  }
}

void settle_transposed(Window& w, Padding padding, int64_t asked) {
  require(w.input > 0, "a spatial axis is empty");
  const int64_t full = plus(times(w.input - 1, w.stride), span_of(w));
  if (padding >= Padding::Same) {
    w.output = asked == kUnknown ? times(w.input, w.stride) : asked;
    share_padding(w, full - w.output, padding);
  } else {
    w.output = asked == kUnknown ? full - w.pad_before - w.pad_after : asked;
    require(w.output >= 0, "the padding is more than the size of {}", full);
  }
}

Shape sizes_of(const std::vector<Window>& windows, int64_t Window::* size) {
  Shape shape;
  for (const Window& window : windows) {
    shape.push_back(window.*size);
  }
  return shape;
}

/// Calls `visit(position, tap, element)`, all flat indices, for each tap that meets an element.
template <typename Visit>
void for_each_tap(const std::vector<Window>& windows, const Shape& positions, const Shape& elements,
                  Visit visit) {
  const Shape kernel = sizes_of(windows, &Window::kernel);
  const int64_t count = element_count(positions);
  std::vector<int64_t> position(windows.size());
  std::vector<int64_t> tap(windows.size());
  for (int64_t p = 0; p < count; ++p, advance(position, positions)) {
    int64_t t = 0;
    do {
      int64_t element = 0;
      for (size_t axis = 0; axis < windows.size() && element >= 0; ++axis) {
        const Window& w = windows[axis];
        const int64_t at = position[axis] * w.stride + tap[axis] * w.dilation - w.pad_before;
        element = at >= 0 && at < elements[axis] ? element * elements[axis] + at : -1;
      }
      if (element >= 0) {
        visit(p, t, element);
      }
      ++t;
    } while (advance(tap, kernel));
  }
}

Types infer_conv(const OpCall& call) {
  const Shape spatial = sizes_of(windows_of(call), &Window::output);
  const Shape& x = call.shape("x");
  const Shape& weight = call.shape("weight");
  const int64_t groups = bounded(call, "groups", 1, 1);
  const int64_t grouped = times(weight[1], groups);
  exact_quotient(weight[0], groups, "the first size of `weight`");
  same_size(x[1], is_transposed(call) ? weight[0] : grouped, "the channels of `x` and `weight`");
  const int64_t channels = is_transposed(call) ? grouped : weight[0];
  check_shape(call, "bias", {channels});
  return x_with_shape(call, joined({x[0], channels}, spatial));
}

Results convolve(const OpCall& call, const Reals& weight) {
  const std::vector<Window> windows = windows_of(call);
  const Reals x(call.tensor("x"));
  Reals y(call.results[0].shape);
  const Lines in(x.shape(), 1);
  const Lines out(y.shape(), 1);
  const Reals bias = reals_or(call, "bias", out.length, 0);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = bias[i / out.inner % out.length];
  }
  if (weight.size() == 0) {
    return {y.tensor()};
  }
  // The weights are [rows, columns, taps]. A transposed convolution exchanges the roles of the
  // input and the output.
  const bool flipped = is_transposed(call);
  const Lines filters(weight.shape(), 1);
  const int64_t rows_per_group = filters.outer / call.integer("groups", 1);
  const Shape inputs = sizes_of(windows, &Window::input);
  const Shape outputs = sizes_of(windows, &Window::output);
  const auto visit = [&](int64_t position, int64_t tap, int64_t element) {
    for (int64_t n = 0; n < in.outer; ++n) {
      for (int64_t row = 0; row < filters.outer; ++row) {
        for (int64_t column = 0; column < filters.length; ++column) {
          const int64_t other = row / rows_per_group * filters.length + column;
          const int64_t from = flipped ? row * in.inner + position : other * in.inner + element;
          const int64_t to = flipped ? other * out.inner + element : row * out.inner + position;
          y[n * out.length * out.inner + to] +=
              x[n * in.length * in.inner + from] *
              weight[(row * filters.length + column) * filters.inner + tap];
        }
      }
    }
  };
  for_each_tap(windows, flipped ? inputs : outputs, flipped ? outputs : inputs, visit);
  return {y.tensor()};
}

Results evaluate_conv(const OpCall& call) {
  return convolve(call, Reals(call.tensor("weight")));
}

Types infer_conv_quantized(const OpCall& call) {
  Types results = infer_conv(call);
  choice(call, "quantization_type", {"linear"});
  for (const std::string_view parameter : {"quant_scale", "quant_bias"}) {
    if (element_count(call.shape(parameter)) != 1) {
      check_shape(call, parameter, {call.shape("weight")[0]});
    }
  }
  return results;
}

Results evaluate_conv_quantized(const OpCall& call) {
  const Reals scale(call.tensor("quant_scale"));
  const Reals offset(call.tensor("quant_bias"));
  Reals weight(call.tensor("weight").clone());
  for (int64_t i = 0; i < weight.size(); ++i) {
    const int64_t row = i / (weight.size() / weight.shape()[0]);
    weight[i] = weight[i] * scale[row % scale.size()] + offset[row % offset.size()];
  }
  return convolve(call, weight);
}

double conv_work(const OpCall& call) {
  const Shape& weight = call.shape("weight");
  return 2 * volume(is_transposed(call) ? call.shape("x") : call.results[0].shape) *
         volume(part(weight, 1, static_cast<int>(weight.size())));
}

Types infer_pool(const OpCall& call) {
  const Shape spatial = sizes_of(windows_of(call), &Window::output);
  return x_with_shape(call, joined(part(call.shape("x"), 0, 2), spatial));
}

/// The elements of the input under the window at `position`, and the number that a mean divides by.
std::pair<View, double> window_at(const std::vector<Window>& windows,
                                  const std::vector<int64_t>& position, View plane,
                                  bool counts_padding) {
  double divisor = 1;
  for (int axis = 0; axis < std::ssize(windows); ++axis) {
    const Window& w = windows[axis];
    const int64_t start = position[axis] * w.stride - w.pad_before;
    const int64_t begin = std::clamp<int64_t>(start, 0, w.input);
    const int64_t end = std::clamp<int64_t>(start + w.kernel, begin, w.input);
    plane = plane.narrowed(axis + 2, begin, end - begin);
    divisor *= static_cast<double>(
        counts_padding ? std::min(w.kernel, w.input + w.pad_after - start) : end - begin);
  }
  return {plane, divisor};
}

Results evaluate_pool(const OpCall& call) {
  const std::vector<Window> windows = windows_of(call);
  const Shape outputs = sizes_of(windows, &Window::output);
  const bool is_max = call.op.type == "max_pool";
  const bool is_mean = call.op.type == "avg_pool";
  const bool counts_padding = !call.flag("exclude_padding_from_average");
  const Tensor x = call.tensor("x").as(DType::F64);
  Reals y(call.results[0].shape);
  const int64_t positions = element_count(outputs);
  const int64_t planes = y.size() / positions;
  std::vector<int64_t> position(windows.size());
  for (int64_t p = 0; p < positions; ++p, advance(position, outputs)) {
    const auto [view, divisor] = window_at(windows, position, View::of(x.shape()), counts_padding);
    const Reals under(read_view(x, view));
    const int64_t count = under.size() / planes;
    for (int64_t plane = 0; plane < planes; ++plane) {
      double total = is_max ? -std::numeric_limits<double>::infinity() : 0;
      for (int64_t i = plane * count; i < (plane + 1) * count; ++i) {
        total = is_max ? larger(total, under[i]) : total + under[i] * (is_mean ? 1 : under[i]);
      }
      y[plane * positions + p] = is_max ? total : (is_mean ? total / divisor : std::sqrt(total));
    }
  }
  return {y.tensor()};
}

double pool_work(const OpCall& call) {
  return volume(call.results[0].shape) * volume(call.integers("kernel_sizes"));
}

}  // namespace

std::vector<Window> windows_of(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 3, 5);
  const int rank = static_cast<int>(x.size());
  const int count = rank - 2;
  const Shape kernel = call.has("weight") ? part(shape_of_rank(call, "weight", rank, rank), 2, rank)
                                          : bounded_list(call, "kernel_sizes", count, 1);
  const Shape strides = bounded_list(call, "strides", count, 1);
  const Shape dilations = bounded_list(call, "dilations", count, 1);
  const auto padding = static_cast<Padding>(
      choice(call, "pad_type", {"valid", "custom", "same", "same_lower"}, "valid"));
  const Shape pads =
      padding == Padding::Custom ? bounded_list(call, "pad", 2 * count, 0) : Shape(2 * count, 0);
  const Shape asked = call.has("output_shape") ? bounded_list(call, "output_shape", rank, 0)
                                               : Shape(rank, kUnknown);
  std::vector<Window> windows;
  for (int axis = 0; axis < count; ++axis) {
    Window w{x[axis + 2],    kernel[axis],       strides[axis],  dilations[axis],
             pads[2 * axis], pads[2 * axis + 1], asked[axis + 2]};
    require(w.kernel != 0, "the kernel is empty");
    if (w.input != kUnknown && w.kernel != kUnknown) {
      if (is_transposed(call)) {
        settle_transposed(w, padding, asked[axis + 2]);
      } else {
        settle_forward(w, padding, call.flag("ceil_mode"));
      }
    }
    windows.push_back(w);
  }
  return windows;
}

Family convolution_ops() {
  constexpr std::string_view kPool =
      "x kernel_sizes! strides?!=[1] pad_type! pad?!=[0,0] ceil_mode?!=false";
  Family family = {
      {"avg_pool", Opset::Ios15,
       "x kernel_sizes! strides?!=[1] pad_type! pad?!=[0,0] ceil_mode?!=false "
       "exclude_padding_from_average?!=false",
       infer_pool, evaluate_pool, pool_work},
      {"conv", Opset::Ios15,
       "x weight bias?!17 strides?!=[1] pad_type?!='valid' pad?!=[0,0] dilations?!=[1] groups?!=1",
       infer_conv, evaluate_conv, conv_work},
      {"conv_quantized", Opset::Ios15,
       "x weight bias?! quantization_type! nbits?!=8 quant_scale! quant_bias! strides?! pad_type?! "
       "pad?! dilations?! groups?!",
       infer_conv_quantized, evaluate_conv_quantized, conv_work},
      {"conv_transpose", Opset::Ios15,
       "x weight!17 bias?!17 output_shape?! strides?!=[1] pad_type?!='valid' pad?!=[0,0] "
       "dilations?!=[1] groups?!=1",
       infer_conv, evaluate_conv, conv_work},
      {"l2_pool", Opset::Ios15, kPool, infer_pool, evaluate_pool, pool_work},
      {"max_pool", Opset::Ios15, kPool, infer_pool, evaluate_pool, pool_work},
  };
  return marked(std::move(family), {{kContracts | kLayer, "conv conv_transpose"},
                                    {kContracts, "conv_quantized"},
                                    {kReduces, "avg_pool l2_pool max_pool"}});
}

}  // namespace aneroid::ops
