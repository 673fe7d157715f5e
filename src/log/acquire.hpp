// Slots that are not part of the stream: taking one for a new segment, and giving memory back.
//
// There is no free list. A slot's word says who has it, so whatever a dead peer held can be found:
// its claim either was committed by a seal, and then goes live, or it is taken over and emptied.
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

  /// Names the sequence that the slot will have if a seal now links to it. To uphold R3, that comes
  /// from a tail that was read after the claim was taken.
  void offer_as(Sequence sequence);
  /// A seal has linked to the slot, which is therefore the stream's.
  void surrender() noexcept { log_ = nullptr; }

  /// Backs at least `bytes` of its extent, which it gets here if it has none.
  void preallocate(std::uint32_t bytes);
  /// Returns all of its pages; the claim is of no more use. If the system refuses, the slot is left
  /// as a dead peer's claim, for a later sweep.
  void free_pages();

 private:
  AcquiredSlot(Log& log, std::uint32_t slot, format::Pair word) noexcept
      : log_(&log), word_(word), slot_(slot) {}

  Log* log_;
  format::Pair word_;
  std::uint32_t slot_;
};

/// A backed slot of about `planned` bytes and at least `needed`, with blank columns. Throws
/// Errc::pinned or no_space.
AcquiredSlot acquire_segment(const Tail& tail, const Usage& usage, std::uint32_t planned,
                             std::uint32_t needed);

/// Takes back dead peers' claims, and frees the pages of unpinned idle slots that the stream is not
/// to keep.
void free_idle_slots(Log& log, std::uint64_t live_bytes);

/// The same, keeping none.
void free_all_idle_slots(Log& log);

/// A slot with no pages yet, backed with `bytes`.
AcquiredSlot acquire_fresh(Log& log, std::uint32_t bytes);

/// Takes an idle slot unless someone pins it.
std::optional<AcquiredSlot> acquire_idle(Log& log, std::uint32_t slot);

}  // namespace shmq::log
