#include "rewrite/stored_weight.h"

#include <numeric>

#include "ops/verifier.h"

namespace aneroid {

std::optional<StoredWeight> StoredWeight::find(const Function& function, const UseDef& uses,
                                               ValueId id) {
  StoredWeight weight;
  weight.type_ = function[id].type;
  weight.opset_name_ = function.opset_name;
  if (!weight.type_.is_static() || weight.type_.rank() == 0 ||
      element_count(weight.type_.shape) == 0) {
    return std::nullopt;
  }
  if (const Tensor* plain = function.constant(id)) {
    weight.op_ = "const";
    weight.arguments_["val"] = *plain;
    return weight;
  }
  const Op* op = uses.producer(id);
  if (op == nullptr || !has_trait(*op, kQuantized) || op->input("vector_axis")) {
    return std::nullopt;
  }
  weight.op_ = op->type;
  for (const Parameter& parameter : parameters_of(*find_op(op->type))) {
    if (const Tensor* given = function.constant(*op, parameter.name)) {
      weight.arguments_[std::string(parameter.name)] = *given;
    } else if (op->input(parameter.name)) {
      return std::nullopt;
    }
  }
  // Before iOS 18 a palette's indices are one run of bytes, with the shape beside them.
  return weight.arguments_.contains("shape") ? std::nullopt : std::optional(weight);
}

bool StoredWeight::varies_by_row(const std::string& name) const {
  const Tensor& argument = arguments_.at(name);
  if (op_ == decoder_for(Compression::Affine) && name != "quantized_data") {
    return argument.count() > 1 && arguments_.at("axis").to_ints().at(0) % type_.rank() == 0;
  }
  return argument.rank() > 0 && argument.shape()[0] > 1;
}

int64_t StoredWeight::row_step() const {
  int64_t step = 1;
  for (const auto& [name, argument] : arguments_) {
    step = varies_by_row(name)
               ? std::lcm(step, std::max<int64_t>(type_.shape[0] / argument.shape()[0], 1))
               : step;
  }
  return step;
}

StoredWeight StoredWeight::rows(int64_t begin, int64_t end) const {
  StoredWeight piece = *this;
  piece.type_.shape[0] = end - begin;
  for (auto& [name, argument] : piece.arguments_) {
    if (varies_by_row(name)) {
      require(type_.shape[0] % argument.shape()[0] == 0,
              "`{}` does not divide the rows of its weight", name);
      const int64_t block = type_.shape[0] / argument.shape()[0];
      argument = argument.rows(begin / block, end / block);
    }
  }
  return piece;
}

Var StoredWeight::emit(Builder& builder) const {
  if (op_ == "const") {
    return builder.constant(arguments_.at("val"));
  }
  std::vector<Given> given;
  given.reserve(arguments_.size());
  for (const auto& [name, argument] : arguments_) {
    given.emplace_back(name, argument);
  }
  return builder.op(op_, given);
}

Tensor StoredWeight::evaluated() const {
  Function scratch{.opset_name = opset_name_};
  Builder builder(scratch);
  emit(builder);
  return std::get<Tensor>(evaluate_constant(scratch, builder.take_ops().back()).at(0));
}

Tensor StoredWeight::decoded() const {
  if (op_ == "const") {
    return arguments_.at("val");
  }
  return Tensor::streamed(type_.dtype, type_.shape, [weight = *this](int64_t first, int64_t count) {
    const int64_t height = weight.type_.shape[0];
    const int64_t width = element_count(weight.type_.shape) / height;
    const int64_t block = weight.row_step() * width;
    const int64_t begin = first / block * weight.row_step();
    const int64_t end = std::min((first + count + block - 1) / block * weight.row_step(), height);
    return weight.rows(begin, end).evaluated().elements(first - begin * width, count).bytes();
  });
}

}  // namespace aneroid
