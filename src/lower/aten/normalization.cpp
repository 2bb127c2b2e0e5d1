#include <cmath>
#include <limits>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

constexpr double kDefaultEpsilon = 1e-5;

/// MIL's op, which keeps its sums wide on every unit.
Var standardized(Var x, const Ints& axes, double epsilon, std::optional<Var> gamma = {},
                 std::optional<Var> beta = {}) {
  return x.builder().op(
      "layer_norm",
      {{"x", x}, {"axes", axes}, {"gamma", gamma}, {"beta", beta}, {"epsilon", like(x, epsilon)}});
}

/// The mean and the reciprocal of the standard deviation, which PyTorch also returns.
Vars statistics(Var x, const Ints& axes, double epsilon) {
  const Var mean = reduce("reduce_mean", x, axes);
  return {mean, rsqrt(reduce("reduce_mean", (x - mean) * (x - mean), axes) + epsilon)};
}

Var by_channel(Call c, std::string_view name, double fallback) {
  return c.has(name) ? along(c.value(name), 1, c.x().rank()) : c.number(fallback);
}

Var scaled_by_channel(Call c, Var x) {
  return x * by_channel(c, "weight", 1) + by_channel(c, "bias", 0);
}

Ints normalized_axes(Call c) {
  return iota(-std::ssize(c.dim_list("normalized_shape")), 0);
}

Lowered layer_norm(Call c) {
  const Ints axes = normalized_axes(c);
  const double epsilon = c.real("eps", kDefaultEpsilon);
  const auto is_fixed = [&](std::string_view name) {
    return !c.has(name) || c.stored(name).constant();
  };
  const Var y =
      is_fixed("weight") && is_fixed("bias")
          ? standardized(c.x(), axes, epsilon, c.optional_value("weight"), c.optional_value("bias"))
          : standardized(c.x(), axes, epsilon) * c.value("weight", 1) + c.value("bias", 0);
  const Vars saved = statistics(c.x(), axes, epsilon);
  return Vars{y, saved[0], saved[1]};
}

Lowered rms_norm(Call c) {
  const double epsilon = c.real("eps", std::numeric_limits<float>::epsilon());
  require(epsilon >= 0, "`eps` is negative");
  return safe_rms_norm(c.x(), normalized_axes(c), epsilon) * c.value("weight", 1);
}

Vars group_norm(Call c, const Dim& groups) {
  const Dims all = sizes(c.x());
  const double epsilon = c.real("eps", kDefaultEpsilon);
  // Two axes of about equal length keep within the Neural Engine's limits for large inputs.
  const Dim channels = size(c.x(), 1) / groups;
  const auto longer_side = [&](size_t cut) {
    return most_of(channels * product(all, 2, cut), product(all, cut));
  };
  const size_t cut =
      !c.x().type().is_static() || longer_side(3).known() <= longer_side(2).known() ? 3 : 2;
  const Var grouped =
      reshape(c.x(), {size(c.x(), 0), groups, channels * product(all, 2, cut), product(all, cut)});
  const Vars saved = statistics(grouped, {2, 3}, epsilon);
  return {scaled_by_channel(c, reshape(standardized(grouped, {2, 3}, epsilon), all)),
          flatten(saved[0], 1), flatten(saved[1], 1)};
}

Lowered batch_norm(Call c) {
  const Var x = c.x();
  const double epsilon = c.real("eps", kDefaultEpsilon);
  if (c.flag("training") || !c.has("running_mean")) {
    require(!c.has("running_mean"), "it is in training mode; call eval() before exporting");
    Ints axes = iota(0, x.rank());
    std::erase(axes, 1);
    const Vars saved = statistics(x, axes, epsilon);
    return Vars{scaled_by_channel(c, (x - saved[0]) * saved[1]), flatten(saved[0]),
                flatten(saved[1])};
  }
  const Var scale = rsqrt(by_channel(c, "running_var", 1) + epsilon) * by_channel(c, "weight", 1);
  const Var unsaved = full(c.builder(), {0}, DType::F32, 0);
  return Vars{x * scale + (by_channel(c, "bias", 0) - by_channel(c, "running_mean", 0) * scale),
              unsaved, unsaved};
}

Lowered instance_norm(Call c) {
  if (!c.flag("use_input_stats", true)) {
    return batch_norm(c);
  }
  require(!c.has("running_mean"), "it is in training mode; call eval() before exporting");
  return group_norm(c, size(c.x(), 1));
}

Lowered weight_norm(Call c) {
  Ints axes = iota(0, c.x().rank());
  std::erase(axes, c.integer("dim", 0) == -1 ? -1 : c.axis("dim", 0));
  const Var norm = sqrt(reduce("reduce_sum", c.x() * c.x(), axes));
  return Vars{c.x() * (c.value("g") / norm), norm};
}

}  // namespace

Family normalization_ops() {
  return {
      {"batch_norm native_batch_norm _native_batch_norm_legit",
       "input weight bias running_mean running_var training momentum eps | input weight bias "
       "training momentum eps | cudnn_enabled",
       batch_norm},
      {"_native_batch_norm_legit_no_training _batch_norm_no_update",
       "input weight bias running_mean running_var momentum eps", batch_norm},
      {"group_norm", "input num_groups weight bias eps cudnn_enabled",
       [](Call c) { return group_norm(c, c.integer("num_groups")); }},
      {"native_group_norm", "input weight bias N C HxW group eps",
       [](Call c) { return group_norm(c, c.integer("group")); }},
      {"instance_norm",
       "input weight bias running_mean running_var use_input_stats momentum eps cudnn_enabled",
       instance_norm},
      {"layer_norm native_layer_norm", "input normalized_shape weight bias eps | cudnn_enable",
       layer_norm},
      {"rms_norm _fused_rms_norm", "input normalized_shape weight eps", rms_norm},
      {"_weight_norm _weight_norm_interface", "v g dim", weight_norm},
  };
}

}  // namespace aneroid::lower
