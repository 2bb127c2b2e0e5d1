#include "verdict/repair_check.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "host/samples.h"
#include "lower/kernel.h"
#include "verdict/judge.h"

namespace aneroid {
namespace {

/// NaN as a float and -1 as an integer, so that a read of memory that nothing has set shows.
constexpr uint8_t kPoison = 0xFF;

/// The values that are first written by an instruction that Aneroid cannot run. Repairs keep the
/// index of every value, so the same set serves the repaired method.
std::set<int> foreign_results(const Method& method) {
  std::set<int> defined(method.inputs.begin(), method.inputs.end());
  std::set<int> results;
  for (const Instruction& instruction : method.instructions) {
    const bool is_kernel = instruction.kind == Instruction::Kind::Kernel;
    for (const int index :
         is_kernel ? lower::kernel_outputs(instruction, method.values) : instruction.arguments) {
      if ((defined.insert(index).second || is_kernel) && !method.values[index].tensor.data &&
          !lacking_for(method, instruction).empty()) {
        results.insert(index);
      }
    }
  }
  return results;
}

/// Runs models alike, with made-up values for what cannot be run.
class MethodRuns {
 public:
  MethodRuns(const Model& original, const std::string& method, Steps inputs, int64_t bound,
             const std::map<const Model*, Quirks>& quirks)
      : method_(method), steps_(std::move(inputs)), bound_(bound), quirks_(quirks) {
    if (original.host) {
      made_up_ = foreign_results(original.host->method(method));
      is_poisoned_ = reads_only_set_memory(original.host->method(method));
    }
    const RunOptions plain = options(Numerics::Declared);
    // A repair may rename what the keys name.
    steps_ = steps_.empty()
                 ? generate_inputs(original, plain, flexible_inputs_of(original, method), bound_)
                 : Runner(original, plain).by_position(steps_);
  }

  int steps() const { return static_cast<int>(steps_.size()); }

  Judge judge_by(const Model& model, std::vector<Outputs> outputs, Tolerance tolerance,
                 bool is_compressed = false) {
    return {
        {model, options(Numerics::Declared), steps_, std::move(outputs)}, tolerance, is_compressed};
  }

  ModelRun as_function() {
    return [this](const Model& model, Numerics numerics) { return run(model, numerics); };
  }

  std::vector<Outputs> run(const Model& model, Numerics numerics) {
    RunOptions chosen = options(numerics);
    chosen.quirks = quirks_.contains(&model) ? std::optional(quirks_.at(&model)) : std::nullopt;
    Runner runner(model, chosen);
    handed_over_.clear();
    std::vector<Outputs> results;
    for (const StepData& step : steps_) {
      seed_ = results.size();
      filled_.clear();
      results.push_back(runner.run(step));
      std::ranges::move(std::exchange(handed_over_, {}), std::back_inserter(results.back()));
    }
    return results;
  }

 private:
  /// ExecuTorch's own buffers have no first value by default, and count on zeros.
  static bool reads_only_set_memory(const Method& method) {
    const auto updates_unset_buffer = [&](const Instruction& call) {
      const bool is_in_place = call.kind == Instruction::Kind::Kernel &&
                               call.arguments.size() > 1 &&
                               call.arguments.front() == call.arguments.back();
      return is_in_place && !method.values[call.arguments[0]].tensor.data;
    };
    return lacking_for(method).empty() &&
           std::ranges::none_of(method.instructions, updates_unset_buffer);
  }

  RunOptions options(Numerics numerics) {
    return {.method = method_,
            .numerics = numerics,
            .filler = is_poisoned_ ? kPoison : uint8_t{0},
            .stand_in = [this](const Instruction& call, MethodMemory& memory) {
              stand_in(call, memory);
            }};
  }

  void stand_in(const Instruction& call, MethodMemory& memory) {
    std::vector<int> arguments;
    for (const int index : call.arguments) {
      const HostValue& value = memory.values()[index];
      arguments.insert(
          arguments.end(), value.items.begin(),
          value.kind == HostValue::Kind::TensorList ? value.items.end() : value.items.begin());
      arguments.push_back(index);
    }
    std::erase_if(arguments, [&](int index) { return !memory.values()[index].is_tensor(); });
    for (const int index : arguments) {
      if (!made_up_.contains(index) && memory.values()[index].tensor.place) {
        handed_over_.push_back(memory.read(index).clone());
      }
    }
    for (const int index : arguments) {
      // A later call that reads it must not write it again.
      if (made_up_.contains(index) && filled_.insert(index).second) {
        memory.write(index, random_tensor(memory.values()[index].tensor.type(),
                                          (seed_ << 32U) + index, bound_));
      }
    }
  }

