#include "compress/emit.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "rewrite/arithmetic.h"
#include "rewrite/compressed.h"
#include "rewrite/movement.h"
#include "rewrite/rewriter.h"

namespace aneroid::compress {
namespace {

Shape table_shape(const Scheme& scheme, const Shape& weight) {
  Shape shape(weight.size(), 1);
  if (scheme.is_even()) {
    shape[0] = weight[0];
    shape[1] = scheme.group == 0 ? 1 : weight[1] / scheme.group;
    return shape;
  }
  shape[0] = scheme.group == 0 ? 1 : weight[0] / scheme.group;
  shape.insert(shape.end(), {int64_t{1} << scheme.bits(), 1});
  return shape;
}

Tensor halves(Shape shape, const std::vector<float>& values) {
  return Tensor::from_reals(DType::F16, std::move(shape), {values.begin(), values.end()});
}

class Emitter {
 public:
  Emitter(const Inventory& inventory, int index, const std::vector<Encoded>& weights)
      : weights_(weights) {
    for (size_t i = 0; i < weights.size(); ++i) {
      for (const Use& use : inventory.weights[i].uses) {
        if (use.function == index && !weights[i].form.scheme.is_plain()) {
          uses_[use.op->outputs[0]] = {&use, i};
        }
      }
    }
  }

  int decoded() const { return static_cast<int>(decoders_.size()); }

  Replacement replace(Builder& builder, const Op& op) {
    const auto found = op.outputs.empty() ? uses_.end() : uses_.find(op.outputs[0]);
    if (found == uses_.end()) {
      return std::nullopt;
    }
    const auto [use, number] = found->second;
    if (op.type != use->op->type || op.input(use->parameter) != use->op->input(use->parameter)) {
      return std::nullopt;  // Another repair has replaced it since.
    }
    std::vector<Given> arguments = arguments_of(builder, op);
    const DType dtype = builder[*op.input(use->parameter)].dtype();
    set_argument(arguments, {use->parameter, decoder(builder, number, dtype)});
    return Vars{use->kind == Use::Kind::Lookup ? lookup(builder, op, arguments, weights_[number])
                                               : layer(builder, op, arguments, weights_[number])};
  }

 private:
  /// What `make` gave the first time that it was asked for `key`.
  template <typename Key, typename Make>
  static Var once(std::map<Key, Var>& made, const Key& key, Make make) {
    const auto found = made.find(key);
    return found != made.end() ? found->second : made.emplace(key, make()).first->second;
  }

  Var decoder(Builder& builder, size_t number, DType dtype) {
    return once(decoders_, {number, dtype}, [&] {
      const Encoded& weight = weights_[number];
      const Tensor table = weight.table.as(dtype);
      return (weight.form.scheme.is_even()
                  ? expr::scaled_weight(builder, weight.codes, table, std::nullopt)
                  : expr::palette_weight(builder, weight.codes, table))
          .value();
    });
  }

  Var matrix_for(Var x) {
    const int64_t width = Rotation::width_for(x.shape().back());
    return once(matrices_, {width, x.dtype()},
                [&] { return x.builder().constant(Rotation::hadamard(width).as(x.dtype())); });
  }

  Var layer(Builder& builder, const Op& op, std::vector<Given>& arguments, const Encoded& weight) {
    if (weight.rotation != nullptr) {
      const Var x = builder[*op.input("x")];
      set_argument(arguments, {"x", once(rotated_, x.id(), [&] {
                                 return weight.rotation->of_input(x, matrix_for(x));
                               })});
    }
    if (!weight.form.is_scaled) {
      return builder.op(op.type, arguments);
    }
    const Type result = builder[op.outputs[0]].type();
    const Var scales = builder.constant(weight.row_scales.as(result.dtype));
    if (const std::optional<ValueId> bias = op.input("bias")) {
      // Kept inside, so that one multiplication is all that follows the layer.
      set_argument(arguments, {"bias", expr::binary("real_div", builder[*bias], scales)});
    }
    return expr::binary("mul", builder.op(op.type, arguments),
                        op.type == "conv" ? expr::along(scales, 1, result.rank()) : scales);
  }

  Var lookup(Builder& builder, const Op& op, std::vector<Given>& arguments, const Encoded& weight) {
    Var rows = builder.op(op.type, arguments);
    if (weight.form.is_scaled) {
      const Tensor column = weight.row_scales.reshaped({weight.row_scales.count(), 1});
      set_argument(arguments, {"x", column.as(rows.dtype())});
      rows = expr::binary("mul", rows, builder.op(op.type, arguments));
    }
    return weight.rotation != nullptr ? weight.rotation->restored(rows, matrix_for(rows)) : rows;
  }

  const std::vector<Encoded>& weights_;
  /// By the op's result, which keeps its id through rewrites.
  std::map<ValueId, std::pair<const Use*, size_t>> uses_;
  std::map<std::pair<size_t, DType>, Var> decoders_;
  std::map<std::pair<int64_t, DType>, Var> matrices_;
  std::map<ValueId, Var> rotated_;
};

}  // namespace

Encoded encode(const Form& form, const Grid& grid, Tensor codes) {
  std::vector<float> palettes;
  for (const Levels& levels : grid.levels) {
    std::ranges::copy(levels.values(), std::back_inserter(palettes));
  }
  const Tensor table = halves(table_shape(form.scheme, codes.shape()),
                              form.scheme.is_even() ? grid.scales : palettes);
  return {form, std::move(codes), table, halves({std::ssize(grid.scales)}, grid.scales)};
}

Encoded stand_in(const Form& form, const Shape& shape, int number) {
  if (form.scheme.is_plain()) {
    return {};
  }
  const auto filled = [&](Shape sizes) {
    std::vector<float> values(element_count(sizes), static_cast<float>(2 + number % 1024));
    values[0] = static_cast<float>(2 + (number >> 10));
    return halves(std::move(sizes), values);
  };
  const DType dtype = form.scheme.dtype;
  const auto produce = [=](int64_t /*first*/, int64_t count) {
    std::string bytes(byte_size(dtype, count), '\0');
    std::memcpy(bytes.data(), &number, std::min(sizeof(number), bytes.size()));
    return Bytes(std::move(bytes));
  };
  return {form, Tensor::streamed(dtype, shape, produce), filled(table_shape(form.scheme, shape)),
          filled({shape[0]})};
}

int emit(const Inventory& inventory, int index, const std::vector<Encoded>& weights,
         Function& function) {
  Emitter emitter(inventory, index, weights);
  rewrite(function, [&](Builder& builder, const Op& op) { return emitter.replace(builder, op); });
  number_ops(function);
  return emitter.decoded();
}

}  // namespace aneroid::compress
