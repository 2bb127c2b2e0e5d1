// The fast twins against the reference evaluations.
#include <algorithm>
#include <array>

#include "ops/examples.h"
#include "runtime/session.h"

namespace aneroid {
namespace {

/// Declares the results of the function's last op, and returns the first.
ValueId declare(Function& function) {
  Op& op = function.body.ops.back();
  for (const Type& type : infer_types(function, op)) {
    op.outputs.push_back(function.add_value({fmt::format("v{}", function.values.size()), type}));
  }
  return op.outputs.at(0);
}

bool may_vary(const Call& call, std::string_view name) {
  const std::vector<Parameter>& parameters = parameters_of(*find_op(call.type));
  const auto found = std::ranges::find(parameters, name, &Parameter::name);
  return found != parameters.end() && opset_named(call.opset) >= found->constant_before;
}

/// Runs a call in a session. The arguments whose bits are set in `variables` are its inputs, where
/// Core ML allows that.
Tensor run_in_session(const Call& call, unsigned variables) {
  Function function = call.function();
  function.body.outputs = {declare(function)};
  std::vector<Tensor> inputs;
  for (size_t i = 0; i < call.arguments.size(); ++i) {
    if ((variables >> i & 1U) != 0 && !function.body.ops[0].is_constant() &&
        may_vary(call, call.arguments[i].first)) {
      function.values[i].literal = nullptr;
      function.inputs.push_back(static_cast<ValueId>(i));
      inputs.push_back(call.arguments[i].second);
    }
  }
  return std::get<Tensor>(Session(function, {.threads = 1}).run(inputs)[0]);
}

TEST(Twins, GiveTheDocumentedResults) {
  for (const auto [text, results] : kExamples) {
    for (const unsigned variables : {0U, 1U, 2U, ~0U}) {
      EXPECT_TRUE(is_close(run_in_session(Call(text), variables),
                           tensor_from(split(results, ' ')[0]), 1e-6))
          << text << ", variables " << variables;
    }
  }
}

TEST(Twins, AgreeWithTheReferenceOnDamagedCalls) {
  const auto is_moderate = [](const auto& argument) {
    return argument.second.dtype() == DType::String ||
           std::ranges::all_of(argument.second.to_reals(),
                               [](double x) { return std::abs(x) < 99; });
  };
  std::mt19937 engine(2);
  int compared = 0;
  for (const Example& example : kExamples) {
    const Call original(example.call);
    for (int round = 0; round < 60; ++round) {
      const Call call = damaged(damaged(original, engine), engine);
      const unsigned variables = engine();
      error_of([&] {
        const Function function = call.function();
        if (infer_types(function, function.body.ops[0]).at(0).min_bytes() > 1 << 16) {
          return;
        }
        const Tensor actual = run_in_session(call, variables);
        if (actual.dtype() != DType::String && std::ranges::all_of(call.arguments, is_moderate)) {
          EXPECT_TRUE(is_close(actual, call.evaluate()[0], 2e-3)) << example.call << ", " << round;
          ++compared;
        }
      });
    }
  }
  EXPECT_GT(compared, 1000);
}

TEST(Twins, AgreeWithTheReferenceOnRecurrentLayersAndSampling) {
  const std::string lstm =
      "lstm x=fp32[5,3,7] weight_ih=fp32[36,7] weight_hh=fp32[36,9] bias=fp32[36] ";
  const std::string one_way = "initial_h=fp32[3,9] initial_c=fp32[3,9] ";
  const std::string resample =
      "resample x=fp32[2,9,5,4] coordinates=fp32[2,6,7,2] sampling_mode='bilinear' "
      "padding_value=0.5 coordinates_mode='normalized_zero_to_one' ";
  std::mt19937 engine(3);
  for (const std::string& text : {
           lstm + one_way + "output_sequence=true",
           lstm + one_way + "direction='reverse'",
           lstm + one_way + "direction='reverse' output_sequence=true",
           lstm + "initial_h=fp32[3,18] initial_c=fp32[3,18] weight_ih_back=fp32[36,7] "
                  "weight_hh_back=fp32[36,9] direction='bidirectional' output_sequence=true",
           std::string("gru x=fp32[9,2,7] initial_h=fp32[2,5] weight_ih=fp32[15,7] "
                       "weight_hh=fp32[15,5] bias=fp32[15] input_bias=fp32[15] reset_after=true "
                       "output_sequence=true"),
           resample + "padding_mode='constant' align_corners=false",
           resample + "padding_mode='border' align_corners=true",
           resample + "padding_mode='symmetric' align_corners=false",
       }) {
    Call call(text);
    for (auto& [name, tensor] : call.arguments) {
      if (tensor.rank() > 0) {
        std::vector<double> values(tensor.count());
        std::ranges::generate(values,
                              [&] { return static_cast<double>(engine() % 301) / 100 - 1.5; });
        tensor = Tensor::from_reals(DType::F32, tensor.shape(), values);
      }
    }
    Function function = call.function();
    declare(function);
    function.body.outputs = function.body.ops[0].outputs;
    const Results actual = Session(function).run({});
    const std::vector<Tensor> expected = call.evaluate();
    ASSERT_EQ(actual.size(), expected.size());
    for (size_t i = 0; i < actual.size(); ++i) {
      EXPECT_TRUE(is_close(std::get<Tensor>(actual[i]), expected[i], 1e-5)) << text << ", " << i;
    }
  }
}

/// Makes a function of random ops, each of which mostly reads the result of the one before.
class RandomProgram {
 public:
  RandomProgram(unsigned seed, DType dtype) : engine_(seed), dtype_(dtype) {
    Shape shape(3 + below(2));
    for (int64_t& size : shape) {
      size = std::array{1, 2, 3, 4, 6, 8, 17}[below(7)];
    }
    input = noise(shape);
    values_ = function.inputs = {function.add_value({"x", input.type()})};
    while (function.body.ops.size() < 8) {
      try_an_op();
    }
    function.body.outputs = {values_.back(), values_[below(values_.size())]};
  }

