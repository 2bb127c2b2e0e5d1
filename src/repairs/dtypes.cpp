// Gives a function the host's float dtypes at its boundary. The delegate converts element by
// element; a cast inside Core ML is vectorised.
#include <algorithm>

#include "repairs/boundary.h"

namespace aneroid::repairs {
namespace {

/// The dtype that every call has for `id`, if that is another float that the function can take.
std::optional<DType> wanted_dtype(const Patient& patient, ValueId id) {
  const Boundary boundary(patient);
  const Type& type = patient.function()[id].type;
  if (!type.is_tensor() || !is_float(type.dtype) || !boundary.is_plainly_bound(id)) {
    return std::nullopt;
  }
  const DType other = type.dtype == DType::F16 ? DType::F32 : DType::F16;
  const bool is_wanted = std::ranges::all_of(
      boundary.host_tensors(id), [&](const HostTensor& tensor) { return tensor.dtype() == other; });
  return is_wanted && patient.function().opset() >= Opset::Ios16 ? std::optional(other)
                                                                 : std::nullopt;
}

std::vector<int> unchanged(CallEdit& /*call*/, int old) {
  return {old};
}

void retype_input(const Patient& patient, ValueId id, DType dtype) {
  Function& function = patient.edit();
  Builder builder(function);
  const Value old = function[id];
  const Var input =
      builder.input(fmt::format("{}_{}", old.name, name_of(dtype)), {dtype, old.type.shape});
  substitute(function.body, {{id, cast(input, old.type.dtype).id()}});
  const std::vector<Op> casts = builder.take_ops();
  function.body.ops.insert(function.body.ops.begin(), casts.begin(), casts.end());
  Boundary(patient).replace_input(id, {input.id()}, unchanged);
}

std::string apply(const Patient& patient) {
  Function& function = patient.edit();
  int count = 0;
  for (const ValueId id : std::vector(function.inputs)) {
    if (const auto dtype = wanted_dtype(patient, id);
        dtype && std::ranges::count(function.body.outputs, id) == 0) {
      retype_input(patient, id, *dtype);
      ++count;
    }
  }
  for (const ValueId id : std::vector(function.body.outputs)) {
    if (const auto dtype = wanted_dtype(patient, id)) {
      Builder builder(function);
      builder.set_origin({function[id].name});
      const Var output = cast(builder[id], *dtype);
      append_ops(builder);
      Boundary(patient).replace_output(id, {output.id()}, unchanged);
      ++count;
    }
  }
  return count == 0
             ? ""
             : fmt::format("moved the conversion of {} into Core ML", counted(count, "argument"));
}

}  // namespace

Repair match_host_dtypes() {
  return {.rule = "boundary-conversion",
          .purpose = Repair::Purpose::Speed,
          .apply = apply,
          .moves_boundary = true};
}

}  // namespace aneroid::repairs
