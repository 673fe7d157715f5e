#include "log/draft.hpp"

#include <algorithm>
#include <cstring>

#include "log/column.hpp"
#include "log/settings.hpp"
#include "log/wait_list.hpp"

namespace shmq::log {
namespace {

using format::Progress;

// Columns grow towards the number of entries that the segment will end up with at this rate.
[[gnu::cold]] void extend_columns(const Segment& segment, Progress taken) {
  const std::uint64_t expected = std::uint64_t{taken.count} * segment.room() /
                                 (format::bytes_needed(taken) - format::first_link);
  const std::uint64_t step = std::max<std::uint64_t>(std::uint64_t{4} * taken.count, 200);
  back_columns(segment, static_cast<std::uint32_t>(std::min(expected, step)));
}

Outcome check_room_for_ids(Id first, std::uint32_t count) noexcept {
  if (first.ms == UINT64_MAX && UINT64_MAX - first.seq < count - 1)
    return {{}, Errc::ids_exhausted};
  return {first};
}

}  // namespace

Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept {
  const std::optional<Id> next = last.next();
  if (!next) [[unlikely]]
    return {last, Errc::ids_exhausted};
  if (options.id) [[unlikely]] {
    return *options.id > last ? check_room_for_ids(*options.id, count)
                              : Outcome{last, Errc::id_too_small};
  }
  if (options.ms && *options.ms < next->ms) [[unlikely]]
    return {last, Errc::id_too_small};
  return check_room_for_ids(std::max(*next, Id{options.ms.value_or(now_ms), 0}), count);
}

Draft::Draft(Draft&& other) noexcept : Draft(other.log(), other.count_, other.bytes_) {
  std::swap(pin_, other.pin_);
  std::swap(claim_, other.claim_);
  room_after_ = other.room_after_;
  segment_ = other.segment_;
  offset_ = std::exchange(other.offset_, 0);
  taken_count_ = other.taken_count_;
}

bool Draft::take(const Segment& segment) {
  auto& taken = segment.header().taken;
  std::uint64_t word = taken.load(relaxed);  // Only the CAS counts.
  for (;;) {
    const Progress before = Progress::decode(word);
    if (before.offset < format::first_link || before.offset % 8 != 0 ||
        before.count > before.offset / sizeof(format::RecordHeader) ||
        format::bytes_needed(before) > segment.room()) [[unlikely]] {
      log().fail_corrupt("a segment is overfull");
    }
    const Progress after{before.count + count_, before.offset + bytes_};
    if (format::bytes_needed(after) > segment.room()) return false;
    if (after.count > segment.slot().cell_limit.load(acquire)) [[unlikely]] {  // SYNC(column)
      extend_columns(segment, after);
    }
    // SYNC(taken): follows the writes of a draft that gave these bytes back.
    if (taken.compare_exchange(word, after.encode(), acquire)) [[likely]] {
      segment_ = segment;
      offset_ = before.offset;
      taken_count_ = after.count;
      return true;
    }
  }
}

// Works only if nobody has taken bytes since; otherwise they lie unused until the segment retires.
void Draft::give_back(std::uint32_t keep) noexcept {
  if (!is_ours()) return;
  const Progress after{taken_count_, offset_ + bytes_};
  const Progress before{keep == 0 ? taken_count_ - count_ : taken_count_, offset_ + keep};
  segment_.header().taken.replace(after.encode(), before.encode(), release);  // SYNC(taken)
}

void Draft::shrink(std::uint32_t size) noexcept {
  static_cast<void>(begin_record(0, size, true));
  give_back(format::record_bytes(size));
  bytes_ = format::record_bytes(size);
}

bool Draft::place_elsewhere() {
  for (;;) {
    const Tail tail = find_tail(pin_);
    if (take(tail.segment)) return true;

    Usage usage = retire_trimmed(tail);
    const std::uint64_t limit = capacity(log());
    const bool prefaulted = log().header().prefaulted.load(relaxed) != 0;  // Only a preference.
    const std::uint32_t planned =
        plan_segment_bytes(limit, prefaulted ? limit : usage.kept_bytes, need());
    if (make_room(tail, planned, usage)) {
      const auto needed = format::bytes_needed({count_, format::first_link + bytes_});
      open(claim_segment(tail, usage, planned, static_cast<std::uint32_t>(needed)),
           tail.segment.ref().sequence);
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
  const Segment segment = claim.segment();
  // Private until SYNC(commit).
  segment.header().taken.store(Progress{0, format::first_link}.encode(), relaxed);
  segment.header().indexed.store(0, relaxed);
  segment.link(format::first_link).store(format::first_link, relaxed);
  if (!take(segment)) log().fail_corrupt("a segment has shrunk");
  claim_ = std::move(claim);
  room_after_ = after;
}

// Copies the records into a draft that has been placed, and changes places with it.
void Draft::move_into(Draft& fresh) {
  constexpr std::uint32_t neighbours = sizeof(format::Link);
  std::memcpy(fresh.segment_.data() + fresh.offset_ + neighbours,
              segment_.data() + offset_ + neighbours, bytes_ - neighbours);
  std::swap(pin_, fresh.pin_);
  std::swap(claim_, fresh.claim_);
  std::swap(room_after_, fresh.room_after_);
  std::swap(segment_, fresh.segment_);
  std::swap(offset_, fresh.offset_);
  std::swap(taken_count_, fresh.taken_count_);
  chain();
}

bool Draft::move_to_tail(const Tail& tail) {
  Draft fresh(log(), count_, bytes_);
  const auto segment = try_pin(fresh.pin_, tail.segment.ref());
  if (!segment || !fresh.take(*segment)) return false;
  move_into(fresh);
  return true;
}

// Links the records to each other. All of it is private until SYNC(commit).
void Draft::chain() const {
  const std::uint32_t end = offset_ + bytes_;
  std::uint32_t offset = offset_;
  segment_.record_header(offset).checksum = 0;
  for (std::uint32_t ordinal = 1; ordinal < count_; ++ordinal) {
    offset += format::record_bytes(format::RecordSize::get32(segment_.record_header(offset).size));
    if (offset > end - sizeof(format::RecordHeader)) {
      log().fail_corrupt("a record was overwritten while private");
    }
    format::RecordHeader& header = segment_.record_header(offset);
    header.neighbours_link.store(offset, relaxed);
    header.size |= format::record_follows;
    header.index = ordinal;
    header.checksum = 0;
    header.id = {offset_, 0};
  }
  segment_.link(end).store(format::link_empty, relaxed);
}

// Gives the records their place in the order. Returns the last ID.
Id Draft::stamp(std::uint32_t index, Id id) const noexcept {
  format::RecordHeader& header = segment_.record_header(offset_);
  header.index = index;
  header.id = id;
  return advance(id, count_ - 1);
}

// Spares the next writer the walk in Segment::find_end().
void Draft::publish_index(std::uint32_t index, std::uint32_t offset) const {
  if (count_ > 1) {
    static_cast<void>(segment_.find_end());
    return;
  }
  segment_.index_entry(index).store(offset, relaxed);  // Published by the store below.
  segment_.header().indexed.store(Progress{index + 1, offset}.encode(), release);  // SYNC(index)
}

// Like commit_by_seal(), returns nothing if it has to be tried again.
std::optional<Outcome> Draft::commit_by_link(const AddOptions& options, std::uint64_t now_ms) {
  const End end = segment_.find_end();
  if (end.link != format::link_empty) [[unlikely]] {
    follow_seal(segment_, end.link);
    Draft fresh(log(), count_, bytes_);
    if (!fresh.place()) return Outcome{{}, Errc::full};
    move_into(fresh);
    return std::nullopt;
  }
  const Outcome first = choose_id(end.id, count_, options, now_ms);
  if (!first.ok()) [[unlikely]]
    return first;
  if (end.count + count_ > segment_.room() / sizeof(format::RecordHeader)) [[unlikely]] {
    log().fail_corrupt("a segment is overfull");
  }
  const Id last = stamp(end.count, first.id);
  // The commit. SYNC(commit): publishes the records. SYNC(wake).
  if (!segment_.link(end.link_offset).replace(format::link_empty, offset_, seq_cst)) {
    return std::nullopt;
  }
  announce_entries(log());
  publish_index(end.count, std::exchange(offset_, 0));
  return Outcome{last};
}

std::optional<Outcome> Draft::commit_by_seal(const AddOptions& options, std::uint64_t now_ms) {
  Pin pin(log());
  const Tail tail = find_tail(pin);
  const Sequence sequence = tail.segment.ref().sequence;
  if (sequence != room_after_) {
    // Another writer has opened a segment since. Sealing it nearly empty would waste its room, and
    // is better than a copy only for large records.
    if (bytes_ <= tail.segment.room() / 8 && move_to_tail(tail)) return std::nullopt;
    Usage usage = retire_trimmed(tail);
    if (!make_room(tail, segment_.room(), usage)) {
      if (move_to_tail(tail) || tail_ref(log()) != tail.segment.ref()) return std::nullopt;
      return Outcome{{}, Errc::full};
    }
    room_after_ = sequence;
  }
  back_columns(segment_, segment_.slot().cell_limit.load(relaxed));  // For groups that are new.
  claim_->offer_as(sequence + 1);

  // From here to the CAS is short, so that busy writers in the tail cannot starve this one.
  const End end = tail.segment.find_end();
  if (end.link != format::link_empty) return std::nullopt;
  const Outcome first = choose_id(end.id, count_, options, now_ms);
  if (!first.ok()) return first;
  segment_.slot().first.store(tail.segment.first() + end.count, release);  // SYNC(reuse)
  segment_.header().base = end.id;
  const Id last = stamp(0, first.id);
  const format::Link seal = format::link_sealed(claim_->slot());
  // The commit. SYNC(commit): publishes the segment and its records. SYNC(wake).
  if (!tail.segment.link(end.link_offset).replace(format::link_empty, seal, seq_cst)) {
    return std::nullopt;
  }
  claim_->surrender();
  offset_ = 0;
  follow_seal(tail.segment, seal);
  announce_entries(log());
  announce_room(log());  // The old tail can be retired from now on.
  return Outcome{last};
}

Outcome Draft::commit(const AddOptions& options, std::uint64_t now_ms) {
  chain();
  for (;;) {
    const auto outcome = claim_ ? commit_by_seal(options, now_ms) : commit_by_link(options, now_ms);
    if (outcome) return *outcome;
  }
}

}  // namespace shmq::log
