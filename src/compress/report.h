#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "verdict/agreement.h"

namespace aneroid {

/// What became of one weight.
struct CompressedLayer {
  /// The modules that read it, or else its constant.
  std::string name;
  /// As --layer takes it.
  std::string scheme;
  int64_t elements = 0;
  /// With its scales and palettes.
  int64_t bytes = 0;
  bool is_scaled = false;
  bool is_rotated = false;
  /// Its part of the loss, as calibration estimates it. Nothing if no input reached it.
  std::optional<double> damage_share;
};

/// How one method's inputs were used.
struct HeldOutLoss {
  std::string method;
  int calibration_steps = 0;
  /// The steps that calibration never saw.
  std::set<int> steps;
  /// How the outputs of those compare with the uncompressed model's, if they were compared.
  std::optional<Measures> measures;

  /// Pools those of `outputs` that were held out.
  void measure(const Agreements& outputs);
};

struct CompressionReport {
  std::vector<CompressedLayer> layers;
  /// For each method that was calibrated.
  std::vector<HeldOutLoss> losses;
  /// What the size is given for: the whole file, or where only some weights changed, those.
  int64_t bytes = 0;
  int64_t parameters = 0;

  double bits() const { return 8.0 * static_cast<double>(bytes) / static_cast<double>(parameters); }
};

}  // namespace aneroid
