#include "observe/groups.hpp"

#include "group/view.hpp"

namespace shmq::observe {
namespace {

using format::cells_per_block;
using format::cells_per_mark_word;
using format::ConsumerState;
using format::Cursor;
using format::GroupBlock;
using format::Pair;

// A cursor can move faster than it can be read twice. Of three copies, the middle one is whole or
// lies between two that are.
Cursor copy_cursor(const os::File& file, std::uint64_t offset) {
  std::array<Pair, 3> words{};
  for (Pair& word : words) word = copy_value<Pair>(file, offset);
  std::ranges::sort(words, {}, [](Pair word) { return Cursor::decode(word).next; });
  const Cursor cursor = Cursor::decode(words[1]);
  if (cursor.encode() != words[1] || cursor.granted > cursor.next || cursor.epoch == 0) {
    throw Damage{"a group's cursor is impossible"};
  }
  return cursor;
}

std::string checked_name(const format::SharedName& name) {
  if (peek(name.size) > limits::group_name_bytes)
    throw Damage{"a group's or a consumer's name is too long"};
  return group::read_name(name);
}

void read_consumers(const os::File& file, std::uint64_t offset, const GroupBlock& block,
                    GroupImage& group) {
  const auto table = copy_array<format::ConsumerEntry>(
      file, offset + offsetof(GroupBlock, consumers),
      checked_limit(peek(block.consumer_limit), limits::consumers_per_group));
  for (std::size_t index = 0; index < table.size(); ++index) {
    const Pair word = peek(table[index].word);
    const auto state = static_cast<ConsumerState>(format::ConsumerStateBits::get(word.low));
    const Owner owner = format::OwnerIndex::put(index) |
                        format::OwnerGeneration::put(format::ConsumerGenerationBits::get(word.low));
    const bool claimed = state == ConsumerState::claimed;
    if (state == ConsumerState::free ||
        format::ConsumerIncarnationBits::get(word.low) != group.incarnation ||
        (claimed && owner != format::OwnerBits::get(peek(block.roster)))) {
      continue;
    }
    const bool is_held =
        claimed ? (word.high & format::claimed_for_nobody) == 0 : state == ConsumerState::live;
    group.consumers[owner] = {
        checked_name(table[index].name), is_held ? format::ConsumerPeer::get(word.high) : 0,
        peek(table[index].granted_ms), peek(table[index].seen_ms),
        std::max(peek(table[index].granted_ms), peek(table[index].claimed_ms))};
  }
}

// What one segment's column says.
struct Survey {
  std::vector<PendingCell> pending;
  Position first_unsettled = UINT64_MAX;  // Its owner may be one that the image lacks.
  Position clear_until = 0;
};

class ColumnScan {
 public:
  ColumnScan(const LogFile& log, const Span& segment, const GroupImage& group, Hints hints)
      : file_(log.file()),
        segment_(segment),
        group_(group),
        hints_(hints),
        cells_(file_, segment, group.index) {}

  Survey run(Position floor) {
    const auto index_of = [&](Position position) {
      return static_cast<std::uint32_t>(std::clamp(position, segment_.first, segment_.end()) -
                                        segment_.first);
    };
    const std::uint32_t end = std::min(index_of(group_.reach), cells_.size());
    const Cursor& cursor = group_.cursor;
    if (cursor.granted != 0 && cursor.next > segment_.first + end &&
        cursor.next <= segment_.end()) {
      throw Damage{"a group's cursor has no cells"};
    }
    if (index_of(floor) >= end) return {};
    constexpr std::size_t header_words = sizeof(format::ColumnHeader) / 8;
    const auto front = copy_array<std::uint64_t>(
        file_, cells_.offset(), header_words + (end - 1) / cells_per_mark_word + 1);
    if (front[1] == cursor.epoch) survey_.clear_until = std::min(front[0], cursor.next);
    marks_ = std::span(front).subspan(header_words);

    for (std::uint32_t from = index_of(floor); from < end;) {
      const bool settled = is_marked(from);
      std::uint32_t to = from;
      while (to < end && is_marked(to) == settled)
        to = (to / cells_per_block + 1) * cells_per_block;
      if (!settled || hints_ == Hints::verify) look_at(from, std::min(to, end), settled);
      from = to;
    }
    return std::move(survey_);
  }

 private:
  [[nodiscard]] bool is_marked(std::uint32_t index) const {
    const std::uint64_t word = marks_[index / cells_per_mark_word];
    return format::MarkEpoch::get(word) == group_.cursor.epoch &&
           (word >> (index % cells_per_mark_word / cells_per_block) & 1) != 0;
  }

