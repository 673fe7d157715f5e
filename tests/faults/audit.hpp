// Looks into a store's files for what the public interface does not show: half-finished steps, and
// whatever a dead peer has left behind.
#pragma once

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <list>

#include "faults/campaign.hpp"
#include "format/group.hpp"
#include "format/name.hpp"
#include "format/segment.hpp"
#include "peers/sleeper.hpp"
#include "support/files.hpp"

namespace shmq::test {

/// Takes every doorbell that the store has now, and calls `then` while it has them.
inline void with_all_doorbells(const std::filesystem::path& store,
                               const std::function<void()>& then) {
  peers::Peer peer(store, os::access_for({}));
  std::list<peers::Sleeper> sleepers;
  for (std::uint32_t left = peer.doorbell_limit(); left > 0; --left) sleepers.emplace_back(peer);
  then();
}

/// The files behind one stream, whose name is plain text. Nobody else may be running meanwhile.
class Audit {
 public:
  Audit(Store store, Stream stream)
      : store_(std::move(store)),
        stream_(std::move(stream)),
        store_file_(store_.path() / "store"),
        stream_file_(store_.path() / (stream_.name() + ".stream")) {}

  // The has_ functions only read the files, since a call of the library would finish the step.
  [[nodiscard]] bool has_unfinished_seal() const {
    const auto tail = format::SegmentRef::decode(front().header.tail.load(seq_cst));
    const std::uint64_t start = extent_offset(slots()[tail.slot]);
    for (std::uint32_t offset = format::first_link;;) {
      const auto link = stream_file_.at<format::Shared<format::Link>>(start + offset).load(seq_cst);
      if (!format::is_record(link)) return format::is_sealed(link);
      const auto& record = stream_file_.at<format::RecordHeader>(start + link);
      offset = link + format::record_bytes(format::RecordSize::get32(record.size));
    }
  }

  [[nodiscard]] bool has_entry_in_tail() const {
    const auto tail = format::SegmentRef::decode(front().header.tail.load(seq_cst));
    const std::uint64_t link = extent_offset(slots()[tail.slot]) + format::first_link;
    return format::is_record(stream_file_.at<format::Shared<format::Link>>(link).load(seq_cst));
  }

  [[nodiscard]] bool has_unfinished_version_bump() const {
    return std::ranges::any_of(groups(), [](const format::GroupBlock* block) {
      return format::Cursor::decode(block->cursor.load()).epoch !=
             block->bumped_epoch.load(seq_cst);
    });
  }

  [[nodiscard]] bool has_acquired_consumer_entry() const {
    return std::ranges::any_of(groups(), [](const format::GroupBlock* block) {
      return consumers_in(*block, format::ConsumerState::acquired) != 0;
    });
  }

  [[nodiscard]] bool has_unfinished_admission() const {
    return std::ranges::any_of(groups(), [](const format::GroupBlock* block) {
      const auto& entry =
          block->consumers[format::OwnerIndex::get(block->last_admitted.load(seq_cst))];
      return format::ConsumerStateBits::get(entry.word.low.load(seq_cst)) ==
             static_cast<std::uint8_t>(format::ConsumerState::acquired);
    });
  }

  [[nodiscard]] std::size_t acquired_slots() const {
    return count(slots(), [](const format::Slot& slot) {
      return format::slot_state(slot.word.low.load(seq_cst)) == format::SlotState::acquired;
    });
  }

  [[nodiscard]] std::size_t taken_hazards() const {
    return count(std::span(front().hazards, front().header.hazard_limit.load(seq_cst)),
                 [](const format::HazardSlot& hazard) { return hazard.owner.load(seq_cst) != 0; });
  }

  [[nodiscard]] std::size_t taken_doorbells() const {
    const auto& file = store_file_.at<format::StoreFile>(0);
    return count(
        std::span(file.doorbells, file.doorbell_limit.load(seq_cst)),
        [](const format::Doorbell& doorbell) { return doorbell.owner.load(seq_cst) != 0; });
  }

