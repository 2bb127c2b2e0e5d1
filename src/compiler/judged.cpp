#include "compiler/judged.h"

#include <algorithm>

#include <list>
#include <memory>
#include "compiler/compression.h"
#include "compiler/listing.h"
#include "compiler/trial.h"

namespace aneroid::compiler {
namespace {

void require_known_shapes(const std::vector<Job>& jobs, const CompileOptions& options) {
  for (const auto& [name, shapes] : options.enumerated_shapes) {
    const auto has_it = [&, &name = name](const Job& job) {
      return std::ranges::any_of(job.program.inputs, [&](const lower::Port& port) {
        return port.name == name && port.host.tensor.dynamism != HostTensor::Dynamism::Static;
      });
    };
    require(std::ranges::any_of(jobs, has_it) && !shapes.empty(),
            "{}: it has no input `{}` with a dynamic shape to enumerate", jobs[0].source->path,
            name);
  }
}

/// Calls `work`. That a model refuses generated inputs only leaves it without a verdict.
template <typename Work>
void unless_inputs_are_refused(Job& job, Work work) {
  try {
    work();
  } catch (const ModelFault&) {
    throw;
  } catch (const Error& error) {
    if (!job.source->inputs.empty() && !job.source->has_generated_inputs) {
      throw;
    }
    job.report.outputs.clear();
    job.report.not_run = error.what();
  }
}

/// What Apple's runtime gets for all methods together. It is far slower than Aneroid's.
constexpr double kCoreAiSeconds = 60;

std::map<std::string, double> forecast_each(std::vector<Job> jobs, const CompileOptions& options) {
  std::map<std::string, double> times;
  for (Job& job : jobs) {
    const Settings settings(options, Product::Forecast);
    options.progress(fmt::format("forecasting {}", job.source->method));
    const Model model = build({&job, 1}, settings).model;
    times[job.source->method] = forecast_model(model, settings.target).total_ms();
  }
  return times;
}

using Trials = std::list<std::pair<Job&, Trial>>;

void judge_in_core_ai(Trials& trials, const Model& written, const std::vector<KeptBuffer>& buffers,
                      const Writers& writers) {
  const Path plain = writers.convert(buffers, Sums::Plain);
  std::optional<Path> wide;
  const double seconds = kCoreAiSeconds / static_cast<double>(trials.size());
  for (auto& [job, trial] : trials) {
    if (job.report.outputs.empty()) {
      continue;
    }
    job.report.core_ai = trial.judge_in_core_ai(written, buffers, plain, seconds);
    if (!all_hold(job.report.core_ai->outputs)) {
      wide = wide ? wide : writers.convert(buffers, Sums::Wide);
      CoreAiRun again = trial.judge_in_core_ai(written, buffers, *wide, seconds);
      // It must get past the step that went wrong.
      const Agreements& before = job.report.core_ai->outputs;
      const auto wrong = std::ranges::find(before, false, &Agreement::holds) - before.begin();
      if (all_hold(again.outputs) && std::ssize(again.outputs) > wrong) {
        again.needed_wide_sums = true;
        job.report.core_ai = std::move(again);
      }
    }
  }
}

Judged build_and_judge(const std::vector<Job>& all, const Settings& settings,
                       const Writers& writers) {
  std::vector<Job> jobs = with_role(all, Source::Role::Method);
  Trials trials;
  for (Job& job : jobs) {
    describe_inputs(job.report, job.program, settings.boundary.is_package);
    if (settings.options.skips_run) {
      job.report.not_run = "the run was skipped";
    } else {
      unless_inputs_are_refused(job, [&] {
        trials.emplace_back(std::piecewise_construct, std::tie(job), std::tie(job, settings));
      });
    }
  }
  Model runnable;
  const auto written = [&](bool judges) {
    Judged result{build(jobs, settings)};
    const std::optional<Host> host =
        settings.boundary.is_package ? make_package(result, settings) : std::nullopt;
    settings.options.progress("writing");
    result.model = writers.write(result.model);
    // A package borrows the host, which gives it its buffers and its caller's dtypes.
    runnable = result.model;
    runnable.host = host ? host : runnable.host;
    for (auto entry = trials.begin(); judges && entry != trials.end(); ++entry) {
      unless_inputs_are_refused(entry->first, [&] { entry->second.judge(runnable); });
    }
    return result;
  };
  Judged result = written(true);
  if (std::ranges::any_of(trials, [](auto& entry) { return entry.second.may_improve(); })) {
    // Its memory is given back first, since other builds are about to be run.
    result = {};
    runnable = {};
    result = written(
        std::ranges::count_if(trials, [](auto& entry) { return entry.second.improve(); }) > 0);
  }
  const auto holds = [](const Job& job) { return all_hold(job.report.outputs); };
  if (settings.product == Product::CoreAi && std::ranges::all_of(jobs, holds)) {
    settings.options.progress("writing for Core AI");
    judge_in_core_ai(trials, runnable, result.buffers, writers);
  }
  std::ranges::transform(jobs, std::back_inserter(result.methods), &Job::report);
  result.alternative_ms =
      forecast_each(with_role(all, Source::Role::Alternative), settings.options);
  return result;
}

}  // namespace

Judged compile_and_judge(const std::vector<Source>& sources, const Settings& settings,
                         const Writers& writers) {
  std::vector<Job> jobs = prepare(sources, settings);
  require_known_shapes(jobs, settings.options);
  if (settings.compression.is_empty()) {
    return build_and_judge(jobs, settings, writers);
  }
  const auto named = [&](auto work) { return with_context(sources[0].path, work); };
  const auto compression =
      named([&] { return std::make_unique<Compression>(std::move(jobs), settings); });
  while (true) {
    Judged result =
        build_and_judge(named([&] { return compression->compressed_jobs(); }), settings, writers);
    if (named([&] { return compression->accepts(result.model); })) {
      result.compression = compression->report(result.methods);
      return result;
    }
  }
}

}  // namespace aneroid::compiler
