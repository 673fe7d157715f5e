#include "durability/recovery.hpp"

#include <algorithm>
#include <bit>

#include "dedup/token_table.hpp"
#include "durability/intact_segments.hpp"
#include "format/allocated_ranges.hpp"
#include "format/companions.hpp"
#include "format/group.hpp"
#include "log/acquire.hpp"
#include "log/deletion.hpp"
#include "log/delivery_table.hpp"
#include "log/sync.hpp"
#include "os/disk.hpp"

namespace shmq::durability {
namespace {

// The log is this thread's alone, so every access here is relaxed.

using format::StreamFront;

template <class T>
void clear_items(std::span<T> items) noexcept {
  os::clear_bytes(std::as_writable_bytes(items));
}

// Any of the file's allocations may or may not have reached the disk. So what the tables call for
// is preallocated again, and all else is punched out and reads as zeroes.
class Pages {
 public:
  explicit Pages(Log& log) : log_(log), extents_end_(log.header().extents_end.load(relaxed)) {}

  // For an extent of this size, of which `bytes` are allocated.
  void check_extent(std::uint64_t offset, std::uint64_t size, std::uint64_t bytes) {
    if (offset < sizeof(StreamFront) || offset % page_bytes != 0 || bytes > size ||
        offset > format::max_file_bytes - size) {
      log_.fail_corrupt(format::extent_outside_file);
    }
    extents_end_ = std::max(extents_end_, format::round_up(offset + size, page_bytes));
  }

  // Punches first, so that a full disk has that room for the rest.
  void apply() {
    const os::File file = log_.reopen();
    std::vector<os::ByteRange> kept = format::allocated_ranges(file);
    std::ranges::sort(kept);
    const auto overlap = [](auto one, auto next) { return one.end() > next.offset; };
    if (std::ranges::adjacent_find(kept, overlap) != kept.end()) {
      log_.fail_corrupt("two of its extents overlap");
    }
    std::uint64_t done = 0;
    for (const os::ByteRange range : kept) {
      os::punch(file, done, range.offset - done);
      done = range.end();
    }
    os::punch(file, done, std::max(done, file.status().size) - done);
    for (const os::ByteRange range : kept) os::preallocate(file, range.offset, range.size);
    log_.header().file_size.store(file.status().size, relaxed);
    log_.header().extents_end.store(extents_end_, relaxed);
  }

