#include "compiler/trial.h"

#include <algorithm>
#include <cmath>

#include "compiler/assemble.h"
#include "compiler/core_ai_steps.h"
#include "compress/calibration.h"
#include "host/observe.h"
#include "host/samples.h"
#include "support/text.h"
#include "verdict/steering.h"

namespace aneroid::compiler {
namespace {

/// NaN as a float, so that a read of memory that nothing has set shows.
constexpr uint8_t kUnsetMemory = 0xFF;

FlexibleInputs flexible_inputs_for(const Source& source, const CompileOptions& options) {
  lower::LoweredProgram program = lower::lower_program(*source.program);
  Function& function = program.function;
  for (const ValueId id : function.inputs) {
    function.signature.inputs.push_back(describe(function[id].name, function[id].type));
  }
  passes::describe_flexible_inputs(program, options.enumerated_shapes);
  FlexibleInputs flexible;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const int input = program.inputs[i].input;
    if (input >= 0 && !function[function.inputs[input]].type.is_static()) {
      flexible.emplace(i, function.signature.inputs[input]);
    }
  }
  return flexible;
}

/// Those of `steps`, which are inputs or outputs, that the job is judged on.
template <typename T>
std::vector<T> judged(const Job& job, const std::vector<T>& steps) {
  return job.judged_steps.empty() ? steps : compress::picked(steps, job.judged_steps);
}

/// Whether a run leaves the numbers, past which PyTorch and Core ML define little.
bool meets_nan(const Model& model, const Steps& steps) {
  bool found = false;
  run(model, steps, {.observer = [&](const Observation& seen) {
        const auto is_wild = [](double value) { return std::isnan(value) || value == INFINITY; };
        found = found || (is_float(seen.value.dtype()) &&
                          std::ranges::any_of(seen.value.to_reals(), is_wild));
      }});
  return found;
}

/// Whether the forecast leaves every op on the CPU, where fp16 saves little but space.
bool is_all_on_cpu(const Model& model, const TargetOptions& target) {
  return std::ranges::all_of(forecast_model(model, target).functions, [](const auto& function) {
    return std::ranges::all_of(function.forecast.segments,
                               [](const Segment& segment) { return segment.unit == Unit::Cpu; });
  });
}

/// Whether it saves time to run a few of the job's `steps` alone, and gives the same results.
bool may_pick_among(const Job& job, const Steps& steps) {
  constexpr size_t kFewSteps = 6;
  return steps.size() > kFewSteps && job.program.buffers.empty() &&
         job.source->stepping.caches.empty();
}

/// For each output, the steps with the most noise, the worst value and the most jumps.
std::set<int> roughest_steps(const Agreements& agreements) {
  std::set<int> steps;
  for (const auto& [output, own] : by_output(agreements)) {
    const auto add_most = [&, &own = own](auto measure) {
      steps.insert(std::ranges::max(own, {}, [&](const Agreement& one) {
                     return one.measures.*measure;
                   }).step);
    };
    add_most(&Measures::noise);
    add_most(&Measures::worst);
    add_most(&Measures::jumps);
  }
  return steps;
}

}  // namespace

Steps generated_inputs(const Source& source, const CompileOptions& options) {
  const Model model = source_model(source);
  const FlexibleInputs flexible =
      with_context(source.path, [&] { return flexible_inputs_for(source, options); });
  return generate_inputs(model, {}, flexible, index_bound(model));
}

Steps module_inputs(const Source& source, const Steps& steps, const CompileOptions& options) {
  const Model model = source_model(source);
  const Runner runner(model);
  if (options.interface.images.empty()) {
    return runner.by_position(steps);
  }
  const ImageInputs images = with_context(source.path, [&] {
    const lower::LoweredProgram program = lower::lower_program(*source.program);
    return Dressing(options.interface, true).image_inputs(program);
  });
  return runner.by_position(without_photos(steps, images, runner.inputs()));
}

Trial::Trial(Job& job, const Settings& settings)
    : job_(job),
      settings_(settings),
      steps_(judged(job, job.source->inputs)),
      source_(source_model(*job.source)) {
  const Source& source = *job.source;
  const Tolerance& tolerance = settings.options.tolerance;
  job.report.has_generated_inputs = steps_.empty() || source.has_generated_inputs;
  job.report.is_judged_by_pytorch = !source.expected.empty();
  steps_ = steps_.empty() ? generated_inputs(source, settings.options) : steps_;
  settings.options.progress(fmt::format("running {}", source.path));
  Reference reference{source_, {}, steps_};
  Steps telling = steps_;
  if (!source.expected.empty()) {
    reference.outputs = judged(job, source.expected);
  } else if (settings.is_half && may_pick_among(job, steps_)) {
    Survey seen = survey(source_, steps_);
    reference.outputs = std::move(seen.outputs);
    telling = seen.telling_steps.empty() ? telling : compress::picked(steps_, seen.telling_steps);
  } else {
    reference.outputs = run(source_, steps_);
  }
  if (job.report.quantized_weights > 0) {
    compression_.emplace(reference, std::nullopt, true);
    reference.origin = std::make_shared<const Model>(prepared_model(job));
    reference.outputs = run(*reference.origin, steps_);
    job.report.quantization_error = largest_error(compression_->compare(reference.outputs));
  }
  arithmetic_.emplace(std::move(reference), tolerance, is_compressed_beside(source_, &source_));
  if (settings.is_half) {
    Steps fitted = compress::picked(source.inputs, job.extreme_steps);
    std::ranges::move(telling, std::back_inserter(fitted));
    fit_to_ranges(job, fitted, settings);
  }
}

