#pragma once

#include "ir/tensor.h"
#include "support/buffer_pool.h"

// How a session holds values: fp16 as fp32, so that kernels read one format and Numerics::Fp32
// differs only in what it leaves unrounded.
namespace aneroid {

/// Keeps long-lived and one-off buffers out of the pool that serves a run's activations.
struct OwnBuffers {
  BufferPool pool;
  BufferPool::Scope scope{pool};
};

inline DType storage_dtype(DType declared) {
  return declared == DType::F16 ? DType::F32 : declared;
}

/// `value` as a session holds a `declared` one. If `rounds`, an fp16 value is rounded.
Tensor stored(Tensor value, DType declared, bool rounds);

}  // namespace aneroid
