#include "ops/verifier.h"

#include <gmock/gmock.h>

#include "ane/sketch.h"
#include "ops/defaults.h"
#include "ops/examples.h"

namespace aneroid {
namespace {

using enum Problem::Kind;
using testing::ElementsAre;
using testing::IsEmpty;

std::vector<Problem::Kind> problems(std::string_view body, std::string_view opset = "ios18") {
  const Model model = sketch("fp16[2, 3] x, fp16[?, 3] open", body, "y", opset);
  std::vector<Problem::Kind> kinds;
  for (const Problem& problem : verify(model.programs[0].function())) {
    kinds.push_back(problem.kind);
  }
  return kinds;
}

TEST(Verifier, AcceptsConstOps) {
  EXPECT_THAT(problems(R"(int32 axis = const()[val = int32(1)];
                          fp16[2, 3] y = softmax(x = x, axis = axis);)"),
              IsEmpty());
}

TEST(Verifier, TellsTheKindsApart) {
  EXPECT_THAT(problems("fp16[3, 2] y = relu(x = x);"), ElementsAre(WrongType));
  EXPECT_THAT(problems("fp16[2, 3] y = softmax(x = x, axis: 2);"), ElementsAre(BadArguments));
  EXPECT_THAT(problems("fp16[2, 3] y = levitate(x = x);"), ElementsAre(UnknownOp));
  EXPECT_THAT(problems("fp16[2, 3] y = fill_like(ref_tensor = x, value: 1.0);", "ios15"),
              ElementsAre(TooNew));
}

TEST(Verifier, KnowsWhichParametersMustBeConstant) {
  EXPECT_THAT(problems("fp16[2, 2] y = linear(x = x, weight = x);"), ElementsAre(BadArguments));
  EXPECT_THAT(problems(R"(fp16[2, 3] w = transpose(x = fp16[3, 2](?), perm: [1, 0]);
                          fp16[2, 2] y = linear(x = x, weight = w);)"),
              IsEmpty());
}

TEST(Defaults, AreThoseOfTheOpset) {
  const auto left_out = [](std::string_view opset) {
    const Model model =
        sketch("fp16[2, 3] x", "int32[2] y = reduce_argmax(x = x, axis: 1);", "y", opset);
    const Function& function = model.programs[0].function();
    std::vector<std::string_view> names;
    for (const auto& [name, value] : left_out_defaults(function, function.body.ops.back())) {
      names.push_back(name);
    }
    return names;
  };
  EXPECT_THAT(left_out("ios16"), ElementsAre("keep_dims"));
  EXPECT_THAT(left_out("ios17"), ElementsAre("keep_dims", "output_dtype"));
}

TEST(Verifier, DoesNotJudgeAnOpsetFromTheFuture) {
  EXPECT_THAT(problems("fp16[3, 2] y = relu(x = x);", "ios99"), ElementsAre(UnknownOp));
}

TEST(Verifier, ChecksWhatIsKnownOfAnOpenShape) {
  EXPECT_THAT(problems("fp16[2, 3] y = add(x = x, y = open);"), IsEmpty());
  EXPECT_THAT(problems("fp16[?, 4] y = relu(x = open);"), ElementsAre(WrongType));
}

TEST(Verifier, NeedsNoWeights) {
  EXPECT_THAT(problems("fp16[2, 5] y = linear(x = x, weight = fp16[5, 3](?));"), IsEmpty());
  EXPECT_THAT(problems("fp16[2, 5] y = linear(x = x, weight = fp16[5, 4](?));"),
              ElementsAre(BadArguments));
}

TEST(Inference, GivesMatmulTheDtypeOfItsVariable) {
  Function function = Call("matmul x=int32[1,2] y=fp16[2,1]").function();
  function.values[1].literal = nullptr;
  EXPECT_EQ(infer_types(function, function.body.ops[0])[0].dtype, DType::F16);
}

/// Forgets the value of one argument, and one of its sizes or its rank.
void blur(Value& value, int how) {
  value.literal = nullptr;
  if (how == 0) {
    value.type = {value.type.dtype, {}, Type::Kind::Tensor, false};
  } else if (how <= value.type.rank()) {
    value.type.shape[how - 1] = kUnknown;
  }
}

TEST(Inference, NeverContradictsItselfWhenItKnowsLess) {
  for (const Example& example : kExamples) {
    const Function whole = Call(example.call).function();
    const Types known = infer_types(whole, whole.body.ops[0]);
    for (size_t argument = 0; argument < whole.values.size(); ++argument) {
      for (int how = 0; how <= whole.values[argument].type.rank() + 1; ++how) {
        SCOPED_TRACE(testing::Message()
                     << example.call << ", argument " << argument << ", " << how);
        Function partial = whole;
        blur(partial.values[argument], how);
        try {
          EXPECT_TRUE(
              std::ranges::equal(infer_types(partial, partial.body.ops[0]), known, compatible));
        } catch (const NotKnown&) {
          continue;
        } catch (const Error& error) {
          ADD_FAILURE() << error.what();
        }
      }
    }
  }
}

}  // namespace
}  // namespace aneroid
