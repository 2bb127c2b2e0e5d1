#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "support/bytes.h"

namespace aneroid {

using Path = std::filesystem::path;

/// Files by their path within a folder, with "/" between its parts. A path that ends in "/" is an
/// empty folder.
using FileTree = std::map<std::string, Bytes>;

/// The same, yet to be written.
using ContentTree = std::map<std::string, Content>;

/// Maps a file for reading. The Error gives the cause, and leaves naming the file to the caller.
Bytes map_file(const Path& path);

/// Maps every file under `folder`, through symbolic links. Leaves out dangling links and the
/// litter that macOS adds.
FileTree map_folder(const Path& folder);

/// Whether `name` is a file such as .DS_Store, which macOS adds to folders and archives.
bool is_litter(std::string_view name);

/// Whether `path` stays inside the folder that it is joined to.
bool is_safe_relative_path(std::string_view path);

/// The entries of `tree` under `prefix`, which ends in "/", without that prefix.
FileTree subtree(const FileTree& tree, std::string_view prefix);

/// Writes a file whole or not at all: it appears by rename once it is on the disk.
void write_file(const Path& path, const Content& content);

/// The same for a folder, which takes the place of one that is there.
void write_folder(const Path& path, const ContentTree& files);

/// Puts the file or folder `staged` in the place of `path`, on the same file system, in one step.
void move_into_place(const Path& staged, const Path& path);

/// `path` without trailing slashes.
Path without_trailing_slash(const Path& path);

/// The last part of `path`, whether or not it ends in a slash.
inline std::string file_name(const Path& path) {
  return without_trailing_slash(path).filename().string();
}

/// Whether the two paths are the same file, or one lies inside the other.
bool overlap(const Path& a, const Path& b);

/// A new empty folder that is removed, with what it holds, when this goes away.
class TemporaryFolder {
 public:
  /// Makes it at `prefix` plus a few random letters; by default, in the system's place for them.
  explicit TemporaryFolder(const Path& prefix = std::filesystem::temp_directory_path() / "aneroid");
  ~TemporaryFolder();
  TemporaryFolder(const TemporaryFolder&) = delete;
  TemporaryFolder& operator=(const TemporaryFolder&) = delete;

  const Path& path() const { return path_; }

 private:
  Path path_;
};

}  // namespace aneroid
