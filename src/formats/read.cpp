#include "formats/read.h"

#include <algorithm>
#include <array>
#include <set>

#include "formats/coreml/compiled.h"
#include "formats/coreml/mil_text.h"
#include "formats/coreml/package.h"
#include "formats/coreml/proto.h"
#include "formats/executorch/ptd.h"
#include "formats/executorch/pte.h"
#include "formats/foreign.h"
#include "formats/torch/archive.h"
#include "formats/zip.h"
#include "support/error.h"
#include "support/text.h"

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

Model read_folder(const Path& folder, InputFiles& inputs) {
  if (is_core_ai_folder(folder)) {
    return model_of("aimodel", {.kind = "aimodel"});
  }
  // Looked for first, so that a folder given by mistake is not walked.
  const bool is_model = std::ranges::any_of(
      std::array{"Manifest.json", "model.mil", "coremldata.bin", "model0/model.mil"},
      [&](const char* name) { return is_file(folder / name); });
  return read_tree(is_model ? map_folder(folder, &inputs) : FileTree());
}

Model read_plain_file(const Bytes& file, coreml::FileFinder beside) {
  require(!file.empty(), "the file is empty");
  require_fetched(file);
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
  const std::string_view other = foreign_kind(file);
  // A model's first bytes may happen to hold the mark of another kind, but for ONNX's.
  require(
      coreml::looks_like_proto(file) && other != kOnnxModel,
      "it is {}not a model that Aneroid reads: a .pte, .mlpackage, .mlmodelc, .mlmodel, .mil or "
      ".pt2",
      other.empty() ? "" : std::string(other) + ", ");
  return model_of("mlmodel", coreml::read_proto(file, std::move(beside)));
}

std::string parent_in_archive(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

/// The models among an archive's other files: folders, which end in "/", and lone files.
std::vector<std::string> models_in(const FileTree& files) {
  std::set<std::string> places;
  for (const auto& [path, bytes] : files) {
    const Path name = Path(path).filename();
    if (name == "Manifest.json" || name == "coremldata.bin" || name == "model.mil") {
      places.insert(parent_in_archive(path));
    } else if (has_model_extension(name)) {
      places.insert(path);
    }
  }
  std::vector<std::string> outermost;
  for (const std::string& place : places) {
    if (outermost.empty() || !outermost.back().ends_with('/') ||
        !place.starts_with(outermost.back())) {
      outermost.push_back(place);
    }
  }
  return outermost;
}

Model read_torch_archive(const FileTree& files) {
  return {.format = "pt2",
          .source = std::make_shared<const torch::ExportedProgram>(torch::read_archive(files))};
}

/// The one model in an archive that also holds a licence, say.
Model read_among(const FileTree& files) {
  const std::vector<std::string> models =
      files.size() == 1 ? std::vector{files.begin()->first} : models_in(files);
  require(models.size() <= 1, "it holds several models ({}); unpack it and name one", join(models));
  if (models.empty() || models[0].ends_with('/')) {
    return read_tree(models.empty() ? FileTree() : subtree(files, models[0]));
  }
  const Bytes& file = files.at(models[0]);
  return with_context(models[0], [&] {
    return looks_like_zip(file) && models[0].ends_with(".pt2")
               ? read_torch_archive(unwrap_folder(read_zip(file)))
               : read_plain_file(file,
                                 coreml::find_in(subtree(files, parent_in_archive(models[0]))));
  });
}

Model read_file(const Bytes& file, coreml::FileFinder beside) {
  if (!looks_like_zip(file)) {
    return read_plain_file(file, std::move(beside));
  }
  FileTree files = unwrap_folder(read_zip(file));
  if (torch::is_archive(files)) {
    return read_torch_archive(files);
  }
  return coreml::is_package(files) || coreml::is_compiled(files) ? read_tree(std::move(files))
                                                                 : read_among(files);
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

Model read_path(const Path& path, InputFiles& inputs) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) {
    return read_folder(path, inputs);
  }
  const Bytes file = map_file(path, &inputs);
  if (const auto folder = enclosing_model(path)) {
    return read_folder(*folder, inputs);
  }
  return read_file(file, [&](const std::string& name) -> std::optional<Bytes> {
    const Path sibling = path.parent_path() / name;
    if (!is_file(sibling)) {
      return std::nullopt;
    }
    return with_context(name, [&] { return map_file(sibling, &inputs); });
  });
}

}  // namespace

bool is_core_ai_folder(const Path& path) {
  return is_file(path / "metadata.json") && is_file(path / "main.mlirb");
}

bool has_model_extension(const Path& path) {
  constexpr std::array kExtensions = {".pte", ".mlpackage", ".mlmodelc", ".mlmodel",
                                      ".mil", ".pt2",       ".aimodel"};
  return std::ranges::count(kExtensions, without_trailing_slash(path).extension().string()) > 0;
}

Model read_model(const Path& path) {
  InputFiles inputs;
  Model model =
      with_context(path.string(), [&] { return read_path(without_trailing_slash(path), inputs); });
  inputs.require_unchanged();
  model.path = path.string();
  model.files = std::move(inputs);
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
  with_context(path.string(), [&] {
    const Bytes file = map_file(path, &model.files);
    require_fetched(file);
    executorch::attach_ptd(host, file);
  });
}

}  // namespace aneroid
