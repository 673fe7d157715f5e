// The steps of an add within one segment. They are inline because they are the hot path: an add
// that fits the tail is reserve_range(), write_record(), commit_range() and little else.
#pragma once

#include <array>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/checksum.hpp"
#include "log/segment_table.hpp"
#include "log/wait_list.hpp"

namespace shmq::writing {

using format::advance;
using log::End;
using log::Hazard;
using log::Pin;
using log::Segment;
using log::Tail;

/// How an attempt to append has ended. Errors that a busy producer does not expect are thrown.
enum class Status : std::uint8_t {
  ok,
  full,
  id_too_small,
  ids_exhausted,
  conflict,
  // The statuses below never reach a user.
  segment_ended,  // The tail has been sealed, or has no room. The next segment may do.
  gate_closed,    // The commit's Gate has refused it.
  duplicate,      // Its token is known, so there was nothing to add.
};

struct Outcome {
  Id id;  // The last ID added, or else the stream's last.
  Status status = Status::ok;

  [[nodiscard]] bool ok() const noexcept { return status == Status::ok; }
};

/// Whether the stream's last ID can make an add with these options fail.
inline bool depends_on_last_id(const AddOptions& options) noexcept {
  // Without branches, since every add asks.
  return (int{options.id.has_value()} | int{options.ms.has_value()} |
          int{options.if_last_id.has_value()}) != 0;
}

/// The ID for the first of `count` entries after `last`. An error carries `last`.
Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept;

/// Bytes of a segment that one writer has to itself.
struct ReservedRange {
  std::uint32_t count = 0;   // Records.
  std::uint32_t bytes = 0;   // As format::record_bytes counts them.
  std::uint32_t offset = 0;  // Zero until the range is reserved.
  std::uint32_t count_before = 0;
};

/// Preallocates the delivery states that one more such range needs. False if it does not fit.
bool extend_tables(const Segment& segment, const ReservedRange& range);

/// False if the range does not fit the segment, its delivery states are not yet allocated, or the
/// segment is damaged. extend_tables() tells which.
[[gnu::always_inline]] inline bool reserve_range(const Segment& segment,
                                                 ReservedRange& range) noexcept {
  using format::Progress;
  auto& taken = segment.header().taken;
  std::uint64_t word = taken.load(relaxed);  // Only the CAS counts.
  for (;;) {
    const Progress before = Progress::decode(word);
    const Progress after{before.count + range.count, before.offset + range.bytes};
    if (!format::is_possible_progress(before, segment.allocated()) ||
        format::bytes_needed(after) > segment.bounds().room ||
        after.count > segment.slot().state_limit.load(acquire)) [[unlikely]] {  // SYNC(table)
      return false;
    }
    // SYNC(taken): follows the writes of whoever gave these bytes back.
    if (taken.compare_exchange(word, after.encode(), acquire)) [[likely]] {
      range.offset = before.offset;
      range.count_before = before.count;
      return true;
    }
  }
}

/// Shrinks a range to its first `keep` bytes, or nothing. That works only if nobody has reserved a
/// range since; otherwise the bytes lie unused until the segment retires.
void give_back(Segment segment, ReservedRange range, std::uint32_t keep) noexcept;

/// Writes the record at `offset`, the `ordinal`th of its range, and the link that ends it.
/// `write_body` is given where the body goes. The header comes last, since readers may be polling
/// its cache line. All of it is private until SYNC(commit).
template <class WriteBody>
[[gnu::always_inline]] inline void write_record(const Segment& segment, const ReservedRange& range,
                                                std::uint32_t offset, std::uint32_t ordinal,
                                                std::uint32_t size_and_flags,
                                                WriteBody write_body) noexcept {
  format::RecordHeader& header = segment.record_header(offset);
  const std::uint32_t next =
      offset + (range.count == 1 ? range.bytes
                                 : format::record_bytes(format::RecordSize::get32(size_and_flags)));
  segment.link(next).store(ordinal + 1 == range.count ? format::link_empty : next, relaxed);
  write_body(reinterpret_cast<std::byte*>(&header + 1));
  header.size = size_and_flags | (ordinal == 0 ? 0 : format::record_follows);
  header.checksum = 0;
  if (ordinal != 0) {
    header.index = ordinal;
    header.id.ms = range.offset;
    header.id.seq = 0;
  }
}

/// After a record of `bytes` that ends at `offset`: fetches cache lines for the next ones. Further
/// ahead is slower, and so is any prefetch for large records, which the processor streams by
/// itself.
[[gnu::always_inline]] inline void prefetch_after(const Segment& segment, std::uint32_t offset,
                                                  std::uint32_t bytes) noexcept {
  const std::byte* const first = segment.data() + offset + 512;
  __builtin_prefetch(first, 1);
  __builtin_prefetch(first + 64, 1);
  if (bytes <= 128 || bytes > 1024) return;
  for (std::uint32_t ahead = 128; ahead < bytes; ahead += 64) __builtin_prefetch(first + ahead, 1);
}

/// Digests the content of `count` records that the caller has written side by side from `offset`.
std::uint64_t digest_records(Segment segment, std::uint32_t offset, std::uint32_t count);
/// Gives the batch at `offset`, which has its ID, the checksum for this position.
void write_checksum(Segment segment, std::uint32_t offset, std::uint64_t content,
                    Position position) noexcept;

/// A condition on a commit, asked just before each CAS, which then proves that it still holds.
class Gate {
 public:
  /// Whether the records may follow the first `count` of this segment, the tail.
  virtual bool admits(const Segment& tail, std::uint32_t count) = 0;

