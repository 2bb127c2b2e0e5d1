#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "host/editor.h"
#include "repairs/catalogue.h"

namespace aneroid::repairs {

/// One call of the function, while its arguments are changed.
struct CallEdit {
  MethodEditor method;
  /// What the host is to do around the call.
  std::vector<Instruction> before;
  std::vector<Instruction> after;
};

/// Changes a function's inputs and outputs together with its description, its payload's bindings
/// and every call of it.
class Boundary {
 public:
  /// Gives the host's values for the new arguments, from its value for the old one, or from -1.
  using Rebind = std::function<std::vector<int>(CallEdit&, int)>;

  explicit Boundary(const Patient& patient) : model_(patient.model), site_(patient.site()) {}

  /// Whether a host calls the function, always with arguments that match it.
  bool is_movable() const;
  /// Whether every call binds `value` to a contiguous tensor of its own, fixed shape.
  bool is_plainly_bound(ValueId value) const;
  /// The host's tensor for `value` in each call.
  std::vector<HostTensor> host_tensors(ValueId value) const;

  /// Puts `fresh`, which the function already has as inputs, in the place of `old`, or last.
  void replace_input(std::optional<ValueId> old, const std::vector<ValueId>& fresh,
                     const Rebind& rebind);
  /// Returns `fresh` in the place of `old`, or last.
  void replace_output(std::optional<ValueId> old, const std::vector<ValueId>& fresh,
                      const Rebind& rebind);

  /// If the output is a concatenation, returns its pieces instead and has the host join them.
  bool unjoin_output(ValueId output);

 private:
  void replace(bool is_input, std::optional<ValueId> old, const std::vector<ValueId>& fresh,
               const Rebind& rebind);

  Model& model_;
  FunctionSite site_;
};

/// Appends the ops that `builder` has made to its function.
void append_ops(Builder& builder);

std::vector<ValueId> ids_of(const Vars& values);

}  // namespace aneroid::repairs
