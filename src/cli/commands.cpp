#include "cli/commands.h"

#include <algorithm>
#include <cstdio>
#include <map>

#include "report/check_report.h"
#include "report/explain.h"
#include "report/inspect_report.h"
#include "support/error.h"
#include "support/text.h"
#include "tasks/extract.h"
#include "tasks/open.h"

namespace aneroid::cli {
namespace {

void print(std::string_view text) {
  const bool written = std::fwrite(text.data(), 1, text.size(), stdout) == text.size();
  require(written && std::fflush(stdout) == 0, "standard output cannot be written");
}

template <typename Report>
void print_report(const Report& report, const Arguments& given) {
  print(given.format == "json" ? to_json(report) : to_text(report, Terminal::wants_colour()));
}

std::vector<Path> paths(const std::vector<std::string>& names) { return {names.begin(), names.end()}; }

Model open(const Arguments& given) { return open_model(given.model, paths(given.data)); }

ExitCode check_command(const Arguments& given) {
  CheckRequest request = given.check;
  if (std::error_code ignored; request.config.empty() && std::filesystem::exists(kSettingsFile, ignored)) {
    request.config = kSettingsFile;
  }
  if (!given.html.empty()) {
    require_not_an_input(request, given.html);
  }
  const std::vector<CheckReport> reports = check_all(request);
  if (!given.html.empty()) {
    write_file(given.html, Content(to_html(reports)));
  }
  if (given.format == "sarif") {
    print(to_sarif(reports));
  } else {
    print_report(reports, given);
  }
  return std::ranges::all_of(reports, &CheckReport::passes) ? kFine : kFound;
}

ExitCode inspect_command(const Arguments& given) {
  if (given.format == "mil") {
    print(printable(mil_listing(open(given))));
  } else {
    print_report(inspect(open(given)), given);
  }
  return kFine;
}

ExitCode extract_command(const Arguments& given) {
  for (const Path& folder : extract(open(given), given.output)) {
    print(printable(folder.string()) + "\n");
  }
  return kFine;
}

ExitCode explain_command(const Arguments& given) {
  print(given.format == "markdown" ? explain_in_markdown(given.rule) : explain(given.rule, Terminal::wants_colour()));
  return kFine;
}

}  // namespace

ExitCode run_command(const Arguments& given) {
  const std::map<std::string_view, ExitCode (*)(const Arguments&)> commands = {
      {"check", check_command},
      {"inspect", inspect_command},
      {"extract", extract_command},
      {"explain", explain_command},
  };
  return commands.at(given.command)(given);
}

}  // namespace aneroid::cli
