#pragma once

#include "lower/aten_call.h"

namespace aneroid::lower {

/// A name for each axis. Axes of one name are multiplied in step.
using Labels = Ints;

struct Labelled {
  Var value;
  Labels labels;
};

/// Multiplies the terms and sums over every label that `kept` lacks, by matrix products.
Var contract(std::vector<Labelled> terms, const Labels& kept);

/// The same from an equation in NumPy's notation.
Var einsum(std::string_view equation, const Vars& operands);

}  // namespace aneroid::lower
