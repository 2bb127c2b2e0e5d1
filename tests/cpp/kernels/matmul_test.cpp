#include "runtime/kernels/matmul.h"

#include <algorithm>
#include <limits>

#include "kernels/harness.h"
#include "support/small_floats.h"

namespace aneroid::kernels {
namespace {

struct Size {
  int64_t m;
  int64_t n;
  int64_t k;
};

/// Sizes around the vectors, tiles, packed pieces and the limit between routines.
std::vector<Size> edge_sizes() {
  std::vector<Size> sizes = {{0, 3, 4}, {3, 0, 4},   {3, 4, 0},
                             {1, 1, 1}, {50, 1, 40}, {101, 70, 90}};
  for (const int64_t m : {1, 2, 3, 4, 5, 6, 7, 11, 12, 13}) {
    sizes.push_back({m, 19, 38});
  }
  for (const int64_t m : {1, 8}) {
    for (const int64_t n : {1, 3, 4, 5, 15, 16, 17, 32, 48, 63, 64, 65, 127, 128, 129, 300}) {
      sizes.push_back({m, n, 10});
    }
    for (const int64_t k : {1, 2, 7, 8, 9, 31, 32, 33, 62, 64, 66, 128, 1023, 1024, 1025, 2100}) {
      sizes.push_back({m, 18, k});
    }
  }
  sizes.push_back({2, 523, 300});
  return sizes;
}

/// Stores `values` as fp32 or fp16, and rounds them to what was stored.
Misaligned store_floats(std::vector<float>& values, Storage storage) {
  if (storage == Storage::kFloat32) {
    return Misaligned(values);
  }
  std::vector<uint16_t> halves;
  for (float& value : values) {
    halves.push_back(float_to_half(value));
    value = half_to_float(halves.back());
  }
  return Misaligned(halves);
}

/// With `gap`, rows are that much further apart than they need be, and there are biases.
void check_matmul(MatmulShape shape, int64_t items, int64_t gap, bool packs = false) {
  const int64_t m = shape.m;
  const int64_t n = shape.n;
  const int64_t k = shape.k;
  SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << " gap " << gap << " transposed "
                                  << shape.transpose_b << " packed " << packs);
  const int64_t lda = k + gap;
  const int64_t ldb = (shape.transpose_b ? k : n) + gap;
  const int64_t ldc = n + gap;
  const std::vector<float> a = random_floats(items * m * lda, 1);
  std::vector<float> b = random_floats(ldb * (shape.transpose_b ? n : k), 2);
  Misaligned stored = store_floats(b, shape.b_storage);
  const std::vector<float> row_bias = random_floats(items * m, 3);
  const std::vector<float> bias = random_floats(n, 4);

