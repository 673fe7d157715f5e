// The least that a round trip can cost: 64 bytes and a flag, polled or behind a bare futex.
#pragma once

#include <algorithm>
#include <array>
#include <atomic>

#include "core/transport.hpp"

namespace bench {

/// It has no flow control, so it serves round trips only. It takes turns among a few cached slots,
/// because the time that one line takes to cross depends on its physical address.
class Floor {
  struct alignas(line_pair) Slot {
    std::array<Word, small_words> payload{};
    std::atomic<std::uint32_t> sent{0};
  };
  static constexpr std::uint32_t slot_count = 64;
  using Slots = std::array<Slot, slot_count>;

 public:
  static constexpr bool has_ring = false;

  explicit Floor(const Setup& /*setup*/) {}

  class Sender {
   public:
    Sender(Floor& floor, const Setup& setup) : slots_(floor.slots_.get()), wait_(setup.wait) {}

    void send(Words payload) {
      Slot& slot = (*slots_)[sent_ % slot_count];
      std::ranges::copy(payload.first<small_words>(), slot.payload.begin());
      slot.sent.store(++sent_, std::memory_order_release);
      if (wait_ == Wait::sleep) futex_wake(slot.sent, 1);
    }

   private:
    Slots* slots_;
    Wait wait_;
    std::uint32_t sent_ = 0;
  };

  class Receiver {
   public:
    Receiver(Floor& floor, const Setup& setup) : slots_(floor.slots_.get()), wait_(setup.wait) {}

    template <class Visitor>
    void receive(const Visitor& visit) {
      const Slot& slot = (*slots_)[seen_++ % slot_count];
      for (std::uint32_t flag = 0; (flag = slot.sent.load(std::memory_order_acquire)) != seen_;) {
        if (wait_ == Wait::sleep) {
          futex_wait(slot.sent, flag);
        } else {
          relax();
        }
      }
      visit(slot.payload);
    }

   private:
    Slots* slots_;
    Wait wait_;
    std::uint32_t seen_ = 0;
  };

 private:
  std::shared_ptr<Slots> slots_ = share<Slots>();
};

}  // namespace bench
