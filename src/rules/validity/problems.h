#pragma once

#include "ops/verifier.h"
#include "rules/subject.h"

namespace aneroid {

/// Reports the verifier's problems of `kind`, one finding for each type of op.
void report_problems(Subject& subject, Problem::Kind kind);

}  // namespace aneroid
