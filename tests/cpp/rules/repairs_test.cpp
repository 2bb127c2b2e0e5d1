// Every repair, on seeded random programs that have its fault, against the runtime.
#include <gmock/gmock.h>

#include <random>
#include <set>

#include "formats/executorch/pte.h"
#include "formats/write.h"
#include "host/editor.h"
#include "host/executor.h"
#include "passes/cut.h"
#include "rewrite/compressed.h"
#include "rules/repair.h"
#include "rules/repairing.h"

namespace aneroid::rules {
namespace {

/// Builds a program that is a chain of steps on a matrix [rows, 32], with a host that calls it.
class RandomProgram {
 public:
  explicit RandomProgram(int seed)
      : random_(seed), rows_(2 * (1 + seed % 3)), builder_(function_), x_(input({rows_, 32})) {}

  int64_t pick(int64_t least, int64_t most) {
    return least + static_cast<int64_t>(random_() % (most - least + 1));
  }

  Tensor noise(const Shape& shape, double scale = 1, DType dtype = DType::F16) {
    std::vector<double> values(element_count(shape));
    std::ranges::generate(values,
                          [&] { return scale * static_cast<double>(pick(-1000, 1000)) / 1000; });
    return Tensor::from_reals(dtype, shape, values);
  }

  Var weight(const Shape& shape) { return builder_.constant(noise(shape, 0.25)); }
  Var input(const Shape& shape, DType dtype = DType::F16) {
    return builder_.input("x", {dtype, shape});
  }
  Var op(std::string_view type, const std::vector<Given>& arguments) {
    return builder_.op(type, arguments);
  }
  Var layer(Var x, int64_t outputs = 32) {
    return op("linear", {{"x", x}, {"weight", weight({outputs, x.shape().back()})}});
  }
  Builder& builder() { return builder_; }
  int64_t rows() const { return rows_; }

  /// The chain so far, after a few ordinary ops.
  Var x() {
    for (int64_t i = pick(1, 3); i > 0; --i) {
      x_ = pick(0, 1) == 0 ? unary("tanh", layer(x_)) : x_ + unary("sin", x_);
    }
    return x_;
  }

  Model finish(Var result) {
    function_.body.outputs = {builder_.named_copy(result, "y").id(),
                              builder_.named_copy(x(), "z").id()};
    function_.body.ops = builder_.take_ops();
    remove_dead_ops(function_);
    number_ops(function_);
    Model model{
        .format = "pte",
        .host = Host{.methods = {{.name = "forward", .delegates = {{"CoreMLBackend", {}, 0}}}},
                     .payloads = {{}}}};
    MethodEditor editor(*model.host, 0);
    Binding& binding = model.host->payloads[0].bindings[""];
    Instruction call{.kind = Instruction::Kind::Delegate};
    const auto add = [&](ValueId id, std::vector<Feature>& features,
                         std::vector<std::string>& names, std::vector<int>& ports) {
      const Value& value = function_[id];
      (value.type.is_tensor() ? features : function_.signature.states)
          .push_back(describe(value.name, value.type));
      if (value.type.is_tensor()) {
        const Type type{is_float(value.type.dtype) ? DType::F32 : value.type.dtype,
                        value.type.shape};
        names.push_back(value.name);
        ports.push_back(pick(0, 1) == 0 ? editor.add_tensor(type)
                                        : editor.add(unplanned_tensor(type)));
        call.arguments.push_back(ports.back());
      }
    };
    std::ranges::for_each(function_.inputs, [&](ValueId id) {
      add(id, function_.signature.inputs, binding.inputs, editor.method().inputs);
    });
    std::ranges::for_each(function_.body.outputs, [&](ValueId id) {
      add(id, function_.signature.outputs, binding.outputs, editor.method().outputs);
    });
    editor.method().instructions = {call};
    model.programs = {{.functions = {function_}}};
    return model;
  }

