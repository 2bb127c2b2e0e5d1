#pragma once

#include <cstdint>

namespace aneroid {

// What a file may ask of Aneroid. Each is far above any real model; docs/limits.md lists them.

/// Blocks in blocks, types in types, pipelines in pipelines, JSON in JSON.
constexpr int kMaxNesting = 64;
/// Values in one function or method.
constexpr int64_t kMaxValues = 4'000'000;
/// Entries in a zip archive or a delegate's payload.
constexpr int64_t kMaxEntries = 200'000;
/// Pixels in a photo.
constexpr int64_t kMaxPixels = 250'000'000;

}  // namespace aneroid
