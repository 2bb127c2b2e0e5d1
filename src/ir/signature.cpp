#include "ir/signature.h"

#include <algorithm>

#include "support/text.h"

namespace aneroid {

bool Feature::accepts(const Shape& given) const {
  if (!enumerated.empty()) {
    return std::ranges::count(enumerated, given) > 0;
  }
  if (!ranges.empty()) {
    return std::ranges::equal(given, ranges, [](int64_t size, const SizeRange& range) {
      return size >= range.lower && (range.upper == kUnknown || size <= range.upper);
    });
  }
  return shape.empty() || given == shape;
}

std::string Feature::allowed_shapes() const {
  if (!enumerated.empty()) {
    return join(enumerated, " or ", [](const Shape& allowed) { return to_string(allowed); });
  }
  if (ranges.empty()) {
    return to_string(shape);
  }
  const auto show = [](const SizeRange& range) {
    if (range.lower == range.upper) {
      return std::to_string(range.lower);
    }
    return range.upper == kUnknown ? fmt::format("{} or more", range.lower)
                                   : fmt::format("{} to {}", range.lower, range.upper);
  };
  return fmt::format("[{}]", join(ranges, ", ", show));
}

const Feature* find_feature(const std::vector<Feature>& features, std::string_view name) {
  const auto found = std::ranges::find(features, name, &Feature::name);
  return found == features.end() ? nullptr : &*found;
}

Feature describe(std::string name, const Type& type) {
  return {.name = std::move(name),
          .kind = type.kind == Type::Kind::State ? Feature::Kind::State : Feature::Kind::Array,
          .dtype = type.dtype,
          .shape = type.is_static() ? type.shape : Shape{}};
}

}  // namespace aneroid
