#include "passes/pixels.h"

#include <algorithm>

#include "ops/traits.h"
#include "rewrite/arithmetic.h"
#include "rewrite/rewriter.h"
#include "support/text.h"

namespace aneroid::passes {
namespace {

// coremltools names its ops so. Nothing else tells them from a module's own first steps.
constexpr std::string_view kScaled = "__scaled__";
constexpr std::string_view kBiased = "__biased__";

double at_channel(const std::vector<double>& values, size_t channel) {
  return values[values.size() == 1 ? 0 : channel];
}

std::optional<ValueId> input_named(const Function& function, const std::string& name) {
  const auto found =
      std::ranges::find_if(function.inputs, [&](ValueId id) { return function[id].name == name; });
  return found == function.inputs.end() ? std::nullopt : std::optional(*found);
}

Var by_channel(Var x, std::string_view type, const std::vector<double>& values,
               const std::string& name) {
  if (std::ranges::all_of(values, [&](double value) { return value == (type == "mul" ? 1 : 0); })) {
    return x;
  }
  const Shape shape = values.size() == 1 ? Shape() : Shape{1, std::ssize(values), 1, 1};
  x.builder().set_origin({name});
  return x.builder().op(type, {{"x", x}, {"y", Tensor::from_reals(x.dtype(), shape, values)}});
}

/// Puts what `make` does to `id` before all of its readers.
template <typename Make>
void insert_after(Function& function, ValueId id, Make make) {
  const Op* producer = UseDef(function).producer(id);
  const ptrdiff_t place = producer != nullptr ? producer - function.body.ops.data() + 1 : 0;
  Builder builder(function);
  if (const Var result = make(builder[id]); result.id() != id) {
    substitute(function.body, {{id, result.id()}});
    const std::vector<Op> ops = builder.take_ops();
    function.body.ops.insert(function.body.ops.begin() + place, ops.begin(), ops.end());
    number_ops(function);
  }
}

}  // namespace

PixelScale PixelScale::inverse() const {
  PixelScale result{{}, {}};
  for (size_t channel = 0; channel < std::max(scale.size(), bias.size()); ++channel) {
    result.scale.push_back(1 / at_channel(scale, channel));
    result.bias.push_back(-at_channel(bias, channel) / at_channel(scale, channel));
  }
  return result;
}

Tensor PixelScale::applied_to(const Tensor& pixels) const {
  std::vector<double> values = pixels.to_reals();
  const size_t plane = values.size() / pixels.shape().at(1);
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = values[i] * at_channel(scale, i / plane) + at_channel(bias, i / plane);
  }
  return Tensor::from_reals(DType::F32, pixels.shape(), values);
}

void scale_pixels(Function& function, const std::string& name, const PixelScale& scale) {
  ValueId id = input_named(function, name).value();
  const UseDef uses(function);
  // fp16 holds every pixel exactly, and keeps the scaling on the Neural Engine.
  if (const std::vector<const Op*>& users = uses.users(id);
      users.size() == 1 && users[0]->type == "cast" && !uses.is_returned(users[0]->outputs[0]) &&
      is_float(function[users[0]->outputs[0]].type.dtype)) {
    id = users[0]->outputs[0];
  }
  insert_after(function, id, [&](Var x) {
    return by_channel(by_channel(x, "mul", scale.scale, name + std::string(kScaled)), "add",
                      scale.bias, name + std::string(kBiased));
  });
}

PixelScale pixel_scale_of(const Function& function, const std::string& name) {
  PixelScale found;
  const UseDef uses(function);
  std::optional<ValueId> id = input_named(function, name);
  while (id && uses.users(*id).size() == 1 && uses.users(*id)[0]->outputs.size() == 1) {
    const Op& op = *uses.users(*id)[0];
    const Tensor* values = function.constant(op, "y");
    const bool fits =
        values != nullptr &&
        (values->count() == 1 || (values->count() == 3 && function[*id].type.rank() == 4 &&
                                  function[*id].type.shape[1] == 3));
    if (fits && op.type == "mul" && contains(function.name_of(op), kScaled)) {
      found.scale = values->to_reals();
    } else if (fits && op.type == "add" && contains(function.name_of(op), kBiased)) {
      found.bias = values->to_reals();
    } else if (op.type != "cast") {
      break;
    }
    id = op.outputs[0];
  }
  return found;
}

void unscale_pixels(Function& function, const std::string& name, const PixelScale& scale) {
  if (const std::optional<ValueId> id = input_named(function, name)) {
    const PixelScale inverse = scale.inverse();
    insert_after(function, *id, [&](Var x) {
      const Var wide = by_channel(expr::cast(x, DType::F32), "mul", inverse.scale, "pixels");
      return expr::cast(by_channel(wide, "add", inverse.bias, "pixels"), x.dtype());
    });
  }
}

}  // namespace aneroid::passes
