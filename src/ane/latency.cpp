#include "ane/latency.h"

#include <algorithm>
#include <unordered_set>

#include "analysis/layers.h"
#include "analysis/patterns.h"
#include "ane/support.h"
#include "ir/core_ml_facts.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// Measured on deep chains of convolutions with int8 weights and activations.
constexpr double kInt8Speedup = 1.87;
/// An M4 took 6 to 10 ms over a million elements.
constexpr double kTopkMsPerElement = 8e-6;
/// An A16's CPU took 12 ms over 525 MB of decoded weights, which is this share of its bandwidth.
constexpr double kPhoneCpuShare = 0.85;
/// In the same profile, 33.5 MB of caches took 2.8 ms to reach the Neural Engine and 2 ms to pass
/// between two of its segments, which is this share of the rate above.
constexpr double kHandoverShare = 0.32;
constexpr double kHostCallMs = 0.001;
/// Portable kernels are scalar loops on one core. Assumed: no timing of them is public.
constexpr double kHostFlopsPerMs = 2e6;
constexpr double kHostBytesPerMs = 10e6;

bool is_view(const Op& op) {
  return has_trait(op, kReshapes | kUsesState) || op.type == "shape";
}

/// Whether `op` reads only as much of its input as it writes.
bool is_selection(const Op& op) {
  return has_trait(op, kSlices | kGathers) || op.type == "crop";
}

bool is_pointwise(const Op& op) {
  static const std::unordered_set<std::string_view> types = [] {
    const std::vector<std::string_view> names = split(
        "abs add batch_norm cast clamped_relu clip dequantize elu erf gelu leaky_relu "
        "linear_activation maximum minimum mul prelu quantize real_div relu relu6 sigmoid "
        "sigmoid_hard silu softplus sub tanh thresholded_relu",
        ' ');
    return std::unordered_set<std::string_view>(names.begin(), names.end());
  }();
  return types.contains(op.type);
}

/// The tensor of which `id` is a function, element by element: `x` for `x * sigmoid(x + 3)`.
ValueId pointwise_root(const Graph& graph, ValueId id, int steps = 4) {
  const Op* op = graph.uses.producer(id);
  if (op == nullptr || steps == 0 || !is_pointwise(*op)) {
    return id;
  }
  const auto x = op->input("x");
  const auto y = op->input("y");
  if (!x || (y && !graph.uses.is_constant(*y) && !graph.uses.is_constant(*x))) {
    return id;
  }
  return pointwise_root(graph, y && graph.uses.is_constant(*x) ? *y : *x, steps - 1);
}

/// Whether `op` is part of a scale, bias or activation, which the pass before it applies on its way
/// out, through a table if need be.
bool is_fused(const Graph& graph, const Op& op) {
  if (!is_pointwise(op)) {
    return false;
  }
  std::optional<ValueId> root;
  bool is_of_one = true;
  for_each_operand(op, [&](ValueId id) {
    if (!graph.uses.is_constant(id)) {
      const ValueId own = pointwise_root(graph, id);
      is_of_one = is_of_one && root.value_or(own) == own;
      root = own;
    }
  });
  return root && is_of_one && graph.uses.producer(*root) != nullptr;
}

/// For an `add` that a convolution can do on its way out, the other operand.
std::optional<ValueId> shortcut_of(const Graph& graph, const Op& op) {
  const auto follows_conv = [&](std::optional<ValueId> id) {
    return id && graph.uses.users(*id).size() == 1 &&
           graph.uses.producer(pointwise_root(graph, *id), "conv") != nullptr;
  };
  if (op.type != "add") {
    return {};
  }
  if (follows_conv(op.input("x"))) {
    return op.input("y");
  }
  return follows_conv(op.input("y")) ? op.input("x") : std::nullopt;
}

/// Whether `op` needs statistics of its input before it can give any result.
bool is_normalizing(const Op& op) {
  return is_one_of(op, {"softmax", "layer_norm", "instance_norm"});
}

/// Whether `op` works on activations that are held in 8 bits between layers.
bool is_quantized(const Graph& graph, const Op& op) {
  const auto x = op.input("x");
  return x && graph.uses.producer(*x, "dequantize") != nullptr;
}

/// Whether `op` can work on one tile of its input at a time.
bool is_local(const Graph& graph, const Op& op) {
  return is_fused(graph, op) || is_one_of(op, {"conv", "linear", "add", "sub", "mul", "relu",
                                               "max_pool", "avg_pool", "select"});
}

