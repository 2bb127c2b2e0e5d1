#include "formats/write.h"

#include <algorithm>
#include <set>

#include "formats/coreml/package.h"
#include "formats/executorch/pte.h"
#include "ir/call_index.h"
#include "ir/core_ml_facts.h"
#include "ir/feature_index.h"
#include "ops/defaults.h"
#include "ops/verifier.h"

namespace aneroid {
namespace {

void check_values(const Function& function) {
  std::set<std::string_view> names;
  const auto check = [&](ValueId id, bool is_computed) {
    const Value& value = function[id];
    require(names.insert(value.name).second, "two values are called `{}`", value.name);
    const DType dtype = value.type.dtype;
    if (is_computed && (value.type.rank() > kMaxCoreMlRank || dtype == DType::I64 ||
                        dtype == DType::F64 || dtype == DType::BF16)) {
      fail("`{}` is {}, which Core ML does not take", value.name, to_string(value.type));
    }
  };
  for (const ValueId id : function.inputs) {
    check(id, true);
  }
  for (const Op& op : function.body.ops) {
    for (const ValueId id : op.outputs) {
      check(id, !op.is_constant());
    }
  }
  for (const Problem& problem : verify(function)) {
    require(problem.kind == Problem::Kind::UnknownOp, "{} `{}`: {}", problem.op->type,
            function.name_of(*problem.op), problem.message);
  }
}

void check_described(const Function& function, ValueId id, const FeatureIndex& features) {
  const Value& value = function[id];
  const Feature* feature = features.find(value.name);
  require(feature != nullptr, "the description lacks `{}`", value.name);
  if (feature->kind == Feature::Kind::Array && value.type.is_static() && !feature->shape.empty() &&
      element_count(feature->shape) != element_count(value.type.shape)) {
    fail("`{}` is {}, but is described as {}", value.name, to_string(value.type),
         to_string(feature->shape));
  }
}

void check_signature(const Function& function) {
  const Signature& signature = function.signature;
  require(function.inputs.size() == signature.inputs.size() + signature.states.size(),
          "the description has other inputs than the function");
  const FeatureIndex inputs(signature.inputs);
  const FeatureIndex states(signature.states);
  const FeatureIndex outputs(signature.outputs);
  for (const ValueId id : function.inputs) {
    check_described(function, id, function[id].type.kind == Type::Kind::State ? states : inputs);
  }
  for (const ValueId id : function.body.outputs) {
    check_described(function, id, outputs);
  }
}

void check_calls(const Model& model, const CallIndex& calls, const FunctionSite& site) {
  const Signature& signature = function_at(model, site).signature;
  for (const CallSite& call : calls.calls_of(site)) {
    const Method& method = model.host->methods[call.method];
    const Binding& binding = model.host->payloads[site.program].binding(method.name);
    require(binding.inputs.size() + binding.outputs.size() ==
                method.instructions[call.instruction].arguments.size(),
            "the method `{}` passes it the wrong number of arguments", method.name);
    for (const auto& [names, features] :
         {std::pair{&binding.inputs, &signature.inputs}, {&binding.outputs, &signature.outputs}}) {
      const FeatureIndex index(*features);
      for (const std::string& name : *names) {
        require(index.find(name) != nullptr, "the method `{}` binds `{}`, which it lacks",
                method.name, name);
      }
    }
  }
}

}  // namespace

uint64_t written_bytes(const Model& model) {
  if (model.host) {
    return executorch::write_pte(model).size();
  }
  uint64_t bytes = 0;
  for (const auto& [name, content] : coreml::write_package(model.programs.at(0))) {
    bytes += content.size();
  }
  return bytes;
}

void check_writable(const Model& model) {
  const CallIndex calls(model);
  for (const FunctionSite& site : function_sites(model)) {
    if (!model.host || model.host->payloads[site.program].original.empty()) {
      with_context(fmt::format("the function `{}`", site.name), [&] {
        check_values(function_at(model, site));
        check_signature(function_at(model, site));
        check_calls(model, calls, site);
      });
    }
  }
}

void check_compiled(const Model& model) {
  for (const FunctionSite& site : function_sites(model)) {
    const Function& function = function_at(model, site);
    require(!function.inputs.empty() || function.opset() >= Opset::Ios18,
            "it takes no input, which Core ML allows only from iOS 18");
    for_each_op(function.body, [&](const Op& op) {
      for (const auto& [parameter, value] : left_out_defaults(function, op)) {
        fail("{} `{}` leaves out `{}`", op.type, function.name_of(op), parameter);
      }
    });
  }
}

void write_model(const Model& model, const Path& path) {
  if (model.host) {
    write_file(path, executorch::write_pte(model));
  } else {
    write_folder(path, coreml::write_package(model.programs.at(0)));
  }
}

}  // namespace aneroid
