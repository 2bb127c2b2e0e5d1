// The compiler, and what it is given.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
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
#include "lower/aten_ops.h"
#include "report/task_reports.h"
#include "support/status_line.h"
#include "tasks/labels.h"

namespace aneroid::python {
namespace {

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

/// A status line that Python can end at a time of its choosing.
struct Status {
  std::optional<StatusLine> line{std::in_place};
};

void bind_status(nb::module_& module) {
  nb::class_<Status>(module, "Status")
      .def(nb::init<>())
      .def("show", [](Status& status,
                      std::string_view activity) { status.line.value().progress()(activity); })
      .def("close", [](Status& status) { status.line.reset(); });
}

void bind_sources(nb::module_& module) {
  nb::enum_<Source::Role>(module, "Role")
      .value("METHOD", Source::Role::Method)
      .value("CALIBRATION", Source::Role::Calibration)
      .value("ALTERNATIVE", Source::Role::Alternative);
  nb::class_<Stepping::Cache>(module, "Cache").def(nb::init<int, int, int>());
  nb::class_<Stepping>(module, "Stepping")
      .def(nb::init<std::vector<Stepping::Cache>, bool, int64_t>());
  nb::class_<Source>(module, "Source")
      .def("__init__",
           [](Source* self, const std::string& method, const Model& program, const Steps& inputs) {
             new (self) Source{method, program.path, program.source, inputs};
           })
      .def_rw("inputs", &Source::inputs)
      .def_rw("has_generated_inputs", &Source::has_generated_inputs)
      .def_rw("whose_inputs", &Source::whose_inputs)
      .def_rw("role", &Source::role)
      .def_rw("stepping", &Source::stepping)
      .def("expect", [](Source& source, const Steps& steps) {
        for (const StepData& step : steps) {
          std::ranges::transform(step.arrays, std::back_inserter(source.expected.emplace_back()),
                                 [](const auto& array) { return array.second; });
        }
      });
}

void bind_interface(nb::module_& module) {
  using Reals = std::vector<double>;
  nb::class_<ImagePort>(module, "ImagePort")
      .def(nb::init<std::string, Reals, Reals, Reals, Reals>());
  nb::class_<AppInterface>(module, "AppInterface")
      .def(nb::init<>())
      .def_rw("names", &AppInterface::names)
      .def_rw("images", &AppInterface::images)
      .def_rw("labels", &AppInterface::labels)
      .def_rw("is_half", &AppInterface::is_half)
      .def_rw("descriptions", &AppInterface::descriptions)
      .def_rw("metadata", &AppInterface::metadata);
  module.def("read_labels", read_labels);
}

void bind_compile_options(nb::module_& module) {
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<>())
      .def_rw("target", &CompileOptions::target)
      .def_rw("precision", &CompileOptions::precision)
      .def_rw("weights", &CompileOptions::weights)
      .def_rw("bits", &CompileOptions::bits)
      .def_rw("layers", &CompileOptions::layers)
      .def_rw("enumerated_shapes", &CompileOptions::enumerated_shapes)
      .def_rw("constant_methods", &CompileOptions::constant_methods)
      .def_rw("interface", &CompileOptions::interface)
      .def_rw("tolerance", &CompileOptions::tolerance)
      .def_rw("shows_passes", &CompileOptions::shows_passes)
      .def_rw("skips_run", &CompileOptions::skips_run);
}

}  // namespace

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
  module.def("has_lowering",
             [](const std::string& op) { return lower::find_aten_op(op).op != nullptr; });
  bind_status(module);
  bind_sources(module);
  bind_interface(module);
  bind_compile_options(module);
  module.def("module_inputs", compiler::module_inputs, WithoutGil());
  module.def("require_compilable", require_compilable);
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

}  // namespace aneroid::python
