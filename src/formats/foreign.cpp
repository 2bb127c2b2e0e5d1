#include "formats/foreign.h"

#include <algorithm>
#include <array>

#include "formats/coreml/proto.h"
#include "formats/coreml/wire.h"
#include "support/error.h"

namespace aneroid {
namespace {

struct Magic {
  size_t offset;
  std::string_view bytes;
  std::string_view kind;
};

constexpr auto kMagics = std::to_array<Magic>({
    {0, "GGUF", "a GGUF model"},
    {4, "TFL3", "a TensorFlow Lite model"},
    {0, "\x89HDF", "an HDF5 file, as Keras saves"},
    {8, "{\"", "a safetensors file of weights"},
    {0, "\x80\x02", "a Python pickle"},
    {0, "\x80\x04", "a Python pickle"},
    {0, "\x80\x05", "a Python pickle"},
    {0, "\x93NUMPY", "a NumPy array"},
    {0, "\x1f\x8b", "a gzip archive"},
    {257, "ustar", "a tar archive"},
    {0, "<!DOCTYPE html", kWebPage},
    {0, "<!doctype html", kWebPage},
});

/// Both ONNX and Core ML start with a version in field 1. Only ONNX has a graph in field 7.
bool looks_like_onnx(const Bytes& file) {
  constexpr int kGraph = 7;
  if (!file.view().starts_with('\x08')) {
    return false;
  }
  try {
    coreml::Fields field(file.view());
    while (field.next() && field.number() <= kGraph) {
      if (field.number() == kGraph) {
        return !field.bytes().empty();
      }
    }
  } catch (const Error&) {
    return false;  // Damaged, which the reader of Core ML's files will say.
  }
  return false;
}

}  // namespace

std::string_view foreign_kind(const Bytes& file) {
  if (looks_like_onnx(file)) {
    return kOnnxModel;
  }
  const auto* found = std::ranges::find_if(kMagics, [&](const Magic& magic) {
    return file.holds(magic.offset, 0) && file.view().substr(magic.offset).starts_with(magic.bytes);
  });
  return found == kMagics.end() ? "" : found->kind;
}

void require_fetched(const Bytes& file) {
  require(!coreml::is_lfs_pointer(file),
          "it is a Git LFS pointer, not the file; run `git lfs pull`");
}

}  // namespace aneroid
