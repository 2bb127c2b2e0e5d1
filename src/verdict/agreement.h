#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "host/runner.h"
#include "verdict/measures.h"

namespace aneroid {

enum class Verdict : uint8_t { Agrees, Disagrees, NotJudged };

/// "agrees", "disagrees" or "not-judged".
std::string_view name_of(Verdict verdict);

/// The largest difference that the user allows, as a share of the largest expected magnitude.
/// Integers must then be equal. Without one, each output is judged by the measures that suit it.
using Tolerance = std::optional<double>;

/// How the picks of rankings and comparisons differ from the reference's.
struct Overruled {
  /// The picks that are not the same in their place, and those of them that are another item.
  int64_t moved = 0;
  int64_t swapped = 0;
  /// All picks, whether they differ or not.
  int64_t picks = 0;

  Overruled& operator+=(const Overruled& other);
};

/// How one output of one step compares with what was expected.
struct Agreement {
  int step = 0;
  int output = 0;
  /// The largest difference over the largest finite expected magnitude. Infinite where shapes or
  /// kinds differ, or infinities and NaN are not in the same places.
  double error = 0;
  /// How it differs, as a clause; empty if it does not.
  std::string mismatch;
  /// Why the comparison proves nothing, as a clause; empty if it proves something.
  std::string unjudged;
  Measures measures;
  bool is_mostly_nan = false;
  /// The choices of its step that were replaced by the reference's, to compare it (steering.h).
  Overruled overruled;

  bool holds() const { return mismatch.empty(); }
  /// Turns a mismatch into an output that was not judged, for this reason.
  void excuse(std::string_view reason);
};

using Agreements = std::vector<Agreement>;

/// Whether none disagrees.
bool all_hold(const Agreements& agreements);
/// Not judged if there are none.
Verdict verdict_of(const Agreements& agreements);
double largest_error(const Agreements& agreements);
/// The sum of `overruled` over the steps.
Overruled all_overruled(const Agreements& agreements);

/// The steps of each output.
std::map<int, Agreements> by_output(const Agreements& agreements);

/// The measures of all of them as one: the mean noise and KL, and the worst of the rest.
Measures pooled(const Agreements& agreements);

/// Throws an Error unless `tolerance` is a number from 0 up.
void require_tolerance(const Tolerance& tolerance);

/// What a verdict runs a model in, unless the user says. Their own tolerance bounds the rounding
/// that the file declares, and so leaves the engine's tables out.
Numerics verdict_numerics(const Tolerance& tolerance);

}  // namespace aneroid