  std::vector<ExactSum> expected(items * m * ldc);
  for (int64_t index = 0; index < std::ssize(expected); ++index) {
    const int64_t i = index / ldc;
    const int64_t j = index % ldc;
    if (j >= n) {
      expected[index].add(kUntouched);
      continue;
    }
    for (int64_t p = 0; p < k; ++p) {
      expected[index].add(double{a[i * lda + p]} *
                          b[shape.transpose_b ? j * ldb + p : p * ldb + j]);
    }
    if (gap != 0) {
      expected[index].add(row_bias[i]);
      expected[index].add(bias[j]);
    }
  }
  if (gap != 0) {
    shape.lda = lda;
    shape.ldb = ldb;
    shape.ldc = ldc;
  }
  const Stage add{.operation = Operation::kAdd, .operand = {row_bias.data(), 1, true}};
  expect_sums(expected, [&](ThreadPool& pool, float* c) {
    const auto packed =
        packs ? std::make_unique<PackedMatrix>(pool, shape, stored.data()) : nullptr;
    std::vector<MatmulOperands> batch(items);
    for (int64_t item = 0; item < items; ++item) {
      batch[item] = {a.data() + item * m * lda, stored.data(), c + item * m * ldc};
      batch[item].packed = packed.get();
      if (gap != 0) {
        batch[item].bias = bias.data();
        batch[item].epilogue = {{&add, 1}, item * m};
      }
    }
    batched_matmul(pool, shape, batch);
  });
}

TEST(Matmul, MatchesItsTwinInEveryLayout) {
  for (const auto [m, n, k] : edge_sizes()) {
    for (const Storage storage : {Storage::kFloat32, Storage::kFloat16}) {
      for (int flags = 0; flags < 8; ++flags) {
        check_matmul({m, n, k, (flags & 1) != 0, storage}, 1, flags / 4 * 3, (flags & 2) != 0);
      }
    }
  }
}

TEST(Matmul, MatchesItsTwinInBatches) {
  for (const int64_t items : {0, 2, 29}) {
    check_matmul({.m = 1, .n = 150, .k = 64, .transpose_b = true}, items, 0);
    check_matmul({.m = 50, .n = 33, .k = 50}, items, 1);
  }
}

/// Element `index` of integer data, read the slow way.
int integer_at(const uint8_t* data, Storage storage, int64_t index) {
  if (storage == Storage::kInt8 || storage == Storage::kUint8) {
    return storage == Storage::kInt8 ? static_cast<int8_t>(data[index]) : data[index];
  }
  const int nibble = (data[index / 2] >> (index % 2 * 4)) & 0xF;
  return storage == Storage::kInt4 && nibble >= 8 ? nibble - 16 : nibble;
}

void check_quantized(Size size, Storage storage, int64_t block_n, int64_t block_k, bool offset) {
  const auto [m, n, k] = size;
  SCOPED_TRACE(testing::Message() << m << "x" << n << "x" << k << " blocks " << block_n << "x"
                                  << block_k << " storage " << static_cast<int>(storage));
  const bool is_narrow = storage == Storage::kInt4 || storage == Storage::kUint4;
  std::vector<uint8_t> bytes(is_narrow ? (n * k + 1) / 2 : n * k);
  std::ranges::generate(bytes, std::mt19937(1));
  Misaligned stored(bytes);
  const std::vector<float> x = random_floats(m * k, 2);
  const std::vector<float> bias = random_floats(n, 3);
  std::vector<float> scales = random_floats(n / block_n * (k / block_k), 4);
  std::vector<float> offsets = random_floats(std::ssize(scales), 5);
  for (float& value : offsets) {
    value = offset ? 4 * value + 5 : 0;
  }
  const Storage scale_storage = (m + block_k) % 2 == 0 ? Storage::kFloat16 : Storage::kFloat32;
  Misaligned stored_scales = store_floats(scales, scale_storage);
  Misaligned stored_offsets = store_floats(offsets, scale_storage);
  std::vector<ExactSum> expected(m * n);
  for (int64_t i = 0; i < m; ++i) {
    for (int64_t j = 0; j < n; ++j) {
      expected[i * n + j].add(bias[j]);
      for (int64_t p = 0; p < k; ++p) {
        const int64_t group = j / block_n * (k / block_k) + p / block_k;
        const double factor = static_cast<double>(x[i * k + p]) * scales[group];
        expected[i * n + j].add(factor * integer_at(bytes.data(), storage, j * k + p));
        expected[i * n + j].add(-factor * offsets[group]);
      }
    }
  }
  const Weights weights{stored.data(),
                        storage,
                        n,
                        k,
                        stored_scales.data(),
                        offset ? stored_offsets.data() : nullptr,
                        block_n,
                        block_k,
                        scale_storage};
  expect_sums(expected, [&](ThreadPool& pool, float* y) {
    linear(pool, size.m, weights, {.a = x.data(), .c = y, .bias = bias.data()});
  });
}

constexpr Storage kIntegers[] = {Storage::kInt8, Storage::kUint8, Storage::kInt4, Storage::kUint4};

TEST(Linear, MatchesItsTwinPerChannelAndPerTensor) {
  for (const Size size : edge_sizes()) {
    for (const Storage storage : kIntegers) {
      const int64_t whole_row = std::max<int64_t>(size.k, 1);
      check_quantized(size, storage, 1, whole_row, false);
      check_quantized(size, storage, std::max<int64_t>(size.n, 1), whole_row, true);
    }
  }
}

TEST(Linear, MatchesItsTwinWhereRowsAreSpacedOut) {
  check_matmul({7, 512, 1024, true}, 1, 0);
  check_quantized({7, 512, 1024}, Storage::kInt4, 1, 32, false);
}

TEST(Linear, LosesLittleOfAnActivationBesideALargeOne) {
  // Only the second activation has a weight.
  const uint8_t nibbles[] = {0x10, 0, 0, 0};
  const float scale = 1;
  ThreadPool pool(1);
  on_every_target([&] {
    for (const float size : {0x1p-80F, 1.0F, 0x1p80F}) {
      const float x[8] = {-2047 * size, 0x1.ffcp0F * size};
      float y = 0;
      linear(pool, 1, {nibbles, Storage::kUint4, 1, 8, &scale, nullptr, 1, 8}, {.a = x, .c = &y});
      EXPECT_EQ(y, x[1]);
    }
  });
}

TEST(Linear, MatchesItsTwinInGroups) {
  for (const int64_t block_k : {1, 3, 4, 8, 12, 16, 24, 32, 64, 128, 200}) {
    for (const Storage storage : kIntegers) {
      for (const int64_t m : {1, 3, 7}) {
        check_quantized({m, 9, block_k * 5}, storage, 1, block_k, false);
        check_quantized({m, 6, block_k * 11}, storage, 2, block_k, true);
        check_quantized({m, 66, block_k * 9}, storage, 2, block_k, block_k % 16 == 0);
      }
    }
  }
}

void check_palettes(Size size, Storage storage, bool is_scaled) {
  const auto [m, n, k] = size;
  const int64_t bits = bits_of(storage);
  std::vector<uint8_t> bytes((n * k * bits + 7) / 8);
  std::ranges::generate(bytes, std::mt19937(1));
  const std::vector<float> x = random_floats(m * k, 2);
  std::vector<float> palettes = random_floats(n / 3 << bits, 3);
  std::vector<uint16_t> halves(palettes.size());
  std::ranges::transform(palettes, halves.begin(), float_to_half);
  std::ranges::transform(halves, palettes.begin(), half_to_float);
  const std::vector<float> scales = random_floats(n, 4);
  std::vector<ExactSum> expected(m * n);
  for (int64_t index = 0; index < n * k; ++index) {
    int64_t code = 0;
    for (int64_t bit = (index + 1) * bits; bit-- > index * bits;) {
      code = 2 * code + (bytes[bit / 8] >> (bit % 8) & 1);
    }
    const int64_t j = index / k;
    const double weight = double{palettes[(j / 3 << bits) + code]} * (is_scaled ? scales[j] : 1);
    for (int64_t i = 0; i < m; ++i) {
      expected[i * n + j].add(weight * x[i * k + index % k]);
    }
  }
  Weights weights{
      bytes.data(),      storage,         n, k, is_scaled ? scales.data() : nullptr, nullptr, 1, k,
      Storage::kFloat32, palettes.data(), 3};
  const auto multiply = [&](ThreadPool& pool, float* y) {
    linear(pool, size.m, weights, {.a = x.data(), .c = y});
  };
  expect_sums(expected, multiply);
  weights.half_palettes = reinterpret_cast<const uint8_t*>(halves.data());
  expect_sums(expected, multiply);
}

TEST(Linear, MatchesItsTwinWithPalettes) {
  using enum Storage;
  for (const Storage storage : {kUint1, kUint2, kUint3, kUint4, kUint6, kUint8}) {
    for (const int64_t k : {15, 16, 17, 200, 1025, 1280}) {
      check_palettes({3, 132, k}, storage, true);
      check_palettes({1, 9, k}, storage, k % 2 == 0);
      check_palettes({7, 6, k}, storage, k % 2 == 1);
    }
  }
}

TEST(Linear, ReadsFloatWeights) {
  for (const Storage storage : {Storage::kFloat32, Storage::kFloat16}) {
    std::vector<float> values = {1, 2, 3, -4, 5, 0.5F};
    Misaligned stored = store_floats(values, storage);
    const float x[] = {1, 10, 100};
    const float bias[] = {0.25F, -1};
    std::vector<float> y(2);
    ThreadPool pool(1);
    linear(pool, 1, {stored.data(), storage, 2, 3}, {.a = x, .c = y.data(), .bias = bias});
    EXPECT_EQ(y, (std::vector<float>{321.25F, 95}));
  }
}

TEST(Linear, KeepsAnInfiniteActivationInfinite) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  const uint8_t nibbles[] = {0x11, 0x1F};
  const float scale = 2;
  const float x[] = {kInfinity, 1};
  std::vector<float> y(2);
  ThreadPool pool(1);
  linear(pool, 1, {nibbles, Storage::kInt4, 2, 2, &scale, nullptr, 2, 2}, {.a = x, .c = y.data()});
  EXPECT_EQ(y, (std::vector<float>{kInfinity, -kInfinity}));
}

TEST(Linear, KeepsAnActivationThatIsNotFiniteAtEveryPlace) {
  constexpr int64_t kLength = 136;
  const std::vector<uint8_t> ones(kLength / 2, 0x11);
  const float scale = 1;
  const Weights weights{ones.data(), Storage::kInt4, 1, kLength, &scale, nullptr, 1, kLength};
  ThreadPool pool(1);
  on_every_target([&] {
    for (const float odd : {INFINITY, -INFINITY, NAN}) {
      for (int64_t place = 0; place < kLength; ++place) {
        std::vector<float> x(kLength, 1);
        x[place] = odd;
        float y = 0;
        linear(pool, 1, weights, {.a = x.data(), .c = &y});
        ASSERT_TRUE(std::isnan(odd) ? std::isnan(y) : y == odd) << odd << " at " << place;
      }
    }
  });
}

}  // namespace
}  // namespace aneroid::kernels
