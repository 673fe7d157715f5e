#include "observe/groups.hpp"

#include "format/name.hpp"

namespace shmq::observe {
namespace {

using format::ConsumerState;
using format::Cursor;
using format::GroupBlock;
using format::Pair;
using format::states_per_block;
using format::states_per_mark_word;

constexpr format::Fault hidden_by_hint = "a pending entry is marked as finished";

// A cursor can move faster than it can be read twice. Of three copies, the middle one is whole or
// lies between two that are.
Cursor copy_cursor(const os::File& file, std::uint64_t offset) {
  std::array<Pair, 3> words{};
  for (Pair& word : words) word = copy_value<Pair>(file, offset);
  std::ranges::sort(words, {}, [](Pair word) { return Cursor::decode(word).next; });
  const Cursor cursor = Cursor::decode(words[1]);
  require_sound(cursor.check(words[1]));
  if (cursor.epoch == 0) throw Damage{"a group's cursor is impossible"};
  return cursor;
}

std::string checked_name(const format::SharedName& name) {
  require(peek(name.size) <= limits::group_name_bytes,
          "a group's or a consumer's name is too long");
  return format::read_name(name);
}

void read_consumers(const os::File& file, std::uint64_t offset, const GroupBlock& block,
                    GroupImage& group) {
  const auto table = copy_array<format::ConsumerSlot>(
      file, offset + offsetof(GroupBlock, consumers),
      checked_limit(peek(block.consumer_limit), limits::consumers_per_group));
  for (std::size_t index = 0; index < table.size(); ++index) {
    const format::ConsumerSlot& entry = table[index];
    const Pair word = peek(entry.word);
    const auto state = static_cast<ConsumerState>(format::ConsumerStateBits::get(word.low));
    const Owner owner = format::OwnerIndex::put(index) |
                        format::OwnerGeneration::put(format::ConsumerGenerationBits::get(word.low));
    const bool is_acquired = state == ConsumerState::acquired;
    if (state == ConsumerState::free ||
        format::ConsumerIncarnationBits::get(word.low) != group.incarnation ||
        (is_acquired && owner != format::OwnerBits::get(peek(block.last_admitted)))) {
      continue;
    }
    const bool is_held =
        is_acquired ? (word.high & format::acquired_unheld) == 0 : state == ConsumerState::live;
    group.consumers[owner] = {checked_name(entry.name),
                              is_held ? format::ConsumerPeer::get(word.high) : 0,
                              peek(entry.read_ms), peek(entry.seen_ms),
                              std::max(peek(entry.read_ms), peek(entry.claimed_ms))};
  }
}

// What one group's delivery table says about one segment.
struct TableFindings {
  std::vector<PendingDelivery> pending;
  Position first_unacknowledged = UINT64_MAX;  // Its owner may be one that the image lacks.
  Position clear_until = 0;
};

class DeliveryTableScan {
 public:
  DeliveryTableScan(const LogFile& log, const Span& segment, const GroupImage& group, Hints hints)
      : file_(log.file()),
        segment_(segment),
        group_(group),
        hints_(hints),
        states_(file_, segment, group.index) {}

  TableFindings run(Position floor) {
    const auto index_of = [&](Position position) {
      return static_cast<std::uint32_t>(std::clamp(position, segment_.first, segment_.end()) -
                                        segment_.first);
    };
    const std::uint32_t end = std::min(index_of(group_.reach), states_.size());
    const Cursor& cursor = group_.cursor;
    if (cursor.last_count != 0 && cursor.next > segment_.first + end &&
        cursor.next <= segment_.end()) {
      throw Damage{"a group's cursor has no delivery states"};
    }
    if (index_of(floor) >= end) return {};
    constexpr std::size_t header_words = sizeof(format::DeliveryTableHeader) / 8;
    const auto front = copy_array<std::uint64_t>(
        file_, states_.offset(), header_words + (end - 1) / states_per_mark_word + 1);
    findings_.clear_until = cursor.clear_until({front[0], front[1]});
    marks_ = std::span(front).subspan(header_words);

    for (std::uint32_t from = index_of(floor); from < end;) {
      const bool finished = is_marked(from);
      std::uint32_t to = from;
      while (to < end && is_marked(to) == finished)
        to = (to / states_per_block + 1) * states_per_block;
      if (!finished || hints_ == Hints::verify) look_at(from, std::min(to, end), finished);
      from = to;
    }
    return std::move(findings_);
  }

