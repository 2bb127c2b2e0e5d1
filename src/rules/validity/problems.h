#pragma once

#include "ops/verifier.h"
#include "rules/subject.h"

namespace aneroid {

/// Whether `op` takes a constant whose data is not as long as its type says.
bool has_damaged_constant(const Function& function, const Op& op);

/// Reports the verifier's problems of `kind`, one finding for each type of op. Passes over ops with
/// a damaged constant, whose declared type cannot be trusted.
void report_problems(Subject& subject, Problem::Kind kind);

}  // namespace aneroid
