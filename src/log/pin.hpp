// Pins: hazard pointers whose owners may die.
//
// A pinner writes a segment's sequence into a seat and then checks that the segment is live. A
// recycler retires the segment and then looks through the seats. Both steps are sequentially
// consistent, so one of the two sees the other. A pin never stops a segment from being retired; it
// only keeps the memory from being reused.
//
// Taking the seat is the pin, so no handle owns anything between calls, and an idle process holds
// no memory. A seat whose owner has died is freed by whoever finds it in the way.
#pragma once

#include <optional>
#include <utility>

#include "log/log.hpp"

namespace shmq::log {

class Pin {
 public:
  explicit Pin(Log& log) noexcept : log_(&log) {}
  Pin(Pin&& other) noexcept
      : log_(other.log_), seat_(std::exchange(other.seat_, nullptr)), held_(other.held_) {}
  Pin& operator=(Pin&& other) noexcept {
    std::swap(log_, other.log_);
    std::swap(seat_, other.seat_);
    std::swap(held_, other.held_);
    return *this;
  }
  Pin(const Pin&) = delete;
  Pin& operator=(const Pin&) = delete;
  ~Pin() { drop(); }

  [[nodiscard]] Log& log() const noexcept { return *log_; }

  /// Covers this sequence, and no longer any other. Check afterwards that the segment is live.
  void move_to(Sequence sequence) {
    if (seat_ == nullptr) {
      take_seat(sequence);
    } else if (held_.anchor != sequence) {
      narrow();
      seat_->word.high.store(sequence, seq_cst);  // SYNC(pin)
      held_ = {held_.owner, sequence, sequence, sequence};
    }
  }

  /// Covers this sequence, those covered so far, and all between.
  void widen_to(Sequence sequence) noexcept {
    if (sequence < held_.lowest) {
      seat_->lowest.store(held_.lowest = sequence, seq_cst);  // SYNC(pin)
    } else if (sequence > held_.highest) {
      seat_->highest.store(held_.highest = sequence, seq_cst);  // SYNC(pin)
    }
  }

  void drop() noexcept {
    if (seat_ != nullptr && is_ours()) {
      narrow();
      seat_->word.low.store(0, release);  // SYNC(unpin): our accesses precede the reuse.
    }
    seat_ = nullptr;
  }

  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept { return log_->peer().is(held_.owner); }

 private:
  void take_seat(Sequence sequence);
  void narrow() noexcept {
    if (held_.lowest != held_.anchor) seat_->lowest.store(0, release);    // SYNC(unpin)
    if (held_.highest != held_.anchor) seat_->highest.store(0, release);  // SYNC(unpin)
  }

  struct Held {
    peers::PeerId owner = 0;
    Sequence anchor = 0;
    Sequence lowest = 0;
    Sequence highest = 0;
  };

  Log* log_;
  format::Seat* seat_ = nullptr;
  Held held_;
};

/// A living peer that pins this retired segment. Frees the seats of dead ones that do.
std::optional<peers::PeerId> find_pinner(Log& log, Sequence sequence);

}  // namespace shmq::log
