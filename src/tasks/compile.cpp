#include "tasks/compile.h"

#include <algorithm>
#include <utility>

#include "compiler/assemble.h"
#include "compiler/pipeline.h"
#include "formats/read.h"
#include "formats/write.h"
#include "rewrite/names.h"
#include "support/text.h"
#include "tasks/interface.h"
#include "tasks/open.h"
#include "tasks/samples.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

using compiler::Caution;

/// The options, checked and in the compiler's terms.
struct Settings {
  explicit Settings(const CompileOptions& options)
      : target(options_for(options.target)),
        opset(compiler::opset_for(target.os.value_or(18))),
        is_half(options.precision == "fp16"),
        units(name_of(target.units.value_or(ComputeUnits::CpuAndNe))),
        boundary{.enumerated_shapes = options.enumerated_shapes} {
    require_tolerance(options.tolerance);
    require(is_half || options.precision == "fp32", "`{}` is not a precision; choose fp16 or fp32",
            options.precision);
    if (!options.weights.empty()) {
      weights = compiler::weight_scheme_named(options.weights);
    }
    // The model will also meet later releases than its minimum.
    target.os.reset();
  }

  DiagnoseOptions target;
  Opset opset;
  bool is_half;
  std::string units;
  compiler::BoundaryOptions boundary;
  std::optional<compiler::WeightScheme> weights;
};

Model runnable(const lower::LoweredProgram& program, const std::string& path) {
  Model model = compiler::assemble_source({{"forward", program}});
  model.path = path;
  return model;
}

/// One source on its way to being a method.
struct Job {
  const Source* source;
  compiler::Prepared prepared;
  std::optional<ObservedRanges> ranges;
  std::vector<Outputs> expected;
  Caution caution = Caution::None;
  CompileReport::MethodReport report;
};

Job prepare_job(const Source& source, const Settings& settings, const CompileOptions& options) {
  options.progress(fmt::format("lowering {}", source.path));
  Job job{&source, with_context(source.path, [&] {
            return compiler::prepare(*source.program, settings.opset, settings.is_half,
                                     settings.weights);
          })};
  job.report = {.name = source.method, .quantized_weights = job.prepared.quantized_weights};
  if (source.inputs.empty()) {
    return job;
  }
  options.progress(fmt::format("running {}", source.path));
  job.expected = run(source_model(source.program, source.path), source.inputs);
  if (job.prepared.quantized_weights > 0) {
    std::vector<Outputs> quantized =
        run(runnable(job.prepared.program, source.path), source.inputs);
    job.report.quantization_error = largest_error(compare(quantized, job.expected, 0));
    job.expected = std::move(quantized);
  }
  if (settings.is_half) {
    job.ranges =
        observe_ranges(runnable(job.prepared.program, source.path), source.inputs, {})["main"];
  }
  return job;
}

compiler::NamedProgram legal_method(Job& job, const Settings& settings) {
  const Function& function = job.prepared.program.function;
  const compiler::PrecisionPlan plan =
      settings.is_half
          ? compiler::PrecisionPlan(function, job.ranges ? &*job.ranges : nullptr, job.caution)
          : compiler::PrecisionPlan();
  job.report.wide_ops.clear();
  for (const Op& op : function.body.ops) {
    if (plan.kept_wide().contains(&op) && op.type != "identity" && op.type != "cast") {
      job.report.wide_ops.emplace_back(function.name_of(op), op.source);
    }
  }
  return {job.source->method, with_context(job.source->path, [&] {
            return compiler::legalize(job.prepared.program, plan, settings.boundary);
          })};
}

