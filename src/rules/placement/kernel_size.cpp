#include <algorithm>

#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_kernel_size(Subject& subject) {
  report_if_costly(subject, subject.blocked_by(Obstacle::KernelSize));
}

/// Within the limit of every chip, along either axis.
constexpr int64_t kLongestKernel = 13;

Ints listed(const Graph& graph, const Op& op, std::string_view parameter, size_t count,
            int64_t fallback) {
  const Ints given = graph.integers(op, parameter);
  return given.size() == count ? given : Ints(count, fallback);
}

/// The padding before and after each spatial axis, whatever the op's `pad_type`.
Ints padding_of(const Graph& graph, const Op& op, const Ints& spans, const Ints& strides) {
  const std::string type = graph.text(op, "pad_type");
  Ints padding =
      type == "custom" ? listed(graph, op, "pad", 2 * spans.size(), 0) : Ints(2 * spans.size(), 0);
  for (size_t axis = 0; axis < spans.size() && type.starts_with("same"); ++axis) {
    const int64_t total = std::max<int64_t>((graph.result_shape(op)[axis + 2] - 1) * strides[axis] +
                                                spans[axis] - graph.shape(op, "x")[axis + 2],
                                            0);
    padding[2 * axis] = type == "same" ? total / 2 : total - total / 2;
    padding[2 * axis + 1] = total - padding[2 * axis];
  }
  return padding;
}

/// A convolution without padding or bias, as the sum of those with parts of its kernel.
Var conv_in_parts(Var x, Var weight, const std::vector<Given>& arguments, const Ints& dilations) {
  for (int axis = 2; axis < weight.rank(); ++axis) {
    if (const int64_t length = weight.shape()[axis]; length > kLongestKernel) {
      const int64_t cut = length / 2;
      const int64_t step = dilations[axis - 2];
      return conv_in_parts(slice(x, axis, 0, (cut - length) * step), slice(weight, axis, 0, cut),
                           arguments, dilations) +
             conv_in_parts(slice(x, axis, cut * step, INT64_MAX), slice(weight, axis, cut, length),
                           arguments, dilations);
    }
  }
  std::vector<Given> own = arguments;
  own.insert(own.end(), {{"x", x}, {"weight", weight}});
  return x.builder().op("conv", own);
}

Replacement split_conv(Builder& builder, const Graph& graph, const Op& op) {
  const Var weight = operand(builder, op, "weight");
  if (!weight.constant()) {
    return std::nullopt;
  }
  const size_t count = weight.rank() - 2;
  const Ints strides = listed(graph, op, "strides", count, 1);
  const Ints dilations = listed(graph, op, "dilations", count, 1);
  Ints spans;
  for (size_t axis = 0; axis < count; ++axis) {
    spans.push_back((weight.shape()[axis + 2] - 1) * dilations[axis] + 1);
  }
  const Ints padding = padding_of(graph, op, spans, strides);
  Var x = operand(builder, op, "x");
  for (int64_t axis = 0; axis < std::ssize(spans); ++axis) {
    x = pad(x, axis + 2, padding[2 * axis], padding[2 * axis + 1]);
  }
  const Var y = conv_in_parts(x, weight,
                              {{"strides", strides},
                               {"dilations", dilations},
                               {"groups", graph.integer(op, "groups", 1)},
                               {"pad_type", "valid"},
                               {"pad", Ints(2 * count, 0)}},
                              dilations);
  return Vars{
      op.input("bias") ? y + along(cast(operand(builder, op, "bias"), y.dtype()), 1, y.rank()) : y};
}

/// Windows that tile an axis are a reduction over a new axis, which has no such limit.
Replacement pool_as_reduction(Builder& builder, const Graph& graph, const Op& op) {
  const Ints kernel = graph.integers(op, "kernel_sizes");
  const Ints strides = listed(graph, op, "strides", kernel.size(), 1);
  const Ints padding = padding_of(graph, op, kernel, strides);
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new values move the old.
  const Shape result = graph.result_shape(op);
  Var x = operand(builder, op, "x");
  for (int axis = 2; axis < x.rank(); ++axis) {
    const int64_t length = kernel.at(axis - 2);
    const bool tiles = (strides[axis - 2] == length || result[axis] == 1) &&
                       result[axis] * length <= x.shape()[axis];
    if (!tiles || std::ranges::count(padding, 0) != std::ssize(padding)) {
      return std::nullopt;
    }
    Dims wanted = sizes(x);
    const Var windows =
        reshape(narrow(x, axis, 0, result[axis] * length),
                {product(wanted, 0, axis), result[axis], length, product(wanted, axis + 1)});
    wanted[axis] = result[axis];
    x = reshape(reduce(op.type == "max_pool" ? "reduce_max" : "reduce_mean", windows, {2}), wanted);
  }
  return Vars{x};
}

/// A convolution's parts are sliced from both ends, so only its padding can depend on the size.
bool pads_every_size_alike(const Graph& graph, const Op& op) {
  if (!graph.text(op, "pad_type").starts_with("same")) {
    return true;
  }
  const size_t rank = graph.shape(op, "weight").size();
  return graph.shape(op, "x").size() == rank && graph.result_shape(op).size() == rank &&
         std::ranges::all_of(graph.integers(op, "strides"), [](int64_t step) { return step == 1; });
}

Replacement split_kernel(Builder& builder, const Graph& graph, const Op& op) {
  const bool is_static = builder[op.outputs.at(0)].type().is_static();
  if (op.type == "conv") {
    return is_static || pads_every_size_alike(graph, op) ? split_conv(builder, graph, op)
                                                         : std::nullopt;
  }
  return is_static && is_one_of(op, {"max_pool", "avg_pool"})
             ? pool_as_reduction(builder, graph, op)
             : std::nullopt;
}

}  // namespace

Rule kernel_size() {
  return {
      .id = "kernel-size",
      .title = "A kernel or window is too large for the Neural Engine",
      .explanation =
          "Convolution kernels may be 15 wide and 31 high, or 16x16; on the A14 and M1, 13 wide "
          "and 29 high. `max_pool` windows may be 8 wide.",
      .remedy =
          "Split the kernel into narrower ones and add their results, turn width into height, or "
          "chain smaller pools.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::MeasuredOnce,
      .sources = {sources::kDispatchStudy, sources::kAneGuide},
      .check = check_kernel_size,
      .repairs = {{.grade = RepairGrade::Rounding,
                   .purpose = Repair::Purpose::Speed,
                   .stage = Repair::Stage::Speed,
                   .apply = replacing(split_kernel, "split kernels that were too large")}},
  };
}

}  // namespace aneroid::rules
