#include <gmock/gmock.h>

#include <set>

#include "ops/examples.h"

namespace aneroid {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Ops, GiveTheirDocumentedResults) {
  for (const auto [text, results] : kExamples) {
    SCOPED_TRACE(text);
    const std::vector<Tensor> actual = Call(text).evaluate();
    const std::vector<std::string_view> expected = split(results, ' ');
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_EQ(actual[i].dtype(), tensor_from(expected[i]).dtype());
      EXPECT_TRUE(is_close(actual[i], tensor_from(expected[i]), 1e-6));
    }
  }
}

TEST(Ops, AllHaveAnExample) {
  std::set<std::string> shown;
  for (const Example& example : kExamples) {
    shown.insert(Call(example.call).type);
  }
  for (const OpDef& def : all_ops()) {
    // The runtime's tests have the ops whose values are not tensors.
    const bool needs_session =
        def.evaluate == nullptr || contains(def.name, "list") || def.name == "classify";
    EXPECT_TRUE(needs_session || shown.contains(std::string(def.name))) << def.name;
  }
}

TEST(Ops, WorkInSixtyFourBits) {
  for (const auto [text, results] : kExamples) {
    SCOPED_TRACE(text);
    Call call(text);
    if (call.type == "cast") {
      continue;
    }
    for (auto& [name, tensor] : call.arguments) {
      if (tensor.dtype() == DType::F32 || tensor.dtype() == DType::I32) {
        tensor = tensor.as(is_float(tensor.dtype()) ? DType::F64 : DType::I64);
      }
    }
    EXPECT_TRUE(is_close(call.evaluate()[0], tensor_from(split(results, ' ')[0]), 1e-6));
  }
}

TEST(Ops, KeepEveryBitOfAnInt64) {
  constexpr int64_t kOdd = (int64_t{1} << 60) + 1;
  for (const std::string_view text :
       {"abs", "add y=int64[](0)", "clip alpha=int64[](0) beta=int64[](4e18)", "cumsum",
        "floor_div y=int64[](1)", "gather indices=[0]", "matmul y=int64[1]", "maximum y=int64[](0)",
        "mul y=int64[](1)", "pow y=int64[](1)", "reduce_max", "reduce_prod", "reduce_sum",
        "topk"}) {
    Call call(text);
    call.arguments.emplace_back("x", Tensor::from_ints(DType::I64, {1}, {kOdd}));
    EXPECT_THAT(call.evaluate()[0].to_ints(), ElementsAre(kOdd)) << text;
  }
}

TEST(Ops, TakeBoolsEmptyTensorsAndHighRanks) {
  const auto first = [](std::string_view text) { return Call(text).evaluate()[0]; };
  EXPECT_EQ(first("reduce_max x=bool[2,2](0,0,0,1) axes=[1]"), tensor_from("bool[2](0,1)"));
  EXPECT_EQ(first("reduce_sum x=fp32[2,0] axes=[1]"), tensor_from("fp32[2](0,0)"));
  EXPECT_EQ(first("matmul x=fp32[1,0] y=fp32[0,2]"), tensor_from("fp32[1,2](0,0)"));
  EXPECT_EQ(first("concat values=bool[0] values=bool[1] axis=0"), tensor_from("bool[1]"));
  EXPECT_EQ(first("transpose x=int64[2,1,1,1,1,1,2] perm=[6,1,2,3,4,5,0]"),
            tensor_from("int64[2,1,1,1,1,1,2](1,3,2,4)"));
}

TEST(Ops, WrapIntegersAndSurviveDivisionByZero) {
  EXPECT_THAT(Call("add x=2147483647 y=1").evaluate()[0].to_ints(), ElementsAre(INT32_MIN));
  EXPECT_THAT(Call("floor_div x=[5] y=0").evaluate()[0].to_ints(), ElementsAre(0));
  EXPECT_THAT(Call("mod x=int64[](-0x1p63) y=int64[](-1)").evaluate()[0].to_ints(), ElementsAre(0));
}

TEST(Ops, DrawFromTheirDistributions) {
  const std::vector<double> draws =
      Call("random_normal shape=[20000] mean=3.0 stddev=2.0 seed=1").evaluate()[0].to_reals();
  const double mean = std::accumulate(draws.begin(), draws.end(), 0.0) / 20000;
  const double square = std::inner_product(draws.begin(), draws.end(), draws.begin(), 0.0) / 20000;
  EXPECT_NEAR(mean, 3, 0.05);
  EXPECT_NEAR(square - mean * mean, 4, 0.15);
}

TEST(Ops, SayWhatIsWrong) {
  constexpr Example kFaults[] = {
      {"gather x=fp32[3] indices=[3]", "the index 3 is out of range for a size of 3"},
      {"gather x=fp32[3] indices=[-1]", "negative"},
      {"add x=fp32[2] y=fp32[3]", "[2] and [3] do not broadcast"},
      {"add x=fp32[2] y=[1,2]", "`x` is fp32 and `y` is int32"},
      {"reshape x=fp32[6] shape=[4,-1]", "cannot reshape [6] to [4, -1]"},
      {"softmax x=fp32[2] axis=1", "no axis 1"},
      {"conv x=fp32[1,1,2] weight=fp32[1,1,3]", "a window of 3 does not fit"},
      {"fill shape=[2000000000,2000000000]", "more than 2^48 elements"},
      {"relu", "`x` is missing"},
      {"relu x=1.0 slope=1.0", "no parameter `slope`"},
  };
  for (const Example& fault : kFaults) {
    EXPECT_THAT(error_of([&] { Call(fault.call).evaluate(); }), HasSubstr(fault.results));
  }
}

/// The sanitizers are the other half of this test.
TEST(Ops, RefuseDamagedCallsOrGiveTheInferredTypes) {
  std::mt19937 engine(1);
  int accepted = 0;
  for (const Example& example : kExamples) {
    const Call original(example.call);
    for (int round = 0; round < 150; ++round) {
      Call call = damaged(original, engine);
      call = round % 2 == 0 ? call : damaged(call, engine);
      const Function function = call.function();
      error_of([&] {
        const Types inferred = infer_types(function, function.body.ops[0]);
        if (inferred.empty() || inferred[0].min_bytes() > 1 << 16) {
          return;
        }
        const std::vector<Tensor> results = call.evaluate();
        ASSERT_EQ(results.size(), inferred.size()) << example.call;
        for (size_t i = 0; i < results.size(); ++i) {
          EXPECT_TRUE(compatible(results[i].type(), inferred[i])) << example.call << ", " << round;
        }
        ++accepted;
      });
    }
  }
  EXPECT_GT(accepted, 5000);
}

}  // namespace
}  // namespace aneroid
