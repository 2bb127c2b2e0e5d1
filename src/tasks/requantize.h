#pragma once

#include <memory>
#include <optional>

#include "compress/compressor.h"
#include "tasks/fix.h"

namespace aneroid {

/// Gives layers with block scales weights that the Neural Engine takes, by one plan for the whole
/// model. It does no work until a repair asks for some.
class Requantizer {
 public:
  /// The arguments must outlive it. Throws an Error if the options are not valid.
  Requantizer(const Model& model, const FixOptions& options, RunOptions run);

  /// As `Requantize`. `function` is the model's, or a rewrite of that.
  std::string apply(const std::string& site, Function& function);

  /// Nothing unless it was applied. `runs` compare the result with the model.
  std::optional<CompressionReport> report(const std::string& method,
                                          const std::vector<RepairCheck>& runs) const;

 private:
  void compress_all();
  compress::Goal goal_for(double old_bits, bool has_inputs) const;
  void compress_with(const Steps& steps);

  const Model& model_;
  const FixOptions& options_;
  RunOptions run_;
  compress::Goal asked_;
  std::vector<FunctionSite> sites_;
  std::unique_ptr<compress::Compressor> compressor_;
  std::optional<HeldOutLoss> loss_;
};

}  // namespace aneroid
