// Matrix products, and attention.
#include "ops/linear.h"

#include <algorithm>
#include <limits>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"
#include "support/text.h"

namespace aneroid::ops {
namespace {

Shape batch_of(const Shape& shape) {
  return part(shape, 0, std::max(static_cast<int>(shape.size()) - 2, 0));
}

template <typename T>
Tensor multiply_as(const Product& p, const Tensor& left, const Tensor& right) {
  const Array<T> x(
      broadcast_to(left.reshaped(joined(p.x_batch, {p.m * p.k})), joined(p.batch, {p.m * p.k})));
  const Array<T> y(
      broadcast_to(right.reshaped(joined(p.y_batch, {p.k * p.n})), joined(p.batch, {p.k * p.n})));
  Array<T> z(joined(p.batch, {p.m, p.n}));
  for (int64_t at = 0; at < z.size(); ++at) {
    const int64_t batch = at / p.n / p.m;
    const int64_t i = at / p.n % p.m;
    const int64_t j = at % p.n;
    T total = 0;
    for (int64_t l = 0; l < p.k; ++l) {
      total =
          add(total, multiply(x[batch * p.m * p.k + (p.transpose_x ? l * p.m + i : i * p.k + l)],
                              y[batch * p.k * p.n + (p.transpose_y ? j * p.k + l : l * p.n + j)]));
    }
    z[at] = total;
  }
  return z.tensor();
}

Tensor multiply_matrices(const Product& product, const Tensor& x, const Tensor& y) {
  return is_float(x.dtype()) || is_float(y.dtype()) ? multiply_as<double>(product, x, y)
                                                    : multiply_as<int64_t>(product, x, y);
}

Types infer_matmul(const OpCall& call) {
  const Product product = product_of(call);
  Shape shape = product.batch;
  if (call.shape("x").size() > 1) {
    shape.push_back(product.m);
  }
  if (call.shape("y").size() > 1) {
    shape.push_back(product.n);
  }
  // From iOS 17 a constant may have another dtype, and the result has that of the other operand.
  const bool follows_y = call.opset >= Opset::Ios17 && call.operand("x").literal != nullptr &&
                         call.operand("y").literal == nullptr;
  return {Type{call.type(follows_y ? "y" : "x").dtype, shape}};
}

Results evaluate_matmul(const OpCall& call) {
  return {multiply_matrices(product_of(call), call.tensor("x"), call.tensor("y"))
              .reshaped(call.results[0].shape)};
}

double matmul_work(const OpCall& call) {
  return 2 * volume(call.results[0].shape) * volume({product_of(call).k});
}

Types infer_linear(const OpCall& call) {
  Shape shape = shape_of_rank(call, "x", 1);
  const Shape& weight = shape_of_rank(call, "weight", 2, 2);
  same_size(shape.back(), weight[1], "the last sizes of `x` and `weight`");
  check_shape(call, "bias", {weight[0]});
  shape.back() = weight[0];
  return x_with_shape(call, shape);
}

template <typename T>
Results linear_as(const OpCall& call) {
  const Shape& shape = call.results[0].shape;
  const Shape& weight = call.shape("weight");
  const Product product{
      .m = element_count(shape) / weight[0], .n = weight[0], .k = weight[1], .transpose_y = true};
  Array<T> y(multiply_as<T>(product, call.tensor("x"), call.tensor("weight")).reshaped(shape));
  if (call.has("bias")) {
    const Array<T> bias(call.tensor("bias"));
    for (int64_t i = 0; i < y.size(); ++i) {
      y[i] = add(y[i], bias[i % product.n]);
    }
  }
  return {y.tensor()};
}

Results evaluate_linear(const OpCall& call) {
  return is_float(call.type("x").dtype) ? linear_as<double>(call) : linear_as<int64_t>(call);
}

double linear_work(const OpCall& call) {
  return 2 * volume(call.results[0].shape) * volume({call.shape("weight")[1]});
}

/// `equation` with its letters renamed a, b, c in the order that they first appear.
std::string canonical_equation(std::string_view equation) {
  std::string seen;
  std::string renamed;
  for (const char letter : equation) {
    if (contains(",->", {&letter, 1})) {
      renamed += letter;
    } else if (letter != ' ') {
      seen += seen.find(letter) == std::string::npos ? std::string(1, letter) : "";
      renamed += static_cast<char>('a' + seen.find(letter));
    }
  }
  return renamed;
}

/// MIL has one equation, with or without a batch axis: [C, H, W1] x [W1, H, W2] -> [C, H, W2].
Types infer_einsum(const OpCall& call) {
  require(call.count("values") == 2, "`values` must be two tensors");
  const Shape& x = shape_of_rank(call, "values", 3, 4);
  const Shape& y = call.shape("values", 1);
  const std::string equation = call.text("equation");
  require(x.size() == y.size() &&
              canonical_equation(equation) == (x.size() == 4 ? "abcd,adce->abce" : "abc,cbd->abd"),
          "the equation \"{}\" is not supported for ranks {} and {}", equation, x.size(), y.size());
  same_size(x.back(), y.end()[-3], "the sizes that are summed over");
  Shape rows = x;
  Shape columns = y;
  rows.back() = 1;
  columns.end()[-3] = 1;
  return {Type{call.type("values").dtype, broadcast(rows, columns)}};
}

Results evaluate_einsum(const OpCall& call) {
  const Shape order = call.results[0].rank() == 4 ? Shape{0, 2, 1, 3} : Shape{1, 0, 2};
  const Tensor x = transposed(call.tensor("values", 0), order);
  const Tensor y = transposed(call.tensor("values", 1), order);
  Product product{batch_of(x.shape()), batch_of(y.shape()), {},
                  x.shape().end()[-2], y.shape().back(),    x.shape().back()};
  product.batch = broadcast(product.x_batch, product.y_batch);
  return {transposed(multiply_matrices(product, x, y), order)};
}

double einsum_work(const OpCall& call) {
  return 2 * volume(call.results[0].shape) * volume({call.shape("values").back()});
}

Types infer_attention(const OpCall& call) {
  const Shape& query = shape_of_rank(call, "query", 2);
  const Shape& key = shape_of_rank(call, "key", 2);
  const Shape& value = shape_of_rank(call, "value", 2);
  same_size(query.back(), key.back(), "the last sizes of `query` and `key`");
  const int64_t sources =
      same_size(key.end()[-2], value.end()[-2], "the lengths of `key` and `value`");
  const Shape batch =
      same_shape(same_shape(batch_of(query), batch_of(key), "the batch axes of `query` and `key`"),
                 batch_of(value), "the batch axes of `query` and `value`");
  if (call.has("attn_mask")) {
    const Shape scores = joined(batch, {query.end()[-2], sources});
    same_shape(broadcast(scores, call.shape("attn_mask")), scores,
               "the shapes of the mask and the scores");
  }
  same_dtype(call, "query", "key");
  return {Type{same_dtype(call, "query", "value"), joined(batch, {query.end()[-2], value.back()})}};
}

/// What the mask adds to each score.
Reals mask_terms(const OpCall& call, const Shape& shape) {
  Reals terms(shape);
  if (call.has("attn_mask")) {
    const Reals mask(broadcast_to(call.tensor("attn_mask"), shape));
    const bool is_bool = call.type("attn_mask").dtype == DType::Bool;
    for (int64_t i = 0; i < terms.size(); ++i) {
      terms[i] = is_bool ? (mask[i] != 0 ? 0 : -std::numeric_limits<double>::infinity()) : mask[i];
    }
  }
  return terms;
}

Results evaluate_attention(const OpCall& call) {
  const Shape& query = call.shape("query");
  const Shape& value = call.shape("value");
  const Shape batch = batch_of(query);
  const int64_t targets = query.end()[-2];
  const int64_t sources = value.end()[-2];
  Reals scores(
      multiply_as<double>({batch, batch, batch, targets, sources, query.back(), false, true},
                          call.tensor("query"), call.tensor("key")));
  const Reals mask = mask_terms(call, scores.shape());
  for (int64_t row = 0; row < scores.size(); row += sources) {
    double top = -std::numeric_limits<double>::infinity();
    for (int64_t i = row; i < row + sources; ++i) {
      scores[i] = scores[i] / std::sqrt(static_cast<double>(query.back())) + mask[i];
      top = larger(top, scores[i]);
    }
    double total = 0;
    for (int64_t i = row; i < row + sources; ++i) {
      scores[i] = std::exp(scores[i] - top);
      total += scores[i];
    }
    for (int64_t i = row; i < row + sources; ++i) {
      scores[i] /= total;
    }
  }
  return {multiply_as<double>({batch, batch, batch, targets, value.back(), sources},
                              scores.tensor(), call.tensor("value"))};
}

double attention_work(const OpCall& call) {
  return 2 * (volume(call.shape("query")) + volume(call.results[0].shape)) *
         volume({call.shape("key").end()[-2]});
}

}  // namespace

Product product_of(const OpCall& call) {
  const Shape& x = shape_of_rank(call, "x", 1);
  const Shape& y = shape_of_rank(call, "y", 1);
  Product product{batch_of(x), batch_of(y), broadcast(batch_of(x), batch_of(y))};
  product.transpose_x = x.size() > 1 && call.flag("transpose_x");
  product.transpose_y = y.size() > 1 && call.flag("transpose_y");
  product.m = x.size() == 1 ? 1 : x.end()[product.transpose_x ? -1 : -2];
  product.n = y.size() == 1 ? 1 : y.end()[product.transpose_y ? -2 : -1];
  product.k = same_size(x.end()[product.transpose_x ? -2 : -1],
                        y.end()[product.transpose_y || y.size() == 1 ? -1 : -2],
                        "the inner sizes of `x` and `y`");
  return product;
}

Family linear_ops() {
  Family family = {
      {"einsum", Opset::Ios15, "values* equation!", infer_einsum, evaluate_einsum, einsum_work},
      {"linear", Opset::Ios15, "x weight! bias?!", infer_linear, evaluate_linear, linear_work},
      {"matmul", Opset::Ios15, "x y transpose_x?!=false transpose_y?!=false", infer_matmul,
       evaluate_matmul, matmul_work},
      {"scaled_dot_product_attention", Opset::Ios18, "query key value attn_mask?", infer_attention,
       evaluate_attention, attention_work},
  };
  return marked(std::move(family), {{kContracts}, {kLayer, "linear matmul"}});
}

}  // namespace aneroid::ops
