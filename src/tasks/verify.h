#pragma once

#include <optional>
#include <string>

#include "tasks/agreement.h"
#include "tasks/progress.h"

namespace aneroid {

struct VerifyOptions {
  /// Generated if there are none and there is a reference.
  Steps inputs;
  /// In step with the inputs. If there are none, the reference gives them.
  Steps expected;
  /// Another model that computes the same, or its PyTorch source. Must outlive the call.
  const Model* reference = nullptr;
  double tolerance = kDefaultTolerance;
  RunOptions run;
  Progress progress;
};

/// Why a model's outputs are wrong.
struct Cause {
  enum class Kind : uint8_t {
    Converter,     ///< It is wrong in fp32 too.
    Overflow,      ///< A value is too large for fp16.
    Rounding,      ///< fp16's rounding adds up, or changes a decision.
    Quantization,  ///< A layer with compressed weights is the first to differ.
    Quirk,         ///< It is right but for a reported fault of the Neural Engine.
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

struct VerifyReport {
  std::string path;
  /// The reference's path, or empty.
  std::string reference;
  double tolerance = 0;
  int steps = 0;
  bool has_generated_inputs = false;
  Agreements outputs;
  /// Why the model would fail on a device before giving outputs; empty if it would not.
  std::string fault;
  std::optional<Cause> cause;

  bool agrees() const { return fault.empty() && all_hold(outputs); }
};

/// Runs the model on this machine and compares. On a mismatch it runs again to find the cause.
VerifyReport verify(const Model& model, const VerifyOptions& options);

}  // namespace aneroid
