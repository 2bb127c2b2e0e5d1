#include "compiler/dressing.h"

#include <algorithm>
#include <cmath>
#include <set>

#include "formats/coreml/about.h"
#include "passes/classifier.h"
#include "rewrite/names.h"
#include "support/text.h"

namespace aneroid::compiler {
namespace {

using Color = Feature::Color;

Color color_for(const std::string& name, const ImagePort& image, const Shape& shape) {
  static const std::map<std::string, Color> colors = {
      {"rgb", Color::Rgb}, {"bgr", Color::Bgr}, {"gray", Color::Gray}, {"gray16", Color::GrayHalf}};
  require(shape.size() == 4 && shape[0] == 1 && (shape[1] == 1 || shape[1] == 3),
          "`{}` is {}, but an image is [1, 3, height, width], or has one channel", name,
          to_string(shape));
  if (image.color.empty()) {
    return shape[1] == 1 ? Color::Gray : Color::Rgb;
  }
  const auto found = colors.find(image.color);
  require(found != colors.end(), "`{}` is no colour layout; choose rgb, bgr, gray or gray16",
          image.color);
  require(image.color.starts_with("gray") == (shape[1] == 1), "`{}` has {}, so it cannot be {}",
          name, counted(shape[1], "channel"), image.color);
  return found->second;
}

passes::PixelScale scale_for(const std::string& name, const ImagePort& image, int64_t channels) {
  const auto checked = [&](const std::vector<double>& values, std::string_view what, double usual) {
    require(values.size() <= 1 || std::ssize(values) == channels,
            "`{}` has {}, but its {} has {} numbers", name, counted(channels, "channel"), what,
            values.size());
    require(std::ranges::all_of(
                values, [&](double x) { return std::isfinite(x) && (x != 0 || usual == 0); }),
            "the {} of `{}` cannot be {}", what, name, join(values));
    return values.empty() ? std::vector{usual} : values;
  };
  if (image.mean.empty() && image.deviation.empty()) {
    return {checked(image.scale, "scale", 1), checked(image.bias, "bias", 0)};
  }
  require(image.scale.empty() && image.bias.empty(),
          "give `{}` a scale and a bias, or a mean and a deviation, but not both", name);
  // A pixel is 255 * (x * deviation + mean).
  passes::PixelScale to_pixels{checked(image.deviation, "deviation", 1),
                               checked(image.mean, "mean", 0)};
  for (std::vector<double>* values : {&to_pixels.scale, &to_pixels.bias}) {
    std::ranges::for_each(*values, [](double& value) { value *= 255; });
  }
  return to_pixels.inverse();
}

Shape image_plane(const Shape& shape) {
  return {shape.end() - 2, shape.end()};
}

void make_image(Feature& feature, Color color) {
  feature.kind = Feature::Kind::Image;
  feature.color = color;
  feature.shape = feature.shape.empty() ? Shape{0, 0} : image_plane(feature.shape);
  std::ranges::transform(feature.enumerated, feature.enumerated.begin(), image_plane);
  if (!feature.ranges.empty()) {
    feature.ranges.erase(feature.ranges.begin(), feature.ranges.end() - 2);
  }
}

}  // namespace

Dressing::Dressing(const AppInterface& wanted, bool is_package) : wanted_(wanted) {
  require(
      is_package || (wanted.images.empty() && !wanted.labels),
      "images and labels need a .mlpackage, since the other formats are written with tensors only");
  require(
      !wanted.labels || std::visit([](const auto& list) { return !list.empty(); }, *wanted.labels),
      "a classifier needs labels");
  for (const auto& [old, name] : wanted.names) {
    require(name == legal_name(name), "Core ML takes no name such as `{}`; try `{}`", name,
            legal_name(name));
  }
}

std::string Dressing::new_name(const std::string& name) const {
  const auto found = wanted_.names.find(name);
  return found == wanted_.names.end() ? name : found->second;
}

template <typename Value>
const Value* Dressing::entry_for(const std::map<std::string, Value>& entries,
                                 const std::string& name) const {
  const auto found = std::ranges::find_if(
      entries, [&](const auto& entry) { return new_name(entry.first) == name; });
  return found == entries.end() ? nullptr : &found->second;
}

void Dressing::require_known_names(
    const std::vector<const lower::LoweredProgram*>& programs) const {
  std::vector<std::string> known;
  std::set<std::string> renamed;
  for (const lower::LoweredProgram* program : programs) {
    std::map<std::string, std::string> owners;
    for (const auto* ports : {&program->inputs, &program->outputs}) {
      for (const lower::Port& port : *ports) {
        const auto [owner, is_new] = owners.try_emplace(new_name(port.name), port.name);
        require(is_new || owner->second == port.name, "`{}` and `{}` would both be called `{}`",
                owner->second, port.name, owner->first);
        known.push_back(port.name);
        renamed.insert(owner->first);
      }
    }
  }
  const auto require_known = [&](const auto& entries, bool may_be_new) {
    for (const auto& [name, value] : entries) {
      require(std::ranges::count(known, name) > 0 || (may_be_new && renamed.contains(name)),
              "it has no input or output `{}`; it has {}.{}", name, join(known),
              suggestion(name, known));
    }
  };
  require_known(wanted_.names, false);
  require_known(wanted_.images, true);
  require_known(wanted_.descriptions, true);
}

ImageInputs Dressing::image_inputs(const lower::LoweredProgram& program) const {
  ImageInputs inputs;
  for (size_t i = 0; i < program.inputs.size(); ++i) {
    const lower::Port& port = program.inputs[i];
    if (const ImagePort* image = entry_for(wanted_.images, new_name(port.name))) {
      const Color color = color_for(port.name, *image, port.example_shape);
      inputs.push_back({i, new_name(port.name), port.example_shape, color == Color::Bgr,
                        scale_for(port.name, *image, port.example_shape[1])});
    }
  }
  return inputs;
}

void Dressing::describe_ports(lower::LoweredProgram& program,
                              passes::BoundaryOptions& boundary) const {
  require(!wanted_.is_half || program.function.opset() >= Opset::Ios16,
          "fp16 inputs and outputs need iOS 16");
  for (std::vector<lower::Port>* ports : {&program.inputs, &program.outputs}) {
    for (lower::Port& port : *ports) {
      port.name = new_name(port.name);
      HostTensor& tensor = port.host.tensor;
      if (const ImagePort* image = entry_for(wanted_.images, port.name)) {
        const bool is_half = color_for(port.name, *image, tensor.shape) == Color::GrayHalf;
        require(is_float(tensor.dtype()), "`{}` holds no floats, so it cannot be an image",
                port.name);
        require(!is_half || program.function.opset() >= Opset::Ios16, "gray16 needs iOS 16");
        require(ports == &program.inputs || image->scale.size() + image->bias.size() +
                                                    image->mean.size() + image->deviation.size() ==
                                                0,
                "Core ML scales no output; have the module give `{}` from 0 to 255", port.name);
        tensor.scalar_type = scalar_type_of(is_half ? DType::F16 : DType::F32);
      } else if (wanted_.is_half && port.host.is_tensor() && is_float(tensor.dtype())) {
        tensor.scalar_type = scalar_type_of(DType::F16);
      }
    }
  }
  passes::EnumeratedShapes listed;
  for (const auto& [name, shapes] : boundary.enumerated_shapes) {
    listed[new_name(name)] = shapes;
  }
  boundary.enumerated_shapes = std::move(listed);
}

void Dressing::scale_images(lower::LoweredProgram& legal) const {
  for (const lower::Port& port : legal.inputs) {
    if (const ImagePort* image = entry_for(wanted_.images, port.name)) {
      passes::scale_pixels(legal.function, port.name,
                           scale_for(port.name, *image, port.example_shape[1]));
    }
  }
}

void Dressing::describe_features(Function& function) const {
  Signature& signature = function.signature;
  for (const auto& [features, ids] : {std::pair{&signature.inputs, &function.inputs},
                                      {&signature.outputs, &function.body.outputs}}) {
    for (Feature& feature : *features) {
      if (const ImagePort* image = entry_for(wanted_.images, feature.name)) {
        const auto id = std::ranges::find_if(
            *ids, [&](ValueId own) { return function[own].name == feature.name; });
        make_image(feature, color_for(feature.name, *image, function[*id].type.shape));
      }
      if (const std::string* text = entry_for(wanted_.descriptions, feature.name)) {
        coreml::set_description(feature, *text);
      }
    }
  }
}

void Dressing::finish(Model& model) const {
  for (Program& program : model.programs) {
    coreml::add_about(program, wanted_.metadata);
    for (Function& function : program.functions) {
      describe_features(function);
      if (wanted_.labels) {
        const std::string text = coreml::description_of(function.signature.outputs.at(0));
        passes::add_classifier(function, *wanted_.labels);
        coreml::set_description(function.signature.outputs[1], text);
      }
    }
  }
}

}  // namespace aneroid::compiler
