#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compress/emit.h"
#include "compress/plan.h"
#include "compress/report.h"

// Compression goes by these steps, each in the file of its name:
//   inventory    finds the weights, and which are one
//   calibration  runs the model, for each layer's inputs and for how much its outputs matter
//   survey       prices each form of each weight
//   plan         spends the bits, and the time that rotations may take
//   feedback     rounds
//   emit         rewrites the layers
namespace aneroid::compress {

/// What a model would take with these functions, whose compressed weights take `weight_bytes`, in
/// place of the inventory's.
using ModelCost = std::function<Cost(std::vector<Function>, double weight_bytes)>;

/// Compresses the weights of some functions by one plan.
class Compressor {
 public:
  /// The functions and `progress` must outlive it. Reads next to nothing of the weights.
  Compressor(std::vector<const Function*> functions, const Goal& goal, const Scope& scope,
             ModelCost cost_of, const Progress& progress);

  const Inventory& inventory() const { return inventory_; }
  /// The least that the model can be made to take.
  double least_bytes() const;

  /// Must come before `compress`. With no steps, each value goes to its nearest level.
  void calibrate(const std::vector<Workload>& workloads);
  const std::vector<std::set<int>>& extreme_steps() const { return calibration_.extreme_steps; }

  /// Chooses each weight's form, within `bytes` if given, and rounds it. May be called again.
  void compress(std::optional<double> bytes);

  /// Rewrites a copy of the function `index`. Returns how many weights it then decodes.
  int apply(int index, Function& function) const;
  std::vector<CompressedLayer> layers() const;

 private:
  const Rotation* rotation_in(const Plan& plan, int group) const;
  Cost cost_with(const Plan& plan) const;
  void round_group(int index, Spill& spill);

  ModelCost cost_of_;
  const Progress& progress_;
  ThreadPool pool_;
  Inventory inventory_;
  Calibration calibration_;
  Survey survey_;
  /// With the damage that rounding came to.
  Plan plan_;
  std::vector<Encoded> encoded_;
};

}  // namespace aneroid::compress