  Function function;
  Tensor input;

 private:
  int64_t below(size_t count) { return static_cast<int64_t>(engine_() % count); }

  std::string one_of(std::string_view choices) {
    const std::vector<std::string_view> words = split(choices, '|');
    return std::string(words[below(words.size())]);
  }

  Tensor noise(const Shape& shape) {
    std::vector<double> values(element_count(shape));
    std::ranges::generate(values, [&] { return static_cast<double>(below(2001) - 1000) / 1000; });
    return Tensor::from_reals(dtype_, shape, values);
  }

  std::string list(size_t count, int64_t least, int64_t most) {
    return "[" +
           join(Shape(count), ",",
                [&](int64_t) { return std::to_string(least + below(most - least + 1)); }) +
           "]";
  }

  void give(std::string_view parameter, const Tensor& tensor) {
    op_.set_input(parameter, function.add_value({"", tensor.type(), make_literal(tensor)}));
  }

  void start(const std::string& text) {
    const Call call(text);
    op_.type = call.type;
    for (const auto& [name, tensor] : call.arguments) {
      give(name, tensor);
    }
  }

  ValueId earlier() { return values_[below(values_.size())]; }

  void choose_movement(Shape shape) {
    const size_t rank = shape.size();
    std::vector<int64_t> order(rank);
    std::iota(order.begin(), order.end(), 0);
    std::ranges::shuffle(order, engine_);
    std::swap(shape[0], shape[below(rank)]);
    shape[below(rank)] = -1;
    shape[below(rank)] = 1 + below(3);
    const std::string transposition = fmt::format("transpose perm=[{}]", join(order, ","));
    const std::array choices = {
        transposition,
        transposition,
        fmt::format("reshape shape=[{}]", join(shape, ",")),
        "tile reps=" + list(rank, 1, 2),
        "pad pad=" + list(4, 0, 2),
        fmt::format("slice_by_index begin={} end={} stride={}", list(rank, 0, 1), list(rank, 2, 20),
                    list(rank, 1, 2)),
        fmt::format("slice_by_index begin={} end={} stride={}", list(rank, -1, -1),
                    list(rank, -99, -99), list(rank, -1, -1))};
    start(choices[below(choices.size())]);
  }