  std::string method_;
  Steps steps_;
  int64_t bound_;
  const std::map<const Model*, Quirks>& quirks_;
  std::set<int> made_up_;
  bool is_poisoned_ = false;
  uint64_t seed_ = 0;
  std::set<int> filled_;
  Outputs handed_over_;
};

/// One sentence for each output that differs at any step.
std::vector<std::string> changed_outputs(const Agreements& agreements, std::string_view why) {
  std::map<int, double> errors;
  for (const Agreement& agreement : agreements) {
    if (agreement.error > 0) {
      errors[agreement.output] = std::max(errors[agreement.output], agreement.error);
    }
  }
  std::vector<std::string> sentences;
  for (const auto& [output, error] : errors) {
    const std::string amount =
        std::isfinite(error)
            ? fmt::format(" by up to {}% of its largest value", plain_number(100 * error))
            : "";
    sentences.push_back(fmt::format("output_{} changed{}, {}.", output, amount, why));
  }
  return sentences;
}

bool has_nan(const Tensor& tensor) {
  return is_float(tensor.dtype()) &&
         std::ranges::any_of(tensor.to_reals(), [](double value) { return std::isnan(value); });
}

/// Where `old` has NaN that a repair has cured, there is nothing to compare with, so it takes the
/// values of `cured`. Returns the numbers of those outputs.
std::set<int> take_cures(std::vector<Outputs>& old, const std::vector<Outputs>& cured) {
  std::set<int> outputs;
  for (size_t step = 0; step < old.size(); ++step) {
    for (size_t i = 0; i < std::min(old[step].size(), cured[step].size()); ++i) {
      Tensor& tensor = old[step][i];
      if (tensor.shape() == cured[step][i].shape() && has_nan(tensor) && !has_nan(cured[step][i])) {
        std::vector<double> values = tensor.to_reals();
        std::ranges::transform(values, cured[step][i].to_reals(), values.begin(),
                               [](double was, double is) { return std::isnan(was) ? is : was; });
        tensor = Tensor::from_reals(tensor.dtype(), tensor.shape(), values);
        outputs.insert(static_cast<int>(i));
      }
    }
  }
  return outputs;
}

/// The comparison of one method before and after the repairs that keep its results.
class Comparison {
 public:
  Comparison(MethodRuns& runs, const Model& before, const Model& after, Tolerance tolerance,
             RepairCheck& result)
      : runs_(runs),
        before_(before),
        after_(after),
        tolerance_(tolerance),
        result_(result),
        old_half_(runs.run(before, verdict_numerics(tolerance))),
        new_half_(runs.run(after, verdict_numerics(tolerance))) {}

  const std::vector<Outputs>& old_outputs() const { return old_half_; }

  void judge() {
    result_.outputs = runs_.judge_by(before_, old_half_, tolerance_).compare(new_half_);
    const auto is_near = [](const Agreement& agreement) { return is_close(agreement.measures); };
    if (!result_.passes() || !(tolerance_ || std::ranges::all_of(result_.outputs, is_near))) {
      judge_in_fp32();
    } else if (!result_.has_generated_inputs) {
      report_what_is_left(
          runs_.judge_by(before_, runs_.run(before_, Numerics::Fp32), {}).compare(new_half_));
    }
  }

