#include "compress/scheme.h"

#include <fnmatch.h>

#include <algorithm>
#include <regex>

#include "ir/core_ml_facts.h"
#include "rewrite/compressed.h"
#include "support/error.h"
#include "support/text.h"

namespace aneroid::compress {
namespace {

Scheme scheme_named(const std::string& name) {
  if (name == "fp16") {
    return {};
  }
  std::smatch parts;
  require(std::regex_match(name, parts,
                           std::regex(R"((?:(int[48])|palette([123468]))(?:-g([1-9]\d{0,4}))?)")),
          "`{}` is not a way to store weights; choose int8, int4, palette4 (or 1, 2, 3, 6 or 8 "
          "bits), one of those in groups as in int4-g32, or fp16. With --weights, add +tables to "
          "include embeddings",
          name);
  const Scheme scheme{parts[1].matched ? dtype_named(parts[1].str()).value()
                                       : expr::index_dtype(std::stoi(parts[2])).value(),
                      parts[3].matched ? std::stoi(parts[3]) : 0};
  require(!scheme.is_palette() || scheme.group == 0 || scheme.group >= kFastPaletteGroup,
          "`{}` has a palette for every {}; the Neural Engine is slow with fewer than {}", name,
          counted(scheme.group, "channel"), kFastPaletteGroup);
  return scheme;
}

}  // namespace

std::string name_of(const Scheme& scheme) {
  const std::string stem = scheme.is_palette() ? fmt::format("palette{}", scheme.bits())
                                               : std::string(aneroid::name_of(scheme.dtype));
  return scheme.group == 0 ? stem : fmt::format("{}-g{}", stem, scheme.group);
}

bool LayerChoice::matches(std::string_view module) const {
  const std::string path = fmt::format(".{}.", module);
  return ::fnmatch(fmt::format("*.{}.*", pattern).c_str(), path.c_str(), 0) == 0;
}

Goal Goal::parse(const std::string& weights, std::optional<double> bits,
                 const std::vector<std::string>& layers) {
  constexpr std::string_view kTables = "+tables";
  require(!bits || (*bits > 0 && *bits <= 32), "--bits takes a number from 0 to 32, not {}",
          bits.value_or(0));
  require(!bits || weights.empty(),
          "--bits chooses each layer's scheme, so it cannot go with --weights; --layer sets some");
  Goal goal{.bits = bits, .includes_tables = bits || weights.ends_with(kTables)};
  if (!weights.empty()) {
    goal.scheme = scheme_named(
        weights.substr(0, weights.size() - (goal.includes_tables ? kTables.size() : 0)));
  }
  for (const std::string& layer : layers) {
    const size_t sign = layer.rfind('=');
    require(sign != std::string::npos && sign > 0,
            "--layer takes a module and a scheme, as in lm_head=fp16, not `{}`", layer);
    goal.layers.push_back({layer.substr(0, sign), scheme_named(layer.substr(sign + 1))});
  }
  return goal;
}

Opset Goal::opset() const {
  const auto is_basic = [](const Scheme& one) {
    return one.is_plain() || one == Scheme{DType::I8};
  };
  return !bits && is_basic(scheme) && std::ranges::all_of(layers, is_basic, &LayerChoice::scheme)
             ? Opset::Ios16
             : Opset::Ios18;
}

}  // namespace aneroid::compress
