#pragma once

#include <functional>
#include <map>
#include <optional>
#include <vector>

#include "host/editor.h"
#include "ir/model.h"
#include "passes/building.h"

namespace aneroid::passes {

/// One call of the function, while its arguments are changed.
struct CallEdit {
  MethodEditor method;
  /// What the host is to do around the call.
  std::vector<Instruction> before;
  std::vector<Instruction> after;
};

/// The host's tensors for a function's inputs and outputs, as they were when this was made.
class BoundTensors {
 public:
  BoundTensors(const Model& model, const FunctionSite& site);

  /// The host's tensor for `value` in each call.
  std::vector<HostTensor> of(ValueId value) const;
  /// Whether every call binds `value` to a contiguous tensor of its own, fixed shape.
  bool is_plain(ValueId value) const;

 private:
  const Function& function_;
  size_t calls_ = 0;
  std::map<ValueId, std::vector<HostTensor>> tensors_;
};

/// Changes a function's inputs and outputs together with its description, its payload's bindings
/// and every call of it.
class Boundary {
 public:
  /// Gives the host's values for the new arguments, from its value for the old one, or from -1.
  using Rebind = std::function<std::vector<int>(CallEdit&, int)>;

  /// Puts `fresh` in the place of `old`, or last. Fresh inputs are already the function's.
  struct Change {
    enum class Side : uint8_t { Input, Output };

    Side side = Side::Input;
    std::optional<ValueId> old;
    std::vector<ValueId> fresh;
    Rebind rebind;
  };

  Boundary(Model& model, FunctionSite site) : model_(model), site_(std::move(site)) {}

  /// Whether a host calls the function, always with arguments that match it.
  bool is_movable() const;

  /// Makes the changes, in order. Costs as much for one as for all, so gather them.
  void change(const std::vector<Change>& changes);

  /// If the output is a concatenation, returns its pieces instead and has the host join them.
  bool unjoin_output(ValueId output);

 private:
  Binding& binding_of(CallSite site);
  void change_call(CallSite site, const std::vector<Change>& changes);

  Model& model_;
  FunctionSite site_;
};

/// Appends the ops that `builder` has made to its function.
void append_ops(Builder& builder);

std::vector<ValueId> ids_of(const Vars& values);

}  // namespace aneroid::passes
