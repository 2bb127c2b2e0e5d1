#include "support/content_hash.h"

#define XXH_INLINE_ALL
#include <fmt/format.h>
#include <xxhash.h>

#include <mutex>
#include <optional>

#include "support/thread_pool.h"

namespace aneroid {

std::string uuid_of(std::string_view text) {
  const XXH128_hash_t hash = XXH3_128bits(text.data(), text.size());
  return fmt::format("{:08x}-{:04x}-{:04x}-{:04x}-{:012x}", hash.high64 >> 32,
                     (hash.high64 >> 16) & 0xFFFF, hash.high64 & 0xFFFF, hash.low64 >> 48,
                     hash.low64 & 0xFFFFFFFFFFFF);
}

/// Remembers the hash of its bytes from the first time that any thread makes them.
class ContentHash::Piece {
 public:
  explicit Piece(std::function<Bytes()> produce) : produce_(std::move(produce)) {}

  Bytes bytes() {
    Bytes made = produce_();
    remember([&] { return made; });
    return made;
  }

  XXH128_hash_t hash() { return remember(produce_); }

 private:
  XXH128_hash_t remember(const std::function<Bytes()>& produce) {
    const std::scoped_lock lock(mutex_);
    if (!hash_) {
      const Bytes made = produce();
      hash_ = XXH3_128bits(made.data(), made.size());
    }
    return *hash_;
  }

  std::function<Bytes()> produce_;
  std::mutex mutex_;
  /// Not text: a small allocation for each piece would keep the heap from reusing their memory.
  std::optional<XXH128_hash_t> hash_;
};

Content ContentHash::add(const Content& content) {
  Content watched;
  for (const auto& [size, produce] : content.pieces_) {
    pieces_.push_back(std::make_shared<Piece>(produce));
    watched.append(size, [piece = pieces_.back()] { return piece->bytes(); });
  }
  return watched;
}

std::string ContentHash::uuid() const {
  constexpr size_t kFewPieces = 2;
  ThreadPool pool(pieces_.size() > kFewPieces ? 0 : 1);
  pool.parallel_for(std::ssize(pieces_), [&](int64_t i) { pieces_[i]->hash(); });
  std::string all;
  for (const auto& piece : pieces_) {
    append_raw(all, piece->hash());
  }
  return uuid_of(all);
}

}  // namespace aneroid
