#pragma once

#include "host/core_ai.h"
#include "ir/model.h"
#include "tasks/file_kind.h"

namespace aneroid {

/// A model written beside where it is to go, so that it can be read back and checked first. Unless
/// it is committed, nothing is left.
class StagedOutput {
 public:
  /// Throws an Error that names `path` if a model of this kind cannot go there.
  StagedOutput(const Path& path, FileKind kind);
  StagedOutput(const Path& path, bool is_pte)
      : StagedOutput(path, is_pte ? FileKind::Pte : FileKind::Package) {}

  /// Writes `model`, in the place of any written before, and returns what the file then holds.
  Model write(const Model& model) const;
  /// The same for a file's own bytes.
  Model write(const Bytes& file) const;
  /// Makes a Core AI model of the package that was written, and returns where that is for now. The
  /// plain one is committed in the package's place.
  Path convert(CoreAi& core_ai, const std::vector<KeptBuffer>& buffers, Sums sums) const;

  /// Puts it in its place, unless a file that it may have been made from has changed meanwhile.
  void commit() const;

 private:
  Path staged() const { return folder_.path() / "model"; }
  Path converted(Sums sums) const {
    return folder_.path() / (sums == Sums::Plain ? "model.aimodel" : "wide.aimodel");
  }
  Model read_back() const;

  InputFiles inputs_ = InputFiles::all_intact();
  FileKind kind_;
  Path path_;
  TemporaryFolder folder_;
};

}  // namespace aneroid
