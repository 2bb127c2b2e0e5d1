#pragma once

#include "ir/function.h"

namespace aneroid {

/// The states of a function, as a session stores them. Each is zeros until it is first written.
class StateStore {
 public:
  explicit StateStore(const Function& function);

  /// Throws an Error that lists the states if there is none called `name`.
  ValueId named(std::string_view name) const;
  Tensor& operator[](ValueId id);
  /// Replaces a state. Throws an Error if `value` has the wrong shape.
  void write(ValueId id, Tensor value);

  /// Copies any state that shares its memory, with a caller's input for one.
  void detach();
  void reset() { values_.clear(); }
  void swap(std::vector<Tensor>& other) { values_.swap(other); }

 private:
  const Function& function_;
  std::vector<ValueId> ids_;
  std::vector<Tensor> values_;
};

}  // namespace aneroid