/// A tensor stays on chip if one image of its batch fits, since the compiler cuts intermediates
/// into tiles of that size, or if it passes tile by tile from one op to the next.
bool is_on_chip(const Graph& graph, ValueId id) {
  const Op* producer = graph.uses.producer(id);
  if (producer == nullptr || producer->type == "read_state" || graph.uses.is_returned(id)) {
    return false;
  }
  const std::vector<const Op*>& users = graph.uses.users(id);
  const Shape& shape = graph.shape(id);
  const double batch = shape.size() > 3 ? static_cast<double>(shape[0]) : 1;
  return graph.bytes(id) <= batch * kOnChipBytes ||
         (users.size() == 1 && is_local(graph, *producer) && is_local(graph, *users[0]));
}

double attention_scores(const Graph& graph, const Op& op) {
  if (op.type != "scaled_dot_product_attention") {
    return 0;
  }
  const Shape& query = graph.shape(op, "query");
  return Graph::product(query) / std::max<int64_t>(Graph::from_end(query, 1), 1) *
         Graph::from_end(graph.shape(op, "key"), 2);
}

/// The multiplications and additions of a product, convolution or attention; else 0.
double product_flops(const Graph& graph, const Op& op) {
  if (const double scores = attention_scores(graph, op); scores > 0) {
    return 4 * scores * Graph::from_end(graph.shape(op, "query"), 1);
  }
  if (is_one_of(op, {"lstm", "gru", "rnn"})) {
    const Shape& x = graph.shape(op, "x");
    return 2.0 * Graph::from_end(x, 3) * Graph::from_end(x, 2) *
           (Graph::product(graph.shape(op, "weight_ih")) +
            Graph::product(graph.shape(op, "weight_hh")));
  }
  const double flops = 2 * Graph::product(graph.result_shape(op)) * graph.contraction(op);
  const bool is_transposed = op.type == "conv_transpose";
  return is_transposed ? flops / std::max(Graph::product(graph.integers(op, "strides")), 1.0)
                       : flops;
}

/// The bytes of `id`, an operand or result of `op`, that the op touches.
double touched_bytes(const Graph& graph, const Op& op, ValueId id) {
  const auto update = op.input("update");
  if (update || (is_selection(op) && !op.outputs.empty())) {
    return std::min(graph.bytes(id), graph.bytes(update ? *update : op.outputs[0]));
  }
  return graph.bytes(id);
}

}  // namespace

LatencyModel::LatencyModel(const Chip& chip, const LatencyParameters& parameters)
    : chip_(chip),
      parameters_(parameters),
      stream_rate_(chip.memory_gbps * 1e6 * (chip.is_phone() ? parameters.phone_stream_share : 1)),
      on_chip_rate_(parameters.on_chip_gbps * 1e6 * chip.engines),
      copy_rate_(chip.memory_gbps * 1e6 * (chip.is_phone() ? kPhoneCpuShare : 1)),
      cpu_rate_(std::min(copy_rate_, parameters.cpu_gbps * 1e6)) {}

void LatencyModel::add_operand(Traffic& traffic, const Graph& graph, const Op& op, ValueId id,
                               double passes) const {
  const double touched = touched_bytes(graph, op, id);
  if (graph.uses.is_constant(id)) {
    // The first generation streams palettes as they are stored, but expands integers beforehand.
    const bool is_expanded = chip_.generation == 13 && weight_format(graph, op).is_integer;
    traffic.weights_ms +=
        std::min(is_expanded ? touched : stored_bytes(graph, id), touched) / stream_rate_;
    return;
  }
  add_activation(traffic, touched * (is_quantized(graph, op) ? 0.5 : 1), passes,
                 is_on_chip(graph, id));
}

void LatencyModel::add_activation(Traffic& traffic, double bytes, double passes,
                                  bool stays_on_chip) const {
  // What spills crosses main memory once, however often the op then goes over its tiles.
  traffic.spilled_ms += stays_on_chip ? 0 : bytes / stream_rate_;
  traffic.on_chip_ms += bytes * passes / on_chip_rate_;
}

/// How many times `op` reads its input.
double LatencyModel::reads_of(const Op& op) const {
  return op.type == "softmax" ? parameters_.softmax_passes : (is_normalizing(op) ? 2 : 1);
}

double LatencyModel::traffic_factor(const Graph& graph, const Op& op) const {
  if (moves_last_axis(graph, op)) {
    return parameters_.transpose_passes;
  }
  return has_trait(op, kMovesData | kElementwise | kReduces) ? parameters_.light_passes : 1;
}

