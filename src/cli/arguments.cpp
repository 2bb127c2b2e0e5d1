#include "cli/arguments.h"

#include <CLI/CLI.hpp>
#include <algorithm>
#include <utility>

#include "cli/python_commands.h"
#include "formats/read.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::cli {
namespace {

/// Adds a command whose help ends in `examples`.
CLI::App& add_command(CLI::App& app, const char* name, const char* summary,
                      std::initializer_list<const char*> examples) {
  CLI::App& command = *app.add_subcommand(name, summary);
  command.footer("Examples:\n" + join(examples, "\n", [](const char* e) {
                   return fmt::format("  aneroid {}", e);
                 }));
  return command;
}

constexpr const char* kModelHelp = ".pte, .mlpackage, .mlmodelc, .mlmodel, .mil or .pt2";
constexpr const char* kConvertedHelp = ".pte, .mlpackage, .mlmodelc, .mlmodel or .mil";
constexpr const char* kDeviceHelp = "Such as m3max or iphone15pro (a17pro)";

void add_model(CLI::App& command, Arguments& given, const char* help = kModelHelp) {
  command.add_option("MODEL", given.model, help)->required()->type_name("");
}

void add_system(CLI::App& command, std::string& os, std::string& units) {
  command.add_option("--os", os, "Such as ios18 (the model's minimum, or later)")
      ->type_name("NAME");
  command.add_option("--units", units, "all, cpu_and_ne, cpu_and_gpu or cpu_only")
      ->type_name("NAME");
}

void add_target(CLI::App& command, TargetNames& target) {
  command.add_option("--device", target.device, kDeviceHelp)->type_name("NAME");
  add_system(command, target.os, target.units);
}

void add_choice(CLI::App& command, const char* flag, std::string& value,
                const std::vector<std::string>& choices, const char* help) {
  command.add_option(flag, value, value.empty() ? help : fmt::format("{} ({})", help, value))
      ->type_name(join(choices, "|"))
      ->check([choices](const std::string& typed) {
        return std::ranges::count(choices, typed) > 0
                   ? ""
                   : fmt::format("`{}` is not one of {}.{}", typed, join(choices),
                                 suggestion(typed, choices));
      });
}

void add_check(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(
      app, "check", "Find what will go wrong on a device, and forecast placement and time",
      {"check model.pte", "check model.pte --device iphone14pro --html report.html",
       "check short.pte long.pte --device a16,a18pro",
       "check Model.mlpackage --fail-on warning --budget 20 --format sarif"});
  CheckRequest& request = given.check;
  const auto add_list = [&](const char* flag, const char* type, auto& values, const char* help) {
    command.add_option(flag, values, help)
        ->type_name(type)
        ->delimiter(',')
        ->allow_extra_args(false);
  };
  const auto add_file = [&](const char* flag, std::string& path, const char* help) {
    command.add_option(flag, path, help)->type_name("FILE");
  };
  command.add_option("MODEL", request.models, kModelHelp)->required()->type_name("");
  add_list("--device", "NAME", request.devices, kDeviceHelp);
  add_system(command, request.os, request.units);
  add_choice(command, "--format", given.format, {"text", "json", "sarif"},
             "The form of the report");
  add_file("--html", given.html, "Also write the report as a web page");
  add_file("--source", request.source, "The model's .pt2, for PyTorch source lines");
  add_file("--plan", request.plan, "Compare with a plan recorded on a device");
  add_list("--ignore", "RULE", request.ignore, "Rules not to run");
  command.add_option("--fail-on", request.fail_on, "The severity that exits 1 (error)")
      ->type_name("error|warning");
  command.add_option("--budget", request.budget_ms, "Exit 1 if a call is forecast to take longer")
      ->type_name("MS");
  add_file("--baseline", request.baseline, "Findings that do not fail the check");
  add_file("--write-baseline", request.write_baseline, "Accept the present findings");
  add_file("--config", request.config, "Defaults for these options (aneroid.json)");
  command.callback([&] { given.model = join(given.check.models); });
}

void add_output(CLI::App& command, Arguments& given, const char* help) {
  command.add_option("-o,--output", given.output, help)->required()->type_name("OUT");
}

/// What every command that runs a model takes.
void add_running(CLI::App& command, Arguments& given, const char* inputs_help) {
  command.add_option("--inputs", given.inputs, inputs_help)->type_name("IN.npz");
  command.add_option("--method", given.method, "A method or function (forward, or the default)")
      ->type_name("NAME");
  command.add_option("--data", given.data, "The external tensors of a .pte")->type_name("FILE.ptd");
}

void add_judging(CLI::App& command, Arguments& given, Tolerance& tolerance) {
  command.add_option("--tolerance", tolerance, "Judge by a share of the largest value instead")
      ->type_name("T");
  add_choice(command, "--format", given.format, {"text", "json"}, "The form of the report");
}

void add_arithmetic(CLI::App& command, Arguments& given, const char* help) {
  add_choice(command, "--numerics", given.numerics, {"declared", "fp32", "ane", "ane-fast"}, help);
  command.add_option("--threads", given.threads, "By default, one for each core")
      ->type_name("N")
      ->check(CLI::Range(1, 1024).description(""));
  add_target(command, given.target);
}

void add_fix(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(
      app, "fix", "Repair what check finds, and test the result",
      {"fix model.pte -o fixed.pte", "fix model.pte -o fixed.pte --inputs step0.npz step1.npz",
       "fix Model.mlpackage -o Fixed.mlpackage --allow interface,lossy"});
  add_model(command, given, kConvertedHelp);
  add_output(command, given, "A .pte for a .pte, and else a .mlpackage");
  add_running(command, given, "Steps to test on (generated ones)");
  command.add_option("--allow", given.allow, "Repairs that change the call or the weights")
      ->type_name("interface,lossy")
      ->delimiter(',');
  command.add_option("--only", given.only, "Repair only these rules")
      ->type_name("RULE")
      ->delimiter(',');
  command.add_option("--weights", given.weights, "What lossy repairs requantise to, such as int8")
      ->type_name("SCHEME");
  command.add_option("--bits", given.bits, "Or the bits for each such weight; needs --inputs")
      ->type_name("B");
  command.add_option("--html", given.html, "Also write a page with before and after")
      ->type_name("FILE");
  add_target(command, given.target);
  add_judging(command, given, given.tolerance);
}

void add_interface(CLI::App& command, InterfaceArguments& given) {
  const auto add_each = [&](const char* flag, const char* type, auto& values, const char* help) {
    command.add_option(flag, values, help)->type_name(type)->allow_extra_args(false);
  };
  add_each("--image", "NAME[:...]", given.images, "Pass an input or output as an image");
  command.add_option("--labels", given.labels, "Make a classifier, with a label on each line")
      ->type_name("FILE");
  add_each("--rename", "OLD=NEW", given.names, "An input's or output's name");
  add_choice(command, "--boundary", given.boundary, {"fp16"}, "Pass floats in this");
  add_each("--describe", "NAME=TEXT", given.descriptions, "What Xcode says of an input or output");
  add_each("--metadata", "KEY=VALUE", given.metadata,
           "author, license, version, preview and so on");
}

void add_compile(CLI::App& app, Arguments& given) {
  CLI::App& command =
      add_command(app, "compile", "Compile torch.export programs to Core ML",
                  {"compile model.pt2 -o model.pte --inputs example.npz",
                   "compile model.pt2 -o model.pte --bits 5 --inputs examples/*.npz",
                   "compile model.pt2 -o Model.mlpackage --os ios17 --weights int8",
                   "compile net.pt2 -o Net.mlpackage --image x:scale=1/255 --labels names.txt",
                   "compile prefill.pt2 decode.pt2 -o model.pte --weights int4"});
  command.add_option("MODEL", given.sources, "A .pt2, or METHOD=FILE.pt2; several share weights")
      ->required()
      ->type_name("");
  add_output(command, given, "A .pte, a .mlpackage or a .aimodel");
  command.add_option("--inputs", given.inputs, "Steps or photos to calibrate and to test on")
      ->type_name("IN.npz");
  add_choice(command, "--precision", given.compile.precision, {"fp16", "fp32"}, "Of floats");
  command.add_option("--bits", given.compile.bits, "Compress the file to this for each parameter")
      ->type_name("B");
  command
      .add_option("--weights", given.compile.weights, "Or one scheme: int8, palette6 and the like")
      ->type_name("SCHEME");
  command.add_option("--layer", given.compile.layers, "A module's own scheme; fp16 exempts it")
      ->type_name("PATH=SCHEME")
      ->allow_extra_args(false);
  command.add_option("--html", given.html, "Also write the report as a web page")
      ->type_name("FILE");
  command.add_option("--shapes", given.shapes, "The only shapes of a dynamic input")
      ->type_name("x=1x8,4x8");
  add_interface(command, given.interface);
  command.add_flag("--no-run", given.compile.skips_run, "Write it without running or judging it");
  command.add_flag("--show-passes", given.compile.shows_passes,
                   "Verify and print the program after each pass");
  add_target(command, given.compile.target);
  add_judging(command, given, given.compile.tolerance);
}

void add_run(CLI::App& app, Arguments& given) {
  CLI::App& command =
      add_command(app, "run", "Run a model on this machine",
                  {"run model.pte --inputs in.npz --outputs out.npz",
                   "run model.pte --inputs a.npz b.npz --outputs x.npz y.npz --numerics fp32"});
  add_model(command, given);
  add_running(command, given, "A .npz or a photo for each step, with state kept");
  command.add_option("--outputs", given.outputs, "One file for each step")
      ->required()
      ->type_name("OUT.npz");
  add_arithmetic(command, given, "The arithmetic (declared)");
}

void add_verify(CLI::App& app, Arguments& given) {
  CLI::App& command =
      add_command(app, "verify", "Compare a model's outputs, and find the op that is wrong",
                  {"verify model.pte --against model.pt2",
                   "verify model.pte --inputs in.npz --expect out.npz"});
  add_model(command, given);
  add_running(command, given, "A .npz or a photo for each step (generated ones)");
  command.add_option("--expect", given.outputs, "The right outputs of each step")
      ->type_name("OUT.npz");
  command.add_option("--against", given.against, "A model that gives them, or the .pt2")
      ->type_name("OTHER");
  add_arithmetic(command, given, "The arithmetic (ane-fast)");
  add_judging(command, given, given.tolerance);
}

void add_reduce(CLI::App& app, Arguments& given) {
  CLI::App& command =
      add_command(app, "reduce", "Shrink a model while a command still fails on it",
                  {"reduce Model.mlpackage -o Small.mlpackage -- python load.py",
                   "reduce model.pte -o small.pte --random-weights -- ./runner --model {}"});
  add_model(command, given, kConvertedHelp);
  command
      .add_option("COMMAND", given.failing_command,
                  "After --. The model's path replaces {}, or is last")
      ->required()
      ->type_name("");
  add_output(command, given, "A .pte for a .pte, and else a .mlpackage");
  command.add_option("--timeout", given.timeout, "For each try (600)")->type_name("SECONDS");
  command.add_flag("--random-weights", given.random_weights, "Replace the weights that are left");
  add_choice(command, "--format", given.format, {"text", "json"}, "The form of the report");
}

void add_inspect(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "inspect", "Show a model's methods, functions and ops",
                                  {"inspect model.pte", "inspect Model.mlpackage --format mil"});
  add_model(command, given);
  add_choice(command, "--format", given.format, {"text", "json", "mil"}, "The form of the listing");
}

