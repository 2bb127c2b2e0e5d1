#include "ane/latency.h"

#include <algorithm>
#include <unordered_set>

#include "ane/weights.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// The engine's buffer for activations; a larger tensor goes through main memory.
constexpr double kOnChipBytes = 2 << 20;
/// Output channels computed together, which have to share a palette. Apple's OPT-1.3B slows down
/// below this.
constexpr double kChannelsAtOnce = 8;
/// Measured on deep chains of convolutions with int8 weights and activations.
constexpr double kInt8Speedup = 1.87;
/// An M4 took 6 to 10 ms over a million elements.
constexpr double kTopkMsPerElement = 8e-6;
/// An A16's CPU took 12 ms over 525 MB of decoded weights, which is this share of its bandwidth.
constexpr double kPhoneCpuShare = 0.85;
/// In the same profile, 33.5 MB of caches took 2.8 ms to reach the Neural Engine and 2 ms to pass
/// between two of its segments, which is this share of the CPU's rate.
constexpr double kHandoverShare = 0.32;
constexpr double kCpuOpMs = 0.001;
/// Portable kernels are scalar loops on one core. Assumed: no timing of them is public.
constexpr double kHostFlopsPerMs = 2e6;
constexpr double kHostBytesPerMs = 10e6;

bool is_view(const Op& op) {
  return is_one_of(op, {"reshape", "reshape_like", "squeeze", "expand_dims", "flatten2d",
                        "identity", "read_state", "write_state", "shape"});
}

