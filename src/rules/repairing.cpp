#include "rules/repairing.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "ir/call_index.h"
#include "passes/boundary.h"
#include "rules/function_alone.h"
#include "rules/repair.h"

namespace aneroid {
namespace {

/// A gain smaller than this share is within the forecast's own rounding.
constexpr double kLeastGain = 0.001;

class Repairer {
 public:
  Repairer(Model& model, const RepairOptions& options) : model_(model), options_(options) {
    examine();
  }

  void apply_everywhere(const Rule& rule, const Repair& repair) {
    std::set<std::tuple<int, std::vector<int>, int>> tried;
    bool is_changed = false;
    for (size_t next = 0; next < findings_.size();) {
      const Finding& finding = findings_[next++];
      const std::tuple site(finding.site.program, finding.site.stages, finding.site.function);
      if (finding.rule != &rule || tried.contains(site) ||
          (repair.suits != nullptr && !repair.suits(model_, finding))) {
        continue;
      }
      tried.insert(site);
      if (!try_repair(repair, finding)) {
        continue;
      }
      // Only a cut outdates what was found in other functions: it renames sites and adds some.
      is_changed = !is_cut(repair);
      if (is_cut(repair)) {
        examine();
        next = 0;
      }
    }
    if (is_changed) {
      examine();
    }
  }

  /// Tries once more what was refused before a later repair changed the model. While a program is
  /// too heavy for the Neural Engine, say, no repair for speed can gain.
  void reconsider() {
    const auto last =
        std::find_if(log_.rbegin(), log_.rend(), std::mem_fn(&RepairAttempt::is_applied));
    std::vector<RepairAttempt> refused;
    for (const RepairAttempt& attempt : std::span(log_.begin(), last.base())) {
      if (!attempt.is_applied &&
          std::ranges::count(refused, attempt.repair, &RepairAttempt::repair) == 0) {
        refused.push_back(attempt);
      }
    }
    for (const RepairAttempt& again : refused) {
      std::erase_if(
          log_, [&](const RepairAttempt& t) { return t.repair == again.repair && !t.is_applied; });
      apply_everywhere(rule_named(again.rule), *again.repair);
    }
  }

  std::vector<RepairAttempt> take_log() { return std::move(log_); }

 private:
  void examine() {
    Diagnosis diagnosis = diagnose(model_, options_.target, {}, options_.ranges);
    forecast_ms_ = diagnosis.total_ms();
    calls_.emplace(model_);
    edited_methods_.clear();
    function_count_ = diagnosis.functions.size();
    findings_ = std::move(diagnosis.findings);
  }

  static bool is_cut(const Repair& repair) { return repair.stage == Repair::Stage::Cut; }

  double forecast_ms(const Model& model) const {
    return forecast_model(model, options_.target).total_ms();
  }

  std::vector<CallSite> calls_of(const FunctionSite& site) const {
    const std::vector<CallSite> calls = calls_->calls_of(site);
    const auto has_moved = [&](CallSite call) { return edited_methods_.contains(call.method); };
    return std::ranges::any_of(calls, has_moved) ? call_sites(model_, site) : calls;
  }

  RepairContext context_in(Model& model, const Finding& finding) const {
    const auto seen = options_.ranges.find(finding.site.name);
    return {model, finding, target_for(model, finding.site, options_.target),
            seen != options_.ranges.end() ? &seen->second : nullptr, options_.requantize};
  }

  static std::string run(const Repair& repair, const RepairContext& context) {
    const std::string outcome = repair.apply(context);
    for (const FunctionSite& site :
         is_cut(repair) ? function_sites(context.model) : std::vector{context.site()}) {
      // Numbers are not stored.
      number_ops(const_cast<Function&>(function_at(context.model, site)));
    }
    return outcome;
  }

  static std::string run_if_able(const Repair& repair, const RepairContext& context) {
    require(!repair.moves_boundary || passes::Boundary(context.model, context.site()).is_movable(),
            "no method calls it with arguments that match");
    return run(repair, context);
  }

  /// Requires that a repair for speed pays, and counts its gain.
  void accept_gain(double ms) {
    require(ms > forecast_ms_ * kLeastGain, "the forecast would not gain");
    forecast_ms_ -= ms;
  }

