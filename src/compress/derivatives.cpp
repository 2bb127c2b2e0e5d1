// Each derivative is a formula of MIL ops, which the runtime computes with its fast kernels.
#include "compress/derivatives.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <map>
#include <numeric>

#include "compress/loops.h"
#include "compress/matrix.h"
#include "ops/reduction.h"
#include "passes/building.h"
#include "runtime/kernels/matmul.h"
#include "runtime/session.h"

namespace aneroid::compress {
namespace {

using namespace expr;  // NOLINT(google-build-using-namespace)

OpCall call_over(const Shape& input, const Function& function, const Op& op) {
  OpCall call(function, op);
  for (Operand& operand : call.operands) {
    if (operand.parameter == "x") {
      operand.type = {operand.type.dtype, input};
    }
  }
  return call;
}

/// A small function of one op's recorded operands, which is built and then run once.
class Formula {
 public:
  Formula(const Tape& tape, const Op& op, std::shared_ptr<ThreadPool> pool)
      : tape(tape),
        op(op),
        pool(std::move(pool)),
        function_{.opset_name = tape.function().opset_name} {}

  Var input(const Tensor& value) {
    inputs_.push_back(value.as(DType::F32));
    return builder.input("x", inputs_.back().type());
  }

  /// Parameters and indices are constants, so that every shape is known.
  Var value(ValueId id) {
    const Tensor tensor = tape.value(id);
    if (!is_float(tensor.dtype())) {
      return builder.constant(tensor);
    }
    return tape.is_constant(id) ? builder.constant(tensor.as(DType::F32)) : input(tensor);
  }
  Var operator[](std::string_view parameter) { return value(op.input(parameter).value()); }

  const Shape& shape(std::string_view parameter) const {
    return tape.shape(op.input(parameter).value());
  }
  OpCall call() const { return call_over(shape("x"), tape.function(), op); }

  /// The op itself, on what `operand` gives for each of its arguments.
  Vars replay(const std::function<Var(std::string_view, ValueId)>& operand) {
    std::vector<Given> arguments;
    for (const Argument& argument : op.inputs) {
      Vars values;
      std::ranges::transform(argument.values, std::back_inserter(values),
                             [&](ValueId id) { return operand(argument.name, id); });
      arguments.emplace_back(argument.name, std::move(values));
    }
    return builder.results(op.type, arguments);
  }
  /// The same with one argument changed.
  Var replay_with(std::string_view changed, Var stand_in) {
    return replay([&](std::string_view parameter, ValueId id) {
      return parameter == changed ? stand_in : value(id);
    })[0];
  }

  std::vector<Tensor> run(const Vars& outputs) {
    for (const Var output : outputs) {
      function_.body.outputs.push_back(builder.named_copy(output, "y").id());
    }
    function_.body.ops = builder.take_ops();
    std::vector<Tensor> tensors;
    for (const Datum& result : Session(function_, {.pool = pool}).run(std::move(inputs_))) {
      tensors.push_back(std::get<Tensor>(result));
    }
    return tensors;
  }

  const Tape& tape;
  const Op& op;
  const std::shared_ptr<ThreadPool> pool;

 private:
  Function function_;
  std::vector<Tensor> inputs_;

