#pragma once

#include <optional>
#include <string>
#include <vector>

#include "ir/function.h"

// What a user can ask of compression.
namespace aneroid::compress {

/// How one weight is stored.
struct Scheme {
  /// int4 or int8 for evenly spaced values, an unsigned dtype for indices into a palette, and fp16
  /// for a weight that is left as it is.
  DType dtype = DType::F16;
  /// The inputs that share a scale, or the output channels that share a palette; 0 for all.
  int64_t group = 0;

  bool is_plain() const { return is_float(dtype); }
  bool is_even() const { return is_signed_integer(dtype); }
  bool is_palette() const { return !is_plain() && !is_even(); }
  int bits() const { return bits_of(dtype); }
  bool operator==(const Scheme&) const = default;
};

/// Such as "int4-g32", "palette6" or "fp16".
std::string name_of(const Scheme& scheme);

/// A scheme for the layers of the modules whose paths have a part that matches `pattern`.
struct LayerChoice {
  std::string pattern;
  Scheme scheme;

  /// "attn" and "layers.*.attn" both match "model.layers.0.attn.q".
  bool matches(std::string_view module) const;
};

struct Goal {
  /// Takes the values of --weights, --bits and --layer. Throws an Error if one is not valid.
  static Goal parse(const std::string& weights, std::optional<double> bits,
                    const std::vector<std::string>& layers);

  /// For every layer, unless there are `bits` to spend.
  Scheme scheme;
  std::optional<double> bits;
  /// Whether tables that are only looked up in are compressed too.
  bool includes_tables = false;
  /// These come before the rest, and a later one before an earlier.
  std::vector<LayerChoice> layers;

  bool is_empty() const { return scheme.is_plain() && !bits && layers.empty(); }
  /// The oldest opset that has the ops for it.
  Opset opset() const;
};

}  // namespace aneroid::compress
