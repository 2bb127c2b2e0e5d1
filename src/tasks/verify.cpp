#include "tasks/verify.h"

#include <algorithm>
#include <set>

#include "compiler/as_module.h"
#include "host/samples.h"
#include "ir/core_ml_facts.h"
#include "support/text.h"
#include "verdict/judge.h"
#include "verdict/steering.h"

namespace aneroid {
namespace {

/// Recorded outputs are often saved for one sample, without the batch axis of 1.
void restore_batch_axes(std::vector<Outputs>& expected, const std::vector<Outputs>& given) {
  for (size_t step = 0; step < given.size(); ++step) {
    for (size_t i = 0; i < std::min(given[step].size(), expected[step].size()); ++i) {
      Shape shape = expected[step][i].shape();
      shape.insert(shape.begin(), 1);
      if (shape == given[step][i].shape()) {
        expected[step][i] = expected[step][i].reshaped(shape);
      }
    }
  }
}

/// Core ML has neither booleans nor rank 0, so a package gives floats and [1] for them.
void as_core_ml_gives(std::vector<Outputs>& expected, const std::vector<Outputs>& given) {
  for (size_t step = 0; step < given.size(); ++step) {
    for (size_t i = 0; i < std::min(given[step].size(), expected[step].size()); ++i) {
      Tensor& wanted = expected[step][i];
      const Tensor& got = given[step][i];
      wanted = wanted.dtype() == DType::Bool ? wanted.as(got.dtype()) : wanted;
      wanted =
          (wanted.rank() == 0 || wanted.rank() > kMaxCoreMlRank) && wanted.count() == got.count()
              ? wanted.reshaped(got.shape())
              : wanted;
    }
  }
}

/// The methods that compute something, or the functions of a lone program.
std::vector<std::string> methods_of(const Model& model) {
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
  return names;
}

/// The method to compare. `compile` names several after the files of their PyTorch programs.
std::string method_for(const Model& model, const VerifyOptions& options) {
  if (!options.run.method.empty() || options.reference == nullptr ||
      options.reference->format != "pt2") {
    return options.run.method;
  }
  const std::vector<std::string> names = methods_of(model);
  std::string stem = Path(options.reference->path).stem().string();
  if (std::ranges::count(names, stem) > 0) {
    return stem;
  }
  require(names.size() < 2 || std::ranges::count(names, model.host ? "forward" : "main") > 0,
          "{}: say with --method which of {} to compare with {}", model.path, join(names),
          options.reference->path);
  return "";
}

bool has_like_methods(const Model& model, const Model* reference) {
  return reference != nullptr && reference->format != "pt2" &&
         reference->host.has_value() == model.host.has_value();
}

RunOptions reference_options(const Model& model, const VerifyOptions& options) {
  return {.method = has_like_methods(model, options.reference) ? options.run.method : "",
          .threads = options.run.threads};
}

/// The comparison of one method.
class Verification {
 public:
  Verification(const Model& model, const VerifyOptions& options)
      : model_(model), options_(options), reference_(options.reference) {}

  VerifyReport run() {
    Runner runner(model_, options_.run);
    prepare(runner);
    VerifyReport report = described();
    report.is_compressed |= !options_.tolerance && runner.is_compressed_inside();
    std::vector<Outputs> given;
    try {
      for (const StepData& step : steps_) {
        options_.progress(fmt::format("running step {} of {}", given.size() + 1, steps_.size()));
        given.push_back(runner.run(step));
      }
    } catch (const ModelFault& fault) {
      report.fault = fault.what();
    }
    const Judge judge = judge_for(given, report.is_compressed);
    // Apple's runtime can neither round otherwise nor show the values inside.
    report.outputs = !report.fault.empty() || model_.is_core_ai()
                         ? judge.compare(given)
                         : judge_in_full(judge, model_, given, options_.run);
    if (report.verdict() == Verdict::Disagrees && !model_.is_core_ai()) {
      options_.progress("looking for the first op that goes wrong");
      const auto wrong = std::ranges::find(report.outputs, false, &Agreement::holds);
      const bool is_fault = wrong == report.outputs.end();
      report.cause = find_cause(model_, options_.run, judge, reference_,
                                is_fault ? static_cast<int>(given.size()) : wrong->step,
                                is_fault ? -1 : wrong->output);
    }
    return report;
  }

 private:
  VerifyReport described() const {
    const std::string reference = reference_ != nullptr ? reference_->path : "";
    const char* giver = options_.is_judged_by_pytorch ? "PyTorch" : "the expected outputs";
    return {.path = model_.path,
            .reference = reference,
            .tolerance = options_.tolerance,
            .steps = static_cast<int>(steps_.size()),
            .has_generated_inputs = options_.inputs.empty() || options_.has_generated_inputs,
            .compared_with = options_.expected.empty() ? reference : giver,
            .is_compressed = !options_.tolerance && is_compressed_beside(model_, reference_),
            .unjudged = model_.programs.empty() ? "it has no Core ML program" : "",
            .is_run_by_apple = model_.is_core_ai()};
  }

  Judge judge_for(const std::vector<Outputs>& given, bool is_compressed) {
    if (!options_.expected.empty() && !options_.is_judged_by_pytorch) {
      restore_batch_axes(expected_, given);
    }
    if (!model_.host) {
      as_core_ml_gives(expected_, given);
    }
    return {{reference_ != nullptr ? *reference_ : model_,
             reference_ != nullptr ? reference_options(model_, options_) : options_.run, steps_,
             std::move(expected_)},
            options_.tolerance,
            is_compressed};
  }

