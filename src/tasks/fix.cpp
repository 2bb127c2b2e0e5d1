#include "tasks/fix.h"

#include <algorithm>
#include <functional>
#include <set>

#include "compiler/assemble.h"
#include "formats/write.h"
#include "host/observe.h"
#include "host/samples.h"
#include "passes/passes.h"
#include "support/text.h"
#include "tasks/destinations.h"
#include "tasks/interface.h"
#include "tasks/open.h"
#include "tasks/requantize.h"
#include "tasks/source.h"
#include "tasks/staged_output.h"
#include "verdict/judge.h"

namespace aneroid {
namespace {

bool allows(const FixOptions& options, std::string_view grade) {
  return std::ranges::count(options.allow, grade) > 0;
}

RepairOptions repair_options(const FixOptions& options) {
  require_tolerance(options.tolerance);
  for (const std::string& grade : options.allow) {
    require(grade == "interface" || grade == "lossy",
            "cannot allow `{}`; the choices are interface and lossy.{}", grade,
            suggestion(grade, {"interface", "lossy"}));
  }
  std::set<const Rule*> only;
  for (const std::string& name : options.only) {
    const Rule& rule = repairing_rule(rule_named(name));
    require(!rule.repairs.empty(),
            "the rule `{0}` has no repair; `aneroid explain {0}` says what to change", rule.id);
    only.insert(&rule);
  }
  const auto is_wanted = [only, may_lose = allows(options, "lossy")](const Rule& rule,
                                                                     const Repair& repair) {
    return (only.empty() || only.contains(&rule)) &&
           (may_lose || repair.grade != RepairGrade::Lossy);
  };
  return {options_for(options.target), is_wanted};
}

class Fixing {
 public:
  Fixing(const Model& model, const Path& output, const FixOptions& options)
      : model_(model),
        options_(options),
        repairing_(repair_options(options)),
        staged_(output, model.host.has_value()),
        original_(model),
        requantizer_(original_, options, run_options()),
        report_{.output = output.string(), .tolerance = options.tolerance} {
    repairing_.requantize = std::bind_front(&Requantizer::apply, &requantizer_);
    // A package has no host to hide a moved boundary, so it borrows one until it has been checked.
    if (!model.host && allows(options, "interface") && model.programs.at(0).is_ml_program()) {
      with_context(model.path, [&] { compiler::add_host(original_); });
    }
  }

  FixReport run() {
    options_.progress("checking");
    report_.before = check(model_, {.target = options_.target, .tries_repairs = false});
    if (!options_.inputs.empty()) {
      const Runner runner(original_, run_options());
      std::ranges::for_each(options_.inputs, [&](const StepData& step) { runner.bind(step); });
    }
    options_.progress("repairing");
    Model corrected = original_;
    const bool is_corrected = apply(corrected, repairing_, true);
    const bool is_only_compressed =
        std::ranges::all_of(report_.repairs, [](const RepairAttempt& attempt) {
          return !attempt.is_applied || attempt.repair->grade == RepairGrade::Lossy;
        });
    Model repaired = corrected;
    std::optional<Written> result;
    if (apply(repaired, repairing_, false) || is_corrected) {
      result = write(repaired);
    }
    if (rescale(repaired, result ? result->runnable : original_)) {
      result = write(repaired);
    }
    Model written = result ? result->model : write_unchanged();
    if (result) {
      run_beside_original(
          {original_, is_corrected ? &corrected : nullptr, result->runnable, is_only_compressed});
    } else {
      run_unchanged();
    }
    if (model_.host && allows(options_, "interface") && report_.is_written()) {
      expose_layers(written);
    }
    report_.after = check(written, {options_.target});
    report_.compression = result ? requantizer_.report(given_method(), report_.runs) : std::nullopt;
    report_.new_kernels = new_kernels(model_, written);
    if (calling_convention(written) != calling_convention(model_) &&
        allows(options_, "interface") && (is_exposed_ || !model_.host)) {
      report_.new_interface = calling_convention(written);
    }
    if (report_.is_written()) {
      staged_.commit();
    }
    return std::move(report_);
  }

 private:
  struct Written {
    Model model;
    /// What the file holds, with a borrowed host and the data that a .pte keeps in other files.
    Model runnable;
  };

  RunOptions run_options() const {
    return {.method = options_.method, .stand_in = [](const Instruction&, MethodMemory&) {}};
  }

  bool apply(Model& model, const RepairOptions& options, bool changes_results) {
    const std::vector<RepairAttempt> tried =
        with_context(model_.path, [&] { return apply_repairs(model, options, changes_results); });
    std::ranges::copy(tried, std::back_inserter(report_.repairs));
    return std::ranges::any_of(tried, &RepairAttempt::is_applied);
  }

