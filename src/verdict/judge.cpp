#include "verdict/judge.h"

#include <algorithm>
#include <map>

#include "analysis/graph.h"
#include "support/text.h"
#include "support/thread_pool.h"
#include "verdict/difference.h"
#include "verdict/dither.h"

namespace aneroid {
namespace {

using Decision = OutputRole::Decision;

/// Whether `test` holds for every value of an output, in all steps. It reads no more than it must.
template <typename Test>
bool all_values(const std::vector<Outputs>& steps, size_t output, Test test) {
  constexpr int64_t kRun = 1 << 12;
  for (const Outputs& step : steps) {
    const int64_t count = output < step.size() ? step[output].count() : 0;
    for (int64_t first = 0; first < count; first += kRun) {
      const Tensor run = step[output].elements(first, std::min(kRun, count - first));
      if (!std::ranges::all_of(run.to_reals(), test)) {
        return false;
      }
    }
  }
  return true;
}

/// The one value that an output holds in all steps, which may be NaN; nothing if it varies.
std::optional<double> only_value(const std::vector<Outputs>& steps, size_t output) {
  std::optional<double> first;
  const bool is_one = all_values(steps, output, [&](double value) {
    first = first.value_or(value);
    return value == *first || (std::isnan(value) && std::isnan(*first));
  });
  return is_one ? first : std::nullopt;
}

bool is_mostly_nan(const std::vector<Outputs>& steps, size_t output) {
  int64_t excess = 0;
  for (const Outputs& step : steps) {
    if (output < step.size() && is_float(step[output].dtype())) {
      const Tensor floats = step[output].as(DType::F32);
      const auto is_nan = [](float value) { return std::isnan(value); };
      excess += 2 * std::ranges::count_if(values_of(floats), is_nan) - floats.count();
    }
  }
  return excess > 0;
}

/// Whether any input has two values. If none has, it is no surprise that an output has not.
bool has_varied_inputs(const Steps& steps) {
  std::vector<Outputs> arrays;
  for (const StepData& step : steps) {
    std::ranges::transform(step.arrays, std::back_inserter(arrays.emplace_back()),
                           [](const auto& array) { return array.second; });
  }
  for (size_t i = 0; !arrays.empty() && i < arrays[0].size(); ++i) {
    if (!only_value(arrays, i)) {
      return true;
    }
  }
  return false;
}

/// The typical size, over all steps, of each output that has too few values to show it in one. The
/// two logits of a sentence that is hard to call are both near 0, with the error of any others.
std::map<int, double> usual_sizes(const std::vector<Outputs>& steps) {
  constexpr int64_t kMostValues = 16;
  std::map<int, std::vector<float>> values;
  for (const Outputs& step : steps) {
    for (int i = 0; i < std::ssize(step); ++i) {
      if (step[i].count() <= kMostValues) {
        const Tensor floats = step[i].as(DType::F32);
        std::ranges::copy(values_of(floats), std::back_inserter(values[i]));
      }
    }
  }
  std::map<int, double> sizes;
  for (const auto& [output, own] : values) {
    sizes[output] = typical_size(own);
  }
  return sizes;
}

/// Takes `measures` as far as `other` in each way that they are not yet.
void widen(Measures& measures, const Measures& other) {
  measures.noise = std::max(measures.noise, other.noise);
  measures.worst = std::max(measures.worst, other.worst);
  measures.jumps = std::max(measures.jumps, other.jumps);
  measures.has_other_count |= other.has_other_count;
}

}  // namespace

/// What a model gives in fp32, and how far the rounding of its constants can move that.
class Judge::Rounding {
 public:
  Rounding(const Judge& judge, const Model& model, const ModelRun& run)
      : judge_(judge), model_(model), run_(run), exact_(run(model, Numerics::Fp32)) {
    errors_ = by_output(judge.compare_all(exact_, judge.reference_.outputs, kCloseLimits));
  }

  bool explains_all() {
    return std::ranges::all_of(errors_, [&](const auto& entry) { return explains(entry.first); });
  }

