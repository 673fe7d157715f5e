#include "writing/tail.hpp"

#include <algorithm>

#include "log/delivery_table.hpp"

namespace shmq::writing {

using format::Progress;

Outcome choose_id(Id last, std::uint32_t count, const AddOptions& options,
                  std::uint64_t now_ms) noexcept {
  if (options.if_last_id && *options.if_last_id != last) return {last, Status::conflict};
  const std::optional<Id> next = last.next();
  if (!next) return {last, Status::ids_exhausted};
  if (options.id ? *options.id < *next : options.ms && *options.ms < next->ms) {
    return {last, Status::id_too_small};
  }
  const Id first = options.id.value_or(std::max(*next, Id{options.ms.value_or(now_ms), 0}));
  if (advance(first, count - 1) < first) return {last, Status::ids_exhausted};
  return {first};
}

// Delivery tables grow towards the number of entries that the segment will reach at this rate.
bool extend_tables(const Segment& segment, const ReservedRange& range) {
  const Progress before = Progress::decode(segment.header().taken.load(relaxed));  // An estimate.
  const Progress taken{before.count + range.count, before.offset + range.bytes};
  if (!format::is_possible_progress(before, segment.allocated()))
    segment.log().fail_corrupt("a segment is overfull");
  if (!format::fits(taken, segment.allocated())) return false;
  if (taken.count <= segment.slot().state_limit.load(acquire)) return true;  // SYNC(table)
  const std::uint64_t expected = std::uint64_t{taken.count} *
                                 format::bitmap_offset(segment.allocated()) /
                                 (format::bytes_needed(taken) - format::first_link);
  const std::uint64_t step = std::max<std::uint64_t>(std::uint64_t{4} * taken.count, 200);
  log::preallocate_tables(segment, static_cast<std::uint32_t>(std::min(expected, step)));
  return true;
}

void give_back(Segment segment, ReservedRange range, std::uint32_t keep) noexcept {
  const Progress taken{range.count_before + range.count, range.offset + range.bytes};
  const Progress kept{keep == 0 ? range.count_before : taken.count, range.offset + keep};
  segment.header().taken.replace(taken.encode(), kept.encode(), release);  // SYNC(taken)
}

std::uint64_t digest_records(Segment segment, std::uint32_t offset, std::uint32_t count) {
  std::uint64_t content = 0;
  for (; count > 0; --count) {
    const format::RecordHeader& header = segment.record_header(offset);
    offset += format::record_bytes(format::RecordSize::get32(header.size));
    if (offset > segment.allocated() - sizeof header &&
        (count > 1 || offset > segment.allocated())) {
      segment.log().fail_corrupt("a record was overwritten while private");
    }
    content = format::digest_record(content, header);
  }
  return content;
}

void write_checksum(Segment segment, std::uint32_t offset, std::uint64_t content,
                    Position position) noexcept {
  format::RecordHeader& header = segment.record_header(offset);
  header.checksum =
      format::batch_checksum(segment.log().header().identity.file, content, position, header.id);
}

Status commit_at_end(const Segment& segment, ReservedRange range, End& end,
                     const AddOptions& options, std::uint64_t now_ms, Gate* gate) {
  const bool is_durable = segment.log().is_durable();
  const std::uint64_t content = is_durable ? digest_records(segment, range.offset, range.count) : 0;
  for (end.link_offset = 0;;) {
    End found = segment.find_end();
    end.id = found.id;
    if (found.link != format::link_empty) return Status::segment_ended;
    if (found.count + range.count > format::record_count_bound(segment.allocated())) {
      segment.log().fail_corrupt("a segment is overfull");
    }
    if (gate != nullptr && !gate->admits(segment, found.count)) return Status::gate_closed;
    const Outcome first = choose_id(found.id, range.count, options, now_ms);
    if (!first.ok()) return first.status;
    assign_id(segment, range, found.count, first.id);
    if (is_durable) write_checksum(segment, range.offset, content, segment.first() + found.count);
    if (!link_range(segment, range, found, first.id)) continue;
    end = found;
    // A commit at a guess writes no checksum, and does not check that IDs are left.
    if (is_durable || end.id.seq >= UINT64_MAX - UINT32_MAX) end.link_offset = 0;
    return Status::ok;
  }
}

// If another writer seals the segment, the spare is wasted. So it is kept to a quarter of what this
// writer has used there, and a writer that adds seldom reserves nothing ahead. Dying leaves the
// spare unreferenced until the segment is recycled.
bool TailState::reserve_ahead(std::uint32_t count, std::uint32_t bytes) noexcept {
  constexpr std::uint32_t most_bytes = 8192;
  give_back_spare();
  const std::uint32_t times = std::max(std::min(reserved_bytes / 4, most_bytes) / bytes, 1U);
  ReservedRange ahead{count * times, bytes * times};
  if (!reserve_range(segment, ahead) &&
      (times == 1 || !reserve_range(segment, ahead = {count, bytes})))
    return false;
  next = {ahead.count_before, ahead.offset};
  limit = {ahead.count_before + ahead.count, ahead.offset + ahead.bytes};
  reserved_bytes += ahead.bytes;
  return true;
}

void TailState::give_back_spare() noexcept {
  if (next.encode() != limit.encode())
    segment.header().taken.replace(limit.encode(), next.encode(), release);  // SYNC(taken)
  next = limit = {};
}

void TailState::unreserve(const ReservedRange& range) noexcept {
  if (next.offset != range.offset + range.bytes) return give_back(segment, range, 0);
  next = {range.count_before, range.offset};
}

}  // namespace shmq::writing
