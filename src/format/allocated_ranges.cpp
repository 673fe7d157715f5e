#include "format/allocated_ranges.hpp"

#include "format/group.hpp"
#include "format/slot.hpp"
#include "format/stream_file.hpp"

namespace shmq::format {
namespace {

// The copies that it reads are private, so every load is relaxed.
class RangeLister {
 public:
  explicit RangeLister(const os::File& file)
      : file_(file), copy_(read<StreamHeader>(0, 1)), header_(copy_.front()) {}

  std::vector<os::ByteRange> run() {
    add_slots();
    if ((value(header_.generation) >= generation_step) || value(header_.naming) != 0) {
      add(offsetof(StreamFront, second_name), page_bytes);
    }
    add_table(offsetof(StreamFront, hazards), 0, value(header_.hazard_limit),
              limits::pins_per_stream, sizeof(HazardSlot));
    for (const std::uint64_t list :
         {offsetof(StreamFront, for_entries), offsetof(StreamFront, for_room)}) {
      add_table(list, offsetof(WaitList, waiters), read_limit(list + offsetof(WaitList, limit)),
                limits::sleepers_per_store, sizeof(std::uint64_t));
    }
    add_group_blocks();
    add_table(value(header_.list.move_intents), 0, value(header_.list.move_limit), max_moves,
              sizeof(MoveIntent));
    for (std::uint32_t level = 0; level < token_levels; ++level) {
      const std::uint64_t word = value(header_.tokens.levels[level]);
      const std::uint64_t parts = allocated_parts(level, value(header_.tokens.growth), word);
      add(word / page_bytes * page_bytes, parts * part_rows(level) * sizeof(TokenRow));
    }
    return std::move(ranges_);
  }

 private:
  template <class T>
  static T value(const Shared<T>& word) noexcept {
    return word.atomic().load(relaxed);
  }

  // What lies beyond the file's end reads as zeroes.
  template <class T>
  [[nodiscard]] std::vector<T> read(std::uint64_t offset, std::size_t count) const {
    std::vector<T> items(count);
    if (offset < zone_end(zone_count - 1)) {
      file_.read_at(offset, std::as_writable_bytes(std::span(items)));
    }
    return items;
  }

  [[nodiscard]] std::uint32_t read_limit(std::uint64_t offset) const {
    return read<std::uint32_t>(offset, 1).front();
  }

  void add(std::uint64_t offset, std::uint64_t bytes) {
    if (bytes != 0) ranges_.push_back({offset, round_up(bytes, page_bytes)});
  }

  void add_table(std::uint64_t offset, std::uint64_t header_bytes, std::uint64_t limit,
                 std::uint64_t most, std::uint64_t item_bytes) {
    if (limit != 0 && limit <= most) add(offset, header_bytes + limit * item_bytes);
  }

  void add_slots() {
    const std::uint32_t limit = value(header_.slot_limit);
    if (limit > max_slots) return;
    add(0, offsetof(StreamFront, slots) + limit * sizeof(Slot));
    add(offsetof(StreamFront, delivery_tables), limit * sizeof(SlotTables));
    const auto slots = read<Slot>(offsetof(StreamFront, slots), limit);
    const auto delivery_tables = read<SlotTables>(offsetof(StreamFront, delivery_tables), limit);
    for (std::uint32_t index = 0; index < limit; ++index)
      add_slot(slots[index], delivery_tables[index]);
  }

  void add_slot(const Slot& slot, const SlotTables& delivery_tables) {
    Extent extent;
    if (value(slot.word.low) == slot_word(SlotState::acquired, 0) || value(slot.allocated) == 0 ||
        decode_extent(slot, extent) != nullptr || extent.size == 0) {
      return;
    }
    add(extent.offset, value(slot.allocated));
    for (const auto& table : delivery_tables.of_group) {
      DeliveryTablePlace place;
      if (decode_delivery_table(value(table), extent.size, place) == nullptr && place.states != 0) {
        add(place.offset, delivery_table_bytes(extent.size, place.states));
      }
    }
  }

  void add_group_blocks() {
    for (const GroupEntry& entry : header_.groups) {
      const std::uint64_t block = value(entry.block);
      if (block == 0 || (value(entry.state) & group_is_live) == 0) continue;
      add_table(block, offsetof(GroupBlock, consumers),
                read_limit(block + offsetof(GroupBlock, consumer_limit)),
                limits::consumers_per_group, sizeof(ConsumerEntry));
      // It has the change marks, and the end of a full table.
      const std::uint64_t last_page = block + sizeof(GroupBlock) - page_bytes;
      if (ranges_.empty() || ranges_.back().end() != last_page + page_bytes)
        add(last_page, page_bytes);
    }
  }

  const os::File& file_;
  std::vector<StreamHeader> copy_;
  const StreamHeader& header_;
  std::vector<os::ByteRange> ranges_;
};

}  // namespace

std::vector<os::ByteRange> allocated_ranges(const os::File& file) {
  return RangeLister(file).run();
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
