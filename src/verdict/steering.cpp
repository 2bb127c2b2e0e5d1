#include "verdict/steering.h"

#include <algorithm>
#include <iterator>
#include <list>
#include <set>

#include "analysis/flow.h"
#include "ops/checks.h"

namespace aneroid {
namespace {

/// The reference's scores are kept for all steps. Past this many, its choices are not followed.
constexpr int64_t kMostScores = int64_t{1} << 27;
/// If more of an op's choices change than this share, fp16 has lost what sets the scores apart.
constexpr double kMostSwapped = 0.2;

/// The ops that rank or compare what a layer has made. Any other can be made exact at no cost.
std::set<const Op*> choosers_of(const Model& model) {
  std::set<const Op*> choosers;
  for (const FunctionSite& site : function_sites(model)) {
    const Function& function = function_at(model, site);
    const Graph graph(function);
    const Flow flow(graph);
    for (const Op& op : function.body.ops) {
      const bool chooses =
          is_ranking(op) || is_comparison(op) || is_one_of(op, {"equal", "not_equal"});
      if (chooses && is_float(function[*op.input("x")].type.dtype) &&
          flow.follows_layer(op.outputs[0])) {
        choosers.insert(&op);
      }
    }
  }
  return choosers;
}

/// The parameters of a chooser that hold scores, or the threshold for them.
std::vector<std::string_view> score_parameters(const OpCall& call) {
  return call.has("y") ? std::vector<std::string_view>{"x", "y"}
                       : std::vector<std::string_view>{"x"};
}

/// For a ranking, which things each row keeps counts, and not their order.
int64_t count_swapped(const OpCall& call, const Tensor& own, const Tensor& other) {
  const Shape& x = call.shape("x");
  const int axis = ops::checked_axis(call.integer("axis", -1), static_cast<int>(x.size()));
  const int64_t inner = element_count({x.begin() + axis + 1, x.end()});
  const int64_t kept = own.count() / (element_count(x) / x[axis]);
  const auto picks_of = [&](const Tensor& places) {
    std::vector<int64_t> picks = places.to_ints();
    for (int64_t i = 0; i < std::ssize(picks); ++i) {
      picks[i] += (i / (kept * inner) * inner + i % inner) * x[axis];
    }
    std::ranges::sort(picks);
    return picks;
  };
  std::vector<int64_t> swapped;
  std::ranges::set_difference(picks_of(own), picks_of(other), std::back_inserter(swapped));
  return std::ssize(swapped);
}

Overruled change_between(const OpCall& call, const Tensor& own, const Tensor& other) {
  const std::vector<int64_t> left = own.to_ints();
  const std::vector<int64_t> right = other.to_ints();
  Overruled change;
  for (size_t i = 0; i < left.size(); ++i) {
    change.moved += left[i] != right[i] ? 1 : 0;
  }
  if (is_ranking(call.op)) {
    change.swapped = change.moved > 0 ? count_swapped(call, own, other) : 0;
    change.picks = own.count();
  } else {
    // The rarer answer is the one that picks something out.
    const int64_t falses = std::ranges::count(right, 0);
    change.swapped = change.moved;
    change.picks = std::min(falses, own.count() - falses);
  }
  return change;
}

/// The scores that the reference's choosers saw, and runs that choose by those.
class Steering {
 public:
  explicit Steering(const Judge& judge)
      : most_noise_(judge.limits().noise),
        // Compression can really harm a router, so it may swap no more than may jump in any output.
        most_swapped_(judge.is_compressed() ? kCompressionLimits.jumps : kMostSwapped),
        scores_(judge.reference().steps.size()) {
    const Reference& reference = judge.reference();
    const Model& model = reference.origin ? *reference.origin : reference.model;
    const std::set<const Op*> choosers = choosers_of(model);
    size_t step = 0;
    int64_t kept = 0;
    RunOptions options = reference.options;
    options.numerics = Numerics::Fp32;
    options.reviser = [&](const OpCall& call, Results&) {
      if (!choosers.contains(&call.op)) {
        return;
      }
      kept += call.tensor("x").count();
      if (kept <= kMostScores) {
        choices_.push_back({call.op.type, step, scores_[step].size()});
        for (const std::string_view parameter : score_parameters(call)) {
          scores_[step].push_back(call.tensor(parameter).as(DType::F32).clone());
        }
      }
    };
    Runner runner(model, options);
    for (; step < reference.steps.size(); ++step) {
      runner.run(reference.steps[step]);
    }
  }

  struct Run {
    /// For each step, the outputs and then the scores.
    std::vector<Outputs> values;
    std::vector<Overruled> overruled;
  };

