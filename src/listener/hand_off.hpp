// A bounded lock-free queue between the threads of one process, on which takers can sleep. The
// mutex is touched only by those who go to sleep or wake a sleeper.
//
// SYNC(hand-off): a giver counts its item and then looks for sleepers; a taker counts itself as a
// sleeper and then looks at the items. All four are sequentially consistent.
#pragma once

#include <atomic>
#include <boost/lockfree/queue.hpp>
#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>

namespace shmq::listener {

template <class Item>
class HandOff {
 public:
  /// Makes room for this many items in all. One thread at a time.
  void reserve(std::size_t items) {
    if (items <= room_) return;
    queue_.reserve(items - room_);
    room_ = items;
  }

  /// Allocates nothing while the items are within what was reserved.
  void give(const Item& item) {
    queue_.push(item);
    items_.fetch_add(1, std::memory_order_seq_cst);
    if (sleepers_.load(std::memory_order_seq_cst) == 0) return;
    { const std::lock_guard wait_for_it_to_sleep(mutex_); }
    changed_.notify_one();
  }

  std::optional<Item> try_take() {
    Item item{};
    if (!queue_.pop(item)) return std::nullopt;
    items_.fetch_sub(1, std::memory_order_seq_cst);
    return item;
  }

  /// Waits for an item. Empty once it is closed and has none.
  std::optional<Item> take() {
    for (;;) {
      if (auto item = try_take()) return item;
      std::unique_lock lock(mutex_);
      if (closed_) return try_take();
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
  std::size_t room_ = 0;
  std::atomic<std::ptrdiff_t> items_{0};  // Below zero if one is taken before it is counted.
  std::atomic<std::size_t> sleepers_{0};
  std::mutex mutex_;
  std::condition_variable changed_;
  bool closed_ = false;
};

}  // namespace shmq::listener
