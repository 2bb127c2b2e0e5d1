#include "tasks/extract.h"

#include <algorithm>
#include <cctype>

#include "formats/executorch/flat_folder.h"
#include "support/error.h"
#include "tasks/open.h"
#include "tasks/staged_output.h"

namespace aneroid {
namespace {

/// A key comes from the file, so only one in the form that the exporter writes can name a folder.
std::string folder_name(const Payload& payload, size_t number) {
  const std::string& key = payload.shared_key;
  const bool is_plain = key.starts_with("coreml_") && std::ranges::all_of(key, [](unsigned char c) {
                          return std::isalnum(c) != 0 || c == '_' || c == '-';
                        });
  return is_plain ? key : fmt::format("model_{}", number);
}

}  // namespace

std::vector<Path> extract(const Model& model, const Path& folder) {
  if (!model.host || model.format != "pte") {
    fail("{}: it is a .{} already; only a .pte has models to extract", model.path, model.format);
  }
  require(!model.programs.empty(), "{}: it has no Core ML program", model.path);
  std::error_code error;
  require(!std::filesystem::is_directory(folder, error) || std::filesystem::is_empty(folder, error),
          "{}: the folder is not empty; name a new one", folder.string());
  require_separate(folder, model);
  ContentTree files;
  std::vector<Path> written;
  for (const Payload& payload : model.host->payloads) {
    const std::string inner = executorch::flattened_name(payload.original);
    const std::string name =
        folder_name(payload, written.size() + 1) + "/" + (inner.empty() ? "" : inner + "/");
    for (const auto& [path, bytes] : payload.files) {
      files[name + path] = Content(bytes);
    }
    written.push_back(without_trailing_slash(folder / name));
  }
  write_folder(folder, files);
  return written;
}

void extract_function(const Model& model, const std::string& name, const Path& output) {
  require(!model.host && model.programs.at(0).is_ml_program(), "{}: it is not one ML Program",
          model.path);
  require_separate(output, model);
  const Program& whole = model.programs[0];
  Program alone{.specification_version = whole.specification_version,
                .functions = {with_context(model.path, [&] { return whole.function(name); })},
                .attributes = whole.attributes};
  alone.functions[0].name = "main";
  const StagedOutput staged(output, false);
  staged.write(Model{.programs = {std::move(alone)}});
  staged.commit();
}

}  // namespace aneroid
