// Appending: write first, publish last.
//
// A ring that hands out tickets lets one dead writer block every reader behind it. Here a writer
// reserves bytes, fills them where nobody can see, and only then competes for a place in the order,
// by one CAS on the last record's link. That CAS is the commit. Dying before it leaves unreferenced
// bytes, or an acquired slot; dying after it leaves hints to repair and sleepers to their tick.
//
// Records that do not fit the tail go into an acquired segment, and the same one CAS then both
// seals the tail and commits them. A large frame always goes that way, so it is never copied.
#pragma once

#include <cstdint>
#include <optional>

#include "log/acquire.hpp"
#include "writing/tail.hpp"

namespace shmq::writing {

/// Records that are not yet part of the stream, in the tail or in a segment of their own.
class UncommittedAppend {
 public:
  /// For `count` records of `bytes` in all, as format::record_bytes counts them.
  UncommittedAppend(Log& log, std::uint32_t count, std::uint32_t bytes) noexcept
      : pin_(log, thread_state(log).hazard), range_{count, bytes} {}
  UncommittedAppend(UncommittedAppend&& other) noexcept
      : UncommittedAppend(other.log(), other.range_.count, other.range_.bytes) {
    swap(other);
  }
  UncommittedAppend& operator=(UncommittedAppend&& other) = delete;
  ~UncommittedAppend() {
    if (range_.offset != 0 && is_ours()) give_back(segment_, range_, 0);
  }

  [[nodiscard]] Log& log() const noexcept { return pin_.log(); }
  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept {
    return acquired_ ? acquired_->is_ours() : pin_.is_ours();
  }
  [[nodiscard]] const Segment& segment() const noexcept { return segment_; }
  [[nodiscard]] const ReservedRange& range() const noexcept { return range_; }

  /// Reserves a range, in the tail or in a new segment. False if the log is full.
  bool place();

  /// Before place(), for one record that is filled in place. Wherever the record goes, byte `start`
  /// of its body then has the alignment of this format::RecordAlignment.
  void make_frame(std::uint32_t start, std::uint32_t alignment_class) {
    frame_ = {start, format::alignment_of(alignment_class)};
    frame_.was_large = is_large_frame();
  }
  /// Begins such a record, or shortens it.
  void size_body(std::uint32_t size, std::uint32_t flags) noexcept;
  [[nodiscard]] std::byte* body() const noexcept {
    return segment_.data() + range_.offset + sizeof(format::RecordHeader);
  }

  /// After an error the records are intact, though perhaps elsewhere, and it can be called again.
  Outcome commit(const AddOptions& options, std::uint64_t now_ms, Gate* gate = nullptr);

  // For a caller that commits by its own CAS on the tail's last link.
  /// Whether the records are in a segment that is not yet the stream's.
  [[nodiscard]] bool opens_segment() const noexcept { return acquired_.has_value(); }
  /// Makes such a segment the tail, with the records still unlinked. False if the stream is full.
  bool enter_tail();
  /// Gives up the range, once the caller has linked its records.
  void hand_over() noexcept { range_.offset = 0; }

 private:
  struct Frame {
    std::uint32_t start = 0;
    std::uint32_t align = 0;  // Zero for records that are not a frame.
    bool was_large = false;
  };

  [[nodiscard]] std::uint32_t slack() const noexcept { return std::max(frame_.align, 8U) - 8; }
  [[nodiscard]] bool is_large_frame() const;
  [[nodiscard]] UncommittedAppend similar() const noexcept;
  void swap(UncommittedAppend& other) noexcept;
  bool take(const Segment& segment);
  void move_into(UncommittedAppend& fresh);
  bool move_to_tail(const Tail& tail);
  Status prepare_seal(const Tail& tail);
  Outcome commit_by_link(const AddOptions& options, std::uint64_t now_ms, Gate* gate);
  Outcome commit_by_seal(const AddOptions& options, std::uint64_t now_ms, Gate* gate);

  Pin pin_;  // On `segment_`, unless that is in `acquired_`.
  std::optional<log::AcquiredSlot> acquired_;
  Sequence room_after_ = 0;  // The tail after which the acquired segment is known to fit.
  Segment segment_;
  ReservedRange range_;
  Frame frame_;
};

}  // namespace shmq::writing
