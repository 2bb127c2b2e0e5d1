#include "compress/survey.h"

#include <algorithm>
#include <numeric>

#include "compress/matrix.h"
#include "support/countdown.h"
#include "support/error.h"

namespace aneroid::compress {
namespace {

std::vector<float> diagonal_of(const Tensor& square) {
  std::vector<float> diagonal(square.shape()[0]);
  for (size_t i = 0; i < diagonal.size(); ++i) {
    diagonal[i] = square.data<float>()[i * (diagonal.size() + 1)];
  }
  return diagonal;
}

std::vector<Form> forms_of(const Weight& weight) {
  std::vector<Form> forms;
  for (const Scheme& scheme : weight.schemes) {
    forms.push_back({scheme});
    if (scheme.is_palette() && weight.takes_scales) {
      forms.push_back({scheme, true});
    }
  }
  return forms;
}

class GroupSurvey {
 public:
  GroupSurvey(ThreadPool& pool, const Inventory& inventory, const Calibration& calibration,
              Survey& result)
      : pool_(pool), inventory_(inventory), calibration_(calibration), result_(result) {}

  void run(int index, bool may_rotate) {
    const std::vector<int>& members = inventory_.groups[index].weights;
    may_rotate &=
        calibration_.covariances[index].samples() > 0 && inventory_.groups[index].can_rotate;
    const auto has_one_form = [&](int i) { return forms_of(inventory_.weights[i]).size() == 1; };
    if (!may_rotate && std::ranges::all_of(members, has_one_form)) {
      // There is no choice to make, so the weights are not read.
      for (const int i : members) {
        const Form form = forms_of(inventory_.weights[i])[0];
        result_.options[i][0] = {{form, form.bytes(inventory_.weights[i].values.shape())}};
      }
      return;
    }
    const GroupInputs inputs(pool_, inventory_, calibration_, index);
    price(members, inputs, nullptr);
    if (may_rotate) {
      price(members, inputs, &result_.rotations[index].emplace(inputs.rotation()));
    }
  }

 private:
  void price(const std::vector<int>& members, const GroupInputs& inputs, const Rotation* rotation) {
    const std::vector<float> columns = inputs.feedback(rotation).column_costs();
    for (const int i : members) {
      const Weight& weight = inventory_.weights[i];
      const Tensor values = readable_by_rows(weight.values);
      const std::vector<Form> forms = forms_of(weight);
      const std::vector<double> costs = with_context(weight.name, [&] {
        return GridFitter(pool_, rotation != nullptr ? rotation->of_weight(values) : values,
                          {calibration_.sensitivities[i].rows, columns})
            .costs(forms);
      });
      for (size_t form = 0; form < forms.size(); ++form) {
        result_.options[i][rotation != nullptr ? 1 : 0].push_back(
            {forms[form], forms[form].bytes(values.shape()), costs[form]});
      }
    }
  }

  ThreadPool& pool_;
  const Inventory& inventory_;
  const Calibration& calibration_;
  Survey& result_;
};

}  // namespace

GroupInputs::GroupInputs(ThreadPool& pool, const Inventory& inventory,
                         const Calibration& calibration, int group)
    : pool_(pool),
      inventory_(inventory),
      calibration_(calibration),
      group_(inventory.groups[group]) {
  const Covariance& seen = calibration.covariances[group];
  if (seen.samples() == 0) {
    return;
  }
  covariance_ =
      with_context(inventory.weights[group_.weights[0]].name, [&] { return seen.dense(); });
  // Other inputs take directions that these did not, and the more so the fewer these were. The
  // median sets the size, since a few massive channels swamp the mean.
  const double scarcity = static_cast<double>(group_.columns) / static_cast<double>(seen.samples());
  double damping =
      (0.05 + std::min(scarcity / 2, 4.0)) * positive_median(diagonal_of(*covariance_));
  // A lookup sees each element's own error, which feedback must therefore not inflate.
  for (const int i : group_.weights) {
    const Sensitivity& own = calibration.sensitivities[i];
    damping += own.lookups * static_cast<double>(own.rows.size()) /
               std::accumulate(own.rows.begin(), own.rows.end(), 0.0);
  }
  for (int64_t i = 0; i < group_.columns; ++i) {
    covariance_->mutable_data<float>()[i * (group_.columns + 1)] += static_cast<float>(damping);
  }
}

std::vector<float> GroupInputs::weight_energy() const {
  std::vector<double> sums(group_.columns);
  for (const int i : group_.weights) {
    const std::vector<float>& importance = calibration_.sensitivities[i].rows;
    const auto add = [&](std::vector<double>& part, const RowBlock& block) {
      for (int64_t row = 0; row < block.count; ++row) {
        std::ranges::transform(block.row(row), part, part.begin(),
                               [own = double{importance[block.first + row]}](
                                   float value, double sum) { return sum + own * value * value; });
      }
    };
    for (const std::vector<double>& part :
         sum_blocks(pool_, readable_by_rows(inventory_.weights[i].values),
                    std::vector<double>(sums.size()), add)) {
      std::ranges::transform(sums, part, sums.begin(), std::plus());
    }
  }
  return {sums.begin(), sums.end()};
}

Rotation GroupInputs::rotation() const {
  return {diagonal_of(covariance_.value()), weight_energy()};
}

Feedback GroupInputs::feedback(const Rotation* rotation) const {
  if (!covariance_) {
    return Feedback(group_.columns);
  }
  return {pool_, rotation != nullptr ? rotation->of_covariance(pool_, *covariance_) : *covariance_};
}

double work_of(const Inventory& inventory, const Group& group) {
  // Reading an element takes about as long as this many multiplications in a product.
  constexpr double kElement = 1000;
  const auto columns = static_cast<double>(group.columns);
  double work = columns * columns * (columns / 3 + kElement);
  for (const int i : group.weights) {
    work += static_cast<double>(inventory.weights[i].values.count()) * (columns / 2 + kElement);
  }
  return work;
}

Survey survey(ThreadPool& pool, const Inventory& inventory, const Calibration& calibration,
              bool may_rotate, const Progress& progress) {
  Survey result;
  result.rotations.resize(inventory.groups.size());
  result.options.resize(inventory.weights.size());
  Countdown countdown(progress, "weighing schemes (2 of 3)", work_of(inventory));
  for (int i = 0; i < std::ssize(inventory.groups); ++i) {
    GroupSurvey(pool, inventory, calibration, result).run(i, may_rotate);
    countdown.advance(work_of(inventory, inventory.groups[i]));
  }
  return result;
}

double work_of(const Inventory& inventory) {
  double work = 0;
  std::ranges::for_each(inventory.groups,
                        [&](const Group& group) { work += work_of(inventory, group); });
  return work;
}

}  // namespace aneroid::compress
