#pragma once

#include <atomic>
#include <memory>
#include <utility>

#include "os/process.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// Objects that each serve one thread at a time. No thread waits for another, so there are as many
/// as have ever been in use at once, and a thread goes back to the one that it had last.
/// SYNC(pool): one user of an object comes before the next.
template <class T>
class Pool : boost::noncopyable {
  struct alignas(64) Place {
    bool take() noexcept {
      return !busy.load(std::memory_order_relaxed) &&
             !busy.exchange(true, std::memory_order_acquire);
    }

    std::atomic<bool> busy{true};
    std::shared_ptr<T> object;  // Shared only so that T can be incomplete where the pool ends.
    Place* next = nullptr;
  };

 public:
  class Loan : boost::noncopyable {
   public:
    [[gnu::always_inline]] explicit Loan(Pool& pool) : place_(pool.take()) {}
    ~Loan() { place_.busy.store(false, std::memory_order_release); }

    /// Null until a borrower has made it.
    [[nodiscard]] std::shared_ptr<T>& object() const noexcept { return place_.object; }

   private:
    Place& place_;
  };

  Pool() = default;
  ~Pool() { clear(); }

  /// No other thread may be left that uses the pool.
  void clear() noexcept {
    for (Place* next = places_.exchange(nullptr, std::memory_order_relaxed); next != nullptr;) {
      Place* const place = std::exchange(next, next->next);
      // A busy object was in the middle of a change when another thread forked this process.
      if (place->take()) delete place;
    }
  }

 private:
  [[gnu::always_inline]] Place& take() {
    struct Last {
      std::uint64_t serial = 0;
      Place* place = nullptr;
    };
    static constinit thread_local Last last;
    if (last.place == nullptr || last.serial != serial_ || !last.place->take()) [[unlikely]]
      last = {serial_, &take_any()};
    return *last.place;
  }

  [[gnu::noinline]] Place& take_any() {
    for (Place* one = places_.load(std::memory_order_acquire); one != nullptr; one = one->next) {
      if (one->take()) return *one;
    }
    auto* const fresh = new Place;
    while (!places_.compare_exchange_weak(fresh->next, fresh, std::memory_order_acq_rel)) {
    }
    return *fresh;
  }

  std::uint64_t serial_ = next_serial();  // Differs from that of every other pool.
  std::atomic<Place*> places_{nullptr};
};

}  // namespace shmq::os
