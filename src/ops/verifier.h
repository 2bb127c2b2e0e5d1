#pragma once

#include <string>
#include <vector>

#include "ops/registry.h"

namespace aneroid {

/// Something about an op that Core ML would refuse, or that Aneroid cannot judge.
struct Problem {
  enum class Kind : uint8_t {
    UnknownOp,     ///< Aneroid does not know the op, so it is unchecked.
    BadArguments,  ///< A parameter is missing or unknown, or the arguments do not fit together.
    WrongType,     ///< A result is declared with another type than its arguments give.
    TooNew,        ///< The op or a parameter came after the function's opset.
  };

  Kind kind = Kind::BadArguments;
  /// Points into the function that was verified.
  const Op* op = nullptr;
  /// The cause. It does not name the op.
  std::string message;
};

/// The problems of every op, at any depth and in order. Reads no bulk weight data.
std::vector<Problem> verify(const Function& function);

/// The result types of `op`, whose arguments are values of `function`. Its outputs need not exist
/// yet. Throws NotKnown if a rank depends on a run, and an Error if the op is unknown or its
/// arguments are bad.
Types infer_types(const Function& function, const Op& op);

/// The results of `op`, whose arguments are all plain constants, in their inferred types.
/// Throws NotKnown if they are not, or if the op needs a session: control flow and state.
Results evaluate_constant(const Function& function, const Op& op);

}  // namespace aneroid
