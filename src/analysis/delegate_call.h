#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/model.h"

namespace aneroid {

/// One argument of a delegate call, on both sides of the boundary.
struct BoundArgument {
  /// Its name in Core ML.
  std::string name;
  /// The function's input or result of that name, if it has one.
  std::optional<ValueId> value;
  /// Its index in Method::values.
  int host = 0;
};

/// A call of a Core ML function, with its arguments bound as Apple's delegate binds them: by
/// position, to names from which repeats have been dropped.
struct DelegateCall {
  CallSite site;
  const Method* method = nullptr;
  /// How many arguments the method passes, and how many distinct names the payload has for them.
  size_t arguments = 0;
  size_t names = 0;
  /// Both empty if those differ, since the delegate then refuses the call.
  std::vector<BoundArgument> inputs;
  std::vector<BoundArgument> outputs;

  const HostValue& host(const BoundArgument& argument) const {
    return method->values.at(argument.host);
  }
};

/// Every call of the function at `site`; none if the model has no host.
std::vector<DelegateCall> delegate_calls(const Model& model, const FunctionSite& site);
/// The same, for a caller that knows where the calls are.
std::vector<DelegateCall> delegate_calls(const Model& model, const FunctionSite& site,
                                         const std::vector<CallSite>& sites);

}  // namespace aneroid
