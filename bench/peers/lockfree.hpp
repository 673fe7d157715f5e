// Boost.Lockfree's two queues, in memory that both processes map at one address. They only poll.
#pragma once

#include <algorithm>
#include <array>

#include <boost/lockfree/queue.hpp>
#include <boost/lockfree/spsc_queue.hpp>

#include "core/transport.hpp"

namespace bench {

template <std::size_t bytes>
using Element = std::array<Word, bytes / sizeof(Word)>;

/// The sender's buffer as queue elements, so that a push is the only copy.
template <std::size_t bytes>
std::span<const Element<bytes>> as_elements(Words payloads) {
  const void* data = payloads.data();
  return {static_cast<const Element<bytes>*>(data), payloads.size_bytes() / bytes};
}

template <std::size_t bytes>
class SpscQueue {
  using Allocator = boost::lockfree::allocator<SharedAllocator<Element<bytes>>>;
  using Queue = boost::lockfree::spsc_queue<Element<bytes>, Allocator>;

 public:
  static constexpr bool has_ring = true;

  explicit SpscQueue(const Setup& setup) : queue_(share<Queue>(setup.slots())) {}

  class Sender {
   public:
    Sender(SpscQueue& channel, const Setup& /*setup*/) : queue_(channel.queue_.get()) {}

    void send(Words payloads) {
      auto rest = as_elements<bytes>(payloads);
      if (rest.size() == 1) {
        while (!queue_->push(rest.front())) relax();
      } else {
        while (!rest.empty()) rest = rest.subspan(queue_->push(rest.data(), rest.size()));
      }
    }

   private:
    Queue* queue_;
  };

  class Receiver {
   public:
    Receiver(SpscQueue& channel, const Setup& setup) : queue_(channel.queue_.get()), pace_(setup) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      // Taking all there is spares the shared index, but frees no room until the end.
      if constexpr (bytes == small_bytes) {
        pace_.take_some(SIZE_MAX, [&] { return queue_->consume_all(visit); });
      } else {
        pace_.take_one([&] { return queue_->consume_one(visit); });
      }
    }

   private:
    Queue* queue_;
    ReaderPace pace_;
  };

 private:
  std::shared_ptr<Queue> queue_;
};

template <std::size_t bytes>
class LockfreeQueue {
  using Allocator = boost::lockfree::allocator<SharedAllocator<Element<bytes>>>;
  using Queue =
      boost::lockfree::queue<Element<bytes>, boost::lockfree::fixed_sized<true>, Allocator>;
  static constexpr std::size_t most_nodes = 65534;

 public:
  static constexpr bool has_ring = false;

  explicit LockfreeQueue(const Setup& setup)
      : queue_(share<Queue>(std::min(setup.slots(), most_nodes))) {}

  class Sender {
   public:
    Sender(LockfreeQueue& channel, const Setup& /*setup*/) : queue_(channel.queue_.get()) {}

    void send(Words payloads) {
      for (const Element<bytes>& element : as_elements<bytes>(payloads)) {
        while (!queue_->bounded_push(element)) relax();
      }
    }

   private:
    Queue* queue_;
  };

  class Receiver {
   public:
    Receiver(LockfreeQueue& channel, const Setup& setup)
        : queue_(channel.queue_.get()), pace_(setup) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      pace_.take_one([&] { return queue_->pop(element_); });
      visit(element_);
    }

   private:
    Queue* queue_;
    ReaderPace pace_;
    Element<bytes> element_{};
  };

 private:
  std::shared_ptr<Queue> queue_;
};

}  // namespace bench
