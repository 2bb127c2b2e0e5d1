#include "support/bytes.h"

#include <algorithm>

#include "support/error.h"
#include "support/thread_pool.h"

namespace aneroid {
namespace {

constexpr uint64_t kBatchBytes = 16 << 20;

}  // namespace

Bytes::Bytes(std::string text) {
  auto owner = std::make_shared<const std::string>(std::move(text));
  data_ = reinterpret_cast<const uint8_t*>(owner->data());
  size_ = owner->size();
  owner_ = std::move(owner);
}

Bytes Bytes::slice(uint64_t offset, uint64_t size) const {
  require(holds(offset, size), "truncated or damaged: needs {} bytes at offset {} of only {}", size,
          offset, size_);
  return {owner_, data_ + offset, size};
}

void Content::append(Bytes bytes) {
  const size_t size = bytes.size();
  append(size, [bytes = std::move(bytes)] { return bytes; });
}

void Content::append(const Content& other) {
  pieces_.insert(pieces_.end(), other.pieces_.begin(), other.pieces_.end());
  size_ += other.size_;
}

void Content::append(uint64_t size, std::function<Bytes()> produce) {
  if (size > 0) {
    pieces_.push_back({size, std::move(produce)});
    size_ += size;
  }
}

void Content::pad_to(uint64_t alignment) {
  append(Bytes(std::string(align_up(size_, alignment) - size_, '\0')));
}

size_t Content::end_of_batch(size_t begin) const {
  size_t end = begin;
  for (uint64_t size = 0; end < pieces_.size() && size < kBatchBytes; ++end) {
    size += pieces_[end].size;
  }
  return end;
}

void Content::for_each_piece(const std::function<void(const Bytes&)>& visit) const {
  ThreadPool pool(size_ > kBatchBytes ? 0 : 1);
  std::vector<Bytes> ready;
  for (size_t begin = 0; begin < pieces_.size() || !ready.empty(); begin += ready.size()) {
    std::vector<Bytes> next(end_of_batch(begin) - begin);
    pool.parallel_for(std::ssize(next) + 1, [&](int64_t task) {
      if (task == 0) {
        std::ranges::for_each(ready, visit);
        return;
      }
      const Piece& piece = pieces_[begin + task - 1];
      next[task - 1] = piece.produce();
      ANEROID_ASSERT(next[task - 1].size() == piece.size);
    });
    ready = std::move(next);
  }
}

Bytes Content::flatten() const {
  if (pieces_.size() == 1) {
    return pieces_.front().produce();
  }
  std::string whole;
  whole.reserve(size_);
  for_each_piece([&](const Bytes& piece) { whole += piece.view(); });
  return Bytes(std::move(whole));
}

}  // namespace aneroid
