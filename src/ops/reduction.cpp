// Ops that combine or order the elements along axes.
#include "ops/reduction.h"

#include <algorithm>
#include <limits>
#include <numeric>
#include <span>

#include "ops/array.h"
#include "ops/families.h"
#include "ops/view.h"

namespace aneroid::ops {
namespace {

template <typename T>
using Row = std::span<const T>;

template <typename T, typename Term>
T sum_of(Row<T> row, Term term) {
  T total = 0;
  for (const T value : row) {
    total = add(total, term(value));
  }
  return total;
}

template <typename T>
T sum(Row<T> row) {
  return sum_of(row, [](T x) { return x; });
}

template <typename T>
T sum_of_magnitudes(Row<T> row) {
  return sum_of(row, [](T x) { return x < 0 ? subtract(T{0}, x) : x; });
}

template <typename T>
T sum_of_squares(Row<T> row) {
  return sum_of(row, [](T x) { return multiply(x, x); });
}

template <typename T>
T product(Row<T> row) {
  return std::accumulate(row.begin(), row.end(), T{1}, [](T a, T b) { return multiply(a, b); });
}

template <typename T>
T largest(Row<T> row) {
  require(!row.empty(), "an empty axis has no largest element");
  return std::accumulate(row.begin(), row.end(), row[0], larger<T>);
}

template <typename T>
T smallest(Row<T> row) {
  require(!row.empty(), "an empty axis has no smallest element");
  return std::accumulate(row.begin(), row.end(), row[0], smaller<T>);
}

double log_sum_exp(Row<double> row) {
  const double top = row.empty() ? -std::numeric_limits<double>::infinity() : largest(row);
  return std::isinf(top) ? top
                         : top + std::log(sum_of(row, [&](double x) { return std::exp(x - top); }));
}

struct Reduction {
  std::string_view name;
  double (*real)(Row<double>);
  int64_t (*exact)(Row<int64_t>) = nullptr;
};

const std::vector<Reduction> reductions = {
    {"reduce_l1_norm", sum_of_magnitudes<double>, sum_of_magnitudes<int64_t>},
    {"reduce_l2_norm", [](Row<double> row) { return std::sqrt(sum_of_squares(row)); }},
    {"reduce_log_sum", [](Row<double> row) { return std::log(sum(row)); }},
    {"reduce_log_sum_exp", log_sum_exp},
    {"reduce_max", largest<double>, largest<int64_t>},
    {"reduce_mean", [](Row<double> row) { return sum(row) / static_cast<double>(row.size()); }},
    {"reduce_min", smallest<double>, smallest<int64_t>},
    {"reduce_prod", product<double>, product<int64_t>},
    {"reduce_sum", sum<double>, sum<int64_t>},
    {"reduce_sum_square", sum_of_squares<double>, sum_of_squares<int64_t>},
};

Shape reduced_shape(const OpCall& call, const std::vector<bool>& reduced) {
  const Shape& shape = call.shape("x");
  const bool keep = call.flag("keep_dims");
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if (keep || !reduced[axis]) {
      result.push_back(reduced[axis] ? 1 : shape[axis]);
    }
  }
  return result;
}

Types infer_reduce(const OpCall& call) {
  return x_with_shape(call, reduced_shape(call, reduced_axes(call)));
}

template <typename T>
Results reduce_as(const OpCall& call, T (*reduce)(Row<T>)) {
  const Tensor x =
      transposed(call.tensor("x"), marked_last(reduced_axes(call))).as(Array<T>::kDType);
  Array<T> y(call.results[0].shape);
  const int64_t length = x.count() / y.size();
  for (int64_t i = 0; i < y.size(); ++i) {
    y[i] = reduce(Row<T>(x.data<T>() + i * length, length));
  }
  return {y.tensor()};
}

Results evaluate_reduce(const OpCall& call) {
  const Reduction& op = *std::ranges::find(reductions, call.op.type, &Reduction::name);
  return op.exact != nullptr && !is_float(call.type("x").dtype) ? reduce_as(call, op.exact)
                                                                : reduce_as(call, op.real);
}

double input_work(const OpCall& call) {
  return volume(call.type("x").shape);
}

int reduced_axis(const OpCall& call, int64_t fallback) {
  return checked_axis(call.integer("axis", fallback), static_cast<int>(call.shape("x").size()));
}

/// Where the first `count` elements of each line would come from if it were sorted. The sort is
/// stable, and NaN counts as the largest value.
template <typename T>
Ints sorted_places_as(const OpCall& call, const Shape& shape, bool ascending) {
  const Array<T> x(call.tensor("x"));
  const Lines from(x.shape(), reduced_axis(call, -1));
  const Lines to(shape, reduced_axis(call, -1));
  Ints places(shape);
  std::vector<std::pair<T, int64_t>> line(from.length);
  const auto below = [](T a, T b) { return a < b || (std::isnan(b) && !std::isnan(a)); };
  const auto comes_first = [&](const auto& a, const auto& b) {
    const bool is_tie = !below(a.first, b.first) && !below(b.first, a.first);
    return is_tie ? a.second < b.second : below(a.first, b.first) == ascending;
  };
  for (int64_t n = 0; n < from.count(); ++n) {
    for (int64_t i = 0; i < from.length; ++i) {
      line[i] = {x[from.at(n, i)], i};
    }
    std::partial_sort(line.begin(), line.begin() + to.length, line.end(), comes_first);
    for (int64_t i = 0; i < to.length; ++i) {
      places[to.at(n, i)] = line[i].second;
    }
  }
  return places;
}

Ints sorted_places(const OpCall& call, const Shape& shape, bool ascending) {
  return is_float(call.type("x").dtype) ? sorted_places_as<double>(call, shape, ascending)
                                        : sorted_places_as<int64_t>(call, shape, ascending);
}

Types infer_extreme(const OpCall& call) {
  const Shape& shape = call.shape("x");
  const int axis = reduced_axis(call, -1);
  require(shape[axis] != 0, "axis {} is empty", axis);
  return {Type{dtype_in(call, "output_dtype", "int32"),
               reduced_shape(call, axis_mask({axis}, static_cast<int>(shape.size())))}};
}

template <typename T>
Results extreme_as(const OpCall& call) {
  const Array<T> x(call.tensor("x"));
  const Lines lines(x.shape(), reduced_axis(call, -1));
  const bool wants_largest = call.op.type == "reduce_argmax";
  Ints places(call.results[0].shape);
  for (int64_t n = 0; n < lines.count(); ++n) {
    T best = x[lines.at(n, 0)];
    for (int64_t i = 1; i < lines.length && !std::isnan(best); ++i) {
      const T value = x[lines.at(n, i)];
      if (std::isnan(value) || (wants_largest ? value > best : value < best)) {
        best = value;
        places[n] = i;
      }
    }
  }
  return {places.tensor()};
}

Results evaluate_extreme(const OpCall& call) {
  return is_float(call.type("x").dtype) ? extreme_as<double>(call) : extreme_as<int64_t>(call);
}

Types infer_argsort(const OpCall& call) {
  reduced_axis(call, -1);
  return {Type{DType::I32, call.shape("x")}};
}

Results evaluate_argsort(const OpCall& call) {
  return {sorted_places(call, call.shape("x"), call.flag("ascending")).tensor()};
}

Types infer_topk(const OpCall& call) {
  Shape shape = call.shape("x");
  int64_t& size = shape[reduced_axis(call, -1)];
  const int64_t k = call.has("k") && !call.is_known("k") ? kUnknown : bounded(call, "k", 0, 1);
  require(size == kUnknown || k <= size, "`k` is {}, but the axis has {} elements", k, size);
  size = k;
  Types results = x_with_shape(call, shape);
  if (call.flag("return_indices", true)) {
    results.push_back({dtype_in(call, "output_indices_dtype", "int32"), shape});
  }
  return results;
}

template <typename T>
Tensor take_places(const OpCall& call, const Ints& places) {
  const Array<T> x(call.tensor("x"));
  const Lines from(x.shape(), reduced_axis(call, -1));
  const Lines to(places.shape(), reduced_axis(call, -1));
  Array<T> y(places.shape());
  for (int64_t n = 0; n < to.count(); ++n) {
    for (int64_t i = 0; i < to.length; ++i) {
      y[to.at(n, i)] = x[from.at(n, places[to.at(n, i)])];
    }
  }
  return y.tensor();
}

Results evaluate_topk(const OpCall& call) {
  const Ints places = sorted_places(call, call.results[0].shape, call.flag("ascending"));
  Results results = {is_float(call.type("x").dtype) ? take_places<double>(call, places)
                                                    : take_places<int64_t>(call, places),
                     places.tensor()};
  results.resize(call.results.size());
  return results;
}

Types infer_cumsum(const OpCall& call) {
  reduced_axis(call, 0);
  return like_x(call);
}

template <typename T>
Results cumsum_as(const OpCall& call) {
  const Array<T> x(call.tensor("x"));
  const Lines lines(x.shape(), reduced_axis(call, 0));
  const bool exclusive = call.flag("exclusive");
  const bool reverse = call.flag("reverse");
  Array<T> y(x.shape());
  for (int64_t n = 0; n < lines.count(); ++n) {
    T total = 0;
    for (int64_t i = 0; i < lines.length; ++i) {
      const int64_t at = lines.at(n, reverse ? lines.length - 1 - i : i);
      y[at] = exclusive ? total : add(total, x[at]);
      total = add(total, x[at]);
    }
  }
  return {y.tensor()};
}

Results evaluate_cumsum(const OpCall& call) {
  return is_float(call.type("x").dtype) ? cumsum_as<double>(call) : cumsum_as<int64_t>(call);
}

}  // namespace

