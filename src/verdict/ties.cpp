#include "verdict/ties.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "ops/checks.h"
#include "ops/view.h"
#include "verdict/measures.h"

namespace aneroid {
namespace {

/// Tests whether two scores tie.
class Nearness {
 public:
  Nearness(std::vector<double> scores, double margin) : margin_(margin) {
    // Scores may share a large offset, which says nothing of how far apart they lie.
    std::erase_if(scores, [](double score) { return !is_ordinary(score); });
    const auto middle = scores.begin() + std::ssize(scores) / 2;
    std::ranges::nth_element(scores, middle);
    const double centre = scores.size() > 1 ? *middle : 0;
    std::ranges::transform(scores, scores.begin(), [&](double score) { return score - centre; });
    typical_ = typical_size(std::vector<float>(scores.begin(), scores.end()));
  }

  bool operator()(double a, double b) const {
    return a == b || std::abs(a - b) <= margin_ * typical_ + std::min(margin_, 0x1p-8) *
                                                                 std::min(std::abs(a), std::abs(b));
  }

 private:
  double margin_;
  double typical_ = 0;
};

int64_t ranking_ties(const Tensor& x, int axis, std::span<const double> given,
                     std::span<const double> expected, double margin) {
  const std::vector<double> scores = x.to_reals();
  const Nearness is_near(scores, margin);
  const int64_t length = x.shape()[axis];
  const int64_t inner = element_count({x.shape().begin() + axis + 1, x.shape().end()});
  const int64_t kept = std::ssize(given) / (x.count() / length);
  int64_t ties = 0;
  for (int64_t i = 0; i < std::ssize(given); ++i) {
    const auto is_place = [&](double at) { return at >= 0 && at < static_cast<double>(length); };
    const auto score = [&](double at) {
      return scores[(i / (kept * inner) * length + static_cast<int64_t>(at)) * inner + i % inner];
    };
    ties += given[i] != expected[i] && is_place(given[i]) && is_place(expected[i]) &&
                    is_near(score(given[i]), score(expected[i]))
                ? 1
                : 0;
  }
  return ties;
}

int64_t comparison_ties(const Tensor& x, const Tensor& y, const Shape& shape,
                        std::span<const double> given, std::span<const double> expected,
                        double margin) {
  const std::vector<double> left = ops::broadcast_to(x, shape).to_reals();
  const std::vector<double> right = ops::broadcast_to(y, shape).to_reals();
  const Nearness is_near(x.count() >= y.count() ? left : right, margin);
  int64_t ties = 0;
  for (size_t i = 0; i < given.size(); ++i) {
    // Of equal values, a comparison has one right answer.
    ties += given[i] != expected[i] && left[i] != right[i] && is_near(left[i], right[i]) ? 1 : 0;
  }
  return ties;
}

}  // namespace

Scores::Scores(const Model& model, const Steps& steps, RunOptions options,
               const std::vector<OutputRole>& roles) {
  std::set<std::pair<const Function*, ValueId>> wanted;
  for (const OutputRole& role : roles) {
    if (role.chooser != nullptr) {
      for_each_operand(*role.chooser, [&](ValueId id) { wanted.emplace(role.function, id); });
      wanted.emplace(role.function, role.chooser->outputs.back());
    }
  }
  options.numerics = Numerics::Fp32;
  options.observer = [&](const Observation& seen) {
    if (wanted.contains({seen.function, seen.id})) {
      values_.back()[{seen.function, seen.id}] = seen.value.clone();
    }
  };
  Runner runner(model, options);
  for (const StepData& step : steps) {
    values_.emplace_back();
    runner.run(step);
  }
}

int64_t Scores::count_ties(const OutputRole& role, int step, std::span<const double> given,
                           std::span<const double> expected, double margin) const {
  const Op& op = *role.chooser;
  const auto value_of = [&](std::optional<ValueId> id) -> const Tensor* {
    const auto seen = values_.at(step).find({role.function, id.value_or(ValueId{-1})});
    if (seen != values_[step].end()) {
      return &seen->second;
    }
    return id ? role.function->constant(*id) : nullptr;
  };
  const Tensor* x = value_of(op.input("x"));
  const Tensor* result = value_of(op.outputs.back());
  if (x == nullptr || result == nullptr || result->count() != std::ssize(given)) {
    return 0;
  }
  if (is_ranking(op)) {
    const Tensor* axis = value_of(op.input("axis"));
    return ranking_ties(*x, ops::checked_axis(axis != nullptr ? axis->to_ints()[0] : -1, x->rank()),
                        given, expected, margin);
  }
  const Tensor* y = value_of(op.input("y"));
  return y != nullptr ? comparison_ties(*x, *y, result->shape(), given, expected, margin) : 0;
}

bool ranks_equal_scores(const Model& model, const Steps& steps, RunOptions options) {
  bool found = false;
  options.numerics = Numerics::Fp32;
  options.observer = [&](const Observation& seen) {
    if (seen.op == nullptr || seen.op->type != "topk" || seen.id != seen.op->outputs[0]) {
      return;
    }
    const Shape& shape = seen.value.shape();
    const Tensor* given = seen.function->constant(*seen.op, "axis");
    const int axis =
        ops::checked_axis(given != nullptr ? given->to_ints()[0] : -1, seen.value.rank());
    const int64_t inner = element_count({shape.begin() + axis + 1, shape.end()});
    const std::vector<double> scores = seen.value.to_reals();
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      found = found || (i / inner % shape[axis] > 0 && scores[i] == scores[i - inner]);
    }
  };
  run(model, steps, options);
  return found;
}

}  // namespace aneroid
