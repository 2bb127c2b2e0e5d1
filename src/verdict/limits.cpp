#include "verdict/limits.h"

#include <algorithm>
#include <set>

#include "ops/traits.h"
#include "support/text.h"

namespace aneroid {
namespace {

/// Of the rows with a sure top choice, the share in which it may change.
constexpr double kMostSureChanges = 0.05;

struct Encodings {
  /// The dtype of each decoder's codes, and how many of those share a scale.
  std::set<std::pair<DType, int64_t>> weights;
  bool has_activations = false;
};

Encodings encodings_of(const Model& model) {
  Encodings found;
  for (const FunctionSite& site : function_sites(model)) {
    const Function& function = function_at(model, site);
    for_each_op(function.body, [&](const Op& op) {
      found.has_activations |= op.type == "quantize";
      if (compression_of(&op) == Compression::None || compression_of(&op) == Compression::Cast) {
        return;
      }
      const Tensor* scale = function.constant(op, "scale");
      const int64_t count = element_count(function[op.outputs.at(0)].type.shape);
      const Tensor* codes = function.constant(op, op.input("indices") ? "indices" : "data");
      found.weights.emplace(codes != nullptr ? codes->dtype() : DType::I8,
                            scale != nullptr ? count / std::max<int64_t>(scale->count(), 1) : 0);
    });
  }
  return found;
}

std::string decibels(double noise) {
  return fmt::format("{:.0f} dB", Measures{.noise = noise}.signal_to_noise_db() + 0.0);
}

}  // namespace

std::string plain_number(double value) {
  constexpr int kMostDecimals = 9;
  const int decimals =
      value == 0 ? 0 : 1 - static_cast<int>(std::floor(std::log10(std::abs(value))));
  std::string text = fmt::format("{:.{}f}", value, std::clamp(decimals, 0, kMostDecimals));
  while (contains(text, ".") && (text.ends_with('0') || text.ends_with('.'))) {
    text.pop_back();
  }
  return text;
}

std::string breach_of(const Measures& measures, const Limits& limits) {
  const std::optional<Choices>& choices = measures.choices;
  if (choices && choices->kl > limits.kl) {
    return fmt::format("has a KL of {} ({} allowed), and another top choice in {} of {}",
                       plain_number(choices->kl), plain_number(limits.kl), choices->changed,
                       counted(choices->rows, "row"));
  }
  if (choices && static_cast<double>(choices->sure_changed) >
                     kMostSureChanges * static_cast<double>(choices->sure_rows)) {
    return fmt::format("has another top choice in {} of the {} with a sure one",
                       choices->sure_changed, counted(choices->sure_rows, "row"));
  }
  // A shift is never close, so that rounding still has to explain it.
  const bool is_only_shifted =
      choices && limits.logit_noise > limits.noise && choices->centred_noise <= limits.logit_noise;
  if (const double most = choices ? limits.logit_noise : limits.noise;
      measures.noise > most && !is_only_shifted) {
    return std::isfinite(measures.noise)
               ? fmt::format("has a signal to noise of {} ({} needed), and a cosine of {:.3f}",
                             decibels(measures.noise), decibels(most), measures.cosine)
               : "has NaN or infinity in other places";
  }
  if (measures.worst > limits.worst) {
    return fmt::format("has a value that is off by {} times a typical one ({} allowed)",
                       plain_number(measures.worst), plain_number(limits.worst));
  }
  const int64_t unexplained = measures.jumps - measures.ties;
  if (static_cast<double>(unexplained) > limits.jumps * static_cast<double>(measures.telling)) {
    return fmt::format("differs in {}, not counting near ties", counted(unexplained, "value"));
  }
  return "";
}

bool is_close(const Measures& measures) {
  return measures.jumps == 0 && !measures.is_off_beside_offset &&
         breach_of(measures, kCloseLimits).empty();
}

std::string describe(const Measures& measures) {
  std::vector<std::string> parts;
  if (measures.noise > 0) {
    const bool is_shifted =
        measures.unshifted_noise > 0 && 2 * measures.unshifted_noise < measures.noise;
    parts.push_back(fmt::format(
        "signal to noise {}{}, cosine {:.4f}",
        decibels(is_shifted ? measures.unshifted_noise : measures.noise),
        is_shifted ? " but for shifts of whole rows, which no softmax sees" : "", measures.cosine));
  }
  if (const std::optional<Choices>& choices = measures.choices) {
    parts.push_back(fmt::format("KL {}, same top choice in {} of {}", plain_number(choices->kl),
                                choices->rows - choices->changed, choices->rows));
  }
  if (measures.jumps > 0) {
    parts.push_back(counted(measures.jumps, "near tie") + " decided otherwise");
  }
  return join(parts);
}

bool is_compressed_beside(const Model& model, const Model* reference) {
  const Encodings own = encodings_of(model);
  const Encodings other = reference != nullptr ? encodings_of(*reference) : Encodings();
  return own.has_activations || !std::ranges::includes(other.weights, own.weights);
}

}  // namespace aneroid
