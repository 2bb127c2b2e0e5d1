#include "tasks/verify.h"

#include <algorithm>

#include "support/text.h"
#include "tasks/divergence.h"
#include "tasks/samples.h"

namespace aneroid {
namespace {

Outputs in_output_order(const StepData& step, const std::vector<std::string>& names,
                        const std::string& model) {
  require(step.arrays.size() == names.size(), "{}: it has {}, but {} gives {}", step.origin,
          counted(std::ssize(step.arrays), "array"), model, counted(std::ssize(names), "output"));
  Outputs outputs;
  for (size_t i = 0; i < names.size(); ++i) {
    const auto found = std::ranges::find_if(step.arrays, [&](const auto& array) {
      return array.first == fmt::format("output_{}", i) ||
             array.first == fmt::format("arr_{}", i) || array.first == names[i];
    });
    require(found != step.arrays.end(), "{}: it has no array `output_{}`{}", step.origin, i,
            names[i].empty() ? "" : " or `" + names[i] + "`");
    outputs.push_back(found->second);
  }
  return outputs;
}

/// Core ML has neither booleans nor rank 0, so a package gives floats and [1] for them.
void as_core_ml_gives(std::vector<Outputs>& expected, const std::vector<Outputs>& given) {
  for (size_t step = 0; step < given.size(); ++step) {
    for (size_t i = 0; i < std::min(given[step].size(), expected[step].size()); ++i) {
      Tensor& wanted = expected[step][i];
      const Tensor& got = given[step][i];
      wanted = wanted.dtype() == DType::Bool ? wanted.as(got.dtype()) : wanted;
      wanted = (wanted.rank() == 0 || wanted.rank() > 5) && wanted.count() == got.count()
                   ? wanted.reshaped(got.shape())
                   : wanted;
    }
  }
}

Cause::Place place_of(const Trace::Entry& entry) {
  if (entry.op == nullptr) {
    return {entry.function != nullptr ? "input" : "op", entry.name};
  }
  return {"op", entry.name, entry.op->type, entry.op->source};
}

bool has_compressed_weight(const Trace::Entry& entry) {
  bool found = false;
  if (entry.op != nullptr) {
    const UseDef uses(*entry.function);
    for_each_operand(*entry.op, [&](ValueId id) {
      found = found || (uses.is_constant(id) && entry.function->constant(id) == nullptr);
    });
  }
  return found;
}

bool has_halves(const Model& model) {
  return std::ranges::any_of(function_sites(model), [&](const FunctionSite& site) {
    return std::ranges::any_of(function_at(model, site).values,
                               [](const Value& value) { return value.type.dtype == DType::F16; });
  });
}

/// The method that a PyTorch program became, where `compile` named several after their files.
std::string method_for(const Model& model, const Model& source) {
  std::vector<std::string> names;
  if (model.host) {
    for (const Method& method : model.host->methods) {
      if (!method.instructions.empty()) {
        names.push_back(method.name);
      }
    }
  } else if (model.programs.size() == 1) {
    std::ranges::transform(model.programs[0].functions, std::back_inserter(names), &Function::name);
  }
  std::string stem = Path(source.path).stem().string();
  if (std::ranges::count(names, stem) > 0) {
    return stem;
  }
  require(names.size() < 2 || std::ranges::count(names, model.host ? "forward" : "main") > 0,
          "{}: say with --method which of {} to compare with {}", model.path, join(names),
          source.path);
  return "";
}

class Verification {
 public:
  Verification(const Model& model, const VerifyOptions& options)
      : model_(model), options_(options) {}

  VerifyReport run() {
    Runner runner(model_, options_.run);
    prepare(runner);
    VerifyReport report{model_.path, options_.reference != nullptr ? options_.reference->path : "",
                        options_.tolerance, static_cast<int>(steps_.size()),
                        options_.inputs.empty()};
    std::vector<Outputs> given;
    try {
      for (const StepData& step : steps_) {
        options_.progress(fmt::format("running step {} of {}", given.size() + 1, steps_.size()));
        given.push_back(runner.run(step));
      }
    } catch (const ModelFault& fault) {
      report.fault = fault.what();
    }
    if (!model_.host) {
      as_core_ml_gives(expected_, given);
    }
    report.outputs = compare(given, expected_, options_.tolerance);
    if (!report.agrees()) {
      options_.progress("looking for the first op that goes wrong");
      const auto wrong = std::ranges::find(report.outputs, false, &Agreement::holds);
      report.cause = find_cause(
          wrong != report.outputs.end() ? *wrong : Agreement{static_cast<int>(given.size()), -1});
    }
    return report;
  }

 private:
  RunOptions reference_options() const {
    const bool has_methods = options_.reference->format != "pt2" &&
                             options_.reference->host.has_value() == model_.host.has_value();
    return {.method = has_methods ? options_.run.method : "", .threads = options_.run.threads};
  }

  void prepare(const Runner& runner) {
    steps_ = options_.inputs;
    if (options_.reference != nullptr) {
      // A PyTorch program knows its example shapes and its true dtypes.
      const Runner reference(*options_.reference, reference_options());
      if (steps_.empty()) {
        steps_ = generate_inputs(*options_.reference, reference.inputs());
      }
      const auto is_known = [&](const auto& array) {
        return std::ranges::count(reference.inputs(), array.first, &Runner::Port::name) > 0;
      };
      steps_ = (std::ranges::all_of(steps_[0].arrays, is_known) ? reference : runner)
                   .by_position(steps_);
    }
    for (const StepData& step : options_.expected) {
      expected_.push_back(in_output_order(step, runner.output_names(), model_.path));
    }
    if (expected_.empty()) {
      options_.progress("running the reference");
      expected_ = aneroid::run(*options_.reference, steps_, reference_options());
    }
  }

