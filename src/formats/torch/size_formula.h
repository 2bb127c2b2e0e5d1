#pragma once

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "ir/signature.h"

namespace aneroid::torch {

/// What each size that varies may be, by the text of its formula.
using SizeRanges = std::map<std::string, SizeRange>;

/// A size in terms of the symbols that stand for a program's dynamic sizes.
class SizeFormula {
 public:
  explicit SizeFormula(int64_t size) : number_(static_cast<double>(size)) {}
  /// `operation` has SymPy's name.
  SizeFormula(std::string operation, std::vector<SizeFormula> operands)
      : operation_(std::move(operation)), operands_(std::move(operands)) {}
  /// Reads what SymPy's `srepr` writes. Throws an Error if that is malformed.
  static SizeFormula parse(std::string_view text);

  /// As SymPy prints it, if it is linear in one symbol: "s0" or "2*s0 + 1". Else empty.
  std::string text() const;
  /// `text` where there is one, and else its operations spelled out.
  std::string name() const;
  /// Its value, if it has no symbol.
  std::optional<int64_t> fixed() const;
  /// The least and the most that it is while each symbol keeps to its range. The most need not be
  /// where the symbols are largest, as for `16 - s0` or `s0 % 8`.
  SizeRange range(const SizeRanges& symbols) const;
  /// Its value where each symbol's range is one size, unless it has an unknown operation.
  std::optional<double> value_at(const SizeRanges& symbols) const;
  std::vector<std::string> symbols() const;
  /// If it is linear in one symbol, that symbol and the value at which the size is `size`.
  std::optional<std::pair<std::string, int64_t>> solve(int64_t size) const;

 private:
  struct Interval;
  struct Line;
  using Bounds = std::map<std::string, Interval>;

  SizeFormula() = default;
  static SizeFormula read(std::string_view& text, int depth);
  void collect_symbols(Bounds& bounds, const SizeRanges& ranges) const;
  Interval within(const Bounds& bounds) const;
  Interval over_cells(Bounds& bounds, Bounds::iterator symbol, double cells) const;
  std::optional<Line> line() const;

  /// SymPy's name for the operation, such as "FloorDiv". Empty for a number or a symbol.
  std::string operation_;
  std::vector<SizeFormula> operands_;
  std::string symbol_;
  double number_ = 0;
};

}  // namespace aneroid::torch
