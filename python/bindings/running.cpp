// The tasks that run or rewrite models.
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include <algorithm>

#include "bindings/bindings.h"
#include "bindings/reports.h"
#include "ir/compare.h"
#include "report/task_reports.h"
#include "support/status_line.h"
#include "tasks/open.h"
#include "tasks/staged_output.h"

namespace aneroid::python {
namespace {

StepData step_of(const std::string& origin, const NamedArrays& arrays, bool is_positional) {
  StepData step{.origin = origin, .positional = is_positional ? arrays.size() : 0};
  for (const auto& [name, array] : arrays) {
    step.arrays.emplace_back(name, borrow_tensor(array).clone());
  }
  return step;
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
  module.def("read_steps", [](const Path& file) { return read_steps({file}); });
  module.def("as_module_takes", as_module_takes, WithoutGil());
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

}  // namespace

void bind_model_tasks(nb::module_& module) {
  bind_running(module);
  bind_rewriting(module);
}

}  // namespace aneroid::python
