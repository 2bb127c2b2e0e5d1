#include "runtime/predictor.h"

#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <mutex>

#include "ane/target.h"
#include "bindings/bindings.h"
#include "bindings/without_gil.h"
#include "formats/read.h"

namespace aneroid::python {
namespace {

const Program& only_program(const Model& model) {
  require(!model.host && model.programs.size() == 1, "it is a .{} file, not a Core ML model",
          model.format);
  return model.programs.front();
}

struct State {
  /// The predictor that it belongs to.
  const void* owner = nullptr;
  Predictor::States values;
};

/// A model with its predictor. Calls release the GIL, and take turns.
class OpenPredictor {
 public:
  OpenPredictor(const Path& path, const std::string& function, const SessionOptions& options)
      : model_(read_model(path)), predictor_(with_context(model_.path, [&] {
          return Predictor(only_program(model_), function, options);
        })) {}

  const Signature& signature() const { return predictor_.signature(); }

  void require_unchanged() const { model_.files.require_unchanged(); }

  /// Calls `work` on the predictor while that holds `state`.
  template <typename Work>
  auto with_state(State& state, Work work) {
    require(state.owner == this, "the state was made by another model");
    const ReleasedGil released;
    const std::lock_guard lock(mutex_);
    model_.files.require_unchanged();
    const Swapped swapped(predictor_, state.values);
    return work(predictor_);
  }

 private:
  class Swapped {
   public:
    Swapped(Predictor& predictor, Predictor::States& states)
        : predictor_(predictor), states_(states) {
      predictor_.swap_states(states_);
    }
    ~Swapped() { predictor_.swap_states(states_); }

   private:
    Predictor& predictor_;
    Predictor::States& states_;
  };

  Model model_;
  Predictor predictor_;
  std::mutex mutex_;
};

nb::object labels_of(const Tensor& keys) {
  return keys.dtype() == DType::String ? nb::cast(keys.strings()) : nb::cast(keys.to_ints());
}

nb::object to_python(const Datum& value) {
  if (const auto* dictionary = std::get_if<Dictionary>(&value)) {
    const nb::object labels = labels_of(dictionary->keys);
    nb::dict result;
    size_t next = 0;
    for (const double probability : dictionary->values.to_reals()) {
      result[labels[next++]] = probability;
    }
    return result;
  }
  const auto* tensor = std::get_if<Tensor>(&value);
  require(tensor != nullptr, "a list cannot be an output");
  return tensor->dtype() == DType::String ? labels_of(*tensor) : to_numpy(*tensor);
}

nb::dict predict(OpenPredictor& self, const std::map<std::string, InputArray>& arrays,
                 State& state) {
  NamedValues inputs;
  for (const auto& [name, array] : arrays) {
    inputs[name] = with_context(fmt::format("the input `{}`", name),
                                [&, &array = array] { return borrow_tensor(array); });
  }
  nb::dict outputs;
  for (const auto& [name, value] :
       self.with_state(state, [&](Predictor& predictor) { return predictor.predict(inputs); })) {
    outputs[nb::cast(name)] = to_python(value);
  }
  self.require_unchanged();
  return outputs;
}

const char* kind_of(const Feature& feature) {
  if (feature.kind == Feature::Kind::Image) {
    constexpr std::array kColors = {"gray", "gray", "gray_half", "rgb", "bgr"};
    return kColors[static_cast<size_t>(feature.color)];
  }
  const bool is_scalar = feature.kind == Feature::Kind::Int64 ||
                         feature.kind == Feature::Kind::Double ||
                         feature.kind == Feature::Kind::String;
  return is_scalar ? "scalar" : (feature.kind == Feature::Kind::Array ? "array" : "other");
}

void bind_feature(nb::module_& module) {
  nb::class_<Feature>(module, "Feature")
      .def_ro("name", &Feature::name)
      .def_prop_ro("kind", kind_of)
      .def_prop_ro("dtype",
                   [](const Feature& feature) { return std::string(name_of(feature.dtype)); });
}

}  // namespace

void bind_predictor(nb::module_& module) {
  bind_feature(module);
  const nb::class_<State> state_class(module, "State");
  nb::class_<OpenPredictor>(module, "Predictor")
      .def("__init__",
           [](OpenPredictor* self, const Path& path, const std::string& function,
              const std::string& numerics, const std::string& device, int threads) {
             const ReleasedGil released;
             new (self) OpenPredictor(path, function,
                                      {.numerics = numerics_named(numerics),
                                       .threads = threads,
                                       .quirks = {std::string(chip_named(device).name)}});
           })
      .def("inputs", [](const OpenPredictor& self) { return self.signature().inputs; })
      .def("outputs", [](const OpenPredictor& self) { return self.signature().outputs; })
      .def("states", [](const OpenPredictor& self) { return self.signature().states; })
      .def(
          "make_state", [](const OpenPredictor& self) { return State{&self}; },
          nb::keep_alive<0, 1>())
      .def("predict", predict)
      .def("read_state",
           [](OpenPredictor& self, State& state, const std::string& name) {
             return to_numpy(self.with_state(
                 state, [&](const Predictor& predictor) { return predictor.read_state(name); }));
           })
      .def("write_state",
           [](OpenPredictor& self, State& state, const std::string& name, const InputArray& value) {
             self.with_state(state, [&](Predictor& predictor) {
               predictor.write_state(name, borrow_tensor(value));
             });
           });
}

}  // namespace aneroid::python
