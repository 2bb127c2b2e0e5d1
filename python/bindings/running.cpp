// The tasks that run or write models.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "bindings/reports.h"
#include "formats/executorch/payload.h"
#include "formats/torch/archive.h"
#include "formats/write.h"
#include "ir/compare.h"
#include "lower/aten_ops.h"
#include "report/task_reports.h"
#include "tasks/open.h"
#include "tasks/samples.h"

namespace aneroid::python {
namespace {

using NamedArrays = std::vector<std::pair<std::string, InputArray>>;

StepData step_of(const std::string& origin, const NamedArrays& arrays) {
  StepData step{origin};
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

void bind_running(nb::module_& module) {
  const nb::class_<StepData> step_class(module, "Step");
  module.def("step", step_of);
  module.def("read_step", [](const Path& file) { return read_steps({file})[0]; });
  nb::class_<RunOptions>(module, "RunOptions")
      .def("__init__", [](RunOptions* self, const std::string& method, std::string_view numerics,
                          int threads, const TargetNames& target) {
        new (self) RunOptions{method, numerics_named(numerics), threads, target};
      });
  nb::class_<Runner>(module, "Runner")
      .def(nb::init<const Model&, const RunOptions&>(), nb::keep_alive<1, 2>())
      .def("run", [](Runner& runner, const StepData& step) {
        const Outputs outputs = [&] {
          const nb::gil_scoped_release release;
          return runner.run(step);
        }();
        nb::list arrays;
        std::ranges::for_each(outputs,
                              [&](const Tensor& output) { arrays.append(to_numpy(output)); });
        return arrays;
      });
  bind_report<VerifyReport>(module, "VerifyReport");
  module.def(
      "verify",
      [](const Model& model, const Steps& inputs, const Steps& expected, const Model* reference,
         double tolerance, const RunOptions& run) {
        return verify(model, {inputs, expected, reference, tolerance, run});
      },
      nb::arg(), nb::arg(), nb::arg(), nb::arg().none(), nb::arg(), nb::arg(), WithoutGil());
  module.def("generate_inputs", [](const Model& model) {
    nb::list steps;
    for (const StepData& step : generate_inputs(model, Runner(model).inputs())) {
      nb::list arrays;
      std::ranges::for_each(step.arrays,
                            [&](const auto& array) { arrays.append(to_numpy(array.second)); });
      steps.append(arrays);
    }
    return steps;
  });
}

void bind_rewriting(nb::module_& module) {
  module.def("first_difference", first_difference, WithoutGil());
  module.def(
      "write_afresh",
      [](Model model, const Path& path) {
        std::ranges::for_each(function_sites(model),
                              [&](const FunctionSite& site) { edit_function(model, site); });
        write_model(model, path);
      },
      WithoutGil());
  bind_report<FixReport>(module, "FixReport").def("html", [](const FixReport& report) {
    return to_html(report);
  });
  module.def(
      "fix",
      [](const Model& model, const Path& output, const TargetNames& target, const Steps& inputs,
         const std::string& method, const std::vector<std::string>& allow,
         const std::vector<std::string>& only, const std::string& weights, double tolerance) {
        return fix(model, output, {target, inputs, method, allow, only, weights, tolerance});
      },
      WithoutGil());
  bind_report<ReduceReport>(module, "ReduceReport");
  module.def(
      "reduce",
      [](const Model& model, const Path& output, const std::vector<std::string>& command,
         double timeout, bool replaces_weights) {
        bool is_interrupted = false;
        const auto should_stop = [&] {
          const nb::gil_scoped_acquire acquire;
          is_interrupted = is_interrupted || PyErr_CheckSignals() != 0;
          PyErr_Clear();
          return is_interrupted;
        };
        return reduce(model, output, {command, timeout, replaces_weights, should_stop});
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
      [](const Model& program) { return source_model(program.source, program.path); },
      WithoutGil());
  module.def("lowered_ops", lower::aten_op_names);
  nb::class_<Source>(module, "Source")
      .def("__init__",
           [](Source* self, const std::string& method, const Model& program, const Steps& inputs) {
             new (self) Source{method, program.path, program.source, inputs};
           });
  nb::class_<CompileOptions>(module, "CompileOptions")
      .def(nb::init<TargetNames, std::string, std::string,
                    std::map<std::string, std::vector<Shape>>, double>());
  bind_report<CompileReport>(module, "CompileReport");
  module.def("compile", compile, WithoutGil());
  module.def(
      "compile_obstacle",
      [](const Model& program, const CompileOptions& options) {
        return compile_obstacle(*program.source, options);
      },
      WithoutGil());
  module.def("compile_payload",
             [](const std::vector<Source>& sources, const CompileOptions& options) {
               const executorch::WrittenPayload payload = compile_payload(sources, options);
               return std::pair{to_bytes(payload.content), payload.shared_key};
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
