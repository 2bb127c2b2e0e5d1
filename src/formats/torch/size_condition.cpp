#include "formats/torch/size_condition.h"

#include <algorithm>
#include <charconv>

#include "support/error.h"
#include "support/text.h"

namespace aneroid::torch {
namespace {

SizeFormula negated(SizeFormula formula) {
  return {"Mul", {SizeFormula(-1), std::move(formula)}};
}

/// Throws an Error at whatever it does not understand.
class ConditionReader {
 public:
  ConditionReader(std::string_view code, const SizeFinder& find_size)
      : rest_(code), find_size_(find_size) {}

  SizeCondition read() {
    const SizeFormula left = sum();
    for (const std::string_view comparison : {"==", "!=", "<=", ">=", "<", ">"}) {
      if (take(comparison)) {
        const SizeFormula difference("Add", {left, negated(sum())});
        require(rest_.empty(), "it goes on");
        return {text_, difference, std::string(comparison)};
      }
    }
    fail("it is no comparison");
  }

 private:
  bool take(std::string_view token) {
    const size_t length = std::min(rest_.find_first_not_of(' '), rest_.size()) + token.size();
    if (!rest_.substr(length - token.size()).starts_with(token)) {
      return false;
    }
    text_ += rest_.substr(0, length);
    rest_.remove_prefix(length);
    return true;
  }

  void expect(std::string_view token) { require(take(token), "it lacks {}", token); }

  SizeFormula sum() {
    SizeFormula total = term();
    for (bool adds = take("+"); adds || take("-"); adds = take("+")) {
      total = {"Add", {total, adds ? term() : negated(term())}};
    }
    return total;
  }

  SizeFormula term() {
    SizeFormula product = factor();
    while (true) {
      const char* operation = take("//")  ? "FloorDiv"
                              : take("%") ? "PythonMod"
                              : take("*") ? "Mul"
                                          : nullptr;
      if (operation == nullptr) {
        return product;
      }
      product = {operation, {product, factor()}};
    }
  }

  SizeFormula factor() {
    if (take("-")) {
      return negated(factor());
    }
    const char* operation = take("max(")   ? "Max"
                            : take("min(") ? "Min"
                            : take("(")    ? "Identity"
                                           : nullptr;
    if (operation != nullptr) {
      std::vector<SizeFormula> operands = {sum()};
      while (take(",")) {
        operands.push_back(sum());
      }
      expect(")");
      return {operation, std::move(operands)};
    }
    return take("L") ? size() : SizeFormula(number());
  }

  int64_t number() {
    take("");
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest_.data(), rest_.data() + rest_.size(), value);
    require(error == std::errc(), "it has no number");
    take(rest_.substr(0, end - rest_.data()));
    return value;
  }

  /// `L['batch'][0].size()[1]` is of the input that export calls `batch_0`.
  SizeFormula size() {
    constexpr std::string_view kSize = ".size()[";
    const size_t end = rest_.find(kSize);
    require(end != std::string_view::npos, "it is not about a size");
    std::string path(rest_.substr(0, end));
    std::erase_if(path, [](char letter) { return letter == '\'' || letter == ']'; });
    const std::string name = lower_case(join(split(path, '['), "_"));
    rest_.remove_prefix(end + kSize.size());
    text_.pop_back();
    text_ += name + ".size(";
    const std::optional<SizeFormula> formula = find_size_(name, number());
    expect("]");
    text_.back() = ')';
    require(formula.has_value(), "there is no such size");
    return *formula;
  }

  std::string_view rest_;
  const SizeFinder& find_size_;
  std::string text_;
};

}  // namespace

bool SizeCondition::allows(const SizeRanges& symbols) const {
  const std::optional<double> value = difference.value_at(symbols);
  if (!value) {
    return true;
  }
  if (comparison == "!=") {
    return *value != 0;
  }
  return contains(comparison, *value == 0 ? "=" : (*value < 0 ? "<" : ">"));
}

std::optional<SizeCondition> read_size_condition(std::string_view code,
                                                 const SizeFinder& find_size) {
  // This also bounds how deep the reader recurses.
  constexpr size_t kLongest = 500;
  try {
    return code.size() <= kLongest ? std::optional(ConditionReader(code, find_size).read())
                                   : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

}  // namespace aneroid::torch
