#include "ane/forecast.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <unordered_set>

#include "analysis/layers.h"
#include "ane/planner.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// How far published times lie from the forecast, as a factor either way.
constexpr double kSpread = 1.5;
/// The same where the CPU or GPU takes most of the time, of which few timings are public.
constexpr double kSpreadOffAne = 3;
/// On iOS 18, ops between two on the CPU stay there with them (pytorch/executorch 8445). On macOS
/// 27 they go with their readers (FluidInference/mobius, jvcleave/DepthStudies). For macOS 26 there
/// is only a count of ops, which both would fit, and this the better.
constexpr int kFirstSinkingOs = 26;
constexpr double kShortestShownMs = 0.01;

/// The steps of one forecast, in the order that `run` takes them.
class Forecaster {
 public:
  Forecaster(const Graph& graph, const Target& target, const LatencyParameters& parameters)
      : graph_(graph), target_(target), model_(*target.chip, parameters) {}

  Forecast run() && {
    measure_memory();
    collect(graph_.function.body, nullptr);
    if (const std::string reason = exclusion(); reason.empty()) {
      place();
    } else {
      exclude(reason);
    }
    time_segments();
    add_caveats();
    return std::move(result_);
  }

 private:
  void measure_memory();
  void collect(const Block& block, const Op* outermost);
  std::string exclusion() const;
  void exclude(const std::string& reason);
  void place();
  void sink_into_engine(std::vector<bool>& path);
  void explain(size_t index, bool is_worth_it, const Op* blocker);
  std::vector<const Op*> nearest_blockers() const;
  void time_segments();
  void add_caveats();

  bool is_eligible(size_t index) const {
    return result_.ops[index].support.runs.value_or(false) && enclosing_[index] == nullptr;
  }

  const Graph& graph_;
  const Target& target_;
  const LatencyModel model_;
  Forecast result_;
  double fetched_ms_ = 0;
  /// For each op, the top-level loop or branch that it lies in.
  std::vector<const Op*> enclosing_;
  /// The places of the ops, in the order in which they run.
  std::vector<size_t> order_;
};

int64_t whole_bytes(double bytes) {
  return static_cast<int64_t>(std::min(bytes, 0x1p62));
}

void Forecaster::measure_memory() {
  double inputs = 0;
  double states = 0;
  double outputs = 0;
  for (const ValueId id : graph_.function.inputs) {
    (graph_.function[id].type.kind == Type::Kind::State ? states : inputs) += graph_.bytes(id);
  }
  for (const ValueId id : graph_.function.body.outputs) {
    outputs += graph_.bytes(id);
  }
  result_.weight_bytes = whole_bytes(weight_bytes(graph_.function));
  result_.input_bytes = whole_bytes(inputs);
  result_.state_bytes = whole_bytes(states);
  result_.output_bytes = whole_bytes(outputs);
}

void Forecaster::collect(const Block& block, const Op* outermost) {
  for (const Op& op : block.ops) {
    if (op.is_constant()) {
      continue;
    }
    order_.push_back(result_.ops.size());
    OpForecast& entry = result_.ops.emplace_back();
    entry.op = &op;
    entry.support = support_of(graph_, op, target_);
    entry.ane_ms = model_.ane_ms(graph_, op, fetched_ms_);
    fetched_ms_ = entry.support.runs.value_or(false) ? fetched_ms_ : 0;
    entry.weight_bytes = whole_bytes(own_weight_bytes(graph_, op));
    enclosing_.push_back(outermost);
    for (const Block& nested : op.blocks) {
      collect(nested, outermost != nullptr ? outermost : &op);
    }
  }
}

std::string Forecaster::exclusion() const {
  if (!target_.allows_ane()) {
    return fmt::format("the compute units are {}", name_of(target_.units));
  }
  if (result_.weight_bytes > kMostWeightBytes) {
    return fmt::format("the program has {} of weights; the Neural Engine takes at most 2 GiB",
                       format_bytes(result_.weight_bytes));
  }
  return "";
}

void Forecaster::exclude(const std::string& reason) {
  for (OpForecast& entry : result_.ops) {
    entry.unit = target_.units == ComputeUnits::CpuAndGpu ? Unit::Gpu : Unit::Cpu;
    entry.placement = Placement::Excluded;
    entry.reason = reason;
  }
}

