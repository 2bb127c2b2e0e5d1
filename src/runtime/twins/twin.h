#pragma once

#include <functional>

#include "ops/call.h"
#include "runtime/constants.h"
#include "support/thread_pool.h"

// Fast twins of the reference evaluations, for the cases that matter in real models.
namespace aneroid::twins {

/// An op whose shapes and constant arguments are settled.
struct Site {
  const OpCall& call;
  Constants& constants;
  ThreadPool& pool;
  /// Whether the result is to be rounded to fp16.
  bool rounds;
};

/// Computes the one result of a call, as a session stores it. Good until a shape changes.
using Twin = std::function<Tensor(const OpCall&)>;

/// The fast form of the op; null if there is none for this case.
Twin twin_for(const Site& site);

/// Whether a constant given for `parameter` is a weight, which is to stay in its stored width.
bool is_weight(const Op& op, std::string_view parameter);

Twin conv(const Site& site);
Twin linear(const Site& site);
Twin matmul(const Site& site);

/// Whether the parameter is held as fp32.
bool is_single(const OpCall& call, std::string_view parameter);
/// The elements of a parameter that is held as fp32; null if it is left out.
const float* floats(const OpCall& call, std::string_view parameter);

}  // namespace aneroid::twins