  void choose_binary(Shape shape) {
    start(one_of("add|sub|mul|maximum|minimum"));
    for (int64_t& size : shape) {
      size = below(2) == 0 ? 1 : size;
    }
    give("y", noise({shape.begin() + below(shape.size() + 1), shape.end()}));
    if (below(2) == 0) {
      op_.set_input("y", earlier());
    }
    if (below(2) == 0) {
      std::swap(op_.inputs[0].values, op_.inputs[1].values);
    }
  }

  void choose_window(const Shape& shape) {
    const size_t axes = shape.size() - 2;
    start(fmt::format("{} pad_type={} strides={}",
                      one_of("conv|conv|conv_transpose|max_pool|avg_pool"),
                      one_of("'same'|'valid'|'same_lower'"), list(axes, 1, 2)));
    const Tensor kernel = tensor_from(list(axes, 1, 3));
    if (op_.type.ends_with("pool")) {
      give("kernel_sizes", kernel);
      give("ceil_mode", bool_scalar(below(2) == 0));
      return;
    }
    const int64_t groups = std::array<int64_t, 4>{1, 1, 2, shape[1]}[below(4)];
    const int64_t each = 1 + below(3);
    Shape weights =
        op_.type == "conv" ? Shape{groups * each, shape[1] / groups} : Shape{shape[1], each};
    std::ranges::copy(kernel.to_ints(), std::back_inserter(weights));
    give("groups", int_scalar(groups));
    give("dilations", tensor_from(list(axes, 1, 2)));
    give("weight", noise(weights));
    give("bias", noise({groups * each}));
  }

  void choose_product(const Shape& shape) {
    start(
        one_of("linear|matmul|matmul transpose_y=true|matmul "
               "transpose_x=true|scaled_dot_product_attention"));
    if (op_.type == "linear") {
      give("weight", noise({1 + below(20), shape.back()}));
    } else if (op_.type == "matmul") {
      give("y", noise({shape.back(), shape.back()}));
      op_.set_input("y", below(3) == 0 ? *op_.input("y") : earlier());
    } else {
      op_.inputs = {{"query", {values_.back()}}, {"key", {earlier()}}, {"value", {earlier()}}};
      const int64_t sources = function[*op_.input("key")].type.shape.end()[-2];
      give("attn_mask", noise({below(2) == 0 ? 1 : shape.end()[-2], below(4) == 0 ? 1 : sources}));
    }
  }

  void choose_op(const Shape& shape) {
    switch (below(10)) {
      case 0:
      case 1:
        return choose_movement(shape);
      case 2:
      case 3:
        return choose_binary(shape);
      case 4:
      case 5:
        return choose_window(shape);
      case 6:
        return choose_product(shape);
      case 7:
        return start(one_of("relu|gelu|tanh|silu|sigmoid|erf|abs|leaky_relu alpha=0.5|cumsum"));
      case 8:
        start(fmt::format("concat axis={}", below(shape.size())));
        op_.inputs[0] = {"values", {values_.back(), earlier()}};
        return;
      default:
        return start(fmt::format(
            fmt::runtime(
                one_of("softmax axis={}|layer_norm epsilon=0.1 axes=[{}]|instance_norm epsilon=0.1|"
                       "reduce_mean keep_dims=true axes=[{}]|reduce_max keep_dims=true axes=[{}]")),
            below(shape.size())));
    }
  }

  void try_an_op() {
    op_ = {.inputs = {{"x", {values_.back()}}}};
    choose_op(Shape(function[values_.back()].type.shape));
    error_of([&] {
      const int64_t count = element_count(infer_types(function, op_)[0].shape);
      require(count > 0 && count < 20000, "too large or empty");
      function.body.ops.push_back(op_);
      values_.push_back(declare(function));
    });
  }

