#include "formats/read.h"

#include <algorithm>

#include "formats/coreml/compiled.h"
#include "formats/coreml/mil_text.h"
#include "formats/coreml/package.h"
#include "formats/coreml/proto.h"
#include "formats/executorch/ptd.h"
#include "formats/executorch/pte.h"
#include "formats/torch/archive.h"
#include "formats/zip.h"
#include "support/error.h"

namespace aneroid {
namespace {

bool is_file(const Path& path) {
  std::error_code ignored;
  return std::filesystem::is_regular_file(path, ignored);
}

Model model_of(std::string format, Program program) {
  Model model{.format = std::move(format)};
  model.programs.push_back(std::move(program));
  return model;
}

Model read_tree(FileTree files) {
  if (coreml::is_package(files)) {
    return model_of("mlpackage", coreml::read_package(std::move(files)));
  }
  require(
      coreml::is_compiled(files),
      "it holds neither Manifest.json, as a .mlpackage does, nor model.mil, as a .mlmodelc does");
  return model_of("mlmodelc", coreml::read_compiled(files));
}

Model read_folder(const Path& folder) {
  // Looked for first, so that a folder given by mistake is not walked.
  const bool is_model = std::ranges::any_of(
      std::array{"Manifest.json", "model.mil", "coremldata.bin", "model0/model.mil"},
      [&](const char* name) { return is_file(folder / name); });
  return read_tree(is_model ? map_folder(folder) : FileTree());
}

Model read_plain_file(const Bytes& file, coreml::FileFinder beside) {
  require(!file.empty(), "the file is empty");
  require(!coreml::is_lfs_pointer(file),
          "it is a Git LFS pointer, not the model; run `git lfs pull`");
  if (executorch::looks_like_pte(file)) {
    return executorch::read_pte(file);
  }
  if (executorch::looks_like_ptd(file)) {
    fail(
        "it is a .ptd file of {} tensors, with no program; name the .pte file, and pass this one "
        "with --data",
        executorch::read_ptd(file).size());
  }
  if (coreml::looks_like_mil(file.view())) {
    return model_of("mil", coreml::parse_mil(file.view(), std::move(beside)));
  }
  require(coreml::looks_like_proto(file),
          "it is not a model that Aneroid reads: a .pte, .mlpackage, .mlmodelc, .mlmodel, .mil or "
          ".pt2");
  return model_of("mlmodel", coreml::read_proto(file, std::move(beside)));
}

Model read_file(const Bytes& file, coreml::FileFinder beside) {
  if (!looks_like_zip(file)) {
    return read_plain_file(file, std::move(beside));
  }
  FileTree files = unwrap_folder(read_zip(file));
  if (torch::is_archive(files)) {
    return {.format = "pt2",
            .source = std::make_shared<const torch::ExportedProgram>(torch::read_archive(files))};
  }
  if (files.size() == 1 && !coreml::is_package(files)) {
    return read_plain_file(files.begin()->second, coreml::find_in({}));
  }
  return read_tree(std::move(files));
}

/// The package or compiled folder that `file` is the program or the manifest of, if any.
std::optional<Path> enclosing_model(const Path& file) {
  Path folder = std::filesystem::absolute(file).lexically_normal().parent_path();
  if (file.filename() == "Manifest.json" ||
      (file.filename() == "model.mil" && is_file(folder / "coremldata.bin"))) {
    return folder;
  }
  const Path data = folder.parent_path();
  if (file.extension() == ".mlmodel" && data.filename() == "Data" &&
      is_file(data.parent_path() / "Manifest.json")) {
    return data.parent_path();
  }
  return std::nullopt;
}

Model read_path(const Path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return read_folder(path);
  }
  const Bytes file = map_file(path);
  if (const auto folder = enclosing_model(path)) {
    return read_folder(*folder);
  }
  return read_file(file, [&](const std::string& name) -> std::optional<Bytes> {
    const Path sibling = path.parent_path() / name;
    if (!is_file(sibling)) {
      return std::nullopt;
    }
    return with_context(name, [&] { return map_file(sibling); });
  });
}

}  // namespace

Model read_model(const Path& path) {
  Model model =
      with_context(path.string(), [&] { return read_path(without_trailing_slash(path)); });
  model.path = path.string();
  return model;
}

Model parse_model(const Bytes& file) {
  return read_file(file, coreml::find_in({}));
}

void attach_data(Model& model, const Path& path) {
  if (!model.host) {
    fail("{}: only a .pte file has external data", model.path);
  }
  Host& host = *model.host;
  with_context(path.string(), [&] { executorch::attach_ptd(host, map_file(path)); });
}

}  // namespace aneroid
