#pragma once

#include <cstdint>
#include <memory>

namespace aneroid {

/// Uninitialised memory at a multiple of 64 bytes, from this thread's pool if one is in scope.
/// Throws an Error if the machine cannot supply it.
std::shared_ptr<uint8_t> allocate_buffer(uint64_t size);

/// Keeps released buffers for reuse, so that a program's second run allocates nothing and writes
/// to memory that is already mapped and cached. It grows only to what two runs use, however many
/// sizes it has seen. Buffers may outlive the pool.
class BufferPool {
 public:
  BufferPool();

  /// Makes `allocate_buffer` draw on a pool, on this thread, for as long as it lives.
  class Scope {
   public:
    explicit Scope(BufferPool& pool);
    ~Scope();
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;

   private:
    BufferPool* outer_;
  };

 private:
  friend std::shared_ptr<uint8_t> allocate_buffer(uint64_t size);
  struct Shelf;
  std::shared_ptr<Shelf> shelf_;
};

}  // namespace aneroid
