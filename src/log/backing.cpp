#include "log/backing.hpp"

#include "format/group.hpp"
#include "format/stream_file.hpp"

namespace shmq::log {
namespace {

using format::page_bytes;
using format::StreamFront;

// The copies that it reads are private, so every load is relaxed.
class RangeLister {
 public:
  explicit RangeLister(const os::File& file)
      : file_(file), copy_(read<format::StreamHeader>(0, 1)), header_(copy_.front()) {}

  std::vector<os::ByteRange> run() {
    add_slots();
    if ((value(header_.life) >= format::life_step) || value(header_.naming) != 0) {
      add(offsetof(StreamFront, second_name), page_bytes);
    }
    add_table(offsetof(StreamFront, seats), 0, value(header_.seat_limit), limits::pins_per_stream,
              sizeof(format::Seat));
    for (const std::uint64_t list :
         {offsetof(StreamFront, for_entries), offsetof(StreamFront, for_room)}) {
      add_table(list, offsetof(format::WaitList, waiters),
                read_limit(list + offsetof(format::WaitList, limit)), limits::sleepers_per_store,
                sizeof(std::uint64_t));
    }
    add_group_blocks();
    add_table(value(header_.list.notes), 0, value(header_.list.note_limit), format::max_notes,
              sizeof(format::MoveNote));
    for (std::uint32_t level = 0; level < format::token_levels; ++level) {
      const std::uint64_t word = value(header_.tokens.levels[level]);
      const std::uint64_t parts = format::backed_parts(level, value(header_.tokens.growth), word);
      add(word / page_bytes * page_bytes,
          parts * format::part_rows(level) * sizeof(format::TokenRow));
    }
    return std::move(ranges_);
  }

 private:
  template <class T>
  static T value(const format::Shared<T>& word) noexcept {
    return word.atomic().load(format::relaxed);
  }

  // What lies beyond the file's end reads as zeroes.
  template <class T>
  [[nodiscard]] std::vector<T> read(std::uint64_t offset, std::size_t count) const {
    std::vector<T> items(count);
    if (offset < format::zone_end(format::zone_count - 1)) {
      file_.read_at(offset, std::as_writable_bytes(std::span(items)));
    }
    return items;
  }

  [[nodiscard]] std::uint32_t read_limit(std::uint64_t offset) const {
    return read<std::uint32_t>(offset, 1).front();
  }

  void add(std::uint64_t offset, std::uint64_t bytes) {
    if (bytes != 0) ranges_.push_back({offset, format::round_up(bytes, page_bytes)});
  }

  void add_table(std::uint64_t offset, std::uint64_t header_bytes, std::uint64_t limit,
                 std::uint64_t most, std::uint64_t item_bytes) {
    if (limit != 0 && limit <= most) add(offset, header_bytes + limit * item_bytes);
  }

  void add_slots() {
    const std::uint32_t limit = value(header_.slot_limit);
    if (limit > format::max_slots) return;
    add(0, offsetof(StreamFront, slots) + limit * sizeof(format::Slot));
    add(offsetof(StreamFront, columns), limit * sizeof(format::SlotColumns));
    const auto slots = read<format::Slot>(offsetof(StreamFront, slots), limit);
    const auto columns = read<format::SlotColumns>(offsetof(StreamFront, columns), limit);
    for (std::uint32_t index = 0; index < limit; ++index) add_slot(slots[index], columns[index]);
  }

  void add_slot(const format::Slot& slot, const format::SlotColumns& columns) {
    const std::uint64_t extent = value(slot.extent);
    const std::uint64_t size = std::uint64_t{1} << format::ExtentLog2::get(extent);
    if (value(slot.word.low) == format::slot_word(format::SlotState::claimed, 0) ||
        value(slot.room) == 0 || size > format::max_segment_bytes) {
      return;
    }
    add(format::ExtentPage::get(extent) * page_bytes, value(slot.room));
    for (const auto& column : columns.of_group) {
      const std::uint32_t cells = format::ColumnCells::get32(value(column));
      if (cells == 0) continue;
      add(format::ColumnPage::get(value(column)) * page_bytes,
          format::column_bytes(static_cast<std::uint32_t>(size), cells));
    }
  }

  void add_group_blocks() {
    using format::GroupBlock;
    for (const format::GroupEntry& entry : header_.groups) {
      const std::uint64_t block = value(entry.block);
      if (block == 0 || (value(entry.state) & format::group_is_live) == 0) continue;
      add_table(block, offsetof(GroupBlock, consumers),
                read_limit(block + offsetof(GroupBlock, consumer_limit)),
                limits::consumers_per_group, sizeof(format::ConsumerEntry));
      // It has the change marks, and the end of a full table.
      const std::uint64_t last_page = block + sizeof(GroupBlock) - page_bytes;
      if (ranges_.empty() || ranges_.back().end() != last_page + page_bytes)
        add(last_page, page_bytes);
    }
  }

  const os::File& file_;
  std::vector<format::StreamHeader> copy_;
  const format::StreamHeader& header_;
  std::vector<os::ByteRange> ranges_;
};

}  // namespace

std::vector<os::ByteRange> backed_ranges(const os::File& file) { return RangeLister(file).run(); }

void restore_backing(const os::File& file, bool awaits_recovery) {
  os::restore_backing(file, [&] {
    std::vector<os::ByteRange> ranges = backed_ranges(file);
    std::erase_if(ranges, [awaits_recovery](os::ByteRange range) {
      return awaits_recovery && range.offset > offsetof(StreamFront, columns);
    });
    return ranges;
  });
}

}  // namespace shmq::log