  std::mt19937 engine_;
  DType dtype_;
  std::vector<ValueId> values_;
  Op op_;
};

/// Runs op by op, and checks each result against the reference evaluation of the same arguments.
Results run_checked(const RandomProgram& program, double tolerance) {
  Function known = program.function;
  known[known.inputs[0]].literal = make_literal(program.input);
  const auto check = [&](const Op& op, ValueId id, const Tensor& actual) {
    EXPECT_TRUE(is_close(actual, std::get<Tensor>(evaluate_constant(known, op)[0]), tolerance))
        << op.type;
    known[id].literal = make_literal(actual);
  };
  return Session(program.function, {.threads = 1, .observer = check}).run({program.input});
}

TEST(Twins, AgreeWithTheReferenceInRandomPrograms) {
  const auto three = std::make_shared<ThreadPool>(3);
  for (unsigned seed = 0; seed < 400 && !HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    const bool is_half = seed % 2 == 1;
    const RandomProgram program(seed, is_half ? DType::F16 : DType::F32);
    // In fp16, a sum in another order can round to the neighbouring value.
    const Results checked = run_checked(program, is_half ? 0x1p-10 : 1e-5);
    const Results fused = Session(program.function, {.threads = 1}).run({program.input});
    Session threaded(program.function, {.pool = three});
    threaded.run({program.input});
    const Results again = threaded.run({program.input});
    for (size_t i = 0; i < checked.size(); ++i) {
      EXPECT_TRUE(is_close(std::get<Tensor>(fused[i]), std::get<Tensor>(checked[i]),
                           is_half ? 4e-3 : 1e-4));
      EXPECT_EQ(std::get<Tensor>(fused[i]), std::get<Tensor>(again[i]));
    }
  }
}

/// A compressed weight [4, 16] of each kind that the kernels read in place, and one they do not.
constexpr std::string_view kCompressed[] = {
    "constexpr_blockwise_shift_scale data=int4[4,16] scale=fp16[4,2]",
    "constexpr_blockwise_shift_scale data=uint4[4,16] scale=fp16[2,1] offset=uint4[2,1]",
    "constexpr_blockwise_shift_scale data=int8[4,16] scale=fp32[1,4] offset=fp32[1,4]",
    "constexpr_affine_dequantize quantized_data=uint8[4,16] zero_point=3 scale=fp16[4] axis=0",
    "constexpr_affine_dequantize quantized_data=int8[4,16] zero_point=int8[16] scale=0.5 axis=-1",
    "constexpr_lut_to_dense indices=uint4[4,16] lut=fp16[2,1,16,1]",
    "constexpr_lut_to_dense indices=uint6[4,16] lut=fp32[1,1,64,1]",
    "constexpr_lut_to_dense indices=uint8[16] lut=fp16[4] shape=[4,16]",
    "constexpr_lut_to_dense indices=uint2[4,16] lut=fp16[1,2,4,1]",
};

TEST(Twins, ReadCompressedWeights) {
  for (const std::string_view weights : kCompressed) {
    const Tensor expanded = Call(weights).evaluate()[0];
    for (const std::string_view use : {"linear x=fp32[1,16]", "linear x=fp32[9,16]",
                                       "matmul x=fp32[2,4]", "gather indices=[3,0]"}) {
      Call call(use);
      const std::string parameter =
          call.type == "linear" ? "weight" : (call.type == "matmul" ? "y" : "x");
      Function function = Call(weights).function();
      Op op{.type = call.type, .inputs = {{parameter, {declare(function)}}}};
      const auto [name, tensor] = call.arguments[0];
      op.set_input(name, function.add_value({"", tensor.type(), make_literal(tensor)}));
      function.body.ops.push_back(op);
      function.body.outputs = {declare(function)};
      call.arguments.emplace_back(parameter, expanded);
      EXPECT_TRUE(
          is_close(std::get<Tensor>(Session(function).run({})[0]), call.evaluate()[0], 1e-6))
          << weights << " in " << use;
    }
  }
}

}  // namespace
}  // namespace aneroid
