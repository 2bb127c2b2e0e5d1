// The tasks that run or write models.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include <algorithm>
#include <set>

#include "bindings/bindings.h"
#include "bindings/reports.h"
#include "compiler/assemble.h"
#include "compiler/partition.h"
#include "compiler/trial.h"
#include "formats/executorch/payload.h"
#include "formats/torch/archive.h"
#include "ir/compare.h"
#include "lower/aten_ops.h"
#include "report/task_reports.h"
#include "support/status_line.h"
#include "tasks/open.h"
#include "tasks/staged_output.h"

namespace aneroid::python {
namespace {

using NamedArrays = std::vector<std::pair<std::string, InputArray>>;

StepData step_of(const std::string& origin, const NamedArrays& arrays, bool is_positional) {
  StepData step{.origin = origin, .positional = is_positional ? arrays.size() : 0};
  for (const auto& [name, array] : arrays) {
    step.arrays.emplace_back(name, borrow_tensor(array).clone());
  }
  return step;
}

/// A tensor that keeps `array` alive, from whichever thread lets go of it last.
Tensor shared_tensor(const InputArray& array) {
  const Tensor view = borrow_tensor(array);
  return {view.dtype(), view.shape(),
          Bytes(std::make_shared<InputArray>(array), array.data(), array.nbytes())};
}

Model model_from_json(const std::string& name, std::string_view json,
                      const NamedArrays& attributes) {
  std::map<std::string, Tensor> tensors;
  for (const auto& [attribute, array] : attributes) {
    tensors[attribute] = shared_tensor(array);
  }
  return {.path = name,
          .format = "pt2",
          .source = std::make_shared<const torch::ExportedProgram>(
              with_context(name, [&] { return torch::read_program(json, tensors); }))};
}

nb::bytes to_bytes(const Content& content) {
  const Bytes bytes = content.flatten();
  return nb::bytes(bytes.view().data(), bytes.size());
}

std::vector<std::string> unjudged_sentences(const std::vector<CompiledMethod>& methods) {
  std::set<std::string> sentences;
  for (const CompiledMethod& method : methods) {
    if (!method.not_run.empty()) {
      sentences.insert(fmt::format("`{}` was not run: {}", method.name, method.not_run));
    }
    for (const Agreement& agreement : method.outputs) {
      if (!agreement.unjudged.empty()) {
        sentences.insert(fmt::format("in `{}`, output_{} {}", method.name, agreement.output,
                                     agreement.unjudged));
      }
    }
  }
  return {sentences.begin(), sentences.end()};
}

void bind_running(nb::module_& module) {
  nb::class_<StepData>(module, "Step").def("arrays", [](const StepData& step) {
    nb::dict arrays;
    for (const auto& [name, array] : step.arrays) {
      arrays[nb::cast(name)] = to_numpy(array.clone());
    }
    return arrays;
  });
  module.def("step", step_of);
  module.def("read_step", [](const Path& file) { return read_steps({file})[0]; });
  nb::class_<RunOptions>(module, "RunOptions")
      .def("__init__", [](RunOptions* self, const std::string& method, std::string_view numerics,
                          int threads, const TargetNames& target) {
        options_for(target);  // Throws for a name that is not known, though only some runs use it.
        new (self) RunOptions{method, numerics_named(numerics), threads, target};
      });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Model&, const RunOptions&>(), nb::keep_alive<1, 2>())
      .def("run", [](Runner& runner, const StepData& step) {
        const Outputs outputs = [&] {
          const ReleasedGil released;
          return runner.run(step);
        }();
        nb::list arrays;
        std::ranges::for_each(outputs,
                              [&](const Tensor& output) { arrays.append(to_numpy(output)); });
        return arrays;
      });
  bind_report<VerifyReport>(module, "VerifyReport");
  nb::class_<VerifyOptions>(module, "VerifyOptions")
      .def(nb::init<>())
      .def_rw("inputs", &VerifyOptions::inputs)
      .def_rw("expected", &VerifyOptions::expected)
      .def_rw("tolerance", &VerifyOptions::tolerance)
      .def_rw("run", &VerifyOptions::run)
      .def_rw("keeps_numerics", &VerifyOptions::keeps_numerics)
      .def_rw("has_generated_inputs", &VerifyOptions::has_generated_inputs)
      .def_rw("is_judged_by_pytorch", &VerifyOptions::is_judged_by_pytorch);
  module.def(
      "verify",
      [](const Model& model, const Model* reference, VerifyOptions options) {
        options.reference = reference;
        return verify(model, options);
      },
      nb::arg(), nb::arg().none(), nb::arg(), WithoutGil());
  module.def(
      "verify_inputs",
      [](const Model& model, const Model& reference, VerifyOptions options) {
        options.reference = &reference;
        return verify_inputs(model, options);
      },
      WithoutGil());
}

void bind_rewriting(nb::module_& module) {
  module.def("first_difference", first_difference, WithoutGil());
  module.def(
      "write_afresh",
      [](Model model, const Path& path) {
        std::ranges::for_each(function_sites(model),
                              [&](const FunctionSite& site) { edit_function(model, site); });
        const StagedOutput staged(path, model.host.has_value());
        staged.write(model);
        staged.commit();
      },
      WithoutGil());
  bind_report<FixReport>(module, "FixReport").def("html", [](const FixReport& report) {
    return to_html(report);
  });
  nb::class_<FixOptions>(module, "FixOptions")
      .def(nb::init<>())
      .def_rw("target", &FixOptions::target)
      .def_rw("inputs", &FixOptions::inputs)
      .def_rw("method", &FixOptions::method)
      .def_rw("allow", &FixOptions::allow)
      .def_rw("only", &FixOptions::only)
      .def_rw("weights", &FixOptions::weights)
      .def_rw("bits", &FixOptions::bits)
      .def_rw("tolerance", &FixOptions::tolerance);
  module.def(
      "fix",
      [](const Model& model, const Path& output, FixOptions options) {
        StatusLine status;
        options.progress = status.progress();
        return fix(model, output, options);
      },
      WithoutGil());
  bind_report<ReduceReport>(module, "ReduceReport");
  module.def(
      "reduce",
      [](const Model& model, const Path& output, const std::vector<std::string>& command,
         double timeout, bool replaces_weights) {
        return reduce(model, output, {command, timeout, replaces_weights});
      },
      WithoutGil());
}

void bind_compiling(nb::module_& module) {
  module.def("program_from_json", model_from_json);
  module.def(
      "read_program",
      [](const Path& path) {
        const Source source = open_sources({"forward=" + path.string()})[0];
        return Model{.path = source.path, .format = "pt2", .source = source.program};
      },
      WithoutGil());
  module.def(
      "source_model",
      [](const Model& program) { return compiler::source_model(program.source, program.path); },
      WithoutGil());
  module.def("lowered_ops", lower::aten_op_names);
  nb::class_<Source>(module, "Source")
      .def("__init__",
           [](Source* self, const std::string& method, const Model& program, const Steps& inputs) {
             new (self) Source{method, program.path, program.source, inputs};
           })
      .def_rw("inputs", &Source::inputs)
      .def_rw("has_generated_inputs", &Source::has_generated_inputs)
      .def("expect", [](Source& source, const Steps& steps) {
        for (const StepData& step : steps) {
          std::ranges::transform(step.arrays, std::back_inserter(source.expected.emplace_back()),
                                 [](const auto& array) { return array.second; });
        }
      });
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("target", &CompileOptions::target)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("weights", &CompileOptions::weights)
      .def_rw("bits", &CompileOptions::bits)
      .def_rw("layers", &CompileOptions::layers)
      .def_rw("enumerated_shapes", &CompileOptions::enumerated_shapes)
      .def_rw("tolerance", &CompileOptions::tolerance)
      .def_rw("shows_passes", &CompileOptions::shows_passes)
      .def_rw("skips_run", &CompileOptions::skips_run);
  module.def("generated_inputs", compiler::generated_inputs, WithoutGil());
  bind_report<CompileReport>(module, "CompileReport").def("html", [](const CompileReport& report) {
    return to_html(report);
  });
  module.def(
      "compile",
      [](const std::vector<Source>& sources, const Path& output, CompileOptions options) {
        StatusLine status;
        options.progress = status.progress();
        return compile(sources, output, options);
      },
      WithoutGil());
  module.def(
      "compile_obstacle",
      [](const Model& program, const CompileOptions& options) {
        return compiler::compile_obstacle(*program.source, options);
      },
      WithoutGil());
  module.def("compile_payload", [](const std::vector<Source>& sources,
                                   const CompileOptions& options) {
    const auto [payload, methods] = compiler::compile_partition(sources, options);
    return std::tuple{to_bytes(payload.content), payload.shared_key, unjudged_sentences(methods)};
  });
  module.def("payload_reference", [](const std::string& key, const std::string& function) {
    return to_bytes(executorch::write_reference({key, function}));
  });
}

}  // namespace

void bind_model_tasks(nb::module_& module) {
  bind_running(module);
  bind_rewriting(module);
  bind_compiling(module);
}

}  // namespace aneroid::python