LatencyModel::Traffic LatencyModel::traffic_of(const Graph& graph, const Op& op) const {
  Traffic traffic;
  if (const std::optional<ValueId> shortcut = shortcut_of(graph, op)) {
    add_operand(traffic, graph, op, *shortcut, 1);
    return traffic;
  }
  const double factor = traffic_factor(graph, op);
  for_each_operand(op,
                   [&](ValueId id) { add_operand(traffic, graph, op, id, factor * reads_of(op)); });
  for (const ValueId id : op.outputs) {
    add_operand(traffic, graph, op, id, factor);
  }
  // As if it were spelt out: a product writes the scores, a softmax rewrites them, a product reads.
  const double scores = 2 * attention_scores(graph, op);
  add_activation(traffic, 4 * scores, (3 + parameters_.softmax_passes) / 4, scores <= kOnChipBytes);
  return traffic;
}

double LatencyModel::arithmetic_ms(const Graph& graph, const Op& op) const {
  if (op.type == "topk") {
    return Graph::product(graph.shape(op, "x")) * kTopkMsPerElement;
  }
  const bool is_narrow = is_quantized(graph, op);
  const bool is_faster = is_narrow && chip_.generation >= 16 && weight_format(graph, op).is_integer;
  double slowdown = is_faster ? 1 / kInt8Speedup : 1;
  // Results leave the multipliers at a fixed rate in bytes, so short sums cannot keep them busy.
  if (const double length = graph.contraction(op); length > 0) {
    slowdown = std::max(slowdown, parameters_.shortest_sum * (is_narrow ? 0.5 : 1) / length);
  }
  double flops = product_flops(graph, op) * slowdown;
  if (const std::optional<ValueId> weight = weight_of(graph, op)) {
    flops = std::max(flops, 2 * graph.elements(*weight) * parameters_.fewest_positions);
  }
  return flops / (chip_.ane_tflops * 1e9);
}

double LatencyModel::palette_penalty_ms(const Graph& graph, const Op& op) const {
  const int64_t group = weight_format(graph, op).palette_group;
  return group == 0
             ? 0
             : arithmetic_ms(graph, op) * std::max(double{kFastPaletteGroup} / group - 1, 0.0);
}

double LatencyModel::ane_ms(const Graph& graph, const Op& op, double& fetched_ms) const {
  if (is_view(op) || is_fused(graph, op)) {
    return 0;
  }
  const double arithmetic = arithmetic_ms(graph, op) + palette_penalty_ms(graph, op);
  const Traffic traffic = traffic_of(graph, op);
  const double ahead = std::min(fetched_ms, traffic.weights_ms);
  const double memory = traffic.weights_ms - ahead + traffic.spilled_ms;
  const double moving = memory + traffic.on_chip_ms;
  const double ms = (is_normalizing(op) ? 3 : 1) * parameters_.pass_us * 1e-3 +
                    std::max(arithmetic, moving) +
                    parameters_.exposed_share * std::min(arithmetic, moving);
  fetched_ms =
      std::min(fetched_ms - ahead + ms - memory, parameters_.prefetch_mb * 1e6 / stream_rate_);
  return ms;
}

double LatencyModel::dispatch_ms() const {
  return chip_.dispatch_ms + (chip_.name == "a14" ? parameters_.a14_call_ms : 0);
}

double LatencyModel::call_ms() const {
  return chip_.is_phone() ? 0 : parameters_.mac_call_ms;
}

double LatencyModel::cpu_ms(const Graph& graph, const Op& op) const {
  if (is_view(op) || !op.blocks.empty()) {
    return parameters_.cpu_op_us * 1e-3;
  }
  // The CPU works on decoded weights, so compression saves it nothing.
  double bytes = 0;
  for_each_operand(op, [&](ValueId id) { bytes += touched_bytes(graph, op, id); });
  for (const ValueId id : op.outputs) {
    bytes += touched_bytes(graph, op, id);
  }
  const bool is_half =
      !op.outputs.empty() && graph.function[op.outputs[0]].type.dtype == DType::F16;
  const double arithmetic = product_flops(graph, op) / (chip_.cpu_tflops * (is_half ? 1e9 : 0.5e9));
  return parameters_.cpu_op_us * 1e-3 + std::max(arithmetic, bytes / cpu_rate_);
}

double LatencyModel::handover_ms(double bytes) const {
  return bytes / (copy_rate_ * kHandoverShare);
}

double LatencyModel::conversion_ms(double elements, DType from, DType to) const {
  const double bytes = elements * (bits_of(from) + bits_of(to)) / 8;
  // Only this conversion has a vectorised path; the others go element by element.
  const bool is_fast = from == DType::F16 && to == DType::F32;
  return bytes / (is_fast ? copy_rate_ : kHostBytesPerMs);
}

double LatencyModel::host_kernel_ms(double bytes, double flops) const {
  return kHostCallMs +
         std::max(bytes / std::min(kHostBytesPerMs, stream_rate_), flops / kHostFlopsPerMs);
}

}  // namespace aneroid