 private:
  /// Rounding differently may part two right programs, and curing an overflow has to. Then they
  /// must agree in fp32, and in fp16 the new one may not be much further from that than the old.
  void judge_in_fp32() {
    std::vector<Outputs> exact = runs_.run(before_, Numerics::Fp32);
    const std::vector<Outputs> new_exact = runs_.run(after_, Numerics::Fp32);
    const std::set<int> cured = take_cures(exact, new_exact);
    const Judge judge = runs_.judge_by(before_, std::move(exact), tolerance_);
    const Agreements old_errors = judge.compare(old_half_);
    const Agreements new_errors = judge.compare(new_half_);
    for (size_t i = 0; i < new_errors.size() && i < old_errors.size(); ++i) {
      if (!new_errors[i].holds() &&
          (old_errors[i].holds() || new_errors[i].error > 2 * old_errors[i].error)) {
        result_.outputs = new_errors;
        return;
      }
    }
    Agreements moved =
        std::exchange(result_.outputs, judge.judge(after_, new_exact, runs_.as_function()));
    result_.is_in_fp32 = true;
    for (Agreement& agreement : result_.outputs) {
      if (agreement.holds() && cured.contains(agreement.output)) {
        agreement.unjudged = "is cured of NaN, which the original gives in fp32 too";
      }
    }
    std::erase_if(moved,
                  [&](const Agreement& one) { return one.holds() || cured.contains(one.output); });
    const bool is_cured = all_hold(new_errors) && !all_hold(old_errors);
    std::ranges::copy(
        changed_outputs(moved, is_cured ? "and now agrees with fp32, which the original did not"
                                        : "through fp16's rounding alone"),
        std::back_inserter(result_.changes));
    if (!result_.has_generated_inputs) {
      report_what_is_left(new_errors);
    }
  }

  /// To be no worse than the original is not enough where the user's inputs overflow.
  void report_what_is_left(const Agreements& errors) {
    for (size_t i = 0; i < errors.size() && i < result_.outputs.size(); ++i) {
      Agreement& agreement = result_.outputs[i];
      if (!errors[i].holds() && agreement.holds()) {
        agreement = errors[i];
        if (std::isfinite(agreement.measures.noise)) {
          agreement.excuse("That is against fp32, from which the original is as far");
        }
      }
    }
  }

  MethodRuns& runs_;
  const Model& before_;
  const Model& after_;
  Tolerance tolerance_;
  RepairCheck& result_;
  std::vector<Outputs> old_half_;
  std::vector<Outputs> new_half_;
};

/// Adds what the repairs that are meant to change results did. Only compression has a right answer.
void add_intended_changes(MethodRuns& runs, const RepairStages& models,
                          const Comparison& comparison, Numerics numerics, RepairCheck& result) {
  Agreements moved;
  try {
    moved = runs.judge_by(models.original, runs.run(models.original, numerics), {}, true)
                .compare(comparison.old_outputs());
    result.against_original = moved;
    std::ranges::copy(changed_outputs(moved, "as the repairs intend"),
                      std::back_inserter(result.changes));
  } catch (const Error&) {
    result.changes.emplace_back(
        "The original cannot run as it is, so it was first given the repairs that change results.");
  }
  for (size_t i = 0; i < result.outputs.size(); ++i) {
    Agreement& agreement = result.outputs[i];
    if (!agreement.holds() || (i < moved.size() && moved[i].error == 0)) {
      continue;
    }
    if (models.is_only_compressed && !result.has_generated_inputs && i < moved.size()) {
      agreement = moved[i];
    } else {
      agreement.unjudged = "was meant to change, and only its source could judge that";
    }
  }
}

}  // namespace

RepairChecker::RepairChecker(const RepairStages& models, const TargetNames& target,
                             Tolerance tolerance)
    : models_(models), tolerance_(tolerance), index_bound_(index_bound(models.original)) {
  for (const Model* model : {&models.original, models.corrected, &models.repaired}) {
    if (model != nullptr && models_engine(verdict_numerics(tolerance)) &&
        !quirks_.contains(model)) {
      quirks_.emplace(model, quirks_for(*model, target));
    }
  }
}

RepairCheck RepairChecker::check(const std::string& method, Steps inputs,
                                 const Progress& progress) const {
  const Model& original = models_.original;
  RepairCheck result{.method = method, .has_generated_inputs = inputs.empty()};
  result.stood_in_for = original.host ? lacking_for(original.host->method(method)) : "";
  MethodRuns runs(original, method, std::move(inputs), index_bound_, quirks_);
  result.steps = runs.steps();
  progress(fmt::format("running {} as it was and as repaired", method));
  Comparison comparison(runs, models_.corrected != nullptr ? *models_.corrected : original,
                        models_.repaired, tolerance_, result);
  comparison.judge();
  if (models_.corrected != nullptr) {
    add_intended_changes(runs, models_, comparison, verdict_numerics(tolerance_), result);
  }
  return result;
}

}  // namespace aneroid
