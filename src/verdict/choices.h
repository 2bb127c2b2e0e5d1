#pragma once

#include "verdict/measures.h"

// The measures of logits and probabilities, whose rows have `row` values each.
namespace aneroid {

bool are_probabilities(Values values, int64_t row);

/// Nothing unless the expected rows favour some choices, at a spread that logits have.
std::optional<Choices> measure_choices(Values given, Values expected, int64_t row,
                                       bool is_probability);

/// The noise in the logits behind probabilities, which one large probability cannot hide.
double logit_noise(Values given, Values expected);

}  // namespace aneroid