  RunOptions with_numerics(Numerics numerics) const {
    RunOptions options = options_.run;
    options.numerics = numerics;
    return options;
  }

  bool agrees_in(Numerics numerics, int last) const {
    // No arithmetic gives back what weights lost when they were rounded to fp16.
    constexpr double kWeightRounding = 0x1p-10;
    const double tolerance = numerics == Numerics::Fp32 && has_halves(model_)
                                 ? std::max(options_.tolerance, kWeightRounding)
                                 : options_.tolerance;
    try {
      return all_hold(compare(aneroid::run(model_, {steps_.begin(), steps_.begin() + last + 1},
                                           with_numerics(numerics)),
                              expected_, tolerance));
    } catch (const ModelFault&) {
      return false;
    }
  }

  Cause find_cause(const Agreement& wrong) const {
    Cause cause{.step = wrong.step};
    const Trace own = trace(model_, steps_, wrong.step, options_.run);
    const bool is_quirk =
        options_.run.numerics == Numerics::Ane && agrees_in(Numerics::Declared, wrong.step);
    const bool is_precision = is_quirk || (options_.run.numerics != Numerics::Fp32 &&
                                           agrees_in(Numerics::Fp32, wrong.step));
    locate_in_reference(own, wrong, cause);
    if (is_precision) {
      const Trace exact = trace(model_, steps_, wrong.step,
                                with_numerics(is_quirk ? Numerics::Declared : Numerics::Fp32));
      const Trace::Entry* overflow = is_quirk ? nullptr : first_overflow(own, exact);
      cause.kind = is_quirk ? Cause::Kind::Quirk
                            : (overflow != nullptr ? Cause::Kind::Overflow : Cause::Kind::Rounding);
      if (const Trace::Entry* first =
              overflow != nullptr ? overflow : first_drift(own, exact, options_.tolerance)) {
        const Trace::Entry& right = exact.entries[first - own.entries.data()];
        cause.in_model = place_of(*first);
        cause.error = first->count == right.count ? first->error_from(right) : INFINITY;
      }
    }
    return cause;
  }

  void locate_in_reference(const Trace& own, const Agreement& wrong, Cause& cause) const {
    const Outputs& outputs = expected_.at(wrong.step);
    if (options_.reference == nullptr || wrong.output >= std::ssize(outputs)) {
      return;
    }
    // After a fault there are no outputs to compare, so the first that the model never made is
    // taken.
    const auto is_made = [&](const Tensor& output) {
      return std::ranges::any_of(own.entries,
                                 [&, wanted = sample_of(output)](const Trace::Entry& entry) {
                                   return entry.agrees_with(wanted, options_.tolerance);
                                 });
    };
    const auto unmade = wrong.output >= 0 ? outputs.begin() + wrong.output
                                          : std::ranges::find_if_not(outputs, is_made);
    const Trace expected = trace(*options_.reference, steps_, wrong.step, reference_options());
    const auto divergence =
        outputs.empty()
            ? std::nullopt
            : find_divergence(own, *options_.reference, expected,
                              unmade == outputs.end() ? outputs[0] : *unmade, options_.tolerance);
    if (!divergence) {
      return;
    }
    cause.in_reference = {divergence->what, divergence->name, divergence->op, divergence->source};
    if (divergence->counterpart != nullptr) {
      cause.in_model = place_of(*divergence->counterpart);
      cause.error = divergence->error;
      cause.kind =
          has_compressed_weight(*divergence->counterpart) ? Cause::Kind::Quantization : cause.kind;
    }
  }

  const Model& model_;
  const VerifyOptions& options_;
  Steps steps_;
  std::vector<Outputs> expected_;
};

}  // namespace

std::string_view name_of(Cause::Kind kind) {
  constexpr std::array kNames = {"converter-bug", "fp16-overflow", "rounding", "quantisation",
                                 "neural-engine-quirk"};
  return kNames.at(static_cast<size_t>(kind));
}

VerifyReport verify(const Model& model, const VerifyOptions& options) {
  require_tolerance(options.tolerance);
  require(options.reference != nullptr || !options.expected.empty(),
          "{}: give the outputs to expect (--expect), or a model to compare with (--against)",
          model.path);
  VerifyOptions filled = options;
  if (options.run.method.empty() && options.reference != nullptr &&
      options.reference->format == "pt2") {
    filled.run.method = method_for(model, *options.reference);
  }
  if (options.inputs.empty() && !options.expected.empty() &&
      Runner(model, options.run).inputs().empty()) {
    filled.inputs.resize(options.expected.size(), {"no inputs"});
  }
  require(
      options.expected.empty() || options.expected.size() == filled.inputs.size(),
      "{}: there are inputs for {}, but expected outputs for {}; --inputs needs one file for each",
      model.path, counted(std::ssize(filled.inputs), "step"), options.expected.size());
  return Verification(model, filled).run();
}

}  // namespace aneroid
