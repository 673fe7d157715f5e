// Pins: hazard pointers whose owners may die.
//
// A reader writes a segment's sequence into a hazard slot and then checks that the segment is live.
// A recycler retires the segment and then scans the hazard slots. Both steps are sequentially
// consistent, so one of the two sees the other. A pin never stops a segment from being retired; it
// only keeps the memory from being reused.
//
// A Pin holds its hazard slot only while it pins. A KeptPin holds one between calls too, but its
// segment can then be reused. So an idle process holds no memory. A dead peer's hazard slot is
// freed by whoever finds it in the way.
#pragma once

#include <optional>
#include <utility>

#include "log/log.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::log {

class Pin {
 public:
  explicit Pin(Log& log) noexcept : log_(&log) {}
  Pin(Pin&& other) noexcept
      : log_(other.log_), hazard_(std::exchange(other.hazard_, nullptr)), held_(other.held_) {}
  Pin& operator=(Pin&& other) noexcept {
    std::swap(log_, other.log_);
    std::swap(hazard_, other.hazard_);
    std::swap(held_, other.held_);
    return *this;
  }
  [[gnu::always_inline]] ~Pin() { drop(); }

  [[nodiscard]] Log& log() const noexcept { return *log_; }
  /// Valid only while a segment is pinned.
  [[nodiscard]] format::HazardSlot& hazard() const noexcept { return *hazard_; }

  /// Pins this sequence in place of any other. Check afterwards that the segment is live.
  [[gnu::always_inline]] void move_to(Sequence sequence) {
    if (hazard_ == nullptr) {
      held_.owner = log_->peer().id();
      hazard_ = take_hazard(*log_, held_.owner);
    } else if (held_.anchor == sequence) {
      return;
    } else {
      narrow();
    }
    // SYNC(pin). If the slot's last owner left the same sequence, taking the slot was the pin.
    if (hazard_->anchor.load(relaxed) != sequence) [[unlikely]]
      hazard_->anchor.store(sequence, seq_cst);
    held_.anchor = held_.lowest = held_.highest = sequence;
  }

  /// Covers this sequence, those covered so far, and all between.
  void widen_to(Sequence sequence) noexcept {
    if (sequence < held_.lowest) {
      hazard_->lowest.store(held_.lowest = sequence, seq_cst);  // SYNC(pin)
    } else if (sequence > held_.highest) {
      hazard_->highest.store(held_.highest = sequence, seq_cst);  // SYNC(pin)
    }
  }

  [[gnu::always_inline]] void drop() noexcept {
    if (hazard_ != nullptr && is_ours()) {
      narrow();
      hazard_->owner.store(0, release);  // SYNC(unpin): our accesses precede the reuse.
    }
    hazard_ = nullptr;
  }

  /// False for the copy that a forked child inherits.
  [[nodiscard, gnu::always_inline]] bool is_ours() const noexcept {
    return log_->peer().is(held_.owner);
  }

 private:
  friend class KeptPin;

  // Each thread starts its search at a hazard slot of its own, so that the cache line stays with
  // it. That start moves on when another peer is there, or the thread's own batches fill the line.
  static constexpr std::uint32_t hazards_per_thread = 4;
  static inline constinit thread_local std::uint32_t thread_home = 0;

  static std::uint32_t home_of(PeerId peer) noexcept {
    return static_cast<std::uint32_t>(format::PeerNumber::get(peer)) * hazards_per_thread +
           thread_home;
  }
  static bool try_hazard(format::HazardSlot& hazard, PeerId peer) noexcept {
    // SYNC(pin); SYNC(unpin) with the last owner.
    return hazard.owner.load(relaxed) == 0 && hazard.owner.replace(0, peer, seq_cst);
  }
  [[gnu::always_inline]] static format::HazardSlot* take_hazard(Log& log, PeerId me) {
    const std::uint32_t mask = log.limit(log.header().hazard_limit, limits::pins_per_stream) - 1;
    // The limit is a power of two.
    format::HazardSlot& hazard = log.front().hazards[home_of(me) & mask];
    return try_hazard(hazard, me) ? &hazard : find_hazard(log, me);
  }
  static format::HazardSlot* find_hazard(Log& log, PeerId me);

  [[gnu::always_inline]] void narrow() noexcept {
    if (held_.lowest != held_.anchor) hazard_->lowest.store(0, release);    // SYNC(unpin)
    if (held_.highest != held_.anchor) hazard_->highest.store(0, release);  // SYNC(unpin)
  }

  struct Held {
    PeerId owner = 0;
    Sequence anchor = 0;
    Sequence lowest = 0;
    Sequence highest = 0;
  };

  Log* log_;
  format::HazardSlot* hazard_ = nullptr;
  Held held_;
};

/// Spares a handle that calls again and again the CAS of taking a hazard slot each time.
///
/// Between calls it keeps the slot, marked as idle. It clears that mark with a plain store, which
/// alone would not be ordered before its check of the segment. So a recycler that finds the mark on
/// a segment that it wants makes a global barrier and looks again. If the mark is still there, the
/// owner's next check comes after the barrier, and finds the segment retired. SYNC(kept pin).
///
/// Only a few hazard slots of a log can be kept. Without one, it works as a Pin does.
class KeptPin : boost::noncopyable {
 public:
  explicit KeptPin(Log& log) noexcept : pin_(log) {}

  [[nodiscard]] Log& log() const noexcept { return pin_.log(); }

  [[nodiscard]] bool is_kept() const noexcept { return is_kept_; }

  /// Begins a call. The pin may still have the sequence of the last. A forked child calls keep()
  /// first.
  [[gnu::always_inline]] Pin& resume() noexcept {
    if (is_kept_) [[likely]] {
      pin_.hazard_->anchor.store(pin_.held_.anchor, relaxed);  // SYNC(kept pin)
      std::atomic_signal_fence(seq_cst);
    }
    return pin_;
  }

  /// Ends a call.
  [[gnu::always_inline]] void suspend() noexcept {
    if (!is_kept_) [[unlikely]]
      return pin_.drop();
    suspend_kept();
  }
  [[gnu::always_inline]] void suspend_kept() const noexcept {
    pin_.hazard_->anchor.store(pin_.held_.anchor | format::pin_is_idle, release);  // SYNC(unpin)
  }

  /// Between calls: takes a slot to keep, if one is free or its owner is dead. It makes system
  /// calls.
  void keep();

 private:
  Pin pin_;
  bool is_kept_ = false;
};

enum class IdlePins : bool { count, ignore };

/// Whether any peer, living or dead, pins this sequence or a later one. Unless idle pins count, the
/// answer is only a hint.
bool has_pin_from(const Log& log, Sequence sequence, IdlePins idle);

/// A living peer that pins this retired segment. Frees the hazard slots of dead ones that do.
std::optional<PeerId> find_pinner(Log& log, Sequence sequence);

}  // namespace shmq::log
