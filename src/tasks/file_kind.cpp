#include "tasks/file_kind.h"

#include <algorithm>
#include <array>
#include <optional>

#include "formats/coreml/mil_text.h"
#include "formats/coreml/proto.h"
#include "formats/executorch/ptd.h"
#include "formats/executorch/pte.h"
#include "formats/foreign.h"
#include "formats/json.h"
#include "formats/read.h"
#include "formats/zip.h"
#include "support/text.h"
#include "tasks/plan.h"

namespace aneroid {
namespace {

namespace fs = std::filesystem;

std::optional<FileKind> kind_by_name(const Path& path) {
  using Extension = std::pair<std::string_view, FileKind>;
  constexpr auto kExtensions = std::to_array<Extension>({{".pte", FileKind::Pte},
                                                         {".mlpackage", FileKind::Package},
                                                         {".aimodel", FileKind::CoreAi},
                                                         {".npz", FileKind::Arrays},
                                                         {".npy", FileKind::Arrays},
                                                         {".html", FileKind::Page},
                                                         {".htm", FileKind::Page}});
  const auto* found =
      std::ranges::find(kExtensions, lower_case(path.extension().string()), &Extension::first);
  return found == kExtensions.end() ? std::nullopt : std::optional(found->second);
}

bool holds_arrays(const Bytes& file) {
  if (!looks_like_zip(file)) {
    return file.view().starts_with("\x93NUMPY");
  }
  return std::ranges::all_of(read_zip(file),
                             [](const auto& entry) { return entry.first.ends_with(".npy"); });
}

/// Whether what is at `path` reads as `kind`.
bool reads_as(FileKind kind, const Path& path) {
  try {
    const Bytes file = map_file(kind == FileKind::Package
                                    ? path / "Manifest.json"
                                    : (kind == FileKind::CoreAi ? path / "metadata.json" : path));
    switch (kind) {
      case FileKind::Pte:
        return executorch::looks_like_pte(file);
      case FileKind::Package:
        return member(parse_json(file.view()), "rootModelIdentifier").is_string();
      case FileKind::CoreAi:
        return is_core_ai_folder(path);
      case FileKind::Arrays:
        return holds_arrays(file);
      case FileKind::Page:
        return contains(file.view().substr(0, 1024), "<title>Aneroid report</title>");
      case FileKind::Baseline:
        return file.view().starts_with('{') &&
               member(parse_json(file.view()), "accepted").is_array();
      case FileKind::Plan:
        return !read_plans(path).empty();
      case FileKind::Recording:
        return file.view().starts_with('{') &&
               member(parse_json(file.view().substr(0, file.view().find('\n'))), "runs").is_array();
    }
  } catch (const Error&) {
    return false;
  }
  return false;
}

/// Whether a file's content belies a name that says `kind`, as a damaged one's does not.
bool is_something_else(FileKind kind, const Bytes& file) {
  const std::string_view foreign = foreign_kind(file);
  return executorch::looks_like_pte(file) || executorch::looks_like_ptd(file) ||
         looks_like_zip(file) || coreml::looks_like_proto(file) ||
         coreml::looks_like_mil(file.view()) ||
         (!foreign.empty() && (kind != FileKind::Page || foreign != kWebPage));
}

/// The paths within a package that its manifest accounts for.
std::vector<std::string> listed_items(const FileTree& files) {
  // ExecuTorch's exporter leaves the last two beside the manifest.
  std::vector<std::string> items = {"Manifest.json", "executorch_debug_handle_mapping.json",
                                    "debug_info.json"};
  if (const auto manifest = files.find(items[0]); manifest != files.end()) {
    const Json json = parse_json(manifest->second.view());
    for (const Json& item : member(json, "itemInfoEntries")) {
      if (const Json& path = member(item, "path"); path.is_string()) {
        items.push_back("Data/" + path.get<std::string>());
      }
    }
  }
  return items;
}

}  // namespace

std::string_view name_of(FileKind kind) {
  constexpr std::array kNames = {"a .pte",     "a .mlpackage", "a .npz",      "a web page",
                                 "a baseline", "a plan",       "a recording", "a .aimodel"};
  return kNames.at(static_cast<size_t>(kind));
}

void require_room_for(FileKind kind, const Path& path) {
  const std::optional<FileKind> named = kind_by_name(path);
  require(named ? named == kind : !has_model_extension(path) && path.extension() != ".ptd",
          "it is named as a {}, and this can only be written as {}", path.extension().string(),
          name_of(kind));
  std::error_code ignored;
  const fs::file_status status = fs::status(path, ignored);
  if (!fs::exists(status)) {
    return;
  }
  if (fs::is_directory(status)) {
    require(is_folder(kind), "it is a folder");
    require(fs::is_empty(path, ignored) || reads_as(kind, path), "it is a folder, and not {}",
            name_of(kind));
    return;
  }
  require(fs::is_regular_file(status), "it is a pipe or a device, not a regular file");
  require(!is_folder(kind), "a file is already there");
  const Bytes file = map_file(path);
  require(file.empty() || reads_as(kind, path) || (named && !is_something_else(kind, file)),
          "the file that is there is not {}; remove it, or choose another name", name_of(kind));
}

void require_nothing_lost(const Path& old, const Path& replacement) {
  std::error_code ignored;
  if (!fs::is_directory(old, ignored)) {
    return;
  }
  const FileTree files = map_folder(old);
  const FileTree kept = map_folder(replacement);
  const std::vector<std::string> items =
      is_core_ai_folder(old) ? std::vector<std::string>{"metadata.json", "main.mlirb", "main.hash"}
                             : listed_items(files);
  for (const auto& [name, bytes] : files) {
    const auto is_part = [&name = name](const std::string& item) {
      return name == item || name.starts_with(item + "/");
    };
    const auto copy = kept.find(name);
    require(name.ends_with('/') || std::ranges::any_of(items, is_part) ||
                (copy != kept.end() && copy->second.view() == bytes.view()),
            "it holds {}, which is no part of a model and would be lost", name);
  }
}

}  // namespace aneroid