 private:
  [[nodiscard]] bool is_marked(std::uint32_t index) const {
    return (format::marks_in(group_.cursor.epoch, marks_[index / states_per_mark_word]) &
            format::mark_bit(index)) != 0;
  }

  void look_at(std::uint32_t from, std::uint32_t to, bool marked) {
    const Cursor& cursor = group_.cursor;
    Position position = segment_.first + from;
    for (const Pair word : states_.read(from, to)) {
      PendingDelivery found{position++, DeliveryState::decode(word)};
      if (found.delivery.status > format::DeliveryStatus::reviving)
        throw Damage{"a delivery state is unknown"};
      if (cursor.overrides(found.position, found.delivery.epoch)) {
        const auto owner = group_.consumers.find(cursor.owner);
        if (owner == group_.consumers.end()) continue;
        found.delivery = state_implied_by(cursor, owner->second.read_ms);
      }
      if (!found.delivery.is_pending()) continue;
      findings_.first_unacknowledged = std::min(findings_.first_unacknowledged, found.position);
      if (!group_.is_valid_owner(found.delivery.owner)) continue;
      require(!marked, hidden_by_hint);
      findings_.pending.push_back(found);
    }
  }

  const os::File& file_;
  const Span& segment_;
  const GroupImage& group_;
  Hints hints_;
  StateTable states_;
  std::span<const std::uint64_t> marks_;
  TableFindings findings_;
};

}  // namespace

StateTable::StateTable(const os::File& file, const Span& segment, std::uint32_t group)
    : file_(file) {
  const auto word = copy_value<std::uint64_t>(
      file, offsetof(format::StreamFront, delivery_tables) +
                segment.ref.slot * sizeof(format::SlotTables) + group * sizeof(std::uint64_t));
  format::DeliveryTablePlace place;
  require_sound(format::decode_delivery_table(word, segment.extent_bytes, place));
  size_ = place.states;
  offset_ = place.offset;
  first_state_ = offset_ + format::delivery_table_bytes(segment.extent_bytes, 0);
  require(size_ == 0 || offset_ >= sizeof(format::StreamFront), format::extent_outside_file);
}

void StateTable::clip_to(std::uint64_t file_size) noexcept {
  const std::uint64_t in_file = (file_size - std::min(file_size, first_state_)) / sizeof(Pair);
  size_ = static_cast<std::uint32_t>(std::min<std::uint64_t>(size_, in_file));
}

std::vector<Pair> StateTable::read(std::uint32_t from, std::uint32_t to) const {
  std::vector<Pair> words(to - from);
  if (from < size_) {
    copy_bytes(file_, first_state_ + from * sizeof(Pair),
               std::as_writable_bytes(std::span(words).first(std::min(to, size_) - from)));
  }
  return words;
}

std::optional<GroupImage> read_group(const LogFile& log, std::uint32_t index) {
  if (log.is_list() || (peek(log.header().groups[index].state) & format::group_is_live) == 0)
    return std::nullopt;
  const os::File& file = log.file();
  const std::uint64_t entry =
      offsetof(format::StreamHeader, groups) + index * sizeof(format::GroupEntry);
  const auto state = copy_value<std::uint64_t>(file, entry);
  if ((state & format::group_is_live) == 0) return std::nullopt;
  const auto offset = copy_value<std::uint64_t>(file, entry + offsetof(format::GroupEntry, block));
  require(offset >= sizeof(format::StreamFront) && offset % page_bytes == 0,
          "a group is out of place");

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
  group.clear_until = group.cursor.clear_until(peek(block->clear_until));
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
                      Hints hints,
                      const std::function<void(std::span<const PendingDelivery>)>& visit) {
  Position clear_until = std::max(floor, group.clear_until);
  Position unacknowledged = group.cursor.next - group.cursor.last_count;
  for (const Span& segment : ring.segments) {
    const Position from = hints == Hints::trust ? clear_until : 0;
    if (segment.end() <= from || segment.first >= group.reach) continue;
    const auto findings = log.within(
        segment, [&] { return DeliveryTableScan(log, segment, group, hints).run(from); });
    if (!findings) continue;
    if (!findings->pending.empty()) {
      require(findings->pending.front().position >= clear_until, hidden_by_hint);
      visit(findings->pending);
    }
    unacknowledged = std::min(unacknowledged, findings->first_unacknowledged);
    clear_until = std::max(clear_until, findings->clear_until);
  }
  return std::max(floor, unacknowledged);
}

}  // namespace shmq::observe
