#include "group/administration.hpp"

#include <algorithm>

#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "group/progress.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"
#include "reading/reading.hpp"

namespace shmq::group {
namespace {

using format::GroupBlock;
using format::GroupCounters;

GroupIndex free_index(const Log& log) {
  for (GroupIndex index = 0; index < limits::groups_per_stream; ++index) {
    const std::uint64_t state = log.header().groups[index].state.load(seq_cst);  // SYNC(group)
    if ((state & format::group_is_live) == 0) return index;
  }
  os::fail(Errc::limit_reached, log.title() + " has " + std::to_string(limits::groups_per_stream) +
                                    " groups, which is the limit; destroy one");
}

GroupBlock& prepare_block(Log& log, format::GroupEntry& entry) {
  // SYNC(group) publishes the offset. Its last page makes the file long enough for all of it.
  constexpr std::uint64_t size = format::round_up(sizeof(GroupBlock), page_bytes);
  static_assert(offsetof(GroupBlock, consumers) +
                    format::first_consumers * sizeof(format::ConsumerSlot) <=
                page_bytes);
  if (entry.block.load(relaxed) == 0) entry.block.store(log.allocate_extent(size), relaxed);
  const std::uint64_t offset = entry.block.load(relaxed);
  log.preallocate(offset, page_bytes);
  log.preallocate(offset + size - page_bytes, page_bytes);
  GroupBlock& block = block_at(log, offset);
  block.consumer_limit.raise(format::first_consumers);  // SYNC(limit)
  return block;
}

// Writers preallocate the delivery tables of existing groups only. This covers earlier entries.
void preallocate_states_from(Log& log, GroupIndex index, Position position) {
  log::Pin pin(log);
  const auto preallocate = [&](SegmentRef ref) {
    if (const auto segment = log::try_pin(pin, ref)) {
      const auto limit = segment->slot().state_limit.load(seq_cst);  // SYNC(table)
      log::preallocate_table(*segment, index, limit);
    }
  };
  const SegmentRef tail = log::tail_ref(log);
  preallocate(tail);
  log::for_each_sealed(log, tail.sequence, [&](const log::Sealed& sealed) {
    if (sealed.end() > position) preallocate(sealed.ref);
  });
}

// Begins a new epoch at the bookmark. False if the cursor has changed since it was read.
bool set_cursor(GroupBlock& block, const Cursor& cursor, const reading::Bookmark& bookmark,
                const Placement& placement) {
  const std::optional<std::uint64_t> entries_read = placement.entries_read;
  // A caller that gives its own count says what lies before the first entry that is left.
  const bool keeps_gap = reading::counts_gone(placement.start) && !entries_read;
  const Position position = bookmark.place.position - (keeps_gap ? bookmark.gone : 0);
  return start_epoch(block, cursor,
                     {next_epoch(cursor.epoch), position, bookmark.after, bookmark.after,
                      entries_read ? *entries_read - position : format::no_read_offset, keeps_gap});
}

}  // namespace

bool start_epoch(GroupBlock& block, const Cursor& cursor, const EpochStart& start) {
  const unsigned parity = start.epoch & 1;  // SYNC(cursor) publishes all that is stored for it.
  block.origin[parity].store({start.position, start.epoch});
  block.delivered[parity].store(format::to_pair(start.delivered));
  block.read_offset[parity].store(start.read_offset, relaxed);
  block.after[parity].ms.store(start.after.ms, release);
  block.after[parity].seq.store(start.after.seq, release);
  const Cursor first{start.position, 0, start.keeps_gap ? 1U : 0U, start.epoch};
  return block.cursor.replace(cursor.encode(), first.encode());
}

std::optional<View> find_group(Log& log, std::string_view name) {
  for (GroupIndex index = 0; index < limits::groups_per_stream; ++index) {
    const auto group = View::at(log, index);
    if (!group || !has_name(group->block().name, name)) continue;
    // Reading the cursor finishes the version bump, in case the group's creator died before it.
    if (!os::throws(Errc::no_such_group, [&] { static_cast<void>(group->cursor()); })) return group;
  }
  return std::nullopt;
}

std::vector<std::string> group_names(Log& log) {
  std::vector<std::string> names;
  for_each_group(log, [&](const View& group) {
    std::string name = group.name();
    if (group.exists()) names.push_back(std::move(name));
  });
  std::ranges::sort(names);
  return names;
}

Creation create_group(Log& log, std::string_view name, const Placement& placement) {
  check_name("group", name, limits::group_name_bytes);
  const auto lock = log.lock();
  if (const auto existing = find_group(log, name)) return {*existing, false};

  const GroupIndex index = free_index(log);
  format::GroupEntry& entry = log.header().groups[index];
  if (entry.block.load(relaxed) != 0) log::sync_front(log);  // D4: the old group must stay gone.
  GroupBlock& block = prepare_block(log, entry);
  const reading::Bookmark bookmark = reading::resolve(log, placement.start);
  preallocate_states_from(log, index, bookmark.place.position);
  write_name(block.name, name);
  for (const Counter counter : {&GroupCounters::missed, &GroupCounters::dropped,
                                &GroupCounters::dead_lettered, &GroupCounters::drops_to_report}) {
    (block.counters.*counter).store(0, relaxed);  // SYNC(group) publishes it.
  }
  block.reach.store(0, release);  // SYNC(cursor)
  // Only a consumer that was paused across the last group's destruction can make this repeat.
  while (!set_cursor(block, read_cursor(log, block), bookmark, placement)) {
  }
  log::sync_all(log);  // D4
  const std::uint64_t state = entry.state.load(seq_cst);
  entry.state.store((state + 2) | format::group_is_live, seq_cst);  // The commit. SYNC(group).

  const View group = View::at(log, index).value();
  log::announce_room(log);
  log.peer().after_commit([&] {
    static_cast<void>(group.cursor());
    preallocate_states_from(log, index, bookmark.place.position);  // For what was added meanwhile.
  });
  return {group, true};
}

void move_group(const View& group, const Placement& placement) {
  const Start start = placement.start;
  Log& log = group.log();
  const auto lock = log.lock();
  group.check();
  log::sync_all(log);  // Recovery will no longer look behind the new place for lost stamps.
  reading::Bookmark bookmark = reading::resolve(log, start);
  preallocate_states_from(log, group.index(), bookmark.place.position);
  for (;;) {
    const Cursor cursor = group.cursor();
    if (placement.only_forward && start.id <= last_delivered(group)) return;
    stamp_last_delivery(group, cursor);
    // An end of the stream from before the cursor was read could lie behind it.
    if (start.kind != Start::Kind::after) bookmark = reading::resolve(log, start);
    group.block().reach.raise(cursor.next);  // SYNC(cursor)
    if (set_cursor(group.block(), cursor, bookmark, placement)) break;
  }
  log.peer().after_commit([&] { static_cast<void>(group.cursor()); });
  log::wake_one_of_group(log, group.index());
  log::announce_room(log);
}

bool destroy_group(Log& log, std::string_view name) {
  const auto lock = log.lock();
  const auto group = find_group(log, name);
  if (!group) return false;
  // The commit. SYNC(group), SYNC(wake).
  log.header().groups[group->index()].state.store(group->incarnation() << 1, seq_cst);
  log::wake_everyone(log);
  return true;
}

}  // namespace shmq::group