  [[nodiscard]] format::Sequence tail_sequence() const {
    return format::SegmentRef::decode(front().header.tail.load(seq_cst)).sequence;
  }

  [[nodiscard]] std::uint32_t slot_limit() const { return front().header.slot_limit.load(seq_cst); }

  [[nodiscard]] std::uint64_t file_size() const {
    return static_cast<std::uint64_t>(status_of(stream_file_.descriptor()).st_size);
  }

  /// For when the ring has been lapped since the last death, and the living hold nothing. Hazard
  /// slots, doorbells and consumer entries come back only when their table runs out, so this uses
  /// up any table with one still taken, and requires that the table did not have to grow.
  void require_no_leaks() const {
    require(acquired_slots() == 0, acquired_slots(), " slots stay acquired");
    std::uint64_t total_allocated = 0;
    for (const format::Slot& slot : slots()) total_allocated += slot.allocated.load(seq_cst);
    const std::uint64_t ceiling = stream_.info().capacity + 2 * format::min_segment_bytes;
    require(total_allocated <= ceiling, "segments take ", total_allocated, " bytes, and may take ",
            ceiling);

    for (const format::WaitList* list : {&front().for_entries, &front().for_room}) {
      require((list->state.load(seq_cst) & format::someone_waits) == 0,
              "writers go on waking a sleeper that has left");
    }
    require_hazards_return();
    require_doorbells_return();
    for (const format::GroupBlock* block : groups()) require_consumer_entries_return(*block);
  }

  /// Frees every page that the stream's tables account for, and requires that none is left. This
  /// ruins the stream.
  void require_no_stray_pages() const {
    const auto free = [this](std::uint64_t offset, std::uint64_t size) {
      require(::fallocate(stream_file_.descriptor(), FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE,
                          static_cast<off_t>(offset),
                          static_cast<off_t>(format::round_up(size, page_bytes))) == 0,
              "fallocate failed");
    };
    for (std::size_t index = 0; index < slots().size(); ++index) {
      const format::Slot& slot = slots()[index];
      const std::uint32_t allocated = slot.allocated.load(seq_cst);
      if (allocated == 0) continue;
      free(extent_offset(slot), allocated);
      const std::uint32_t extent = 1U << format::ExtentLog2::get(slot.extent.load(seq_cst));
      for (const auto& table : front().delivery_tables[index].of_group) {
        const std::uint64_t page = format::TablePage::get(table.load(seq_cst));
        if (page == 0) continue;
        free(page * page_bytes, format::delivery_table_bytes(extent, format::max_states(extent)));
      }
    }
    for (const format::GroupEntry& entry : front().header.groups) {
      const std::uint64_t block = entry.block.load(seq_cst);
      if (block != 0) free(block, sizeof(format::GroupBlock));
    }
    for (std::uint32_t level = 0; level < format::token_levels; ++level) {
      const std::uint64_t page = front().header.tokens.levels[level].load(seq_cst) / page_bytes;
      if (page != 0) free(page * page_bytes, format::level_rows(level) * sizeof(format::TokenRow));
    }
    free(0, sizeof(format::StreamFront));
    const auto blocks = status_of(stream_file_.descriptor()).st_blocks;
    require(blocks == 0, blocks * 512, " bytes of the file belong to nothing");
  }

 private:
  static constexpr auto seq_cst = format::seq_cst;
  static constexpr std::uint64_t page_bytes = format::page_bytes;
  static constexpr std::size_t mapped_bytes = 256 * mib;

  class MappedFile {
   public:
    explicit MappedFile(const std::filesystem::path& path)
        : descriptor_(::open(path.c_str(), O_RDWR | O_CLOEXEC)),
          data_(static_cast<std::byte*>(
              ::mmap(nullptr, mapped_bytes, PROT_READ, MAP_SHARED, descriptor_, 0))) {
      require(data_ != MAP_FAILED, "cannot map ", path);
    }
    MappedFile(const MappedFile&) = delete;
    MappedFile& operator=(const MappedFile&) = delete;
    ~MappedFile() {
      ::munmap(data_, mapped_bytes);
      ::close(descriptor_);
    }

