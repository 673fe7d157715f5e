// The steps of an add within one segment. They are inline because they are the hot path: an add
// that fits the tail is reserve_range(), begin_record(), commit_range() and little else.
#pragma once

#include <array>
#include <cstdint>

#include <shmq/options.hpp>

#include "format/checksum.hpp"
#include "log/segment_table.hpp"
#include "log/wait_list.hpp"

namespace shmq::log {

/// How an attempt to append has ended. Errors that a busy producer does not expect are thrown.
enum class Status : std::uint8_t {
  ok,
  full,
  id_too_small,
  ids_exhausted,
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

/// False if the range does not fit the segment, or its delivery states are not yet allocated.
[[gnu::always_inline]] inline bool reserve_range(const Segment& segment, ReservedRange& range) {
  using format::Progress;
  auto& taken = segment.header().taken;
  std::uint64_t word = taken.load(relaxed);  // Only the CAS counts.
  for (;;) {
    const Progress before = Progress::decode(word);
    if (!format::is_possible_progress(before, segment.allocated())) [[unlikely]] {
      segment.log().fail_corrupt("a segment is overfull");
    }
    const Progress after{before.count + range.count, before.offset + range.bytes};
    if (!format::fits(after, segment.allocated()) ||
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

/// Writes the header of the record at `offset`, the `ordinal`th of its range, and the link that
/// ends it. Returns where its body goes. All of it is private until SYNC(commit).
[[gnu::always_inline]] inline std::byte* begin_record(const Segment& segment,
                                                      const ReservedRange& range,
                                                      std::uint32_t offset, std::uint32_t ordinal,
                                                      std::uint32_t size_and_flags) noexcept {
  format::RecordHeader& header = segment.record_header(offset);
  header.size = size_and_flags | (ordinal == 0 ? 0 : format::record_follows);
  header.checksum = 0;
  if (ordinal != 0) {
    header.index = ordinal;
    header.id.ms = range.offset;
    header.id.seq = 0;
  }
  const std::uint32_t next =
      offset + format::record_bytes(format::RecordSize::get32(size_and_flags));
  segment.link(next).store(ordinal + 1 == range.count ? format::link_empty : next, relaxed);
  return reinterpret_cast<std::byte*>(&header + 1);
}

/// Gives a range's records their place in the order, from `index` up. Turns `id` from the stream's
/// last ID into theirs.
[[gnu::always_inline]] inline Status assign_id(const Segment& segment, const ReservedRange& range,
                                               std::uint32_t index, Id& id,
                                               const AddOptions& options,
                                               std::uint64_t now_ms) noexcept {
  const bool later = now_ms > id.ms;
  Id first{later ? now_ms : id.ms, later ? 0 : id.seq + 1};
  if (options.id || options.ms || id.seq >= UINT64_MAX - UINT32_MAX) [[unlikely]] {
    const Outcome chosen = choose_id(id, range.count, options, now_ms);
    if (!chosen.ok()) return chosen.status;
    first = chosen.id;
  }
  format::RecordHeader& header = segment.record_header(range.offset);
  header.index = index;
  header.id.ms = first.ms;
  header.id.seq = first.seq;
  id = advance(first, range.count - 1);
  return Status::ok;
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

/// Where this thread's last add to a stream ended. Reading that from the segment would fetch cache
/// lines back from the readers, which doubles the latency; and the CAS checks the guess anyway.
struct LastAdd {
  std::uint64_t log_serial = 0;
  Segment segment;  // Valid again whenever it is pinned and found live.
  std::uint32_t count = 0;
  std::uint32_t link_offset = 0;
  Id id;
};

[[gnu::always_inline]] inline LastAdd& last_add(const Log& log) noexcept {
  static constinit thread_local std::array<LastAdd, 4> adds{};
  return adds[log.serial() % adds.size()];
}

/// pin_tail() for a thread that has probably added there before.
[[gnu::always_inline]] inline Segment pin_tail_to_add(Pin& pin) {
  const Log& log = pin.log();
  if (const LastAdd& last = last_add(log); last.log_serial == log.serial()) [[likely]] {
    const Segment segment = last.segment;
    // The lines that the record probably goes in can be on their way while the rest is done.
    for (const std::uint32_t ahead : {0U, 64U, 96U}) {
      __builtin_prefetch(segment.data() + last.link_offset + ahead, 1);
    }
    if (log.header().tail.load(seq_cst) == segment.ref().encode()) [[likely]] {  // SYNC(tail)
      pin.move_to(segment.ref().sequence);
      if (is_live(log, segment.ref())) [[likely]]
        return segment;
    }
  }
  return pin_tail(pin);
}

/// Commits a filled range of the tail. The CAS on the last record's link is the commit. The result
/// and `id` make an Outcome; apart, they stay in registers.
[[gnu::always_inline]] inline Status commit_range(const Segment& segment,
                                                  const ReservedRange& range, Id& id,
                                                  const AddOptions& options, std::uint64_t now_ms,
                                                  Gate* gate = nullptr) {
  LastAdd& last = last_add(segment.log());
  const auto is_last_segment = [&] {
    return last.log_serial == segment.log().serial() &&
           last.segment.ref().sequence == segment.ref().sequence;
  };
  bool guess = gate == nullptr && is_last_segment() && last.link_offset == range.offset;
  const bool durable = segment.log().is_durable();
  std::uint64_t content = 0;
  if (durable) [[unlikely]]
    content = digest_records(segment, range.offset, range.count);
  for (;; guess = false) {
    const End end =
        guess ? End{last.count, last.link_offset, format::link_empty, {last.id.ms, last.id.seq}}
              : segment.find_end();
    if (end.link != format::link_empty) [[unlikely]]
      return Status::segment_ended;
    if (end.count + range.count > segment.allocated() / sizeof(format::RecordHeader)) [[unlikely]] {
      segment.log().fail_corrupt("a segment is overfull");
    }
    if (gate != nullptr && !gate->admits(segment, end.count)) return Status::gate_closed;
    id = end.id;
    if (const Status status = assign_id(segment, range, end.count, id, options, now_ms);
        status != Status::ok) [[unlikely]] {
      if (guess) continue;
      return status;
    }
    if (durable) [[unlikely]]
      write_checksum(segment, range.offset, content, segment.first() + end.count);
    // SYNC(commit): publishes the records. SYNC(wake).
    if (segment.link(end.link_offset).replace(format::link_empty, range.offset, seq_cst))
        [[likely]] {
      announce_entries(segment.log());
      segment.extend_index(end.count, range.offset, range.count);
      if (!is_last_segment()) [[unlikely]] {
        last.log_serial = segment.log().serial();
        last.segment = segment;
      }
      last.count = end.count + range.count;
      last.link_offset = range.offset + range.bytes;
      last.id = {id.ms, id.seq};
      return Status::ok;
    }
  }
}

}  // namespace shmq::log
