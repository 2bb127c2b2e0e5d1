#include "formats/torch/size_formula.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <sstream>

#include "formats/limits.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::torch {

struct SizeFormula::Interval {
  double low = -INFINITY;
  double high = INFINITY;

  /// For a function that is monotonic in each argument.
  template <typename Combine>
  Interval corners(const Interval& other, Combine combine) const {
    const auto all = {combine(low, other.low), combine(low, other.high), combine(high, other.low),
                      combine(high, other.high)};
    const bool has_nan = std::ranges::any_of(all, [](double value) { return std::isnan(value); });
    return has_nan ? Interval() : Interval{std::min(all), std::max(all)};
  }

  Interval apply(std::string_view operation) const {
    if (operation == "floor" || operation == "FloorToInt") {
      return {std::floor(low), std::floor(high)};
    }
    if (operation == "ceiling" || operation == "CeilToInt") {
      return {std::ceil(low), std::ceil(high)};
    }
    if (operation == "TruncToInt" || operation == "TruncToFloat") {
      return {std::trunc(low), std::trunc(high)};
    }
    return operation == "ToFloat" || operation == "Identity" ? *this : Interval();
  }

  Interval apply(std::string_view operation, const Interval& other) const {
    if (operation == "Add" || operation == "Mul") {
      return operation == "Add" ? corners(other, std::plus()) : corners(other, std::multiplies());
    }
    if (operation == "Max" || operation == "Min") {
      return corners(other,
                     [&](double a, double b) { return (a > b) == (operation == "Max") ? a : b; });
    }
    if (operation.starts_with("Pow") && low >= 0) {
      return corners(other, [](double a, double b) { return std::pow(a, b); });
    }
    if (other.low <= 0) {
      return {};
    }
    const Interval quotient = corners(other, std::divides());
    if (operation.ends_with("Mod")) {
      const double whole = std::floor(quotient.low);
      return other.low == other.high && whole == std::floor(quotient.high)
                 ? Interval{low - whole * other.low, high - whole * other.low}
                 : Interval{0, other.high - 1};
    }
    if (operation == "FloorDiv" || operation == "CleanDiv") {
      return quotient.apply("floor");
    }
    return operation.ends_with("TrueDiv") || operation == "Rational" ? quotient : Interval();
  }
};

/// slope * symbol + offset.
struct SizeFormula::Line {
  std::string symbol;
  double slope = 0;
  double offset = 0;
};

SizeFormula SizeFormula::parse(std::string_view text) {
  return read(text, 0);
}

SizeFormula SizeFormula::read(std::string_view& text, int depth) {
  require(depth <= kMaxNesting, "a size's formula nests more than {} deep", kMaxNesting);
  text.remove_prefix(std::min(text.find_first_not_of(" '"), text.size()));
  const std::string_view word = text.substr(0, text.find_first_of("(),'"));
  text.remove_prefix(word.size());
  SizeFormula formula;
  if (!text.starts_with('(')) {
    text.remove_prefix(text.starts_with('\'') ? 1 : 0);
    std::istringstream stream{std::string(word)};
    stream.imbue(std::locale::classic());
    formula.symbol_ = stream >> formula.number_ ? "" : word;
    return formula;
  }
  formula.operation_ = word;
  while (!text.starts_with(')')) {
    require(text.starts_with('(') || text.starts_with(','), "a size's formula is malformed");
    text.remove_prefix(1);
    formula.operands_.push_back(read(text, depth + 1));
  }
  text.remove_prefix(1);
  const bool is_leaf = word == "Symbol" || word == "Integer" || word == "Float";
  return is_leaf ? formula.operands_[0] : formula;
}

std::optional<SizeFormula::Line> SizeFormula::line() const {
  if (operation_.empty()) {
    return symbol_.empty() ? Line{"", 0, number_} : Line{symbol_, 1, 0};
  }
  if (operands_.size() != 2 || (operation_ != "Add" && operation_ != "Mul")) {
    return std::nullopt;
  }
  const std::optional<Line> a = operands_[0].line();
  const std::optional<Line> b = operands_[1].line();
  if (!a || !b || (!a->symbol.empty() && !b->symbol.empty())) {
    return std::nullopt;
  }
  return operation_ == "Add"
             ? Line{a->symbol + b->symbol, a->slope + b->slope, a->offset + b->offset}
             : Line{a->symbol + b->symbol, a->slope * b->offset + b->slope * a->offset,
                    a->offset * b->offset};
}

