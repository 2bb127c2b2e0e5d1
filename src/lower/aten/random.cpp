// Random draws. They follow PyTorch's distributions, but not its generator.
#include <cmath>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

Dims drawn_sizes(Call c) {
  return c.has("size") ? c.dim_list("size") : sizes(c.self());
}

Var drawn(std::string_view type, Builder& builder, const Dims& shape) {
  const Var values =
      builder.op(type, {{"shape", vector_of(builder, {product(shape)})}, {"seed", -1}});
  return reshape(cast(values, DType::F32), shape);
}

Var uniform_draws(Call c) {
  return drawn("random_uniform", c.builder(), drawn_sizes(c));
}

/// Never 0, nor infinite.
Var exponential_draws(Call c) {
  return -log(clamp(uniform_draws(c), 0x1p-24, 1 - 0x1p-24));
}

Lowered random_order(Call c) {
  const Var keys = drawn("random_uniform", c.builder(), {c.arg("n").dim()});
  return c.builder().op("argsort", {{"x", keys}, {"axis", 0}, {"ascending", true}});
}

Lowered random_integers(Call c) {
  const Var low = c.dim("low", 0).var(c.builder());
  const Var count = c.operand("high", DType::I64) - low;
  // A draw that rounds up to 1 must not give the upper bound.
  const Var steps = cast(floor(uniform_draws(c) * cast(count, DType::F32)), DType::I64);
  return minimum(steps, count - 1) + low;
}

Lowered normal_draws(Call c) {
  const Var mean = c.value("mean", 0);
  const Var spread = c.value("std", 1);
  const Dims shape =
      c.has("size") || c.has("self") ? drawn_sizes(c) : broadcast(sizes(mean), sizes(spread));
  return drawn("random_normal", c.builder(), shape) * spread + mean;
}

/// `bernoulli_()` fills its argument at even odds, where `bernoulli` reads its odds from that.
Var chance_of(Call c) {
  if (c.has("p")) {
    return c.operand("p", DType::F32);
  }
  return c.is_in_place ? c.builder().number(DType::F32, 0.5) : c.operand("self", DType::F32);
}

Lowered multinomial(Call c) {
  const Var chances = c.self();
  const int64_t count = c.integer("num_samples");
  if (c.flag("replacement") && count > 1) {
    return c.builder().op("random_categorical",
                          {{"x", chances}, {"mode", "probs"}, {"size", count}, {"seed", -1}});
  }
  // Each class waits for an exponential time at its own rate, and the first ones win.
  return top(chances / exponential_draws(c), count, chances.rank() - 1, false)[1];
}

}  // namespace

Family random_ops() {
  return {
      {"rand rand_like", "size | self", uniform_draws},
      {"randn randn_like", "size | self",
       [](Call c) { return drawn("random_normal", c.builder(), drawn_sizes(c)); }},
      {"normal normal_functional", "self mean std size", normal_draws},
      {"uniform", "self from to",
       [](Call c) {
         return uniform_draws(c) * (c.real("to", 1) - c.real("from", 0)) + c.real("from", 0);
       }},
      in_fp32({"bernoulli", "self p", [](Call c) { return less(uniform_draws(c), chance_of(c)); }}),
      in_fp32({"exponential", "self lambd",
               [](Call c) { return exponential_draws(c) / c.real("lambd", 1); }}),
      in_fp32({"multinomial", "self num_samples replacement", multinomial}),
      in_fp32({"randint randint_like", "self low high size", random_integers}),
      in_fp32({"randperm", "n", random_order}),
  };
}

}  // namespace aneroid::lower
