#include "formats/coreml/package.h"

#include <algorithm>
#include <set>

#include "formats/coreml/proto.h"
#include "formats/json.h"
#include "support/content_hash.h"

namespace aneroid::coreml {
namespace {

constexpr const char* kManifest = "Manifest.json";
constexpr const char* kAuthor = "com.apple.CoreML";
constexpr std::string_view kData = "Data/";

std::string folder_of(const std::string& path) {
  return path.substr(0, path.rfind('/') + 1);
}

std::string root_model_path(const Bytes& manifest) {
  require(!is_lfs_pointer(manifest), "{} is a Git LFS pointer; run `git lfs pull`", kManifest);
  return reading_json(kManifest, [&] {
    const Json json = parse_json(manifest.view());
    const Json& root =
        json.at("itemInfoEntries").at(json.at("rootModelIdentifier").get<std::string>());
    const auto path = root.at("path").get<std::string>();
    require(is_safe_relative_path(path), "the model's path `{}` leads outside the package", path);
    return std::string(kData) + path;
  });
}

void add_item(Json& manifest, const std::string& path, const char* description) {
  const std::string inside = path.substr(kData.size());
  manifest["itemInfoEntries"][uuid_of(inside)] = {{"author", kAuthor},
                                                  {"description", description},
                                                  {"name", inside.substr(inside.rfind('/') + 1)},
                                                  {"path", inside}};
}

Json new_manifest(const std::string& model_path) {
  Json manifest = {{"fileFormatVersion", "1.0.0"}};
  add_item(manifest, model_path, "CoreML Model Specification");
  manifest["rootModelIdentifier"] = manifest["itemInfoEntries"].begin().key();
  return manifest;
}

bool lists(const Json& manifest, const std::string& path) {
  return std::ranges::any_of(member(manifest, "itemInfoEntries"), [&](const Json& item) {
    return member(item, "path") == path.substr(kData.size());
  });
}

bool holds_folder(const ContentTree& files, const std::string& folder) {
  const auto first = files.lower_bound(folder);
  return first != files.end() && first->first.starts_with(folder);
}

/// Apple's reader refuses a package unless its manifest and its weights folder agree.
void write_manifest(const Program& program, const std::string& model_path, ContentTree& files) {
  const bool is_new = program.carried.model_path.empty();
  Json manifest =
      is_new ? new_manifest(model_path) : parse_json(program.carried.files.at(kManifest).view());
  const std::string weights = folder_of(model_path) + "weights";
  const bool has_weights = holds_folder(files, weights + "/");
  const bool is_listed = lists(manifest, weights);
  if (has_weights && !is_listed) {
    add_item(manifest, weights, "CoreML Model Weights");
  } else if (is_listed && !has_weights) {
    files[weights + "/"] = {};
  }
  if (is_new || (has_weights && !is_listed)) {
    files[kManifest] = Content(dump_json(manifest, 4) + "\n");
  }
}

}  // namespace

bool is_package(const FileTree& files) {
  return files.contains(kManifest);
}

Program read_package(FileTree files) {
  require(is_package(files), "the package has no {}", kManifest);
  const std::string model_path = root_model_path(files.at(kManifest));
  const auto model = files.find(model_path);
  require(model != files.end(), "the package lacks {}, which its manifest lists", model_path);
  require(!is_lfs_pointer(model->second),
          "{} is a Git LFS pointer, not the model; run `git lfs pull`", model_path);
  require(looks_like_proto(model->second), "{} is not a Core ML model", model_path);

  const std::string folder = folder_of(model_path);
  const FileFinder find = find_in(subtree(files, folder));
  std::set<std::string> weight_files;
  Program program = with_context(model_path, [&] {
    return read_proto(model->second, [&](const std::string& path) {
      weight_files.insert(folder + path);
      return find(path);
    });
  });
  files.erase(model);
  if (program.missing_weights.empty()) {
    std::erase_if(files, [&](const auto& file) { return weight_files.contains(file.first); });
  }
  program.carried.files = std::move(files);
  program.carried.model_path = model_path;
  return program;
}

ContentTree write_package(const Program& program) {
  ContentTree files;
  std::string model_path = program.carried.model_path;
  if (model_path.empty()) {
    model_path = fmt::format("{}{}/model.mlmodel", kData, kAuthor);
  } else {
    for (const auto& [path, bytes] : program.carried.files) {
      files[path] = Content(bytes);
    }
  }
  WrittenProto written = write_proto(program);
  files[model_path] = Content(std::move(written.model));
  for (auto& [path, content] : written.weights) {
    files[folder_of(model_path) + path] = std::move(content);
  }
  write_manifest(program, model_path, files);
  return files;
}

}  // namespace aneroid::coreml
