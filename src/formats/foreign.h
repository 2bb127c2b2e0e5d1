#pragma once

#include <string_view>

#include "support/files.h"

namespace aneroid {

constexpr std::string_view kOnnxModel = "an ONNX model";
constexpr std::string_view kWebPage = "a web page";

/// What a file is, as in "an ONNX model", if it is of a kind that gets mistaken for a model that
/// Aneroid reads; else empty.
std::string_view foreign_kind(const Bytes& file);

/// Throws an Error that says how to fetch the file, if this is only Git's stand-in for it.
void require_fetched(const Bytes& file);

}  // namespace aneroid