std::string SizeFormula::text() const {
  const std::optional<Line> form = line();
  if (!form || form->symbol.empty()) {
    return "";
  }
  const std::string term =
      form->slope == 1 ? form->symbol : fmt::format("{}*{}", form->slope, form->symbol);
  return form->offset == 0
             ? term
             : fmt::format("{} {} {}", term, form->offset < 0 ? '-' : '+', std::abs(form->offset));
}

std::string SizeFormula::name() const {
  if (std::string linear = text(); !linear.empty()) {
    return linear;
  }
  return operation_.empty() ? fmt::format("{}", number_)
                            : fmt::format("{}({})", operation_,
                                          join(operands_, ", ", std::mem_fn(&SizeFormula::name)));
}

std::optional<int64_t> SizeFormula::fixed() const {
  const bool is_number = operation_.empty() && symbol_.empty() && std::abs(number_) < 0x1p62;
  return is_number ? std::optional(static_cast<int64_t>(number_)) : std::nullopt;
}

std::optional<std::pair<std::string, int64_t>> SizeFormula::solve(int64_t size) const {
  const std::optional<Line> form = line();
  if (!form || form->slope == 0) {
    return std::nullopt;
  }
  return std::pair{form->symbol,
                   std::llround((static_cast<double>(size) - form->offset) / form->slope)};
}

void SizeFormula::collect_symbols(Bounds& bounds, const SizeRanges& ranges) const {
  if (!symbol_.empty()) {
    const SizeRange range = ranges.contains(symbol_) ? ranges.at(symbol_) : SizeRange();
    bounds[symbol_] = {static_cast<double>(range.lower),
                       range.upper == kUnknown ? INFINITY : static_cast<double>(range.upper)};
  }
  for (const SizeFormula& operand : operands_) {
    operand.collect_symbols(bounds, ranges);
  }
}

SizeFormula::Interval SizeFormula::within(const Bounds& bounds) const {
  if (operation_.empty()) {
    return symbol_.empty() ? Interval{number_, number_} : bounds.at(symbol_);
  }
  Interval result = operands_[0].within(bounds);
  for (size_t i = 1; i < operands_.size(); ++i) {
    result = result.apply(operation_, operands_[i].within(bounds));
  }
  return operands_.size() == 1 ? result.apply(operation_) : result;
}

/// Intervals overestimate where a symbol occurs twice, so each one's range is taken in pieces.
SizeFormula::Interval SizeFormula::over_cells(Bounds& bounds, Bounds::iterator symbol,
                                              double cells) const {
  if (symbol == bounds.end()) {
    return within(bounds);
  }
  const Interval whole = symbol->second;
  if (!(whole.low <= whole.high && whole.high <= INT32_MAX && whole.low >= -INT32_MAX)) {
    return over_cells(bounds, std::next(symbol), cells);
  }
  const double width = std::ceil((whole.high - whole.low + 1) / cells);
  Interval all{INFINITY, -INFINITY};
  for (int cell = 0; whole.low + cell * width <= whole.high; ++cell) {
    const double low = whole.low + cell * width;
    symbol->second = {low, std::min(low + width - 1, whole.high)};
    const Interval part = over_cells(bounds, std::next(symbol), cells);
    all = {std::min(all.low, part.low), std::max(all.high, part.high)};
  }
  symbol->second = whole;
  return all;
}

std::optional<double> SizeFormula::value_at(const SizeRanges& symbols) const {
  Bounds bounds;
  collect_symbols(bounds, symbols);
  const Interval value = within(bounds);
  return value.low == value.high ? std::optional(value.low) : std::nullopt;
}

std::vector<std::string> SizeFormula::symbols() const {
  Bounds bounds;
  collect_symbols(bounds, {});
  std::vector<std::string> names;
  for (const auto& entry : bounds) {
    names.push_back(entry.first);
  }
  return names;
}

SizeRange SizeFormula::range(const SizeRanges& symbols) const {
  constexpr double kMostCells = 4096;
  Bounds bounds;
  collect_symbols(bounds, symbols);
  const double share = 1.0 / static_cast<double>(std::max<size_t>(bounds.size(), 1));
  const Interval all =
      over_cells(bounds, bounds.begin(), line() ? 1 : std::floor(std::pow(kMostCells, share)));
  // PyTorch sometimes writes "no bound" as nearly the largest integer.
  return {static_cast<int64_t>(std::clamp<double>(all.low, 0, INT32_MAX)),
          all.high <= INT32_MAX ? static_cast<int64_t>(std::max(all.high, 0.0)) : kUnknown};
}

}  // namespace aneroid::torch
