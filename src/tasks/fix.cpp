#include "tasks/fix.h"

#include <algorithm>

#include "compiler/assemble.h"
#include "formats/write.h"
#include "support/text.h"
#include "tasks/interface.h"
#include "tasks/open.h"
#include "tasks/samples.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

bool allows(const FixOptions& options, std::string_view grade) {
  return std::ranges::count(options.allow, grade) > 0;
}

TreatmentOptions treatment_options(const FixOptions& options) {
  require_tolerance(options.tolerance);
  for (const std::string& grade : options.allow) {
    require(grade == "interface" || grade == "lossy",
            "cannot allow `{}`; the choices are interface and lossy.{}", grade,
            suggestion(grade, {"interface", "lossy"}));
  }
  require(options.weights == "int8" || options.weights == "int4",
          "cannot requantise to `{}`; the choices are int8 and int4", options.weights);
  TreatmentOptions treatment{options_for(options.target),
                             allows(options, "lossy"),
                             {},
                             dtype_named(options.weights).value()};
  for (const std::string& name : options.only) {
    const std::string_view rule =
        rule_named(name).id == "output-mismatch" ? "diagonal-as-mask" : rule_named(name).id;
    require(std::ranges::count(all_repairs(), rule, &Repair::rule) > 0,
            "the rule `{0}` has no repair; `aneroid explain {0}` says what to change", rule);
    treatment.only.emplace_back(rule);
  }
  return treatment;
}

/// The methods, or the functions of a lone program, that can be called.
std::vector<std::string> entry_points(const Model& model) {
  std::vector<std::string> names;
  if (!model.host) {
    std::ranges::transform(model.programs.at(0).functions, std::back_inserter(names),
                           &Function::name);
    return names.empty() ? std::vector<std::string>{"main"} : names;
  }
  for (const Method& method : model.host->methods) {
    if (std::ranges::any_of(method.delegates, &Delegate::is_core_ml)) {
      names.push_back(method.name);
    }
  }
  return names;
}

class Fixing {
 public:
  Fixing(const Model& model, const Path& output, const FixOptions& options)
      : model_(model),
        options_(options),
        treatment_(treatment_options(options)),
        staged_(output, model.host.has_value()),
        original_(model),
        report_{.output = output.string(), .tolerance = options.tolerance} {
    // A package has no host to hide a moved boundary, so it borrows one until it has been checked.
    if (!model.host && allows(options, "interface") && model.programs.at(0).is_ml_program()) {
      with_context(model.path, [&] { compiler::add_host(original_); });
    }
  }

  FixReport run() {
    options_.progress("checking");
    report_.before = check(model_, {options_.target});
    if (!options_.inputs.empty()) {
      const Runner runner(original_, run_options());
      std::ranges::for_each(options_.inputs, [&](const StepData& step) { runner.bind(step); });
    }
    options_.progress("repairing");
    observe(original_);
    Model corrected = original_;
    const bool is_corrected = apply(corrected, true);
    if (is_corrected) {
      observe(corrected);
    }
    Model repaired = corrected;
    const bool is_repaired = apply(repaired, false) || is_corrected;
    Model written = is_repaired ? write_and_check(repaired, is_corrected ? &corrected : nullptr)
                                : write_unchanged();
    if (model_.host && allows(options_, "interface") && report_.is_written()) {
      expose_layers(written);
    }
    report_.after = check(written, {options_.target});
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
  RunOptions run_options() const {
    return {.method = options_.method, .stand_in = [](const Instruction&, MethodMemory&) {}};
  }

  bool apply(Model& model, bool changes_results) {
    const std::vector<Treatment> tried =
        with_context(model_.path, [&] { return treat(model, treatment_, changes_results); });
    std::ranges::copy(tried, std::back_inserter(report_.treatments));
    return std::ranges::any_of(tried, &Treatment::is_applied);
  }

  /// With the user's inputs, only what would overflow on them is rewritten.
  void observe(const Model& model) {
    const bool may_overflow =
        std::ranges::any_of(report_.before.findings, [](const Finding& finding) {
          return finding.rule->id.ends_with("-overflow") || finding.rule->id == "log-of-softmax";
        });
    if (may_overflow && !options_.inputs.empty() &&
        (!model.host || lacking_for(model.host->method(options_.method)).empty())) {
      options_.progress("measuring values on the inputs");
      try {
        treatment_.ranges = observe_ranges(model, options_.inputs, run_options());
      } catch (const ModelFault&) {
        treatment_.ranges.reset();  // It is measured again once the fault is repaired.
      }
    }
  }

  Model write_unchanged() const {
    std::error_code ignored;
    const bool is_plain_file = model_.format == "pte" &&
                               std::filesystem::is_regular_file(model_.path, ignored) &&
                               Path(model_.path).extension() == ".pte";
    return is_plain_file ? staged_.write(map_file(model_.path)) : staged_.write(model_);
  }

  Model write_and_check(Model repaired, const Model* corrected) {
    options_.progress("writing");
    share_weights(repaired);
    with_context(model_.path + ": it cannot be rewritten", [&] { check_writable(repaired); });
    const std::optional<Host> host = repaired.host;
    if (!model_.host) {
      repaired.host.reset();
    }
    const Model written = staged_.write(repaired);
    // What is run is what the file holds, with the data that a .pte keeps in other files.
    Model runnable = written;
    runnable.host = !model_.host || has_external_data() ? host : written.host;
    const std::string given =
        original_.host ? original_.host->method(options_.method).name : default_function();
    for (const std::string& method : entry_points(original_)) {
      report_.gates.push_back(run_gate({original_, corrected, runnable}, method,
                                       method == given ? options_.inputs : Steps(),
                                       options_.tolerance, options_.progress));
    }
    return written;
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
    const bool is_chosen =
        treatment_.only.empty() || std::ranges::count(treatment_.only, "stacked-cache") > 0;
    is_exposed_ = is_chosen && expose_cache_layers(written);
    if (is_exposed_) {
      static const Repair exposing{.rule = "stacked-cache", .grade = RepairGrade::Interface};
      report_.treatments.push_back(
          {&exposing, "", true,
           "made each layer's cache an input of the method, which saves copying it"});
      written = staged_.write(written);
    }
  }

  const Model& model_;
  const FixOptions& options_;
  TreatmentOptions treatment_;
  StagedOutput staged_;
  Model original_;
  FixReport report_;
  bool is_exposed_ = false;
};

}  // namespace

bool FixReport::is_written() const {
  return std::ranges::all_of(gates, &GateResult::passes);
}

FixReport fix(const Model& model, const Path& output, const FixOptions& options) {
  require(!model.source,
          "{}: it is a PyTorch program, which `aneroid compile` converts and repairs in one go",
          model.path);
  require_program(model);
  require_separate(output, model);
  require(model.missing_weights().empty(), "{}: {}", model.path, model.missing_weights());
  return Fixing(model, output, options).run();
}

}  // namespace aneroid