void Forecaster::place() {
  const size_t count = result_.ops.size();
  std::vector<PlannerCost> costs(count);
  std::vector<bool> eligible(count);
  for (size_t i = 0; i < count; ++i) {
    costs[i] = planner_cost(graph_, *result_.ops[i].op);
    eligible[i] = is_eligible(i);
  }
  std::vector<bool> path = cheapest_path(costs, eligible);
  if (target_.os >= kFirstSinkingOs) {
    sink_into_engine(path);
  }
  // An op that would be on the Neural Engine if every op could be is dragged, not too small.
  const std::vector<bool> ideal = cheapest_path(costs, std::vector<bool>(count, true));
  for (size_t i = 0; i < count; ++i) {
    result_.ops[i].unit = path[i] ? Unit::Ane : Unit::Cpu;
  }
  const std::vector<const Op*> blockers = nearest_blockers();
  for (size_t i = 0; i < count; ++i) {
    if (!path[i]) {
      explain(i, ideal[i], blockers[i]);
    }
  }
}

/// Moves each op that the path left on the CPU, but that only the Neural Engine reads, to the start
/// of the next segment there.
void Forecaster::sink_into_engine(std::vector<bool>& path) {
  std::unordered_set<const Op*> on_engine;
  const auto feeds_only_engine = [&](ValueId id) {
    return !graph_.uses.is_returned(id) &&
           std::ranges::all_of(graph_.uses.users(id),
                               [&](const Op* user) { return on_engine.contains(user); });
  };
  // The place of the op before which each one runs.
  std::vector<size_t> turns = order_;
  std::optional<size_t> next_on_engine;
  for (size_t i = path.size(); i-- > 0;) {
    const Op* op = result_.ops[i].op;
    if (path[i]) {
      next_on_engine = i;
    } else if (next_on_engine && is_eligible(i) && !op->outputs.empty() &&
               std::ranges::all_of(op->outputs, feeds_only_engine)) {
      path[i] = true;
      turns[i] = *next_on_engine;
    }
    if (path[i]) {
      on_engine.insert(op);
    }
  }
  std::ranges::stable_sort(order_, {}, [&](size_t i) { return turns[i]; });
}

/// For each op on the CPU, the nearest ineligible op of its segment, or null.
std::vector<const Op*> Forecaster::nearest_blockers() const {
  const auto count = static_cast<int64_t>(result_.ops.size());
  std::vector<const Op*> blockers(count);
  std::vector<int64_t> distances(count, count);
  for (const int64_t step : {1, -1}) {
    int64_t seen = -1;
    for (int64_t i = step > 0 ? 0 : count - 1; i >= 0 && i < count; i += step) {
      if (result_.ops[i].unit == Unit::Ane) {
        seen = -1;
      } else if (!is_eligible(i)) {
        seen = i;
      }
      if (seen >= 0 && std::abs(i - seen) < distances[i]) {
        distances[i] = std::abs(i - seen);
        blockers[i] = enclosing_[seen] != nullptr ? enclosing_[seen] : result_.ops[seen].op;
      }
    }
  }
  return blockers;
}

void Forecaster::explain(size_t index, bool is_worth_it, const Op* blocker) {
  OpForecast& entry = result_.ops[index];
  if (!entry.support.runs.value_or(false)) {
    entry.placement = Placement::Unsupported;
    entry.reason = entry.support.reason;
  } else if (blocker != nullptr && (is_worth_it || enclosing_[index] != nullptr)) {
    entry.placement = Placement::Dragged;
    entry.dragged_by = blocker;
    entry.reason = fmt::format("dragged along by op {} ({})", blocker->index, blocker->type);
  } else {
    entry.placement = Placement::TooSmall;
    entry.reason = "too small to be worth the Neural Engine";
  }
}

