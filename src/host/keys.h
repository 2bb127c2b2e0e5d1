#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "formats/npz.h"

namespace aneroid {

/// The arrays of one call, under their names or as `input_0`, `output_0` and so on.
struct StepData {
  /// What messages call them: their file, say.
  std::string origin;
  Arrays arrays;
  /// How many of the first arrays go by their order alone, whatever names the model has.
  size_t positional = 0;
  /// The file that they were read from, if any.
  Path file;
};

/// An input or an output of a model, as far as a key can tell it.
struct KeyedPort {
  /// Empty if it has none.
  std::string_view name;
  bool is_required = true;
};

/// For each array of `step`, the index of the port that it is for, or `ports.size()` if none. Two
/// arrays may get one index. `role` is "input" or "output".
///
/// A key is the model's own name before it is a position, so `input_1` is the input of that name
/// wherever it comes. Only where that leaves keys in conflict, and all are positions, are they
/// taken as such. Positions may leave out the ports that are not required, and a lone array suits a
/// lone port whatever it is called.
std::vector<size_t> match_keys(const StepData& step, const std::vector<KeyedPort>& ports,
                               std::string_view role);

/// The same for outputs, which are all required.
std::vector<size_t> match_outputs(const StepData& step, const std::vector<std::string>& names);

}  // namespace aneroid
