#include "runtime/twins/twin.h"

#include <map>

#include "runtime/storage.h"

namespace aneroid::twins {

Twin twin_for(const Site& site) {
  static const std::map<std::string_view, Twin (*)(const Site&)> makers = {
      {"conv", conv},
      {"linear", linear},
      {"matmul", matmul},
  };
  const OpCall& call = site.call;
  const auto maker = makers.find(call.op.type);
  if (maker == makers.end()) {
    return nullptr;
  }
  for (const Operand& operand : call.operands) {
    if (operand.type.is_tensor() && element_count(operand.type.shape) == 0) {
      return nullptr;
    }
  }
  return element_count(call.results[0].shape) > 0 ? maker->second(site) : nullptr;
}

bool is_weight(const Op& op, std::string_view parameter) {
  return parameter == "weight" || (op.type == "matmul" && parameter == "y") ||
         (op.type == "gather" && parameter == "x");
}

bool is_single(const OpCall& call, std::string_view parameter) {
  return storage_dtype(call.type(parameter).dtype) == DType::F32;
}

const float* floats(const OpCall& call, std::string_view parameter) {
  return call.has(parameter) ? call.tensor(parameter).data<float>() : nullptr;
}

}  // namespace aneroid::twins
