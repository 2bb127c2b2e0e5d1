#include "compress/plan.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace aneroid::compress {
namespace {

Plan uniform_plan(const Inventory& inventory, const std::function<Scheme(const Weight&)>& scheme) {
  Plan plan{.is_rotated = std::vector<bool>(inventory.groups.size())};
  for (const Weight& weight : inventory.weights) {
    const Form form{scheme(weight)};
    plan.choices.push_back({form, form.bytes(weight.values.shape())});
  }
  return plan;
}

/// What `--weights int8` gives.
Plan int8_plan(const Inventory& inventory) {
  return uniform_plan(inventory, [](const Weight& weight) {
    return std::ranges::any_of(weight.uses, &Use::is_layer) ? Scheme{DType::I8} : Scheme{};
  });
}

/// Its damage at one size for all options, given that one more bit quarters an error.
double merit_of(const Option& option, const Weight& weight) {
  return option.damage * std::exp2(16 * option.bytes / static_cast<double>(weight.values.count()));
}

class Planner {
 public:
  Planner(const Inventory& inventory, const Calibration& calibration, const Survey& survey,
          std::optional<double> bytes, const PlanCost& cost_of)
      : inventory_(inventory),
        calibration_(calibration),
        survey_(survey),
        bytes_(bytes),
        cost_of_(cost_of) {}

  Plan choose() {
    const auto has_rotation = [](const auto& rotation) { return rotation.has_value(); };
    if (!bytes_ && std::ranges::none_of(survey_.rotations, has_rotation)) {
      return plan_with({});
    }
    const auto [plain, plain_cost] = fitted({});
    std::vector<int> rotated = rotations_by_worth(plain);
    if (rotated.empty()) {
      return plain;
    }
    const double most_ms = cost_of_(int8_plan(inventory_)).ms;
    while (!rotated.empty() && plain_cost.ms < most_ms) {
      const auto [plan, cost] = fitted(rotated);
      if (cost.ms <= most_ms && cost.bytes <= bytes_.value_or(INFINITY)) {
        return plan;
      }
      const double room =
          cost.ms > most_ms ? (most_ms - plain_cost.ms) / (cost.ms - plain_cost.ms) : 0.5;
      rotated.resize(static_cast<size_t>(0.98 * room * static_cast<double>(rotated.size())));
    }
    return plain;
  }

 private:
  /// The options that are left to a weight. One that no step reached cannot compete for bits, and
  /// gets what the others have on average, or the next size up.
  std::vector<Option> options_for(size_t index, bool is_rotated) const {
    const Weight& weight = inventory_.weights[index];
    std::vector<Option> options = survey_.options[index][is_rotated ? 1 : 0];
    if (bytes_ && calibration_.sensitivities[index].is_measured) {
      return options;
    }
    const auto enough = std::ranges::find_if(
        weight.schemes, [&](const Scheme& scheme) { return scheme.bits() >= mean_bits(); });
    const Scheme scheme = enough != weight.schemes.end() ? *enough : weight.schemes.back();
    std::erase_if(options, [&](const Option& option) { return option.form.scheme != scheme; });
    Option best = std::ranges::min(options, {},
                                   [&](const Option& option) { return merit_of(option, weight); });
    if (!bytes_) {
      return {best};
    }
    // It gives way only where nothing else fits.
    const Option least = survey_.options[index][is_rotated ? 1 : 0][0];
    best.damage = 0;
    return {{least.form, least.bytes, 1e30}, best};
  }

  double mean_bits() const { return 8 * bytes_.value_or(0) / elements_; }

  Plan plan_with(const std::vector<int>& rotated) const {
    Plan plan{.is_rotated = std::vector<bool>(inventory_.groups.size())};
    std::ranges::for_each(rotated, [&](int group) { plan.is_rotated[group] = true; });
    std::vector<std::vector<Option>> options;
    options.reserve(inventory_.weights.size());
    for (size_t i = 0; i < inventory_.weights.size(); ++i) {
      options.push_back(options_for(i, plan.is_rotated[inventory_.weights[i].group]));
    }
    plan.choices = allocate(std::move(options), bytes_.value_or(INFINITY) - overhead_);
    return plan;
  }

