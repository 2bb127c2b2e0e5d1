#include "formats/executorch/debug_info.h"

#include <algorithm>
#include <set>

#include "formats/json.h"

namespace aneroid::executorch {
namespace {

/// Each op's outputs as "name:type", which is how debug_info.json spells a symbol.
using Symbols = std::set<std::string>;

Symbols symbols_of(const Program& program) {
  Symbols symbols;
  for (const Function& function : program.functions) {
    for_each_op(function.body, [&](const Op& op) {
      for (const ValueId id : op.outputs) {
        symbols.insert(function[id].name + ":" + op.type);
      }
    });
  }
  return symbols;
}

bool is_stale(const Json& path, const Symbols& symbols) {
  return std::ranges::any_of(path, [&](const Json& step) {
    const Json& output = member(step, "Output");
    const Json& type = member(step, "Operator");
    return output.is_string() && type.is_string() &&
           !symbols.contains(output.get<std::string>() + ":" + type.get<std::string>());
  });
}

void prune_symbols(Json& info, const Symbols& symbols) {
  Json kept = Json::object();
  for (const auto& entry : member(info, "debugSymbolToOperationPath").items()) {
    if (!is_stale(entry.value(), symbols)) {
      kept[entry.key()] = entry.value();
    } else if (member(info, "debugSymbolToHandles").is_object()) {
      info["debugSymbolToHandles"].erase(entry.key());
    }
  }
  info["debugSymbolToOperationPath"] = std::move(kept);
}

void prune_handles(Json& info, const Symbols& symbols) {
  Json kept = Json::object();
  for (const auto& entry : member(info, "mapping").items()) {
    for (const Json& path : entry.value()) {
      if (!is_stale(path, symbols)) {
        kept[entry.key()].push_back(path);
      }
    }
  }
  info["mapping"] = std::move(kept);
}

}  // namespace

void prune_debug_info(ContentTree& files, const Program& program) {
  const Symbols symbols = symbols_of(program);
  const auto prune = [&](const std::string& path, void (*how)(Json&, const Symbols&)) {
    if (const auto file = files.find(path); file != files.end()) {
      reading_json(path, [&] {
        Json info = parse_json(file->second.flatten().view());
        how(info, symbols);
        file->second = Content(dump_json(info));
      });
    }
  };
  prune("debug_info.json", prune_symbols);
  prune("model.mlpackage/executorch_debug_handle_mapping.json", prune_handles);
}

}  // namespace aneroid::executorch
