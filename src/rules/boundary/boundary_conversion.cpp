#include <algorithm>
#include <set>
#include <unordered_map>

#include "ane/method_forecast.h"
#include "passes/boundary.h"
#include "rules/catalogue.h"
#include "rules/placement/detour.h"
#include "rules/repair.h"

namespace aneroid::rules {
namespace {

void check_boundary_conversion(Subject& subject) {
  if (subject.calls.empty()) {
    return;
  }
  const DelegateCall& call = subject.calls[0];
  const double ms =
      conversion_ms(*call.method, call.site.instruction, subject.function, *subject.target.chip);
  if (is_real_cost(subject, ms)) {
    subject
        .report({}, fmt::format("Method `{}` passes or receives tensors in other dtypes than the "
                                "program's. Forecast: about {} of copying per call.",
                                call.method->name, format_ms(ms)))
        .cost_ms = ms;
  }
}

/// The dtype that every call has for `id`, if that is another float that the function can take.
std::optional<DType> wanted_dtype(const Function& function, const BoundTensors& bound, ValueId id) {
  const Type& type = function[id].type;
  if (!type.is_tensor() || !is_float(type.dtype) || !bound.is_plain(id)) {
    return std::nullopt;
  }
  const DType other = type.dtype == DType::F16 ? DType::F32 : DType::F16;
  const bool is_wanted = std::ranges::all_of(
      bound.of(id), [&](const HostTensor& tensor) { return tensor.dtype() == other; });
  return is_wanted && function.opset() >= Opset::Ios16 ? std::optional(other) : std::nullopt;
}

std::vector<int> unchanged(CallEdit& /*call*/, int old) {
  return {old};
}

void retype_inputs(Function& function, const BoundTensors& bound,
                   std::vector<Boundary::Change>& changes) {
  const std::set<ValueId> returned(function.body.outputs.begin(), function.body.outputs.end());
  Builder builder(function);
  std::unordered_map<ValueId, ValueId> converted;
  for (const ValueId id : std::vector(function.inputs)) {
    if (const auto dtype = wanted_dtype(function, bound, id); dtype && !returned.contains(id)) {
      // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): new values move the old.
      const Value old = function[id];
      const Var input =
          builder.input(fmt::format("{}_{}", old.name, name_of(*dtype)), {*dtype, old.type.shape});
      converted[id] = cast(input, old.type.dtype).id();
      changes.push_back({Boundary::Change::Side::Input, id, {input.id()}, unchanged});
    }
  }
  substitute(function.body, converted);
  const std::vector<Op> casts = builder.take_ops();
  function.body.ops.insert(function.body.ops.begin(), casts.begin(), casts.end());
}

void retype_outputs(Function& function, const BoundTensors& bound,
                    std::vector<Boundary::Change>& changes) {
  Builder builder(function);
  for (const ValueId id : function.body.outputs) {
    if (const auto dtype = wanted_dtype(function, bound, id)) {
      builder.set_origin({function[id].name});
      const Var output = cast(builder[id], *dtype);
      changes.push_back({Boundary::Change::Side::Output, id, {output.id()}, unchanged});
    }
  }
  append_ops(builder);
}

std::string apply_match_host_dtypes(const RepairContext& context) {
  Function& function = context.edit();
  const BoundTensors bound(context.model, context.site());
  std::vector<Boundary::Change> changes;
  retype_inputs(function, bound, changes);
  retype_outputs(function, bound, changes);
  if (changes.empty()) {
    return "";
  }
  Boundary(context.model, context.site()).change(changes);
  return fmt::format("moved the conversion of {} into Core ML",
                     counted(std::ssize(changes), "argument"));
}

}  // namespace

Rule boundary_conversion() {
  return {
      .id = "boundary-conversion",
      .title = "The delegate converts large tensors on every call",
      .explanation =
          "The delegate hands Core ML a tensor's own memory when their dtypes agree. Otherwise it "
          "copies, for most pairs of dtypes in a loop over single elements. For caches this can "
          "be a large part of a call.",
      .remedy = "Give the method the dtypes that the program has, usually fp16.",
      .severity = Severity::Warning,
      .effect = Effect::Slow,
      .evidence = Evidence::Proved,
      .sources = {sources::kDelegate, "https://github.com/smpanaro/coreml-llm-cli"},
      .check = check_boundary_conversion,
      .repairs = {{.purpose = Repair::Purpose::Speed,
                   .stage = Repair::Stage::Dtypes,
                   .apply = apply_match_host_dtypes,
                   .moves_boundary = true}},
  };
}

}  // namespace aneroid::rules
