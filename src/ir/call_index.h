#pragma once

#include <map>
#include <string>
#include <vector>

#include "ir/model.h"

namespace aneroid {

/// `call_sites` for a caller that asks about many functions. A new instruction outdates what it
/// says of that method, and a new program or function all of it.
class CallIndex {
 public:
  explicit CallIndex(const Model& model);

  std::vector<CallSite> calls_of(const FunctionSite& site) const;

 private:
  const Model& model_;
  /// By program and function name.
  std::map<std::pair<int, std::string>, std::vector<CallSite>> calls_;
};

}  // namespace aneroid
