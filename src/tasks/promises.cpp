#include "tasks/promises.h"

#include <algorithm>
#include <set>

#include "compiler/assemble.h"
#include "rules/repairing.h"

namespace aneroid {
namespace {

/// What is still found once the repairs up to one grade have been made.
class Remains {
 public:
  Remains(const Model& model, const TargetOptions& target, RepairGrade grade) {
    Model copy = model;
    if (!model.host && grade == RepairGrade::Interface && model.programs.at(0).is_ml_program()) {
      compiler::add_host(copy);
    }
    const RepairOptions options{target, [](const Rule&, const Repair& repair) {
                                  return repair.grade != RepairGrade::Lossy;
                                }};
    apply_repairs(copy, options, true);
    apply_repairs(copy, options, false);
    copy.host = model.host ? copy.host : std::nullopt;
    // A cut gives every function another name.
    is_cut_ = function_sites(copy).size() != function_sites(model).size();
    for (const Finding& finding : diagnose(copy, target).findings) {
      found_.insert(key_of(finding));
    }
  }

  bool has(const Finding& finding) const { return found_.contains(key_of(finding)); }

 private:
  using Key = std::tuple<const Rule*, Severity, std::string>;

  Key key_of(const Finding& finding) const {
    return {finding.rule, finding.severity, is_cut_ ? "" : finding.site.name};
  }

  bool is_cut_ = false;
  std::set<Key> found_;
};

}  // namespace

void promise_repairs(const Model& model, const TargetOptions& target,
                     std::vector<Finding>& findings) {
  std::map<RepairGrade, Remains> tried;
  for (Finding& finding : findings) {
    const std::optional<RepairGrade> grade = repair_grade(model, finding);
    // Trying a lossy repair would read every weight, and none depends on the forecast.
    if (!grade || grade == RepairGrade::Lossy) {
      finding.repair = grade;
      continue;
    }
    const RepairGrade allowed = std::max(*grade, RepairGrade::Rounding);
    try {
      const Remains& remains = tried.try_emplace(allowed, model, target, allowed).first->second;
      finding.repair = remains.has(finding) ? std::nullopt : grade;
    } catch (const Error&) {
      finding.repair.reset();  // `fix` would refuse it for the same reason.
    }
  }
}

}  // namespace aneroid
