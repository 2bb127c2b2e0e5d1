#pragma once

#include <fmt/format.h>

#include <functional>
#include <initializer_list>
#include <string>
#include <unordered_map>
#include <vector>

#include "analysis/delegate_call.h"
#include "analysis/ranges.h"
#include "ane/forecast.h"
#include "rules/rule.h"

namespace aneroid {

struct Problem;

using Ops = std::vector<const Op*>;

/// Op types, by name or by any of their traits.
struct OpTypes : std::vector<std::string_view> {
  OpTypes(std::initializer_list<std::string_view> names) : vector(names) {}
  OpTypes(Traits traits);  // NOLINT(google-explicit-constructor)
};

/// One function as the rules see it, and the list that they add their findings to.
class Subject {
 public:
  Subject(const Model& model, const FunctionSite& site, const Graph& graph, const Target& target,
          const Forecast& forecast, const std::vector<CallSite>& call_sites);
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;
  ~Subject();

  const Model& model;
  const FunctionSite& site;
  const Function& function;
  const Graph& graph;
  const Target& target;
  const Forecast& forecast;
  /// Empty unless the model is a .pte.
  const std::vector<DelegateCall> calls;
  /// Null unless the model has been run.
  const ObservedRanges* ranges = nullptr;

  /// The ops of these types, at any depth, for which `matches` holds if it is given.
  Ops ops(const OpTypes& types, const std::function<bool(const Op&)>& matches = {}) const;
  /// The same, but only those that Core ML may give to the Neural Engine. A reported fault counts
  /// for these wherever they are forecast to run, since placement can change with a release.
  Ops eligible_ops(const OpTypes& types, const std::function<bool(const Op&)>& matches = {}) const;
  /// The ops that `obstacle` keeps off the Neural Engine; none if the units rule it out anyway.
  Ops blocked_by(Obstacle obstacle) const;
  /// The forecast of an op that is not a constant.
  const OpForecast& forecast_of(const Op& op) const { return *forecasts_.at(&op); }
  /// What the verifier finds.
  const std::vector<Problem>& problems() const { return problems_; }

  /// Such as "`logits` (op 2504)".
  std::string name(const Op& op) const;
  /// The first op's name, and how many others there are: "`q` (op 7) and 15 more ops".
  std::string names(const Ops& ops) const;

  /// Adds a finding of the rule being run, which the caller may adjust until it adds another.
  Finding& report(const Ops& ops, std::string message);
  /// Runs `rule` and returns what it reports.
  std::vector<Finding> run(const Rule& rule);

 private:
  std::unordered_map<std::string_view, Ops> ops_by_type_;
  std::unordered_map<const Op*, const OpForecast*> forecasts_;
  std::vector<Problem> problems_;
  const Rule* rule_ = nullptr;
  std::vector<Finding> findings_;
};

/// " Likewise 15 more ops." to follow a sentence about the first of `count`; else nothing.
std::string likewise(size_t count, std::string_view noun = "op");

}  // namespace aneroid
