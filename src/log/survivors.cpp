#include "log/survivors.hpp"

#include <map>

#include "log/checksum.hpp"
#include "log/ring.hpp"
#include "os/disk.hpp"

namespace shmq::log {
namespace {

using format::RecordHeader;
using format::SlotState;

// The log is this thread's alone, so every access here is relaxed.

// Null unless a record with this index fits there.
RecordHeader* header_at(const Survivor& good, format::Link offset, std::uint32_t index) {
  const Segment& segment = good.segment;
  if (!format::is_record(offset) || offset < format::first_link ||
      offset > segment.room() - sizeof(RecordHeader)) {
    return nullptr;
  }
  RecordHeader& header = segment.record_header(offset);
  const std::uint32_t link = offset + format::record_bytes(format::RecordSize::get32(header.size));
  return format::fits({index + 1, std::max(link, good.top)}, segment.room()) ? &header : nullptr;
}

bool agrees(std::uint32_t& stored, std::uint32_t computed, Checksums checksums) {
  if (checksums == Checksums::write) stored = computed;
  return stored == computed;
}

// Takes in the next batch. False if there is none that is whole.
bool take_batch(Survivor& good, Checksums checksums) {
  const Segment& segment = good.segment;
  const std::uint32_t first = good.end.count;
  const format::Link leader_at = good.end.link;
  RecordHeader* const leader = header_at(good, leader_at, first);
  if (leader == nullptr || leader->index != first || leader->id <= good.end.id ||
      (leader->size & format::record_follows) != 0) {
    return false;
  }
  std::uint64_t content = 0;
  std::uint32_t count = 0;
  std::uint32_t offset = leader_at;
  std::uint32_t last = 0;
  for (const RecordHeader* header = leader;;) {
    content = digest_record(content, *header);
    // Written only if it is wrong, so that clean pages stay so.
    format::IndexEntry& entry = segment.index_entry(first + count++);
    if (entry.load(relaxed) != offset) entry.store(offset, relaxed);
    last = offset;
    offset += format::record_bytes(format::RecordSize::get32(header->size));
    if (segment.link(offset).load(relaxed) != offset) break;
    header = header_at(good, offset, first + count);
    if (header == nullptr || (header->size & format::record_follows) == 0 ||
        header->id.ms != leader_at || header->index != count) {
      break;
    }
  }
  const Position position = segment.first() + first;
  if (!agrees(leader->checksum,
              batch_checksum(segment.log().header().identity.file, content, position, leader->id),
              checksums)) {
    return false;
  }
  good.end = {first + count, offset, segment.link(offset).load(relaxed),
              advance(leader->id, count - 1)};
  good.last = last;
  good.top = std::max(good.top, offset);
  return true;
}

std::optional<Segment> open_segment(Log& log, SegmentRef ref) {
  try {
    return Segment(log, ref);
  } catch (const Error& error) {
    if (error.code() != Errc::corrupt) throw;
    return std::nullopt;  // The file's new size did not reach the disk.
  }
}

// Empty if even its header is not what its slot says.
std::optional<Survivor> examine(Log& log, SegmentRef ref, Checksums checksums) {
  const auto segment = open_segment(log, ref);
  if (!segment) return std::nullopt;
  os::populate_for_reading({segment->data(), segment->room()});
  format::SegmentHeader& header = segment->header();
  const std::uint32_t checksum =
      segment_checksum(log.header().identity.file, ref.sequence, segment->first(), header.base);
  if (!agrees(header.checksum, checksum, checksums)) return std::nullopt;
  Survivor good{*segment,
                {.link = segment->link(format::first_link).load(relaxed), .id = header.base}};
  while (take_batch(good, checksums)) {
  }
  return good;
}

Position end_of(const Survivor& good) { return good.segment.first() + good.end.count; }

[[noreturn]] void fail_synced(const Log& log, const std::vector<Survivor>& good) {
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
                                             ? tail_ref(log).sequence
                                             : log.header().durability.anchored.load(relaxed));
  const std::span<format::Slot> table = slots(log);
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

// Keeps the disk busy with the next segments while one is being checked.
class ReadAhead {
 public:
  ReadAhead(Log& log, const Slots& slots)
      : log_(log), next_(slots.live.begin()), end_(slots.live.end()) {}

  void advance(std::uint64_t checked) {
    constexpr std::uint64_t lead = std::uint64_t{32} << 20;
    for (asked_ -= std::min(asked_, checked); asked_ < lead && next_ != end_; ++next_) {
      if (const auto segment = open_segment(log_, {next_->first, next_->second})) {
        os::read_ahead({segment->data(), segment->room()});
        asked_ += segment->room();
      }
    }
  }

 private:
  Log& log_;
  std::map<Sequence, std::uint32_t>::const_iterator next_;
  std::map<Sequence, std::uint32_t>::const_iterator end_;
  std::uint64_t asked_ = 0;
};

// Whether `next` can come after the anchored, sealed segment `before`.
bool follows_sealed(const Survivor& before, const Segment& next) {
  const format::StreamHeader& header = next.log().header();
  const Position gaps_end = std::max(header.holes_end.load(relaxed), header.head.load(relaxed));
  return next.first() == end_of(before) ||
         (next.first() > end_of(before) && next.first() <= gaps_end);
}

}  // namespace

Survivors find_survivors(Log& log, Checksums checksums) {
  const Slots slots = read_slots(log, checksums);
  std::vector<Survivor> good;
  ReadAhead ahead(log, slots);
  for (const auto& [sequence, slot] : slots.live) {
    ahead.advance(good.empty() ? 0 : good.back().segment.room());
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

}  // namespace shmq::log