  Run run(const Model& model, const Steps& steps, RunOptions options) const {
    const std::set<const Op*> choosers = choosers_of(model);
    std::list<Choice> unmet = choices_;
    // A choice that a pass has rewritten is not met. It is then the model's own, as in any run.
    std::vector<Outputs> scores = scores_;
    std::vector<Overruled> overruled(steps.size());
    size_t step = 0;
    options.reviser = [&](const OpCall& call, Results& results) {
      if (!choosers.contains(&call.op)) {
        return;
      }
      const auto met = std::ranges::find_if(unmet, [&](const Choice& choice) {
        return choice.step == step && is_same_choice(choice, call);
      });
      if (met != unmet.end()) {
        size_t place = met->first_score;
        for (const std::string_view parameter : score_parameters(call)) {
          scores[step][place++] = call.tensor(parameter).as(DType::F32).clone();
        }
        // A top-k keeps its own values, which are much the same in any order of near ties.
        overruled[step] += overrule(*met, call, std::get<Tensor>(results.back()));
        unmet.erase(met);
      }
    };
    Runner runner(model, options);
    std::vector<Outputs> outputs;
    for (; step < steps.size(); ++step) {
      outputs.push_back(runner.run(steps[step]));
    }
    return {followed_by(std::move(outputs), scores), overruled};
  }

  std::vector<Outputs> with_scores(std::vector<Outputs> outputs) const {
    return followed_by(std::move(outputs), scores_);
  }

 private:
  /// One call of a chooser.
  struct Choice {
    std::string type;
    size_t step = 0;
    size_t first_score = 0;
  };

  static std::vector<Outputs> followed_by(std::vector<Outputs> outputs,
                                          const std::vector<Outputs>& scores) {
    for (size_t step = 0; step < outputs.size(); ++step) {
      outputs[step].insert(outputs[step].end(), scores[step].begin(), scores[step].end());
    }
    return outputs;
  }

  /// Two models name and order their ops differently, so a choice is known by its scores.
  bool is_same_choice(const Choice& choice, const OpCall& call) const {
    size_t place = choice.first_score;
    return choice.type == call.op.type &&
           std::ranges::all_of(score_parameters(call), [&](std::string_view parameter) {
             const Tensor& expected = scores_[choice.step][place++];
             const Tensor given = call.tensor(parameter).as(DType::F32);
             return given.shape() == expected.shape() &&
                    measure(values_of(given), values_of(expected), {}).noise <= most_noise_;
           });
  }

  /// The model's own op is given the reference's scores, so a fault in the op itself still shows.
  Overruled overrule(const Choice& choice, const OpCall& call, Tensor& result) const {
    OpCall steered = call;
    size_t place = choice.first_score;
    for (const std::string_view parameter : score_parameters(call)) {
      steered.operands[&call.operand(parameter) - call.operands.data()].tensor =
          &scores_[choice.step][place++];
    }
    Tensor chosen = std::get<Tensor>(evaluate(*find_op(call.op.type), steered).back());
    const Overruled change = change_between(call, result, chosen);
    if (static_cast<double>(change.swapped) >
        std::max(most_swapped_ * static_cast<double>(change.picks), 2.0)) {
      return {};
    }
    result = std::move(chosen);
    return change;
  }

  double most_noise_;
  double most_swapped_;
  std::list<Choice> choices_;
  std::vector<Outputs> scores_;
};

RunOptions with_numerics(RunOptions options, Numerics numerics) {
  options.numerics = numerics;
  return options;
}

/// Empty if the model makes the reference's choices by itself.
Agreements judge_steered(const Judge& judge, const Model& model, const RunOptions& options) {
  const Reference& reference = judge.reference();
  const Steps& steps = reference.steps;
  const Steering steering(judge);
  const Steering::Run given = steering.run(model, steps, options);
  if (std::ranges::all_of(given.overruled, [](const Overruled& step) { return step.moved == 0; })) {
    return {};
  }
  const Judge steered(
      {reference.model, reference.options, steps, steering.with_scores(reference.outputs)},
      std::nullopt, judge.is_compressed());
  Agreements agreements =
      steered.judge(model, given.values, [&](const Model& one, Numerics numerics) {
        return steering.run(one, steps, with_numerics(options, numerics)).values;
      });
  std::erase_if(agreements, [&](const Agreement& agreement) {
    return agreement.holds() && agreement.output >= std::ssize(reference.outputs[agreement.step]);
  });
  for (Agreement& agreement : agreements) {
    agreement.overruled = given.overruled[agreement.step];
  }
  return agreements;
}

}  // namespace

Agreements judge_in_full(const Judge& judge, const Model& model, const std::vector<Outputs>& given,
                         const RunOptions& options) {
  Agreements own = judge.judge(model, given, [&](const Model& one, Numerics numerics) {
    return run(one, judge.reference().steps, with_numerics(options, numerics));
  });
  if (verdict_of(own) == Verdict::Agrees || judge.tolerance() || choosers_of(model).empty()) {
    return own;
  }
  const Agreements steered = judge_steered(judge, model, options);
  return verdict_of(steered) == Verdict::Agrees ? steered : own;
}

}  // namespace aneroid
