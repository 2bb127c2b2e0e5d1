#include "formats/torch/result_names.h"

#include "formats/json.h"

namespace aneroid::torch {
namespace {

/// Those of a dictionary, which is also what transformers' outputs are; else null.
Json keys_of(const Json& container) {
  const Json& context = member(container, "context");
  const bool is_list = context.is_string() && context.get<std::string>().starts_with('[');
  return is_list ? parse_json(context.get<std::string>()) : Json();
}

void add_result_names(const Json& container, const std::string& path,
                      std::vector<std::string>& names) {
  if (member(container, "type").is_null()) {
    return names.push_back(path);
  }
  const Json keys = keys_of(container);
  const Json& children = member(container, "children_spec");
  for (size_t i = 0; children.is_array() && i < children.size(); ++i) {
    const bool is_named = keys.size() == children.size() && keys[i].is_string();
    const std::string own = is_named ? keys[i].get<std::string>() : std::to_string(i);
    add_result_names(children[i],
                     path.empty() ? (is_named ? own : "") : fmt::format("{}_{}", path, own), names);
  }
}

}  // namespace

std::vector<std::string> result_names(const ExportedProgram& program) {
  std::vector<std::string> names;
  if (program.containers) {
    reading_json("the nesting of its outputs", [&] {
      add_result_names(parse_json(program.containers->second).at(1), "", names);
    });
  }
  return names;
}

}  // namespace aneroid::torch
