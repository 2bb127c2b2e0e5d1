#include "compress/tape.h"

#include <algorithm>

#include "compress/derivatives.h"
#include "rewrite/stored_weight.h"
#include "support/error.h"
#include "verdict/measures.h"

namespace aneroid::compress {
namespace {

double sampled_mean_square(const Tensor& tensor) {
  constexpr int64_t kSamples = 4096;
  const Tensor values = tensor.as(DType::F32);
  double squares = 0;
  double count = 0;
  // Odd, so that the sample does not keep to a few columns.
  for (int64_t i = 0; i < values.count(); i += (values.count() / kSamples) | 1) {
    const double value = values.data<float>()[i];
    squares += is_ordinary(value) ? value * value : 0;
    ++count;
  }
  return squares / std::max(count, 1.0);
}

}  // namespace

Tape::Tape(const Function& function, const std::vector<ValueId>& sources, Spill& spill)
    : function_(function), uses_(function), spill_(spill), entries_(function.values.size()) {
  const auto is_real = [&](ValueId id) {
    return function[id].type.is_tensor() && is_float(function[id].type.dtype);
  };
  std::ranges::for_each(sources, [&](ValueId id) { entry(id).is_active = true; });
  std::ranges::for_each(function.body.outputs, [&](ValueId id) { entry(id).is_needed = true; });
  for (const Op& op : function.body.ops) {
    bool is_active = false;
    for_each_operand(op, [&](ValueId id) { is_active |= entry(id).is_active; });
    if (!is_active) {
      continue;
    }
    std::ranges::for_each(op.outputs, [&](ValueId id) { entry(id).is_active |= is_real(id); });
    const bool reads_floats = derivative_reads_operands(op, uses_);
    for_each_operand(op, [&](ValueId id) { entry(id).is_needed |= reads_floats || !is_real(id); });
  }
}

void Tape::record(ValueId id, const Tensor& value) {
  Entry& own = entry(id);
  own.is_recorded = true;
  own.shape = value.shape();
  own.mean_square = is_float(value.dtype()) ? sampled_mean_square(value) : 0;
  if (own.is_needed && value.dtype() != DType::String) {
    own.value = spill_.keep(value);
  }
}

const Shape& Tape::shape(ValueId id) const {
  return entry(id).is_recorded ? entry(id).shape : function_[id].type.shape;
}

Tensor Tape::value(ValueId id) const {
  if (const Tensor* plain = function_.constant(id)) {
    return *plain;
  }
  if (const std::optional<StoredWeight> stored = StoredWeight::find(function_, uses_, id)) {
    return stored->decoded();
  }
  require(entry(id).value.has_value(), "`{}` was not kept", function_[id].name);
  return *entry(id).value;
}

}  // namespace aneroid::compress