void add_extract(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "extract", "Write out the Core ML models inside a .pte",
                                  {"extract model.pte -o models"});
  add_model(command, given, "A .pte");
  command.add_option("-o,--output", given.output, "A new folder")->required()->type_name("DIR");
}

void add_explain(CLI::App& app, Arguments& given) {
  CLI::App& command = add_command(app, "explain", "Explain a rule, or list them all",
                                  {"explain", "explain narrow-state", "explain --ops"});
  CLI::Option* rule =
      command.add_option("RULE", given.rule, "As a finding names it")->type_name("");
  command.add_flag("--ops", given.lists_ops, "List the MIL and PyTorch ops instead, in Markdown")
      ->excludes(rule);
  add_choice(command, "--format", given.format, {"text", "markdown"}, "The form of the text");
}

void require_known_command(const CLI::App& app, std::string_view typed) {
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    names.push_back(command->get_name());
  }
  require(typed.starts_with('-') || std::ranges::count(names, typed) > 0,
          "there is no command `{}`; there are {}.{}", typed, join(names),
          suggestion(typed, names));
}

/// Whether `word`, which follows a value of the list `option`, is the model and not one more value.
bool ends_list(const CLI::Option& option, const std::string& word) {
  return has_model_extension(word) || word.ends_with(".zip") ||
         (option.get_name() == "--shapes" && !contains(word, "="));
}

