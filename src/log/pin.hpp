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

/// A hazard slot that its user takes again and again, which spares it the search for a free one.
/// Between uses the slot is free for others. Prefer Pin, which cannot forget to release it.
class Hazard {
 public:
  /// Takes a slot and pins this sequence. Check afterwards that the segment is live.
  [[gnu::always_inline]] void take(Log& log, Sequence sequence) {
    if (!is_certainly_ours() || !try_take()) [[unlikely]]
      take_any(log);
    anchor_at(sequence);
  }
  /// Takes the slot that it had last, if that is free. The caller has asked is_certainly_ours().
  [[nodiscard, gnu::always_inline]] bool try_take() const noexcept {
    return slot_->owner.replace(0, owner_, seq_cst);  // SYNC(pin); SYNC(unpin) with the last owner.
  }
  [[gnu::always_inline]] void anchor_at(Sequence sequence) const noexcept {
    // SYNC(pin). If the slot's last owner left the same sequence, taking the slot was the pin.
    if (slot_->anchor.load(relaxed) != sequence) [[unlikely]]
      slot_->anchor.store(sequence, seq_cst);
  }
  /// The caller has asked is_ours().
  [[gnu::always_inline]] void release() const noexcept {
    slot_->owner.store(0, format::release);  // SYNC(unpin): our accesses precede the reuse.
  }

  /// False for the copy that a forked child inherits, and once the peer's lock has been lost.
  [[nodiscard, gnu::always_inline]] bool is_ours(const Log& log) const noexcept {
    return is_certainly_ours() || log.peer().is(owner_);
  }
  /// Also false before the first take(), and if only the kernel could tell.
  [[nodiscard, gnu::always_inline]] bool is_certainly_ours() const noexcept {
    return __builtin_expect(static_cast<long>(incarnation_ == os::incarnation()), 1) != 0;
  }

  [[nodiscard]] format::HazardSlot& slot() const noexcept { return *slot_; }

  /// Takes this slot if it is free.
  bool try_slot(const Log& log, format::HazardSlot& slot, PeerId me) noexcept;

 private:
  void take_any(Log& log);

  format::HazardSlot* slot_ = nullptr;
  PeerId owner_ = 0;
  std::uint32_t incarnation_ = 0;
};

class Pin {
 public:
  /// The search for a slot starts with the one that `last` had.
  explicit Pin(Log& log, const Hazard& last = {}) noexcept : log_(&log), hazard_(last) {}
  Pin(Pin&& other) noexcept
      : log_(other.log_), hazard_(other.hazard_), held_(std::exchange(other.held_, {})) {}
  Pin& operator=(Pin&& other) noexcept {
    std::swap(log_, other.log_);
    std::swap(hazard_, other.hazard_);
    std::swap(held_, other.held_);
    return *this;
  }
  [[gnu::always_inline]] ~Pin() { drop(); }

  [[nodiscard]] Log& log() const noexcept { return *log_; }
  /// Valid only while a segment is pinned.
  [[nodiscard]] format::HazardSlot& hazard() const noexcept { return hazard_.slot(); }
  /// For a later Pin of the same log.
  [[nodiscard]] const Hazard& last_hazard() const noexcept { return hazard_; }

  /// Pins this sequence in place of any other. Check afterwards that the segment is live.
  [[gnu::always_inline]] void move_to(Sequence sequence) {
    if (held_.span == Span::none) {
      hazard_.take(*log_, sequence);
    } else if (held_.anchor == sequence) {
      return;
    } else {
      narrow();
      hazard_.anchor_at(sequence);
    }
    held_.span = Span::one;
    held_.anchor = sequence;
  }

  /// Covers this sequence, those covered so far, and all between.
  void widen_to(Sequence sequence) noexcept;

  [[gnu::always_inline]] void drop() noexcept {
    if (held_.span == Span::one && hazard_.is_certainly_ours()) {
      hazard_.release();
      held_.span = Span::none;
    } else if (held_.span != Span::none) [[unlikely]] {
      drop_in_full();
    }
  }

  /// False for the copy that a forked child inherits.
  [[nodiscard, gnu::always_inline]] bool is_ours() const noexcept { return hazard_.is_ours(*log_); }

 private:
  friend class KeptPin;

  enum class Span : std::uint8_t { none, one, several };
  struct Held {
    Span span = Span::none;
    Sequence anchor = 0;
  };

  void narrow() const noexcept {
    if (held_.span != Span::several) return;
    hazard().lowest.store(0, release);   // SYNC(unpin)
    hazard().highest.store(0, release);  // SYNC(unpin)
  }
  void drop_in_full() noexcept;

  Log* log_;
  Hazard hazard_;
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

  /// Begins a call. The pin may still have the sequence of the last. A forked child calls keep()
  /// first.
  [[gnu::always_inline]] Pin& resume() noexcept {
    if (is_kept_) [[likely]]
      clear_idle_mark();
    return pin_;
  }

  /// As resume(), for a call that wants the sequence of the last. False if there is no such pin.
  [[nodiscard, gnu::always_inline]] bool try_resume() const noexcept {
    if (!is_kept_ || !pin_.hazard_.is_certainly_ours()) [[unlikely]]
      return false;
    clear_idle_mark();
    return true;
  }

  /// Ends a call.
  [[gnu::always_inline]] void suspend() noexcept {
    if (!is_kept_) [[unlikely]]
      return pin_.drop();
    suspend_kept();
  }
  [[gnu::always_inline]] void suspend_kept() const noexcept {
    pin_.hazard().anchor.store(pin_.held_.anchor | format::pin_is_idle, release);  // SYNC(unpin)
  }

  /// Between calls: takes a slot to keep, if one is free or its owner is dead. It makes system
  /// calls.
  void keep();

 private:
  [[gnu::always_inline]] void clear_idle_mark() const noexcept {
    pin_.hazard().anchor.store(pin_.held_.anchor, relaxed);  // SYNC(kept pin)
    std::atomic_signal_fence(seq_cst);
  }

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
