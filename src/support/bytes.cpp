#include "support/bytes.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "support/error.h"

namespace aneroid {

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
    pieces_.push_back(std::move(produce));
    size_ += size;
  }
}

void Content::pad_to(uint64_t alignment) {
  append(Bytes(std::string(align_up(size_, alignment) - size_, '\0')));
}

void Content::for_each_piece(const std::function<void(const Bytes&)>& visit) const {
  uint64_t produced = 0;
  for (const auto& produce : pieces_) {
    const Bytes piece = produce();
    produced += piece.size();
    visit(piece);
  }
  ANEROID_ASSERT(produced == size_);
}

Bytes Content::flatten() const {
  if (pieces_.size() == 1) {
    return pieces_.front()();
  }
  std::string whole;
  whole.reserve(size_);
  for_each_piece([&](const Bytes& piece) { whole += piece.view(); });
  return Bytes(std::move(whole));
}

std::string content_uuid(const Content& content) {
  XXH3_state_t state{};
  XXH3_128bits_reset(&state);
  content.for_each_piece(
      [&](const Bytes& piece) { XXH3_128bits_update(&state, piece.data(), piece.size()); });
  const XXH128_hash_t hash = XXH3_128bits_digest(&state);
  return fmt::format("{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", hash.high64 >> 32,
                     (hash.high64 >> 16) & 0xFFFF, hash.high64 & 0xFFFF, hash.low64 >> 48,
                     hash.low64 & 0xFFFFFFFFFFFF);
}

}  // namespace aneroid
