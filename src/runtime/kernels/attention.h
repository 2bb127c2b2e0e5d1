#pragma once

#include <cstdint>
#include <span>

#include "runtime/kernels/stages.h"
#include "support/thread_pool.h"

namespace aneroid::kernels {

/// The sizes of one head, none of them zero, and the elements between the rows of each matrix.
struct AttentionShape {
  int64_t targets;
  int64_t sources;
  int64_t key_size;
  int64_t value_size;
  int64_t query_stride;
  int64_t key_stride;
  int64_t value_stride;
  int64_t out_stride;
  /// Whether the result is rounded to fp16.
  bool rounds = false;
  float scale = 1;
};

struct Head {
  const float* query;  ///< [targets, key_size]
  const float* key;    ///< [sources, key_size]
  const float* value;  ///< [sources, value_size]
  Grid mask;           ///< [targets, sources], added to the scores unless its data is null.
  float* out;          ///< [targets, value_size]
};

/// softmax(query * transpose(key) * scale + mask) * value, a few targets at a time, so
/// that the scores never leave the cache.
void attention(ThreadPool& pool, const AttentionShape& shape, std::span<const Head> heads);

}  // namespace aneroid::kernels
