#include "formats/coreml/source_lines.h"

#include <unordered_map>

#include "formats/json.h"

namespace aneroid::coreml {
namespace {

const std::string& metadata_key() {
  static const std::string key = "aneroid.source_lines";
  return key;
}

}  // namespace

void take_source_lines(Program& program) {
  const auto stored = program.metadata.extract(metadata_key());
  if (stored.empty()) {
    return;
  }
  reading_json(metadata_key(), [&] {
    const Json json = parse_json(stored.mapped());
    for (Function& function : program.functions) {
      std::unordered_map<std::string, SourceLine> lines;
      for (const auto& file : member(json, function.name).items()) {
        for (const auto& output : file.value().items()) {
          lines[output.key()] = {file.key(), output.value().get<int>()};
        }
      }
      for_each_op(function.body, [&](Op& op) {
        const auto found = op.outputs.empty() ? lines.end() : lines.find(function.name_of(op));
        op.source = found == lines.end() ? std::nullopt : std::optional(found->second);
      });
    }
  });
}

std::map<std::string, std::string> metadata_with_source_lines(const Program& program) {
  Json json;
  for (const Function& function : program.functions) {
    for_each_op(function.body, [&](const Op& op) {
      if (op.source && !op.outputs.empty() && op.type != "const") {
        json[function.name][op.source->file][function.name_of(op)] = op.source->line;
      }
    });
  }
  std::map<std::string, std::string> metadata = program.metadata;
  if (!json.is_null()) {
    metadata[metadata_key()] = dump_json(json);
  }
  return metadata;
}

}  // namespace aneroid::coreml
