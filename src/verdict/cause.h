#pragma once

#include <optional>
#include <string>

#include "host/runner.h"

namespace aneroid {

/// Why a model's outputs are wrong.
struct Cause {
  enum class Kind : uint8_t {
    Converter,     ///< It is wrong in fp32 too.
    Overflow,      ///< A value is too large for fp16.
    Rounding,      ///< fp16's rounding adds up, or changes a decision.
    Quantization,  ///< Compression may be all that sets it apart.
    Quirk,         ///< It is right but for the Neural Engine's limits, tables or faults.
  };

  /// A value, with the op that makes it and its line of PyTorch where those are known.
  struct Place {
    /// "node", "input", "buffer" or "op".
    std::string what;
    std::string name;
    std::string op;
    std::optional<SourceLine> source;
  };

  Kind kind = Kind::Converter;
  int step = 0;
  /// The first value to go wrong, in the reference's terms and in the model's own.
  std::optional<Place> in_reference;
  std::optional<Place> in_model;
  /// How far off the model's value is, relative to the largest that it should have.
  std::optional<double> error;
};

/// "converter-bug", "fp16-overflow", "rounding", "quantisation" or "neural-engine-quirk".
std::string_view name_of(Cause::Kind kind);

class Judge;

/// Runs `model` again to find why the judge refuses its `output` at `step`. An `output` of -1
/// stands for a fault at that step. `reference` may be null.
Cause find_cause(const Model& model, const RunOptions& options, const Judge& judge,
                 const Model* reference, int step, int output);

}  // namespace aneroid
