#pragma once

#include <optional>
#include <string>

#include "verdict/trace.h"

namespace aneroid {

/// Where a model first parts from its reference.
struct Divergence {
  /// "node", "input" or "buffer" of a PyTorch program, or "op" or "input" of another reference.
  std::string what;
  std::string name;
  /// Such as "aten::diagonal"; empty for an input or a buffer.
  std::string op;
  std::optional<SourceLine> source;
  /// The model's own op that stands in its place, if one was found, and how far off that is.
  const Trace::Entry* counterpart = nullptr;
  double error = 0;
};

/// Converters rename, fuse and split ops, so values are paired by what they hold. The search goes
/// back from `wrong_output`, as the reference has it, through every value that the model has no
/// match for, and gives the earliest.
std::optional<Divergence> find_divergence(const Trace& model, const Model& reference,
                                          const Trace& expected, const Tensor& wrong_output,
                                          double tolerance);

/// The first value of `rounded` that is infinite or NaN where `exact` is finite; and the first that
/// is further from it than `tolerance`. Both are traces of the same model. Null if there is none.
const Trace::Entry* first_overflow(const Trace& rounded, const Trace& exact);
const Trace::Entry* first_drift(const Trace& rounded, const Trace& exact, double tolerance);

}  // namespace aneroid
