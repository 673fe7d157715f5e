// Slots that are not part of the log: acquiring one for a new segment, and giving memory back.
//
// There is no free list. A slot's word names its owner, so the slots of a dead peer can be found.
// Each either was committed by a seal, and then goes live, or is taken over and emptied.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "log/recycler.hpp"

namespace shmq::log {

format::Extent extent_of(const Log& log, const format::Slot& slot);

/// Sole ownership of a slot. Unless it has gone live, the slot becomes idle again at the end.
class AcquiredSlot {
 public:
  /// Swaps `seen` for our own word. The caller knows that nobody pins the slot.
  static std::optional<AcquiredSlot> take(Log& log, std::uint32_t slot, format::Pair seen);

  AcquiredSlot(AcquiredSlot&& other) noexcept
      : log_(std::exchange(other.log_, nullptr)), word_(other.word_), slot_(other.slot_) {}
  AcquiredSlot& operator=(AcquiredSlot&& other) noexcept {
    std::swap(log_, other.log_);
    std::swap(word_, other.word_);
    std::swap(slot_, other.slot_);
    return *this;
  }
  ~AcquiredSlot();

  [[nodiscard]] std::uint32_t slot() const noexcept { return slot_; }
  [[nodiscard]] Segment segment() const { return {*log_, {0, slot_}}; }
  [[nodiscard]] bool is_ours() const noexcept { return log_->peer().is(word_.high); }

  /// Names the sequence that the slot will have if a seal now links to it. To uphold R3, the caller
  /// derives it from a tail that it read after acquiring the slot.
  void offer_as(Sequence sequence);
  /// Gives up ownership, once a seal has made the slot part of the log.
  void hand_over() noexcept { log_ = nullptr; }

  /// Preallocates at least `bytes` of the slot's extent, which it gets here if it has none.
  void preallocate(std::uint32_t bytes);
  /// Frees all of the slot's pages; this object is then of no more use. If the system refuses, the
  /// slot is left as if a dead peer owned it, for a later sweep.
  void free_pages();

 private:
  AcquiredSlot(Log& log, std::uint32_t slot, format::Pair word) noexcept
      : log_(&log), word_(word), slot_(slot) {}

  Log* log_;
  format::Pair word_;
  std::uint32_t slot_;
};

/// A slot with about `planned` allocated bytes and at least `needed`, and with blank delivery
/// tables. Throws Errc::pinned or no_space.
AcquiredSlot acquire_segment(const Tail& tail, const Usage& usage, std::uint32_t planned,
                             std::uint32_t needed);

/// Takes back dead peers' slots, and frees the pages of unpinned idle slots unless the log is
/// prefaulted and they fit its capacity.
void free_idle_slots(Log& log, std::uint64_t live_bytes);
/// Like free_idle_slots(), but also for a prefaulted log.
void free_all_idle_slots(Log& log);

/// Acquires a slot that has no pages yet, and preallocates `bytes` in it.
AcquiredSlot acquire_fresh(Log& log, std::uint32_t bytes);

/// Takes an idle slot unless someone pins it.
std::optional<AcquiredSlot> acquire_idle(Log& log, std::uint32_t slot);

}  // namespace shmq::log