/// Names a mistyped option, which is the likely cause of whatever else the parser found.
void require_known_options(const CLI::App& app, const std::vector<std::string>& words) {
  if (words[0].starts_with('-')) {
    return;
  }
  std::vector<std::string> names;
  for (const CLI::Option* option : app.get_subcommand(words[0])->get_options()) {
    for (const std::string& name : option->get_lnames()) {
      names.push_back("--" + name);
    }
  }
  for (auto word = words.begin(); word != words.end() && *word != "--"; ++word) {
    const std::string typed = word->substr(0, word->find('='));
    require(!typed.starts_with("--") || std::ranges::count(names, typed) > 0,
            "`{}` has no option `{}`.{}", words[0], typed, suggestion(typed, names));
  }
}

/// The words after the program's name, with a model that follows a list put before the first
/// option, since a list would take it.
std::vector<std::string> with_models_first(const CLI::App& app, std::vector<std::string> words) {
  if (words[0].starts_with('-')) {
    return words;
  }
  const CLI::App& command = *app.get_subcommand(words[0]);
  const auto is_option = [](const std::string& word) { return word.starts_with('-'); };
  auto place = std::ranges::find_if(words, is_option);
  const CLI::Option* list = nullptr;
  bool has_value = false;
  for (auto word = place; word != words.end() && *word != "--"; ++word) {
    if (is_option(*word)) {
      list = command.get_option_no_throw(word->substr(0, word->find('=')));
      has_value = contains(*word, "=");
    } else if (std::exchange(has_value, true) && list != nullptr && list->get_allow_extra_args() &&
               ends_list(*list, *word)) {
      std::rotate(place++, word, word + 1);
    }
  }
  return words;
}

}  // namespace

