#include "compiler/as_module.h"

#include <algorithm>

#include "compiler/assemble.h"
#include "host/editor.h"
#include "host/photos.h"
#include "passes/classifier.h"
#include "rewrite/names.h"

namespace aneroid::compiler {
namespace {

void make_array(Feature& feature, const Type& type) {
  const auto whole = [&](const Shape& plane) {
    return Shape{1, type.shape.at(1), plane.at(0), plane.at(1)};
  };
  feature.kind = Feature::Kind::Array;
  feature.color = Feature::Color::None;
  feature.dtype = type.dtype;
  feature.shape = whole(feature.shape);
  std::ranges::transform(feature.enumerated, feature.enumerated.begin(), whole);
  if (!feature.ranges.empty()) {
    feature.ranges.insert(feature.ranges.begin(), {{1, 1}, {type.shape[1], type.shape[1]}});
  }
}

/// The value among `indices` that is bound to `name`, or -1.
int bound_to(const std::vector<std::string>& names, const std::vector<int>& indices,
             const std::string& name) {
  const auto found = std::ranges::find(names, name);
  return found == names.end() ? -1 : indices.at(found - names.begin());
}

void keep_buffers_of(Host& host, int index, const Method& source) {
  MethodEditor editor(host, index);
  Method& method = editor.method();
  const Binding& binding = host.payloads[0].binding(method.name);
  const Method before = method;
  for (const HostValue& value : source.values) {
    const HostTensor& kept = value.tensor;
    const std::string name = kept.extra ? legal_name(kept.extra->name.value_or("")) : "";
    const int input = bound_to(binding.inputs, before.inputs, name);
    if (!value.is_tensor() || !kept.data || input < 0) {
      continue;
    }
    const Type type = editor.tensor(input).type();
    const int buffer = editor.add_buffer(
        Tensor(kept.dtype(), kept.shape, *kept.data).as(type.dtype).reshaped(type.shape), name);
    std::ranges::replace(method.instructions[0].arguments, input, buffer);
    std::erase(method.inputs, input);
    if (const int output = bound_to(binding.outputs, before.outputs, name + "_updated");
        output >= 0) {
      method.instructions.push_back(editor.copy(output, buffer));
      std::erase(method.outputs, output);
    }
  }
  // Core ML has floats for booleans and [1] for scalars, and the host converts them.
  for (const auto& [own, theirs] :
       {std::pair{&method.inputs, source.inputs}, {&method.outputs, source.user_outputs()}}) {
    std::vector<HostTensor> tensors;
    for (const int i : theirs) {
      tensors.insert(tensors.end(), source.values[i].is_tensor() ? 1 : 0, source.values[i].tensor);
    }
    for (size_t i = 0; i < own->size() && own->size() == tensors.size(); ++i) {
      HostTensor& tensor = method.values[(*own)[i]].tensor;
      tensor.scalar_type =
          tensors[i].dtype() == DType::Bool ? tensors[i].scalar_type : tensor.scalar_type;
      if (tensors[i].shape.empty()) {
        tensor.shape.clear();
        tensor.dim_order.clear();
      }
    }
  }
}

}  // namespace

ImageInputs image_inputs_of(const Model& model, const std::string& function) {
  ImageInputs images;
  if (model.host || !model.programs.at(0).is_ml_program()) {
    return images;
  }
  const Function& own = with_context(
      model.path, [&]() -> const Function& { return model.programs[0].function(function); });
  for (size_t i = 0; i < own.signature.inputs.size(); ++i) {
    const Feature& feature = own.signature.inputs[i];
    if (feature.kind == Feature::Kind::Image) {
      const bool is_color =
          feature.color == Feature::Color::Rgb || feature.color == Feature::Color::Bgr;
      images.push_back({i,
                        feature.name,
                        {1, is_color ? 3 : 1, feature.shape.at(0), feature.shape.at(1)},
                        feature.color == Feature::Color::Bgr,
                        passes::pixel_scale_of(own, feature.name)});
    }
  }
  return images;
}

Steps without_photos(Steps steps, const ImageInputs& images,
                     const std::vector<Runner::Input>& inputs) {
  std::vector<KeyedPort> ports;
  std::ranges::transform(inputs, std::back_inserter(ports), [](const Runner::Input& input) {
    return KeyedPort{input.name, input.is_required};
  });
  for (StepData& step : steps) {
    const std::vector<size_t> matches = match_keys(step, ports, "input");
    for (size_t i = 0; i < matches.size(); ++i) {
      Tensor& array = step.arrays[i].second;
      const auto image = std::ranges::find(images, matches[i], &ImageInput::position);
      if (image != images.end() && is_photo(array)) {
        array = image->scale.applied_to(pixels_of(array, image->shape, image->is_bgr));
      }
    }
  }
  return steps;
}

Model undressed(Model package, const ImageInputs& images) {
  for (const FunctionSite& site : function_sites(package)) {
    Function& function = edit_function(package, site);
    for (const ImageInput& image : images) {
      passes::unscale_pixels(function, image.name, image.scale);
    }
    for (const ValueId id : function.inputs) {
      const auto feature =
          std::ranges::find(function.signature.inputs, function[id].name, &Feature::name);
      if (feature != function.signature.inputs.end() && feature->kind == Feature::Kind::Image) {
        make_array(*feature, function[id].type);
      }
    }
    passes::remove_classifier(function);
  }
  return package;
}

void keep_buffers(Model& package, const Model& source) {
  if (package.host || !package.programs.at(0).is_ml_program()) {
    return;
  }
  const Method& module = source.host->method();
  const auto is_passed = [&](const HostValue& value) {
    const HostTensor& tensor = value.tensor;
    return tensor.data && tensor.extra &&
           std::ranges::any_of(package.programs[0].functions, [&](const Function& function) {
             return find_feature(function.signature.inputs,
                                 legal_name(tensor.extra->name.value_or(""))) != nullptr;
           });
  };
  if (std::ranges::any_of(module.values, is_passed)) {
    with_context(package.path, [&] { add_host(package); });
    for (int i = 0; i < std::ssize(package.host->methods); ++i) {
      keep_buffers_of(*package.host, i, module);
    }
  }
}

}  // namespace aneroid::compiler