/// With `is_self_contained`, no repair may give the host work to do.
Model build(std::vector<Job>& jobs, Settings settings, bool is_self_contained,
            std::vector<Treatment>& treatments) {
  // Methods would each get a state of their own, which is reported to fail on a phone.
  settings.boundary.allows_state = jobs.size() == 1 || settings.boundary.is_partition;
  std::vector<compiler::NamedProgram> methods;
  std::ranges::transform(jobs, std::back_inserter(methods),
                         [&](Job& job) { return legal_method(job, settings); });
  const std::string& path = jobs[0].source->path;
  return with_context(path, [&] {
    Model model = compiler::assemble_pte(std::move(methods), settings.units);
    model.path = path;
    TreatmentOptions repairs{.target = settings.target};
    for (const Repair& repair : all_repairs()) {
      const bool needs_host = repair.moves_boundary || repair.rule == "weights-size";
      const bool undoes_choice = repair.rule == "block-scales" && settings.weights.has_value();
      if (!(is_self_contained && needs_host) && !undoes_choice) {
        repairs.only.emplace_back(repair.rule);
      }
    }
    treatments = treat(model, repairs, false);
    std::erase_if(treatments, [](const Treatment& treatment) { return !treatment.is_applied; });
    check_writable(model);
    return model;
  });
}

/// Writes `model` as a package, and returns what was written with the host that can run it.
Model write_package(const StagedOutput& staged, Model model, const Settings& settings,
                    std::vector<Treatment>& treatments) {
  require(!model.programs.empty(), "{}: it returns no tensor with any elements", model.path);
  require(model.programs.size() == 1, "{}: several functions in one package need iOS 18",
          model.path);
  const std::optional<Host> host = std::exchange(model.host, std::nullopt);
  model.format = "mlpackage";
  std::ranges::copy(treat(model, {.target = settings.target, .only = {"weights-size"}}, false),
                    std::back_inserter(treatments));
  Model written = staged.write(model);
  written.host = host;
  return written;
}

/// Compares each method with its source. Returns whether any that disagrees can be built more
/// warily.
bool judge(const Model& written, std::vector<Job>& jobs, const Settings& settings,
           const CompileOptions& options) {
  bool can_improve = false;
  for (Job& job : jobs) {
    if (job.source->inputs.empty()) {
      continue;
    }
    options.progress(fmt::format("running {} as compiled", job.source->method));
    job.report.outputs =
        compare(run(written, job.source->inputs, {.method = job.source->method, .filler = 0xFF}),
                job.expected, options.tolerance);
    if (!all_hold(job.report.outputs) && settings.is_half && job.caution != Caution::Sensitive) {
      job.caution = job.caution == Caution::None ? Caution::Decisions : Caution::Sensitive;
      can_improve = true;
    }
  }
  return can_improve;
}

void require_known_shapes(const std::vector<Job>& jobs, const CompileOptions& options) {
  for (const auto& [name, shapes] : options.enumerated_shapes) {
    const auto has_it = [&, &name = name](const Job& job) {
      return std::ranges::any_of(job.prepared.program.inputs, [&](const lower::Port& port) {
        return port.name == name && port.host.tensor.dynamism != HostTensor::Dynamism::Static;
      });
    };
    require(std::ranges::any_of(jobs, has_it) && !shapes.empty(),
            "{}: it has no input `{}` with a dynamic shape to enumerate", jobs[0].source->path,
            name);
  }
}

bool suits(const Source& source, const StepData& step) {
  const Model model = source_model(source.program, source.path);
  try {
    Runner(model).run(step);
  } catch (const Error&) {
    return false;
  }
  return true;
}

}  // namespace

std::vector<Source> open_sources(const std::vector<std::string>& arguments) {
  std::vector<Source> sources;
  for (const std::string& argument : arguments) {
    std::error_code ignored;
    const size_t sign =
        std::filesystem::exists(argument, ignored) ? std::string::npos : argument.find('=');
    const std::string path = sign == std::string::npos ? argument : argument.substr(sign + 1);
    const std::string unnamed = arguments.size() == 1 ? "forward" : Path(path).stem().string();
    const Model model = read_model(path);
    require(model.source != nullptr,
            "{}: it is a .{}, not a .pt2 from torch.export.save; `aneroid fix` repairs a converted "
            "model",
            path, model.format);
    sources.push_back(
        {sign == std::string::npos ? unnamed : argument.substr(0, sign), path, model.source});
  }
  return sources;
}

void distribute_inputs(std::vector<Source>& sources, const Steps& steps) {
  for (const StepData& step : steps) {
    bool is_taken = false;
    for (Source& source : sources) {
      if (sources.size() == 1 || suits(source, step)) {
        source.inputs.push_back(step);
        is_taken = true;
      }
    }
    require(is_taken, "{}: none of the programs takes these inputs", step.origin);
  }
}

