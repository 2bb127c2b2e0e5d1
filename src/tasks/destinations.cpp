#include "tasks/destinations.h"

#include <sys/stat.h>
#include <unistd.h>

#include <vector>

#include "support/error.h"

namespace aneroid {
namespace {

/// The same for every name of one file, through links and whatever the case of its letters.
std::string identity_of(const Path& resolved) {
  struct stat status{};
  return ::stat(resolved.c_str(), &status) == 0 ? fmt::format("{}:{}", status.st_dev, status.st_ino)
                                                : resolved.string();
}

/// The identities of what `path` leads to, and then of each folder around that.
std::vector<std::string> lineage_of(const Path& path) {
  std::error_code error;
  const Path absolute =
      std::filesystem::absolute(with_context(path.string(), [&] { return followed(path); }), error);
  const Path canonical = std::filesystem::weakly_canonical(absolute, error);
  Path place = without_trailing_slash(error ? absolute : canonical);
  std::vector<std::string> lineage = {identity_of(place)};
  while (place.has_relative_path()) {
    place = place.parent_path();
    lineage.push_back(identity_of(place));
  }
  return lineage;
}

void require_writable_folder(const Path& folder) {
  std::error_code ignored;
  require(std::filesystem::is_directory(folder, ignored), "there is no folder {}", folder.string());
  require(::access(folder.c_str(), W_OK | X_OK) == 0, "permission denied");
}

}  // namespace

void Destinations::claim(const Path& path, const std::string& description) {
  const std::vector<std::string> lineage = lineage_of(path);
  claimed_.try_emplace(lineage[0], description);
  for (size_t i = 1; i < lineage.size(); ++i) {
    enclosing_.try_emplace(lineage[i], description);
  }
}

void Destinations::protect(const Path& input) {
  if (!input.empty()) {
    claim(input, "the input " + input.string());
  }
}

void Destinations::protect(const Model& input) {
  protect(input.path);
  for (const Path& file : input.files.paths()) {
    // A package that was opened by one of its files is an input as a whole.
    protect(file.filename() == "Manifest.json" ? file.parent_path() : file);
  }
}

void Destinations::require_apart(const Path& output) const {
  const std::vector<std::string> lineage = lineage_of(output);
  const auto require_absent = [&](const auto& taken, const std::string& identity) {
    if (const auto found = taken.find(identity); found != taken.end()) {
      fail("{}: writing it would change {}", output.string(), found->second);
    }
  };
  for (const std::string& identity : lineage) {
    require_absent(claimed_, identity);
  }
  require_absent(enclosing_, lineage[0]);
}

void Destinations::add(const Path& output, FileKind kind) {
  if (output.empty()) {
    return;
  }
  require_apart(output);
  with_context(output.string() + ": cannot write", [&] {
    const Path target = followed(output);
    require(is_folder(kind) || output.has_filename(), "it is named as a folder");
    require_room_for(kind, target);
    require_writable_folder(target.has_parent_path() ? target.parent_path() : ".");
  });
  claim(output, "the other output " + output.string());
}

void write_output(const Path& path, FileKind kind, const Content& content) {
  Destinations().add(path, kind);
  write_file(path, content);
}

}  // namespace aneroid
