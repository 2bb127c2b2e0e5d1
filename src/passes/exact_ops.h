#pragma once

#include <set>

#include "analysis/ranges.h"
#include "lower/exported.h"

namespace aneroid::passes {

/// The ops that fp16 would spoil once their values grow, whatever the examples were: those on
/// positions, phases, counters and running sums. `ranges` may be null.
std::set<const Op*> exact_ops(const lower::LoweredProgram& program, const ObservedRanges* ranges);

}  // namespace aneroid::passes
