#include "runtime/session.h"

#include <gmock/gmock.h>

#include <thread>

#include "ane/sketch.h"
#include "ops/notation.h"
#include "runtime/predictor.h"

namespace aneroid {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

/// A sketched function with its session.
class Runner {
 public:
  Runner(std::string_view inputs, std::string_view body, const SessionOptions& options = {})
      : model_(sketch(inputs, body)), session(model_.programs[0].function(), options) {}

  /// The first output, for inputs that are separated by spaces.
  std::vector<double> operator()(std::string_view inputs) {
    std::vector<Tensor> tensors;
    for (const std::string_view text : split(inputs, ' ')) {
      tensors.push_back(tensor_from(text));
    }
    return std::get<Tensor>(session.run(tensors)[0]).to_reals();
  }

 private:
  Model model_;

 public:
  Session session;
};

constexpr std::string_view kThereAndBack = R"(
    fp16[2] up = add(x = x, y: 2048.0);
    fp16[2] y = sub(x = up, y: 2048.0);)";

TEST(Numerics, RoundEveryResultEvenInAFusedRun) {
  EXPECT_THAT(Runner("fp16[2] x", kThereAndBack)("fp32[2](1,3)"), ElementsAre(0, 4));
  EXPECT_THAT(Runner("fp16[2] x", kThereAndBack, {Numerics::Fp32})("fp32[2](1,3)"),
              ElementsAre(1, 3));
}

TEST(Numerics, SumInFp32AndRoundAProductBeforeWhatFollows) {
  constexpr std::string_view kBody = R"(
      fp16[1, 1] sum = linear(x = x, weight = fp16[1, 3]([[1, 1, 1]]));
      fp16[1, 1] y = sub(x = sum, y: 2048.0);)";
  EXPECT_THAT(Runner("fp16[1, 3] x", kBody)("fp16[1,3](2048,1,1)"), ElementsAre(2));
  EXPECT_THAT(Runner("fp16[1, 3] x", kBody)("fp16[1,3](2048,1,0)"), ElementsAre(0));
}

TEST(Numerics, AneOverflowsProductsEarlyWhereTheyArePlaced) {
  constexpr std::string_view kBody =
      "fp16[1, 2] y = linear(x = x, weight = fp16[2, 1]([[1], [2]]));";
  const auto run = [&](const SessionOptions& options) {
    return Runner("fp16[1, 1] x", kBody, options)("fp16[1,1](16384)");
  };
  EXPECT_THAT(run({}), ElementsAre(16384, 32768));
  EXPECT_THAT(run({Numerics::Ane}), ElementsAre(16384, INFINITY));
  EXPECT_THAT(run({.numerics = Numerics::Ane, .quirks = {"m4", [](const Op&) { return false; }}}),
              ElementsAre(16384, 32768));
}

TEST(Numerics, AneRoundsTiesAwayAndItsFastFormDoesNot) {
  EXPECT_THAT(Runner("fp16[2] x", kThereAndBack, {Numerics::Ane})("fp32[2](1,3)"),
              ElementsAre(2, 4));
  EXPECT_THAT(Runner("fp16[2] x", kThereAndBack, {Numerics::AneFast})("fp32[2](1,3)"),
              ElementsAre(0, 4));
}

// Small whole numbers are exact in both, so any difference is a value in the wrong place.
TEST(Numerics, AneSumsTheRightTermsOfEveryKindOfLayer) {
  for (const char* call :
       {"fp16[2, 4, 3, 3] y = conv(x = x, weight = w, strides: [2, 1], pad_type: 'custom', pad: "
        "[1, 2, 0, 1], dilations: [1, 2], groups: 2);",
        "fp16[2, 4, 9, 5] y = conv_transpose(x = x, weight = w, strides: [2, 1], pad_type: "
        "'valid', groups: 2);",
        "fp16[2, 4, 4, 4] y = matmul(x = x, y = x, transpose_x: true);",
        "fp16[2, 4, 4, 6] y = matmul(x = x, y = m);",
        "fp16[4, 2] y = linear(x = m, weight = fp16[2, 6]([[1,2,3,4,5,6],[6,1,5,2,4,3]]), bias = "
        "fp16[2]([7,8]));"}) {
    const auto run = [&](Numerics numerics) {
      Runner runner("fp16[2, 4, 4, 4] x, fp16[4, 2, 3, 2] w, fp16[4, 6] m", call, {numerics});
      std::vector<Tensor> inputs;
      for (const Shape& shape : {Shape{2, 4, 4, 4}, {4, 2, 3, 2}, {4, 6}}) {
        std::vector<int64_t> values(element_count(shape));
        std::ranges::generate(values, [i = 0]() mutable {
          ++i;
          return i * i % 11 - 4;
        });
        inputs.push_back(Tensor::from_ints(DType::F16, shape, values));
      }
      return std::get<Tensor>(runner.session.run(inputs)[0]).to_reals();
    };
    EXPECT_EQ(run(Numerics::Ane), run(Numerics::Declared)) << call;
  }
}

