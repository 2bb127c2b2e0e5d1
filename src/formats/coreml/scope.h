#pragma once

#include <optional>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/limits.h"
#include "ir/function.h"
#include "support/error.h"

namespace aneroid::coreml {

/// The names that a function being read has defined so far. They point into the file.
class Scope {
 public:
  explicit Scope(Function& function) : function_(function) {}

  /// Adds a value, to be found as `name` unless that is empty. A repeated name hides the first.
  ValueId define(std::string_view name, Value value) {
    require(std::ssize(function_.values) < kMaxValues, "it has more than {} values", kMaxValues);
    const ValueId id = function_.add_value(std::move(value));
    if (!name.empty()) {
      const auto [entry, is_new] = names_.try_emplace(name, id);
      hidden_.emplace_back(name, is_new ? std::nullopt : std::optional(entry->second));
      entry->second = id;
    }
    return id;
  }

  /// Makes room for the outermost block's values, so that a long program is not moved as it grows.
  void reserve(size_t count) {
    if (depth_ == 1) {
      // Some ops have several results, or constants in place of arguments.
      function_.values.reserve(function_.values.size() + count + count / 4);
      names_.reserve(names_.size() + count);
    }
  }

  ValueId find(std::string_view name) const {
    const auto found = names_.find(name);
    require(found != names_.end(), "`{}` is used but not defined", name);
    return found->second;
  }

  /// Starts a block; the result goes to `leave`, which forgets the block's names.
  size_t enter() {
    require(++depth_ <= kMaxNesting, "blocks nest more than {} deep", kMaxNesting);
    return hidden_.size();
  }

  void leave(size_t mark) {
    for (; depth_ > 1 && hidden_.size() > mark; hidden_.pop_back()) {
      const auto& [name, outer] = hidden_.back();
      if (outer) {
        names_[name] = *outer;
      } else {
        names_.erase(name);
      }
    }
    --depth_;
  }

 private:
  Function& function_;
  std::unordered_map<std::string_view, ValueId> names_;
  std::vector<std::pair<std::string_view, std::optional<ValueId>>> hidden_;
  int depth_ = 0;
};

/// Puts an op that was just read in its one form: maps sorted, and a `const`'s value on its output.
void normalise(Function& function, Op& op);

}  // namespace aneroid::coreml
