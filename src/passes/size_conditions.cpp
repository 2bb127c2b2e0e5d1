#include "passes/size_conditions.h"

#include <algorithm>

#include "ir/core_ml_facts.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::passes {
namespace {

using torch::SizeCondition;
using torch::SizeRanges;

/// How many sizes of one symbol are tried.
constexpr int64_t kMostTried = 1 << 14;

int64_t last_tried(const SizeRange& range) {
  const int64_t last = range.lower + kMostTried;
  return range.upper == kUnknown ? last : std::min(range.upper, last);
}

/// Whether tracing took one branch of several because of it. The others mostly record that a size
/// was not 1, or not that of another axis, for which the graph is the same.
bool shapes_the_graph(const SizeCondition& condition) {
  return condition.comparison == "==" || contains(condition.text, "%");
}

/// Varies one symbol at a time from 2 up, with the others at their least.
bool can_break(const SizeCondition& condition, const SizeRanges& ranges) {
  SizeRanges least;
  for (const auto& [symbol, range] : ranges) {
    const int64_t size = std::max<int64_t>(range.lower, 2);
    least[symbol] = {size, size};
  }
  for (const std::string& symbol : condition.difference.symbols()) {
    SizeRanges sizes = least;
    for (int64_t size = sizes[symbol].lower;
         ranges.contains(symbol) && size <= last_tried(ranges.at(symbol)); ++size) {
      sizes[symbol] = {size, size};
      if (!condition.allows(sizes)) {
        return true;
      }
    }
  }
  return false;
}

const SizeCondition* broken_by(const lower::LoweredProgram& program, const SizeRanges& sizes) {
  const auto found = std::ranges::find_if(
      program.conditions, [&](const SizeCondition& condition) { return !condition.allows(sizes); });
  return found == program.conditions.end() ? nullptr : &*found;
}

/// Every size that the program was traced for, if they can be listed; else none.
std::vector<SizeRanges> traced_sizes(const lower::LoweredProgram& program) {
  const Function& function = program.function;
  const auto flexible = std::ranges::count_if(
      function.inputs, [&](ValueId id) { return !function[id].type.is_static(); });
  if (program.symbols.size() != 1 || (flexible > 1 && function.opset() < Opset::Ios18) ||
      program.conditions.empty()) {
    return {};
  }
  const auto& [symbol, range] = *program.symbols.begin();
  std::vector<SizeRanges> all;
  for (int64_t size = range.lower; size <= last_tried(range); ++size) {
    const SizeRanges sizes = {{symbol, {size, size}}};
    if (broken_by(program, sizes) == nullptr) {
      all.push_back(sizes);
    }
  }
  return all.size() <= kMostEnumeratedShapes && last_tried(range) == range.upper
             ? all
             : std::vector<SizeRanges>();
}

}  // namespace

void enforce_conditions(lower::LoweredProgram& program, std::vector<SizeRanges>& positions) {
  std::erase_if(program.conditions, [&](const SizeCondition& condition) {
    return !shapes_the_graph(condition) || !can_break(condition, program.symbols);
  });
  for (size_t at = 0; at < positions.size(); ++at) {
    if (const SizeCondition* broken = broken_by(program, positions[at])) {
      fail("shape {} of those listed breaks `{}`, which the export assumed", at + 1, broken->text);
    }
  }
  positions = positions.empty() ? traced_sizes(program) : positions;
  if (!positions.empty()) {
    program.conditions.clear();
  }
}

}  // namespace aneroid::passes
