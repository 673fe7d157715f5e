#include "observe/log_file.hpp"

#include <bit>

#include "format/fields.hpp"
#include "os/clock.hpp"

namespace shmq::observe {
namespace {

using format::Progress;
using format::RecordHeader;
using format::Slot;
using format::slot_word;
using format::SlotState;
using format::StreamHeader;

bool holds_segment(std::uint64_t word, SegmentRef ref) {
  return word == slot_word(SlotState::live, ref.sequence) ||
         word == slot_word(SlotState::acquired, ref.sequence);
}

os::File identified(os::File file, FileKind kind) {
  format::check_identity(file, kind, 0);
  return file;
}

void check_order(const std::vector<Span>& segments) {
  const auto clash = [](const Span& one, const Span& next) {
    return one.ref.sequence == next.ref.sequence || one.end() > next.first ||
           (one.ref.sequence + 1 == next.ref.sequence && one.end() != next.first) ||
           one.count > format::record_count_bound(one.allocated);
  };
  require(std::ranges::adjacent_find(segments, clash) == segments.end(),
          "its segments are out of order");
}

}  // namespace

Span span_of(const Slot& slot, std::uint32_t index) {
  Span span{.ref = {format::SlotSequenceBits::get(peek(slot.word.low)), index},
            .count = peek(slot.count),
            .deletions = peek(slot.deletions),
            .last_id = {peek(slot.last_ms), peek(slot.last_seq)}};
  format::Extent extent;
  require_sound(format::decode_segment(slot, extent, span.allocated, span.first));
  if (span.ref.sequence == 0) throw Damage{format::impossible_segment_size};
  span.offset = extent.offset;
  span.extent_bytes = extent.size;
  require(span.offset >= sizeof(format::StreamFront) && span.offset < format::max_file_bytes,
          format::extent_outside_file);
  return span;
}

std::uint64_t Ring::count_gone(Position position) const noexcept {
  std::uint64_t gone = end() - std::min(end(), position);
  for (const Span& segment : segments)
    gone -= segment.end() - std::min(segment.end(), std::max({position, head, segment.first}));
  return gone;
}

Deleted::Deleted(const os::File& file, const Span& segment) {
  if (segment.deletions == 0) return;
  const std::uint32_t count =
      std::min(segment.count, format::record_count_bound(segment.allocated));
  words_ = copy_array<std::uint64_t>(
      file, segment.offset + format::bitmap_offset(segment.allocated), (count + 63) / 64);
  if (count % 64 != 0) words_.back() &= (std::uint64_t{1} << (count % 64)) - 1;
}

std::uint32_t Deleted::count_from(std::uint32_t index) const noexcept {
  int count = 0;
  for (std::size_t word = index / 64; word < words_.size(); ++word) {
    count += std::popcount(words_[word] >> (word == index / 64 ? index % 64 : 0));
  }
  return static_cast<std::uint32_t>(count);
}

LogFile::LogFile(os::File file, FileKind kind)
    : file_(identified(std::move(file), kind)),
      header_(file_, 0),
      generation_(peek(header_->generation) & ~format::generation_is_deleted) {}

std::string LogFile::name_in(std::uint32_t generation) const {
  const std::uint32_t size = peek(header_->name_sizes[format::name_index(generation)]);
  if (size > limits::stream_name_bytes) throw Damage{"its name is too long"};
  if (format::name_index(generation) == 0) return {header_->name, size};
  std::string name(size, '\0');
  copy_bytes(file_, format::name_offset(generation), std::as_writable_bytes(std::span(name)));
  return name;
}

bool LogFile::is_alias(const os::Folder& folder, const std::string& file_name) const {
  const format::Naming naming = format::naming_in(generation_, peek(header_->naming));
  const auto is_named = [&](std::uint32_t generation) {
    return format::log_file_name(header_->identity.kind, name_in(generation)) == file_name;
  };
  if (is_named(generation_)) return false;
  if (naming != format::Naming::complete && is_named(generation_ + format::generation_step))
    return true;
  const auto now = folder.status(file_name);
  return !now || now->inode != file_.status().inode ||
         read<std::uint32_t>(offsetof(StreamHeader, naming)) != peek(header_->naming) ||
         read<std::uint32_t>(offsetof(StreamHeader, generation)) != peek(header_->generation);
}

std::uint64_t LogFile::capacity() const {
  std::uint64_t bytes = 0;
  require_sound(format::decode_capacity(peek(header_->capacity), bytes));
  return bytes;
}

Policy LogFile::policy() const {
  Policy value{};
  require_sound(format::decode_policy(peek(header_->policy), value));
  return value;
}

bool LogFile::is_void() const noexcept {
  const std::uint64_t deadline = peek(header_->deadline);
  return peek(header_->generation) != generation_ || (deadline != 0 && deadline < os::wall_ms()) ||
         peek(header_->admission) == format::Admission::refused;
}

std::vector<Slot> LogFile::read_slots() const {
  return copy_array<Slot>(file_, slot_offset(0),
                          checked_limit(peek(header_->slot_limit), format::max_slots));
}

void LogFile::confirm(const Span& segment) const {
  if (!holds_segment(read<std::uint64_t>(slot_offset(segment.ref.slot)), segment.ref))
    throw Overtaken{};
}

// Copies the slots three times: for their words, for their fields, and for their words again.
Ring LogFile::read_ring() {
  header_ = Copy<StreamHeader>(file_, 0);
  const SegmentRef tail = SegmentRef::decode(peek(header_->tail));
  const auto tail_has_moved = [&] {
    return read<std::uint64_t>(offsetof(StreamHeader, tail)) != tail.encode();
  };
  const std::vector<Slot> before = read_slots();
  const std::vector<Slot> fields = read_slots();
  Ring ring;
  ring.slots = read_slots();
  for (std::uint32_t index = 0; index < fields.size(); ++index) {
    const std::uint64_t word = peek(before[index].word.low);
    if (format::slot_state(word) != SlotState::live || word != peek(ring.slots[index].word.low))
      continue;
    ring.segments.push_back(span_of(fields[index], index));
    if (!holds_segment(word, ring.segments.back().ref)) throw Damage{"a slot has stray bits"};
  }
  std::ranges::sort(ring.segments, {}, [](const Span& span) { return span.ref.sequence; });
  // The segments before the tail have their counts (R2 in log/segment_table.hpp). Its link finds
  // the next.
  while (!ring.segments.empty() && ring.segments.back().ref.sequence > tail.sequence)
    ring.segments.pop_back();
  if (ring.segments.empty() || ring.segments.back().ref != tail) {
    if (tail_has_moved()) throw Overtaken{};
    throw Damage{"its newest segment is missing"};
  }
  follow_tail(ring);
  check_order(ring.segments);
  ring.head = peek(header_->head);
  // A writer that is more than one seal ahead has trimmed what was not seen.
  if (ring.head > ring.end() && !tail_has_moved()) throw Damage{"it is trimmed past its end"};
  ring.head = std::min(ring.head, ring.end());
  return ring;
}

// The header's tail lags by one seal at most, unless writers have moved on since it was read.
void LogFile::follow_tail(Ring& ring) const {
  for (bool crossed = false;; crossed = true) {
    Span& segment = ring.segments.back();
    const auto link = within(segment, [&] { return find_end(segment, ring.tail_free); });
    if (!link) throw Overtaken{};
    ring.is_destroyed = *link == format::link_destroyed;
    if (*link == format::link_empty || ring.is_destroyed) return;
    const SegmentRef next{segment.ref.sequence + 1, format::sealed_slot(*link)};
    require(format::is_sealed(*link) && next.slot < format::max_slots,
            "a link has an impossible value");
    if (crossed) return;
    const Copy<Slot> slot(file_, slot_offset(next.slot));
    const std::uint64_t word = peek(slot->word.low);
    require(format::SlotSequenceBits::get(word) >= next.sequence, "its newest segment is missing");
    if (!holds_segment(word, next)) throw Overtaken{};
    ring.segments.push_back(span_of(*slot, next.slot));
  }
}

// Sets the segment's count and last ID, and returns its last link. The hint `indexed` lags by a
// batch for each writer that is between its commit and its indexing, or has died there.
format::Link LogFile::find_end(Span& segment, std::uint32_t& free_bytes) const {
  const Copy<format::SegmentHeader, 64> header(file_, segment.offset);
  const Progress indexed = Progress::decode(peek(header->indexed));
  const Progress taken = Progress::decode(peek(header->taken));
  require(format::is_possible_progress(taken, segment.allocated) &&
              format::fits(taken, segment.allocated),
          "a segment is overfull");
  free_bytes = format::bitmap_offset(segment.allocated) -
               static_cast<std::uint32_t>(format::bytes_needed(taken));

  Record last{.id = header->base};
  segment.count = indexed.count;
  if (indexed.count != 0) last = Records(file_, segment).at(indexed.offset, indexed.count - 1);
  for (;; ++segment.count) {
    segment.last_id = last.id;
    const std::uint32_t link_offset = segment.count == 0 ? format::first_link : last.link();
    const auto link = read<format::Link>(segment.offset + link_offset);
    if (!format::is_record(link)) return link;
    const Record next = Records(file_, segment).at(link, segment.count);
    // Stop at a record newer than `taken`, or a busy writer could be chased to the segment's end.
    if (segment.count >= taken.count && (next.flags & format::record_follows) == 0 &&
        read<std::uint64_t>(segment.offset) != taken.encode()) {
      return format::link_empty;
    }
    last = next;
  }
}

std::uint64_t LogFile::count_from(const Span& segment, Position position) const {
  if (position >= segment.end()) return 0;
  const auto index = static_cast<std::uint32_t>(std::max(position, segment.first) - segment.first);
  const std::uint32_t count = segment.count - index;
  if (segment.deletions == 0) return count;
  if (index == 0 && format::DeletionsUnderWay::get(segment.deletions) == 0) {
    return count - std::min(count, format::DeletionsDone::get32(segment.deletions));
  }
  return within(segment, [&] { return count - Deleted(file_, segment).count_from(index); })
      .value_or(0);
}

std::uint64_t LogFile::count_from(const Ring& ring, Position position) const {
  std::uint64_t count = 0;
  for (const Span& segment : ring.segments)
    count += count_from(segment, std::max(position, ring.head));
  return count;
}

std::optional<Id> LogFile::id_at(const Ring& ring, Position position) const {
  const Span* const segment = ring.find(position);
  if (segment == nullptr || position < segment->first) return std::nullopt;
  const auto index = static_cast<std::uint32_t>(position - segment->first);
  return within(*segment, [&] { return Records(file_, *segment).at(index).id; });
}

const RecordHeader& Records::leader_header(std::uint32_t offset) {
  if (leader_offset_ != offset) leader_.emplace(file_, segment_.offset + offset);
  leader_offset_ = offset;
  return **leader_;
}

Record Records::at(std::uint32_t offset, std::uint32_t index) {
  Record record;
  require_sound(format::decode_record(*this, offset, index, record));
  return record;
}

std::uint32_t Records::indexed_offset(std::uint32_t index) const {
  if (index >= format::record_count_bound(segment_.allocated)) throw Damage{"an index is too long"};
  return copy_value<std::uint32_t>(file_, segment_.offset +
                                              format::bitmap_offset(segment_.allocated) -
                                              sizeof(format::IndexEntry) * (index + 1));
}

Record Records::at(std::uint32_t index) {
  const std::uint64_t hint = segment_.offset + offsetof(format::SegmentHeader, indexed);
  const std::uint32_t indexed = Progress::decode(copy_value<std::uint64_t>(file_, hint)).count;
  if (index < indexed) return at(indexed_offset(index), index);
  Record record = indexed == 0 ? at(link_at(format::first_link), 0)
                               : at(indexed_offset(indexed - 1), indexed - 1);
  for (std::uint32_t next = std::max(indexed, 1U); next <= index; ++next)
    record = at(link_at(record.link()), next);
  return record;
}

Entry Records::entry(const Record& record) {
  const std::span<const std::byte> whole = body(record);
  const std::size_t token =
      (record.flags & format::record_has_token) != 0 ? sizeof(format::TokenIntent) : 0;
  const Entry entry = format::entry_of(record, whole);
  std::string_view rest(reinterpret_cast<const char*>(whole.data()),
                        entry.is_raw() ? 0 : whole.size());
  rest.remove_prefix(std::min(token, rest.size()));
  for (bool in_field = false; in_field || !rest.empty(); in_field = !in_field)
    require(format::decode(rest).has_value(), "an entry's fields are malformed");
  return entry;
}

}  // namespace shmq::observe
