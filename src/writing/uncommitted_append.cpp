#include "writing/uncommitted_append.hpp"

#include <cstring>

#include "format/sizing.hpp"
#include "log/delivery_table.hpp"
#include "log/seal.hpp"
#include "log/settings.hpp"
#include "log/stranded.hpp"

namespace shmq::writing {

void UncommittedAppend::swap(UncommittedAppend& other) noexcept {
  std::swap(pin_, other.pin_);
  std::swap(acquired_, other.acquired_);
  std::swap(room_after_, other.room_after_);
  std::swap(segment_, other.segment_);
  std::swap(range_, other.range_);
  std::swap(frame_, other.frame_);
}

bool UncommittedAppend::is_large_frame() const {
  return frame_.align != 0 && format::is_large(log::capacity(log()), range_.bytes);
}

UncommittedAppend UncommittedAppend::similar() const noexcept {
  UncommittedAppend other(log(), range_.count, range_.bytes);
  other.frame_ = {frame_.start, frame_.align};
  return other;
}

// A link can lead to any offset, so a frame is aligned by leaving bytes unused before its record.
bool UncommittedAppend::take(const Segment& segment) {
  ReservedRange whole{range_.count, range_.bytes + slack()};
  while (!reserve_range(segment, whole)) {
    if (!extend_tables(segment, whole)) return false;
  }
  const std::uint32_t start =
      whole.offset + std::uint32_t{sizeof(format::RecordHeader)} + frame_.start;
  const std::uint32_t skipped = -start & slack();
  if (skipped != slack()) give_back(segment, whole, skipped + range_.bytes);
  range_ = {whole.count, range_.bytes, whole.offset + skipped, whole.count_before};
  segment_ = segment;
  return true;
}

void UncommittedAppend::size_body(std::uint32_t size, std::uint32_t flags) noexcept {
  const ReservedRange before = range_;
  range_.bytes = format::record_bytes(size);
  write_record(segment_, range_, range_.offset, 0, size | flags, [](std::byte*) {});
  if (range_.bytes < before.bytes) give_back(segment_, before, range_.bytes);
}

bool UncommittedAppend::place() {
  ThreadState& thread = thread_state(log());
  const bool may_share_segment = !is_large_frame();
  if (may_share_segment && thread.tail.try_pin_end(pin_)) {
    thread.hazard = pin_.last_hazard();
    // A copy, since allocating can run housekeeping that uses the thread's state.
    if (take(Segment(thread.tail.segment))) return true;
  }
  for (;;) {
    const Tail tail = log::find_tail(pin_);
    if (may_share_segment && take(tail.segment)) return true;

    const std::uint32_t bytes = format::indexed_bytes(range_.count, range_.bytes + slack());
    const std::uint64_t at =
        format::DemandPosition::put(tail.position() & format::DemandPosition::max);
    log().header().demand.store(format::DemandBytes::put(bytes) | at, relaxed);  // Only for show.
    format::Usage usage = log::retire_trimmed(tail);
    log::review_some_stranded(tail, usage);
    const bool prefaulted = log().header().prefaulted.load(relaxed) != 0;  // Only a preference.
    const auto [planned, needed] =
        format::plan_next_segment(log::capacity(log()), prefaulted, usage, bytes);
    const bool has_room = log::make_room(tail, planned, usage);
    if (has_room) {
      log::AcquiredSlot acquired = log::acquire_segment(tail, usage, planned, needed);
      const Segment segment = log::begin_segment(acquired);
      if (!take(segment)) log().fail_corrupt("a segment has shrunk");
      segment.link(format::first_link)
          .store(range_.offset, relaxed);  // Private until SYNC(commit).
      acquired_ = std::move(acquired);
      room_after_ = tail.segment.ref().sequence;
    }
    if (has_room || log::tail_ref(log()) == tail.segment.ref()) {
      pin_.drop();
      return has_room;
    }
  }
}

// Copies the records into `fresh`, which has a reserved range, and swaps with it.
void UncommittedAppend::move_into(UncommittedAppend& fresh) {
  std::uint32_t at = 0;
  for (std::uint32_t ordinal = 0; ordinal < range_.count; ++ordinal) {
    const format::RecordHeader& header = segment_.record_header(range_.offset + at);
    const std::uint32_t flags = header.size & ~format::record_follows;
    const std::uint32_t size = format::RecordSize::get32(flags);
    const std::uint64_t headers_left = (range_.count - ordinal - 1) * sizeof header;
    if (at + format::record_bytes(size) + headers_left > range_.bytes) {
      log().fail_corrupt("a record was overwritten while private");
    }
    write_record(fresh.segment_, fresh.range_, fresh.range_.offset + at, ordinal, flags,
                 [&](std::byte* body) { std::memcpy(body, &header + 1, size); });
    at += format::record_bytes(size);
  }
  swap(fresh);
}

bool UncommittedAppend::move_to_tail(const Tail& tail) {
  if (is_large_frame()) return false;
  UncommittedAppend fresh = similar();
  const auto segment = log::try_pin(fresh.pin_, tail.segment.ref());
  // SYNC(generation): a rename that scanned the hazard slots between our two pins may miss both.
  if (log().is_renamed()) log().fail_deleted();
  if (!segment || !fresh.take(*segment)) return false;
  move_into(fresh);
  return true;
}

Outcome UncommittedAppend::commit_by_link(const AddOptions& options, std::uint64_t now_ms,
                                          Gate* gate) {
  TailState& tail = thread_state(log()).tail;
  tail.move_to(segment_);
  const Status status = gate != nullptr
                            ? commit_at_end(segment_, range_, tail.end, options, now_ms, gate)
                            : commit_range(segment_, range_, tail.end, options, now_ms);
  if (status != Status::segment_ended) return {tail.end.id, status};

  UncommittedAppend fresh = similar();
  if (!fresh.place()) return {{}, Status::full};
  move_into(fresh);
  return {{}, Status::segment_ended};
}

// Offers the acquired segment as the next after `tail`, unless the records move or have no room.
Status UncommittedAppend::prepare_seal(const Tail& tail) {
  const Sequence sequence = tail.segment.ref().sequence;
  if (sequence != room_after_) {
    // Another writer has opened a segment since. Sealing it nearly empty would waste its bytes, and
    // is better than a copy only for large records.
    if (range_.bytes <= tail.segment.allocated() / 8 && move_to_tail(tail))
      return Status::segment_ended;
    format::Usage usage = log::retire_trimmed(tail);
    if (!log::make_room(tail, segment_.allocated(), usage)) {
      if (move_to_tail(tail) || log::tail_ref(log()) != tail.segment.ref())
        return Status::segment_ended;
      return Status::full;
    }
    room_after_ = sequence;
  }
  log::preallocate_tables(segment_, segment_.slot().state_limit.load(relaxed));  // For new groups.
  acquired_->offer_as(sequence + 1);
  return Status::ok;
}

bool UncommittedAppend::enter_tail() {
  while (acquired_) {
    Pin pin(log());
    const Tail tail = log::find_tail(pin);
    const Status status = prepare_seal(tail);
    if (status == Status::full) return false;
    if (status != Status::ok) continue;
    const SegmentRef next{tail.segment.ref().sequence + 1, acquired_->slot()};
    pin_.move_to(next.sequence);  // Before it is live, so before it can retire.
    segment_.link(format::first_link).store(format::link_empty, relaxed);  // SYNC(commit)
    const End end = tail.segment.find_end();
    if (end.link == format::link_empty &&
        log::seal({tail.segment, end}, *acquired_, segment_, end.id)) {
      acquired_.reset();
      segment_ = Segment(log(), next);
    }
  }
  return true;
}

Outcome UncommittedAppend::commit_by_seal(const AddOptions& options, std::uint64_t now_ms,
                                          Gate* gate) {
  Pin pin(log());
  const Tail tail = log::find_tail(pin);
  if (const Status status = prepare_seal(tail); status != Status::ok) return {{}, status};

  const std::uint64_t content =
      log().is_durable() ? digest_records(segment_, range_.offset, range_.count) : 0;
  // From here to the CAS is short, so that busy writers in the tail cannot starve this one.
  const End end = tail.segment.find_end();
  if (end.link != format::link_empty) return {{}, Status::segment_ended};
  if (gate != nullptr && !gate->admits(tail.segment, end.count)) return {{}, Status::gate_closed};
  const Outcome first = choose_id(end.id, range_.count, options, now_ms);
  if (!first.ok()) return first;
  assign_id(segment_, range_, 0, first.id);
  if (log().is_durable())
    write_checksum(segment_, range_.offset, content, tail.segment.first() + end.count);
  if (!log::seal({tail.segment, end}, *acquired_, segment_, end.id))
    return {{}, Status::segment_ended};
  return {advance(first.id, range_.count - 1)};
}

Outcome UncommittedAppend::commit(const AddOptions& options, std::uint64_t now_ms, Gate* gate) {
  if (acquired_ && frame_.was_large && !is_large_frame()) {  // Shrunk, so its segment is a waste.
    UncommittedAppend fresh = similar();
    if (fresh.place()) move_into(fresh);
  }
  for (;;) {
    const Outcome outcome =
        acquired_ ? commit_by_seal(options, now_ms, gate) : commit_by_link(options, now_ms, gate);
    if (outcome.ok()) range_.offset = 0;
    if (outcome.status != Status::segment_ended) return outcome;
  }
}

}  // namespace shmq::writing