void Forecaster::time_segments() {
  // The last segment that had each value. The app's inputs start on the CPU, and constants and
  // states are wherever they are needed.
  constexpr int kWithApp = -1;
  constexpr int kEverywhere = -2;
  std::vector<int> holders(graph_.function.values.size(), kEverywhere);
  for (const ValueId id : graph_.function.inputs) {
    if (graph_.function[id].type.kind != Type::Kind::State) {
      holders[static_cast<size_t>(id)] = kWithApp;
    }
  }
  for (const size_t place : order_) {
    OpForecast& entry = result_.ops[place];
    const bool is_ane = entry.unit == Unit::Ane;
    if (result_.segments.empty() || result_.segments.back().unit != entry.unit) {
      result_.segments.push_back(
          {entry.unit, entry.op->index, 0, 0, is_ane ? model_.dispatch_ms() : 0});
    }
    Segment& segment = result_.segments.back();
    entry.segment = static_cast<int>(result_.segments.size()) - 1;
    // Each segment on the Neural Engine is a program of its own, so even a value that goes from one
    // to the next is handed over.
    for_each_operand(*entry.op, [&](ValueId id) {
      int& holder = holders[static_cast<size_t>(id)];
      if (holder == kEverywhere || holder == entry.segment) {
        return;
      }
      if (is_ane || (holder != kWithApp && result_.segments[holder].unit == Unit::Ane)) {
        // The CPU does the copying, so profiles show it before the Neural Engine starts.
        const int payer = is_ane ? std::max(entry.segment - 1, 0) : entry.segment;
        result_.segments[payer].overhead_ms += model_.handover_ms(graph_.bytes(id));
        holder = entry.segment;
      }
    });
    for (const ValueId id : entry.op->outputs) {
      holders[static_cast<size_t>(id)] =
          entry.op->type == "read_state" ? kEverywhere : entry.segment;
    }
    entry.ms = is_ane ? entry.ane_ms : model_.cpu_ms(graph_, *entry.op);
    segment.first = std::min(segment.first, entry.op->index);
    segment.last = std::max(segment.last, entry.op->index);
    segment.ms += entry.ms;
  }
  if (!result_.segments.empty()) {
    result_.segments[0].overhead_ms += model_.call_ms();
  }
  double off_ane_ms = 0;
  for (Segment& segment : result_.segments) {
    off_ane_ms += segment.unit == Unit::Ane ? 0 : segment.ms;
    segment.ms += segment.overhead_ms;
    result_.ms += segment.ms;
  }
  const double spread = off_ane_ms < result_.ms / 2 ? kSpread : kSpreadOffAne;
  result_.ms_low = result_.ms / spread;
  result_.ms_high = result_.ms * spread;
}

void Forecaster::add_caveats() {
  std::vector<std::string>& caveats = result_.caveats;
  if (target_.units == ComputeUnits::All) {
    caveats.emplace_back("GPU placement is not modelled: Core ML may move any of this to the GPU.");
  } else if (target_.units == ComputeUnits::CpuAndGpu) {
    caveats.emplace_back("The GPU is not modelled: these are the CPU's times.");
  }
  const bool is_extrapolated = std::ranges::any_of(
      result_.ops, [](const OpForecast& entry) { return entry.support.extrapolated; });
  if (is_extrapolated && target_.allows_ane()) {
    caveats.push_back(fmt::format(
        "Op support on the {} is partly extrapolated from other recordings.", target_.chip->title));
  }
  if (std::ranges::any_of(graph_.function.inputs,
                          [&](ValueId id) { return !graph_.function[id].type.is_static(); })) {
    caveats.emplace_back("Times are for the default shapes of the inputs.");
  }
  if (std::ranges::any_of(enclosing_, [](const Op* op) { return op != nullptr; })) {
    caveats.emplace_back("Each branch and each loop's body is counted once.");
  }
}

}  // namespace

std::string_view name_of(Unit unit) {
  if (unit == Unit::Ane) {
    return "ane";
  }
  return unit == Unit::Cpu ? "cpu" : "gpu";
}

std::string_view name_of(Placement placement) {
  constexpr std::array kNames{"chosen", "unsupported", "dragged", "too-small", "excluded"};
  return kNames.at(static_cast<size_t>(placement));
}

const OpForecast* Forecast::find(const Op& op) const {
  // Indices rise through a function as read, but a rewrite may repeat or reorder them.
  const auto near = std::ranges::lower_bound(
      ops, op.index, {}, [](const OpForecast& entry) { return entry.op->index; });
  if (near != ops.end() && near->op == &op) {
    return &*near;
  }
  const auto found = op.is_constant() ? ops.end() : std::ranges::find(ops, &op, &OpForecast::op);
  return found == ops.end() ? nullptr : &*found;
}

double Forecast::ms_on(Unit unit) const {
  double total = 0;
  for (const Segment& segment : segments) {
    total += segment.unit == unit ? segment.ms : 0;
  }
  return total;
}

Forecast forecast(const Function& function, const Target& target,
                  const LatencyParameters& parameters) {
  return forecast(Graph(function), target, parameters);
}

Forecast forecast(const Graph& graph, const Target& target, const LatencyParameters& parameters) {
  return Forecaster(graph, target, parameters).run();
}

std::string format_ms(double ms) {
  if (ms < kShortestShownMs) {
    return "<0.01 ms";
  }
  const int exponent = static_cast<int>(std::floor(std::log10(ms))) - 1;
  const double step = std::pow(10.0, exponent);
  return fmt::format("{:.{}f} ms", std::round(ms / step) * step, std::clamp(-exponent, 0, 2));
}

std::string roughly(double ms) {
  return ms < kShortestShownMs ? "under " + format_ms(kShortestShownMs) : "about " + format_ms(ms);
}

}  // namespace aneroid
