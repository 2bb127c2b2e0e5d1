#include "compiler/partition.h"

#include <algorithm>

#include "compiler/judged.h"
#include "formats/write.h"

namespace aneroid::compiler {

Partition compile_partition(const std::vector<Source>& sources, const CompileOptions& options) {
  const Settings settings(options, Product::Partition);
  const Judged judged =
      compile_and_judge(sources, settings, {[](const Model& model) { return model; }});
  const Model& model = judged.model;
  for (const CompiledMethod& method : judged.methods) {
    for (const Agreement& agreement : method.outputs) {
      require(agreement.holds(),
              "{}: on generated inputs, output_{} {}. If the model never meets such inputs, pass "
              "run=False to the partitioner",
              model.path, agreement.output, agreement.mismatch);
    }
  }
  for (const Method& method : model.host->methods) {
    std::vector<int> arguments = method.inputs;
    std::ranges::copy(method.outputs, std::back_inserter(arguments));
    require(method.instructions.size() == 1 && method.instructions[0].arguments == arguments,
            "{}: it has an argument that Core ML's delegate does not take as it is", model.path);
  }
  return {executorch::write_payload(model.host->payloads.at(0), model.programs.at(0)),
          judged.methods};
}

std::string compile_obstacle(const torch::ExportedProgram& program, const CompileOptions& options) {
  const Settings settings(options, Product::Forecast);
  try {
    // The other passes refuse nothing.
    lower::LoweredProgram lowered = lower::lower_program(program, settings.opset);
    passes::fold_ranks(lowered.function);
    const Function legal = passes::legalize(lowered, {}, settings.boundary).function;
    require(!legal.body.outputs.empty(), "it returns no tensor with any elements");
    check_writable({.programs = {{.functions = {legal}}}});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace aneroid::compiler
