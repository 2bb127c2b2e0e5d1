#pragma once

#include <bit>
#include <cstdint>
#include <cstring>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace aneroid {

static_assert(std::endian::native == std::endian::little,
              "every format read here is little-endian");

/// An immutable run of bytes that keeps its owner (a mapped file, a buffer) alive. Cheap to copy.
class Bytes {
 public:
  Bytes() = default;
  Bytes(std::shared_ptr<const void> owner, const void* data, size_t size)
      : owner_(std::move(owner)), data_(static_cast<const uint8_t*>(data)), size_(size) {}
  explicit Bytes(std::string text);

  /// A view of memory that the caller keeps alive.
  static Bytes borrow(const void* data, size_t size) { return {nullptr, data, size}; }

  const uint8_t* data() const { return data_; }
  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  std::string_view view() const { return {reinterpret_cast<const char*>(data_), size_}; }

  /// Whether nothing else refers to the owner.
  bool is_sole_owner() const { return owner_.use_count() == 1; }

  /// Whether `size` bytes at `offset` lie inside, without overflow.
  bool holds(uint64_t offset, uint64_t size) const {
    return offset <= size_ && size <= size_ - offset;
  }

  /// A part of these bytes. Throws an Error if it reaches past the end.
  Bytes slice(uint64_t offset, uint64_t size) const;

  /// The part of these bytes that `part` already points to.
  Bytes share(std::string_view part) const { return {owner_, part.data(), part.size()}; }

  /// The number stored at `offset`, at any alignment. Throws an Error if it is past the end.
  template <typename T>
  T read(uint64_t offset) const {
    T value;
    std::memcpy(&value, slice(offset, sizeof(T)).data(), sizeof(T));
    return value;
  }

 private:
  std::shared_ptr<const void> owner_;
  const uint8_t* data_ = nullptr;
  size_t size_ = 0;
};

/// The contents of a file yet to be written, as a list of pieces, so that weights go from the
/// mapped input to the output without being gathered in memory.
class Content {
 public:
  Content() = default;
  explicit Content(Bytes bytes) { append(std::move(bytes)); }
  explicit Content(std::string text) { append(Bytes(std::move(text))); }

  uint64_t size() const { return size_; }

  void append(Bytes bytes);
  void append(const Content& other);

  /// Appends `size` bytes that `produce` makes each time they are needed, on any thread.
  void append(uint64_t size, std::function<Bytes()> produce);

  /// Appends zeros up to the next multiple of `alignment`.
  void pad_to(uint64_t alignment);

  /// Hands each piece to `visit`, in order, while other threads make the next few.
  void for_each_piece(const std::function<void(const Bytes&)>& visit) const;

  /// All pieces as one run of bytes; a copy unless there is only one.
  Bytes flatten() const;

 private:
  friend class ContentHash;

  struct Piece {
    uint64_t size;
    std::function<Bytes()> produce;
  };

  /// The end of the pieces from `begin` on that may be in memory together.
  size_t end_of_batch(size_t begin) const;

  std::vector<Piece> pieces_;
  uint64_t size_ = 0;
};

/// Appends a number's bytes to `out`.
template <typename T>
void append_raw(std::string& out, T value) {
  out.append(reinterpret_cast<const char*>(&value), sizeof(T));
}

/// The least multiple of `alignment` that is not below `value`.
constexpr uint64_t align_up(uint64_t value, uint64_t alignment) {
  return (value + alignment - 1) / alignment * alignment;
}

}  // namespace aneroid
