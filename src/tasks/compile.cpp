#include "tasks/compile.h"

#include <algorithm>

#include "compiler/assemble.h"
#include "compiler/judged.h"
#include "formats/read.h"
#include "rewrite/names.h"
#include "tasks/interface.h"
#include "tasks/open.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

/// The sources, with their inputs in order. Throws an Error for one that cannot go to `output`.
std::vector<Source> checked_sources(std::vector<Source> sources, const Path& output) {
  require(!sources.empty(), "no program was given");
  for (Source& source : sources) {
    require_separate(output, {.path = source.path});
    require(source.method == legal_name(source.method) &&
                std::ranges::count(sources, source.method, &Source::method) == 1,
            "{0}: `{1}` cannot be its method's name; give it one of its own, as in decode={0}",
            source.path, source.method);
    if (!source.inputs.empty()) {
      source.inputs =
          Runner(compiler::source_model(source.program, source.path)).by_position(source.inputs);
    }
  }
  return sources;
}

bool suits(const Source& source, const StepData& step) {
  const Model model = compiler::source_model(source.program, source.path);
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

bool CompileReport::is_written() const {
  return std::ranges::all_of(methods,
                             [](const CompiledMethod& method) { return all_hold(method.outputs); });
}

Verdict CompileReport::verdict() const {
  const auto agrees = [](const auto& method) {
    return verdict_of(method.outputs) == Verdict::Agrees;
  };
  if (!is_written()) {
    return Verdict::Disagrees;
  }
  return std::ranges::all_of(methods, agrees) ? Verdict::Agrees : Verdict::NotJudged;
}

CompileReport compile(const std::vector<Source>& sources, const Path& output,
                      const CompileOptions& options) {
  const bool is_package = without_trailing_slash(output).extension() == ".mlpackage";
  const compiler::Settings settings(
      options, is_package ? compiler::Product::Package : compiler::Product::Pte);
  require(is_package || output.extension() == ".pte",
          "{}: name the output as a .pte or a .mlpackage", output.string());
  const std::vector<Source> checked = checked_sources(sources, output);
  const StagedOutput staged(output, !is_package);
  const compiler::Judged result = compiler::compile_and_judge(
      checked, settings, [&](const Model& model) { return staged.write(model); });

  CompileReport report{
      .output = output.string(),
      .tolerance = options.tolerance,
      .methods = result.methods,
      .repairs = result.repairs,
      .interface = calling_convention(result.model),
      .kernels = new_kernels({}, result.model),
      .check = check(result.model, {{options.target.device, "", options.target.units}}),
      .is_half = settings.is_half,
      .compression = result.compression};
  if (report.is_written()) {
    staged.commit();
  }
  return report;
}

Model compile_unchecked(const Model& source, const TargetNames& target) {
  const CompileOptions options{target};
  const compiler::Settings settings(options, compiler::Product::Forecast);
  const std::vector<Source> sources = {{.path = source.path, .program = source.source}};
  std::vector<compiler::Job> jobs = compiler::prepare(sources, settings);
  Model model = compiler::build(jobs, settings).model;
  model.format = source.format;
  return model;
}

}  // namespace aneroid
