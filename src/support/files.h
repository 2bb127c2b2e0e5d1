#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <string_view>

#include "support/bytes.h"
#include "support/input_files.h"

namespace aneroid {

using Path = std::filesystem::path;

/// Files by their path within a folder, with "/" between its parts. A path that ends in "/" is an
/// empty folder.
using FileTree = std::map<std::string, Bytes>;

/// The same, yet to be written.
using ContentTree = std::map<std::string, Content>;

/// Maps a file for reading. The Error gives the cause, and leaves naming the file to the caller.
/// The file is added to `inputs`, if given.
Bytes map_file(const Path& path, InputFiles* inputs = nullptr);

/// Maps every file under `folder`, through symbolic links. Leaves out dangling links and the
/// litter that macOS adds.
FileTree map_folder(const Path& folder, InputFiles* inputs = nullptr);

/// Whether `name` is a file such as .DS_Store, which macOS adds to folders and archives.
bool is_litter(std::string_view name);

/// Whether `path` stays inside the folder that it is joined to.
bool is_safe_relative_path(std::string_view path);

/// The entries of `tree` under `prefix`, which ends in "/", without that prefix.
FileTree subtree(const FileTree& tree, std::string_view prefix);

/// Writes a file whole or not at all: it appears by rename once it is on the disk. A link at
/// `path` stays, and what it leads to is written.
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

/// What `path` leads to if it is a symbolic link, whether or not that exists; else itself.
Path followed(const Path& path);

/// A new empty folder that is removed, with what it holds, when this goes away or a signal ends the
/// process.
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
