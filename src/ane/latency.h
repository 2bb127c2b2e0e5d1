#pragma once

#include "analysis/graph.h"
#include "ane/target.h"

namespace aneroid {

/// The free parameters of the time model, shared by all chips and models. The defaults are what
/// scripts/fit_latency.py prints.
struct LatencyParameters {
  /// The share of a phone's nominal memory bandwidth at which weights stream.
  double phone_stream_share = 0.934;
  /// How far the weights are fetched ahead while memory would otherwise be idle.
  double prefetch_mb = 3.35;
  /// What each call takes besides on the A14, whose timings all have such a floor.
  double a14_call_ms = 0.0612;
  /// The fixed cost of one pass of the Neural Engine over its data.
  double pass_us = 0.168;
  /// Activation bytes moved on chip per thousand operations of peak arithmetic.
  double on_chip_bytes_per_kflop = 6.68;
  /// A product that sums fewer terms than this, as a depthwise convolution does, takes as long.
  double shortest_sum = 352;
  /// Each weight meets this many positions at once, so a layer with fewer takes as long.
  double fewest_positions = 58.4;
  /// How many times fused attention moves its scores.
  double attention_passes = 12.6;
  /// The share of the shorter of an op's arithmetic and its traffic that the longer does not hide.
  double exposed_share = 0.141;
};

/// Times on one chip for warm, back-to-back calls, from the bytes moved and the arithmetic done.
class LatencyModel {
 public:
  explicit LatencyModel(const Chip& chip, const LatencyParameters& parameters = {});

  /// The time of `op` on the Neural Engine. It is 0 for an op that folds into its neighbour.
  /// `fetched_ms` is the streaming of weights done ahead, which each op passes on to the next.
  double ane_ms(const Graph& graph, const Op& op, double& fetched_ms) const;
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
  /// The time to move what one op reads and writes.
  struct Traffic {
    double weights_ms = 0;
    double spilled_ms = 0;
    double on_chip_ms = 0;
  };

  void add_operand(Traffic& traffic, const Graph& graph, const Op& op, ValueId id,
                   int passes) const;
  void add_activation(Traffic& traffic, double bytes, bool stays_on_chip) const;
  Traffic traffic_of(const Graph& graph, const Op& op) const;
  double arithmetic_ms(const Graph& graph, const Op& op) const;

  const Chip& chip_;
  LatencyParameters parameters_;
  /// In bytes per millisecond.
  double stream_rate_;
  double on_chip_rate_;
  double cpu_rate_;
};

}  // namespace aneroid
