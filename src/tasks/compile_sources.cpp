// What the command line gives `compile`: programs, and inputs for each.
#include "compiler/assemble.h"
#include "formats/read.h"
#include "tasks/compile.h"

namespace aneroid {
namespace {

bool suits(const Source& source, const StepData& step) {
  const Model model = compiler::source_model(source);
  try {
    Runner(model).run(step);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<Source> open_sources(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const size_t sign =
        std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
    const std::string path = sign == std::string::npos ? argument : argument.substr(sign + 1);
    const std::string unnamed = arguments.size() == 1 ? "forward" : Path(path).stem().string();
    const Model model = read_model(path);
    require(model.source != nullptr,
            "{}: it is a .{}, not a .pt2 from torch.export.save; `aneroid fix` repairs a converted "
            "model",
            path, model.format);
    sources.push_back(
        {sign == std::string::npos ? unnamed : argument.substr(0, sign), path, model.source});
  }
  return sources;
}

void distribute_inputs(std::vector<Source>& sources, const Steps& steps) {
  for (const StepData& step : steps) {
    bool is_taken = false;
    for (Source& source : sources) {
      if (sources.size() == 1 || suits(source, step)) {
        source.inputs.push_back(step);
        is_taken = true;
      }
    }
    require(is_taken, "{}: none of the programs takes these inputs", step.origin);
  }
}

}  // namespace aneroid
