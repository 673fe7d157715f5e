// Reading one segment's chain of records. Every offset that comes from shared memory is checked
// here, and each record must carry the index that the walk expects, so no walk can loop.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <shmq/entry.hpp>

#include "format/segment.hpp"
#include "log/log.hpp"

namespace shmq::log {

/// The ID that comes `steps` after this one.
constexpr Id advance(Id id, std::uint32_t steps) noexcept {
  const std::uint64_t seq = id.seq + steps;
  return {id.ms + (seq < id.seq ? 1U : 0U), seq};
}

/// A checked copy of a committed record's header.
struct Record {
  Id id;
  std::uint32_t offset = 0;
  std::uint32_t size = 0;
  std::uint32_t flags = 0;

  /// The offset of its link.
  [[nodiscard]] std::uint32_t link() const noexcept { return offset + format::record_bytes(size); }
};

/// Where a segment's chain ended at one moment.
struct End {
  std::uint32_t count = 0;
  std::uint32_t link_offset = format::first_link;
  format::Link link = format::link_empty;  // Empty, sealed or destroyed.
  Id id;                                   // The stream's last ID at that point.
};

/// A view of a segment that the caller has pinned or claimed, good for as long as that lasts.
class Segment {
 public:
  Segment() = default;
  [[gnu::always_inline]] Segment(Log& log, SegmentRef ref) : log_(&log), ref_(ref) {
    // SYNC(segment): the claimer wrote these before the slot went live, or is the caller.
    const std::uint64_t extent = slot().extent.load(relaxed);
    room_ = slot().room.load(relaxed);
    first_ = slot().first.load(relaxed);
    const std::uint64_t size = std::uint64_t{1} << format::ExtentLog2::get(extent);
    if (room_ < format::min_segment_bytes || room_ % format::page_bytes != 0 || room_ > size ||
        size > format::max_segment_bytes || first_ >= max_position) [[unlikely]] {
      log.fail_corrupt("a segment has an impossible size");
    }
    extent_bytes_ = static_cast<std::uint32_t>(size);
    data_ = log.at(format::ExtentPage::get(extent) * format::page_bytes, room_);
  }

  [[nodiscard]] Log& log() const noexcept { return *log_; }
  [[nodiscard]] SegmentRef ref() const noexcept { return ref_; }
  [[nodiscard]] format::Slot& slot() const noexcept { return log_->front().slots[ref_.slot]; }
  [[nodiscard]] Position first() const noexcept { return first_; }
  [[nodiscard]] std::uint32_t room() const noexcept { return room_; }
  [[nodiscard]] std::uint32_t extent_bytes() const noexcept { return extent_bytes_; }
  [[nodiscard]] std::byte* data() const noexcept { return data_; }

  [[nodiscard]] format::SegmentHeader& header() const noexcept {
    return *reinterpret_cast<format::SegmentHeader*>(data_);
  }
  // These three take offsets and indexes that have been checked.
  [[nodiscard]] format::RecordHeader& record_header(std::uint32_t offset) const noexcept {
    // NOLINTNEXTLINE(clang-analyzer-core.*): it takes it that a blank segment can be pinned.
    return *reinterpret_cast<format::RecordHeader*>(data_ + offset);
  }
  [[nodiscard]] format::Shared<format::Link>& link(std::uint32_t offset) const noexcept {
    return record_header(offset).neighbours_link;
  }
  [[nodiscard]] format::IndexEntry& index_entry(std::uint32_t index) const noexcept {
    return reinterpret_cast<format::IndexEntry*>(bitmap())[-1 - std::int64_t{index}];
  }

  [[nodiscard]] format::BitmapWord* bitmap() const noexcept {
    return reinterpret_cast<format::BitmapWord*>(data_ + format::bitmap_offset(room_));
  }
  [[nodiscard]] bool may_have_deletions() const noexcept {
    return slot().deletions.load(seq_cst) != 0;  // SYNC(deletion)
  }
  /// For a record that has been read, or the one after it.
  [[nodiscard]] bool is_deleted(std::uint32_t index) const noexcept {
    return (bitmap()[index / 64].load(seq_cst) >> (index % 64) & 1) != 0;  // SYNC(deletion)
  }

