#include "tasks/extract.h"

#include "support/error.h"

namespace aneroid {

std::vector<Path> extract(const Model& model, const Path& folder) {
  if (!model.host || model.format != "pte") {
    fail("{}: it is a .{} already; only a .pte has models to extract", model.path, model.format);
  }
  require(!model.programs.empty(), "{}: it has no Core ML program", model.path);
  std::error_code error;
  require(!std::filesystem::is_directory(folder, error) || std::filesystem::is_empty(folder, error),
          "{}: the folder is not empty; name a new one", folder.string());
  ContentTree files;
  std::vector<Path> written;
  for (const Payload& payload : model.host->payloads) {
    const std::string name = fmt::format("model_{}/", written.size() + 1);
    for (const auto& [path, bytes] : payload.files) {
      files[name + path] = Content(bytes);
    }
    written.push_back(without_trailing_slash(folder / name));
  }
  write_folder(folder, files);
  return written;
}

}  // namespace aneroid
