#include "durability/intact_segments.hpp"

#include <map>

#include "format/checksum.hpp"
#include "log/segment_table.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"

namespace shmq::durability {
namespace {

using format::SlotState;

// The log is this thread's alone, so every access here is relaxed.

bool agrees(std::uint32_t& stored, std::uint32_t computed, Checksums checksums) {
  if (checksums == Checksums::write) stored = computed;
  return stored == computed;
}

// Extends `good` by the next batch. False if there is none that is whole.
bool take_batch(IntactSegment& good, Checksums checksums) {
  const log::Segment& segment = good.segment;
  const std::uint32_t first = good.end.count;
  format::Record leader;
  if (!format::is_record(good.end.link) ||
      format::decode_record(segment, good.end.link, first, leader) != nullptr ||
      leader.id <= good.end.id || (leader.flags & format::record_follows) != 0) {
    return false;
  }
  std::uint64_t content = 0;
  std::uint32_t end = first;
  format::Record last;
  format::for_each_in_batch(
      segment, leader, first, UINT32_MAX, [&](const format::Record& record, std::uint32_t index) {
        // An index entry must not overwrite an earlier record.
        if (!format::fits({index + 1, good.top}, segment.allocated())) return;
        content = format::digest_record(content, segment.record_header(record.offset));
        // It is written only if it is wrong, so that clean pages stay clean.
        format::IndexEntry& entry = segment.index_entry(index);
        if (entry.load(relaxed) != record.offset) entry.store(record.offset, relaxed);
        end = index + 1;
        last = record;
      });
  const std::uint32_t checksum = format::batch_checksum(
      segment.log().header().identity.file, content, segment.first() + first, leader.id);
  if (end == first || !agrees(segment.record_header(leader.offset).checksum, checksum, checksums))
    return false;
  good.end = {end, last.link(), segment.link_at(last.link()), last.id};
  good.last = last.offset;
  good.top = std::max(good.top, last.link());
  return true;
}

// Empty if the file's new size did not reach the disk.
std::optional<log::Segment> open_segment(Log& log, SegmentRef ref) {
  std::optional<log::Segment> segment;
  os::throws(Errc::corrupt, [&] { segment = log::Segment(log, ref); });
  return segment;
}

// Empty if even its header is not what its slot says.
std::optional<IntactSegment> examine(Log& log, SegmentRef ref, Checksums checksums) {
  const auto segment = open_segment(log, ref);
  if (!segment) return std::nullopt;
  os::populate_for_reading({segment->data(), segment->allocated()});
  format::SegmentHeader& header = segment->header();
  const std::uint32_t checksum = format::segment_checksum(log.header().identity.file, ref.sequence,
                                                          segment->first(), header.base);
  if (!agrees(header.checksum, checksum, checksums)) return std::nullopt;
  IntactSegment good{*segment,
                     {.link = segment->link(format::first_link).load(relaxed), .id = header.base}};
  while (take_batch(good, checksums)) {
  }
  return good;
}

Position end_of(const IntactSegment& good) { return good.segment.first() + good.end.count; }

[[noreturn]] void fail_synced(const Log& log, const std::vector<IntactSegment>& good) {
  const std::string place =
      good.empty() ? "its oldest entries" : "the entries after " + to_string(good.back().end.id);
  log.fail_corrupt((place + " were synced, and are now damaged or missing").c_str());
}

// The live slots, and the sequence up to which they are sure to be complete.
struct Slots {
  std::map<Sequence, std::uint32_t> live;
  Sequence anchored = 1;
};

Slots read_slots(Log& log, Checksums checksums) {
  Slots found;
  found.anchored = std::max<Sequence>(1, checksums == Checksums::write
                                             ? log::tail_ref(log).sequence
                                             : log.header().durability.anchored.load(relaxed));
  const std::span<format::Slot> table = log::slots(log);
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    const std::uint64_t word = table[index].word.low.load(relaxed);
    const Sequence sequence = format::SlotSequenceBits::get(word);
    if (word == format::slot_word(SlotState::live, sequence)) found.live.emplace(sequence, index);
    // By D1. The header's own mark is on the disk by the time that this word is overwritten.
    if (word == format::slot_word(SlotState::idle, sequence)) {
      found.anchored = std::max(found.anchored, sequence + 1);
    }
  }
  return found;
}

// Whether `next` can come after the anchored, sealed segment `before`.
bool follows_sealed(const IntactSegment& before, const log::Segment& next) {
  const format::StreamHeader& header = next.log().header();
  const Position gaps_end = std::max(header.holes_end.load(relaxed), header.head.load(relaxed));
  return next.first() == end_of(before) ||
         (next.first() > end_of(before) && next.first() <= gaps_end);
}

}  // namespace

IntactSegments find_intact_segments(Log& log, Checksums checksums) {
  const Slots slots = read_slots(log, checksums);
  std::vector<IntactSegment> good;
  // Reading ahead keeps the disk busy with the next segments while one is being checked.
  constexpr std::uint64_t lead_bytes = std::uint64_t{32} << 20;
  std::uint64_t asked = 0;
  auto ahead = slots.live.begin();
  for (const auto& [sequence, slot] : slots.live) {
    if (!good.empty()) asked -= std::min<std::uint64_t>(asked, good.back().segment.allocated());
    for (; asked < lead_bytes && ahead != slots.live.end(); ++ahead) {
      if (const auto segment = open_segment(log, {ahead->first, ahead->second})) {
        os::read_ahead({segment->data(), segment->allocated()});
        asked += segment->allocated();
      }
    }
    const auto next = examine(log, {sequence, slot}, checksums);
    if (sequence > slots.anchored) {
      if (good.empty() || !next || good.back().segment.ref().sequence + 1 != sequence ||
          good.back().end.link != format::link_sealed(slot) ||
          next->segment.first() != end_of(good.back())) {
        break;
      }
    } else if (!next || (!good.empty() && !follows_sealed(good.back(), next->segment))) {
      fail_synced(log, good);
    }
    good.push_back(*next);
    if (sequence < slots.anchored && (next->end.count != next->segment.slot().count.load(relaxed) ||
                                      !format::is_sealed(next->end.link))) {
      fail_synced(log, good);
    }
  }
  if (good.empty()) fail_synced(log, good);
  auto& retired_end = log.header().trims.retired_end;
  if (checksums == Checksums::write) retired_end.store(good.front().segment.first(), relaxed);
  if (good.front().segment.first() > retired_end.load(relaxed)) fail_synced(log, {});
  if (good.back().segment.ref().sequence < slots.anchored ||
      end_of(good.back()) < log.header().durability.synced_end.load(relaxed)) {
    fail_synced(log, good);
  }
  return {std::move(good), slots.anchored};
}

}  // namespace shmq::durability
