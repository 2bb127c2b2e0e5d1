#include "runtime/twins/twin.h"

#include <algorithm>
#include <map>

#include "runtime/storage.h"

namespace aneroid::twins {
namespace {

using Makers = std::map<std::string_view, Maker>;

Makers collect_makers() {
  Makers makers;
  for (const auto family : {attention_twins, elementwise_twins, layout_twins, product_twins,
                            recurrent_twins, row_twins, sampling_twins, window_twins}) {
    for (const Maker& maker : family()) {
      makers[maker.op] = maker;
    }
  }
  return makers;
}

const Makers& all_makers() {
  static const Makers makers = collect_makers();
  return makers;
}

bool is_filled(const Type& type) {
  return type.is_tensor() && type.is_static() && element_count(type.shape) > 0;
}

}  // namespace

Strided Inputs::operator()(std::string_view parameter, int index) const {
  const Operand& operand = call.operand(parameter, index);
  const Strided* value = strided[&operand - call.operands.data()];
  return value != nullptr ? *value : Strided(operand.tensor->as(DType::F32));
}

Tensor Inputs::dense(std::string_view parameter) const {
  if (!call.has(parameter)) {
    return {};
  }
  const Tensor* value = call.operand(parameter).tensor;
  return value != nullptr ? value->as(DType::F32) : aneroid::dense(pool, (*this)(parameter));
}

Twin twin_for(const Site& site) {
  const Makers& makers = all_makers();
  const OpCall& call = site.call;
  const auto maker = makers.find(call.op.type);
  if (maker == makers.end() || (call.results.size() != 1 && !maker->second.has_several_results) ||
      !is_filled(call.results[0]) || storage_dtype(call.results[0].dtype) != DType::F32 ||
      !std::ranges::all_of(call.operands, is_filled, &Operand::type)) {
    return {};
  }
  try {
    return maker->second.make(site);
  } catch (const NotKnown&) {
    return {};
  }
}

bool has_twin(std::string_view type) {
  return all_makers().contains(type);
}

bool is_weight(const Op& op, std::string_view parameter) {
  return parameter == "weight" || (op.type == "matmul" && parameter == "y") ||
         (op.type == "gather" && parameter == "x");
}

bool are_single(const OpCall& call, std::initializer_list<std::string_view> parameters) {
  return std::ranges::all_of(parameters, [&](std::string_view parameter) {
    return !call.has(parameter) || storage_dtype(call.type(parameter).dtype) == DType::F32;
  });
}

}  // namespace aneroid::twins
