#pragma once

#include <map>
#include <string>

#include "ir/program.h"

namespace aneroid::coreml {

// What a model says of itself to people, which Xcode shows.

/// By key: "description", "version", "author", "license", "preview" for the kind of Xcode's
/// preview, and any of the model's own.
using About = std::map<std::string, std::string>;

About about(const Program& program);
void add_about(Program& program, const About& entries);

std::string description_of(const Feature& feature);
void set_description(Feature& feature, std::string_view text);

}  // namespace aneroid::coreml
