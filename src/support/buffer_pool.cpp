#include "support/buffer_pool.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cstdlib>
#include <map>
#include <mutex>
#include <utility>

#include "support/bytes.h"
#include "support/error.h"
#include "support/interruption.h"

namespace aneroid {
namespace {

constexpr uint64_t kAlignment = 64;
constexpr uint64_t kHugePage = 2 << 20;
// Below this size, malloc's own free lists are as quick as a pool.
constexpr uint64_t kSmallestPooled = 4096;

thread_local BufferPool* current_pool = nullptr;

struct Free {
  void operator()(uint8_t* memory) const { std::free(memory); }
};
using Memory = std::unique_ptr<uint8_t, Free>;

Memory allocate_from_system(uint64_t size) {
  // The system would grant more than it has, and kill the process once the pages were touched.
  static const uint64_t physical = sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE);
  const uint64_t alignment = size >= kHugePage ? kHugePage : kAlignment;
  void* memory = nullptr;
  if (size >= physical || posix_memalign(&memory, alignment, size + 1) != 0) {
    memory = nullptr;
  }
  require(memory != nullptr, "a tensor of {} bytes does not fit in this machine's memory", size);
#ifdef MADV_HUGEPAGE
  // Fewer page faults at first, and fewer misses in the TLB after. It is only advice.
  if (alignment == kHugePage) {
    madvise(memory, size, MADV_HUGEPAGE);
  }
#endif
  return Memory(static_cast<uint8_t*>(memory));
}

}  // namespace

struct BufferPool::Shelf {
  struct Idle {
    Memory memory;
    uint64_t last_run;
  };

  std::mutex mutex;
  std::multimap<uint64_t, Idle> idle;
  /// Each scope is one run.
  uint64_t run = 0;
  uint64_t trimmed_in = 0;

  /// The smallest idle buffer that fits without wasting most of itself, else a new one.
  std::pair<uint64_t, Memory> take(uint64_t size) {
    const std::lock_guard lock(mutex);
    const auto fit = idle.lower_bound(size);
    if (fit != idle.end() && fit->first / 2 <= size) {
      auto node = idle.extract(fit);
      return {node.key(), std::move(node.mapped().memory)};
    }
    // A run that needs more has new sizes, so what even the run before it left alone can go.
    if (std::exchange(trimmed_in, run) != run) {
      std::erase_if(idle, [&](const auto& entry) { return entry.second.last_run + 1 < run; });
    }
    return {size, allocate_from_system(size)};
  }
};

BufferPool::BufferPool() : shelf_(std::make_shared<Shelf>()) {}

BufferPool::Scope::Scope(BufferPool& pool) : outer_(current_pool) {
  current_pool = &pool;
  const std::lock_guard lock(pool.shelf_->mutex);
  ++pool.shelf_->run;
}

BufferPool::Scope::~Scope() {
  current_pool = outer_;
}

std::shared_ptr<uint8_t> allocate_buffer(uint64_t size) {
  Interruptible::poll();  // All long work comes by here.
  if (current_pool == nullptr || size < kSmallestPooled) {
    return allocate_from_system(size);
  }
  auto [capacity, memory] = current_pool->shelf_->take(size);
  const auto give_back = [home = std::weak_ptr(current_pool->shelf_),
                          capacity = capacity](uint8_t* released) {
    Memory owned(released);
    if (const auto shelf = home.lock()) {
      const std::lock_guard lock(shelf->mutex);
      // Ahead of its equals, as the latest to be used is the likeliest to be cached.
      shelf->idle.emplace_hint(shelf->idle.lower_bound(capacity), capacity,
                               BufferPool::Shelf::Idle{std::move(owned), shelf->run});
    }
  };
  return {memory.release(), give_back};
}

}  // namespace aneroid
