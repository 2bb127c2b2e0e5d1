#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compress/allocation.h"
#include "compress/calibration.h"
#include "compress/feedback.h"
#include "compress/rotation.h"

namespace aneroid::compress {

/// One group's inputs as calibration saw them, and what follows for rounding its weights.
class GroupInputs {
 public:
  /// The arguments must outlive it.
  GroupInputs(ThreadPool& pool, const Inventory& inventory, const Calibration& calibration,
              int group);

  /// Some step must have reached the group.
  Rotation rotation() const;
  /// `rotation` may be null.
  Feedback feedback(const Rotation* rotation) const;

 private:
  std::vector<float> weight_energy() const;

  ThreadPool& pool_;
  const Inventory& inventory_;
  const Calibration& calibration_;
  const Group& group_;
  std::optional<Tensor> covariance_;
};

/// What each form of each weight would cost.
struct Survey {
  /// By group, where one is worth trying.
  std::vector<std::optional<Rotation>> rotations;
  /// By weight: as it is, and then rotated. The latter are empty if there is no rotation.
  std::vector<std::array<std::vector<Option>, 2>> options;
};

Survey survey(ThreadPool& pool, const Inventory& inventory, const Calibration& calibration,
              bool may_rotate, const Progress& progress);

/// About the time that factoring a group's inputs and rounding its weights takes.
double work_of(const Inventory& inventory, const Group& group);
double work_of(const Inventory& inventory);

}  // namespace aneroid::compress