std::vector<bool> reduced_axes(const OpCall& call) {
  const int rank = static_cast<int>(call.shape("x").size());
  return call.has("axes") ? axis_mask(call.integers("axes"), rank) : std::vector<bool>(rank, true);
}

std::vector<int64_t> marked_last(const std::vector<bool>& marked) {
  std::vector<int64_t> order(marked.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_partition(order, [&](int64_t axis) { return !marked[axis]; });
  return order;
}

Family reduction_ops() {
  constexpr std::string_view kExtreme = "x axis?!=-1 keep_dims?!=false output_dtype?!='int32'@17";
  Family family = {
      {"argsort", Opset::Ios15, "x axis?!=-1 ascending?!=false", infer_argsort, evaluate_argsort},
      {"cumsum", Opset::Ios15, "x axis?!=0 exclusive?!=false reverse?!=false", infer_cumsum,
       evaluate_cumsum},
      {"reduce_argmax", Opset::Ios15, kExtreme, infer_extreme, evaluate_extreme, input_work},
      {"reduce_argmin", Opset::Ios15, kExtreme, infer_extreme, evaluate_extreme, input_work},
      {"topk", Opset::Ios15,
       "x k?!=1 axis?!=-1 ascending?!=false sort?!=true@16 return_indices?!=true@16 "
       "output_indices_dtype?!='int32'@17",
       infer_topk, evaluate_topk, input_work},
  };
  for (const Reduction& op : reductions) {
    family.push_back({op.name, Opset::Ios15, "x axes?! keep_dims?!=false", infer_reduce,
                      evaluate_reduce, input_work, kReduces});
  }
  return marked(std::move(family), {{kMovesData, "topk"},
                                    {kReduces, "reduce_argmax reduce_argmin"},
                                    {kMagnifies, "cumsum reduce_mean reduce_prod reduce_sum"}});
}

}  // namespace aneroid::ops