// Recorded on an M6 by the study that fixed_point.h cites.
TEST(Numerics, AneSumsInt8AsIntegers) {
  const auto run = [](int64_t channels, int64_t code, double scale) {
    Model model =
        sketch(fmt::format("int8[1, {}, 1, 1] q", channels), fmt::format(R"(
        fp16[1, {0}, 1, 1] x = dequantize(input = q, scale = fp16({1}));
        fp16[1, {0}, 1, 1] w = constexpr_blockwise_shift_scale(data = int8[1, 1, 1, 1]([[[[0]]]]), scale = fp16[1, 1, 1, 1]([[[[{1}]]]]));
        fp16[1, 1, 1, 1] y = conv(x = x, weight = w);)",
                                                                         channels, scale));
    Function& function = model.programs[0].function();
    const Tensor codes =
        Tensor::from_ints(DType::I8, {1, channels, 1, 1}, std::vector(channels, code));
    const auto decoder = std::ranges::find_if(function.body.ops, &Op::is_decoder);
    decoder->set_input("data",
                       function.add_value({.type = codes.type(), .literal = make_literal(codes)}));
    return std::get<Tensor>(Session(function, {Numerics::Ane}).run({codes})[0]).to_reals()[0];
  };
  EXPECT_EQ(run(2082, 127, 0x1p-7), 2050);
  EXPECT_EQ(run(16384, 127, 0x1p-6), 64512);
  EXPECT_EQ(run(65536, -128, 0x1p-9), 4096);
  EXPECT_EQ(run(131072, -128, 0x1p-9), INFINITY);
}

// The worst absolute errors that the same study recorded. The tables' last bit is not known.
TEST(Numerics, TablesAreAsFarOffAsRecorded) {
  std::vector<double> grid(1 << 15);
  std::ranges::generate(grid, [x = -16.0]() mutable { return x += 0x1p-10; });
  const Tensor x = Tensor::from_reals(DType::F16, {std::ssize(grid)}, grid);
  for (const auto& [op, recorded] : {std::pair{"sigmoid", 3.355e-3},
                                     {"tanh", 1.613e-3},
                                     {"gelu", 6.159e-3},
                                     {"silu", 1.491e-2}}) {
    const auto run = [&, op = op](Numerics numerics) {
      Runner runner("fp16[32768] x", fmt::format("fp16[32768] y = {}(x = x);", op), {numerics});
      return std::get<Tensor>(runner.session.run({x})[0]).to_reals();
    };
    std::vector<double> errors = run(Numerics::Fp32);
    std::ranges::transform(errors, run(Numerics::AneFast), errors.begin(),
                           [](double a, double b) { return std::abs(a - b); });
    EXPECT_NEAR(std::ranges::max(errors), recorded, 0.03 * recorded) << op;
  }
}

TEST(Numerics, AneSpoilsOffsetSlicesOnEarlyChips) {
  const auto run = [](const std::string& chip, int begin) {
    return Runner("fp16[2] x",
                  fmt::format("fp16[1] y = slice_by_size(x = x, begin: [{}], size: [1]);", begin),
                  {.numerics = Numerics::Ane, .quirks = {chip}})("fp16[2](5000,5000)");
  };
  EXPECT_THAT(run("m1", 1), ElementsAre(INFINITY));
  EXPECT_THAT(run("m1", 0), ElementsAre(5000));
  EXPECT_THAT(run("m4", 1), ElementsAre(5000));
}

TEST(Numerics, AneDropsLargeExponentialsToZero) {
  EXPECT_THAT(
      Runner("fp16[2] x", "fp16[2] y = softplus(x = x);", {Numerics::Ane})("fp16[2](10,11)"),
      ElementsAre(10, 0));
  Runner sum("fp16[1] x", "fp16 y = reduce_log_sum_exp(x = x);", {Numerics::Ane});
  EXPECT_THAT(sum("fp16[1](11)"), ElementsAre(11));
  EXPECT_THAT(sum("fp16[1](12)"), ElementsAre(0));
}

TEST(Session, FollowsShapesAndValuesFromRunToRun) {
  Runner run("fp16[?, 2] x, int32[2] begin, fp16 low", R"(
      fp16[1, 2] row = slice_by_size(x = x, begin = begin, size: [1, 2]);
      fp16[?, 2] sum = add(x = row, y = x);
      fp16[?, 2] y = maximum(x = sum, y = low);)");
  EXPECT_THAT(run("fp16[1,2] [0,0] 0.0"), ElementsAre(2, 4));
  EXPECT_THAT(run("fp16[2,2] [0,0] 3.0"), ElementsAre(3, 4, 4, 6));
  EXPECT_THAT(run("fp16[2,2] [1,0] 5.0"), ElementsAre(5, 6, 6, 8));
}

constexpr std::string_view kCacheInputs = "fp16[1] x, int32[1] at, state<fp16[3]> cache";
constexpr std::string_view kCache = R"(
    fp16[3] old = read_state(input = cache);
    int32[1] end = add(x = at, y: 1);
    fp16[3] y = slice_update(x = old, update = x, begin = at, end = end);
    write_state(input = cache, data = y);)";