/// Whether `op` reads only as much of its input as it writes.
bool is_selection(const Op& op) {
  return op.type.starts_with("slice_by") || op.type.starts_with("gather") || op.type == "crop";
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

/// How many times `op` reads its input: for statistics, and then for the result.
int passes_of(const Op& op) {
  return is_one_of(op, {"softmax", "layer_norm", "instance_norm"}) ? 3 : 1;
}

/// Whether `id` is held in 8 bits between two layers.
bool is_quantized(const Graph& graph, ValueId id) {
  const std::vector<const Op*>& users = graph.uses.users(id);
  return graph.uses.producer(id, "dequantize") != nullptr ||
         (users.size() == 1 && users[0]->type == "quantize");
}

/// Whether `op` can work on one tile of its input at a time.
bool is_local(const Graph& graph, const Op& op) {
  return is_fused(graph, op) ||
         is_one_of(op, {"conv", "linear", "add", "sub", "mul", "relu", "max_pool", "avg_pool"});
}

/// A tensor stays on chip if it fits, or if it passes tile by tile from one op to the next.
bool is_on_chip(const Graph& graph, ValueId id) {
  const Op* producer = graph.uses.producer(id);
  if (producer == nullptr || producer->type == "read_state" || graph.uses.is_returned(id)) {
    return false;
  }
  const std::vector<const Op*>& users = graph.uses.users(id);
  return graph.bytes(id) <= kOnChipBytes ||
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

LatencyModel::LatencyModel(const Chip& chip, double weight_bytes,
                           const LatencyParameters& parameters)
    : chip_(chip),
      parameters_(parameters),
      stream_rate_(chip.memory_gbps * 1e6 * (chip.is_phone() ? parameters.phone_stream_share : 1)),
      on_chip_rate_(chip.ane_tflops * 1e6 * parameters.on_chip_bytes_per_kflop),
      cpu_rate_(chip.memory_gbps * 1e6 * (chip.is_phone() ? kPhoneCpuShare : 1)),
      cached_share_(
          chip.is_phone()
              ? std::min(parameters.phone_cache_mb * 1e6 / std::max(weight_bytes, 1.0), 1.0)
              : 0) {}

double LatencyModel::activation_ms(const Graph& graph, const Op& op, ValueId id) const {
  const double bytes = touched_bytes(graph, op, id) * (is_quantized(graph, id) ? 0.5 : 1);
  return bytes / (is_on_chip(graph, id) ? on_chip_rate_ : stream_rate_);
}

double LatencyModel::weight_ms(const Graph& graph, const Op& op, ValueId id) const {
  // The first generation streams palettes as they are stored, but expands integers beforehand.
  const bool is_expanded = chip_.generation == 13 && weight_format(graph, op).is_integer;
  const double bytes = is_expanded ? graph.bytes(id) : stored_bytes(graph, id);
  return std::min(bytes, touched_bytes(graph, op, id)) *
         ((1 - cached_share_) / stream_rate_ + cached_share_ / on_chip_rate_);
}

double LatencyModel::traffic_ms(const Graph& graph, const Op& op) const {
  double ms = 0;
  for_each_operand(op, [&](ValueId id) {
    ms += graph.uses.is_constant(id) ? weight_ms(graph, op, id)
                                     : passes_of(op) * activation_ms(graph, op, id);
  });
  for (const ValueId id : op.outputs) {
    ms += activation_ms(graph, op, id);
  }
  const double scores = 2 * attention_scores(graph, op);
  return ms + parameters_.attention_passes * scores /
                  (scores > kOnChipBytes ? stream_rate_ : on_chip_rate_);
}

double LatencyModel::arithmetic_ms(const Graph& graph, const Op& op) const {
  if (op.type == "topk") {
    return Graph::product(graph.shape(op, "x")) * kTopkMsPerElement;
  }
  // Results leave the multipliers at a fixed rate, so short sums cannot keep them busy.
  const double length = graph.contraction(op);
  double share = length > 0 ? std::min(length / parameters_.shortest_sum, 1.0) : 1;
  const auto x = op.input("x");
  if (x && chip_.generation >= 16 && is_quantized(graph, *x) &&
      weight_format(graph, op).is_integer) {
    share *= kInt8Speedup;
  }
  return product_flops(graph, op) / (chip_.ane_tflops * 1e9 * share);
}

double LatencyModel::palette_penalty_ms(const Graph& graph, const Op& op) const {
  const int64_t group = weight_format(graph, op).palette_group;
  return group == 0 ? 0 : arithmetic_ms(graph, op) * std::max(kChannelsAtOnce / group - 1, 0.0);
}

double LatencyModel::ane_ms(const Graph& graph, const Op& op) const {
  if (is_view(op) || is_fused(graph, op)) {
    return 0;
  }
  const double arithmetic = arithmetic_ms(graph, op) + palette_penalty_ms(graph, op);
  const double traffic = traffic_ms(graph, op);
  return passes_of(op) * parameters_.pass_us * 1e-3 + std::max(arithmetic, traffic) +
         parameters_.exposed_share * std::min(arithmetic, traffic);
}

double LatencyModel::dispatch_ms() const {
  return chip_.dispatch_ms + (chip_.name == "a14" ? parameters_.a14_call_ms : 0);
}

double LatencyModel::cpu_ms(const Graph& graph, const Op& op) const {
  if (is_view(op) || !op.blocks.empty()) {
    return kCpuOpMs;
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
  return kCpuOpMs + std::max(arithmetic, bytes / cpu_rate_);
}

double LatencyModel::handover_ms(double bytes) const {
  return bytes / (cpu_rate_ * kHandoverShare);
}

double LatencyModel::conversion_ms(double elements, DType from, DType to) const {
  const double bytes = elements * (bits_of(from) + bits_of(to)) / 8;
  // Only this conversion has a vectorised path; the others go element by element.
  const bool is_fast = from == DType::F16 && to == DType::F32;
  return bytes / (is_fast ? cpu_rate_ : kHostBytesPerMs);
}

double LatencyModel::host_kernel_ms(double bytes, double flops) const {
  return kCpuOpMs +
         std::max(bytes / std::min(kHostBytesPerMs, stream_rate_), flops / kHostFlopsPerMs);
}

}  // namespace aneroid