RunOptions Trial::run_options(Numerics numerics) const {
  const TargetNames& target = settings_.options.target;
  return {.method = job_.source->method,
          .numerics = numerics,
          .target = {target.device, "", target.units},
          .filler = kUnsetMemory};
}

RunOptions Trial::verdict_options() const {
  return run_options(verdict_numerics(settings_.options.tolerance));
}

Agreements Trial::arithmetic_of(const Model& model, const std::vector<Outputs>& given) const {
  if (may_pick_among(job_, steps_)) {
    // Every step is held to the limits. A fault that hides within them shows most in the roughest.
    Agreements agreements = arithmetic_->compare(given);
    if (verdict_of(agreements) == Verdict::Agrees &&
        agrees_on(roughest_steps(agreements), model, given)) {
      return agreements;
    }
  }
  return judge_in_full(*arithmetic_, model, given, verdict_options());
}

bool Trial::agrees_on(const std::set<int>& steps, const Model& model,
                      const std::vector<Outputs>& given) const {
  const Judge judge({source_,
                     {},
                     compress::picked(steps_, steps),
                     compress::picked(arithmetic_->reference().outputs, steps)},
                    settings_.options.tolerance, is_compressed_beside(source_, &source_));
  const Agreements agreements =
      judge_in_full(judge, model, compress::picked(given, steps), verdict_options());
  return verdict_of(agreements) == Verdict::Agrees && all_overruled(agreements).moved == 0;
}

bool Trial::is_good(const Agreements& arithmetic) const {
  return std::ranges::all_of(arithmetic, [&](const Agreement& agreement) {
    // What follows no layer has little to gain from the Neural Engine, so it may as well be right.
    const OutputRole role = arithmetic_->role(agreement.output);
    const bool may_be_rough = role.follows_layer || role.is_random || settings_.options.tolerance;
    const Measures& measures = agreement.measures;
    return agreement.holds() &&
           (may_be_rough || (measures.jumps == 0 && breach_of(measures, kCloseLimits).empty()));
  });
}

Model Trial::as_module(const Model& built) const {
  const AppInterface& interface = settings_.options.interface;
  return interface.images.empty() && !interface.labels
             ? built
             : undressed(built, settings_.dressing.image_inputs(job_.program));
}

void Trial::judge(const Model& written) {
  const Model model = as_module(written);
  settings_.options.progress(fmt::format("running {} as compiled", job_.source->method));
  const std::vector<Outputs> given = run(model, steps_, verdict_options());
  Agreements agreements = arithmetic_of(model, given);
  is_good_ = is_good(agreements);
  const bool differs = !all_hold(agreements) || all_overruled(agreements).moved > 0;
  may_widen_ = differs && !settings_.options.tolerance && !job_.report.has_generated_inputs &&
               !compression_ && is_all_on_cpu(model, settings_.target);
  if (job_.report.has_generated_inputs && !all_hold(agreements)) {
    excuse_unless_wrong_in_fp32(agreements);
  }
  job_.report.outputs = with_compression(std::move(agreements), model, given);
  // Steps keep the numbers that the user knows them by.
  const std::vector<int> numbers(job_.judged_steps.begin(), job_.judged_steps.end());
  for (Agreement& agreement : job_.report.outputs) {
    agreement.step = numbers.empty() ? agreement.step : numbers[agreement.step];
  }
}

CoreAiRun Trial::judge_in_core_ai(const Model& written, const std::vector<KeptBuffer>& buffers,
                                  const Path& asset, double seconds) {
  const std::vector<Outputs> given = run_in_core_ai({written, job_.source->method, buffers, asset},
                                                    steps_, seconds, settings_.options.progress);
  Agreements agreements = arithmetic_->compare(given);
  for (size_t i = 0; i < agreements.size(); ++i) {
    Agreement& agreement = agreements[i];
    const Agreement& own = job_.report.outputs.at(i);
    const OutputRole role = arithmetic_->role(agreement.output);
    // Apple's runtime cannot be run with other roundings, to see what those explain.
    if (!own.unjudged.empty() && !compression_) {
      agreement.excuse("Aneroid's own runtime could not judge it either");
    } else if (own.overruled.moved > 0 || (role.decision != OutputRole::Decision::None &&
                                           role.follows_layer && agreement.measures.jumps > 0)) {
      agreement.excuse("Near ties may decide it");
    }
    agreement.step = own.step;
  }
  return {static_cast<int>(given.size()), static_cast<int>(steps_.size()), agreements};
}

