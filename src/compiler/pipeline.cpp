// The compiler's passes, in order. Each is in the file of its name under passes/.
#include "compiler/pipeline.h"

#include <algorithm>
#include <utility>

#include "compiler/assemble.h"
#include "compiler/listing.h"
#include "compiler/sharing.h"
#include "compiler/stepping.h"
#include "formats/write.h"
#include "host/observe.h"
#include "passes/rescale_streams.h"
#include "rewrite/names.h"
#include "support/text.h"

namespace aneroid::compiler {
namespace {

Job prepare_one(const Source& source, const Settings& settings,
                const std::set<std::string>& written_buffers) {
  // From here on there is one IR, with MIL's ops.
  Job job{&source, lower::lower_program(*source.program, settings.opset, written_buffers)};
  job.report.name = source.method;
  job.report.whose_inputs = source.whose_inputs;
  Function& function = job.program.function;
  const auto show = [&](std::string_view pass) { show_pass(settings.options, pass, function); };
  show("lower");

  // A batch norm that is part of the layer before it costs nothing, and is not rounded apart.
  passes::fuse_channels(function);
  show("fuse_channels");

  if (settings.is_half) {
    // The Neural Engine mishandles minus infinity in a softmax.
    passes::soften_masks(function);
    show("soften_masks");

    // The squares in a norm overflow fp16 once a value passes 256.
    passes::rescale_squares(function);
    show("rescale_squares");
  }

  // A reshape to a computed shape takes a model with flexible inputs off the Neural Engine.
  passes::fix_reshapes(function);
  show("fix_reshapes");
  // Core ML limits the rank of every tensor, and PyTorch does not.
  passes::fold_ranks(function);
  number_ops(function);
  show("fold_ranks");
  return job;
}

NamedProgram legal_method(Job& job, const Settings& settings, bool is_alone) {
  // Several methods would each get a state of their own, which is reported to fail on a phone.
  passes::BoundaryOptions boundary = settings.boundary;
  // Core AI's writer makes its own states, which have none of the limits of Core ML's.
  boundary.allows_state =
      (is_alone || boundary.is_partition) && settings.product != Product::CoreAi;
  // An app has its own names and types for the inputs and outputs.
  lower::LoweredProgram named = job.program;
  settings.dressing.describe_ports(named, boundary);
  // The Neural Engine computes in fp16, but some ops would overflow there or lose an integer.
  const passes::PrecisionPlan plan =
      settings.is_half && !job.report.is_all_wide
          ? passes::PrecisionPlan(named, job.ranges ? &*job.ranges : nullptr, job.exact_results)
          : passes::PrecisionPlan();
  // Core ML has no int64, few ops on booleans, and its own forms for inputs and state.
  lower::LoweredProgram legal = passes::legalize(named, plan, boundary);
  settings.dressing.scale_images(legal);
  show_pass(settings.options, "legalize", legal.function);

  describe_choices(job.report, named.function, plan, legal);
  return {job.source->method, std::move(legal), job.source->stepping};
}

/// Applies the repairs that keep the results. A model that will lose its host gets none that need
/// one, and is cut only once that is gone, since it then becomes a pipeline.
void repair(Built& built, const Settings& settings) {
  const auto is_wanted = [&](const Rule&, const Repair& repair) {
    const bool is_cut = repair.stage == Repair::Stage::Cut;
    const bool lacks_host = settings.is_self_contained() && (repair.moves_boundary || is_cut);
    const bool undoes_choice =
        !settings.compression.is_empty() && repair.stage == Repair::Stage::Weights;
    // `keep_on_engine` does that stage's work, whether or not a rule asks for it.
    const bool is_left = repair.stage == Repair::Stage::Order;
    return !built.model.host ? is_cut && settings.product != Product::CoreAi
                             : !lacks_host && !undoes_choice && !is_left;
  };
  for (RepairAttempt& attempt : apply_repairs(built.model, {settings.target, is_wanted}, false)) {
    const auto is_same = [&](const RepairAttempt& other) {
      return other.repair == attempt.repair && other.function == attempt.function;
    };
    if (attempt.is_applied || (attempt.repair->purpose != Repair::Purpose::Speed &&
                               std::ranges::none_of(built.repairs, is_same))) {
      built.repairs.push_back(std::move(attempt));
    }
  }
}

std::vector<KeptBuffer> buffers_of(const std::vector<NamedProgram>& methods) {
  std::vector<KeptBuffer> buffers;
  for (const NamedProgram& method : methods) {
    const Function& function = method.program.function;
    const auto name_at = [&](const std::vector<ValueId>& ids, int place) {
      return place < 0 ? "" : function[ids.at(place)].name;
    };
    for (const lower::Port& port : method.program.buffers) {
      buffers.push_back({legal_name(port.name), methods.size() > 1 ? method.name : "main",
                         name_at(function.inputs, port.input),
                         name_at(function.body.outputs, port.output), port.initial.value()});
    }
  }
  return buffers;
}

Built join(std::vector<NamedProgram> methods, std::span<const Job> jobs, const Settings& settings) {
  // An app calls methods. Fewer runtimes load a multifunction model, so it has to save something.
  std::vector<const torch::ExportedProgram*> programs;
  std::ranges::transform(jobs, std::back_inserter(programs),
                         [](const Job& job) { return job.source->program.get(); });
  const bool may_join = settings.is_self_contained() || share_a_weight(programs);
  const std::string units(name_of(settings.target.units.value_or(ComputeUnits::CpuAndNe)));
  Built built{.buffers = buffers_of(methods)};
  built.model = assemble_pte(std::move(methods), units, may_join);
  built.model.path = jobs[0].source->path;
  for (const auto& [name, results] : settings.options.constant_methods) {
    add_constant_method(*built.model.host, name, results);
  }

  // What `check` would find, and `fix` could cure, is better never written.
  repair(built, settings);
  // Work on positions, masks and caches interrupts the Neural Engine, if too briefly to warn of.
  for (const FunctionSite& site : function_sites(built.model)) {
    const Target target = target_for(built.model, site, settings.target);
    if (auto speedup = passes::keep_on_engine(edit_function(built.model, site), target)) {
      built.speedups.push_back(std::move(*speedup));
    }
  }
  if (!built.speedups.empty()) {
    repair(built, settings);  // The new ops may have faults of their own.
  }
  show_pass(settings.options, "repair", built.model);
  if (!settings.boundary.is_package) {
    settings.dressing.finish(built.model);
  }

  // Methods of one module would otherwise store its weights once each. A forecast reads none.
  if (settings.product != Product::Forecast) {
    passes::share_weights(built.model);
  }
  check_writable(built.model);
  check_compiled(built.model);
  return built;
}

}  // namespace

std::vector<Job> prepare(const std::vector<Source>& sources, const Settings& settings) {
  // A buffer that one method writes is no constant in another.
  std::set<std::string> written;
  for (const Source& source : sources) {
    if (std::ranges::count(sources, Source::Role::Method, &Source::role) > 1 &&
        !settings.boundary.is_partition) {
      written.merge(with_context(source.path, [&] { return written_buffers(*source.program); }));
    }
  }
  std::vector<Job> jobs;
  for (const Source& source : sources) {
    settings.options.progress(fmt::format("lowering {}", source.path));
    jobs.push_back(
        with_context(source.path, [&] { return prepare_one(source, settings, written); }));
  }
  std::vector<const lower::LoweredProgram*> programs;
  std::ranges::transform(jobs, std::back_inserter(programs),
                         [](const Job& job) { return &job.program; });
  with_context(sources[0].path, [&] { settings.dressing.require_known_names(programs); });
  return jobs;
}

std::vector<Job> with_role(std::vector<Job> jobs, Source::Role role) {
  std::erase_if(jobs, [&](const Job& job) { return job.source->role != role; });
  return jobs;
}

Model prepared_model(const Job& job) {
  Model model = assemble_source({{"forward", job.program, job.source->stepping}});
  model.path = job.source->path;
  return model;
}

void fit_to_ranges(Job& job, const Steps& steps, const Settings& settings) {
  job.ranges = observe_ranges(prepared_model(job), steps, {})["main"];

  // A stream that would overflow stays on the Neural Engine if it is scaled down.
  job.report.rescaled_ops = passes::rescale_streams(job.program.function, *job.ranges);
  show_pass(settings.options, "rescale_streams", job.program.function);

  if (job.report.rescaled_ops > 0) {
    number_ops(job.program.function);
    job.ranges = observe_ranges(prepared_model(job), steps, {})["main"];
  }
}

Built build(std::span<Job> jobs, const Settings& settings) {
  std::vector<NamedProgram> methods;
  std::ranges::transform(jobs, std::back_inserter(methods), [&](Job& job) {
    return with_context(job.source->path,
                        [&] { return legal_method(job, settings, jobs.size() == 1); });
  });
  return with_context(jobs[0].source->path,
                      [&] { return join(std::move(methods), jobs, settings); });
}

std::optional<Host> make_package(Built& built, const Settings& settings) {
  Model& model = built.model;
  require(!model.programs.empty(), "{}: it returns no tensor with any elements", model.path);
  require(model.programs.size() == 1, "{}: several functions in one package need iOS 18",
          model.path);
  std::optional<Host> host = std::exchange(model.host, std::nullopt);
  model.format = "mlpackage";
  with_context(model.path, [&] { settings.dressing.finish(model); });
  if (settings.product == Product::CoreAi) {
    // A .aimodel has no method that only returns a constant.
    for (const auto& [name, results] : settings.options.constant_methods) {
      if (const auto* numbers = std::get_if<std::vector<int64_t>>(&results)) {
        model.programs[0].metadata[name.substr(name.starts_with("get_") ? 4 : 0)] =
            aneroid::join(*numbers, ",");
      }
    }
  }
  repair(built, settings);
  return host;
}

}  // namespace aneroid::compiler