 public:
  Builder builder{function_};
};

/// The gradient of the argument `parameter`, before broadcasting is undone.
using Derivative = Var (*)(Formula& f, std::string_view parameter, Var gradient);

Var through_sum(Formula& f, std::string_view parameter, Var gradient) {
  return f.op.type == "sub" && parameter == "y" ? -gradient : gradient;
}

Var through_mul(Formula& f, std::string_view parameter, Var gradient) {
  return gradient * f[parameter == "x" ? "y" : "x"];
}

/// By a finite difference, which steps upwards so that a root or a logarithm stays defined.
Var through_elementwise(Formula& f, std::string_view parameter, Var gradient) {
  const Var x = f[parameter];
  const Var step = abs(x) * 0x1p-8 + 0x1p-16;
  return (f.replay_with(parameter, x + step) - f.replay_with(parameter, x)) / step * gradient;
}

Var through_matmul(Formula& f, std::string_view parameter, Var gradient) {
  require(f.shape("x").size() > 1 && f.shape("y").size() > 1, "a product with a vector");
  const bool turns_x = f.call().flag("transpose_x");
  const bool turns_y = f.call().flag("transpose_y");
  const auto product = [&](Var x, bool is_x_turned, Var y, bool is_y_turned) {
    return f.builder.op(
        "matmul", {{"x", x}, {"y", y}, {"transpose_x", is_x_turned}, {"transpose_y", is_y_turned}});
  };
  if (parameter == "x") {
    return turns_x ? product(f["y"], turns_y, gradient, true)
                   : product(gradient, false, f["y"], !turns_y);
  }
  return turns_y ? product(gradient, true, f["x"], turns_x)
                 : product(f["x"], !turns_x, gradient, false);
}

/// Reads the weight a part at a time, since a vocabulary's may be gigabytes as floats.
Tensor through_linear(const Tape& tape, const Op& op, const Tensor& gradient, ThreadPool& pool) {
  constexpr int64_t kRows = 2048;
  const Tensor weight = readable_by_rows(tape.value(op.input("weight").value()));
  const int64_t outputs = weight.shape()[0];
  Tensor sum = Tensor::zeros(DType::F32, tape.shape(op.input("x").value()));
  std::vector<float> part(sum.count());
  for (int64_t first = 0; first < outputs; first += kRows) {
    const RowBlock block(weight, first, std::min(first + kRows, outputs));
    kernels::matmul(
        pool,
        {.m = gradient.count() / outputs, .n = block.columns, .k = block.count, .lda = outputs},
        {gradient.data<float>() + first, block.data(), part.data()});
    accumulate(part, sum.mutable_data<float>());
  }
  return sum;
}

/// A convolution and a transposed one are each other's derivatives.
Var through_convolution(Formula& f, std::string_view /*parameter*/, Var gradient) {
  const std::vector<ops::Window> windows = ops::windows_of(f.call());
  const bool is_transposed = f.op.type == "conv_transpose";
  Ints strides;
  Ints dilations;
  Ints spans;
  for (const ops::Window& window : windows) {
    strides.push_back(window.stride);
    dilations.push_back(window.dilation);
    spans.push_back(((is_transposed ? window.input : window.output) - 1) * window.stride +
                    (window.kernel - 1) * window.dilation + 1);
  }
  for (int64_t i = 0; is_transposed && i < std::ssize(windows); ++i) {
    const int64_t before = windows[i].pad_before;
    gradient = pad(gradient, i + 2, before, spans[i] - before - windows[i].output);
  }
  Var result = f.builder.op(is_transposed ? "conv" : "conv_transpose",
                            {{"x", gradient},
                             {"weight", f["weight"]},
                             {"strides", strides},
                             {"dilations", dilations},
                             {"pad_type", "valid"},
                             {"groups", f.call().integer("groups", 1)}});
  for (int64_t i = 0; !is_transposed && i < std::ssize(windows); ++i) {
    const int64_t before = windows[i].pad_before;
    result = pad(result, i + 2, -before, windows[i].input + before - spans[i]);
  }
  return result;
}

Var through_softmax(Formula& f, std::string_view /*parameter*/, Var gradient) {
  const Var y = f.replay_with("x", f["x"]);
  return (gradient - reduce("reduce_sum", gradient * y, {f.call().integer("axis", -1)})) * y;
}

Ints axes_of(const Formula& f) {
  const std::vector<bool> is_reduced = ops::reduced_axes(f.call());
  Ints axes = iota(0, std::ssize(is_reduced));
  std::erase_if(axes, [&](int64_t axis) { return !is_reduced[axis]; });
  return axes;
}

Var through_layer_norm(Formula& f, std::string_view /*parameter*/, Var gradient) {
  const Ints axes = axes_of(f);
  const auto mean = [&](Var value) { return reduce("reduce_mean", value, axes); };
  if (f.op.input("gamma")) {
    Shape laid(gradient.rank(), 1);
    std::ranges::for_each(axes, [&](int64_t axis) { laid[axis] = f.shape("x")[axis]; });
    gradient = gradient * reshape(f["gamma"], dims(laid));
  }
  const Var x = f["x"];
  const Var centred = x - mean(x);
  const Var inverse = rsqrt(mean(centred * centred) + f.call().real("epsilon", 1e-5));
  const Var normal = centred * inverse;
  return (gradient - mean(gradient) - normal * mean(gradient * normal)) * inverse;
}

Var through_reduction(Formula& f, std::string_view /*parameter*/, Var gradient) {
  const Shape& whole = f.shape("x");
  const Ints axes = axes_of(f);
  Shape kept = whole;
  std::ranges::for_each(axes, [&](int64_t axis) { kept[axis] = 1; });
  gradient = reshape(gradient, dims(kept));
  if (is_one_of(f.op, {"reduce_max", "reduce_min"})) {
    const Var x = f["x"];
    // 1 at the extreme and 0 elsewhere.
    return gradient * (1 - unary("sign", abs(x - reduce(f.op.type, x, axes))));
  }
  const double share = static_cast<double>(element_count(kept)) /
                       static_cast<double>(std::max<int64_t>(element_count(whole), 1));
  return expand(f.op.type == "reduce_mean" ? gradient * share : gradient, dims(whole));
}

struct Rule {
  Derivative derive = nullptr;
  bool reads_operands = false;
};

Rule rule_for(const Op& op) {
  static const std::map<std::string_view, Rule> rules = {
      {"add", {through_sum}},
      {"sub", {through_sum}},
      {"mul", {through_mul, true}},
      {"matmul", {through_matmul, true}},
      {"conv", {through_convolution}},
      {"conv_transpose", {through_convolution}},
      {"softmax", {through_softmax, true}},
      {"layer_norm", {through_layer_norm, true}},
      {"reduce_sum", {through_reduction}},
      {"reduce_mean", {through_reduction}},
      {"reduce_max", {through_reduction, true}},
      {"reduce_min", {through_reduction, true}},
  };
  if (const auto found = rules.find(op.type); found != rules.end()) {
    return found->second;
  }
  // On average, a rounding passes a small change on.
  if (has_trait(op, kRounds | kCasts | kReshapes)) {
    return {through_sum};
  }
  return has_trait(op, kElementwise) && !has_trait(op, kMovesData) ? Rule{through_elementwise, true}
                                                                   : Rule{};
}

Var summed_to(Var gradient, const Shape& shape) {
  Ints axes;
  for (int axis = 0; axis < gradient.rank(); ++axis) {
    if (gradient.shape()[axis] != Graph::from_end(shape, gradient.rank() - axis)) {
      axes.push_back(axis);
    }
  }
  const bool is_broadcast = element_count(gradient.shape()) != element_count(shape);
  return reshape(is_broadcast ? reduce("reduce_sum", gradient, axes) : gradient, dims(shape));
}

/// A mask's infinities leave NaN where nothing depends on a value.
Tensor finite(Tensor gradient) {
  for (float& value : std::span(gradient.mutable_data<float>(), gradient.count())) {
    value = std::isfinite(value) ? value : 0;
  }
  return gradient;
}

std::vector<GradientShare> by_rule(Formula& f, const Rule& rule, const Tensor& gradient) {
  const Var given = f.input(gradient);
  std::vector<ValueId> ids;
  Vars outputs;
  for (const Argument& argument : f.op.inputs) {
    if (const ValueId id = argument.values.at(0); f.tape.has_gradient(id)) {
      require(argument.name == "x" || argument.name == "y", "a parameter that is computed");
      ids.push_back(id);
      outputs.push_back(summed_to(rule.derive(f, argument.name, given), f.tape.shape(id)));
    }
  }
  std::vector<GradientShare> shares;
  for (const Tensor& share : f.run(outputs)) {
    shares.emplace_back(ids[shares.size()], rule.reads_operands ? finite(share) : share);
  }
  return shares;
}

/// Moves the numbers of the elements in place of their values, which shows where each one went.
std::vector<GradientShare> by_tracing(Formula& f,
                                      const std::vector<std::optional<Tensor>>& results) {
  constexpr int64_t kExactFloats = 1 << 24;
  std::vector<std::pair<ValueId, int64_t>> firsts;
  int64_t next = 1;
  const Vars moved = f.replay([&](std::string_view, ValueId id) {
    const Shape& shape = f.tape.shape(id);
    if (!is_float(f.tape.function()[id].type.dtype)) {
      return f.value(id);
    }
    Tensor numbers = Tensor::zeros(DType::F32, shape);
    if (!f.tape.has_gradient(id)) {
      return f.builder.constant(numbers);
    }
    require(next + numbers.count() < kExactFloats, "too many elements to number");
    std::iota(numbers.mutable_data<float>(), numbers.mutable_data<float>() + numbers.count(),
              static_cast<float>(next));
    firsts.emplace_back(id, std::exchange(next, next + numbers.count()));
    return f.input(numbers);
  });
  Tensor all = Tensor::zeros(DType::F32, {next});
  float* sums = all.mutable_data<float>();
  const std::vector<Tensor> origins = f.run(moved);
  for (size_t i = 0; i < origins.size(); ++i) {
    if (results[i]) {
      const float* origin = origins[i].data<float>();
      for (const float value : std::span(results[i]->data<float>(), origins[i].count())) {
        sums[static_cast<int64_t>(*origin++)] += value;
      }
    }
  }
  std::vector<GradientShare> shares;
  for (const auto& [id, first] : firsts) {
    const Shape& shape = f.tape.shape(id);
    shares.emplace_back(id, all.elements(first, element_count(shape)).reshaped(shape));
  }
  return shares;
}

}  // namespace

bool derivative_reads_operands(const Op& op, const UseDef& uses) {
  const bool has_constant = op.input("y") && uses.is_constant(*op.input("y"));
  return rule_for(op).reads_operands && !(has_constant && is_one_of(op, {"mul", "matmul"}));
}

std::optional<std::vector<GradientShare>> operand_gradients(
    const Tape& tape, const Op& op, const std::vector<std::optional<Tensor>>& results,
    const std::shared_ptr<ThreadPool>& pool) {
  Formula formula(tape, op, pool);
  try {
    if (op.type == "linear") {
      return {{{*op.input("x"), through_linear(tape, op, results.at(0).value(), *pool)}}};
    }
    if (const Rule rule = rule_for(op); rule.derive != nullptr) {
      return by_rule(formula, rule, results.at(0).value());
    }
    if (has_trait(op, kMovesData) && op.type != "topk" && op.blocks.empty()) {
      return by_tracing(formula, results);
    }
  } catch (const Error&) {
    return std::nullopt;  // Each formula refuses the forms of its op that it does not cover.
  }
  return std::nullopt;
}

std::vector<ops::Window> windows_over(const Shape& input, const Function& function, const Op& op) {
  return ops::windows_of(call_over(input, function, op));
}

}  // namespace aneroid::compress