Agreements Trial::with_compression(Agreements arithmetic, const Model& model,
                                   const std::vector<Outputs>& given) {
  if (!compression_ || !all_hold(arithmetic)) {
    return arithmetic;
  }
  const Tolerance& tolerance = settings_.options.tolerance;
  Agreements agreements = tolerance || job_.report.has_generated_inputs
                              ? compression_->compare(given)
                              : judge_in_full(*compression_, model, given, verdict_options());
  for (Agreement& agreement : agreements) {
    if (job_.report.has_generated_inputs) {
      agreement.mismatch.clear();
      agreement.unjudged = "has compressed weights behind it, which only real inputs can judge";
    } else if (tolerance && agreement.error <= *tolerance) {
      agreement.mismatch.clear();
    } else if (job_.has_nothing_held_out && agreement.holds() &&
               !breach_of(agreement.measures, kRoundingLimits).empty()) {
      // Even ruinous weights can be made to suit one input.
      agreement.unjudged = "was calibrated on its only input; give a second one to judge on";
    }
  }
  job_.report.is_overcompressed = !all_hold(agreements);
  return agreements;
}

/// Generated inputs may be ones that the model never meets, so they condemn only its formulas.
void Trial::excuse_unless_wrong_in_fp32(Agreements& agreements) const {
  std::string_view reason = "It is right in fp32, and these inputs are only generated";
  if (meets_nan(source_, steps_)) {
    reason = "These generated inputs lead to NaN or infinity in the source";
  } else {
    const CompileOptions options{.target = settings_.options.target,
                                 .precision = "fp32",
                                 .enumerated_shapes = settings_.options.enumerated_shapes};
    const Settings wide(options, settings_.product);
    const std::vector<Source> sources = {*job_.source};
    std::vector<Job> jobs = prepare(sources, wide);
    const Model model = build(jobs, wide).model;
    const Judge judge((compression_ ? compression_ : arithmetic_)->reference(), std::nullopt,
                      is_compressed_beside(source_, &source_));
    if (Agreements in_fp32 = judge.compare(run(model, steps_, run_options(Numerics::Fp32)));
        !all_hold(in_fp32)) {
      agreements = std::move(in_fp32);
      return;
    }
  }
  std::ranges::for_each(agreements, [&](Agreement& agreement) { agreement.excuse(reason); });
}

bool Trial::is_good_now() {
  // A copy, since building describes its choices in the report.
  Job copy = job_;
  const Model model = as_module(build({&copy, 1}, settings_).model);
  return is_good(arithmetic_of(model, run(model, steps_, verdict_options())));
}

/// Starts from every sensitive op, and gives back halves, then quarters and so on, while it can.
bool Trial::keep_fewest_exact() {
  constexpr int kMostTries = 16;
  std::vector<ValueId> kept = passes::sensitive_results(job_.program.function);
  int tries = 0;
  const auto suffices = [&](const std::vector<ValueId>& results) {
    settings_.options.progress(fmt::format("trying {} with {} in fp32", job_.source->method,
                                           counted(std::ssize(results), "sensitive op")));
    ++tries;
    job_.exact_results = {results.begin(), results.end()};
    return !results.empty() && is_good_now();
  };
  const bool is_cured = suffices(kept);
  for (int64_t size = std::ssize(kept); is_cured && size > 1 && tries < kMostTries;) {
    size = (size + 1) / 2;
    for (int64_t first = 0; first < std::ssize(kept) && tries < kMostTries;) {
      std::vector<ValueId> fewer = kept;
      fewer.erase(fewer.begin() + first,
                  fewer.begin() + std::min<int64_t>(first + size, std::ssize(kept)));
      if (suffices(fewer)) {
        kept = std::move(fewer);
      } else {
        first += size;
      }
    }
  }
  job_.exact_results = is_cured ? std::set(kept.begin(), kept.end()) : std::set<ValueId>();
  return is_cured;
}

bool Trial::widen_all() {
  settings_.options.progress(fmt::format("trying {} in fp32", job_.source->method));
  job_.report.is_all_wide = true;
  job_.report.is_all_wide = is_good_now();
  return job_.report.is_all_wide;
}

bool Trial::improve() {
  return may_improve() && ((!is_good_ && mend_in_place()) || (may_widen_ && widen_all()));
}

bool Trial::mend_in_place() {
  // This costs a few elementwise ops, where fp32 costs a trip to the CPU and back.
  Function& function = job_.program.function;
  const Function before = function;
  if (const int count = settings_.options.tolerance ? 0 : passes::spell_activations(function)) {
    settings_.options.progress(
        fmt::format("trying {} with finer activations", job_.source->method));
    number_ops(function);
    if (is_good_now()) {
      job_.report.spelled_activations = count;
      return true;
    }
    function = before;
  }
  return !job_.report.has_generated_inputs && keep_fewest_exact();
}

}  // namespace aneroid::compiler
