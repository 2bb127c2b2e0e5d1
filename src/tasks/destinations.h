#pragma once

#include <map>
#include <string>

#include "ir/model.h"
#include "tasks/file_kind.h"

namespace aneroid {

/// Judges the outputs of one task before any is written: none may change an input, another output
/// or a file of another kind. Tell it every input first. An empty path stands for no file.
class Destinations {
 public:
  void protect(const Path& input);
  /// Also the files beside the model that it reads.
  void protect(const Model& input);

  /// Throws an Error that names `output` unless it can be written.
  void add(const Path& output, FileKind kind);

  /// The part of that which asks only whether `output` would change an input or another output.
  void require_apart(const Path& output) const;

 private:
  void claim(const Path& path, const std::string& description);

  /// By the identity of a file or folder, what messages call it.
  std::map<std::string, std::string> claimed_;
  /// The same for each folder around one.
  std::map<std::string, std::string> enclosing_;
};

/// The kind that a model is written as.
inline FileKind written_kind(const Model& model) {
  return model.host ? FileKind::Pte : FileKind::Package;
}

/// Writes a file, whole or not at all, unless something of another kind is there.
void write_output(const Path& path, FileKind kind, const Content& content);

}  // namespace aneroid
