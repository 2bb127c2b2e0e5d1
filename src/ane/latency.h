#pragma once

#include "ane/graph.h"
#include "ane/target.h"

namespace aneroid {

/// The free parameters of the time model, shared by all chips and models. The defaults are what
/// scripts/fit_latency.py prints.
struct LatencyParameters {
  /// The share of a phone's nominal memory bandwidth at which weights stream.
  double phone_stream_share = 0.85;
  /// A phone's shortest call, as a share of that of the Mac of its generation.
  double phone_dispatch_share = 1;
  /// What each call takes besides on the A14, whose timings all have such a floor.
  double a14_call_ms = 0.2;
  /// The fixed cost of one pass of the Neural Engine over its data.
  double pass_us = 1;
  /// Activation bytes moved on chip per thousand operations of peak arithmetic.
  double on_chip_bytes_per_kflop = 20;
  /// The share of the peak rate that a depthwise convolution reaches.
  double depthwise_share = 0.1;
  /// How many times fused attention moves its scores.
  double attention_passes = 8;
  /// The share of the shorter of an op's arithmetic and its traffic that the longer does not hide.
  double exposed_share = 0.1;
  /// The CPU's streaming rate, as a share of the Neural Engine's.
  double cpu_stream_share = 1;
  /// The rate at which tensors are handed between units, as a share of the same.
  double handover_share = 0.5;
};

/// Times on one chip for warm, back-to-back calls, from the bytes moved and the arithmetic done.
class LatencyModel {
 public:
  explicit LatencyModel(const Chip& chip, const LatencyParameters& parameters = {});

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
};

}  // namespace aneroid
