#pragma once

#include <map>
#include <string>
#include <vector>

#include "repairs/repair.h"
#include "rules/diagnose.h"

namespace aneroid {

struct TreatmentOptions {
  DiagnoseOptions target;
  bool allows_lossy = false;
  /// The rules whose repairs to try; all if empty.
  std::vector<std::string> only;
  DType weight_dtype = DType::I8;
  /// By the name of the function's site. Nothing unless the user gave inputs.
  std::optional<std::map<std::string, ObservedRanges>> ranges;
};

/// One repair that was tried on one function.
struct Treatment {
  const Repair* repair = nullptr;
  std::string function;
  bool is_applied = false;
  /// What it did, or why it could not, as a clause.
  std::string outcome;
};

/// Applies each allowed repair that is meant to change results, or each that is not, to the
/// findings that it suits. One that fails or does not pay leaves the model as it was. Repairs that
/// move a boundary need a host.
std::vector<Treatment> treat(Model& model, const TreatmentOptions& options, bool changes_results);

/// The forecast time of one call of each method, or of each function, added up.
double total_forecast_ms(const Diagnosis& diagnosis);

/// Makes equal weights in the functions of each program one, so that they are written once.
void share_weights(Model& model);

}  // namespace aneroid
