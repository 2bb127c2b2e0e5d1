#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "ir/function.h"
#include "support/files.h"

namespace aneroid::coreml {

/// Finds a file by its path from the folder that holds the program.
using FileFinder = std::function<std::optional<Bytes>(const std::string& path)>;

/// A finder over files that are already mapped.
FileFinder find_in(FileTree files);

/// Whether `file` is the stand-in that Git leaves for a large file that was not fetched.
bool is_lfs_pointer(const Bytes& file);

/// Turns references into weight files into tensors, without touching the data.
class WeightReader {
 public:
  explicit WeightReader(FileFinder find) : find_(std::move(find)) {}

  /// A deferred view of the blob, or a missing tensor if its file is not at hand.
  Tensor read(const BlobLocation& location, const Type& type);

  /// Why some weights cannot be read and how to get them; empty if all can.
  const std::string& missing() const { return missing_; }

 private:
  struct File {
    Bytes bytes;
    std::shared_ptr<const std::string> missing;
  };

  const File& open(const std::string& name);

  FileFinder find_;
  std::map<std::string, File> files_;
  std::string missing_;
};

/// Lays constants out in weight files.
class WeightWriter {
 public:
  /// With `keep_locations`, no file is written and constants stay where they say they are, which
  /// is how a program goes on without its weights.
  explicit WeightWriter(bool keep_locations) : keep_locations_(keep_locations) {}

  /// Where `literal` will lie; nothing if it has to be written inline.
  std::optional<BlobLocation> place(const Literal& literal);

  /// The files, by their paths from the folder that holds the program.
  ContentTree files() const;

 private:
  struct File {
    uint32_t blobs = 0;
    /// All that follows the header.
    Content body;
  };

  BlobLocation append(const std::string& name, const Tensor& tensor);

  bool keep_locations_;
  std::map<std::string, File> files_;
  std::map<BlobLocation, BlobLocation> moved_;
  std::map<const Literal*, BlobLocation> added_;
};

/// Whether coremltools would put this constant in a weight file.
bool belongs_in_weight_file(const Tensor& tensor, Opset opset);

}  // namespace aneroid::coreml
