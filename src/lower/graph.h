#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "lower/aliasing.h"
#include "lower/size_names.h"

namespace aneroid::lower {

/// What a name in a graph stands for.
struct Bound {
  /// For a tensor, its `value` is stale; `alias` has the current one.
  Arg arg;
  std::shared_ptr<Alias> alias;
  /// Why it has no value; empty if it has one.
  std::string absence;

  static Bound tensor(Var value, DType dtype) {
    return {Arg::of_tensor(value, dtype), std::make_shared<Alias>(value)};
  }
  /// Throws an Error if it has no value.
  Arg current() const;
};

/// What lowering a program has learned, over all its nested graphs.
struct LoweringLog {
  SizeNames sizes;
  /// A line for each node that cannot be lowered.
  std::vector<std::string> failures;
  /// The value of each node of the outermost graph, in order.
  std::vector<std::pair<std::string, ValueId>> nodes;
};

/// Lowers the nodes of `graph` on `inputs`, and returns its outputs. A node that fails is logged,
/// and a placeholder stands for its result, so that one pass finds every such node.
std::vector<Bound> lower_graph(Builder& builder, const torch::FxGraph& graph,
                               const std::vector<Bound>& inputs, LoweringLog& log);

}  // namespace aneroid::lower
