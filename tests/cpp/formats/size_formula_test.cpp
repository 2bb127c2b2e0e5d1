#include "formats/torch/size_formula.h"

#include <gtest/gtest.h>

#include "support/error.h"

namespace aneroid::torch {
namespace {

/// `text` with each "N" as SymPy writes a symbol.
SizeFormula formula(std::string text) {
  for (size_t at = text.find('N'); at != std::string::npos; at = text.find('N')) {
    text.replace(at, 1, "Symbol('s0', positive=True, integer=True)");
  }
  return SizeFormula::parse(text);
}

TEST(SizeFormula, FindsTheLargestSizeWhereverItIs) {
  const SizeRanges ranges = {{"s0", {1, 12}}};
  EXPECT_EQ(formula("Add(Integer(16), Mul(Integer(-1), N))").range(ranges), (SizeRange{4, 15}));
  EXPECT_EQ(formula("PythonMod(N, Integer(8))").range(ranges), (SizeRange{0, 7}));
  EXPECT_EQ(formula("Add(N, Mul(Integer(-2), FloorDiv(N, Integer(2))))").range(ranges),
            (SizeRange{0, 1}));
  EXPECT_EQ(formula("Min(Integer(5), N)").range({}), (SizeRange{0, 5}));
  EXPECT_EQ(formula("Unheard(N)").range(ranges).upper, kUnknown);
}

TEST(SizeFormula, PrintsAndSolvesALine) {
  const SizeFormula line = formula("Add(Mul(Integer(2), N), Integer(-1))");
  EXPECT_EQ(line.text(), "2*s0 - 1");
  EXPECT_EQ(line.solve(9).value().second, 5);
  EXPECT_FALSE(formula("Mul(N, N)").solve(9));
}

TEST(SizeFormula, RefusesMalformedText) {
  EXPECT_THROW(formula("Add(N, "), Error);
  EXPECT_THROW(formula(std::string(1000, '(')), Error);
}

}  // namespace
}  // namespace aneroid::torch
