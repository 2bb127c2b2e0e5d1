#include "cli/commands.h"

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <map>

#include "report/check_report.h"
#include "report/explain.h"
#include "report/inspect_report.h"
#include "report/op_coverage.h"
#include "report/task_reports.h"
#include "support/error.h"
#include "support/status_line.h"
#include "support/text.h"
#include "tasks/destinations.h"
#include "tasks/extract.h"
#include "tasks/open.h"
#include "tasks/run.h"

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

std::vector<Path> paths(const std::vector<std::string>& names) {
  return {names.begin(), names.end()};
}

Model open(const Arguments& given) {
  return open_model(given.model, paths(given.data));
}

ExitCode check_command(const Arguments& given) {
  CheckRequest request = given.check;
  if (std::error_code ignored;
      request.config.empty() && std::filesystem::exists(kSettingsFile, ignored)) {
    request.config = kSettingsFile;
  }
  request.html = given.html;
  const std::vector<CheckReport> reports = check_all(request);
  if (!given.html.empty()) {
    write_output(given.html, FileKind::Page, Content(to_html(reports)));
  }
  if (given.format == "sarif") {
    print(to_sarif(reports));
  } else {
    print_report(reports, given);
  }
  return std::ranges::all_of(reports, &CheckReport::passes) ? kFine : kFound;
}

RunOptions run_options(const Arguments& given) {
  options_for(given.target);  // Throws for a name that is not known, though only some runs use it.
  return {given.method, numerics_named(given.numerics.empty() ? "declared" : given.numerics),
          given.threads, given.target};
}

ExitCode fix_command(const Arguments& given) {
  const FixReport report = with_status([&](const Progress& progress) {
    return fix(open(given), given.output,
               {.target = given.target,
                .inputs = read_steps(paths(given.inputs)),
                .method = given.method,
                .allow = given.allow,
                .only = given.only,
                .weights = given.weights,
                .tolerance = given.tolerance,
                .progress = progress,
                .html = given.html,
                .bits = given.bits});
  });
  if (!given.html.empty()) {
    write_output(given.html, FileKind::Page, Content(to_html(report)));
  }
  print_report(report, given);
  return report.is_written() ? kFine : kFound;
}

/// From arguments such as "x=1x8,4x8".
std::map<std::string, std::vector<Shape>> parse_shapes(const std::vector<std::string>& arguments) {
  std::map<std::string, std::vector<Shape>> shapes;
  for (const std::string& argument : arguments) {
    const std::vector<std::string_view> sides = split(argument, '=');
    require(sides.size() == 2, "--shapes takes a name and shapes, as in x=1x8,4x8, not `{}`",
            argument);
    for (const std::string_view listed : split(sides[1], ',')) {
      Shape& shape = shapes[std::string(sides[0])].emplace_back();
      for (const std::string_view size : split(listed, 'x')) {
        const auto [end, error] =
            std::from_chars(size.data(), size.data() + size.size(), shape.emplace_back());
        require(error == std::errc() && end == size.data() + size.size() && shape.back() > 0,
                "--shapes: `{}` is not a size", size);
      }
    }
  }
  return shapes;
}

/// Refuses, before any work, a page that would replace something else.
void require_room_for_page(const Arguments& given, const std::vector<Source>& sources) {
  Destinations destinations;
  std::ranges::for_each(sources,
                        [&](const Source& source) { destinations.protect(Path(source.path)); });
  std::ranges::for_each(paths(given.inputs), [&](const Path& file) { destinations.protect(file); });
  destinations.protect(Path(given.interface.labels));
  destinations.add(given.html, FileKind::Page);
  destinations.require_apart(given.output);
}

ExitCode compile_command(const Arguments& given) {
  const CompileReport report = with_status([&](const Progress& progress) {
    std::vector<Source> sources = open_sources(given.sources);
    if (!given.html.empty()) {
      require_room_for_page(given, sources);
    }
    distribute_inputs(sources, read_steps(paths(given.inputs)));
    CompileOptions options = given.compile;
    options.enumerated_shapes = parse_shapes(given.shapes);
    options.interface = given.interface.parsed();
    options.progress = progress;
    return compile(sources, given.output, options);
  });
  if (!given.html.empty()) {
    write_output(given.html, FileKind::Page, Content(to_html(report)));
  }
  print_report(report, given);
  return report.is_written() ? kFine : kFound;
}

ExitCode run_model_command(const Arguments& given) {
  with_status([&](const Progress& progress) {
    progress("running");
    const Model model = open(given);
    run_to_files(model,
                 given.inputs.empty() ? Steps(given.outputs.size(), {"--inputs"})
                                      : read_steps(paths(given.inputs)),
                 paths(given.outputs), run_options(given));
  });
  return kFine;
}

ExitCode verify_command(const Arguments& given) {
  const VerifyReport report = with_status([&](const Progress& progress) {
    const Model model = open(given);
    const std::optional<Model> reference =
        given.against.empty() ? std::nullopt : std::optional(open_model(given.against));
    return verify(model, {read_steps(paths(given.inputs)), read_steps(paths(given.outputs)),
                          reference ? &*reference : nullptr, given.tolerance, run_options(given),
                          progress, !given.numerics.empty()});
  });
  print_report(report, given);
  return report.passes() ? kFine : kFound;
}

ExitCode reduce_command(const Arguments& given) {
  static volatile std::sig_atomic_t is_interrupted = 0;
  for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
    std::signal(number, [](int) { is_interrupted = 1; });
  }
  print_report(with_status([&](const Progress& progress) {
                 return reduce(open(given), given.output,
                               {given.failing_command, given.timeout, given.random_weights,
                                [] { return is_interrupted != 0; }, progress});
               }),
               given);
  return kFine;
}

ExitCode inspect_command(const Arguments& given) {
  if (given.format == "mil") {
    print(printable_lines(mil_listing(open(given))));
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
  if (given.lists_ops) {
    print(op_coverage());
    return kFine;
  }
  print(given.format == "markdown" ? explain_in_markdown(given.rule)
                                   : explain(given.rule, Terminal::wants_colour()));
  return kFine;
}

}  // namespace

ExitCode run_command(const Arguments& given) {
  const std::map<std::string_view, ExitCode (*)(const Arguments&)> commands = {
      {"check", check_command},     {"fix", fix_command},         {"compile", compile_command},
      {"run", run_model_command},   {"verify", verify_command},   {"reduce", reduce_command},
      {"inspect", inspect_command}, {"extract", extract_command}, {"explain", explain_command},
  };
  return commands.at(given.command)(given);
}

}  // namespace aneroid::cli