 private:
  Log& log_;
  std::uint64_t extents_end_;
};

bool is_live_group(const format::GroupEntry& entry) {
  return (entry.state.load(relaxed) & format::group_is_live) != 0;
}

// A slot keeps its extents, and its pages only if it holds a surviving segment.
void restore_slot(Log& log, std::uint32_t index, bool survives, Pages& pages) {
  format::Slot& slot = log.front().slots[index];
  const format::Extent extent = log::extent_of(log, slot);
  if (!survives) {
    slot.word.store({});
    slot.allocated.store(0, relaxed);
    slot.state_limit.store(0, relaxed);
    slot.deletions.store(0, relaxed);
  }
  if (extent.size == 0) return clear_items(std::span(&log.front().delivery_tables[index], 1));
  pages.check_extent(extent.offset, extent.size, slot.allocated.load(relaxed));
  for (log::GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    auto& word = log.front().delivery_tables[index].of_group[group];
    const std::uint64_t page = format::TablePage::get(word.load(relaxed));
    if (page == 0) continue;
    if (!survives || !is_live_group(log.header().groups[group])) {
      word.store(format::TablePage::put(page), relaxed);
    }
    const std::uint32_t states = format::TableStates::get32(word.load(relaxed));
    pages.check_extent(page * page_bytes, format::delivery_table_extent(extent.size),
                       states == 0 ? 0 : format::delivery_table_bytes(extent.size, states));
  }
}

void check_group_blocks(Log& log, Pages& pages) {
  constexpr std::uint64_t size = format::round_up(sizeof(format::GroupBlock), page_bytes);
  for (const format::GroupEntry& entry : log.header().groups) {
    const std::uint64_t offset = entry.block.load(relaxed);
    if (offset == 0) continue;
    pages.check_extent(offset, size, 0);
    if (!is_live_group(entry)) continue;
    const auto& block = *reinterpret_cast<format::GroupBlock*>(log.at(offset, size));
    static_cast<void>(log.limit(block.consumer_limit, limits::consumers_per_group));
  }
}

// A part is recorded only after the sync that gives it pages. So the record may be missing although
// token intents name the part, but its pages are not.
void restore_token_levels(Log& log, Pages& pages) {
  format::TokenDirectory& tokens = log.header().tokens;
  for (std::uint32_t level = 0; level < format::token_levels; ++level) {
    const std::uint64_t word = tokens.levels[level].load(relaxed);
    if (word == 0) continue;
    const std::uint64_t offset = word / page_bytes * page_bytes;
    const std::uint64_t part_bytes = format::part_rows(level) * sizeof(format::TokenRow);
    const std::uint32_t all = format::level_parts(level);
    std::uint32_t parts =
        std::max(format::allocated_parts(level, tokens.growth.load(relaxed), word), 1U);
    while (parts < all &&
           os::may_have_pages(log.reopen(), {offset + parts * part_bytes, part_bytes})) {
      ++parts;
    }
    pages.check_extent(offset, all * part_bytes, parts * part_bytes);
    if (parts == all) {
      tokens.levels[level].store(word | format::level_is_allocated, relaxed);
    } else {
      tokens.growth.raise(format::GrowthLevel::put(level) | format::GrowthParts::put(parts));
    }
  }
}

void restore_pages(Log& log, const std::vector<IntactSegment>& intact) {
  StreamFront& front = log.front();
  const std::size_t limit = log::slots(log).size();
  std::vector<bool> survives(limit);
  for (const IntactSegment& good : intact) survives[good.segment.ref().slot] = true;
  Pages pages(log);
  for (std::uint32_t index = 0; index < limit; ++index)
    restore_slot(log, index, survives[index], pages);
  check_group_blocks(log, pages);
  restore_token_levels(log, pages);
  format::StreamHeader& header = log.header();
  const format::Companions companions{header.companions.load(relaxed)};
  header.next_due.store(companions.first_due_hint(), relaxed);
  header.list.move_limit.store(0, relaxed);  // A list's move intents end with their owners.
  header.hazard_limit.store(format::first_hazards, relaxed);
  // The first page of each table is cleared and kept, since a full disk might not give it back.
  const auto clear_first_page = [&log](void* table) {
    log.preallocate(table, page_bytes);
    os::clear_bytes({static_cast<std::byte*>(table), page_bytes});
  };
  clear_first_page(front.hazards);
  for (format::WaitList* list : {&front.for_entries, &front.for_room}) {
    clear_first_page(list);
    list->limit.store(format::first_waiters, relaxed);
  }
  pages.apply();

  constexpr std::size_t slots_per_page = page_bytes / sizeof(format::Slot);
  clear_items(std::span(front.slots + limit, format::round_up(limit, slots_per_page) - limit));
}

// Clears the deletion bits from `count` up, and makes the slot's count of them exact.
void recount_deletions(const log::Segment& segment, std::uint32_t count) {
  std::uint32_t deleted = 0;
  for (std::uint32_t index = 0; index < log::bitmap_bits(segment); index += 64) {
    format::BitmapWord& word = segment.bitmap()[index / 64];
    const std::uint64_t bits = word.load(relaxed);
    const std::uint32_t real = count - std::min(count, index);
    const std::uint64_t kept = real >= 64 ? bits : bits & ((std::uint64_t{1} << real) - 1);
    if (kept != bits) word.store(kept, relaxed);
    deleted += static_cast<std::uint32_t>(std::popcount(kept));
  }
  segment.slot().deletions.store(deleted, relaxed);
  if (deleted != 0) segment.log().header().holes_end.raise(segment.first() + count);
}

// Deletion bits and delivery states past the segment's end belong to entries that were lost, and
// would otherwise go to the next entries in their places.
void restore_segment(const IntactSegment& good) {
  const log::Segment& segment = good.segment;
  const std::uint32_t count = good.end.count;
  const format::Progress indexed{count, good.last};
  if (segment.header().indexed.load(relaxed) != indexed.encode()) {
    segment.header().indexed.store(indexed.encode(), relaxed);
  }
  format::Slot& slot = segment.slot();
  slot.count.store(count, relaxed);
  slot.last_ms.store(good.end.id.ms, relaxed);
  slot.last_seq.store(good.end.id.seq, relaxed);
  recount_deletions(segment, count);
  for (log::GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    const log::DeliveryTable table(segment, group);
    if (table.size() == 0) continue;
    os::clear_bytes({table.bytes().data(), reinterpret_cast<std::byte*>(&table.at(0))});
    if (count < table.size()) clear_items(std::span(&table.at(count), table.size() - count));
  }
}

void restore_tail(const IntactSegment& tail) {
  const log::Segment& segment = tail.segment;
  format::StreamHeader& header = segment.log().header();
  segment.link(tail.end.link_offset).store(format::link_empty, relaxed);
  // A lost record must not come back through a link that a later power loss leaves stale.
  os::clear_bytes({segment.data() + tail.top + sizeof(format::Link),
                   reinterpret_cast<std::byte*>(&segment.index_entry(tail.end.count) + 1)});
  segment.header().taken.store(format::Progress{tail.end.count, tail.top}.encode(), relaxed);
  segment.slot().state_limit.store(0, relaxed);  // The next writer preallocates missing states.
  header.tail.store(segment.ref().encode(), relaxed);
}

// The order of the stores matters, since the sector may reach the disk between any two of them.
void restore_head(format::StreamHeader& header, Position end) {
  format::TrimMarks& marks = header.trims;
  Position head = std::min(header.head.load(relaxed), end);
  if (marks.counted_end.load(relaxed) > end) {
    header.holes_end.raise(head);  // The old head may be hiding gaps.
    const format::Pair syncing = marks.syncing.load();
    head = std::min(head, std::max(marks.synced_head.load(relaxed),
                                   syncing.high <= end ? syncing.low : Position{0}));
  }
  header.head.store(head, seq_cst);
  marks.synced_head.store(head, seq_cst);
  marks.syncing.store({head, end});
  marks.counted_end.store(0, seq_cst);
}

}  // namespace

bool recover(Log& log) {
  const os::Directory& directory = log.peer().directory();
  const auto lock =
      os::ByteLock::take(directory, log.file_name(), log.inode(), log::administration_byte);
  if (!lock) return false;
  if (!log.needs_recovery()) return true;
  if ((log.header().generation.load(relaxed) & format::generation_is_deleted) != 0) {
    directory.unlink(log.file_name());
    return false;
  }
  format::LogDurability& marks = log.header().durability;
  // There may have been no reboot.
  if (marks.whole.clock.failed.load(relaxed) != 0) os::forget_failed_writes(log.reopen());
  const bool had_checksums = marks.session.load(relaxed) != 0;
  const IntactSegments intact =
      find_intact_segments(log, had_checksums ? Checksums::verify : Checksums::write);
  // The slots that are about to be cleared may be the only proof of the anchored sequence.
  marks.anchored.raise(intact.anchored);
  log::sync_front(log);
  clear_items(std::span(&marks.entry_sync, 1));
  clear_items(std::span(&marks.whole, 1));

  restore_pages(log, intact.segments);
  for (const IntactSegment& good : intact.segments) restore_segment(good);
  const IntactSegment& tail = intact.segments.back();
  restore_tail(tail);
  const Position end = tail.segment.first() + tail.end.count;
  restore_head(log.header(), end);
  dedup::TokenTable(log, 0).forget_from(end);
  log.retention().recover(
      log, had_checksums ? log::RecoveryCause::power_loss : log::RecoveryCause::memory);

  log::sync_all(log);
  marks.session.store(log.peer().session(), seq_cst);  // The commit. SYNC(session).
  if (!had_checksums) log::sync_front(log);
  return true;
}

}  // namespace shmq::durability
