#include "report/verdict_text.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <set>

#include "support/text.h"
#include "verdict/limits.h"

namespace aneroid {

/// The longest list that is spelt out; the JSON has the rest.
constexpr size_t kMostListed = 8;

void print_item(std::string_view text, Terminal& out) {
  out.add("  ").paragraph(text, 4);
}

std::string percent(double share) {
  return std::isfinite(share) ? plain_number(100 * share) + "%" : "unbounded";
}

std::string with_line(const std::string& text, const std::optional<SourceLine>& source) {
  return source ? fmt::format("{} ({}:{})", text, source->file, source->line) : text;
}

void print_list(const std::vector<std::string>& lines, Terminal& out) {
  for (size_t i = 0; i < std::min(lines.size(), kMostListed); ++i) {
    print_item(lines[i], out);
  }
  if (lines.size() > kMostListed) {
    print_item(fmt::format("and {} more", lines.size() - kMostListed), out);
  }
}

void print_outputs(const Agreements& agreements, Terminal& out) {
  std::vector<std::string> lines;
  for (const Agreement& agreement : agreements) {
    if (!agreement.holds()) {
      const std::string step =
          agreements.back().step > 0 ? fmt::format("step {}: ", agreement.step) : "";
      const std::string error = std::isfinite(agreement.error)
                                    ? fmt::format(" (error {})", percent(agreement.error))
                                    : "";
      lines.push_back(
          fmt::format("{}output_{} {}{}", step, agreement.output, agreement.mismatch, error));
    }
  }
  std::set<int> named;
  for (const Agreement& agreement : agreements) {
    if (!agreement.unjudged.empty() && named.insert(agreement.output).second) {
      lines.push_back(
          fmt::format("Not judged: output_{} {}.", agreement.output, agreement.unjudged));
    }
  }
  if (const Overruled all = all_overruled(agreements); all.moved > 0) {
    lines.push_back(fmt::format(
        "Near ties change what it picks: {} of {} differ in their place, and {} of those {} "
        "another item. The figures above leave that out: they are for the reference's picks.",
        all.moved, counted(all.picks, "pick"), all.swapped, all.swapped == 1 ? "is" : "are"));
  }
  print_list(lines, out);
}

std::string within(const Agreements& agreements, const Tolerance& tolerance) {
  const double error = largest_error(agreements);
  if (error == 0) {
    return "exactly";
  }
  if (tolerance && error <= *tolerance) {
    return fmt::format("to {} of the largest value ({} allowed)", percent(error),
                       percent(*tolerance));
  }
  std::map<int, Agreements> outputs;
  for (const Agreement& agreement : agreements) {
    outputs[agreement.output].push_back(agreement);
  }
  std::pair<int, Measures> furthest;
  for (const auto& [output, steps] : outputs) {
    const Measures own = pooled(steps);
    if (std::pair(own.noise, own.jumps) > std::pair(furthest.second.noise, furthest.second.jumps)) {
      furthest = {output, own};
    }
  }
  const std::string measures = describe(furthest.second);
  if (measures.empty()) {
    return "but for the values of its masks";
  }
  return outputs.size() > 1 ? fmt::format("(at worst, in output_{}: {})", furthest.first, measures)
                            : fmt::format("({})", measures);
}

}  // namespace aneroid
