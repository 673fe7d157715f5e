// Reading one segment's chain of records in mapped memory, with the checks of format/record.hpp.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <vector>

#include <shmq/entry.hpp>

#include "format/record.hpp"
#include "format/slot.hpp"
#include "log/log.hpp"

namespace shmq::log {

using format::advance;
using format::Record;

/// Where a segment's chain ended at one moment.
struct End {
  std::uint32_t count = 0;
  std::uint32_t link_offset = format::first_link;
  format::Link link = format::link_empty;  // Empty, sealed or destroyed.
  Id id;                                   // The stream's last ID at that point.
};

/// A view of a segment, valid while the caller has it pinned or acquired.
class Segment {
 public:
  Segment() = default;
  [[gnu::always_inline]] Segment(Log& log, SegmentRef ref)
      : log_(&log), slot_(&log.front().slots[ref.slot]), ref_(ref) {
    format::Extent extent;
    log.check(format::decode_segment(slot(), extent, allocated_, first_));
    extent_bytes_ = extent.size;
    bounds_ = format::RecordBounds(allocated_);
    data_ = log.at(extent.offset, allocated_);
  }

  [[nodiscard]] Log& log() const noexcept { return *log_; }
  [[nodiscard]] SegmentRef ref() const noexcept { return ref_; }
  [[nodiscard]] format::Slot& slot() const noexcept { return *slot_; }
  /// Ask after pinning it. Once false, it stays false.
  [[nodiscard, gnu::always_inline]] bool is_live() const noexcept {
    // SYNC(pin), SYNC(segment)
    return slot_->word.low.load(seq_cst) ==
           format::slot_word(format::SlotState::live, ref_.sequence);
  }
  [[nodiscard]] Position first() const noexcept { return first_; }
  [[nodiscard]] std::uint32_t allocated() const noexcept { return allocated_; }
  [[nodiscard]] const format::RecordBounds& bounds() const noexcept { return bounds_; }
  [[nodiscard]] std::uint32_t extent_bytes() const noexcept { return extent_bytes_; }
  // The count and the end are valid only once the tail has passed the segment. SYNC(tail).
  [[nodiscard]] std::uint32_t sealed_count() const noexcept { return slot().count.load(relaxed); }
  [[nodiscard]] Position sealed_end() const noexcept { return first_ + sealed_count(); }
  [[nodiscard]] std::byte* data() const noexcept { return data_; }

  [[nodiscard]] format::SegmentHeader& header() const noexcept {
    return *reinterpret_cast<format::SegmentHeader*>(data_);
  }
  // The accessors below take offsets and indexes that the caller has checked.
  [[nodiscard]] format::RecordHeader& record_header(std::uint32_t offset) const noexcept {
    // NOLINTNEXTLINE(clang-analyzer-core.*): it assumes that a blank segment can be pinned.
    return *reinterpret_cast<format::RecordHeader*>(data_ + offset);
  }
  [[nodiscard]] format::Shared<format::Link>& link(std::uint32_t offset) const noexcept {
    return record_header(offset).neighbours_link;
  }
  [[nodiscard]] const format::RecordHeader& leader_header(std::uint32_t offset) const noexcept {
    return record_header(offset);
  }
  [[nodiscard]] format::Link link_at(std::uint32_t offset) const noexcept {
    return link(offset).load(seq_cst);  // SYNC(commit)
  }
  [[nodiscard]] format::IndexEntry& index_entry(std::uint32_t index) const noexcept {
    return reinterpret_cast<format::IndexEntry*>(bitmap())[-1 - std::int64_t{index}];
  }

  [[nodiscard]] format::BitmapWord* bitmap() const noexcept {
    return reinterpret_cast<format::BitmapWord*>(data_ + bounds_.room);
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
    Record record;
    log_->check(format::decode_record(*this, offset, index, record));
    return record;
  }

  /// The record's bytes, including its token intent if it has one.
  [[nodiscard]] std::span<const std::byte> body(const Record& record) const noexcept {
    return {data_ + record.offset + sizeof(format::RecordHeader), record.size};
  }

  [[gnu::always_inline]] void append_to(std::vector<Entry>& entries, const Record& record,
                                        std::uint32_t deliveries = 0) const {
    entries.push_back(format::entry_of(record, body(record), deliveries));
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
    end.link = link_at(end.link_offset);
    if (end.link != format::link_empty) [[unlikely]]
      return Segment(*this).follow_links(end);
    return end;
  }

  /// For the writer that has just committed `count` records at `offset`, from this index up. It
  /// spares the next writer the walk in find_end().
  [[gnu::always_inline]] void extend_index(std::uint32_t index, std::uint32_t offset,
                                           std::uint32_t count) const noexcept {
    index_entry(index).store(offset, relaxed);  // Published by the last store here.
    for (; count > 1; --count) {
      offset += format::record_bytes(format::RecordSize::get32(record_header(offset).size));
      if (offset > allocated_ - sizeof(format::RecordHeader)) return;  // Readers report the damage.
      index_entry(++index).store(offset, relaxed);
    }
    header().indexed.store(format::Progress{index + 1, offset}.encode(), release);  // SYNC(index)
  }

  /// The record with this index, which must have been committed.
  [[nodiscard]] Record record_at(std::uint32_t index) const;

  /// The index of the first record whose ID is at least `id`, or else the count.
  [[nodiscard]] std::uint32_t lower_bound(Id id) const;

 private:
  [[nodiscard]] End follow_links(End end) const;
  [[nodiscard]] Record indexed_record(std::uint32_t index) const;

  Log* log_ = nullptr;
  format::Slot* slot_ = nullptr;
  SegmentRef ref_;
  std::byte* data_ = nullptr;
  Position first_ = 0;
  std::uint32_t allocated_ = 0;
  std::uint32_t extent_bytes_ = 0;
  format::RecordBounds bounds_;
};

}  // namespace shmq::log
