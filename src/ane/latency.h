#pragma once

#include "ane/graph.h"
#include "ane/target.h"

namespace aneroid {

/// The free parameters of the time model, shared by all chips and models. The defaults are what
/// scripts/fit_latency.py prints.
struct LatencyParameters {
  /// The share of a phone's nominal memory bandwidth at which weights stream.
  double phone_stream_share = 0.871;
  /// How much of a model's weights a phone's system cache holds from one call to the next.
  double phone_cache_mb = 14.9;
  /// What each call takes besides on the A14, whose timings all have such a floor.
  double a14_call_ms = 0.1;
  /// The fixed cost of one pass of the Neural Engine over its data.
  double pass_us = 0.985;
  /// Activation bytes moved on chip per thousand operations of peak arithmetic.
  double on_chip_bytes_per_kflop = 56.8;
  /// A product that sums fewer terms than this, as a depthwise convolution does, takes as long.
  double shortest_sum = 362;
  /// How many times fused attention moves its scores.
  double attention_passes = 12.7;
  /// The share of the shorter of an op's arithmetic and its traffic that the longer does not hide.
  double exposed_share = 0.103;
};

/// Times on one chip for warm, back-to-back calls, from the bytes moved and the arithmetic done.
class LatencyModel {
 public:
  /// `weight_bytes` are those of the whole program.
  explicit LatencyModel(const Chip& chip, double weight_bytes = 0,
                        const LatencyParameters& parameters = {});

  /// The time of `op` on the Neural Engine. It is 0 for an op that folds into its neighbour.
  double ane_ms(const Graph& graph, const Op& op) const;
  /// The part of that which is due to palettes that cover few channels.
  double palette_penalty_ms(const Graph& graph, const Op& op) const;
  double cpu_ms(const Graph& graph, const Op& op) const;

  /// Starting the Neural Engine once.
  double dispatch_ms() const;
  /// Passing `bytes` between the app or the CPU and the Neural Engine.
  double handover_ms(double bytes) const;

  /// The delegate's copy of `elements` that changes their dtype.
  double conversion_ms(double elements, DType from, DType to) const;
  /// An ExecuTorch portable kernel that reads and writes `bytes` and does `flops`.
  double host_kernel_ms(double bytes, double flops) const;

 private:
  double activation_ms(const Graph& graph, const Op& op, ValueId id) const;
  double weight_ms(const Graph& graph, const Op& op, ValueId id) const;
  double traffic_ms(const Graph& graph, const Op& op) const;
  double arithmetic_ms(const Graph& graph, const Op& op) const;

  const Chip& chip_;
  LatencyParameters parameters_;
  /// In bytes per millisecond.
  double stream_rate_;
  double on_chip_rate_;
  double cpu_rate_;
  /// The share of the weights that comes from the system cache.
  double cached_share_;
};

}  // namespace aneroid
