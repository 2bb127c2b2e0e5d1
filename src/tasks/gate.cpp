#include "tasks/gate.h"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

#include "lower/kernel.h"
#include "tasks/samples.h"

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
class Trials {
 public:
  Trials(const Model& original, const std::string& method, Steps inputs)
      : method_(method), steps_(std::move(inputs)), bound_(index_bound(original)) {
    if (original.host) {
      made_up_ = foreign_results(original.host->method(method));
      is_poisoned_ = reads_only_set_memory(original.host->method(method));
    }
    if (steps_.empty()) {
      steps_ = generate_inputs(original, Runner(original, options(Numerics::Declared)).inputs());
    }
  }

  int steps() const { return static_cast<int>(steps_.size()); }

  std::vector<Outputs> run(const Model& model, Numerics numerics) {
    Runner runner(model, options(numerics));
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
        std::isfinite(error) ? fmt::format(" by up to {:.2g}% of its largest value", 100 * error)
                             : "";
    sentences.push_back(fmt::format("output_{} changed{}, {}.", output, amount, why));
  }
  return sentences;
}

/// Rounding differently may part two right programs, and curing an overflow has to. Then they must
/// agree in fp32, and in fp16 the new one may not be much further from that than the old.
void judge_in_fp32(Trials& trials, const Model& before, const Model& after,
                   const std::vector<Outputs>& old_half, const std::vector<Outputs>& new_half,
                   double tolerance, GateResult& result) {
  const std::vector<Outputs> exact = trials.run(before, Numerics::Fp32);
  const Agreements old_errors = compare(old_half, exact, tolerance);
  const Agreements new_errors = compare(new_half, exact, tolerance);
  Agreements moved = result.outputs;
  std::erase_if(moved, [](const Agreement& agreement) { return agreement.holds(); });
  for (size_t i = 0; i < new_errors.size() && i < old_errors.size(); ++i) {
    if (!new_errors[i].holds() &&
        (old_errors[i].holds() || new_errors[i].error > 2 * old_errors[i].error)) {
      return;
    }
  }
  result.outputs = compare(trials.run(after, Numerics::Fp32), exact, tolerance);
  result.is_in_fp32 = true;
  const bool is_cured = all_hold(new_errors) && !all_hold(old_errors);
  std::ranges::copy(
      changed_outputs(moved, is_cured ? "and now agrees with fp32, which the original did not"
                                      : "through fp16's rounding alone"),
      std::back_inserter(result.changes));
}

}  // namespace

GateResult run_gate(const GateModels& models, const std::string& method, Steps inputs,
                    double tolerance, const Progress& progress) {
  GateResult result{.method = method, .has_generated_inputs = inputs.empty()};
  result.stood_in_for =
      models.original.host ? lacking_for(models.original.host->method(method)) : "";
  Trials trials(models.original, method, std::move(inputs));
  result.steps = trials.steps();
  const Model& baseline = models.corrected != nullptr ? *models.corrected : models.original;
  progress(fmt::format("running {} as it was", method));
  const std::vector<Outputs> before = trials.run(baseline, Numerics::Declared);
  if (models.corrected != nullptr) {
    try {
      result.changes =
          changed_outputs(compare(before, trials.run(models.original, Numerics::Declared), 0),
                          "as the repairs intend");
    } catch (const Error&) {
      result.changes = {
          "The original cannot run as it is, so it was first given the repairs that change "
          "results."};
    }
  }
  progress(fmt::format("running {} as repaired", method));
  const std::vector<Outputs> after = trials.run(models.repaired, Numerics::Declared);
  result.outputs = compare(after, before, tolerance);
  if (!result.passes()) {
    progress(fmt::format("running {} in fp32", method));
    judge_in_fp32(trials, baseline, models.repaired, before, after, tolerance, result);
  }
  return result;
}

}  // namespace aneroid