  /// Repairs a copy of the whole model, which then takes its place.
  std::string repair_whole(const Repair& repair, const Finding& finding) {
    Model copy = model_;
    std::string outcome = run_if_able(repair, context_in(copy, finding));
    if (outcome.empty()) {
      return outcome;
    }
    if (repair.purpose == Repair::Purpose::Speed) {
      accept_gain(forecast_ms_ - forecast_ms(copy));
    }
    model_ = std::move(copy);
    return outcome;
  }

  /// The same at the cost of the one function, however many others there are.
  std::string repair_alone(const Repair& repair, const Finding& finding) {
    const std::vector<CallSite> calls = calls_of(finding.site);
    Model alone = function_alone(model_, finding.site, calls);
    // A function that no method calls takes no time.
    const bool is_timed =
        repair.purpose == Repair::Purpose::Speed && !(model_.host && calls.empty());
    const double before_ms = is_timed ? forecast_ms(alone) : 0;
    Finding moved = finding;
    moved.site = {.name = finding.site.name};
    const RepairContext context = context_in(alone, moved);
    std::string outcome = run_if_able(repair, context);
    if (outcome.empty()) {
      return outcome;
    }
    if (repair.purpose == Repair::Purpose::Speed) {
      accept_gain(is_timed ? before_ms - forecast_ms(alone) : 0);
    }
    if (!repair.moves_boundary) {
      edit_function(model_, finding.site) = std::move(alone.programs[0].functions[0]);
      return outcome;
    }
    // The real methods have to change too, so it is done again, now that it is known to succeed.
    for (const CallSite call : calls) {
      edited_methods_.insert(call.method);
    }
    return run(repair, {model_, finding, context.target, context.ranges, context.requantize});
  }

  /// Returns whether it changed the model.
  bool try_repair(const Repair& repair, const Finding& finding) {
    RepairAttempt attempt{finding.rule->id, &repair, finding.site.name};
    try {
      attempt.outcome = is_cut(repair) || function_count_ == 1 ? repair_whole(repair, finding)
                                                               : repair_alone(repair, finding);
      if (attempt.outcome.empty()) {
        return false;
      }
      attempt.is_applied = true;
    } catch (const Error& error) {
      attempt.outcome = error.what();
    }
    log_.push_back(std::move(attempt));
    return log_.back().is_applied;
  }

  Model& model_;
  const RepairOptions& options_;
  std::vector<Finding> findings_;
  double forecast_ms_ = 0;
  size_t function_count_ = 0;
  std::optional<CallIndex> calls_;
  /// Those whose calls may have moved since `calls_` was made.
  std::set<int> edited_methods_;
  std::vector<RepairAttempt> log_;
};

}  // namespace

const Rule& repairing_rule(const Rule& rule) {
  return rule_named(rule.repaired_with.empty() ? rule.id : rule.repaired_with);
}

std::optional<RepairGrade> repair_grade(const Model& model, const Finding& finding) {
  for (const Repair& repair : repairing_rule(*finding.rule).repairs) {
    if (repair.suits == nullptr || repair.suits(model, finding)) {
      return repair.moves_boundary && !model.host ? RepairGrade::Interface : repair.grade;
    }
  }
  return std::nullopt;
}

std::vector<RepairAttempt> apply_repairs(Model& model, const RepairOptions& options,
                                         bool changes_results) {
  std::multimap<Repair::Stage, std::pair<const Rule*, const Repair*>> chosen;
  for (const Rule* rule : all_rules()) {
    for (const Repair& repair : rule->repairs) {
      if (options.is_wanted(*rule, repair) && (!repair.moves_boundary || model.host) &&
          (repair.purpose == Repair::Purpose::Change) == changes_results) {
        chosen.emplace(repair.stage, std::pair(rule, &repair));
      }
    }
  }
  if (chosen.empty()) {
    return {};
  }
  Repairer repairer(model, options);
  for (const auto& [stage, entry] : chosen) {
    repairer.apply_everywhere(*entry.first, *entry.second);
  }
  repairer.reconsider();
  return repairer.take_log();
}

}  // namespace aneroid
