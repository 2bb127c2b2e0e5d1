#include "lower/aten/einsum.h"

#include <algorithm>

#include "lower/aten/families.h"

namespace aneroid::lower {
namespace {

bool holds(const Labels& labels, int64_t label) {
  return std::ranges::count(labels, label) > 0;
}

int64_t place_of(const Labels& labels, int64_t label) {
  require(holds(labels, label), "the result has a subscript that no operand has");
  return std::ranges::find(labels, label) - labels.begin();
}

Labels chained(Labels a, const Labels& b, const Labels& c = {}) {
  a.insert(a.end(), b.begin(), b.end());
  a.insert(a.end(), c.begin(), c.end());
  return a;
}

/// Those of `labels` that are among `others`, or those that are not.
Labels filtered(Labels labels, const Labels& others, bool among) {
  std::erase_if(labels, [&](int64_t label) { return holds(others, label) != among; });
  return labels;
}

Var arranged(const Labelled& term, const Labels& labels) {
  Ints order;
  for (const int64_t label : labels) {
    order.push_back(place_of(term.labels, label));
  }
  return transpose(term.value, order);
}

Labelled without_repeats(Labelled term) {
  for (int64_t axis = 0; axis < std::ssize(term.labels); ++axis) {
    const int64_t label = term.labels[axis];
    if (const int64_t first = place_of(term.labels, label); first != axis) {
      term.labels.erase(term.labels.begin() + axis);
      term.labels.erase(term.labels.begin() + first);
      return without_repeats(
          {diagonal(term.value, 0, first, axis), chained(term.labels, Labels{label})});
    }
  }
  return term;
}

Labelled summed(const Labelled& term, const Labels& needed) {
  Ints axes;
  for (const int64_t label : filtered(term.labels, needed, false)) {
    axes.push_back(place_of(term.labels, label));
  }
  return {reduce("reduce_sum", term.value, axes, false), filtered(term.labels, needed, true)};
}

Labelled multiplied(const Labelled& first, const Labelled& second, const Labels& needed) {
  const Labelled a = summed(first, chained(needed, second.labels));
  const Labelled b = summed(second, chained(needed, first.labels));
  const Labels shared = filtered(a.labels, b.labels, true);
  const Labels batch = filtered(shared, needed, true);
  const Labels inner = filtered(shared, needed, false);
  const Labels rows = filtered(a.labels, shared, false);
  const Labels columns = filtered(b.labels, shared, false);
  const Var left = arranged(a, chained(batch, rows, inner));
  const Var right = arranged(b, chained(batch, columns, inner));
  const Dims depth = broadcast(part(sizes(left), batch.size() + rows.size()),
                               part(sizes(right), batch.size() + columns.size()));
  const auto as_matrices = [&](Var x, size_t own) {
    const Dims outer = part(sizes(x), 0, batch.size() + own);
    return reshape(
        expand(x, joined(outer, depth)),
        joined(part(outer, 0, batch.size()), {product(outer, batch.size()), product(depth)}));
  };
  const Var result =
      matmul(as_matrices(left, rows.size()), as_matrices(right, columns.size()), true);
  const Dims row_sizes = part(sizes(left), batch.size(), batch.size() + rows.size());
  const Dims column_sizes = part(sizes(right), batch.size(), batch.size() + columns.size());
  return {reshape(result,
                  joined(joined(part(sizes(result), 0, batch.size()), row_sizes), column_sizes)),
          chained(batch, rows, columns)};
}

/// Letters stand for themselves, and the `unnamed` axes under "..." count back from -1.
Labels parse_labels(std::string_view subscripts, int64_t unnamed) {
  const size_t dots = subscripts.find("...");
  if (dots == std::string_view::npos) {
    return {subscripts.begin(), subscripts.end()};
  }
  return chained(parse_labels(subscripts.substr(0, dots), 0), iota(-unnamed, 0),
                 parse_labels(subscripts.substr(dots + 3), 0));
}

/// The result of an equation with no arrow: the unnamed axes, then each letter that occurs once.
Labels implied_result(const Labels& all, int64_t unnamed) {
  Labels once = all;
  std::erase_if(once,
                [&](int64_t label) { return label < 0 || std::ranges::count(all, label) > 1; });
  std::ranges::sort(once);
  return chained(iota(-unnamed, 0), once);
}

}  // namespace

Var contract(std::vector<Labelled> terms, const Labels& kept) {
  std::ranges::transform(terms, terms.begin(), without_repeats);
  Labelled result = terms.at(0);
  for (size_t i = 1; i < terms.size(); ++i) {
    Labels needed = kept;
    for (size_t later = i + 1; later < terms.size(); ++later) {
      needed = chained(needed, terms[later].labels);
    }
    result = multiplied(result, terms[i], needed);
  }
  return arranged(summed(result, kept), kept);
}

Var einsum(std::string_view equation, const Vars& operands) {
  std::string text(equation);
  std::erase(text, ' ');
  const size_t arrow = text.find("->");
  const std::string inputs = text.substr(0, arrow) + ",";
  require(std::ranges::count(inputs, ',') == std::ssize(operands), "`{}` does not have {} operands",
          equation, operands.size());
  std::vector<Labelled> terms;
  Labels all;
  int64_t most_unnamed = 0;
  size_t begin = 0;
  for (const Var operand : operands) {
    const std::string subscripts = inputs.substr(begin, inputs.find(',', begin) - begin);
    begin += subscripts.size() + 1;
    const int64_t unnamed = operand.rank() - std::ssize(parse_labels(subscripts, 0));
    terms.push_back({operand, parse_labels(subscripts, unnamed)});
    require(std::ssize(terms.back().labels) == operand.rank(),
            "`{}` does not suit a tensor of rank {}", subscripts, operand.rank());
    all = chained(all, terms.back().labels);
    most_unnamed = std::max(most_unnamed, unnamed);
  }
  return contract(terms, arrow == std::string::npos
                             ? implied_result(all, most_unnamed)
                             : parse_labels(text.substr(arrow + 2), most_unnamed));
}

}  // namespace aneroid::lower