  /// Only a run shows which values are too large. It comes last, since a sum of squares that has
  /// been repaired no longer overflows. `mapped` is `model` as a file holds it, which runs in less
  /// memory.
  bool rescale(Model& model, const Model& mapped) {
    const Rule& streams = rule_named("stream-overflow");
    if (!repairing_.is_wanted(streams, streams.repairs[0]) || !has_halves(model) ||
        (model.host && !lacking_for(model.host->method(options_.method)).empty())) {
      return false;
    }
    options_.progress("measuring values");
    RepairOptions options = repairing_;
    options.is_wanted = [&](const Rule& rule, const Repair&) { return &rule == &streams; };
    try {
      const Steps steps = options_.inputs.empty()
                              ? generate_inputs(original_, run_options(),
                                                flexible_inputs_of(original_, options_.method),
                                                index_bound(original_))
                              : Runner(original_, run_options()).by_position(options_.inputs);
      options.ranges = observe_ranges(mapped, steps, run_options());
    } catch (const Error&) {
      return false;  // If anything was repaired, its check meets the same error and reports it.
    }
    return apply(model, options, false);
  }

  /// With nothing repaired, the user's inputs still show whether it overflows.
  void run_unchanged() {
    if (options_.inputs.empty()) {
      return;
    }
    try {
      const RepairChecker checker({original_, nullptr, original_}, options_.target,
                                  options_.tolerance);
      report_.runs.push_back(checker.check(given_method(), options_.inputs, options_.progress));
    } catch (const ModelFault&) {
      return;  // The findings name that fault.
    }
  }

  std::string given_method() const {
    return original_.host ? original_.host->method(options_.method).name : default_function();
  }

  Model write_unchanged() const {
    if (Model cleaned = model_; drop_source_folders(cleaned)) {
      return staged_.write(cleaned);
    }
    std::error_code ignored;
    const bool is_plain_file = model_.format == "pte" &&
                               std::filesystem::is_regular_file(model_.path, ignored) &&
                               Path(model_.path).extension() == ".pte";
    return is_plain_file ? staged_.write(map_file(model_.path)) : staged_.write(model_);
  }

  Written write(Model repaired) {
    options_.progress("writing");
    passes::share_weights(repaired);
    with_context(model_.path + ": it cannot be rewritten", [&] { check_writable(repaired); });
    drop_source_folders(repaired);
    const std::optional<Host> host = repaired.host;
    if (!model_.host) {
      repaired.host.reset();
    }
    const Model written = staged_.write(repaired);
    Model runnable = written;
    runnable.host = !model_.host || has_external_data() ? host : written.host;
    return {written, std::move(runnable)};
  }

  void run_beside_original(const RepairStages& models) {
    const std::string given = given_method();
    const RepairChecker checker(models, options_.target, options_.tolerance);
    for (const std::string& method : entry_points(original_)) {
      report_.runs.push_back(
          checker.check(method, method == given ? options_.inputs : Steps(), options_.progress));
    }
  }

  std::string default_function() const {
    const Program& program = model_.programs.at(0);
    return program.is_ml_program() ? program.function(options_.method).name : "main";
  }

  bool has_external_data() const {
    return std::ranges::any_of(model_.host->methods, [](const Method& method) {
      return std::ranges::any_of(method.values,
                                 [](const HostValue& value) { return value.tensor.is_external(); });
    });
  }

  /// Only copies are removed here, so the check that has been made still holds.
  void expose_layers(Model& written) {
    static const Repair exposing{.grade = RepairGrade::Interface};
    const Rule& rule = rule_named("stacked-cache");
    is_exposed_ = repairing_.is_wanted(rule, exposing) && expose_cache_layers(written);
    if (is_exposed_) {
      report_.repairs.push_back(
          {rule.id, &exposing, "", true,
           "made each layer's cache an input of the method, which saves copying it"});
      written = staged_.write(written);
    }
  }

  const Model& model_;
  const FixOptions& options_;
  RepairOptions repairing_;
  StagedOutput staged_;
  Model original_;
  Requantizer requantizer_;
  FixReport report_;
  bool is_exposed_ = false;
};

}  // namespace

bool FixReport::is_written() const {
  return std::ranges::all_of(runs, &RepairCheck::passes);
}

Verdict FixReport::verdict() const {
  if (!is_written()) {
    return Verdict::Disagrees;
  }
  const auto agrees = [](const RepairCheck& run) { return run.verdict() == Verdict::Agrees; };
  return !runs.empty() && std::ranges::all_of(runs, agrees) ? Verdict::Agrees : Verdict::NotJudged;
}

FixReport fix(const Model& model, const Path& output, const FixOptions& options) {
  require(!model.source,
          "{}: it is a PyTorch program, which `aneroid compile` converts and repairs in one go",
          model.path);
  require_program(model);
  Destinations destinations;
  destinations.protect(model);
  for (const StepData& step : options.inputs) {
    destinations.protect(step.file);
  }
  destinations.add(output, written_kind(model));
  destinations.add(options.html, FileKind::Page);
  model.files.require_unchanged();
  require(model.missing_weights().empty(), "{}: {}", model.path, model.missing_weights());
  return Fixing(model, output, options).run();
}

}  // namespace aneroid
