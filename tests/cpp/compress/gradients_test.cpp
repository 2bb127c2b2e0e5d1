#include "compress/gradients.h"

#include <numeric>

#include "compress/samples.h"
#include "passes/building.h"
#include "runtime/session.h"

namespace aneroid::compress {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

double dot(const Tensor& a, const Tensor& b) {
  const std::vector<double> values = a.to_reals();
  return std::inner_product(values.begin(), values.end(), b.to_reals().begin(), 0.0);
}

/// Whether the gradient of `formula` gives the slope that two runs show along a random direction.
testing::AssertionResult has_right_slope(const Shape& shape,
                                         const std::function<Var(Var)>& formula) {
  Function function;
  Builder builder(function);
  const Var source = builder.named_copy(builder.input("x", {DType::F32, shape}), "source");
  const Var result = formula(source);
  function.body.outputs = {result.id()};
  function.body.ops = builder.take_ops();

  Spill spill;
  Tape tape(function, {source.id()}, spill);
  const Tensor x = normal(shape, 1);
  Session(function,
          {.observer = [&](const Op&, ValueId id, const Tensor& value) { tape.record(id, value); }})
      .run({x});
  const Tensor seed = normal(result.shape(), 2);
  const Tensor direction = normal(shape, 3);
  double found = NAN;
  std::mt19937 random(shape.size());
  back_propagate(tape, {{result.id(), seed}}, {}, random, std::make_shared<ThreadPool>(1),
                 [&](ValueId id, const Tensor& gradient) {
                   found = id == source.id() ? dot(gradient, direction) : found;
                 });

  const auto moved = [&](double step) {
    std::vector<double> values = x.to_reals();
    std::ranges::transform(values, direction.to_reals(), values.begin(),
                           [&](double value, double way) { return value + step * way; });
    const Results outputs = Session(function).run({Tensor::from_reals(DType::F32, shape, values)});
    return dot(std::get<Tensor>(outputs[0]), seed);
  };
  const double slope = (moved(1e-3) - moved(-1e-3)) / 2e-3;
  return std::abs(found - slope) < 0.02 * std::abs(slope)
             ? testing::AssertionSuccess()
             : testing::AssertionFailure() << found << " is not " << slope;
}

TEST(Gradients, OfArithmeticAndNorms) {
  EXPECT_TRUE(has_right_slope({3, 8}, [](Var x) { return unary("silu", x) * x - x * 3; }));
  EXPECT_TRUE(has_right_slope({3, 8}, [](Var x) { return safe_rms_norm(x, {1}, 1e-5); }));
  EXPECT_TRUE(has_right_slope({3, 8}, [](Var x) { return reduce("reduce_max", x, {0}, false); }));
  EXPECT_TRUE(has_right_slope({2, 3, 8}, [](Var x) {
    return x.builder().op("layer_norm", {{"x", x}, {"axes", Ints{-1}}, {"gamma", normal({8}, 4)}});
  }));
}

TEST(Gradients, OfMoves) {
  EXPECT_TRUE(has_right_slope({4, 6}, [](Var x) {
    const Var joined = concat({-slice(x, 1, 3, 6), gather(x, 1, Ints{0, 0, 2})}, 1);
    return pad(tile(swap_axes(joined, 0, 1), {2, 1}), 1, 1, 0, 7);
  }));
}

TEST(Gradients, OfProductsAndAttention) {
  for (const bool turns_x : {false, true}) {
    for (const bool turns_y : {false, true}) {
      EXPECT_TRUE(has_right_slope({2, 5, 5}, [&](Var x) {
        Builder& builder = x.builder();
        const Var y = builder.op("linear", {{"x", select(x, 0, 1)}, {"weight", normal({5, 5}, 4)}});
        const Var scores = builder.op(
            "matmul", {{"x", x}, {"y", y}, {"transpose_x", turns_x}, {"transpose_y", turns_y}});
        return builder.op("softmax", {{"x", scores * 0.2}, {"axis", -1}});
      }));
    }
  }
}

TEST(Gradients, OfConvolutions) {
  for (const char* type : {"conv", "conv_transpose"}) {
    EXPECT_TRUE(has_right_slope({1, 4, 8, 7}, [&](Var x) {
      return x.builder().op(type, {{"x", x},
                                   {"weight", normal({4, 2, 3, 2}, 4)},
                                   {"groups", 2},
                                   {"strides", Ints{2, 1}},
                                   {"dilations", Ints{1, 2}},
                                   {"pad_type", "custom"},
                                   {"pad", Ints{1, 0, 2, 1}}});
    })) << type;
  }
}

}  // namespace
}  // namespace aneroid::compress
