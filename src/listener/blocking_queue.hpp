// A bounded lock-free queue between the threads of one process, in which pop() can sleep. A thread
// takes the mutex only to go to sleep or to wake a sleeper.
//
// SYNC(hand-off): push() counts its item and then looks for sleepers; pop() counts itself as a
// sleeper and then looks for items. All four accesses are sequentially consistent.
#pragma once

#include <atomic>
#include <boost/lockfree/queue.hpp>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>

namespace shmq::listener {

template <class Item>
class BlockingQueue {
 public:
  /// Makes room for this many items in all. Only one thread at a time may call this.
  void reserve(std::size_t items) {
    if (items <= capacity_) return;
    queue_.reserve(items - capacity_);
    capacity_ = items;
  }

  /// Allocates nothing while the items are within what was reserved.
  void push(const Item& item) {
    queue_.push(item);
    items_.fetch_add(1, std::memory_order_seq_cst);
    if (sleepers_.load(std::memory_order_seq_cst) == 0) return;
    { const std::lock_guard wait_for_it_to_sleep(mutex_); }
    changed_.notify_one();
  }

  std::optional<Item> try_pop() {
    Item item{};
    if (!queue_.pop(item)) return std::nullopt;
    items_.fetch_sub(1, std::memory_order_seq_cst);
    return item;
  }

  /// Waits for an item. Returns nothing once the queue is closed and empty.
  std::optional<Item> pop() {
    for (;;) {
      if (auto item = try_pop()) return item;
      std::unique_lock lock(mutex_);
      if (closed_) return try_pop();
      sleepers_.fetch_add(1, std::memory_order_seq_cst);
      changed_.wait(lock, [&] { return closed_ || items_.load(std::memory_order_seq_cst) > 0; });
      sleepers_.fetch_sub(1, std::memory_order_seq_cst);
    }
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    changed_.notify_all();
  }

 private:
  boost::lockfree::queue<Item> queue_{0};
  std::size_t capacity_ = 0;
  std::atomic<std::ptrdiff_t> items_{0};  // Negative if an item is popped before it is counted.
  std::atomic<std::size_t> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
};

}  // namespace shmq::listener