 private:
  std::mt19937 random_;
  int64_t rows_;
  Function function_;
  Builder builder_;
  Var x_;
};

using Plant = Var (*)(RandomProgram&);

Var image(RandomProgram& p) {
  return reshape(p.x(), {1, 2, p.rows(), 16});
}
Var softmax(RandomProgram& p, Var x) {
  return p.op("softmax", {{"x", x}, {"axis", -1}});
}
Var times(RandomProgram& p, Var a, Var b, bool transposes) {
  return p.op("matmul", {{"x", a}, {"y", b}, {"transpose_y", transposes}});
}

Var conv(RandomProgram& p, Var x, const Shape& kernel, const Ints& strides, const Ints& dilations) {
  return p.op("conv", {{"x", x},
                       {"weight", p.weight({3, 2, kernel[0], kernel[1]})},
                       {"bias", p.weight({3})},
                       {"strides", strides},
                       {"dilations", dilations},
                       {"pad_type", "custom"},
                       {"pad", Ints(4, 1)}});
}

Var narrow_state(RandomProgram& p) {
  const Var state =
      p.builder().input("past", {DType::F16, {p.rows(), p.pick(2, 5)}, Type::Kind::State});
  const Var window = concat({p.op("read_state", {{"input", state}}), narrow(p.x(), 1, 0, 1)}, 1);
  p.builder().results("write_state", {{"input", state}, {"data", slice(window, 1, 1, INT64_MAX)}});
  return concat({window, p.op("read_state", {{"input", state}})}, 1);
}

Var stacked_cache(RandomProgram& p) {
  const int64_t layers = p.pick(2, 4);
  const Var cache = p.input({layers, 1, 2, p.pick(3, 9), 16});
  Vars results = {image(p)};
  for (int64_t layer = 0; layer < layers; ++layer) {
    results.push_back(times(p, softmax(p, times(p, results.back(), select(cache, 0, layer), true)),
                            select(cache, 0, layer), false));
  }
  return stack(results, 0);
}

Var repeated_heads(RandomProgram& p) {
  const int64_t repeats = p.pick(2, 3);
  const Var keys =
      reshape(tile(unsqueeze(image(p), 2), {1, 1, repeats, 1, 1}), {1, 2 * repeats, p.rows(), 16});
  return times(p, p.input({1, 2 * repeats, 3, 16}), swap_axes(keys, 2, 3), false);
}

Var row_of_hidden_size(RandomProgram& p) {
  const Var start = p.input({1}, DType::I32);
  const auto bound = [&](Var row, int64_t column) {
    return concat({row, p.builder().constant(int_vector({column}))}, 0);
  };
  return p.op(
      "slice_by_index",
      {{"x", p.weight({16, 32})}, {"begin", bound(start, 0)}, {"end", bound(start + 1, 32)}});
}

Var late_lookup(RandomProgram& p) {
  const Var x = p.layer(p.x());
  const Var sum = x + unary("tanh", row_of_hidden_size(p));
  p.builder().refine(sum, x.shape());
  return sum;
}

Var grouped_weights(RandomProgram& p) {
  const Var weight = scaled_weight(p.builder(), p.noise({24, 32}, 7, DType::I4),
                                   p.noise({24, 2}, 0.1), std::nullopt)
                         .value();
  return p.op("linear", {{"x", p.x()}, {"weight", weight}});
}

Var deconv(RandomProgram& p, DType dtype, const Ints& strides, const Ints& crop) {
  return p.op("conv_transpose", {{"x", cast(image(p), dtype)},
                                 {"weight", p.noise({2, 3, 3, 18}, 0.25, dtype)},
                                 {"strides", strides},
                                 {"pad_type", "custom"},
                                 {"pad", crop}});
}

Var constant_state(RandomProgram& p) {
  const Var state = p.builder().input("past", {DType::F16, {p.rows(), 32}, Type::Kind::State});
  const Var old = p.op("read_state", {{"input", state}});
  p.builder().results("write_state", {{"input", state}, {"data", p.weight({p.rows(), 32})}});
  return old + p.x();
}

const std::map<std::string_view, Plant>& plants() {
  static const std::map<std::string_view, Plant> all = {
      {"batch-norm-rank",
       [](RandomProgram& p) {
         return p.op("batch_norm", {{"x", unsqueeze(image(p), 2)},
                                    {"mean", p.weight({2})},
                                    {"variance", p.weight({2}) + 1}});
       }},
      {"block-scales", grouped_weights},
      {"bool-tile",
       [](RandomProgram& p) {
         return cast(tile(greater(p.input({2, 32}), 0), {p.pick(2, 3), 1}), DType::F16);
       }},
      {"boundary-conversion", [](RandomProgram& p) { return p.x(); }},
      {"constant-state", constant_state},
      {"deconv-crop",
       [](RandomProgram& p) { return deconv(p, DType::F16, {2, 3}, {1, 0, 1, p.pick(2, 4)}); }},
      {"deconv-stride",
       [](RandomProgram& p) { return deconv(p, DType::F32, {2, p.pick(16, 18)}, Ints(4, 1)); }},
      {"conv-corner", [](RandomProgram& p) { return conv(p, image(p), {3, 2}, {2, 2}, {1, 1}); }},
      {"extent-limit",
       [](RandomProgram& p) { return p.layer(narrow(p.x(), 1, 0, 1), 65536 + p.pick(1, 99)) * 2; }},
      {"fused-attention",
       [](RandomProgram& p) {
         return p.op("scaled_dot_product_attention",
                     {{"query", image(p)},
                      {"key", image(p)},
                      {"value", image(p)},
                      {"attn_mask", p.weight({p.rows(), p.rows()})}});
       }},
      {"infinite-mask",
       [](RandomProgram& p) {
         return softmax(p, p.x() + where(greater(p.weight({32}), 0), p.weight({32}), -INFINITY));
       }},
      {"integer-linear",
       [](RandomProgram& p) {
         return p.op("linear", {{"x", p.input({2, 5}, DType::I32)},
                                {"weight", p.noise({3, 5}, 9, DType::I32)}});
       }},
      {"kernel-size",
       [](RandomProgram& p) {
         return conv(p, tile(image(p), {1, 1, 1, 3}), {1, p.pick(16, 40)}, {1, p.pick(1, 2)},
                     {1, 1});
       }},
      {"log-of-softmax", [](RandomProgram& p) { return log(swap_axes(softmax(p, p.x()), 0, 1)); }},
      {"logsumexp-overflow",
       [](RandomProgram& p) {
         return reduce("reduce_log_sum_exp", p.x(), {p.pick(0, 1)}, p.pick(0, 1) == 0);
       }},
      {"narrow-state", narrow_state},
      {"narrowed-data",
       [](RandomProgram& p) {
         return cast(gather(cast(p.input({8}, DType::I32), DType::I16), 0, Ints{3, 1}), DType::I32);
       }},
      {"narrowed-indices",
       [](RandomProgram& p) {
         return gather(p.weight({40000}), 0, cast(p.input({3}, DType::I32), DType::I16));
       }},
      {"pad-mode",
       [](RandomProgram& p) {
         return p.op("pad", {{"x", image(p)},
                             {"pad", Ints{1, 0, 1, 1, p.pick(0, 3), 2}},
                             {"mode", p.pick(0, 1) == 0 ? "reflect" : "replicate"}});
       }},
      {"pow-base-two",
       [](RandomProgram& p) { return binary("pow", p.builder().number(DType::F16, 2), p.x()); }},
      {"runtime-slice", late_lookup},
      {"softplus-overflow", [](RandomProgram& p) { return unary("softplus", p.x() * 9); }},
      {"square-overflow",
       [](RandomProgram& p) {
         const Var x = p.x();
         return x * rsqrt(reduce("reduce_mean", x * x, {1}) + 1e-3);
       }},
      {"stacked-cache", stacked_cache},
      {"strided-dilated-conv",
       [](RandomProgram& p) { return conv(p, image(p), {1, 3}, {1, p.pick(2, 3)}, {1, 2}); }},
      {"tiled-heads", repeated_heads},
  };
  return all;
}

/// Every output of three steps, from the file that the model gives, in poisoned memory.
std::vector<double> outputs_of(const Model& model) {
  check_writable(model);
  const Model written = executorch::read_pte(executorch::write_pte(model).flatten());
  const Method& method = written.host->method();
  Executor executor(written, method,
                    {.session = {.numerics = Numerics::Fp32, .threads = 1}, .filler = 0xFF});
  RandomProgram source(0);
  std::vector<double> values;
  for (int step = 0; step < 3; ++step) {
    std::vector<std::optional<Tensor>> inputs;
    for (const int index : method.inputs) {
      const Type type = method.values[index].tensor.type();
      inputs.emplace_back(is_float(type.dtype)
                              ? source.noise(type.shape)
                              : Tensor::from_ints(type.dtype, type.shape,
                                                  Ints(element_count(type.shape), step + 1)));
    }
    for (const Tensor& output : executor.run(inputs)) {
      std::ranges::copy(output.to_reals(), std::back_inserter(values));
    }
  }
  return values;
}

void expect_same_outputs(const Model& a, const Model& b, double tolerance = 0.01) {
  const std::vector<double> expected = outputs_of(a);
  const std::vector<double> given = outputs_of(b);
  ASSERT_EQ(given.size(), expected.size());
  for (size_t i = 0; i < given.size(); ++i) {
    ASSERT_NEAR(given[i], expected[i], tolerance * std::max(1.0, std::abs(expected[i])))
        << "at " << i;
  }
}

/// The rule's own finding; or, since these programs are too small to be slow, one about every op.
Finding finding_for(const Rule& rule, const Repair& repair, const Model& model) {
  for (const Finding& finding : diagnose(model).findings) {
    if (finding.rule == &rule) {
      return finding;
    }
  }
  EXPECT_EQ(repair.purpose, Repair::Purpose::Speed) << "the rule does not find its fault";
  Finding finding{&rule};
  for_each_op(model.programs[0].functions[0].body,
              [&](const Op& op) { finding.ops.push_back(op.index); });
  return finding;
}

void expect_results_kept(const Rule& rule, const Repair& repair, int seed) {
  SCOPED_TRACE(fmt::format("{} with the seed {}", rule.id, seed));
  RandomProgram program(seed);
  const Model before = program.finish(plants().at(rule.id)(program));
  Model after = before;
  EXPECT_NE(repair.apply({after, finding_for(rule, repair, before), Target()}), "");
  expect_same_outputs(before, after, 0.01);
}

TEST(Repairs, KeepTheResultsOfRandomPrograms) {
  // These have tests of their own, or share the repair of runtime-slice.
  const std::set<std::string_view> elsewhere = {
      "diagonal-as-mask", "negative-mod",    "size-one-refused",   "weights-size",
      "runtime-gather",   "int32-ops",       "cpu-only-op",        "fp32-ops",
      "stream-overflow",  "flexible-shapes", "last-axis-transpose"};
  for (const Rule* rule : all_rules()) {
    for (const Repair& repair : rule->repairs) {
      // A lossy one is the task's to make, and is tested with `fix`.
      // So is tiling, which acts only on a model that is large enough to gain.
      const bool is_tiling = rule->id == "extent-limit" && !repair.moves_boundary;
      const bool is_tried =
          !elsewhere.contains(rule->id) && repair.grade != RepairGrade::Lossy && !is_tiling;
      for (int seed = 0; seed < 3 && is_tried; ++seed) {
        expect_results_kept(*rule, repair, seed);
      }
    }
  }
}

TEST(Repairs, TakeTheDiagonalOfRandomMatrices) {
  for (int seed = 0; seed < 3; ++seed) {
    const auto build = [&](bool is_masked) {
      RandomProgram p(seed);
      const Var x = p.x();
      p.builder().set_origin({"aten_diagonal_copy_default"});
      const Var taken = is_masked ? p.op("band_part", {{"x", x}, {"lower", 0}, {"upper", 0}})
                                  : slice(flatten(x), 0, 0, 32 * p.rows(), 33);
      p.builder().set_origin({});
      Model model =
          p.finish(reshape(reduce("reduce_mean", taken * 3, iota(0, taken.rank()), false), {1}));
      Function& function = model.programs[0].functions[0];
      for (const Op& op : function.body.ops) {
        function[op.outputs[0]].name =
            op.type == "band_part" ? "aten_diagonal_copy_default_9" : function.name_of(op);
      }
      return model;
    };
    Model masked = build(true);
    apply_repairs(
        masked,
        {.is_wanted = [](const Rule&,
                         const Repair& repair) { return repair.grade != RepairGrade::Lossy; }},
        true);
    expect_same_outputs(build(false), masked);
  }
}

TEST(Repairs, CutRandomProgramsWithoutPartingAState) {
  for (int seed = 0; seed < 6; ++seed) {
    RandomProgram p(seed);
    const Var early = greater(p.layer(p.input({p.rows(), 32})), 0);
    const Var remembered = reduce("reduce_sum", narrow_state(p), {1});
    const Model whole = p.finish(where(early, p.layer(p.layer(p.layer(p.x()))), remembered));
    Model cut = whole;
    constexpr double kLimit = 5000;
    EXPECT_GE(cut_into_pieces(cut, 0, kLimit, false), 2);
    for (const FunctionForecast& piece : diagnose(cut).functions) {
      EXPECT_LE(piece.forecast.weight_bytes, kLimit);
    }
    expect_same_outputs(whole, cut);
  }
}

TEST(Repairs, CutWhereASliceOfHiddenSizeIsLive) {
  RandomProgram p(2);
  const Var row = row_of_hidden_size(p);
  const Var sum = p.layer(p.layer(p.layer(p.x()))) + row;
  p.builder().refine(sum, {p.rows(), 32});
  const Model whole = p.finish(sum);
  Model cut = whole;
  EXPECT_GE(cut_into_pieces(cut, 0, 5000, false), 2);
  expect_same_outputs(whole, cut);
}

TEST(Repairs, CutAPackageIntoAPipeline) {
  RandomProgram p(1);
  Model whole = p.finish(p.layer(p.layer(p.layer(p.x()))));
  whole.host.reset();
  Model cut = whole;
  cut_into_pieces(cut, 0, 5000, true);
  check_writable(cut);
  const NamedValues inputs = {{"x", p.noise({p.rows(), 32})}};
  EXPECT_GE(cut.programs[0].stages.size(), 2);
  EXPECT_TRUE(std::get<Tensor>(Predictor(cut.programs[0]).predict(inputs).at("y")) ==
              std::get<Tensor>(Predictor(whole.programs[0]).predict(inputs).at("y")));
}

}  // namespace
}  // namespace aneroid::rules
