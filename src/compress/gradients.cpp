#include "compress/gradients.h"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <ranges>
#include <set>

#include "analysis/graph.h"
#include "compress/derivatives.h"
#include "compress/loops.h"
#include "support/interruption.h"
#include "verdict/measures.h"
#include "verdict/roles.h"

namespace aneroid::compress {
namespace {

/// Random signs, whose squares add up to `energy`.
Tensor random_gradient(const Shape& shape, double energy, std::mt19937& random) {
  Tensor gradient = Tensor::allocate(DType::F32, shape);
  const auto size = static_cast<float>(std::sqrt(energy / static_cast<double>(gradient.count())));
  uint32_t bits = 0;
  for (int64_t i = 0; i < gradient.count(); ++i, bits >>= 1U) {
    bits = i % 32 == 0 ? random() : bits;
    gradient.mutable_data<float>()[i] = size * (static_cast<float>(bits & 1U) * 2 - 1);
  }
  return gradient;
}

/// The energy of a gradient for which the cost is that of noise relative to the values.
double relative_energy(const Tape& tape, ValueId id) {
  return tape.mean_square(id) > 0 ? 1 / tape.mean_square(id) : 0;
}

bool holds_choices(const Tensor& output) {
  constexpr int64_t kRowsSeen = 8;
  const int64_t row = Graph::from_end(output.shape(), 1);
  const Tensor seen = output.elements(0, std::min(output.count(), kRowsSeen * row)).as(DType::F32);
  const Values values(seen.data<float>(), seen.count());
  return measure(values, values, {.row = row, .may_be_logits = true}).choices.has_value();
}

/// Its covariance is the Fisher information of each row, over the number of rows.
Tensor logit_gradient(const Tensor& logits, std::mt19937& random) {
  const int64_t width = logits.shape().back();
  Tensor gradient = random_gradient(logits.shape(), static_cast<double>(width), random);
  std::vector<float> roots(width);
  for (int64_t first = 0; first < logits.count(); first += width) {
    const std::span row(logits.data<float>() + first, width);
    float* out = gradient.mutable_data<float>() + first;
    const float top = std::ranges::max(row);
    double total = 0;
    double shared = 0;
    for (int64_t i = 0; i < width; ++i) {
      roots[i] = std::exp((row[i] - top) / 2);
      total += roots[i] * roots[i];
      shared += roots[i] * out[i];
    }
    const auto norm = static_cast<float>(1 / std::sqrt(total));
    const auto mean = static_cast<float>(shared / total);
    for (int64_t i = 0; i < width; ++i) {
      out[i] = roots[i] * norm * (out[i] - roots[i] * mean);
    }
  }
  return gradient;
}

double energy_of(const Tensor& gradient) {
  const std::span values(gradient.data<float>(), gradient.count());
  return std::inner_product(values.begin(), values.end(), values.begin(), 0.0);
}

std::vector<GradientShare> estimated(const Tape& tape, const Op& op,
                                     const std::vector<std::optional<Tensor>>& results,
                                     std::mt19937& random) {
  double cost = 0;
  for (size_t i = 0; i < results.size(); ++i) {
    cost += results[i] ? energy_of(*results[i]) * tape.mean_square(op.outputs[i]) : 0;
  }
  std::vector<GradientShare> shares;
  for_each_operand(op, [&](ValueId id) {
    if (tape.has_gradient(id)) {
      shares.emplace_back(
          id, random_gradient(tape.shape(id), cost * relative_energy(tape, id), random));
    }
  });
  return shares;
}

void add_share(Gradients& gradients, const GradientShare& share) {
  const auto [entry, is_new] = gradients.insert(share);
  if (!is_new) {
    Tensor& sum = entry->second;
    sum = sum.is_writable() ? std::move(sum) : sum.clone();
    accumulate({share.second.data<float>(), static_cast<size_t>(sum.count())},
               sum.mutable_data<float>());
  }
}

}  // namespace

Gradients output_gradients(const Tape& tape, std::mt19937& random) {
  const std::vector<ValueId>& outputs = tape.function().body.outputs;
  const std::vector<OutputRole> roles = output_roles(tape.function());
  Gradients gradients;
  std::vector<ValueId> others;
  for (size_t i = 0; i < outputs.size(); ++i) {
    ValueId id = outputs[i];
    if (!tape.has_gradient(id) || element_count(tape.shape(id)) == 0) {
      continue;
    }
    Tensor values = tape.value(id).as(DType::F32);
    if (!roles[i].is_head || !holds_choices(values)) {
      others.push_back(id);
      continue;
    }
    // Probabilities cost what the logits behind them do.
    const Op* maker = tape.producer(id);
    while (maker != nullptr && has_trait(*maker, kCasts | kReshapes)) {
      maker = tape.producer(*maker->input("x"));
    }
    if (maker != nullptr && maker->type == "softmax" && tape.has_gradient(*maker->input("x"))) {
      id = *maker->input("x");
      values = tape.value(id).as(DType::F32);
    }
    gradients.emplace(id, logit_gradient(values, random));
  }
  // A cache for each layer counts for no more than one output would.
  for (const ValueId id : others) {
    const double energy = relative_energy(tape, id) / static_cast<double>(others.size());
    gradients.emplace(id, random_gradient(tape.shape(id), energy, random));
  }
  return gradients;
}

void back_propagate(const Tape& tape, Gradients gradients, const std::vector<ValueId>& sources,
                    std::mt19937& random, const std::shared_ptr<ThreadPool>& pool,
                    const std::function<void(ValueId, const Tensor&)>& visit) {
  const std::set<ValueId> wanted(sources.begin(), sources.end());
  for (const Op& op : std::views::reverse(tape.function().body.ops)) {
    Interruptible::poll();
    std::vector<std::optional<Tensor>> results;
    for (const ValueId id : op.outputs) {
      auto entry = gradients.extract(id);
      results.push_back(entry ? std::optional(std::move(entry.mapped())) : std::nullopt);
      if (!entry && wanted.contains(id) && tape.has_gradient(id)) {
        results.back() = random_gradient(tape.shape(id), relative_energy(tape, id), random);
      }
      if (results.back()) {
        visit(id, *results.back());
      }
    }
    bool leads_on = false;
    for_each_operand(op, [&](ValueId id) { leads_on |= tape.has_gradient(id); });
    if (leads_on && std::ranges::any_of(results, [](const auto& result) {
          return result && result->count() > 0;
        })) {
      const std::optional<std::vector<GradientShare>> exact =
          operand_gradients(tape, op, results, pool);
      for (const GradientShare& share : exact ? *exact : estimated(tape, op, results, random)) {
        add_share(gradients, share);
      }
    }
  }
}

}  // namespace aneroid::compress
