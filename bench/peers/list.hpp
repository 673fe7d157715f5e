// shmq's lists through their ordinary public API: pushes on the right, pops on the left.
#pragma once

#include <string_view>

#include <shmq/shmq.hpp>

#include "core/transport.hpp"

namespace bench {

/// A pop takes up to `most` elements.
template <std::size_t most>
class ListQueue {
 public:
  static constexpr bool has_ring = true;

  explicit ListQueue(const Setup& setup) : list_(attach(setup)) {
    if (setup.batch != 1) throw std::logic_error("lists are measured with one push at a time");
  }

  class Sender {
   public:
    Sender(ListQueue& queue, const Setup& setup) : list_(queue.attach(setup)) {}

    void send(Words payload) {
      list_.push(shmq::Side::right,
                 {reinterpret_cast<const char*>(payload.data()), payload.size_bytes()}, options_);
    }

   private:
    shmq::List list_;
    shmq::PushOptions options_{.block = shmq::forever};
  };

  class Receiver {
   public:
    Receiver(ListQueue& queue, const Setup& setup)
        : list_(queue.attach(setup)),
          options_{.count = most,
                   .block = shmq::forever,
                   .spin = setup.wait == Wait::poll ? shmq::forever : Duration::zero()} {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      for (const shmq::Entry& element : list_.pop_batch(shmq::Side::left, options_)) {
        visit(as_words(element.payload().data(), element.payload().size()));
      }
    }

   private:
    shmq::List list_;
    shmq::ReadOptions options_;
  };

 private:
  [[nodiscard]] shmq::List attach(const Setup& setup) const {
    shmq::List list = shmq::Store::open(scratch_ / "store").list("bench", {setup.ring_bytes});
    if (setup.ring != Ring::untouched) list.prefault();
    return list;
  }

  Scratch scratch_;
  shmq::List list_;
};

}  // namespace bench
