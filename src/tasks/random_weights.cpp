#include "tasks/random_weights.h"

#include <algorithm>
#include <map>
#include <random>

#include "host/samples.h"

namespace aneroid {
namespace {

/// What the op that reads a constant asks of its values.
enum class Constraint : uint8_t { None, Exact, SameCount };

Constraint constraint_of(const Op& op, std::string_view parameter) {
  // A sparse weight's mask has to go on matching the number of its values.
  if (op.is_constant() && parameter.ends_with("mask")) {
    return Constraint::SameCount;
  }
  return parameter == "split_sizes" ? Constraint::Exact : Constraint::None;
}

Tensor shuffled(const Tensor& tensor, uint64_t seed) {
  std::vector<int64_t> values = tensor.to_ints();
  // The last byte of a packed mask may hold padding.
  std::shuffle(values.begin(), values.end() - 1, std::mt19937_64(seed));
  return Tensor::from_ints(tensor.dtype(), tensor.shape(), values);
}

/// Within the range of the real ones, so that indices stay valid.
Tensor random_integers(const Tensor& tensor, uint64_t seed) {
  std::vector<int64_t> values = tensor.to_ints();
  const auto [least, most] = std::ranges::minmax(values);
  const uint64_t spread = static_cast<uint64_t>(most) - static_cast<uint64_t>(least);
  std::mt19937_64 engine(seed);
  for (int64_t& value : values) {
    value = least + static_cast<int64_t>(engine() % std::max<uint64_t>(spread + 1, 1));
  }
  return Tensor::from_ints(tensor.dtype(), tensor.shape(), values);
}

void randomize(LiteralPtr& literal, Constraint constraint, uint64_t seed) {
  // The longest list of sizes is a padding of both ends of five axes.
  constexpr int64_t kLongestSizeList = 10;
  if (!literal || !literal->type.is_tensor() || literal->type.dtype == DType::String ||
      literal->tensor.rank() == 0 || literal->tensor.count() == 0 ||
      constraint == Constraint::Exact) {
    return;
  }
  const Tensor& real = literal->tensor;
  if (constraint == Constraint::SameCount) {
    literal = make_literal(shuffled(real, seed));
  } else if (is_float(real.dtype())) {
    literal = make_literal(random_tensor(real.type(), seed, 0));
  } else if (is_integer(real.dtype()) && bits_of(real.dtype()) <= 8) {
    literal = make_literal(random_tensor({DType::I16, real.shape()}, seed, 256).as(real.dtype()));
  } else if (real.count() > kLongestSizeList) {
    literal = make_literal(random_integers(real, seed));
  }
}

}  // namespace

void randomize_weights(Function& function) {
  std::map<ValueId, Constraint> constraints;
  uint64_t seed = 0;
  for_each_op(function.body, [&](Op& op) {
    for (Attribute& attribute : op.attributes) {
      randomize(attribute.value, constraint_of(op, attribute.name), ++seed);
    }
    for (const Argument& argument : op.inputs) {
      for (const ValueId id : argument.values) {
        constraints[id] = std::max(constraints[id], constraint_of(op, argument.name));
      }
    }
    for (const ValueId id : op.outputs) {
      constraints.try_emplace(id, Constraint::None);
    }
  });
  for (const auto& [id, constraint] : constraints) {
    randomize(function[id].literal, constraint, ++seed);
  }
}

}  // namespace aneroid
