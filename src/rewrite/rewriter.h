#pragma once

#include <functional>
#include <optional>
#include <unordered_map>

#include "rewrite/builder.h"

namespace aneroid {

/// The values that stand for an op's results; nothing to keep the op.
using Replacement = std::optional<Vars>;

/// Offers each op of `function`, at any depth, to `replace`, whose new ops go where that op was.
/// `replace` sees the ops as they were, so a UseDef made beforehand holds until this returns. A new
/// result takes over the id and the name of the one that it replaces. Removes what is then unused.
/// Returns how many ops were replaced.
int rewrite(Function& function, const std::function<Replacement(Builder&, const Op&)>& replace);

/// Makes every op that reads a key of `substitutes` read its value instead.
void substitute(Block& block, const std::unordered_map<ValueId, ValueId>& substitutes);

/// Removes the ops that no result and no state depends on. Keeps ops that Aneroid does not know,
/// and an `identity` that is all that reads an input.
void remove_dead_ops(Function& function);

/// Builds a function anew, op by op, for a pass that changes types. It takes no nested blocks.
class FunctionCopy {
 public:
  explicit FunctionCopy(const Function& source);

  Builder& builder() { return builder_; }
  /// What stands for a value of the source.
  Var operator[](ValueId id);
  void set(ValueId id, Var value);
  /// Calls `emit` for each op but `const`, with what now stands for its arguments.
  void copy_ops(const std::function<Vars(const Op&, std::vector<Given>)>& emit);
  /// What stands for the source's results.
  Vars outputs();
  Function finish(const Vars& outputs);

 private:
  const Function& source_;
  Function function_;
  Builder builder_;
  std::unordered_map<ValueId, Var> values_;
};

}  // namespace aneroid
