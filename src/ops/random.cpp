// Random values. They follow the distribution, but are not Core ML's sequence. An op draws the same
// values on every run, so that two runs can be compared.
#include <algorithm>
#include <numbers>
#include <random>

#include "ops/array.h"
#include "ops/families.h"

namespace aneroid::ops {
namespace {

/// Uniform on [0, 1). The standard fixes the engine's output, but not that of its distributions.
class Uniform {
 public:
  explicit Uniform(const OpCall& call) : engine_(seed_of(call)) {}
  double operator()() { return static_cast<double>(engine_() >> 11) * 0x1p-53; }

 private:
  /// An op with no seed goes by its name, which survives rewrites of the program around it.
  static uint64_t seed_of(const OpCall& call) {
    const int64_t given = call.integer("seed", -1);
    const Literal* name = find_attribute(call.op.attributes, "name");
    if (given != -1 || name == nullptr || name->tensor.dtype() != DType::String) {
      return given != -1 ? given : ~static_cast<uint64_t>(call.op.index);
    }
    uint64_t hash = 0;
    for (const std::string& text : name->tensor.strings()) {
      for (const char letter : text) {
        hash = hash * 131 + static_cast<uint8_t>(letter);
      }
    }
    return hash;
  }

  std::mt19937_64 engine_;
};

Types infer_random(const OpCall& call) {
  DType dtype = DType::F32;
  for (const std::string_view parameter : {"prob", "mean", "stddev", "low", "high"}) {
    dtype = call.has(parameter) ? call.type(parameter).dtype : dtype;
  }
  return {Type{dtype, sizes_in(call, "shape")}};
}

template <typename Draw>
Results filled(const OpCall& call, Draw draw) {
  Uniform uniform(call);
  Reals y(call.results[0].shape);
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = draw(uniform);
  }
  return {y.tensor()};
}

Results evaluate_bernoulli(const OpCall& call) {
  return filled(call, [chance = call.real("prob", 0.5)](Uniform& uniform) {
    return uniform() < chance ? 1 : 0;
  });
}

Results evaluate_uniform(const OpCall& call) {
  return filled(call, [low = call.real("low", 0), high = call.real("high", 1)](Uniform& uniform) {
    return low + (high - low) * uniform();
  });
}

Results evaluate_normal(const OpCall& call) {
  return filled(call,
                [mean = call.real("mean", 0), spread = call.real("stddev", 1)](Uniform& uniform) {
                  const double radius = std::sqrt(-2 * std::log(1 - uniform()));
                  return mean + spread * radius * std::cos(2 * std::numbers::pi * uniform());
                });
}

bool takes_logits(const OpCall& call) {
  return choice(call, "mode", {"logits", "probs"}, "logits") == 0;
}

Types infer_categorical(const OpCall& call) {
  takes_logits(call);
  Shape shape = shape_of_rank(call, "x", 1);
  require(shape.back() != 0, "there are no categories");
  shape.back() = bounded(call, "size", 0, 1);
  return x_with_shape(call, shape);
}

Results evaluate_categorical(const OpCall& call) {
  const Reals x(call.tensor("x"));
  const int64_t categories = x.shape().back();
  const bool is_logits = takes_logits(call);
  Uniform uniform(call);
  Reals y(call.results[0].shape);
  const int64_t draws = y.shape().back();
  std::vector<double> cumulative(categories);
  for (int64_t row = 0; row < x.size() / categories; ++row) {
    double top = x[row * categories];
    for (int64_t i = 0; i < categories; ++i) {
      top = larger(top, x[row * categories + i]);
    }
    double total = 0;
    for (int64_t i = 0; i < categories; ++i) {
      const double value = x[row * categories + i];
      cumulative[i] = total += is_logits ? std::exp(value - top) : larger(value, 0.0);
    }
    require(total > 0 && std::isfinite(total), "row {} of `x` is not a distribution", row);
    for (int64_t i = 0; i < draws; ++i) {
      const auto drawn =
          std::upper_bound(cumulative.begin(), cumulative.end() - 1, uniform() * total);
      y[row * draws + i] = static_cast<double>(drawn - cumulative.begin());
    }
  }
  return {y.tensor()};
}

}  // namespace

Family random_ops() {
  Family family = {
      {"random_bernoulli", Opset::Ios15, "shape prob?!=0.5 seed?!=-1", infer_random,
       evaluate_bernoulli},
      {"random_categorical", Opset::Ios15, "x mode?!='logits' size?!=1 seed?!=-1",
       infer_categorical, evaluate_categorical},
      {"random_normal", Opset::Ios15, "shape mean?!=0. stddev?!=1. seed?!=-1", infer_random,
       evaluate_normal},
      {"random_uniform", Opset::Ios15, "shape low?!=0. high?!=1. seed?!=-1", infer_random,
       evaluate_uniform},
  };
  return marked(std::move(family), {{kRandom}});
}

}  // namespace aneroid::ops
