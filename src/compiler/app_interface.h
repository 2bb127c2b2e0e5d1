// How an app meets a compiled model, where that differs from how Python met its module.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <variant>
#include <vector>

namespace aneroid {

/// An input or output of [1, channels, height, width] that the app passes as an image.
struct ImagePort {
  /// "rgb", "bgr", "gray" or "gray16", which has fp16 pixels. By default "rgb" or "gray".
  std::string color;
  /// The module takes `pixel * scale + bias`, of pixels from 0 to 255. Each has one number, or one
  /// for each channel. An output has neither.
  std::vector<double> scale;
  std::vector<double> bias;
  /// In their place, the module takes `(pixel / 255 - mean) / deviation`.
  std::vector<double> mean;
  std::vector<double> deviation;
};

/// Keys name an input or an output, as PyTorch does or by its new name.
struct AppInterface {
  /// From PyTorch's name to the new one.
  std::map<std::string, std::string> names;
  std::map<std::string, ImagePort> images;
  /// They make a classifier of the first output.
  std::optional<std::variant<std::vector<std::string>, std::vector<int64_t>>> labels;
  /// Whether floats are passed in fp16.
  bool is_half = false;
  std::map<std::string, std::string> descriptions;
  /// "author", "license", "version", "description", "preview", or any key of the app's own.
  std::map<std::string, std::string> metadata;
};

}  // namespace aneroid
