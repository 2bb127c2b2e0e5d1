#pragma once

#include "analysis/graph.h"
#include "ane/target.h"

namespace aneroid {

/// The free parameters of the time model, shared by all chips and models. The defaults are what
/// scripts/fit_latency.py prints.
struct LatencyParameters {
  /// The share of a phone's nominal memory bandwidth at which weights stream.
  double phone_stream_share = 0.855;
  /// How far the weights are fetched ahead while memory would otherwise be idle.
  double prefetch_mb = 2.42;
  /// What each call takes besides on the A14, whose timings all have such a floor.
  double a14_call_ms = 0.128;
  /// What Core ML takes for each call on a Mac, where published times are mostly from Python.
  double mac_call_ms = 0.0602;
  /// The fixed cost of one pass of the Neural Engine over its data.
  double pass_us = 0.115;
  /// The rate at which one engine moves activations on chip. Unlike its arithmetic, it has hardly
  /// grown from chip to chip.
  double on_chip_gbps = 126;
  /// A product that sums fewer terms than this, as a depthwise convolution does, takes as long.
  double shortest_sum = 314;
  /// Each weight meets this many positions at once, so a layer with fewer takes as long.
  double fewest_positions = 58.2;
  /// How many times a softmax reads its input, fused in attention or not.
  double softmax_passes = 9.49;
  /// What traffic counts for in a `transpose` that moves the last axis, which is the contiguous
  /// one.
  double transpose_passes = 3.8;
  /// The same in other moves and in elementwise ops, much of which rides along with a neighbour.
  double light_passes = 0.0741;
  /// The share of the shorter of an op's arithmetic and its traffic that the longer does not hide.
  double exposed_share = 0.114;
  /// The fixed cost of an op on the CPU.
  double cpu_op_us = 0.0745;
  /// The most that the CPU moves. Core ML uses too few cores to reach a large chip's bandwidth.
  double cpu_gbps = 66.9;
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
  /// Calling the model once, wherever it runs.
  double call_ms() const;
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
                   double passes) const;
  void add_activation(Traffic& traffic, double bytes, double passes, bool stays_on_chip) const;
  double reads_of(const Op& op) const;
  double traffic_factor(const Graph& graph, const Op& op) const;
  Traffic traffic_of(const Graph& graph, const Op& op) const;
  double arithmetic_ms(const Graph& graph, const Op& op) const;

  const Chip& chip_;
  LatencyParameters parameters_;
  /// In bytes per millisecond.
  double stream_rate_;
  double on_chip_rate_;
  double copy_rate_;
  double cpu_rate_;
};

}  // namespace aneroid
