#include "repairs/treatment.h"

#include <algorithm>
#include <functional>
#include <set>
#include <span>

#include "repairs/boundary.h"
#include "support/content_hash.h"

namespace aneroid {
namespace {

/// A gain smaller than this share is within the forecast's own rounding.
constexpr double kLeastGain = 0.001;

class Clinic {
 public:
  Clinic(Model& model, const TreatmentOptions& options) : model_(model), options_(options) {
    examine();
  }

  void apply_everywhere(const Repair& repair) {
    // A repair may rename sites or add some, so each turn starts from a new diagnosis.
    std::set<std::tuple<int, std::vector<int>, int>> tried;
    while (true) {
      const auto finding = std::ranges::find_if(findings_, [&](const Finding& f) {
        return f.rule->id == repair.rule && (repair.suits == nullptr || repair.suits(model_, f)) &&
               tried.emplace(f.site.program, f.site.stages, f.site.function).second;
      });
      if (finding == findings_.end()) {
        return;
      }
      attempt(repair, Finding(*finding));
    }
  }

  /// Tries once more what was refused before a later repair changed the model. While a program is
  /// too heavy for the Neural Engine, say, no repair for speed can gain.
  void reconsider() {
    const auto last = std::find_if(log_.rbegin(), log_.rend(), std::mem_fn(&Treatment::is_applied));
    std::vector<const Repair*> refused;
    for (const Treatment& treatment : std::span(log_.begin(), last.base())) {
      if (!treatment.is_applied && std::ranges::count(refused, treatment.repair) == 0) {
        refused.push_back(treatment.repair);
      }
    }
    for (const Repair* repair : refused) {
      std::erase_if(log_, [&](const Treatment& t) { return t.repair == repair && !t.is_applied; });
      apply_everywhere(*repair);
    }
  }

  std::vector<Treatment> take_log() { return std::move(log_); }

 private:
  void examine() {
    Diagnosis diagnosis = diagnose(model_, options_.target);
    forecast_ms_ = total_forecast_ms(diagnosis);
    findings_ = std::move(diagnosis.findings);
  }

  std::string run_on(Model& copy, const Repair& repair, const Finding& finding) const {
    Patient patient{copy, finding, target_for(copy, finding.site, options_.target), nullptr,
                    options_.weight_dtype};
    if (options_.ranges) {
      patient.ranges = options_.ranges->contains(finding.site.name)
                           ? &options_.ranges->at(finding.site.name)
                           : nullptr;
    }
    require(!repair.moves_boundary || repairs::Boundary(patient).is_movable(),
            "no method calls it with arguments that match");
    const std::string outcome = repair.apply(patient);
    for (const FunctionSite& site : function_sites(copy)) {
      number_ops(const_cast<Function&>(function_at(copy, site)));  // Numbers are not stored.
    }
    return outcome;
  }

  void attempt(const Repair& repair, const Finding& finding) {
    Model copy = model_;
    Treatment treatment{&repair, finding.site.name};
    try {
      treatment.outcome = run_on(copy, repair, finding);
      if (treatment.outcome.empty()) {
        return;
      }
      require(
          repair.purpose != Repair::Purpose::Speed ||
              total_forecast_ms(diagnose(copy, options_.target)) < forecast_ms_ * (1 - kLeastGain),
          "the forecast would not gain");
      treatment.is_applied = true;
      model_ = std::move(copy);
      examine();
    } catch (const Error& error) {
      treatment.outcome = error.what();
    }
    log_.push_back(std::move(treatment));
  }

  Model& model_;
  const TreatmentOptions& options_;
  std::vector<Finding> findings_;
  double forecast_ms_ = 0;
  std::vector<Treatment> log_;
};

/// Hashes a weight without holding all of it.
std::string content_key(const Tensor& tensor) {
  constexpr int64_t kRun = 1 << 21;
  Content content(to_string(tensor.type()));
  const Tensor source = tensor.is_streamed() ? tensor : tensor.elements(0, tensor.count());
  for (int64_t first = 0; first < tensor.count(); first += kRun) {
    const int64_t count = std::min(kRun, tensor.count() - first);
    content.append(byte_size(tensor.dtype(), count),
                   [=] { return source.elements(first, count).bytes(); });
  }
  ContentHash hash;
  hash.add(content);
  return hash.uuid();
}

void share_weights(Program& program) {
  constexpr int64_t kWorthSharing = 256;
  std::map<std::string, LiteralPtr> known;
  const auto share = [&](LiteralPtr& literal) {
    if (literal && !literal->blob && literal->type.is_tensor() &&
        literal->tensor.count() >= kWorthSharing && literal->type.dtype != DType::String) {
      literal = known.try_emplace(content_key(literal->tensor), literal).first->second;
    }
  };
  for (Function& function : program.functions) {
    for_each_op(function.body, [&](Op& op) {
      if (op.is_constant()) {
        std::ranges::for_each(op.outputs, [&](ValueId id) { share(function[id].literal); });
        for_each_operand(op, [&](ValueId id) { share(function[id].literal); });
        std::ranges::for_each(op.attributes, [&](Attribute& attribute) { share(attribute.value); });
      }
    });
  }
}

}  // namespace

std::vector<Treatment> treat(Model& model, const TreatmentOptions& options, bool changes_results) {
  Clinic clinic(model, options);
  for (const Repair& repair : all_repairs()) {
    const bool is_chosen =
        options.only.empty() || std::ranges::count(options.only, repair.rule) > 0;
    const bool is_allowed = (repair.grade != RepairGrade::Lossy || options.allows_lossy) &&
                            (!repair.moves_boundary || model.host);
    if (is_chosen && is_allowed && (repair.purpose == Repair::Purpose::Change) == changes_results) {
      clinic.apply_everywhere(repair);
    }
  }
  clinic.reconsider();
  return clinic.take_log();
}

double total_forecast_ms(const Diagnosis& diagnosis) {
  double ms = 0;
  for (const MethodForecast& method : diagnosis.methods) {
    ms += method.ms;
  }
  for (const FunctionForecast& function : diagnosis.functions) {
    ms += diagnosis.methods.empty() ? function.forecast.ms : 0;
  }
  return ms;
}

void share_weights(Model& model) {
  for (size_t i = 0; i < model.programs.size(); ++i) {
    const bool is_changed = !model.host || model.host->payloads[i].original.empty();
    if (is_changed && model.programs[i].functions.size() > 1) {
      share_weights(model.programs[i]);
    }
  }
}

}  // namespace aneroid
