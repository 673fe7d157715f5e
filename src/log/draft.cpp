#include "log/draft.hpp"

#include "log/seal.hpp"

#include <cstring>

#include "format/sizing.hpp"
#include "log/column.hpp"
#include "log/settings.hpp"
#include "log/stranded.hpp"

namespace shmq::log {
namespace {

constexpr Outcome try_again{{}, Status::segment_ended};

}  // namespace

void Draft::swap(Draft& other) noexcept {
  std::swap(pin_, other.pin_);
  std::swap(claim_, other.claim_);
  std::swap(room_after_, other.room_after_);
  std::swap(segment_, other.segment_);
  std::swap(plot_, other.plot_);
}

bool Draft::take(const Segment& segment) {
  while (!take_plot(segment, plot_)) {
    if (!extend_columns(segment, plot_)) return false;
  }
  segment_ = segment;
  return true;
}

void Draft::size_payload(std::uint32_t size) noexcept {
  const Plot before = plot_;
  plot_.bytes = format::record_bytes(size);
  begin_record(segment_, plot_, plot_.offset, 0, size | format::record_is_raw);
  if (plot_.bytes < before.bytes) give_back(segment_, before, plot_.bytes);
}

bool Draft::place() {
  for (;;) {
    const Tail tail = find_tail(pin_);
    if (take(tail.segment)) return true;

    const std::uint32_t bytes = format::indexed_bytes(plot_.count, plot_.bytes);
    log().header().demand.store(
        format::DemandBytes::put(bytes) |
            format::DemandPosition::put(tail.position() & format::DemandPosition::max),
        relaxed);  // Only for show.
    Usage usage = retire_trimmed(tail);
    review_some_stranded(tail, usage);
    const bool prefaulted = log().header().prefaulted.load(relaxed) != 0;  // Only a preference.
    const auto [planned, needed] =
        format::plan_next_segment(capacity(log()), prefaulted, usage, bytes);
    if (make_room(tail, planned, usage)) {
      open(claim_segment(tail, usage, planned, needed), tail.segment.ref().sequence);
      pin_.drop();
      return true;
    }
    if (tail_ref(log()) == tail.segment.ref()) {
      pin_.drop();
      return false;
    }
  }
}

void Draft::open(Claim claim, Sequence after) {
  const Segment segment = begin_segment(claim, format::first_link);
  if (!take(segment)) log().fail_corrupt("a segment has shrunk");
  claim_ = std::move(claim);
  room_after_ = after;
}

// Copies the records into a draft that has been placed, and changes places with it.
void Draft::move_into(Draft& fresh) {
  std::uint32_t at = 0;
  for (std::uint32_t ordinal = 0; ordinal < plot_.count; ++ordinal) {
    const format::RecordHeader& header = segment_.record_header(plot_.offset + at);
    const std::uint32_t flags = header.size & ~format::record_follows;
    const std::uint32_t size = format::RecordSize::get32(flags);
    const std::uint64_t headers_left = (plot_.count - ordinal - 1) * sizeof header;
    if (at + format::record_bytes(size) + headers_left > plot_.bytes) {
      log().fail_corrupt("a record was overwritten while private");
    }
    std::memcpy(begin_record(fresh.segment_, fresh.plot_, fresh.plot_.offset + at, ordinal, flags),
                &header + 1, size);
    at += format::record_bytes(size);
  }
  swap(fresh);
}

bool Draft::move_to_tail(const Tail& tail) {
  Draft fresh(log(), plot_.count, plot_.bytes);
  const auto segment = try_pin(fresh.pin_, tail.segment.ref());
  // SYNC(life): a rename that has looked at the seats between the two may have missed both.
  if (log().is_renamed()) log().fail_deleted();
  if (!segment || !fresh.take(*segment)) return false;
  move_into(fresh);
  return true;
}

Outcome Draft::commit_by_link(const AddOptions& options, std::uint64_t now_ms, Gate* gate) {
  Outcome outcome;
  outcome.status = link_plot(segment_, plot_, outcome.id, options, now_ms, gate);
  if (outcome.status != Status::segment_ended) return outcome;
  Draft fresh(log(), plot_.count, plot_.bytes);
  if (!fresh.place()) return {{}, Status::full};
  move_into(fresh);
  return try_again;
}

// Offers the claimed segment as the next after `tail`, unless the records move or have no room.
Status Draft::prepare_seal(const Tail& tail) {
  const Sequence sequence = tail.segment.ref().sequence;
  if (sequence != room_after_) {
    // Another writer has opened a segment since. Sealing it nearly empty would waste its room, and
    // is better than a copy only for large records.
    if (plot_.bytes <= tail.segment.room() / 8 && move_to_tail(tail)) return Status::segment_ended;
    Usage usage = retire_trimmed(tail);
    if (!make_room(tail, segment_.room(), usage)) {
      if (move_to_tail(tail) || tail_ref(log()) != tail.segment.ref()) return Status::segment_ended;
      return Status::full;
    }
    room_after_ = sequence;
  }
  back_columns(segment_, segment_.slot().cell_limit.load(relaxed));  // For groups that are new.
  claim_->offer_as(sequence + 1);
  return Status::ok;
}

bool Draft::enter_tail() {
  while (claim_) {
    Pin pin(log());
    const Tail tail = find_tail(pin);
    const Status status = prepare_seal(tail);
    if (status == Status::full) return false;
    if (status != Status::ok) continue;
    const SegmentRef next{tail.segment.ref().sequence + 1, claim_->slot()};
    pin_.move_to(next.sequence);  // Before it is live, so before it can retire.
    segment_.link(format::first_link).store(format::link_empty, relaxed);  // SYNC(commit)
    const End end = tail.segment.find_end();
    if (end.link == format::link_empty && seal({tail.segment, end}, *claim_, segment_, end.id)) {
      claim_.reset();
      segment_ = Segment(log(), next);
    }
  }
  return true;
}

Outcome Draft::commit_by_seal(const AddOptions& options, std::uint64_t now_ms, Gate* gate) {
  Pin pin(log());
  const Tail tail = find_tail(pin);
  if (const Status status = prepare_seal(tail); status != Status::ok) return {{}, status};

  const std::uint64_t content =
      log().is_durable() ? digest_records(segment_, plot_.offset, plot_.count) : 0;
  // From here to the CAS is short, so that busy writers in the tail cannot starve this one.
  const End end = tail.segment.find_end();
  if (end.link != format::link_empty) return try_again;
  if (gate != nullptr && !gate->admits(tail.segment, end.count)) return {{}, Status::gate_closed};
  Outcome outcome{end.id};
  outcome.status = stamp(segment_, plot_, 0, outcome.id, options, now_ms);
  if (!outcome.ok()) return outcome;
  if (log().is_durable()) sign(segment_, plot_.offset, content, tail.segment.first() + end.count);
  if (!seal({tail.segment, end}, *claim_, segment_, end.id)) return try_again;
  plot_.offset = 0;
  return outcome;
}

Outcome Draft::commit(const AddOptions& options, std::uint64_t now_ms, Gate* gate) {
  for (;;) {
    const Outcome outcome =
        claim_ ? commit_by_seal(options, now_ms, gate) : commit_by_link(options, now_ms, gate);
    if (outcome.ok()) plot_.offset = 0;
    if (outcome.status != Status::segment_ended) return outcome;
  }
}

}  // namespace shmq::log
