#include "support/thread_pool.h"

#include <gtest/gtest.h>

#include <atomic>
#include <chrono>
#include <latch>
#include <thread>
#include <vector>

#include "support/error.h"

namespace aneroid {
namespace {

void expect_each_index_once(ThreadPool& pool, int count) {
  std::vector<int> visits(count);
  pool.parallel_for(count, [&](int64_t index) { ++visits[index]; });
  EXPECT_EQ(visits, std::vector<int>(count, 1));
}

TEST(ThreadPool, VisitsEachIndexOnce) {
  for (const int threads : {0, 1, 2, 5}) {
    ThreadPool pool(threads);
    EXPECT_GE(pool.size(), std::max(threads, 1));
    for (int count = 0; count < 200; ++count) {
      expect_each_index_once(pool, count);
    }
  }
}

TEST(ThreadPool, UsesEveryThreadEvenAfterTheyFellAsleep) {
  ThreadPool pool(3);
  for (int round = 0; round < 2; ++round) {
    std::latch everyone(3);
    std::vector<std::thread::id> ids(3);
    pool.parallel_for(3, [&](int64_t index) {
      ids[index] = std::this_thread::get_id();
      everyone.arrive_and_wait();
    });
    EXPECT_TRUE(ids[0] != ids[1] && ids[1] != ids[2] && ids[0] != ids[2]);
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
}

TEST(ThreadPool, RethrowsAndStaysUsable) {
  ThreadPool pool(3);
  EXPECT_THROW(pool.parallel_for(100, [](int64_t index) { require(index < 7, "too far"); }), Error);
  expect_each_index_once(pool, 100);
}

TEST(ThreadPool, RunsNestedLoopsInline) {
  ThreadPool pool(3);
  std::atomic<int> inline_calls = 0;
  pool.parallel_for(8, [&](int64_t) {
    const auto outer = std::this_thread::get_id();
    pool.parallel_for(8, [&](int64_t) { inline_calls += std::this_thread::get_id() == outer; });
  });
  EXPECT_EQ(inline_calls, 64);
}

TEST(ThreadPool, ServesSeveralCallers) {
  ThreadPool pool(3);
  const auto call_often = [&] {
    for (int round = 0; round < 200; ++round) {
      expect_each_index_once(pool, 50);
    }
  };
  std::thread other(call_often);
  call_often();
  other.join();
}

TEST(ThreadPool, RefusesANegativeSize) {
  EXPECT_THROW(ThreadPool(-1), Error);
}

}  // namespace
}  // namespace aneroid
