#include "rules/placement/detour.h"

#include <algorithm>
#include <unordered_set>

#include "passes/passes.h"
#include "rules/repair.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// A cost is real if it is this share of a call and at least this long.
constexpr double kRealShare = 0.05;
constexpr double kRealMs = 0.2;
constexpr double kNegligibleMs = 0.02;

/// For one segment, how many ops cannot leave it, and how many of those are asked about.
struct Blockers {
  int all = 0;
  int asked = 0;
};

}  // namespace

Ops attendants_of(const Subject& subject, const Ops& ops) {
  const UseDef& uses = subject.graph.uses;
  std::unordered_set<const Op*> party(ops.begin(), ops.end());
  const auto is_in_party = [&](const Op* op) { return party.contains(op); };
  Ops attendants;
  const auto admit = [&](const Op* op) {
    if (party.insert(op).second) {
      attendants.push_back(op);
    }
  };
  for (const Op* op : subject.blocked_by(Obstacle::DynamicShape)) {
    for_each_operand(*op, [&](ValueId id) {
      if (subject.graph.is_data_dependent(id) && is_in_party(uses.producer(id))) {
        admit(op);
      }
    });
  }
  const auto serves_party = [&](ValueId id) {
    return !uses.is_returned(id) && !uses.users(id).empty() &&
           std::ranges::all_of(uses.users(id), is_in_party);
  };
  const Ops integers = subject.blocked_by(Obstacle::Integers);
  for (size_t i = integers.size(); i-- > 0;) {
    if (std::ranges::all_of(integers[i]->outputs, serves_party)) {
      admit(integers[i]);
    }
  }
  return attendants;
}

Ops blocked_on_their_own(const Subject& subject, Obstacle obstacle) {
  Ops causes = subject.blocked_by(Obstacle::RuntimeSlice);
  std::ranges::copy(subject.blocked_by(Obstacle::RuntimeIndices), std::back_inserter(causes));
  const Ops attendants = attendants_of(subject, causes);
  const std::unordered_set<const Op*> explained(attendants.begin(), attendants.end());
  Ops ops = subject.blocked_by(obstacle);
  std::erase_if(ops, [&](const Op* op) { return explained.contains(op); });
  return ops;
}

Detour detour_of(const Subject& subject, const Ops& ops) {
  const Forecast& forecast = subject.forecast;
  const Ops attendants = attendants_of(subject, ops);
  std::unordered_set<const Op*> asked(ops.begin(), ops.end());
  asked.insert(attendants.begin(), attendants.end());
  std::vector<Blockers> blockers(forecast.segments.size());
  Detour detour{.dragged = static_cast<int>(attendants.size()),
                .costliest = *std::ranges::max_element(
                    ops, {}, [&](const Op* op) { return subject.forecast_of(*op).ms; })};
  for (const OpForecast& entry : forecast.ops) {
    const bool is_asked = asked.contains(entry.op);
    const bool is_dragged = !is_asked && asked.contains(entry.dragged_by);
    if (is_asked || is_dragged) {
      detour.ms += std::max(entry.ms - entry.ane_ms, 0.0);
    }
    detour.dragged += is_dragged ? 1 : 0;
    if (entry.placement == Placement::Unsupported) {
      ++blockers[entry.segment].all;
      blockers[entry.segment].asked += is_asked ? 1 : 0;
    }
  }
  for (size_t i = 1; i + 1 < blockers.size(); ++i) {
    if (blockers[i].asked > 0) {
      const double both = forecast.segments[i].overhead_ms + forecast.segments[i + 1].overhead_ms;
      detour.ms += both * blockers[i].asked / blockers[i].all;
      ++detour.interruptions;
    }
  }
  return detour;
}

Finding& report_detour(Subject& subject, const Ops& ops, const Detour& detour,
                       const std::string& cause) {
  std::vector<std::string> costs;
  if (detour.interruptions > 0) {
    costs.push_back(counted(detour.interruptions, "interruption") + " of the Neural Engine");
  }
  if (detour.dragged > 0) {
    costs.push_back(counted(detour.dragged, "op") + " dragged along");
  }
  if (detour.ms >= kNegligibleMs) {
    costs.push_back(fmt::format("about {} more per call", format_ms(detour.ms)));
  }
  const std::string cost = costs.empty() ? "" : fmt::format(" Forecast: {}.", join(costs));
  Finding& finding = subject.report(ops, cause + likewise(ops.size()) + cost);
  finding.cost_ms = detour.ms;
  finding.severity = is_real_cost(subject, detour.ms) ? Severity::Warning : Severity::Note;
  return finding;
}

Finding* report_if_costly(Subject& subject, const Ops& ops) {
  const Detour detour = ops.empty() ? Detour() : detour_of(subject, ops);
  if (detour.ms < kNegligibleMs && detour.interruptions == 0) {
    return nullptr;
  }
  const Support& support = subject.forecast_of(*detour.costliest).support;
  const std::string cause =
      fmt::format("{} stays on the CPU: {}.", subject.name(*detour.costliest), support.reason);
  Finding& finding = report_detour(subject, ops, detour, cause);
  finding.evidence = support.evidence;
  return &finding;
}

bool is_real_cost(const Subject& subject, double ms) {
  return ms >= std::max(kRealMs, kRealShare * subject.forecast.ms);
}

Repair engine_forms() {
  return {
      .grade = RepairGrade::Rounding,
      .purpose = Repair::Purpose::Speed,
      .stage = Repair::Stage::Order,
      .apply =
          [](const RepairContext& context) {
            return passes::keep_on_engine(context.edit(), context.target).value_or(Speedup()).done;
          },
      .suits = [](const Model&,
                  const Finding& finding) { return finding.severity != Severity::Note; }};
}

Repair hoisting() {
  return {.purpose = Repair::Purpose::Speed,
          .stage = Repair::Stage::Order,
          .apply =
              [](const RepairContext& context) {
                return rules::done_to(passes::hoist_cpu_work(context.edit(), context.target),
                                      "moved CPU-only work to the start of the program");
              },
          .suits =
              [](const Model& model, const Finding& finding) {
                // Judged for the oldest chip, which leaves the most to the CPU.
                return finding.severity != Severity::Note &&
                       passes::has_work_to_hoist(function_at(model, finding.site),
                                                 {.chip = all_chips().data(), .os = 15});
              }};
}

}  // namespace aneroid
