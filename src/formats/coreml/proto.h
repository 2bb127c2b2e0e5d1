#pragma once

#include "formats/coreml/weights.h"
#include "ir/program.h"

namespace aneroid::coreml {

/// Whether `file` starts as a Core ML protobuf does.
bool looks_like_proto(const Bytes& file);

/// Reads a .mlmodel. The program refers to `file` and to the weight files, and copies neither.
Program read_proto(const Bytes& file, FileFinder find_weights);

/// A program as files.
struct WrittenProto {
  std::string model;
  /// By path from the folder that holds the model. Empty if the program's weights are missing.
  ContentTree weights;
};

WrittenProto write_proto(const Program& program);

}  // namespace aneroid::coreml
