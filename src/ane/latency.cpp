#include "ane/latency.h"

#include <algorithm>

#include "ane/weights.h"

namespace aneroid {
namespace {

/// The engine's buffer for activations; a larger tensor goes through main memory.
constexpr double kOnChipBytes = 2 << 20;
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

/// Whether `op` is a scale, bias or activation that the pass before it applies on its way out.
bool is_fused(const Graph& graph, const Op& op) {
  if (!is_one_of(op, {"relu",    "relu6",        "leaky_relu", "prelu", "clamped_relu", "clip",
                      "sigmoid", "sigmoid_hard", "silu",       "gelu",  "tanh",         "erf",
                      "elu",     "batch_norm",   "add",        "sub",   "mul",          "real_div",
                      "cast",    "quantize",     "dequantize"})) {
    return false;
  }
  int computed = 0;
  bool is_sole_user = false;
  for_each_operand(op, [&](ValueId id) {
    if (!graph.uses.is_constant(id)) {
      ++computed;
      is_sole_user = graph.uses.producer(id) != nullptr && graph.uses.users(id).size() == 1;
    }
  });
  return computed == 1 && is_sole_user;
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
      on_chip_rate_(chip.ane_tflops * 1e6 * parameters.on_chip_bytes_per_kflop) {}

double LatencyModel::activation_ms(const Graph& graph, ValueId id, double bytes) const {
  const bool is_in_memory = graph.uses.producer(id) == nullptr || graph.uses.is_returned(id) ||
                            graph.bytes(id) > kOnChipBytes;
  return bytes / (is_in_memory ? stream_rate_ : on_chip_rate_);
}

double LatencyModel::arithmetic_ms(const Graph& graph, const Op& op) const {
  const double share = op.type.starts_with("conv") ? 1 : parameters_.matmul_share;
  return product_flops(graph, op) / (chip_.ane_tflops * 1e9 * share);
}

double LatencyModel::ane_ms(const Graph& graph, const Op& op) const {
  if (is_view(op) || is_fused(graph, op)) {
    return 0;
  }
  double weights_ms = 0;
  double activations_ms = 0;
  for_each_operand(op, [&](ValueId id) {
    const double bytes = touched_bytes(graph, op, id);
    if (graph.uses.is_constant(id)) {
      weights_ms += std::min(stored_bytes(graph, id), bytes) / stream_rate_;
    } else {
      activations_ms += activation_ms(graph, id, bytes);
    }
  });
  for (const ValueId id : op.outputs) {
    activations_ms += activation_ms(graph, id, touched_bytes(graph, op, id));
  }
  const double scores = 2 * attention_scores(graph, op);
  activations_ms += parameters_.attention_passes * scores /
                    (scores > kOnChipBytes ? stream_rate_ : on_chip_rate_);
  return parameters_.pass_us * 1e-3 +
         std::max(arithmetic_ms(graph, op), weights_ms + activations_ms);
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
  return kCpuOpMs + std::max(arithmetic, bytes / (stream_rate_ * parameters_.cpu_stream_share));
}

double LatencyModel::handover_ms(double bytes) const {
  return bytes / (stream_rate_ * parameters_.handover_share);
}

double LatencyModel::copy_ms(double bytes) const {
  return 2 * bytes / (stream_rate_ * parameters_.cpu_stream_share);
}

double LatencyModel::conversion_ms(double elements, DType from, DType to) const {
  const double bytes = elements * (bits_of(from) + bits_of(to)) / 8;
  return from == to ? copy_ms(bytes / 2) : bytes / kHostBytesPerMs;
}

double LatencyModel::host_kernel_ms(double bytes, double flops) const {
  return kCpuOpMs +
         std::max(bytes / std::min(kHostBytesPerMs, stream_rate_), flops / kHostFlopsPerMs);
}

}  // namespace aneroid