  void look_at(std::uint32_t from, std::uint32_t to, bool marked) {
    const Cursor& cursor = group_.cursor;
    Position position = segment_.first + from;
    for (const Pair word : cells_.read(from, to)) {
      PendingCell found{position++, Cell::decode(word)};
      if (found.cell.state > format::CellState::reviving) throw Damage{"a cell's state is unknown"};
      if (found.cell.epoch != cursor.epoch && cursor.grants(found.position)) {
        const auto owner = group_.consumers.find(cursor.owner);
        if (owner == group_.consumers.end()) continue;
        found.cell = {format::CellState::pending, cursor.owner, cursor.epoch,
                      owner->second.granted_ms, 1};
      }
      if (!found.cell.is_pending()) continue;
      survey_.first_unsettled = std::min(survey_.first_unsettled, found.position);
      if (!group_.honours(found.cell.owner)) continue;
      if (marked) throw Damage{"a pending entry is marked as settled"};
      survey_.pending.push_back(found);
    }
  }

  const os::File& file_;
  const Span& segment_;
  const GroupImage& group_;
  Hints hints_;
  Cells cells_;
  std::span<const std::uint64_t> marks_;
  Survey survey_;
};

}  // namespace

Cells::Cells(const os::File& file, const Span& segment, std::uint32_t group) : file_(file) {
  const auto place = copy_value<std::uint64_t>(
      file, offsetof(format::StreamFront, columns) +
                segment.ref.slot * sizeof(format::SlotColumns) + group * sizeof(std::uint64_t));
  size_ = format::ColumnCells::get32(place);
  offset_ = format::ColumnPage::get(place) * format::page_bytes;
  cells_ = offset_ + format::column_bytes(segment.extent_bytes, 0);
  if (size_ > format::max_cells(segment.extent_bytes)) throw Damage{"a column is too long"};
  if (size_ != 0 && offset_ < sizeof(format::StreamFront))
    throw Damage{"an extent lies outside the file"};
}

void Cells::clip_to(std::uint64_t file_size) noexcept {
  const std::uint64_t in_file = (file_size - std::min(file_size, cells_)) / sizeof(Pair);
  size_ = static_cast<std::uint32_t>(std::min<std::uint64_t>(size_, in_file));
}

std::vector<Pair> Cells::read(std::uint32_t from, std::uint32_t to) const {
  std::vector<Pair> words(to - from);
  if (from < size_) {
    copy_bytes(file_, cells_ + from * sizeof(Pair),
               std::as_writable_bytes(std::span(words).first(std::min(to, size_) - from)));
  }
  return words;
}

std::optional<GroupImage> read_group(const LogFile& log, std::uint32_t index) {
  if (log.is_list() || (peek(log.header().groups[index].state) & format::group_is_live) == 0) {
    return std::nullopt;
  }
  const os::File& file = log.file();
  const std::uint64_t entry =
      offsetof(format::StreamHeader, groups) + index * sizeof(format::GroupEntry);
  const auto state = copy_value<std::uint64_t>(file, entry);
  if ((state & format::group_is_live) == 0) return std::nullopt;
  const auto offset = copy_value<std::uint64_t>(file, entry + offsetof(format::GroupEntry, block));
  if (offset < sizeof(format::StreamFront) || offset % format::page_bytes != 0) {
    throw Damage{"a group is out of place"};
  }

  GroupImage group;
  group.index = index;
  group.incarnation = state >> 1;
  group.cursor = copy_cursor(file, offset);
  const Copy<GroupBlock, offsetof(GroupBlock, consumers)> block(file, offset);
  const unsigned parity = group.cursor.epoch & 1;
  group.name = checked_name(block->name);
  group.after = {peek(block->after[parity].ms), peek(block->after[parity].seq)};
  group.delivered = format::to_id(peek(block->delivered[parity]));
  group.reach = std::max(group.cursor.next, peek(block->reach));
  const Pair hint = peek(block->clear_until);
  group.clear_until = hint.high == group.cursor.epoch ? std::min(hint.low, group.cursor.next) : 0;
  group.missed = peek(block->counters.missed);
  group.dropped = peek(block->counters.dropped);
  group.dead_lettered = peek(block->counters.dead_lettered);
  read_consumers(file, offset, *block, group);
  if (copy_value<std::uint64_t>(file, entry) != state ||
      Cursor::decode(peek(block->cursor)).epoch != group.cursor.epoch) {
    throw Overtaken{};
  }
  return group;
}

Position scan_pending(const LogFile& log, const Ring& ring, const GroupImage& group, Position floor,
                      Hints hints, const std::function<void(std::span<const PendingCell>)>& visit) {
  Position clear_until = std::max(floor, group.clear_until);
  Position unsettled = group.cursor.next - group.cursor.granted;
  for (const Span& segment : ring.segments) {
    const Position from = hints == Hints::trust ? clear_until : 0;
    if (segment.end() <= from || segment.first >= group.reach) continue;
    const auto survey =
        log.within(segment, [&] { return ColumnScan(log, segment, group, hints).run(from); });
    if (!survey) continue;
    if (!survey->pending.empty()) {
      if (survey->pending.front().position < clear_until)
        throw Damage{"a pending entry is marked as settled"};
      visit(survey->pending);
    }
    unsettled = std::min(unsettled, survey->first_unsettled);
    clear_until = std::max(clear_until, survey->clear_until);
  }
  return std::max(floor, unsettled);
}

}  // namespace shmq::observe
