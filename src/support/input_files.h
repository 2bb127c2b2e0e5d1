#pragma once

#include <filesystem>
#include <memory>
#include <vector>

#include "support/bytes.h"

namespace aneroid {

class MappedFile;

/// The mapped files that something was read from. Another process may rewrite or truncate one while
/// it is in use. Reading it then gives other bytes, or zeros, and never a crash; so whoever hands
/// on a result asks first whether the files are as they were.
class InputFiles {
 public:
  /// Those that anything in this process has mapped, and that have not changed so far.
  static InputFiles all_intact();

  /// Maps the whole of a file that is open for reading and not empty, and adds it.
  Bytes map(int descriptor, const std::filesystem::path& path);

  /// Throws an Error that names the file if one has been written to since it was mapped. One that
  /// was deleted or replaced by a rename still holds what it did.
  void require_unchanged() const;

  std::vector<std::filesystem::path> paths() const;

 private:
  std::vector<std::shared_ptr<const MappedFile>> files_;
};

/// If these bytes lie in a mapped file, stops holding them in memory. They can still be read.
void release_if_mapped(const void* data, size_t size);

}  // namespace aneroid
