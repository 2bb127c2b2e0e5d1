#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "compress/survey.h"

namespace aneroid::compress {

/// How each weight is to be stored.
struct Plan {
  /// By weight.
  std::vector<Option> choices;
  /// By group.
  std::vector<bool> is_rotated;

  double bytes() const;
};

/// What a model takes, once a plan is applied to it.
struct Cost {
  /// In its file, with all that is not weights.
  double bytes = 0;
  /// The forecast.
  double ms = 0;
};

using PlanCost = std::function<Cost(const Plan&)>;

/// Each weight in the first of its schemes, which is the smallest.
Plan smallest_plan(const Inventory& inventory);

/// Whether fewer bits than int8's save time that rotations could use. They do not where arithmetic
/// sets the pace.
bool has_time_to_rotate(const Inventory& inventory, const PlanCost& cost_of);

/// The plan with the least damage that takes at most `bytes`, if a size is given; else the best
/// form of each weight's one scheme. It rotates only as much as leaves it no slower than int8.
Plan choose_plan(const Inventory& inventory, const Calibration& calibration, const Survey& survey,
                 std::optional<double> bytes, const PlanCost& cost_of);

}  // namespace aneroid::compress
