#include "tasks/compile.h"

#include <algorithm>

#include "compiler/assemble.h"
#include "compiler/judged.h"
#include "compiler/trial.h"
#include "rewrite/names.h"
#include "tasks/core_ai_report.h"
#include "tasks/interface.h"
#include "tasks/open.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

/// The sources, with their inputs in order. Throws an Error for one that cannot go to `output`.
std::vector<Source> checked_sources(std::vector<Source> sources, const Path& output,
                                    const CompileOptions& options) {
  require(!sources.empty(), "no program was given");
  for (Source& source : sources) {
    require_separate(output, {.path = source.path});
    require(source.method == legal_name(source.method) &&
                std::ranges::count(sources, source.method, &Source::method) == 1,
            "{0}: `{1}` cannot be its method's name; give it one of its own, as in decode={0}",
            source.path, source.method);
    if (!source.inputs.empty()) {
      source.inputs = compiler::module_inputs(source, source.inputs, options);
    }
  }
  return sources;
}

FileKind kind_at(const Path& output) {
  const Path extension = without_trailing_slash(output).extension();
  if (extension == ".aimodel") {
    return FileKind::CoreAi;
  }
  require(extension == ".mlpackage" || output.extension() == ".pte",
          "{}: name the output as a .pte, a .mlpackage or a .aimodel", output.string());
  return extension == ".pte" ? FileKind::Pte : FileKind::Package;
}

compiler::Product product_at(const Path& output) {
  const FileKind kind = kind_at(output);
  if (kind == FileKind::CoreAi) {
    return compiler::Product::CoreAi;
  }
  return kind == FileKind::Package ? compiler::Product::Package : compiler::Product::Pte;
}

/// Null unless `output` needs it. It is started before any work, since it may not be installed.
std::unique_ptr<CoreAi> core_ai_for(const Path& output) {
  return kind_at(output) != FileKind::CoreAi
             ? nullptr
             : with_context(output.string(), [] { return std::make_unique<CoreAi>(); });
}

}  // namespace

bool CompileReport::is_written() const {
  return std::ranges::all_of(methods, [](const CompiledMethod& method) {
    return all_hold(method.outputs) && (!method.core_ai || all_hold(method.core_ai->outputs));
  });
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

void require_compilable(const Path& output, const CompileOptions& options) {
  const compiler::Settings settings(options, product_at(output));
  const StagedOutput staged(output, kind_at(output));
  core_ai_for(output);
}

CompileReport compile(const std::vector<Source>& sources, const Path& output,
                      const CompileOptions& options) {
  const compiler::Settings settings(options, product_at(output));
  const std::vector<Source> checked = checked_sources(sources, output, options);
  const StagedOutput staged(output, kind_at(output));
  const std::unique_ptr<CoreAi> core_ai = core_ai_for(output);
  const compiler::Judged result =
      compiler::compile_and_judge(checked, settings,
                                  {[&](const Model& model) { return staged.write(model); },
                                   [&](const std::vector<KeptBuffer>& buffers, Sums sums) {
                                     return staged.convert(*core_ai, buffers, sums);
                                   }});

  CompileReport report{
      .output = output.string(),
      .tolerance = options.tolerance,
      .methods = result.methods,
      .repairs = result.repairs,
      .speedups = result.speedups,
      .interface = calling_convention(result.model),
      .kernels = new_kernels({}, result.model),
      .check = check(result.model, {{options.target.device, "", options.target.units}}),
      .is_half = settings.is_half,
      .compression = result.compression,
      .alternative_ms = result.alternative_ms};
  if (core_ai) {
    speak_of_core_ai(report, result.model, result.buffers);
  }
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