  /// Whether the error that `output` has in fp32 is no more than rounded constants give.
  bool explains(int output) {
    return all_hold(errors_.at(output)) || is_within(output, pooled(errors_.at(output)), 2);
  }

  /// Whether `measures` are at most `factor` times what dithering gives. It moves a constant over
  /// three times as far as rounding does.
  bool is_within(int output, const Measures& measures, double factor) {
    // A near tie falls either way, so each draw has only an even chance of showing it.
    const uint32_t most_draws = judge_.role(output).decision == Decision::None ? 2 : 8;
    while (!is_within_draws(output, measures, factor) && draws_ < most_draws &&
           has_halves(model_)) {
      const std::vector<Outputs> moved = run_(dithered(model_, ++draws_), Numerics::Fp32);
      for (const auto& [i, steps] : by_output(judge_.compare_all(moved, exact_, kCloseLimits))) {
        widen(moves_[i], pooled(steps));
      }
    }
    return is_within_draws(output, measures, factor);
  }

 private:
  bool is_within_draws(int output, const Measures& measures, double factor) {
    const Measures& moved = moves_[output];
    // If the last bits change how many things are chosen, no value has to keep its place.
    if (moved.has_other_count) {
      return measures.has_other_count || std::isfinite(measures.noise);
    }
    // A few decisions that lie near a tie may all happen to withstand the draws.
    const bool is_tied = std::ranges::all_of(errors_.at(output), [&](const Agreement& agreement) {
      return agreement.measures.jumps == 0 ||
             (judge_.role(output).follows_layer && agreement.measures.jumps <= 2);
    });
    const auto unexplained = static_cast<double>(measures.jumps - measures.ties);
    // One step of a large rounded value is no jump, and is too rare for the draws to be sure to
    // show.
    const bool has_steps = judge_.role(output).decision == Decision::Rounding && !judge_.tolerance_;
    return draws_ > 0 && std::isfinite(measures.noise) && std::isfinite(moved.noise) &&
           measures.noise <= factor * moved.noise + kCloseLimits.noise &&
           (has_steps || measures.worst <= 2 * factor * moved.worst + kCloseLimits.worst) &&
           (unexplained <= factor * static_cast<double>(moved.jumps) ||
            (is_tied && !judge_.tolerance_ && breach_of(measures, kRoundingLimits).empty()));
  }

