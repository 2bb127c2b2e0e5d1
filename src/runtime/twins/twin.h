#pragma once

#include <functional>
#include <span>
#include <string_view>

#include "ops/registry.h"
#include "runtime/twins/chain.h"
#include "runtime/twins/weights.h"

// Fast twins of the reference evaluations, for ops that give fp32 or fp16 results.

namespace aneroid::twins {

/// An op whose shapes are settled.
struct Site {
  /// Has the values of constants alone. A twin that asks it for another is not made.
  const OpCall& call;
  WeightCache& weights;
  /// Whether the result is to be rounded to fp16.
  bool rounds;

  const Shape& shape() const { return call.results[0].shape; }
};

/// An op's arguments in one run.
struct Inputs {
  const OpCall& call;
  /// For each operand, its value if that is strided, and so may be missing from `call`; else null.
  std::span<const Strided* const> strided;
  ThreadPool& pool;

  /// A parameter that is held as fp32.
  Strided operator()(std::string_view parameter, int index = 0) const;
  /// The same with its elements in order; an empty tensor if the parameter is left out.
  Tensor dense(std::string_view parameter) const;

  const Shape& shape() const { return call.results[0].shape; }
};

/// Good until a shape changes.
struct Twin {
  /// The result, passed through `chain`. Null if the op has no twin for this case.
  std::function<Strided(const Inputs&, const Chain& chain)> compute;
  /// Whether `compute` may be given a chain that is not empty.
  bool takes_chain = false;
  /// For an elementwise op, appends it to a chain whose value is its argument `carried`.
  std::function<void(const Inputs&, std::string_view carried, Chain& chain)> extend;
  /// In place of `compute`, for an op with several results. They are dense and not yet rounded.
  std::function<Results(const Inputs&)> evaluate;
};

Twin twin_for(const Site& site);

/// Whether ops of this type have a twin for some of their cases.
bool has_twin(std::string_view type);

/// Whether the op's twin may `extend` a chain that carries this parameter.
bool can_extend(const Op& op, std::string_view parameter);

/// Whether a constant given for `parameter` is a weight, which is to stay in its stored width.
bool is_weight(const Op& op, std::string_view parameter);

/// Whether each of these parameters is held as fp32, or left out.
bool are_single(const OpCall& call, std::initializer_list<std::string_view> parameters);

/// The elements of a tensor from Inputs::dense; null if it is empty.
inline const float* floats(const Tensor& tensor) {
  return tensor.count() > 0 ? tensor.data<float>() : nullptr;
}

/// An op, and what makes its twin. Each file here lists its own.
struct Maker {
  std::string_view op;
  Twin (*make)(const Site&);
  bool has_several_results = false;
};

std::vector<Maker> attention_twins();
std::vector<Maker> elementwise_twins();
std::vector<Maker> layout_twins();
std::vector<Maker> product_twins();
std::vector<Maker> recurrent_twins();
std::vector<Maker> row_twins();
std::vector<Maker> sampling_twins();
std::vector<Maker> window_twins();

}  // namespace aneroid::twins
