#include "list/upkeep.hpp"

#include "list/link.hpp"
#include "list/recovery.hpp"
#include "log/claim.hpp"
#include "log/stranded.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::list {
namespace {

// Idle memory up to this much more than is in use stays, for the next burst of pushes.
constexpr std::uint64_t idle_allowance = std::uint64_t{1} << 20;

constexpr std::uint64_t least_sweep_interval = 64;
constexpr std::size_t sweep_sample = 256;

// The column's header remembers how far the cells are all taken, so each is passed once.
bool is_drained(const log::Segment& segment) {
  const std::uint32_t count = log::Sealed{segment.ref(), &segment.slot()}.count();
  const log::Column column(segment, format::list_column);
  if (count == 0 || column.size() < count) return count == 0;
  auto& hint = column.header().clear_until.low;
  const std::uint64_t known = hint.load(acquire);  // SYNC(list hint)
  auto index = static_cast<std::uint32_t>(std::min<std::uint64_t>(known, count));
  while (index < count && column.cell(index).low.load(acquire) != 0) ++index;  // SYNC(removal)
  if (index != known) hint.store(index, release);                              // SYNC(list hint)
  return index == count;
}

class Elements final : public log::Holders {
 public:
  [[nodiscard]] bool have_consumed(const log::Segment& segment) const override {
    if (!is_drained(segment)) return false;
    settle_arrivals(segment.log(), segment.ref().sequence);
    return true;
  }
  [[nodiscard]] bool have_pending(const log::Segment& segment) const override {
    return !have_consumed(segment);
  }
  [[nodiscard]] bool hold_at_most(const log::Segment& segment, std::uint32_t count,
                                  std::uint32_t most) const override {
    const log::Column column(segment, format::list_column);
    if (column.size() < count) return false;
    std::uint32_t held = 0;
    for (std::uint32_t index = 0; index < count && held <= most; ++index) {
      if (column.cell(index).low.load(acquire) == 0) ++held;  // SYNC(removal)
    }
    return held <= most;
  }
  [[nodiscard]] std::string explain(const log::Segment& /*segment*/) const override {
    return "its elements have not been popped; pop them";
  }
  void recover(Log& log, log::Past /*past*/) const override { list::recover(log); }
  void before_destruction(Log& log) const override { settle_arrivals(log); }
};

void free_idle_memory(const log::Tail& tail) {
  Log& log = tail.segment.log();
  std::uint64_t backed = 0;
  for (const format::Slot& slot : log::slots(log)) backed += slot.room.load(relaxed);  // A guess.
  const std::uint64_t live = log::measure(tail).live_bytes;
  if (backed > 2 * live + idle_allowance) log::free_idle_slots(log, live);
}

}  // namespace

const log::Holders& elements_as_holders() noexcept {
  static constexpr Elements elements;
  return elements;
}

void tidy(Log& log) noexcept {
  os::after_commit([&] {
    log::Pin pin(log);
    const log::Tail tail = log::find_tail(pin);
    if (!log::retire_unwanted(tail)) return;
    while (log::retire_unwanted(tail)) {
    }
    log::announce_room(log);
    free_idle_memory(tail);
  });
}

void tidy_sealed(const log::Segment& segment) noexcept {
  os::after_commit([&] {
    if (!is_drained(segment)) return;
    log::mark_stranded(segment.slot(), false);
    tidy(segment.log());
  });
}

void reclaim(Log& log) noexcept {
  os::after_commit([&] {
    log.check_not_deleted();
    log::destroy_log_if(log, [&] {
      if (length(log) != 0 || log::has_sleepers(log)) return false;
      log::check_syncs(log);  // It may have the only copy on the disk of an element that has moved.
      return true;
    });
  });
}

void sweep(peers::Peer& peer) noexcept {
  os::after_commit([&] {
    // Both words only pace the sweeps.
    format::StoreFile& store = peer.shared();
    const std::uint64_t made = store.lists_made.fetch_add(1, relaxed);
    const std::uint64_t due = store.next_list_sweep.load(relaxed);
    if (made < std::max(due, least_sweep_interval) ||
        !store.next_list_sweep.replace(due, made + least_sweep_interval, relaxed)) {
      return;
    }
    const std::vector<std::string> files = log::log_files(peer, format::FileKind::list);
    // Listing the directory must not cost more for each new list as the store grows.
    store.next_list_sweep.raise(made + files.size() / least_sweep_interval);
    const std::size_t stride = files.size() / sweep_sample + 1;
    for (std::size_t at = os::random_word() % stride; at < files.size(); at += stride) {
      os::after_commit([&] {
        if (const auto log = log::open_log_file(peer, lists_alone, files[at])) reclaim(*log);
      });
    }
  });
}

}  // namespace shmq::list
