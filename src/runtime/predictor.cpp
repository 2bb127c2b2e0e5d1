#include "runtime/predictor.h"

#include <algorithm>

#include "ops/view.h"
#include "support/text.h"

namespace aneroid {
namespace {

Shape image_shape(const Feature& feature, const Shape& plane) {
  const bool is_color =
      feature.color == Feature::Color::Rgb || feature.color == Feature::Color::Bgr;
  Shape shape = {1, is_color ? 3 : 1};
  shape.insert(shape.end(), plane.begin(), plane.end());
  return shape;
}

void check_shape(const Feature& feature, const Shape& shape) {
  if (feature.kind == Feature::Kind::Image) {
    const Shape plane = shape.size() == 4 ? Shape{shape[2], shape[3]} : Shape{};
    if (plane.empty() || shape != image_shape(feature, plane) || !feature.accepts(plane)) {
      fail("the input `{}` is an image of {} and height and width {}, but has the shape {}",
           feature.name, counted(image_shape(feature, {})[1], "channel"), feature.allowed_shapes(),
           to_string(shape));
    }
  } else if (!feature.accepts(shape) && !(shape.empty() && feature.accepts({1}))) {
    fail("the input `{}` has the shape {}, but the model takes {}", feature.name, to_string(shape),
         feature.allowed_shapes());
  }
}

/// Core ML converts between dtypes. Where that would change an integer's value, it is a mistake.
void check_values(const Value& input, const Tensor& given) {
  const DType dtype = input.type.dtype;
  if (!is_integer(dtype) || given.dtype() == dtype || given.dtype() == DType::String) {
    return;
  }
  const std::vector<double> before = given.to_reals();
  const std::vector<double> after = given.as(dtype).to_reals();
  if (const auto changed = std::ranges::mismatch(before, after).in1; changed != before.end()) {
    fail("the input `{}` is {}, but was given {} with the value {}", input.name, name_of(dtype),
         name_of(given.dtype()), *changed);
  }
}

Tensor input_for(const Feature* feature, const Value& input, const NamedValues& values) {
  const auto given = values.find(input.name);
  if (given == values.end()) {
    require(feature != nullptr && feature->is_optional, "the input `{}` is missing", input.name);
    return ops::broadcast_to(real_scalar(input.type.dtype, feature->default_value), feature->shape);
  }
  const auto* tensor = std::get_if<Tensor>(&given->second);
  require(tensor != nullptr, "the input `{}` must be an array", input.name);
  if (feature != nullptr) {
    check_shape(*feature, tensor->shape());
  }
  check_values(input, *tensor);
  return *tensor;
}

/// Core ML takes the enumerated shapes of several inputs only from one position in their lists
/// (apple/coremltools#2271).
void check_pairing(const Signature& signature, const NamedValues& values) {
  const Feature* first = nullptr;
  std::vector<bool> is_possible;
  for (const Feature& feature : signature.inputs) {
    const auto given = feature.enumerated.size() > 1 && feature.kind == Feature::Kind::Array
                           ? values.find(feature.name)
                           : values.end();
    if (given == values.end()) {
      continue;
    }
    const Shape& shape = std::get<Tensor>(given->second).shape();
    first = first != nullptr ? first : &feature;
    is_possible.resize(first->enumerated.size(), true);
    for (size_t at = 0; at < is_possible.size(); ++at) {
      is_possible[at] =
          is_possible[at] && at < feature.enumerated.size() && feature.enumerated[at] == shape;
    }
    require(
        std::ranges::count(is_possible, true) > 0,
        "the shape {} of `{}` does not go with that of `{}`; Core ML pairs enumerated shapes by "
        "their position in each input's list",
        to_string(shape), feature.name, first->name);
  }
}

}  // namespace

Predictor::Predictor(const Program& program, std::string_view function,
                     const SessionOptions& options) {
  SessionOptions shared = options;
  if (!shared.pool) {
    shared.pool = std::make_shared<ThreadPool>(options.threads);
  }
  add_stages(program, function, shared);
  signature_ = program.is_ml_program() ? &stages_.front().function->signature : &program.signature;
  inputs_ = FeatureIndex(signature_->inputs);
}

void Predictor::add_stages(const Program& program, std::string_view function,
                           const SessionOptions& options) {
  require(program.missing_weights.empty(), "{}", program.missing_weights);
  if (program.is_ml_program()) {
    const Function& chosen = program.function(function);
    stages_.push_back({&chosen, Session(chosen, options), FeatureIndex(chosen.signature.inputs)});
    return;
  }
  require(!program.stages.empty(), "a Core ML {} cannot be run: only ML Programs can",
          program.kind);
  require(function.empty() || function == "main", "there is no function `{}` in a pipeline",
          function);
  for (const Program& stage : program.stages) {
    add_stages(stage, {}, options);
  }
}

NamedValues Predictor::predict(const NamedValues& inputs) {
  for (const auto& [name, value] : inputs) {
    if (input(name) == nullptr) {
      fail("there is no input `{}`; the model takes {}", name,
           signature_->inputs.empty()
               ? "none"
               : join(signature_->inputs, ", ", [](const Feature& taken) { return taken.name; }));
    }
  }
  NamedValues values = inputs;
  for (Stage& stage : stages_) {
    const Function& function = *stage.function;
    std::vector<Tensor> arguments;
    for (const ValueId id : function.inputs) {
      if (function[id].type.kind != Type::Kind::State) {
        arguments.push_back(input_for(stage.inputs.find(function[id].name), function[id], values));
      }
    }
    check_pairing(function.signature, values);
    Results results = stage.session.run(std::move(arguments));
    for (size_t i = 0; i < results.size(); ++i) {
      values.insert_or_assign(function[function.body.outputs[i]].name, std::move(results[i]));
    }
  }
  NamedValues outputs;
  for (const Feature& output : signature_->outputs) {
    require(values.contains(output.name), "nothing computes the output `{}`", output.name);
    outputs.insert_or_assign(output.name, values.at(output.name));
  }
  return outputs;
}

void Predictor::reset_state() {
  for (Stage& stage : stages_) {
    stage.session.reset_state();
  }
}

/// The first stage if none has the state, so that it gives the error.
size_t Predictor::stage_with_state(std::string_view name) const {
  const auto found = std::ranges::find_if(stages_, [&](const Stage& stage) {
    return find_feature(stage.function->signature.states, name) != nullptr;
  });
  return found == stages_.end() ? 0 : found - stages_.begin();
}

Tensor Predictor::read_state(std::string_view name) const {
  return stages_[stage_with_state(name)].session.read_state(name);
}

void Predictor::write_state(std::string_view name, const Tensor& value) {
  stages_[stage_with_state(name)].session.write_state(name, value);
}

void Predictor::swap_states(States& other) {
  other.resize(stages_.size());
  for (size_t i = 0; i < stages_.size(); ++i) {
    stages_[i].session.swap_states(other[i]);
  }
}

}  // namespace aneroid