  const Judge& judge_;
  const Model& model_;
  const ModelRun& run_;
  std::vector<Outputs> exact_;
  std::map<int, Agreements> errors_;
  std::map<int, Measures> moves_;
  uint32_t draws_ = 0;
};

Judge::Judge(Reference reference, Tolerance tolerance, bool is_compressed)
    : reference_(std::move(reference)),
      tolerance_(tolerance),
      is_compressed_(is_compressed),
      roles_(output_roles(reference_.model, reference_.options.method)),
      usual_sizes_(usual_sizes(reference_.outputs)),
      padding_(is_compressed ? Padding(reference_.model, reference_.options, reference_.steps)
                             : Padding()) {}

OutputRole Judge::role(int output) const {
  return output < std::ssize(roles_) ? roles_[output] : OutputRole();
}

Measures Judge::measure_one(int step, int output, const Tensor& given, const Tensor& expected,
                            const Limits& limits) const {
  const OutputRole role = this->role(output);
  const auto unpadded = [&](const Tensor& values) {
    return role.chooser == nullptr ? padding_.dropped_from(step, values) : values;
  };
  const bool is_real = is_float(expected.dtype()) && role.chooser == nullptr;
  const bool is_rounded = role.decision == Decision::Rounding && limits.jumps > 0;
  if (is_real || (is_rounded && role.follows_layer)) {
    const auto usual = role.is_head ? usual_sizes_.find(output) : usual_sizes_.end();
    const Tensor got = unpadded(given).as(DType::F32);
    const Tensor wanted = unpadded(expected).as(DType::F32);
    return measure(values_of(got), values_of(wanted),
                   {.row = is_real ? Graph::from_end(expected.shape(), 1) : 1,
                    .may_be_logits = role.is_head,
                    .may_jump = role.decision != Decision::None,
                    .is_rounded = !is_real,
                    .slack = limits.slack,
                    .usual_size = usual == usual_sizes_.end() ? 0 : usual->second});
  }
  const std::vector<double> got = unpadded(given).to_reals();
  const std::vector<double> wanted = unpadded(expected).to_reals();
  Measures measures;
  for (size_t i = 0; i < got.size(); ++i) {
    measures.telling += got[i] != 0 || wanted[i] != 0 ? 1 : 0;
    measures.jumps += got[i] != wanted[i] ? 1 : 0;
    measures.ties += is_rounded && std::abs(got[i] - wanted[i]) == 1 ? 1 : 0;
  }
  if (role.decision == Decision::None && measures.jumps > 0) {
    measures.telling = 0;  // Nothing could have made any share of them jump.
  } else if (role.chooser != nullptr && measures.jumps > 0) {
    if (!scores_) {
      scores_.emplace(reference_.model, reference_.steps, reference_.options, roles_);
    }
    // Without a layer, only the rounding of the inputs can have moved a score.
    measures.ties = scores_->count_ties(
        role, step, got, wanted, role.follows_layer ? limits.tie : std::min(limits.tie, 0x1p-8));
  }
  return measures;
}

Agreement Judge::compare_one(int step, int output, const Tensor& given, const Tensor& expected,
                             const Limits& limits) const {
  const Difference difference = difference_of(given, expected, tolerance_.value_or(0));
  Agreement agreement{.step = step, .output = output, .error = difference.error};
  if (!difference.is_comparable) {
    agreement.measures = {.noise = INFINITY, .worst = INFINITY, .cosine = 0};
    agreement.measures.has_other_count =
        role(output).decision == Decision::Choice && given.rank() == expected.rank() &&
        given.count() != expected.count() &&
        5 * std::abs(given.count() - expected.count()) <= expected.count();
    agreement.mismatch = difference.largest;
    return agreement;
  }
  agreement.measures = measure_one(step, output, given, expected, limits);
  const bool is_plain = tolerance_ || (!is_float(given.dtype()) && agreement.measures.ties == 0 &&
                                       agreement.measures.noise == 0);
  std::string breach = tolerance_ ? "" : breach_of(agreement.measures, limits);
  // Integers past 2^53 can differ where their doubles do not.
  const bool is_exact =
      tolerance_ || (!is_float(given.dtype()) && role(output).decision == Decision::None);
  if (is_plain && difference.differing > 0 && (is_exact || !breach.empty())) {
    breach =
        fmt::format("differs in {} of {}", difference.differing, counted(given.count(), "value"));
  }
  agreement.mismatch = breach.empty() ? "" : breach + "; " + difference.largest;
  return agreement;
}

Agreements Judge::compare_all(const std::vector<Outputs>& given,
                              const std::vector<Outputs>& expected, const Limits& limits) const {
  Agreements agreements;
  for (int step = 0; step < std::ssize(given); ++step) {
    for (int i = 0; i < std::max(std::ssize(given[step]), std::ssize(expected.at(step))); ++i) {
      agreements.push_back({.step = step,
                            .output = i,
                            .error = INFINITY,
                            .mismatch = "is on one side only",
                            .measures = {.noise = INFINITY}});
    }
  }
  // The scores behind a choice are found by a run, on this thread.
  const bool has_chooser = std::ranges::any_of(roles_, &OutputRole::chooser);
  ThreadPool(has_chooser ? 1 : 0).parallel_for(std::ssize(agreements), [&](int64_t index) {
    const int step = agreements[index].step;
    const int i = agreements[index].output;
    if (i < std::ssize(given[step]) && i < std::ssize(expected[step])) {
      agreements[index] = compare_one(step, i, given[step][i], expected[step][i], limits);
    }
  });
  return agreements;
}

void Judge::mark_uninformative(Agreements& agreements) const {
  const std::vector<Outputs>& expected = reference_.outputs;
  std::map<int, double> constants;
  bool is_any_telling = false;
  for (int i = 0; !expected.empty() && i < std::ssize(expected[0]); ++i) {
    const std::optional<double> value = is_mostly_nan(expected, i) ? NAN : only_value(expected, i);
    // One number is all that a choice or a score can show.
    const bool is_lone =
        expected[0][i].count() == 1 && (expected.size() == 1 || !is_float(expected[0][i].dtype()));
    if (value && (std::isnan(*value) || (!is_lone && role(i).follows_input))) {
      constants[i] = *value;
    }
    is_any_telling |= role(i).follows_input && !constants.contains(i);
  }
  const bool is_suspect =
      !is_any_telling && !constants.empty() && has_varied_inputs(reference_.steps);
  for (Agreement& agreement : agreements) {
    const auto constant = constants.find(agreement.output);
    if (role(agreement.output).is_random) {
      agreement.excuse("It is drawn at random");
    } else if (constant == constants.end() || !agreement.holds()) {
      continue;
    } else if (std::isnan(constant->second)) {
      agreement.unjudged = "is all or mostly NaN, on both sides";
      agreement.is_mostly_nan = true;
    } else if (is_suspect || role(agreement.output).follows_layer) {
      agreement.unjudged = fmt::format("is the constant {:g}, on both sides", constant->second);
    }
  }
}

Agreements Judge::compare(const std::vector<Outputs>& given) const {
  Agreements agreements = compare_all(given, reference_.outputs, limits());
  if (is_compressed_ && !tolerance_) {
    // Compression is judged by its mean over the steps, as one token says little.
    std::map<int, bool> passes;
    for (const auto& [output, steps] : by_output(agreements)) {
      passes[output] = breach_of(pooled(steps), limits()).empty();
    }
    for (Agreement& agreement : agreements) {
      agreement.mismatch = passes[agreement.output] ? "" : agreement.mismatch;
    }
  }
  mark_uninformative(agreements);
  return agreements;
}

Agreements Judge::judge(const Model& model, const std::vector<Outputs>& given,
                        const ModelRun& run) const {
  Agreements agreements = compare(given);
  if (tolerance_ || is_compressed_) {
    return agreements;
  }
  std::optional<Rounding> found;
  const auto rounding = [&]() -> Rounding& {
    return found ? *found : found.emplace(*this, model, run);
  };
  std::optional<bool> is_open;
  const auto is_order_open = [&] {
    is_open = is_open ? *is_open
                      : ranks_equal_scores(reference_.model, reference_.steps, reference_.options);
    return *is_open;
  };
  for (Agreement& agreement : agreements) {
    const Measures& measures = agreement.measures;
    const int output = agreement.output;
    if (agreement.holds() && agreement.unjudged.empty() && !is_close(measures) &&
        !rounding().explains(output)) {
      agreement.mismatch =
          fmt::format("is off in fp32 too, by more than rounding explains ({})",
                      measures.noise > 0 ? describe(measures) : counted(measures.jumps, "value"));
    } else if (!agreement.holds() && role(output).decision != Decision::None &&
               role(output).follows_layer && (measures.jumps > 0 || measures.has_other_count) &&
               rounding().explains(output) && rounding().is_within(output, measures, 4)) {
      agreement.excuse("Near ties decide it: the last bits of the weights move it as far");
    } else if (!agreement.holds() && role(output).decision == Decision::Choice &&
               role(output).chooser == nullptr && is_order_open()) {
      agreement.excuse("It follows a ranking of equal scores, whose order is not defined");
    }
  }
  return agreements;
}

bool Judge::is_right_in_fp32(const Model& model, const ModelRun& run) const {
  return is_compressed_ ? all_hold(compare(run(model, Numerics::Fp32)))
                        : Rounding(*this, model, run).explains_all();
}

bool has_halves(const Model& model) {
  return std::ranges::any_of(function_sites(model), [&](const FunctionSite& site) {
    return std::ranges::any_of(function_at(model, site).values,
                               [](const Value& value) { return value.type.dtype == DType::F16; });
  });
}

}  // namespace aneroid