bool CompileReport::is_written() const {
  return std::ranges::all_of(methods,
                             [](const MethodReport& method) { return all_hold(method.outputs); });
}

CompileReport compile(const std::vector<Source>& sources, const Path& output,
                      const CompileOptions& options) {
  const Settings settings(options);
  const bool is_package = without_trailing_slash(output).extension() == ".mlpackage";
  require(is_package || output.extension() == ".pte",
          "{}: name the output as a .pte or a .mlpackage", output.string());
  require(!sources.empty(), "no program was given");
  std::vector<Source> numbered = sources;
  for (Source& source : numbered) {
    require_separate(output, {.path = source.path});
    require(source.method == legal_name(source.method) &&
                std::ranges::count(sources, source.method, &Source::method) == 1,
            "{0}: `{1}` cannot be its method's name; give it one of its own, as in decode={0}",
            source.path, source.method);
    source.inputs =
        source.inputs.empty()
            ? Steps()
            : Runner(source_model(source.program, source.path)).by_position(source.inputs);
  }
  const StagedOutput staged(output, !is_package);
  std::vector<Job> jobs;
  std::ranges::transform(numbered, std::back_inserter(jobs), [&](const Source& source) {
    return prepare_job(source, settings, options);
  });
  require_known_shapes(jobs, options);

  CompileReport report{output.string(), options.tolerance};
  Settings building = settings;
  building.boundary.needs_bounds = !is_package;
  Model written;
  do {
    Model model = build(jobs, building, is_package, report.treatments);
    options.progress("writing");
    share_weights(model);
    written = is_package ? write_package(staged, std::move(model), settings, report.treatments)
                         : staged.write(model);
  } while (judge(written, jobs, settings, options));

  written.host = is_package ? std::nullopt : written.host;
  std::ranges::transform(jobs, std::back_inserter(report.methods), &Job::report);
  report.interface = calling_convention(written);
  report.kernels = new_kernels({}, written);
  report.check = check(written, {{options.target.device, "", options.target.units}});
  if (report.is_written()) {
    staged.commit();
  }
  return report;
}

Model compile_unchecked(const Model& source, const TargetNames& target) {
  const CompileOptions options{target};
  Settings settings(options);
  settings.boundary.needs_bounds = false;
  const Source only{.path = source.path, .program = source.source};
  std::vector<Job> jobs = {prepare_job(only, settings, options)};
  std::vector<Treatment> treatments;
  Model model = build(jobs, settings, false, treatments);
  model.format = source.format;
  return model;
}

executorch::WrittenPayload compile_payload(const std::vector<Source>& sources,
                                           const CompileOptions& options) {
  Settings settings(options);
  settings.boundary.is_partition = true;
  std::vector<Job> jobs;
  std::ranges::transform(sources, std::back_inserter(jobs), [&](const Source& source) {
    return prepare_job(source, settings, options);
  });
  std::vector<Treatment> treatments;
  Model model = build(jobs, settings, true, treatments);
  for (const Method& method : model.host->methods) {
    std::vector<int> arguments = method.inputs;
    std::ranges::copy(method.outputs, std::back_inserter(arguments));
    require(method.instructions.size() == 1 && method.instructions[0].arguments == arguments,
            "{}: it has an argument that Core ML's delegate does not take as it is", model.path);
  }
  share_weights(model);
  return executorch::write_payload(model.host->payloads.at(0), model.programs.at(0));
}

std::string compile_obstacle(const torch::ExportedProgram& program, const CompileOptions& options) {
  const Settings settings(options);
  try {
    const compiler::Prepared prepared =
        compiler::prepare(program, settings.opset, false, std::nullopt);
    const Function legal =
        compiler::legalize(prepared.program, {}, {.needs_bounds = false}).function;
    require(!legal.body.outputs.empty(), "it returns no tensor with any elements");
    check_writable({.programs = {{.functions = {legal}}}});
  } catch (const Error& error) {
    return error.what();
  }
  return "";
}

}  // namespace aneroid
