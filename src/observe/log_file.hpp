// One stream's or list's file, read by copying. Everything here throws Damage for bytes that cannot
// be right, and every loop is bounded whatever the bytes are.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "format/record.hpp"
#include "format/slot.hpp"
#include "observe/observed_store.hpp"

namespace shmq::observe {

using format::Record;

/// What a slot says of its segment.
struct Span {
  SegmentRef ref;
  Position first = 0;
  std::uint32_t count = 0;
  std::uint32_t allocated = 0;
  std::uint32_t extent_bytes = 0;
  std::uint32_t deletions = 0;
  std::uint64_t offset = 0;
  Id last_id;

  [[nodiscard]] Position end() const noexcept { return first + count; }
};

/// The segments of a log at about one moment.
struct Ring {
  std::vector<format::Slot> slots;
  std::vector<Span> segments;  // Oldest first. The last is the tail.
  std::uint32_t tail_free = 0;
  Position head = 0;
  bool is_destroyed = false;

  /// Zero if an audit has found no segment.
  [[nodiscard]] Position end() const noexcept {
    return segments.empty() ? 0 : segments.back().end();
  }
  /// The first segment that reaches past this position, or null.
  [[nodiscard]] const Span* find(Position position) const noexcept {
    const auto found = std::ranges::upper_bound(segments, position, {}, &Span::end);
    return found == segments.end() ? nullptr : &*found;
  }
  /// How many of the positions from this one up are trimmed, or in segments that have retired.
  [[nodiscard]] std::uint64_t count_gone(Position position) const noexcept;
};

/// A copy of a segment's bitmap of deleted entries.
class Deleted {
 public:
  Deleted(const os::File& file, const Span& segment);

  [[nodiscard]] bool operator[](std::uint32_t index) const noexcept {
    return index / 64 < words_.size() && (words_[index / 64] >> (index % 64) & 1) != 0;
  }
  [[nodiscard]] std::uint32_t count_from(std::uint32_t index) const noexcept;

 private:
  std::vector<std::uint64_t> words_;
};

class LogFile {
 public:
  /// Throws Error unless the file is of this kind and version.
  LogFile(os::File file, FileKind kind);

  [[nodiscard]] const os::File& file() const noexcept { return file_; }
  /// The header as it was when the file was opened, or at the last read_ring().
  [[nodiscard]] const format::StreamHeader& header() const noexcept { return *header_; }
  [[nodiscard]] bool is_list() const noexcept { return header_->identity.kind == FileKind::list; }
  [[nodiscard]] std::string name() const { return name_in(generation_); }
  /// Whether a rename is giving the log `file_name`, under which it was opened, or has taken it.
  [[nodiscard]] bool is_alias(const os::Folder& folder, const std::string& file_name) const;
  [[nodiscard]] std::uint64_t capacity() const;
  [[nodiscard]] Policy policy() const;
  /// Whether the log is deleted, expired, refused admission, or renamed since it was opened.
  [[nodiscard]] bool is_void() const noexcept;

  /// Copies the present value at this offset of the file.
  template <class T>
  [[nodiscard]] T read(std::uint64_t offset) const {
    return copy_value<T>(file_, offset);
  }
  [[nodiscard]] std::vector<format::Slot> read_slots() const;
  [[nodiscard]] Ring read_ring();
  /// Returns what `look` makes of the segment, unless that was retired meanwhile.
  template <class Look>
  auto within(const Span& segment, Look look) const -> std::optional<decltype(look())> {
    try {
      try {
        auto result = look();
        confirm(segment);
        return result;
      } catch (const Damage&) {
        confirm(segment);
        throw;
      }
    } catch (const Overtaken&) {
      return std::nullopt;
    }
  }

  /// The entries from this position up that are neither trimmed nor deleted.
  [[nodiscard]] std::uint64_t count_from(const Ring& ring, Position position) const;
  [[nodiscard]] std::uint64_t count_from(const Span& segment, Position position) const;
  /// Empty unless a live segment has this position.
  [[nodiscard]] std::optional<Id> id_at(const Ring& ring, Position position) const;

 private:
  [[nodiscard]] std::string name_in(std::uint32_t generation) const;
  void confirm(const Span& segment) const;  // Throws Overtaken if the segment has been retired.
  format::Link find_end(Span& segment, std::uint32_t& free_bytes) const;
  void follow_tail(Ring& ring) const;

  os::File file_;
  Copy<format::StreamHeader> header_;
  std::uint32_t generation_;
};

constexpr std::uint64_t slot_offset(std::uint32_t index) {
  return offsetof(format::StreamFront, slots) + index * sizeof(format::Slot);
}

Span span_of(const format::Slot& slot, std::uint32_t index);

/// Reads one segment's records, which must be known to be committed before this object is made.
class Records {
 public:
  Records(const os::File& file, const Span& segment) noexcept
      : file_(file), segment_(segment), window_(file, segment.offset, segment.allocated) {}

  /// The record at `offset`, which must be the one with this index.
  Record at(std::uint32_t offset, std::uint32_t index);
  Record at(std::uint32_t index);
  [[nodiscard]] std::uint32_t indexed_offset(std::uint32_t index) const;

  // The four functions of a Source: see format/record.hpp.
  [[nodiscard]] format::RecordBounds bounds() const noexcept {
    return format::RecordBounds(segment_.allocated);
  }
  format::Link link_at(std::uint32_t offset) { return window_.as<format::Link>(offset); }
  const format::RecordHeader& record_header(std::uint32_t offset, std::uint32_t body_bytes = 0) {
    return window_.as<format::RecordHeader>(offset, body_bytes);
  }
  const format::RecordHeader& leader_header(std::uint32_t offset);

  /// The bytes are valid until the next call of any member.
  std::span<const std::byte> body(const Record& record) {
    return window_.at(record.offset + sizeof(format::RecordHeader), record.size);
  }
  /// Checks the entry's fields. The entry is valid until the next call of any member.
  Entry entry(const Record& record);

 private:
  const os::File& file_;
  Span segment_;
  Window window_;
  std::optional<Copy<format::RecordHeader>> leader_;
  std::uint32_t leader_offset_ = 0;
};

}  // namespace shmq::observe