std::optional<Arguments> parse_arguments(int argc, char** argv) {
  Arguments given;
  CLI::App app("Checks, repairs, compiles, runs and verifies Core ML programs, on any machine.",
               "aneroid");
  app.set_version_flag("--version", "aneroid " ANEROID_VERSION);
  app.require_subcommand(1);
  for (const PythonCommand& command : kPythonCommands) {
    app.add_subcommand(std::string(command.name), command.summary);
  }
  for (const auto add : {add_check, add_fix, add_compile, add_run, add_verify, add_inspect,
                         add_extract, add_reduce, add_explain}) {
    add(app, given);
  }
  app.footer(
      "Start with `aneroid export NAME` for a checkpoint, or `aneroid check MODEL`.\n"
      "`aneroid COMMAND --help` has examples.\n"
      "Exits 0 if all is well, 1 on findings or a mismatch, 2 on bad input, 3 on a bug.");
  require(argc > 1, "no command was given; `aneroid --help` lists them");
  require_known_command(app, argv[1]);
  try {
    std::vector<std::string> words = with_models_first(app, {argv + 1, argv + argc});
    std::ranges::reverse(words);  // As CLI11 takes them.
    app.parse(words);
  } catch (const CLI::Success& request) {
    app.exit(request);
    return std::nullopt;
  } catch (const CLI::ParseError& error) {
    require_known_options(app, {argv + 1, argv + argc});
    fail("{}", error.what());
  }
  given.command = app.get_subcommands().at(0)->get_name();
  return given;
}

}  // namespace aneroid::cli