 protected:
  ~Gate() = default;
};

/// Gives a range's records their place in the order: the index and the ID of the first.
[[gnu::always_inline]] inline void assign_id(const Segment& segment, const ReservedRange& range,
                                             std::uint32_t index, Id id) noexcept {
  format::RecordHeader& header = segment.record_header(range.offset);
  header.index = index;
  header.id.ms = id.ms;
  header.id.seq = id.seq;
}

/// The commit: one CAS on the link at `end`, for records that start with the ID `first`. If that
/// succeeds, `end` moves behind them.
[[gnu::always_inline]] inline bool link_range(const Segment& segment, const ReservedRange& range,
                                              End& end, Id first) noexcept {
  // SYNC(commit): publishes the records. SYNC(wake).
  if (!segment.link(end.link_offset).replace(format::link_empty, range.offset, seq_cst))
      [[unlikely]] {
    return false;
  }
  const std::uint32_t index = end.count;
  end.count = index + range.count;
  end.link_offset = range.offset + range.bytes;
  end.id = advance(first, range.count - 1);
  segment.extend_index(index, range.offset, range.count);
  log::announce_entries(segment.log());
  return true;
}

/// Finds the end of the tail and commits there, as often as it loses the race. It sets `end` as
/// commit_range() does.
Status commit_at_end(const Segment& segment, ReservedRange range, End& end,
                     const AddOptions& options, std::uint64_t now_ms, Gate* gate = nullptr);

/// Whether `end`, where this writer's last commit in the segment ended, is worth a guess for a
/// range at this offset. To read the true end would fetch cache lines back from the readers, and
/// the CAS checks the guess anyway.
[[gnu::always_inline]] inline bool is_good_guess(const End& end, std::uint32_t offset) noexcept {
  return end.link_offset == offset;
}

/// Commits at a good guess, with IDs from the clock. False if another writer has committed there.
[[gnu::always_inline]] inline bool commit_at_guess(const Segment& segment,
                                                   const ReservedRange& range, End& end,
                                                   std::uint64_t now_ms) noexcept {
  const Id first = now_ms > end.id.ms ? Id{now_ms, 0} : Id{end.id.ms, end.id.seq + 1};
  assign_id(segment, range, end.count, first);
  return link_range(segment, range, end, first);
}

/// Commits a filled range of the tail. Afterwards `end.id` is the Outcome's.
[[gnu::always_inline]] inline Status commit_range(const Segment& segment,
                                                  const ReservedRange& range, End& end,
                                                  const AddOptions& options, std::uint64_t now_ms) {
  if (is_good_guess(end, range.offset) && !depends_on_last_id(options) &&
      commit_at_guess(segment, range, end, now_ms)) [[likely]]
    return Status::ok;
  return commit_at_end(segment, range, end, options, now_ms);
}

/// Whether a writer reserves only what each append needs, or bytes for its next ones too.
enum class Reserve : bool { exactly, ahead };

/// What one writer remembers of a log's tail between its appends.
struct TailState {
  /// Equals the header's `tail` for as long as `segment` is the tail.
  std::uint64_t tail_word = UINT64_MAX;
  Segment segment;
  /// For commit_range(). Its link offset is zero if there is no guess.
  End end{.link_offset = 0, .id = {}};
  /// Reserved ahead and not yet written: from `next` up to `limit`. Only a Producer has any.
  format::Progress next;
  format::Progress limit;
  std::uint32_t reserved_bytes = 0;  // All that a Producer has reserved in this segment.

  /// Forgets all about the last segment, unless it is this one.
  void move_to(const Segment& tail) noexcept {
    if (tail_word != tail.ref().encode())
      *this = {.tail_word = tail.ref().encode(), .segment = tail, .next = {}, .limit = {}};
  }

  /// Pins the segment, and returns whether it is still the tail. By R1 it is then live too.
  [[gnu::always_inline]] bool try_pin(Pin& pin) const {
    pin.move_to(segment.ref().sequence);
    return pin.log().header().tail.load(seq_cst) == tail_word;  // SYNC(pin), SYNC(tail)
  }

  /// Pins the segment, and returns whether the log still ends at `end`. That spares a find_tail().
  [[gnu::always_inline]] bool try_pin_end(Pin& pin) const {
    return end.link_offset != 0 && try_pin(pin) && !pin.log().is_renamed() &&
           segment.link_at(end.link_offset) == format::link_empty;
  }

  /// Reserves the range in the segment, which is pinned. False as for reserve_range().
  template <Reserve Reserves>
  [[gnu::always_inline]] bool reserve(ReservedRange& range) noexcept {
    if constexpr (Reserves == Reserve::exactly) return reserve_range(segment, range);
    if (next.offset + range.bytes > limit.offset || next.count + range.count > limit.count)
        [[unlikely]] {
      if (!reserve_ahead(range.count, range.bytes)) return false;
    }
    range.offset = next.offset;
    range.count_before = next.count;
    next.offset += range.bytes;
    next.count += range.count;
    return true;
  }
  /// Reserves enough for a range, and for a few more like it if the writer is busy.
  bool reserve_ahead(std::uint32_t count, std::uint32_t bytes) noexcept;

  /// Gives back what is reserved ahead. The segment is pinned.
  void give_back_spare() noexcept;

  /// Takes back the range that was reserved last, which has not been committed.
  void unreserve(const ReservedRange& range) noexcept;
};

/// What a thread keeps for a log, on behalf of writers that have no state of their own.
struct ThreadState {
  std::uint64_t log_serial = 0;
  Hazard hazard;
  TailState tail;
};

[[gnu::always_inline]] inline ThreadState& thread_state(const Log& log) noexcept {
  static constinit thread_local std::array<ThreadState, os::TablePlace::count> cache{};
  ThreadState& state = cache[log.thread_place()];
  if (state.log_serial != log.serial()) [[unlikely]]
    state = {log.serial(), {}, {}};
  return state;
}

}  // namespace shmq::writing
