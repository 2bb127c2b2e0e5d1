#include "rules/subject.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "ops/registry.h"
#include "ops/verifier.h"
#include "support/text.h"

namespace aneroid {

Subject::Subject(const Model& model, const FunctionSite& site, const Graph& graph,
                 const Target& target, const Forecast& forecast,
                 const std::vector<CallSite>& call_sites)
    : model(model),
      site(site),
      function(graph.function),
      graph(graph),
      target(target),
      forecast(forecast),
      calls(delegate_calls(model, site, call_sites)),
      problems_(verify(function)) {
  for_each_op(function.body, [&](const Op& op) { ops_by_type_[op.type].push_back(&op); });
  forecasts_.reserve(forecast.ops.size());
  for (const OpForecast& entry : forecast.ops) {
    forecasts_.emplace(entry.op, &entry);
  }
}

Subject::~Subject() = default;

OpTypes::OpTypes(Traits traits) {
  for (const OpDef& def : all_ops()) {
    if ((def.traits & traits) != 0) {
      push_back(def.name);
    }
  }
}

Ops Subject::ops(const OpTypes& types, const std::function<bool(const Op&)>& matches) const {
  Ops found;
  for (const std::string_view type : types) {
    const auto entry = ops_by_type_.find(type);
    if (entry != ops_by_type_.end()) {
      std::ranges::copy_if(entry->second, std::back_inserter(found), [&](const Op* op) {
        return (!op->outputs.empty() || type == "write_state") && (!matches || matches(*op));
      });
    }
  }
  std::ranges::stable_sort(found, {}, &Op::index);
  return found;
}

Ops Subject::eligible_ops(const OpTypes& types,
                          const std::function<bool(const Op&)>& matches) const {
  return ops(types, [&](const Op& op) {
    return target.allows_ane() && forecast_of(op).support.runs.value_or(true) &&
           (!matches || matches(op));
  });
}

Ops Subject::blocked_by(Obstacle obstacle) const {
  Ops found;
  for (const OpForecast& entry : forecast.ops) {
    if (entry.support.obstacle == obstacle && target.allows_ane()) {
      found.push_back(entry.op);
    }
  }
  return found;
}

std::string Subject::name(const Op& op) const {
  return fmt::format("`{}` (op {})", function.name_of(op), op.index);
}

std::string Subject::names(const Ops& ops) const {
  const std::string first = name(*ops.at(0));
  return ops.size() == 1 ? first : first + " and " + counted(std::ssize(ops) - 1, "more op");
}

Finding& Subject::report(const Ops& ops, std::string message) {
  Finding& finding = findings_.emplace_back();
  finding.rule = rule_;
  finding.severity = rule_->severity;
  finding.effect = rule_->effect;
  finding.evidence = rule_->evidence;
  finding.site = site;
  finding.message = std::move(message);
  finding.remedy = rule_->remedy;
  std::unordered_set<const Op*> seen;
  for (const Op* op : ops) {
    finding.ops.push_back(op->index);
    finding.op_types[op->type] += seen.insert(op).second ? 1 : 0;
    if (!finding.source) {
      finding.source = op->source;
    }
  }
  std::ranges::sort(finding.ops);
  finding.ops.erase(std::ranges::unique(finding.ops).begin(), finding.ops.end());
  return finding;
}

std::vector<Finding> Subject::run(const Rule& rule) {
  rule_ = &rule;
  rule.check(*this);
  return std::exchange(findings_, {});
}

std::string likewise(size_t count, std::string_view noun) {
  if (count < 2) {
    return "";
  }
  return fmt::format(" Likewise {} more {}{}.", count - 1, noun, count == 2 ? "" : "s");
}

}  // namespace aneroid
