#include "formats/write.h"

#include <algorithm>
#include <set>

#include "formats/coreml/package.h"
#include "formats/executorch/pte.h"
#include "ops/verifier.h"

namespace aneroid {
namespace {

constexpr int kMaxCoreMlRank = 5;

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

void check_described(const Function& function, ValueId id, const std::vector<Feature>& features) {
  const Value& value = function[id];
  const Feature* feature = find_feature(features, value.name);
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
  for (const ValueId id : function.inputs) {
    check_described(
        function, id,
        function[id].type.kind == Type::Kind::State ? signature.states : signature.inputs);
  }
  for (const ValueId id : function.body.outputs) {
    check_described(function, id, signature.outputs);
  }
}

void check_calls(const Model& model, const FunctionSite& site) {
  const Signature& signature = function_at(model, site).signature;
  for (const CallSite& call : call_sites(model, site)) {
    const Method& method = model.host->methods[call.method];
    const Binding& binding = model.host->payloads[site.program].binding(method.name);
    require(binding.inputs.size() + binding.outputs.size() ==
                method.instructions[call.instruction].arguments.size(),
            "the method `{}` passes it the wrong number of arguments", method.name);
    for (const auto& [names, features] :
         {std::pair{&binding.inputs, &signature.inputs}, {&binding.outputs, &signature.outputs}}) {
      for (const std::string& name : *names) {
        require(find_feature(*features, name) != nullptr,
                "the method `{}` binds `{}`, which it lacks", method.name, name);
      }
    }
  }
}

}  // namespace

void check_writable(const Model& model) {
  for (const FunctionSite& site : function_sites(model)) {
    if (!model.host || model.host->payloads[site.program].original.empty()) {
      with_context(fmt::format("the function `{}`", site.name), [&] {
        check_values(function_at(model, site));
        check_signature(function_at(model, site));
        check_calls(model, site);
      });
    }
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
