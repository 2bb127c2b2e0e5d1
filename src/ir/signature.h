#pragma once

#include <string>
#include <vector>

#include "ir/type.h"

namespace aneroid {

/// The sizes that one axis may take. An `upper` of kUnknown is unbounded.
struct SizeRange {
  int64_t lower = 0;
  int64_t upper = kUnknown;

  bool operator==(const SizeRange&) const = default;
};

/// An input, output or state as Core ML describes it to an app.
struct Feature {
  enum class Kind : uint8_t {
    Array,
    Image,
    State,
    Int64,
    Double,
    String,
    Dictionary,
    Sequence,
    Unknown
  };
  enum class Color : uint8_t { None, Gray, GrayHalf, Rgb, Bgr };

  std::string name;
  Kind kind = Kind::Array;
  /// Of an array's or a state's elements, or of a dictionary's keys.
  DType dtype = DType::F32;
  /// The default shape; [height, width] for an image. Often empty for an output.
  Shape shape;
  /// The other shapes allowed, as a list or as a range per axis.
  std::vector<Shape> enumerated;
  std::vector<SizeRange> ranges;
  Color color = Color::None;
  bool is_optional = false;
  /// What fills an optional array that is left out.
  double default_value = 0;
  /// The message as it was read. It is written back while the fields above still match it, which
  /// keeps what they leave out.
  std::string encoded;

  /// Whether an array or image of this shape may be passed.
  bool accepts(const Shape& given) const;
  /// The shapes that it accepts, for messages.
  std::string allowed_shapes() const;

  bool operator==(const Feature&) const = default;
};

/// How an app calls a function.
struct Signature {
  std::vector<Feature> inputs;
  std::vector<Feature> outputs;
  std::vector<Feature> states;
  /// A classifier's outputs.
  std::string predicted_label;
  std::string predicted_probabilities;
  std::string unknown_fields;

  bool operator==(const Signature&) const = default;
};

/// The feature called `name`, or null.
const Feature* find_feature(const std::vector<Feature>& features, std::string_view name);

/// The description of a MIL tensor or state. Unknown sizes give an empty shape.
Feature describe(std::string name, const Type& type);

}  // namespace aneroid