  void prepare(const Runner& runner) {
    steps_ = options_.inputs;
    if (reference_ != nullptr) {
      const Runner reference(*reference_, reference_options(model_, options_));
      steps_ = steps_.empty() ? verify_inputs(model_, options_) : steps_;
      std::set<std::string_view> names;
      for (const Runner::Input& port : reference.inputs()) {
        names.insert(port.name);
      }
      const auto is_known = [&](const auto& array) { return names.contains(array.first); };
      for (StepData& step : steps_) {
        const bool suits_reference =
            options_.inputs.empty() || std::ranges::all_of(step.arrays, is_known);
        step = (suits_reference ? reference : runner).by_position({step})[0];
      }
    }
    for (const StepData& step : options_.expected) {
      expected_.push_back(runner.in_output_order(step));
    }
    if (expected_.empty()) {
      options_.progress("running the reference");
      expected_ = aneroid::run(*reference_, steps_, reference_options(model_, options_));
    }
  }

  const Model& model_;
  const VerifyOptions& options_;
  const Model* reference_;
  Steps steps_;
  std::vector<Outputs> expected_;
};

/// Goes on from `report` to the other methods that both models have, until one does not agree.
VerifyReport with_other_methods(const Model& model, VerifyOptions options, VerifyReport report,
                                bool compares_all) {
  std::vector<std::string> others = methods_of(model);
  const std::vector<std::string> theirs =
      compares_all ? methods_of(*options.reference) : std::vector<std::string>();
  if (others.empty() || (others.size() < 2 && theirs.size() < 2)) {
    return report;
  }
  const std::string& asked = options.run.method;
  std::vector<std::string> compared = {model.host ? model.host->method(asked).name
                                                  : model.programs[0].function(asked).name};
  std::erase(others, compared[0]);
  std::vector<std::string> left_out;
  std::ranges::copy_if(theirs, std::back_inserter(left_out), [&](const std::string& name) {
    return name != compared[0] && std::ranges::count(others, name) == 0;
  });
  options.inputs.clear();
  for (const std::string& name : others) {
    if (!report.passes() || std::ranges::count(theirs, name) == 0) {
      left_out.push_back(name);
      continue;
    }
    options.run.method = compared.emplace_back(name);
    if (VerifyReport own = Verification(model, options).run(); !own.passes()) {
      report = std::move(own);
    } else {
      std::ranges::move(own.outputs, std::back_inserter(report.outputs));
    }
  }
  report.methods = std::move(compared);
  report.left_out = std::move(left_out);
  return report;
}

VerifyReport verify_as_it_is(const Model& model, const VerifyOptions& options) {
  require_tolerance(options.tolerance);
  require(options.reference != nullptr || !options.expected.empty(),
          "{}: give the outputs to expect (--expect), or a model to compare with (--against)",
          model.path);
  VerifyOptions filled = options;
  filled.run.method = method_for(model, options);
  if (!model.is_core_ai() && !options.keeps_numerics &&
      options.run.numerics == Numerics::Declared) {
    filled.run.numerics = verdict_numerics(options.tolerance);
  }
  if (options.inputs.empty() && !options.expected.empty() &&
      Runner(model, options.run).inputs().empty()) {
    filled.inputs.resize(options.expected.size(), {"no inputs"});
  }
  require(
      options.expected.empty() || options.expected.size() == filled.inputs.size(),
      "{}: there are inputs for {}, but expected outputs for {}; --inputs needs one file for each",
      model.path, counted(std::ssize(filled.inputs), "step"), options.expected.size());
  const bool compares_all = options.run.method.empty() && options.expected.empty() &&
                            has_like_methods(model, options.reference);
  return with_other_methods(model, filled, Verification(model, filled).run(), compares_all);
}

}  // namespace

Verdict VerifyReport::verdict() const {
  const Verdict own = fault.empty() ? verdict_of(outputs) : Verdict::Disagrees;
  return own == Verdict::Agrees && !unjudged.empty() ? Verdict::NotJudged : own;
}

bool VerifyReport::passes() const {
  return agrees() || (tolerance && verdict() == Verdict::NotJudged &&
                      std::ranges::none_of(outputs, &Agreement::is_mostly_nan));
}

Steps verify_inputs(const Model& model, const VerifyOptions& options) {
  // A PyTorch program knows its example shapes and its true dtypes.
  const Model& reference = *options.reference;
  if (model.is_core_ai()) {
    return generate_inputs(reference, reference_options(model, options), {},
                           index_bound(reference));
  }
  const bool may_differ = !model.host && reference.format == "pt2";
  return generate_inputs(reference, reference_options(model, options),
                         flexible_inputs_of(may_differ ? compiler::undressed(model, {}) : model,
                                            method_for(model, options)),
                         index_bound(reference));
}

Steps as_module_takes(const Model& model, const VerifyOptions& options) {
  const std::string method = method_for(model, options);
  const compiler::ImageInputs images = compiler::image_inputs_of(model, method);
  return images.empty() ? options.inputs
                        : compiler::without_photos(options.inputs, images,
                                                   Runner(model, {.method = method}).inputs());
}

VerifyReport verify(const Model& model, const VerifyOptions& options) {
  const bool has_source = options.reference != nullptr && options.reference->format == "pt2";
  if (model.host || model.is_core_ai() || (!has_source && !options.is_judged_by_pytorch)) {
    return verify_as_it_is(model, options);
  }
  require_program(model);
  VerifyOptions converted = options;
  converted.inputs = as_module_takes(model, options);
  Model module =
      compiler::undressed(model, compiler::image_inputs_of(model, method_for(model, options)));
  if (has_source) {
    compiler::keep_buffers(module, *options.reference);
  }
  return verify_as_it_is(module, converted);
}

}  // namespace aneroid
