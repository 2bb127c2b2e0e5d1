#include "compress/compressor.h"

#include <algorithm>

#include "compress/matrix.h"
#include "rewrite/quantization.h"
#include "support/countdown.h"
#include "support/error.h"

namespace aneroid::compress {

Compressor::Compressor(std::vector<const Function*> functions, const Goal& goal, const Scope& scope,
                       ModelCost cost_of, const Progress& progress)
    : cost_of_(std::move(cost_of)),
      progress_(progress),
      inventory_(take_inventory(std::move(functions), goal, scope)) {
  for (const Function* function : inventory_.functions) {
    require(inventory_.weights.empty() || function->opset() >= goal.opset(),
            "these weights need iOS {} or later", static_cast<int>(goal.opset()));
  }
}

const Rotation* Compressor::rotation_in(const Plan& plan, int group) const {
  return plan.is_rotated[group] ? &survey_.rotations[group].value() : nullptr;
}

Cost Compressor::cost_with(const Plan& plan) const {
  progress_("trying a plan for size and speed");
  std::vector<Encoded> stand_ins;
  for (int i = 0; i < std::ssize(inventory_.weights); ++i) {
    const Weight& weight = inventory_.weights[i];
    stand_ins.push_back(stand_in(plan.choices[i].form, weight.values.shape(), i));
    stand_ins.back().rotation = rotation_in(plan, weight.group);
  }
  std::vector<Function> functions;
  for (int i = 0; i < std::ssize(inventory_.functions); ++i) {
    emit(inventory_, i, stand_ins, functions.emplace_back(*inventory_.functions[i]));
  }
  return cost_of_(std::move(functions), plan.bytes());
}

double Compressor::least_bytes() const {
  return cost_with(smallest_plan(inventory_)).bytes;
}

void Compressor::calibrate(const std::vector<Workload>& workloads) {
  calibration_ = compress::calibrate(inventory_, workloads, progress_);
  const bool may_rotate =
      std::ranges::any_of(calibration_.sensitivities, &Sensitivity::is_measured) &&
      has_time_to_rotate(inventory_, std::bind_front(&Compressor::cost_with, this));
  survey_ = survey(pool_, inventory_, calibration_, may_rotate, progress_);
}

void Compressor::compress(std::optional<double> bytes) {
  plan_ = choose_plan(inventory_, calibration_, survey_, bytes,
                      std::bind_front(&Compressor::cost_with, this));
  encoded_.assign(inventory_.weights.size(), {});
  Spill spill;
  Countdown countdown(progress_, "rounding (3 of 3)", work_of(inventory_));
  for (int i = 0; i < std::ssize(inventory_.groups); ++i) {
    round_group(i, spill);
    countdown.advance(work_of(inventory_, inventory_.groups[i]));
  }
  release_freed_memory();
}

void Compressor::round_group(int index, Spill& spill) {
  const Rotation* rotation = rotation_in(plan_, index);
  const Feedback feedback = GroupInputs(pool_, inventory_, calibration_, index).feedback(rotation);
  const std::vector<float> columns = feedback.column_costs();
  for (const int i : inventory_.groups[index].weights) {
    const Weight& weight = inventory_.weights[i];
    const Sensitivity& sensitivity = calibration_.sensitivities[i];
    Option& choice = plan_.choices[i];
    const Scheme& scheme = choice.form.scheme;
    with_context(weight.name, [&] {
      if (scheme.is_even() && !sensitivity.is_measured && rotation == nullptr) {
        // These codes are made as the file is written, and so take no memory.
        const QuantizedWeight even = quantize_evenly(weight.values, scheme.dtype, scheme.group);
        encoded_[i] = {choice.form, even.codes, even.scales};
      } else if (!scheme.is_plain()) {
        Tensor values = readable_by_rows(weight.values);
        values = rotation != nullptr ? rotation->of_weight(values) : values;
        const Grid grid = GridFitter(pool_, values, {sensitivity.rows, columns}).fit(choice.form);
        const Feedback::Rounded rounded =
            feedback.round(pool_, values, grid, scheme.dtype, sensitivity.rows);
        encoded_[i] = encode(choice.form, grid, spill.keep(rounded.codes));
        encoded_[i].rotation = rotation;
        choice.damage = rounded.damage;
      }
    });
  }
}

int Compressor::apply(int index, Function& function) const {
  return emit(inventory_, index, encoded_, function);
}

std::vector<CompressedLayer> Compressor::layers() const {
  double total = 0;
  for (size_t i = 0; i < encoded_.size(); ++i) {
    total += calibration_.sensitivities[i].is_measured ? plan_.choices[i].damage : 0;
  }
  std::vector<CompressedLayer> layers;
  for (size_t i = 0; i < encoded_.size(); ++i) {
    const Option& choice = plan_.choices[i];
    layers.push_back({.name = inventory_.weights[i].name,
                      .scheme = name_of(choice.form.scheme),
                      .elements = inventory_.weights[i].values.count(),
                      .bytes = static_cast<int64_t>(choice.bytes),
                      .is_scaled = choice.form.is_scaled,
                      .is_rotated = encoded_[i].rotation != nullptr});
    if (calibration_.sensitivities[i].is_measured) {
      layers.back().damage_share = total > 0 ? choice.damage / total : 0;
    }
  }
  return layers;
}

}  // namespace aneroid::compress
