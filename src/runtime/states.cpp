#include "runtime/states.h"

#include <algorithm>

#include "runtime/storage.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid {

StateStore::StateStore(const Function& function) : function_(function) {
  for (const ValueId id : function.inputs) {
    if (function[id].type.kind == Type::Kind::State) {
      require(function[id].type.is_static(), "the state `{}` has no fixed shape",
              function[id].name);
      ids_.push_back(id);
    }
  }
  std::ranges::sort(ids_);
}

ValueId StateStore::named(std::string_view name) const {
  const auto name_of_state = [&](ValueId id) { return function_[id].name; };
  const auto found = std::ranges::find(ids_, name, name_of_state);
  if (found == ids_.end()) {
    fail("there is no state `{}`; the model has {}", name,
         ids_.empty() ? "none" : join(ids_, ", ", name_of_state));
  }
  return *found;
}

Tensor& StateStore::operator[](ValueId id) {
  while (values_.size() < ids_.size()) {
    const Type& type = function_[ids_[values_.size()]].type;
    values_.push_back(Tensor::zeros(storage_dtype(type.dtype), type.shape));
  }
  const auto found = std::ranges::lower_bound(ids_, id);
  require(found != ids_.end() && *found == id, "`{}` is not one of the function's states",
          function_[id].name);
  return values_[found - ids_.begin()];
}

void StateStore::write(ValueId id, Tensor value) {
  const Value& state = function_[id];
  if (value.shape() != state.type.shape) {
    fail("the state `{}` has the shape {}, not {}", state.name, to_string(state.type.shape),
         to_string(value.shape()));
  }
  (*this)[id] = std::move(value);
}

void StateStore::detach() {
  for (Tensor& value : values_) {
    if (!value.is_writable()) {
      value = value.clone();
    }
  }
}

}  // namespace aneroid
