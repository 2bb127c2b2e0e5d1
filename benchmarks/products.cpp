// A C interface to the kernels, for products.py.
#include <memory>
#include <vector>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/targets.h"

namespace {

namespace kernels = aneroid::kernels;

std::unique_ptr<aneroid::ThreadPool> pool;

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

/// Makes the thread pool, and returns the name of the instruction set in use.
const char* start(int64_t threads) {
  pool = std::make_unique<aneroid::ThreadPool>(threads);
  return kernels::active_target();
}

void run_linear(const float* x, const void* data, const float* scales, float* y, int64_t storage,
                int64_t m, int64_t k, int64_t n, int64_t group) {
  const kernels::Weights weights{
      data, static_cast<kernels::Storage>(storage), n, k, scales, nullptr, 1, group};
  kernels::linear(*pool, m, weights, {.a = x, .c = y});
}

void run_matmul(const float* a, const float* b, float* c, int64_t items, int64_t m, int64_t k,
                int64_t n) {
  std::vector<kernels::MatmulOperands> batch(items);
  for (int64_t i = 0; i < items; ++i) {
    batch[i] = {a + i * m * k, b + i * k * n, c + i * m * n};
  }
  kernels::batched_matmul(*pool, {m, n, k}, batch);
}

}  // extern "C"
#pragma GCC visibility pop
