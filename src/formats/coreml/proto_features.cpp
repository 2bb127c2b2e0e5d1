#include "formats/coreml/proto_features.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <utility>

#include "support/error.h"

namespace aneroid::coreml {
namespace {

using ArrayCode = std::pair<int64_t, DType>;

constexpr std::array<ArrayCode, 5> kArrayTypes = {{{65552, DType::F16},
                                                   {65568, DType::F32},
                                                   {65600, DType::F64},
                                                   {131080, DType::I8},
                                                   {131104, DType::I32}}};

/// By field number in a FeatureType, which counts from 1.
constexpr std::array kKinds = {
    Feature::Kind::Int64, Feature::Kind::Double,     Feature::Kind::String,   Feature::Kind::Image,
    Feature::Kind::Array, Feature::Kind::Dictionary, Feature::Kind::Sequence, Feature::Kind::State};
/// By colour space code, divided by 10.
constexpr std::array kColors = {Feature::Color::None, Feature::Color::Gray, Feature::Color::Rgb,
                                Feature::Color::Bgr, Feature::Color::GrayHalf};

enum { kEnumerated = 21, kRanges = 31, kIntDefault = 41, kFloatDefault = 51, kDoubleDefault = 61 };
enum { kIsOptional = 1000 };

SizeRange read_range(std::string_view message) {
  return {integer_field(message, 1), std::max(integer_field(message, 2), kUnknown)};
}

Message write_range(const SizeRange& range) {
  return Message().integer(1, range.lower).integer(2, range.upper);
}

void read_array(std::string_view message, Feature& feature) {
  for (Fields field(message); field.next();) {
    if (field.number() == 1) {
      field.append_integers(feature.shape);
    } else if (field.number() == kEnumerated) {
      for (Fields shape(field.bytes()); shape.next();) {
        feature.enumerated.push_back(integers_field(shape.bytes(), 1));
      }
    } else if (field.number() == kRanges) {
      for (Fields range(field.bytes()); range.next();) {
        feature.ranges.push_back(read_range(range.bytes()));
      }
    } else if (field.number() == kIntDefault) {
      feature.default_value = static_cast<double>(field.integer());
    } else if (field.number() == kFloatDefault || field.number() == kDoubleDefault) {
      feature.default_value = field.real();
    }
  }
  const auto* known = std::ranges::find(kArrayTypes, integer_field(message, 2), &ArrayCode::first);
  if (known == kArrayTypes.end()) {
    feature.kind = Feature::Kind::Unknown;
  } else {
    feature.dtype = known->second;
  }
}

Message write_array(const Feature& feature) {
  const auto* known = std::ranges::find(kArrayTypes, feature.dtype, &ArrayCode::second);
  require(known != kArrayTypes.end(), "`{}` is {}, which Core ML cannot take or return",
          feature.name, name_of(feature.dtype));
  Message array;
  array.integers(1, feature.shape).integer(2, known->first);
  Message allowed;
  if (!feature.enumerated.empty()) {
    for (const Shape& shape : feature.enumerated) {
      allowed.message(1, Message().integers(1, shape));
    }
    array.message(kEnumerated, allowed);
  } else if (!feature.ranges.empty()) {
    for (const SizeRange& range : feature.ranges) {
      allowed.message(1, write_range(range));
    }
    array.message(kRanges, allowed);
  }
  if (feature.default_value == 0) {
    return array;
  }
  // Core ML refuses a default that is not of the array's own kind.
  if (is_integer(feature.dtype)) {
    constexpr double kLimit = std::numeric_limits<int32_t>::max();
    return array.integer(kIntDefault,
                         std::llround(std::clamp(feature.default_value, -kLimit - 1, kLimit)));
  }
  return feature.dtype == DType::F64
             ? array.real(kDoubleDefault, feature.default_value)
             : array.single(kFloatDefault, static_cast<float>(feature.default_value));
}

/// An image's width comes first in the file, and last in a shape.
Shape read_image_size(std::string_view message) {
  return {integer_field(message, 2), integer_field(message, 1)};
}

Message write_image_size(const Shape& shape) {
  return shape.size() == 2 ? Message().integer(1, shape[1]).integer(2, shape[0]) : Message();
}

void read_image(std::string_view message, Feature& feature) {
  feature.shape = read_image_size(message);
  const int64_t color = integer_field(message, 3) / 10;
  feature.color = color >= 0 && color < std::ssize(kColors) ? kColors[color] : Feature::Color::None;
  for (Fields size(bytes_field(message, kEnumerated)); size.next();) {
    feature.enumerated.push_back(read_image_size(size.bytes()));
  }
  if (const std::string_view ranges = bytes_field(message, kRanges); !ranges.empty()) {
    feature.ranges = {read_range(bytes_field(ranges, 2)), read_range(bytes_field(ranges, 1))};
  }
}

Message write_image(const Feature& feature) {
  Message image = write_image_size(feature.shape);
  image.integer(3, 10 * (std::ranges::find(kColors, feature.color) - kColors.begin()));
  Message allowed;
  if (!feature.enumerated.empty()) {
    for (const Shape& shape : feature.enumerated) {
      allowed.message(1, write_image_size(shape));
    }
    image.message(kEnumerated, allowed);
  } else if (feature.ranges.size() == 2) {
    allowed.message(1, write_range(feature.ranges[1])).message(2, write_range(feature.ranges[0]));
    image.message(kRanges, allowed);
  }
  return image;
}

void read_details(std::string_view message, Feature& feature) {
  if (feature.kind == Feature::Kind::Array || feature.kind == Feature::Kind::State) {
    read_array(feature.kind == Feature::Kind::State ? bytes_field(message, 1) : message, feature);
  } else if (feature.kind == Feature::Kind::Image) {
    read_image(message, feature);
  } else if (feature.kind == Feature::Kind::Dictionary) {
    Fields key(message);
    feature.dtype = key.next() && key.number() == 1 ? DType::I64 : DType::String;
  }
}

Message write_details(const Feature& feature) {
  switch (feature.kind) {
    case Feature::Kind::Array:
      return write_array(feature);
    case Feature::Kind::State:
      return Message().message(1, write_array(feature));
    case Feature::Kind::Image:
      return write_image(feature);
    case Feature::Kind::Dictionary:
      return Message().bytes(feature.dtype == DType::String ? 2 : 1, "");
    default:
      return {};
  }
}

Feature read_feature(std::string_view message) {
  Feature feature{.name = std::string(bytes_field(message, 1)),
                  .kind = Feature::Kind::Unknown,
                  .encoded = std::string(message)};
  for (Fields field(bytes_field(message, 3)); field.next();) {
    if (field.number() == kIsOptional) {
      feature.is_optional = field.integer() != 0;
    } else if (field.number() <= std::ssize(kKinds)) {
      feature.kind = kKinds[field.number() - 1];
      read_details(field.bytes(), feature);
    }
  }
  return feature;
}

Message write_feature(const Feature& feature) {
  if (!feature.encoded.empty() && read_feature(feature.encoded) == feature) {
    return Message().raw(feature.encoded);
  }
  const auto* kind = std::ranges::find(kKinds, feature.kind);
  require(kind != kKinds.end(), "`{}` is of a kind that Aneroid cannot write", feature.name);
  Message type;
  type.message(static_cast<int>(kind - kKinds.begin()) + 1, write_details(feature));
  type.integer(kIsOptional, feature.is_optional ? 1 : 0);
  const std::string_view description = bytes_field(feature.encoded, 2);
  return Message().text(1, feature.name).text(2, description).message(3, type);
}

}  // namespace

bool read_signature_field(const Fields& field, const SignatureFields& numbers,
                          Signature& signature) {
  if (field.number() == numbers.inputs) {
    signature.inputs.push_back(read_feature(field.bytes()));
  } else if (field.number() == numbers.outputs) {
    signature.outputs.push_back(read_feature(field.bytes()));
  } else if (field.number() == numbers.states) {
    signature.states.push_back(read_feature(field.bytes()));
  } else if (field.number() == numbers.predicted_label) {
    signature.predicted_label = field.text();
  } else if (field.number() == numbers.predicted_probabilities) {
    signature.predicted_probabilities = field.text();
  } else {
    return false;
  }
  return true;
}

Message write_signature(const Signature& signature, const SignatureFields& numbers) {
  Message message;
  const auto add = [&](int number, const std::vector<Feature>& features) {
    for (const Feature& feature : features) {
      message.message(number, write_feature(feature));
    }
  };
  add(numbers.inputs, signature.inputs);
  add(numbers.outputs, signature.outputs);
  add(numbers.states, signature.states);
  return message.text(numbers.predicted_label, signature.predicted_label)
      .text(numbers.predicted_probabilities, signature.predicted_probabilities)
      .raw(signature.unknown_fields);
}

}  // namespace aneroid::coreml
