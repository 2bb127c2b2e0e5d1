#include "formats/coreml/about.h"

#include <algorithm>
#include <array>

#include "formats/coreml/wire.h"

namespace aneroid::coreml {
namespace {

/// By field number in a Metadata, which counts from 1.
constexpr auto kAboutFields =
    std::to_array<const char*>({"description", "version", "author", "license"});
constexpr const char* kPreviewKey = "com.apple.coreml.model.preview.type";
constexpr int kFeatureDescription = 2;

}  // namespace

About about(const Program& program) {
  About entries;
  for (const auto& [key, value] : program.metadata) {
    entries[key == kPreviewKey ? "preview" : key] = value;
  }
  for (int i = 0; i < std::ssize(kAboutFields); ++i) {
    if (const std::string_view text = bytes_field(program.carried.metadata_fields, i + 1);
        !text.empty()) {
      entries[kAboutFields[i]] = text;
    }
  }
  return entries;
}

void add_about(Program& program, const About& entries) {
  for (const auto& [key, value] : entries) {
    if (const auto* field = std::ranges::find(kAboutFields, key); field != kAboutFields.end()) {
      const int number = static_cast<int>(field - kAboutFields.begin()) + 1;
      program.carried.metadata_fields += Message().text(number, value).encoded();
    } else {
      program.metadata[key == "preview" ? kPreviewKey : key] = value;
    }
  }
}

std::string description_of(const Feature& feature) {
  return std::string(bytes_field(feature.encoded, kFeatureDescription));
}

void set_description(Feature& feature, std::string_view text) {
  feature.encoded += Message().text(kFeatureDescription, text).encoded();
}

}  // namespace aneroid::coreml
