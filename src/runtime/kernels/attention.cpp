#include "runtime/kernels/attention.h"

#include <algorithm>
#include <optional>
#include <vector>

#include "runtime/kernels/matmul.h"
#include "runtime/kernels/rows.h"
#include "runtime/kernels/tasks.h"
#include "support/buffer_pool.h"

namespace aneroid::kernels {
namespace {

/// The targets that are attended from at a time.
constexpr int64_t kTargets = 48;

/// One thread's work on a series of blocks of targets.
class Attender {
 public:
  explicit Attender(const AttentionShape& shape)
      : shape_(shape),
        stride_(divide_up(shape.sources, 16) * 16),
        memory_(allocate_buffer(std::min(kTargets, shape.targets) * stride_ * sizeof(float))) {}

  void attend(const Head& head, int64_t first) {
    const int64_t rows = std::min(kTargets, shape_.targets - first);
    auto* scores = reinterpret_cast<float*>(memory_.get());
    // Rows as long as whole vectors keep every tile aligned.
    const MatmulShape scoring{rows,
                              shape_.sources,
                              shape_.key_size,
                              true,
                              Storage::kFloat32,
                              shape_.query_stride,
                              shape_.key_stride,
                              stride_};
    const MatmulShape mixing{
        rows,    shape_.value_size,   shape_.sources,   false, Storage::kFloat32,
        stride_, shape_.value_stride, shape_.out_stride};
    matmul(alone_, scoring,
           {.a = head.query + first * shape_.query_stride,
            .b = head.key,
            .c = scores,
            .packed = packed(keys_, scoring, head.key)});
    float shares[kTargets];
    for (int64_t row = 0; row < rows; ++row) {
      const float* mask = head.mask.data != nullptr ? head.mask.at(first + row, 0) : nullptr;
      shares[row] = static_cast<float>(
          1 / exponentiate_row(scores + row * stride_, shape_.sources, shape_.scale,
                               head.mask.repeats_in_row ? spread(*mask) : mask));
    }
    // A row of the result is shorter than one of the scores, so that is what is normalised.
    const Stage normalising{
        .operation = Operation::kMultiply, .rounds = shape_.rounds, .operand = {shares, 1, true}};
    matmul(alone_, mixing,
           {.a = scores,
            .b = head.value,
            .c = head.out + first * shape_.out_stride,
            .epilogue = {{&normalising, 1}},
            .packed = packed(values_, mixing, head.value)});
  }

 private:
  struct Packed {
    const float* source = nullptr;
    std::optional<PackedMatrix> matrix;
  };

  /// Packs a matrix once for all the blocks and heads in a row that share it, if that pays.
  const PackedMatrix* packed(Packed& held, const MatmulShape& shape, const float* source) {
    if (shape_.targets <= kFewRows) {
      return nullptr;
    }
    if (held.source != source) {
      held.matrix.reset();
      held = {source, PackedMatrix(alone_, shape, source)};
    }
    return &*held.matrix;
  }

  const float* spread(float value) {
    mask_row_.assign(shape_.sources, value);
    return mask_row_.data();
  }

  const AttentionShape& shape_;
  int64_t stride_;
  std::shared_ptr<uint8_t> memory_;
  ThreadPool alone_{1};
  Packed keys_;
  Packed values_;
  std::vector<float> mask_row_;
};

}  // namespace

void attention(ThreadPool& pool, const AttentionShape& shape, std::span<const Head> heads) {
  const int64_t blocks = divide_up(shape.targets, kTargets);
  for_each_range(pool, std::ssize(heads) * blocks, shape.sources * shape.key_size,
                 [&](int64_t begin, int64_t end) {
                   Attender attender(shape);
                   for (int64_t task = begin; task < end; ++task) {
                     attender.attend(heads[task / blocks], task % blocks * kTargets);
                   }
                 });
}

}  // namespace aneroid::kernels
