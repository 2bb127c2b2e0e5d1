#pragma once

// What the file of each rule includes.

#include "rules/sources.h"
#include "rules/subject.h"

/// Every rule, in the order of the manual. Each is a function in a file of the same name.
#define ANEROID_RULES(RULE) \
  RULE(output_mismatch)     \
  RULE(input_mismatch)      \
  RULE(repeated_output)     \
  RULE(delegate_argument)   \
  RULE(wrong_type)          \
  RULE(bad_arguments)       \
  RULE(op_too_new)          \
  RULE(rank_limit)          \
  RULE(unknown_op)          \
  RULE(diagonal_as_mask)    \
  RULE(narrow_state)        \
  RULE(stacked_cache)       \
  RULE(weights_size)        \
  RULE(extent_limit)        \
  RULE(runtime_slice)       \
  RULE(block_scales)

namespace aneroid::rules {

#define ANEROID_DECLARE_RULE(name) Rule name();
ANEROID_RULES(ANEROID_DECLARE_RULE)
#undef ANEROID_DECLARE_RULE

}  // namespace aneroid::rules
