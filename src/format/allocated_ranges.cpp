#include "format/allocated_ranges.hpp"

#include "format/slot.hpp"

namespace shmq::format {
namespace {

using Ranges = std::vector<os::ByteRange>;

// The word is in a private copy, so the load is relaxed.
template <class T>
T copied(const Shared<T>& word) noexcept {
  return word.atomic().load(relaxed);
}

// What lies beyond the file's end reads as zeroes.
template <class T>
std::vector<T> read_items(const os::File& file, std::uint64_t offset, std::size_t count = 1) {
  std::vector<T> items(count);
  if (offset < max_file_bytes) {
    file.read_at(offset, std::as_writable_bytes(std::span(items)));
  }
  return items;
}

void add_pages(Ranges& ranges, std::uint64_t offset, std::uint64_t bytes) {
  if (bytes != 0) ranges.push_back({offset, round_up(bytes, page_bytes)});
}

void add_slot_pages(Ranges& ranges, const os::File& file, std::uint32_t limit) {
  if (limit > max_slots) return;
  add_pages(ranges, 0, offsetof(StreamFront, slots) + limit * sizeof(Slot));
  add_pages(ranges, offsetof(StreamFront, delivery_tables), limit * sizeof(SlotTables));
  const auto slots = read_items<Slot>(file, offsetof(StreamFront, slots), limit);
  const auto tables = read_items<SlotTables>(file, offsetof(StreamFront, delivery_tables), limit);
  for (std::uint32_t index = 0; index < limit; ++index) {
    const Slot& slot = slots[index];
    Extent extent;
    if (copied(slot.word.low) == slot_word(SlotState::acquired, 0) || copied(slot.allocated) == 0 ||
        decode_extent(slot, extent) != nullptr || extent.size == 0) {
      continue;
    }
    add_pages(ranges, extent.offset, copied(slot.allocated));
    for (const auto& word : tables[index].of_group) {
      DeliveryTablePlace place;
      if (decode_delivery_table(copied(word), extent.size, place) == nullptr && place.states != 0) {
        add_pages(ranges, place.offset, delivery_table_bytes(extent.size, place.states));
      }
    }
  }
}

}  // namespace

std::vector<os::ByteRange> allocated_ranges(const os::File& file) {
  const auto copy = read_items<StreamHeader>(file, 0);
  const StreamHeader& header = copy.front();
  Ranges ranges;
  const auto read_limit = [&](std::uint64_t at) { return read_items<std::uint32_t>(file, at)[0]; };
  const auto add_table = [&](std::uint64_t offset, std::uint64_t header_bytes, std::uint64_t limit,
                             std::uint64_t most, std::uint64_t item_bytes) {
    if (limit != 0 && limit <= most) add_pages(ranges, offset, header_bytes + limit * item_bytes);
  };

  add_slot_pages(ranges, file, copied(header.slot_limit));
  if (copied(header.generation) >= generation_step || copied(header.naming) != 0) {
    add_pages(ranges, offsetof(StreamFront, second_name), page_bytes);
  }
  add_table(offsetof(StreamFront, hazards), 0, copied(header.hazard_limit), limits::pins_per_stream,
            sizeof(HazardSlot));
  for (const auto list : {offsetof(StreamFront, for_entries), offsetof(StreamFront, for_room)}) {
    add_table(list, offsetof(WaitList, waiters), read_limit(list + offsetof(WaitList, limit)),
              limits::sleepers_per_store, sizeof(std::uint64_t));
  }
  for (const GroupEntry& entry : header.groups) {
    const std::uint64_t block = copied(entry.block);
    if (block == 0 || (copied(entry.state) & group_is_live) == 0) continue;
    add_table(block, offsetof(GroupBlock, consumers),
              read_limit(block + offsetof(GroupBlock, consumer_limit)), limits::consumers_per_group,
              sizeof(ConsumerSlot));
    // The block's last page has the change marks, and the end of a full table of consumers.
    const std::uint64_t end = block + sizeof(GroupBlock);
    if (ranges.empty() || ranges.back().end() != end)
      add_pages(ranges, end - page_bytes, page_bytes);
  }
  add_table(copied(header.list.move_intents), 0, copied(header.list.move_limit), max_moves,
            sizeof(MoveIntent));
  for (std::uint32_t level = 0; level < token_levels; ++level) {
    const std::uint64_t word = copied(header.tokens.levels[level]);
    const std::uint64_t parts = allocated_parts(level, copied(header.tokens.growth), word);
    add_pages(ranges, word / page_bytes * page_bytes, parts * part_rows(level) * sizeof(TokenRow));
  }
  return ranges;
}

void restore_allocation(const os::File& file, bool awaits_recovery) {
  os::restore_allocation(file, [&] {
    std::vector<os::ByteRange> ranges = allocated_ranges(file);
    std::erase_if(ranges, [awaits_recovery](os::ByteRange range) {
      return awaits_recovery && range.offset > offsetof(StreamFront, delivery_tables);
    });
    return ranges;
  });
}

}  // namespace shmq::format
