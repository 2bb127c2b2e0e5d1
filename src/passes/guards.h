#pragma once

#include <set>

#include "ir/function.h"

namespace aneroid::passes {

/// The ops that need fp32 for a guard to do its work, whatever the example inputs were:
/// - a tiny floor or epsilon, or a bound just off a whole number, on the way to a `log` or a
///   division that would show how fp16 had moved it;
/// - a test for NaN, which the Neural Engine is reported to fail (rule nan-test).
std::set<const Op*> guarded_ops(const Function& function, const UseDef& uses);

}  // namespace aneroid::passes
