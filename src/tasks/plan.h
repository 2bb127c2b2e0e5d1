#pragma once

#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "ane/forecast.h"
#include "support/files.h"

namespace aneroid {

/// What Core ML decided for one op on a device.
struct RecordedOp {
  std::optional<bool> ane_supported;
  Unit unit = Unit::Cpu;
};

/// Core ML's own plan for one function, as `aneroid.device.record_plan` saves it.
struct RecordedPlan {
  /// The file name of the model that it was recorded for; may be empty.
  std::string model;
  /// The function as reports name it; empty for a model's first.
  std::string program;
  /// Where it was recorded, as the options name them; each may be empty.
  std::string device;
  std::string os;
  std::string units;
  /// By the name of each op's first result.
  std::unordered_map<std::string, RecordedOp> ops;
};

/// Reads a file of plans: one JSON object, or one on each line. Any Error names the file.
std::vector<RecordedPlan> read_plans(const Path& path);

/// Those of `plans` that are for `model`, all from one device: `device` if it has any, else the
/// first. Plans that are all for one model are taken whatever its name, since files get renamed.
std::vector<RecordedPlan> plans_for(std::vector<RecordedPlan> plans, const Path& model,
                                    const std::string& device);

}  // namespace aneroid
