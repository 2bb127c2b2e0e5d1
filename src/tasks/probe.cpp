#include "tasks/probe.h"

#include <algorithm>
#include <map>

#include "host/samples.h"
#include "rewrite/arithmetic.h"
#include "rewrite/excerpt.h"
#include "rewrite/movement.h"
#include "tasks/interface.h"
#include "tasks/staged_output.h"
#include "verdict/judge.h"

namespace aneroid {
namespace {

/// The steps of each function that a run calls. A value that it has had before starts a new one.
void record_calls(const Model& model, const std::string& method, const Steps& steps,
                  std::map<const Function*, Steps>& calls) {
  run(model, steps,
      {.method = method, .observer = [&](const Observation& seen) {
         if (seen.function == nullptr || seen.op != nullptr) {
           return;
         }
         Steps& own = calls[seen.function];
         const auto is_same = [&](const auto& array) { return array.first == seen.name; };
         if (own.empty() || std::ranges::any_of(own.back().arrays, is_same)) {
           own.push_back({steps[0].origin});
         }
         const Type& type = (*seen.function)[seen.id].type;
         const Tensor value = seen.value.as(type.dtype).clone();
         own.back().arrays.emplace_back(seen.name, value.rank() == 0 ? value.reshaped({1}) : value);
       }});
}

}  // namespace

std::vector<ProbedFunction> probe_functions(const Model& model, const std::string& method,
                                            const Steps& inputs) {
  require_program(model);
  require(!model.programs.empty() && !model.source, "{}: it has no Core ML program", model.path);
  const Program& first = model.programs[0];
  const std::string given = model.host ? model.host->method(method).name
                                       : (first.is_ml_program() ? first.function(method).name : "");
  const int64_t bound = index_bound(model);
  std::map<const Function*, Steps> calls;
  for (const std::string& name : entry_points(model)) {
    record_calls(model, name,
                 name == given && !inputs.empty()
                     ? inputs
                     : generate_inputs(model, {name}, flexible_inputs_of(model, name), bound),
                 calls);
  }
  std::vector<ProbedFunction> functions;
  for (const FunctionSite& site : function_sites(model)) {
    functions.push_back({site, std::move(calls[&function_at(model, site)])});
  }
  return functions;
}

std::vector<std::pair<std::string, std::string>> probe_values(const Model& model,
                                                              const FunctionSite& site) {
  const Function& function = function_at(model, site);
  std::vector<std::pair<std::string, std::string>> values;
  for (const Op& op : function.body.ops) {
    for (const ValueId id : op.outputs) {
      const Type& type = function[id].type;
      if (!op.is_constant() && type.is_tensor() && type.ranked && type.dtype != DType::String) {
        values.emplace_back(op.type, function[id].name);
      }
    }
  }
  return values;
}

void write_probe(const Model& model, const FunctionSite& site,
                 const std::vector<std::string>& values, const Path& output) {
  const Program& whole = program_at(model, site);
  Function function = function_at(model, site);
  function.name = "main";
  Builder builder(function);
  for (const std::string& name : values) {
    const auto found = std::ranges::find(function.values, name, &Value::name);
    require(found != function.values.end(), "{}: it has no value `{}`", model.path, name);
    const Var value = builder[static_cast<ValueId>(found - function.values.begin())];
    const Var passed =
        expr::with_rank(expr::cast(value, passed_type(function, value.type()).dtype), 1);
    const Var copy = builder.named_copy(passed, name + "_probe");
    function.body.outputs.push_back(copy.id());
    function.signature.outputs.push_back(describe(function[copy.id()].name, copy.type()));
  }
  std::ranges::move(builder.take_ops(), std::back_inserter(function.body.ops));
  const StagedOutput staged(output, false);
  staged.write(Model{.programs = {{.specification_version = whole.specification_version,
                                   .functions = {std::move(function)},
                                   .attributes = whole.attributes}}});
  staged.commit();
}

VerifyReport judge_outputs(const Model& model, const Steps& inputs, const Steps& outputs) {
  const RunOptions options{.numerics = Numerics::Fp32};
  const Runner runner(model, options);
  std::vector<Outputs> given;
  std::ranges::transform(outputs, std::back_inserter(given),
                         [&](const StepData& step) { return runner.in_output_order(step); });
  const Judge judge({model, options, inputs, run(model, inputs, options)}, std::nullopt,
                    is_compressed_beside(model, &model));
  return {.path = model.path,
          .steps = static_cast<int>(inputs.size()),
          .outputs = judge.compare(given),
          .compared_with = "Aneroid's runtime in fp32"};
}

}  // namespace aneroid