  /// Only a built model shows what all else takes, and that depends a little on the plan.
  std::pair<Plan, Cost> fitted(const std::vector<int>& rotated) {
    constexpr double kWorthAnotherTry = 0.005;
    for (int tries = 0;; ++tries) {
      const Plan plan = plan_with(rotated);
      const Cost cost = cost_of_(plan);
      const double size = bytes_.value_or(INFINITY);
      const double overhead = cost.bytes - plan.bytes();
      const bool wastes_room = tries == 0 && overhead_ - overhead > kWorthAnotherTry * size;
      const bool is_smallest = plan.bytes() > size - overhead_;
      if ((cost.bytes <= size && !wastes_room) || is_smallest) {
        return {plan, cost};
      }
      overhead_ = std::max(overhead, wastes_room ? 0 : overhead_) +
                  (tries > 0 ? std::ldexp(cost.bytes - size, tries) : 0);
    }
  }

  /// The groups that a rotation helps, with those first that gain most for their inputs' width.
  std::vector<int> rotations_by_worth(const Plan& plain) const {
    std::vector<int> groups;
    std::vector<double> worth(inventory_.groups.size());
    for (int group = 0; group < std::ssize(worth); ++group) {
      if (survey_.rotations[group]) {
        const Group& own = inventory_.groups[group];
        worth[group] = gain_of_rotating(own, plain) / static_cast<double>(own.columns);
        groups.push_back(group);
      }
    }
    std::erase_if(groups, [&](int group) { return !(worth[group] > 0); });
    std::ranges::stable_sort(groups, std::greater(), [&](int group) { return worth[group]; });
    return groups;
  }

  double gain_of_rotating(const Group& group, const Plan& plain) const {
    // Of its ops and its factors, which could have been bits of the weights instead.
    const double bytes = 2048 + 2 * static_cast<double>(group.columns);
    double elements = 0;
    double before = 0;
    double after = 0;
    for (const int i : group.weights) {
      const Option& choice = plain.choices[i];
      const std::vector<Option>& rotated = survey_.options[i][1];
      elements += static_cast<double>(inventory_.weights[i].values.count());
      before += calibration_.sensitivities[i].is_measured ? choice.damage : 0;
      after += calibration_.sensitivities[i].is_measured
                   ? std::ranges::find(rotated, choice.form, &Option::form)->damage
                   : 0;
    }
    return before - after * std::exp2(16 * bytes / elements);
  }

  const Inventory& inventory_;
  const Calibration& calibration_;
  const Survey& survey_;
  std::optional<double> bytes_;
  const PlanCost& cost_of_;
  double elements_ = inventory_.elements();
  /// What the file is thought to take beside the weights.
  double overhead_ = 0;
};

}  // namespace

double Plan::bytes() const {
  return std::transform_reduce(choices.begin(), choices.end(), 0.0, std::plus(),
                               std::mem_fn(&Option::bytes));
}

Plan smallest_plan(const Inventory& inventory) {
  return uniform_plan(inventory, [](const Weight& weight) { return weight.schemes[0]; });
}

bool has_time_to_rotate(const Inventory& inventory, const PlanCost& cost_of) {
  // Less than this would pay for hardly any, and pricing them all takes a while.
  constexpr double kLeastRoom = 0.01;
  return std::ranges::any_of(inventory.groups, &Group::can_rotate) &&
         cost_of(smallest_plan(inventory)).ms < (1 - kLeastRoom) * cost_of(int8_plan(inventory)).ms;
}

Plan choose_plan(const Inventory& inventory, const Calibration& calibration, const Survey& survey,
                 std::optional<double> bytes, const PlanCost& cost_of) {
  return Planner(inventory, calibration, survey, bytes, cost_of).choose();
}

}  // namespace aneroid::compress
