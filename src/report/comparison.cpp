#include <algorithm>
#include <array>
#include <map>
#include <set>

#include "report/check_report.h"
#include "support/text.h"

namespace aneroid {
namespace {

constexpr size_t kNameWidth = 24;

/// Keeps the end, where names of variants differ. Does not cut a UTF-8 character.
std::string shortened(const std::string& name) {
  if (name.size() <= kNameWidth) {
    return name;
  }
  size_t start = name.size() - kNameWidth + 3;
  while (start < name.size() && (name[start] & 0xC0) == 0x80) {
    ++start;
  }
  return "..." + name.substr(start);
}

using Row = std::array<std::string, 8>;

Row row_of(const CheckReport& report, size_t number, const std::string& name) {
  int on_ane = 0;
  size_t ops = 0;
  for (const ProgramReport& program : report.programs) {
    on_ane += program.ops_on(Unit::Ane);
    ops += program.ops.size();
  }
  return {std::to_string(number),
          shortened(printable(name)),
          std::string(report.chip->name),
          format_ms(report.slowest_call.ms),
          fmt::format("{}/{}", on_ane, ops),
          std::to_string(report.count(Severity::Error)),
          std::to_string(report.count(Severity::Warning)),
          report.passes() ? "" : "fails"};
}

void print_table(std::span<const CheckReport> reports, Terminal& out) {
  constexpr size_t kFirstFigure = 3;
  const std::vector<std::string> names = model_names(reports);
  std::vector<Row> rows = {{"", "model", "device", "forecast", "on ANE", "errors", "warnings", ""}};
  for (size_t i = 0; i < reports.size(); ++i) {
    rows.push_back(row_of(reports[i], i + 1, names[i]));
  }
  std::array<size_t, std::tuple_size_v<Row>> widths{};
  for (const Row& row : rows) {
    std::ranges::transform(row, widths, widths.begin(), [](const std::string& cell, size_t width) {
      return std::max(cell.size(), width);
    });
  }
  for (const Row& row : rows) {
    std::string line = fmt::format("{:>{}}", row[0], widths[0]);
    for (size_t i = 1; i + 1 < row.size(); ++i) {
      line += i < kFirstFigure ? fmt::format(" {:{}}", row[i], widths[i] + 1)
                               : fmt::format(" {:>{}}", row[i], widths[i]);
    }
    if (&row == rows.data()) {
      out.line(line, Tint::Bold);
    } else if (row.back().empty()) {
      out.line(line);
    } else {
      out.add(line + " ").line(row.back(), Tint::Red);
    }
  }
}

/// Each rule with an error or a warning, and the rows that have it.
void print_rules(std::span<const CheckReport> reports, Terminal& out) {
  std::map<std::pair<Severity, std::string_view>, std::set<size_t>> rows;
  for (size_t i = 0; i < reports.size(); ++i) {
    for (const Finding& finding : reports[i].findings) {
      if (finding.severity != Severity::Note) {
        rows[{finding.severity, finding.rule->id}].insert(i + 1);
      }
    }
    if (reports[i].is_over_budget()) {
      rows[{Severity::Error, "over budget"}].insert(i + 1);
    }
  }
  if (!rows.empty()) {
    out.line();
  }
  for (const auto& [key, numbers] : rows) {
    out.add(name_of(key.first), tint_of(key.first))
        .add(" ")
        .add(key.second, Tint::Bold)
        .add(" in ");
    out.paragraph(numbers.size() == reports.size() ? "all" : join(numbers), 2);
  }
}

void print_unchecked(std::span<const CheckReport> reports, Terminal& out) {
  std::map<std::string_view, std::set<size_t>> rows;
  for (size_t i = 0; i < reports.size(); ++i) {
    for (const std::string& sentence : reports[i].unchecked) {
      rows[sentence].insert(i + 1);
    }
  }
  for (const auto& [sentence, numbers] : rows) {
    out.paragraph(fmt::format("In {}: {}", numbers.size() == reports.size() ? "all" : join(numbers),
                              sentence));
  }
}

}  // namespace

std::vector<std::string> model_names(std::span<const CheckReport> reports) {
  std::vector<std::string> names;
  for (const CheckReport& report : reports) {
    const bool is_ambiguous = std::ranges::any_of(reports, [&](const CheckReport& other) {
      return other.path != report.path && file_name(other.path) == file_name(report.path);
    });
    names.push_back(is_ambiguous ? report.path : file_name(report.path));
  }
  return names;
}

std::string to_text(std::span<const CheckReport> reports, bool colour) {
  if (reports.size() == 1) {
    return to_text(reports[0], colour);
  }
  Terminal out(colour);
  print_table(reports, out);
  print_rules(reports, out);
  print_unchecked(reports, out);
  const auto worst = std::ranges::max_element(reports, {}, [](const CheckReport& report) {
    return std::tuple(!report.passes(), report.count(Severity::Error),
                      report.count(Severity::Warning));
  });
  if (worst != reports.end() && (!worst->passes() || worst->reaches(Severity::Warning))) {
    out.line().add("Next: ", Tint::Bold);
    out.line(
        fmt::format("aneroid check {} --device {}", shell_quoted(worst->path), worst->chip->name));
  }
  return out.text();
}

}  // namespace aneroid