  /// The committed record at `offset`, which must be the one with this index.
  [[nodiscard, gnu::always_inline]] Record record(std::uint32_t offset, std::uint32_t index) const {
    const format::RecordHeader& header = checked_header(offset);
    const std::uint32_t size = header.size;
    Record record{header.id, offset, format::RecordSize::get32(size), size};
    std::uint32_t found = header.index;
    if ((size & format::record_follows) != 0) {
      const format::RecordHeader& leader = checked_header(record.id.ms);
      record.id = advance(leader.id, found);
      found += leader.index;
    }
    // The bitmap must have a bit for the next record too.
    if (found != index || index >= room_ / sizeof(format::RecordHeader) - 1 ||
        !format::fits({index + 1, record.link()}, room_)) [[unlikely]] {
      log_->fail_corrupt("a record is out of place");
    }
    return record;
  }

  /// With its token note, if it has one.
  [[nodiscard]] std::span<const std::byte> body(const Record& record) const noexcept {
    return {data_ + record.offset + sizeof(format::RecordHeader), record.size};
  }

  [[gnu::always_inline]] void append_to(std::vector<Entry>& entries, const Record& record,
                                        std::uint32_t deliveries = 0) const {
    const bool raw = (record.flags & format::record_is_raw) != 0;
    std::span<const std::byte> content = body(record);
    if ((record.flags & format::record_has_token) != 0) [[unlikely]] {
      content = content.subspan(std::min(content.size(), sizeof(format::TokenNote)));
    }
    entries.emplace_back() =
        Entry(record.id, raw ? Entry::Kind::raw : Entry::Kind::fields, content, deliveries);
  }

  /// Starts from the `indexed` hint and follows the links, completing the index on the way. All
  /// who do so write the same values, so a writer that died after its commit is repaired for free,
  /// and one that was paused can only set the hint back to something still true.
  [[nodiscard, gnu::always_inline]] End find_end() const {
    const auto indexed = format::Progress::decode(header().indexed.load(acquire));  // SYNC(index)
    End end;
    if (indexed.count == 0) {
      end.id = header().base;
    } else {
      const Record last = record(indexed.offset, indexed.count - 1);
      end = {indexed.count, last.link(), format::link_empty, last.id};
    }
    end.link = link(end.link_offset).load(seq_cst);  // SYNC(commit)
    if (end.link != format::link_empty) [[unlikely]]
      return Segment(*this).follow_links(end);
    return end;
  }

  /// For the writer of `count` records from `offset`, just committed from this index up: spares the
  /// next one the walk in find_end().
  [[gnu::always_inline]] void extend_index(std::uint32_t index, std::uint32_t offset,
                                           std::uint32_t count) const noexcept {
    index_entry(index).store(offset, relaxed);  // Published by the last store here.
    for (; count > 1; --count) {
      offset += format::record_bytes(format::RecordSize::get32(record_header(offset).size));
      if (offset > room_ - sizeof(format::RecordHeader)) return;  // Damaged, as readers will find.
      index_entry(++index).store(offset, relaxed);
    }
    header().indexed.store(format::Progress{index + 1, offset}.encode(), release);  // SYNC(index)
  }

  /// Fetches cache lines for the next adds of about `bytes` from `offset` up: not the first, which
  /// readers are polling; the next few, which they may have taken; and some further on, from
  /// memory.
  [[gnu::always_inline]] void prefetch_for_writing(std::uint32_t offset,
                                                   std::uint32_t bytes) const noexcept {
    for (std::uint32_t ahead = 64; ahead < std::min(bytes, 1024U) + 128; ahead += 64) {
      __builtin_prefetch(data_ + offset + ahead, 1);
      __builtin_prefetch(data_ + offset + ahead + 1024, 1);
    }
  }

  /// The record with this index, which must have been committed.
  [[nodiscard]] Record record_at(std::uint32_t index) const;

  /// The index of the first record whose ID is at least `id`, or else the count.
  [[nodiscard]] std::uint32_t lower_bound(Id id) const;

 private:
  static constexpr Position max_position = Position{1} << 56;

  [[nodiscard]] const format::RecordHeader& checked_header(std::uint64_t offset) const {
    if (offset < format::first_link || offset % 8 != 0 ||
        offset > room_ - sizeof(format::RecordHeader)) [[unlikely]] {
      log_->fail_corrupt("a link leads outside its segment");
    }
    return record_header(static_cast<std::uint32_t>(offset));
  }
  [[nodiscard]] End follow_links(End end) const;
  [[nodiscard]] Record indexed_record(std::uint32_t index) const;

  Log* log_ = nullptr;
  SegmentRef ref_;
  std::byte* data_ = nullptr;
  Position first_ = 0;
  std::uint32_t room_ = 0;
  std::uint32_t extent_bytes_ = 0;
};

}  // namespace shmq::log
