#include "cli/arguments.h"

#include <CLI/CLI.hpp>

#include "support/error.h"
#include "support/text.h"

namespace aneroid::cli {
namespace {

/// Adds a command whose help ends in `examples`.
CLI::App& add_command(CLI::App& app, const char* name, const char* summary, std::initializer_list<const char*> examples) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer("Examples:\n" + join(examples, "\n", [](const char* e) { return fmt::format("  aneroid {}", e); }));
  return command;
}

constexpr const char* kModelHelp = ".pte, .mlpackage, .mlmodelc, .mlmodel, .mil or .pt2";
constexpr const char* kDeviceHelp = "Such as m3max or iphone15pro (a17pro)";

void add_model(CLI::App& command, Arguments& given) {
  command.add_option("MODEL", given.model, kModelHelp)->required()->type_name("");
}

void add_system(CLI::App& command, std::string& os, std::string& units) {
  command.add_option("--os", os, "Such as ios18 (the model's minimum, or later)")->type_name("NAME");
  command.add_option("--units", units, "all, cpu_and_ne, cpu_and_gpu or cpu_only")->type_name("NAME");
}

[[maybe_unused]] void add_target(CLI::App& command, TargetNames& target) {
  command.add_option("--device", target.device, kDeviceHelp)->type_name("NAME");
  add_system(command, target.os, target.units);
}

void add_choice(CLI::App& command, const char* flag, std::string& value, const std::vector<std::string>& choices, const char* help) {
  command.add_option(flag, value, fmt::format("{} ({})", help, value))->type_name(join(choices, "|"))
      ->check([choices](const std::string& typed) {
        return std::ranges::count(choices, typed) > 0 ? "" : fmt::format("`{}` is not one of {}.{}", typed, join(choices), suggestion(typed, choices));
      });
}

void add_check(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "check", "Find what will go wrong on a device, and forecast placement and time",
      {"check model.pte", "check model.pte --device iphone14pro --html report.html",
       "check short.pte long.pte --device a16,a18pro", "check Model.mlpackage --fail-on warning --budget 20 --format sarif"});
  CheckRequest& request = given.check;
  const auto add_list = [&](const char* flag, const char* type, auto& values, const char* help) {
    command.add_option(flag, values, help)->type_name(type)->delimiter(',')->allow_extra_args(false);
  };
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    command.add_option(flag, path, help)->type_name("FILE");
  };
  command.add_option("MODEL", request.models, kModelHelp)->required()->type_name("");
  add_list("--device", "NAME", request.devices, kDeviceHelp);
  add_system(command, request.os, request.units);
  add_choice(command, "--format", given.format, {"text", "json", "sarif"}, "The form of the report");
  add_file("--html", given.html, "Also write the report as a web page");
  add_file("--source", request.source, "The model's .pt2, for PyTorch source lines");
  add_file("--plan", request.plan, "Compare with a plan recorded on a device");
  add_list("--ignore", "RULE", request.ignore, "Rules not to run");
  command.add_option("--fail-on", request.fail_on, "The severity that exits 1 (error)")->type_name("error|warning");
  command.add_option("--budget", request.budget_ms, "Exit 1 if a call is forecast to take longer")->type_name("MS");
  add_file("--baseline", request.baseline, "Findings that do not fail the check");
  add_file("--write-baseline", request.write_baseline, "Accept the present findings");
  add_file("--config", request.config, "Defaults for these options (aneroid.json)");
  command.callback([&] { given.model = join(given.check.models); });
}

void add_inspect(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "inspect", "Show a model's methods, functions and ops", {"inspect model.pte", "inspect Model.mlpackage --format mil"});
  add_model(command, given);
  add_choice(command, "--format", given.format, {"text", "json", "mil"}, "The form of the listing");
}

void add_extract(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "extract", "Write out the Core ML models inside a .pte", {"extract model.pte -o models"});
  add_model(command, given);
  command.add_option("-o,--output", given.output, "A new folder")->required()->type_name("DIR");
}

void add_explain(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "explain", "Explain a rule, or list them all", {"explain", "explain narrow-state"});
  command.add_option("RULE", given.rule, "As a finding names it")->type_name("");
  add_choice(command, "--format", given.format, {"text", "markdown"}, "The form of the text");
}

void require_known_command(const CLI::App& app, std::string_view typed) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    names.push_back(command->get_name());
  }
  require(typed.starts_with('-') || std::ranges::count(names, typed) > 0, "there is no command `{}`; there are {}.{}",
          typed, join(names), suggestion(typed, names));
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, char** argv) {
  Arguments given;
  CLI::App app("Checks, repairs, compiles, runs and verifies Core ML programs, on any machine.", "aneroid");
  app.set_version_flag("--version", "aneroid " ANEROID_VERSION);
  app.require_subcommand(1);
  for (const auto add : {add_check, add_inspect, add_extract, add_explain}) {
    add(app, given);
  }
  app.footer("Start with `aneroid check MODEL`. `aneroid COMMAND --help` has examples.\n"
             "Exits 0 if all is well, 1 on findings or a mismatch, 2 on bad input, 3 on a bug.");
  require(argc > 1, "no command was given; `aneroid --help` lists them");
  require_known_command(app, argv[1]);
  try {
    app.parse(argc, argv);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    fail("{}", error.what());
  }
  given.command = app.get_subcommands().at(0)->get_name();
  return given;
}

}  // namespace aneroid::cli
