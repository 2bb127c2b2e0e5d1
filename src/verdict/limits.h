#pragma once

#include <cmath>
#include <string>

#include "ir/model.h"
#include "verdict/measures.h"

namespace aneroid {

/// How far an output may be from the right one. benchmarks/planted_faults.py tries them.
struct Limits {
  double noise;
  /// The same for logits and probabilities, whose choices are measured too.
  double logit_noise;
  double worst;
  double kl;
  /// How near two scores must be to tie, as a share of a typical one.
  double tie;
  /// The share of values that may jump, beside the ties.
  double jumps;
  /// As in MeasureOptions.
  double slack;
};

/// Within these, an output needs no explaining.
constexpr Limits kCloseLimits{0.004, 0.004, 0.04, 1e-4, 1e-5, 0, kLastBit};
/// What fp16 and the engine's tables may cost. Past the close limits, they must be the cause.
constexpr Limits kRoundingLimits{0.03, 0.06, 4.0, 0.02, 0.05, 0.01, 0x1p-7};
/// What compression may cost. A good language model of 5 bits has a KL of 0.1.
constexpr Limits kCompressionLimits{0.25, 0.5, INFINITY, 0.25, 0.75, 0.05, 0x1p-7};

/// The first limit that `measures` passes, as a clause; empty if there is none.
std::string breach_of(const Measures& measures, const Limits& limits);

/// Whether it is within the close limits, and nothing jumped.
bool is_close(const Measures& measures);

/// Such as "signal to noise 48 dB, cosine 0.99999, KL 0.0003, same top choice in 64 of 64".
std::string describe(const Measures& measures);

/// A number with about two digits, and no exponent.
std::string plain_number(double value);

/// Whether `model` quantises its activations, or compresses its weights otherwise than `reference`,
/// which may be null.
bool is_compressed_beside(const Model& model, const Model* reference);

}  // namespace aneroid