    template <class T>
    [[nodiscard]] const T& at(std::uint64_t offset) const {
      return *reinterpret_cast<const T*>(data_ + offset);
    }
    [[nodiscard]] int descriptor() const noexcept { return descriptor_; }

   private:
    int descriptor_;
    std::byte* data_;
  };

  template <class Table, class Test>
  static std::size_t count(const Table& table, Test test) {
    return static_cast<std::size_t>(std::ranges::count_if(table, test));
  }

  static std::size_t consumers_in(const format::GroupBlock& block, format::ConsumerState state) {
    return count(std::span(block.consumers, block.consumer_limit.load(seq_cst)),
                 [state](const format::ConsumerSlot& entry) {
                   return format::ConsumerStateBits::get(entry.word.low.load(seq_cst)) ==
                          static_cast<std::uint8_t>(state);
                 });
  }

  static std::uint64_t extent_offset(const format::Slot& slot) {
    return format::ExtentPage::get(slot.extent.load(seq_cst)) * page_bytes;
  }

  static struct stat status_of(int descriptor) {
    struct stat status {};
    require(::fstat(descriptor, &status) == 0, "fstat failed");
    return status;
  }

  [[nodiscard]] const format::StreamFront& front() const {
    return stream_file_.at<format::StreamFront>(0);
  }

  [[nodiscard]] std::span<const format::Slot> slots() const {
    return {front().slots, slot_limit()};
  }

  [[nodiscard]] std::vector<const format::GroupBlock*> groups() const {
    std::vector<const format::GroupBlock*> blocks;
    for (const format::GroupEntry& entry : front().header.groups) {
      if ((entry.state.load(seq_cst) & format::group_is_live) == 0) continue;
      blocks.push_back(&stream_file_.at<format::GroupBlock>(entry.block.load(seq_cst)));
    }
    return blocks;
  }

  void require_hazards_return() const {
    if (taken_hazards() != 0) {
      require(stream_.length() != 0, "the audit needs an entry, since an empty batch has no pin");
      std::vector<Batch> held;
      while (held.size() < format::first_hazards) held.push_back(stream_.range({.count = 1}));
    }
    require(taken_hazards() == 0, taken_hazards(), " hazard slots stay taken");
    require(front().header.hazard_limit.load(seq_cst) == format::first_hazards,
            "the table of hazard slots has grown");
  }

  void require_doorbells_return() const {
    if (taken_doorbells() != 0) with_all_doorbells(store_.path(), [] {});
    require(taken_doorbells() == 0, taken_doorbells(), " doorbells stay taken");
    require(store_file_.at<format::StoreFile>(0).doorbell_limit.load(seq_cst) ==
                format::first_doorbells,
            "the doorbells have grown");
  }

  void require_consumer_entries_return(const format::GroupBlock& block) const {
    using format::ConsumerState;
    if (consumers_in(block, ConsumerState::acquired) == 0) return;
    const Group group = stream_.find_group(format::read_name(block.name)).value();
    const std::uint32_t limit = block.consumer_limit.load(seq_cst);
    std::vector<std::string> fillers;
    for (std::size_t living = group.consumer_names().size(); living < limit; ++living) {
      group.create_consumer(fillers.emplace_back("filler " + std::to_string(living)));
    }
    require(consumers_in(block, ConsumerState::acquired) == 0, "a consumer's entry stays acquired");
    require(block.consumer_limit.load(seq_cst) == limit, "the consumers' table has grown");
    for (const std::string& name : fillers) group.delete_consumer(name);
  }

  Store store_;
  Stream stream_;
  MappedFile store_file_;
  MappedFile stream_file_;
};

}  // namespace shmq::test
