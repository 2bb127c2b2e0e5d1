// Elementwise ops, as links of a chain.
#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "ops/array.h"
#include "runtime/twins/twin.h"

namespace aneroid::twins {
namespace {

using enum kernels::Operation;
using kernels::Operation;
using kernels::Stage;

constexpr float kInfinity = std::numeric_limits<float>::infinity();

using Extend = decltype(Twin::extend);

/// The twin of an op that `extend` describes, less its rounding.
Twin from_links(const Site& site, Extend extend) {
  Twin twin{.takes_chain = true};
  twin.extend = [extend = std::move(extend), rounds = site.rounds](
                    const Inputs& inputs, std::string_view carried, Chain& chain) {
    const size_t before = chain.size();
    extend(inputs, carried, chain);
    if (rounds) {
      (chain.size() > before ? chain.back() : chain.emplace_back()).stage.rounds = true;
    }
  };
  const bool is_y_whole = site.call.has("y") && site.call.shape("x") != site.shape();
  twin.compute = [extend = twin.extend, carried = is_y_whole ? "y" : "x"](const Inputs& inputs,
                                                                          const Chain& tail) {
    Chain chain;
    extend(inputs, carried, chain);
    chain.insert(chain.end(), tail.begin(), tail.end());
    return chain.empty() ? inputs(carried)
                         : run_chain(inputs.pool, inputs(carried), chain, inputs.shape());
  };
  return twin;
}

/// The twin of an op whose links are the same in every run.
Twin fixed(const Site& site, Chain links) {
  const auto is_number = [](const Link& link) {
    return !std::isnan(link.stage.a) && !std::isnan(link.stage.b);
  };
  if (!are_single(site.call, {"x"}) || !std::ranges::all_of(links, is_number)) {
    return {};
  }
  return from_links(site,
                    [links = std::move(links)](const Inputs&, std::string_view, Chain& chain) {
                      chain.insert(chain.end(), links.begin(), links.end());
                    });
}

Link link(Operation operation, double a = 0, double b = 0) {
  return {Stage{operation, static_cast<float>(a), static_cast<float>(b)}};
}

Link link_with(Operation operation, const Tensor& operand, Shape shape) {
  return {Stage{operation}, Strided(operand.as(DType::F32).reshaped(std::move(shape)))};
}

/// The shape that spreads a vector over the channels of `x`.
Shape by_channel(const OpCall& call) {
  Shape shape(call.shape("x").size() - 1, 1);
  shape[0] = call.shape("x")[1];
  return shape;
}

template <Operation Which>
Twin plain(const Site& site) {
  return fixed(site, {link(Which)});
}

/// `Reversed` is what the op does to `y`, given `x`.
template <Operation Which, Operation Reversed = Which>
Twin binary(const Site& site) {
  if (!are_single(site.call, {"x", "y"})) {
    return {};
  }
  return from_links(site, [](const Inputs& inputs, std::string_view carried, Chain& chain) {
    chain.push_back({Stage{carried == "x" ? Which : Reversed}, inputs(carried == "x" ? "y" : "x")});
  });
}

Twin power(const Site& site) {
  const bool is_scalar = site.call.tensor("y").count() == 1 && site.call.shape("x") == site.shape();
  const double exponent = is_scalar ? site.call.real("y") : 0;
  return exponent == 2 || exponent == 3 ? fixed(site, {link(exponent == 2 ? kSquare : kCube)})
                                        : Twin{};
}

Twin cast(const Site& site) {
  const bool rounds = site.rounds && site.call.type("x").dtype != DType::F16;
  return fixed({site.call, site.weights, rounds}, {});
}

Twin gelu(const Site& site) {
  const double slope = 2 * std::sqrt(2 / std::numbers::pi);
  const Chain modes = {link(kGelu), link(kSwish, slope, 0.044715 * slope), link(kSwish, 1.702)};
  return fixed(
      site,
      {modes[ops::choice(site.call, "mode",
                         {"exact", "tanh_approximation", "sigmoid_approximation"}, "exact")]});
}

Twin clip(const Site& site) {
  return fixed(site, {link(kClamp, site.call.real("alpha"), site.call.real("beta"))});
}

Twin hard_sigmoid(const Site& site) {
  return fixed(
      site, {link(kAffine, site.call.real("alpha"), site.call.real("beta")), link(kClamp, 0, 1)});
}

Twin leak(const Site& site) {
  const OpCall& call = site.call;
  return fixed(site, {link_with(kLeak, call.tensor("alpha"),
                                call.op.type == "prelu" ? by_channel(call) : Shape{})});
}

Twin batch_norm(const Site& site) {
  const OpCall& call = site.call;
  const ops::Reals variance(call.tensor("variance"));
  const ops::Reals gamma = ops::reals_or(call, "gamma", variance.size(), 1);
  const double epsilon = call.real("epsilon", 1e-5);
  ops::Reals scale(variance.shape());
  for (int64_t i = 0; i < scale.size(); ++i) {
    scale[i] = gamma[i] / std::sqrt(variance[i] + epsilon);
  }
  Chain links = {link_with(kSubtract, call.tensor("mean"), by_channel(call)),
                 link_with(kMultiply, scale.tensor(), by_channel(call))};
  if (call.has("beta")) {
    links.push_back(link_with(kAdd, call.tensor("beta"), by_channel(call)));
  }
  return fixed(site, std::move(links));
}

Twin select(const Site& /*site*/) {
  return {[](const Inputs& inputs, const Chain&) {
    // A single value is read in place, with a step of 0.
    const auto spread = [&](const Tensor& x) {
      return x.count() == 1 ? x : ops::broadcast_to(x, inputs.shape());
    };
    const Operand& given = inputs.call.operand("cond");
    const Tensor condition =
        spread((given.tensor != nullptr ? *given.tensor : inputs.dense("cond")).as(DType::Bool));
    const Tensor a = spread(inputs.dense("a"));
    const Tensor b = spread(inputs.dense("b"));
    const auto reader = [](const auto* values, int64_t count) {
      return [values, step = count == 1 ? 0 : 1](int64_t i) { return values[i * step]; };
    };
    const auto holds = reader(condition.data<uint8_t>(), condition.count());
    const auto first = reader(a.data<float>(), a.count());
    const auto second = reader(b.data<float>(), b.count());
    Tensor y = Tensor::allocate(DType::F32, inputs.shape());
    auto* out = y.mutable_data<float>();
    for (int64_t i = 0; i < y.count(); ++i) {
      out[i] = holds(i) != 0 ? first(i) : second(i);
    }
    return Strided(std::move(y));
  }};
}

}  // namespace

std::vector<Maker> elementwise_twins() {
  return {
      {"abs", plain<kAbs>},
      {"add", binary<kAdd>},
      {"batch_norm", batch_norm},
      {"cast", cast},
      {"clip", clip},
      {"erf", plain<kErf>},
      {"exp", plain<kExp>},
      {"gelu", gelu},
      {"inverse",
       [](const Site& site) {
         return fixed(site, {link(kInverse, site.call.real("epsilon", 1e-4))});
       }},
      {"leaky_relu", leak},
      {"maximum", binary<kMaximum>},
      {"minimum", binary<kMinimum>},
      {"mul", binary<kMultiply>},
      {"pow", power},
      {"prelu", leak},
      {"real_div", binary<kDivide, kDivideInto>},
      {"relu", [](const Site& site) { return fixed(site, {link(kClamp, 0, kInfinity)}); }},
      {"relu6", [](const Site& site) { return fixed(site, {link(kClamp, 0, 6)}); }},
      {"rsqrt",
       [](const Site& site) {
         return fixed(site, {link(kRsqrt, site.call.real("epsilon", 1e-12))});
       }},
      {"select", select},
      {"sigmoid", plain<kSigmoid>},
      {"sigmoid_hard", hard_sigmoid},
      {"silu", [](const Site& site) { return fixed(site, {link(kSwish, 1)}); }},
      {"sqrt", plain<kSqrt>},
      {"square", plain<kSquare>},
      {"sub", binary<kSubtract, kSubtractFrom>},
      {"tanh", plain<kTanh>},
  };
}

bool can_extend(const Op& op, std::string_view parameter) {
  static const std::vector<Maker> makers = elementwise_twins();
  return (parameter == "x" || (parameter == "y" && op.type != "pow")) &&
         std::ranges::count(makers, op.type, &Maker::op) > 0;
}

}  // namespace aneroid::twins