TEST(Session, KeepsStateWithoutChangingEarlierOutputs) {
  Runner run(kCacheInputs, kCache, {Numerics::Fp32});
  const Results first = run.session.run({tensor_from("fp32[1](7)"), int_vector({0})});
  EXPECT_THAT(run("fp16[1](8) [2]"), ElementsAre(7, 0, 8));
  EXPECT_THAT(std::get<Tensor>(first[0]).to_reals(), ElementsAre(7, 0, 0));
  run.session.write_state("cache", tensor_from("fp16[3]"));
  EXPECT_THAT(run("fp16[1](9) [1]"), ElementsAre(1, 9, 3));
  run.session.reset_state();
  EXPECT_THAT(run.session.read_state("cache").to_reals(), ElementsAre(0, 0, 0));
}

TEST(Session, LeavesAnEarlierViewOfAStateAsItWas) {
  Runner run("fp16[1, 1] x, state<fp16[2, 2]> cache", R"(
      fp16[2, 2] old = read_state(input = cache);
      fp16[2, 2] y = transpose(x = old, perm: [1, 0]);
      fp16[2, 2] next = slice_update(x = old, update = x, begin: [0, 1], end: [1, 2]);
      write_state(input = cache, data = next);)");
  EXPECT_THAT(run("fp16[1,1](5)"), ElementsAre(0, 0, 0, 0));
  EXPECT_THAT(run("fp16[1,1](6)"), ElementsAre(0, 0, 5, 0));
}

TEST(Session, NamesTheInputOrOpAtFaultAndRunsOn) {
  Runner run("fp16[?] x, fp16[?] z, int32[1] at", R"(
      fp16[?] half = mul(x = x, y: 0.5);
      fp16[?] sum = add(x = half, y = z);
      fp16[1] y = gather(x = sum, indices = at);)");
  EXPECT_THAT(error_of([&] { run("fp16[2]"); }), HasSubstr("takes 3 inputs (x, z, at)"));
  EXPECT_THAT(error_of([&] { run("fp16[2] fp16[2] [0,1]"); }), HasSubstr("the input `at`"));
  EXPECT_THAT(error_of([&] { run("fp16[2] fp16[3] [0]"); }), HasSubstr("add `sum`"));
  EXPECT_THAT(error_of([&] { run("fp16[2] fp16[2] [2]"); }),
              AllOf(HasSubstr("gather `y`"), HasSubstr("index 2")));
  EXPECT_THAT(run("fp16[2] fp16[2] [1]"), ElementsAre(3));
  EXPECT_THAT(error_of([] { Runner("fp16[1] x", "fp16[1] y = levitate(x = x);"); }),
              HasSubstr("levitate"));
}

TEST(Session, KeepsLists) {
  Runner run("fp32[2] x", R"(
      list<fp32[2], ?> empty = make_list(init_length: 1, elem_shape: 2, dtype: 'fp32');
      list<fp32[2], ?> one = list_write(ls = empty, index: 2, value = x);
      fp32[2] back = list_read(ls = one, index: 2);
      fp32[1, 2] row = reshape(x = back, shape: [1, 2]);
      list<fp32[2], ?> two = list_scatter(ls = one, indices: [0], value = row);
      fp32[3, 2] y = list_gather(ls = two, indices: [2, 1, 0]);)");
  EXPECT_THAT(run("fp32[2]"), ElementsAre(1, 2, 0, 0, 1, 2));
}

TEST(Session, RunsBesideAnotherOnTheSameFunction) {
  const Model model = sketch(kCacheInputs, kCache);
  const auto pool = std::make_shared<ThreadPool>(2);
  const auto work = [&](double value) {
    Session session(model.programs[0].function(), {.pool = pool});
    for (int step = 0; step < 200; ++step) {
      session.run({Tensor::from_reals(DType::F16, {1}, {value}), int_vector({step % 3})});
    }
    EXPECT_THAT(session.read_state("cache").to_reals(), ElementsAre(value, value, value));
  };
  std::thread other(work, 1);
  work(2);
  other.join();
}

TEST(Predictor, ChecksNamesShapesAndIntegers) {
  const Model model = sketch("int32[2] x", "int32[2] y = abs(x = x);");
  Predictor predictor(model.programs[0]);
  const auto error_for = [&](const std::string& name, std::string_view value) {
    return error_of([&] { predictor.predict({{name, tensor_from(value)}}); });
  };
  EXPECT_EQ(error_for("x", "fp32[2]"), "");
  EXPECT_THAT(error_for("z", "[1,2]"), HasSubstr("no input `z`; the model takes x"));
  EXPECT_THAT(error_for("x", "[1,2,3]"), HasSubstr("`x` has the shape [3]"));
  EXPECT_THAT(error_for("x", "fp32[2](1,2.5)"), HasSubstr("the value 2.5"));
  EXPECT_THAT(error_of([&] { predictor.predict({}); }), HasSubstr("`x` is missing"));
}

}  // namespace
}  // namespace aneroid
