#pragma once

#include <string>
#include <vector>

#include "ane/latency.h"
#include "ane/support.h"

namespace aneroid {

enum class Unit : uint8_t { Ane, Cpu, Gpu };

/// "ane", "cpu" or "gpu".
std::string_view name_of(Unit unit);

/// Why an op is forecast to run where it is.
enum class Placement : uint8_t {
  /// It is on the Neural Engine.
  Chosen,
  /// The Neural Engine cannot run it, or is not known to.
  Unsupported,
  /// It would be on the Neural Engine but for another op, which cannot be.
  Dragged,
  /// The work would not repay starting the Neural Engine.
  TooSmall,
  /// The compute units, or the size of the weights, rule the Neural Engine out.
  Excluded,
};

/// "chosen", "unsupported", "dragged", "too-small" or "excluded".
std::string_view name_of(Placement placement);

struct OpForecast {
  const Op* op = nullptr;
  Support support;
  Unit unit = Unit::Cpu;
  /// Why it is not on the Neural Engine, as a clause; empty if it is.
  std::string reason;
  double ms = 0;
  Placement placement = Placement::Chosen;
  /// For a dragged op, the op that drags it.
  const Op* dragged_by = nullptr;
  /// Its time on the Neural Engine if it could run there, which is what a repair can hope for.
  double ane_ms = 0;
  /// The stored bytes of the constants that it is the first to read.
  int64_t weight_bytes = 0;
  /// Its index in Forecast::segments.
  int segment = 0;
};

/// Ops on one unit that are consecutive in the planner's order.
struct Segment {
  Unit unit = Unit::Cpu;
  /// The lowest and highest op index. Where the planner reorders, others may lie between them.
  int first = 0;
  int last = 0;
  /// Includes `overhead_ms`.
  double ms = 0;
  /// Starting the Neural Engine; or, on the CPU, the copies to and from its neighbours.
  double overhead_ms = 0;
};

/// Where a function's ops are expected to run and how long a call takes. Points into the function.
struct Forecast {
  /// In program order, without constants and with nested ops.
  std::vector<OpForecast> ops;
  std::vector<Segment> segments;
  double ms = 0;
  /// The range around `ms` that docs/accuracy.md measures.
  double ms_low = 0;
  double ms_high = 0;

  int64_t weight_bytes = 0;
  int64_t input_bytes = 0;
  int64_t output_bytes = 0;
  int64_t state_bytes = 0;

  /// What this forecast leaves out or takes from other chips, as sentences for the user.
  std::vector<std::string> caveats;

  /// The forecast for `op`; null for a constant.
  const OpForecast* find(const Op& op) const;
  /// The time of the segments on `unit`.
  double ms_on(Unit unit) const;
};

/// Reads no bulk weights, works with weights missing, and takes odd or unknown ops as they come.
Forecast forecast(const Function& function, const Target& target,
                  const LatencyParameters& parameters = {});
Forecast forecast(const Graph& graph, const Target& target,
                  const LatencyParameters& parameters = {});

/// A forecast time to two figures, which is all that it is good for: "12 ms", "0.31 ms".
std::string format_ms(double ms);
/// The same within a sentence: "about 12 ms", "under 0.01 ms".
std::string roughly(double ms);

}  // namespace aneroid
