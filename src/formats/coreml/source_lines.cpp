#include "formats/coreml/source_lines.h"

#include <unordered_map>

#include "formats/json.h"

namespace aneroid::coreml {
namespace {

constexpr const char* kLinesKey = "aneroid.source_lines";
constexpr const char* kModulesKey = "aneroid.modules";

using OpsByName = std::unordered_map<std::string, Op*>;

/// Removes `key` from the metadata, and gives `read` what it holds for each function.
void take_entry(Program& program, const char* key,
                void (*read)(const Json& groups, const OpsByName& ops)) {
  const auto stored = program.metadata.extract(key);
  if (stored.empty()) {
    return;
  }
  reading_json(key, [&] {
    const Json json = parse_json(stored.mapped());
    for (Function& function : program.functions) {
      OpsByName ops;
      for_each_op(function.body,
                  [&](Op& op) { ops[op.outputs.empty() ? "" : function.name_of(op)] = &op; });
      read(member(json, function.name), ops);
    }
  });
}

}  // namespace

std::string shipped_name(const SourceLine& source) {
  return source.file.substr(source.file.find_last_of("/\\") + 1);
}

void take_source_lines(Program& program) {
  take_entry(program, kLinesKey, [](const Json& files, const OpsByName& ops) {
    for (const auto& file : files.items()) {
      for (const auto& output : file.value().items()) {
        if (const auto op = ops.find(output.key()); op != ops.end()) {
          op->second->source = {file.key(), output.value().get<int>()};
        }
      }
    }
  });
  take_entry(program, kModulesKey, [](const Json& modules, const OpsByName& ops) {
    for (const auto& module : modules.items()) {
      for (const Json& output : module.value()) {
        if (const auto op = ops.find(output.get<std::string>()); op != ops.end()) {
          op->second->module = module.key();
        }
      }
    }
  });
}

std::map<std::string, std::string> metadata_with_source_lines(const Program& program) {
  Json lines;
  Json modules;
  for (const Function& function : program.functions) {
    for_each_op(function.body, [&](const Op& op) {
      const bool is_named = !op.outputs.empty() && op.type != "const";
      if (is_named && op.source) {
        lines[function.name][shipped_name(*op.source)][function.name_of(op)] = op.source->line;
      }
      if (is_named && !op.module.empty()) {
        modules[function.name][op.module].push_back(function.name_of(op));
      }
    });
  }
  std::map<std::string, std::string> metadata = program.metadata;
  for (const auto& [key, json] : {std::pair{kLinesKey, &lines}, {kModulesKey, &modules}}) {
    if (!json->is_null()) {
      metadata[key] = dump_json(*json);
    }
  }
  return metadata;
}

}  // namespace aneroid::coreml
