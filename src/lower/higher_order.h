#pragma once

#include "lower/graph.h"

namespace aneroid::lower {

/// A call of an op that takes graphs.
struct WrapperCall {
  Builder& builder;
  LoweringLog& log;
  std::string op;
  std::vector<const torch::FxGraph*> graphs;
  /// Its other arguments in order, each as a list.
  std::vector<std::vector<Bound>> operands;
  /// The first of those that comes after the graphs.
  size_t first_operand = 0;
};

/// Inlines the graphs. Both branches of a `cond` are computed, and loops are unrolled,
/// since MIL's control flow keeps a program off the Neural Engine.
std::vector<Bound> lower_higher_order(const WrapperCall& call);

}  // namespace aneroid::lower
