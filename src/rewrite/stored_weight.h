#pragma once

#include <map>
#include <optional>
#include <string>

#include "rewrite/builder.h"

namespace aneroid {

/// A weight as a file holds it: plain, or as the arguments of the one op that decodes it.
class StoredWeight {
 public:
  /// Nothing if `id` is not constant, or is compressed in a way that cannot be cut by rows.
  static std::optional<StoredWeight> find(const Function& function, const UseDef& uses, ValueId id);

  const Type& type() const { return type_; }
  /// Rows from `begin` to `end` can be taken if both are multiples of this, or the last row.
  int64_t row_step() const;
  /// Those rows, compressed as they were. Reads nothing.
  StoredWeight rows(int64_t begin, int64_t end) const;

  Var emit(Builder& builder) const;
  /// The decoded values, computed row by row as they are read.
  Tensor decoded() const;

 private:
  /// Whether the argument has an entry for each row or block of rows.
  bool varies_by_row(const std::string& name) const;
  Tensor evaluated() const;

  Type type_;
  std::string opset_name_;
  /// "const" for a plain weight, whose one argument is "val".
  std::string op_;
  std::map<std::string, Tensor> arguments_;
};

}  // namespace aneroid
