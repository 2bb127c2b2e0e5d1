#include "verdict/cause.h"

#include <algorithm>
#include <array>

#include "verdict/divergence.h"
#include "verdict/judge.h"

namespace aneroid {
namespace {

/// Values inside two models are taken for the same within this share of the largest.
constexpr double kLikeness = 0.01;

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

/// The first op that makes NaN of an fp16 constant that was too large, and so is infinite.
const Trace::Entry* spoiled_by_constant(const Trace& run) {
  const auto first = std::ranges::find_if(run.entries, [](const Trace::Entry& entry) {
    return std::ranges::any_of(entry.sample, [](double value) { return std::isnan(value); });
  });
  bool found = false;
  if (first != run.entries.end() && first->op != nullptr) {
    for_each_operand(*first->op, [&](ValueId id) {
      const Tensor* value = first->function->constant(id);
      found = found || (value != nullptr && value->dtype() == DType::F16 && value->count() == 1 &&
                        std::isinf(value->to_reals()[0]));
    });
  }
  return found ? &*first : nullptr;
}

class CauseSearch {
 public:
  CauseSearch(const Model& model, const RunOptions& options, const Judge& judge, int step)
      : model_(model),
        options_(options),
        judge_(judge),
        likeness_(judge.tolerance().value_or(kLikeness)),
        steps_(judge.reference().steps.begin(), judge.reference().steps.begin() + step + 1),
        own_(trace(model, steps_, step, options)),
        cause_{.step = step} {}

  Cause run(const Model* reference, int output) && {
    if (reference != nullptr) {
      locate_in(*reference, output);
    } else if (is_compressed_beside(model_, nullptr)) {
      cause_.kind = Cause::Kind::Quantization;
    }
    try {
      blame_arithmetic();
    } catch (const ModelFault&) {
      return cause_;  // No arithmetic cures that.
    }
    return cause_;
  }

 private:
  RunOptions with_numerics(Numerics numerics) const {
    RunOptions options = options_;
    options.numerics = numerics;
    return options;
  }

  void blame_arithmetic() {
    const ModelRun run = [&](const Model& model, Numerics numerics) {
      return aneroid::run(model, steps_, with_numerics(numerics));
    };
    if (judge_.is_right_in_fp32(model_, run)) {
      const bool is_quirk = models_engine(options_.numerics) &&
                            all_hold(judge_.compare(run(model_, Numerics::Declared)));
      locate_drift(is_quirk);
    } else if (const Trace::Entry* spoiled = spoiled_by_constant(own_)) {
      cause_.kind = Cause::Kind::Overflow;
      cause_.in_model = place_of(*spoiled);
      cause_.error = INFINITY;
    }
  }

  void locate_drift(bool is_quirk) {
    const Trace exact = trace(model_, steps_, cause_.step,
                              with_numerics(is_quirk ? Numerics::Declared : Numerics::Fp32));
    const Trace::Entry* overflow = first_overflow(own_, exact);
    cause_.kind = is_quirk ? Cause::Kind::Quirk
                           : (overflow != nullptr ? Cause::Kind::Overflow : Cause::Kind::Rounding);
    if (const Trace::Entry* first =
            overflow != nullptr ? overflow : first_drift(own_, exact, likeness_)) {
      const Trace::Entry& right = exact.entries[first - own_.entries.data()];
      cause_.in_model = place_of(*first);
      cause_.error = first->count == right.count ? first->error_from(right) : INFINITY;
    }
  }

  void locate_in(const Model& reference, int output) {
    const Outputs& outputs = judge_.reference().outputs.at(cause_.step);
    if (output >= std::ssize(outputs) || outputs.empty()) {
      return;
    }
    // After a fault there are no outputs to compare, so the first that the model never made is
    // taken.
    const auto is_made = [&](const Tensor& wanted) {
      return std::ranges::any_of(own_.entries,
                                 [&, sample = sample_of(wanted)](const Trace::Entry& entry) {
                                   return entry.agrees_with(sample, likeness_);
                                 });
    };
    const auto unmade =
        output >= 0 ? outputs.begin() + output : std::ranges::find_if_not(outputs, is_made);
    const Trace expected = trace(reference, steps_, cause_.step, judge_.reference().options);
    const std::optional<Divergence> divergence = find_divergence(
        own_, reference, expected, unmade == outputs.end() ? outputs[0] : *unmade, likeness_);
    if (!divergence) {
      return;
    }
    cause_.in_reference = {divergence->what, divergence->name, divergence->op, divergence->source};
    if (divergence->counterpart != nullptr) {
      cause_.in_model = place_of(*divergence->counterpart);
      cause_.error = divergence->error;
      if (has_compressed_weight(*divergence->counterpart) &&
          is_compressed_beside(model_, &reference)) {
        cause_.kind = Cause::Kind::Quantization;
      }
    }
  }

  const Model& model_;
  const RunOptions& options_;
  const Judge& judge_;
  double likeness_;
  Steps steps_;
  Trace own_;
  Cause cause_;
};

}  // namespace

std::string_view name_of(Cause::Kind kind) {
  constexpr std::array kNames = {"converter-bug", "fp16-overflow", "rounding", "quantisation",
                                 "neural-engine-quirk"};
  return kNames.at(static_cast<size_t>(kind));
}

Cause find_cause(const Model& model, const RunOptions& options, const Judge& judge,
                 const Model* reference, int step, int output) {
  return CauseSearch(model, options, judge, step).run(reference, output);
}

}  // namespace aneroid
