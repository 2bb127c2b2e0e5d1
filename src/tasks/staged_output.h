#pragma once

#include "ir/model.h"

namespace aneroid {

/// A model written beside where it is to go, so that it can be read back and checked first. Unless
/// it is committed, nothing is left.
class StagedOutput {
 public:
  /// Throws an Error that names `path` if a model of this kind cannot go there.
  StagedOutput(const Path& path, bool is_pte);

  /// Writes `model`, in the place of any written before, and returns what the file then holds.
  Model write(const Model& model) const;
  /// The same for a file's own bytes.
  Model write(const Bytes& file) const;
  /// Puts it in its place, unless a file that it may have been made from has changed meanwhile.
  void commit() const;

 private:
  Path staged() const { return folder_.path() / "model"; }
  Model read_back() const;

  InputFiles inputs_ = InputFiles::all_intact();
  Path path_;
  TemporaryFolder folder_;
};

}  // namespace aneroid
