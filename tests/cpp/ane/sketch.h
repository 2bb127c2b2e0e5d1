#pragma once

#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <string>
#include <string_view>

#include "formats/coreml/mil_text.h"
#include "ir/model.h"

namespace aneroid {

/// One bare argument as a MIL literal: 3, 0.5, true, 'text' or [1, 2].
inline std::string sketched_literal(std::string_view text) {
  if (text[0] == '[') {
    return fmt::format("tensor<int32, [{}]>({})", std::ranges::count(text, ',') + 1, text);
  }
  if (text[0] == '\'') {
    return fmt::format("string(\"{}\")", text.substr(1, text.size() - 2));
  }
  if (text == "true" || text == "false") {
    return fmt::format("bool({})", text);
  }
  if (std::isdigit(text[0]) == 0 && text[0] != '-') {
    return std::string(text);
  }
  const bool is_real = text.find_first_of(".i") != std::string_view::npos;
  return fmt::format("{}({})", is_real ? "fp16" : "int32", text);
}

/// Expands a shorthand for MIL text: `fp16[1, 2]` is a tensor type, `(?)` after one is a weight in
/// a missing file, and an argument given with `:` is a bare literal.
inline std::string expand_sketch(std::string_view sketch) {
  std::string text;
  for (size_t at = 0; at < sketch.size(); ++at) {
    if (sketch.substr(at).starts_with(": ")) {
      const size_t end =
          sketch[at + 2] == '[' ? sketch.find(']', at) + 1 : sketch.find_first_of(",)", at);
      text += " = " + sketched_literal(sketch.substr(at + 2, end - at - 2));
      at = end - 1;
    } else if (sketch.substr(at).starts_with("(?)")) {
      text += fmt::format(R"((BLOBFILE(path = string("@model_path/w"), offset = uint64({}))))",
                          64 * at);
      at += 2;
    } else if (sketch[at] == '[' && at > 0 && std::isalnum(sketch[at - 1]) != 0) {
      const size_t end = sketch.find(']', at);
      text.insert(text.find_last_of(" (<;\n") + 1, "tensor<");
      text += fmt::format(", {}>", sketch.substr(at, end + 1 - at));
      at = end;
    } else {
      text += sketch[at];
    }
  }
  return text;
}

/// A model of one function, from its inputs and its statements in the shorthand.
inline Model sketch(std::string_view inputs, std::string_view body, std::string_view outputs = "y",
                    std::string_view opset = "ios18") {
  const std::string text = fmt::format("program(1.3) {{ func main<{}>({}) {{ {} }} -> ({}); }}",
                                       opset, inputs, body, outputs);
  return {.path = "sketch", .format = "mil", .programs = {coreml::parse_mil(expand_sketch(text))}};
}

}  // namespace aneroid
