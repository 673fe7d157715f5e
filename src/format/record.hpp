// Decoding and checking records, for the engine, recovery and the observer alike.
//
// They differ only in how they reach a segment's bytes. A `Source` has `bounds()`, which gives the
// segment's RecordBounds, and three functions, which are given only checked offsets:
//   record_header(offset)  the RecordHeader there, which need stay valid only until the next call
//   leader_header(offset)  the header of a batch's first record, which is asked for repeatedly
//   link_at(offset)        the value of the link there
#pragma once

#include <algorithm>
#include <bit>
#include <shmq/entry.hpp>
#include <span>

#include "format/segment.hpp"
#include "format/tokens.hpp"

namespace shmq::format {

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
  [[nodiscard]] std::uint32_t link() const noexcept { return offset + record_bytes(size); }
};

/// No segment of this size has as many records. So the bitmap has a bit to spare after the last.
constexpr std::uint32_t record_count_bound(std::uint32_t allocated) noexcept {
  return allocated / std::uint32_t{sizeof(RecordHeader)};
}

/// What a record must keep within, worked out from its segment's allocated size.
struct RecordBounds {
  std::uint32_t last_place = 0;  // The highest offset, in steps of 8 bytes from the first.
  std::uint32_t room = 0;        // Below the bitmap.
  std::uint32_t count = 0;

  constexpr RecordBounds() = default;
  constexpr explicit RecordBounds(std::uint32_t allocated) noexcept
      : last_place((allocated - std::uint32_t{sizeof(RecordHeader)} - first_link) / 8),
        room(bitmap_offset(allocated)),
        count(record_count_bound(allocated) - 1) {}

  /// One comparison checks the alignment and both ends, since stray low bits become high ones.
  template <std::unsigned_integral Offset>
  [[nodiscard]] constexpr bool has_offset(Offset offset) const noexcept {
    return std::rotr(offset - first_link, 3) <= last_place;
  }
};

/// Checks the word that says how much of a segment writers have reserved.
constexpr bool is_possible_progress(Progress taken, std::uint32_t allocated) noexcept {
  return taken.offset >= first_link && taken.offset % 8 == 0 && taken.offset <= allocated &&
         taken.count <= taken.offset / sizeof(RecordHeader);
}

/// Decodes the committed record at `offset`, which must be the one with this index. Since each
/// record carries its index, no walk along the links can loop.
template <class Source>
[[nodiscard, gnu::always_inline]] inline Fault decode_record(Source& source, std::uint32_t offset,
                                                             std::uint32_t index, Record& record) {
  constexpr Fault outside = "a link leads outside its segment";
  const RecordBounds& bounds = source.bounds();
  if (!bounds.has_offset(offset)) [[unlikely]]
    return outside;
  const RecordHeader& header = source.record_header(offset);
  const std::uint32_t size = header.size;
  // Word by word, here and in entry_of(). A copy of a whole struct would go through the stack, with
  // a wide load that has to wait for the narrow stores before it.
  record.id.ms = header.id.ms;
  record.id.seq = header.id.seq;
  record.offset = offset;
  record.size = RecordSize::get32(size);
  record.flags = size;
  std::uint32_t found = header.index;
  if ((size & record_follows) != 0) {
    if (!bounds.has_offset(record.id.ms)) [[unlikely]]
      return outside;
    const RecordHeader& leader = source.leader_header(static_cast<std::uint32_t>(record.id.ms));
    const Id id = advance({leader.id.ms, leader.id.seq}, found);
    record.id.ms = id.ms;
    record.id.seq = id.seq;
    found += leader.index;
  }
  if (found != index || index >= bounds.count ||
      bytes_needed({index + 1, record.link()}) > bounds.room) [[unlikely]] {
    return "a record is out of place";
  }
  return nullptr;
}

/// Visits `leader`, which has this index, and then each further record of its batch that is whole
/// and has an index below `end`. Only the checksum tells whether that was all.
template <class Source, class Visit>
void for_each_in_batch(Source& source, const Record& leader, std::uint32_t index, std::uint32_t end,
                       Visit visit) {
  for (Record record = leader, next;; record = next) {
    visit(record, index);
    if (++index >= end || source.link_at(record.link()) != record.link() ||
        decode_record(source, record.link(), index, next) != nullptr ||
        (next.flags & record_follows) == 0 ||
        source.record_header(next.offset).id.ms != leader.offset) {
      return;
    }
  }
}

/// The entry that users see, given all of the record's body.
[[gnu::always_inline]] inline Entry entry_of(const Record& record, std::span<const std::byte> body,
                                             std::uint32_t deliveries = 0) noexcept {
  if ((record.flags & record_has_token) != 0) [[unlikely]] {
    body = body.subspan(std::min(body.size(), sizeof(TokenIntent)));
  }
  const bool raw = (record.flags & record_is_raw) != 0;
  return {{record.id.ms, record.id.seq},
          raw ? Entry::Kind::raw : Entry::Kind::fields,
          body,
          deliveries,
          RecordAlignment::get32(record.flags)};
}

}  // namespace shmq::format
