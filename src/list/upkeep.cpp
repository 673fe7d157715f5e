#include "list/upkeep.hpp"

#include <algorithm>
#include <random>

#include "catalog/destroy.hpp"
#include "list/drained.hpp"
#include "list/helping.hpp"
#include "list/move_intent.hpp"
#include "list/recovery.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/random.hpp"

namespace shmq::list {
namespace {

constexpr std::uint64_t least_sweep_interval = 64;
constexpr std::size_t sweep_sample = 256;
// A sweep that finds this many files in a row still needed gives up, since few can be left over.
constexpr std::size_t sweep_misses = 16;

class Elements final : public log::Retention {
 public:
  [[nodiscard]] bool is_consumed(const log::Segment& segment) const override {
    if (!is_drained(segment)) return false;
    finish_arrivals(segment.log(), segment.ref().sequence);
    return true;
  }
  [[nodiscard]] bool has_pending(const log::Segment& segment) const override {
    return !is_consumed(segment);
  }
  [[nodiscard]] bool holds_at_most(const log::Segment& segment, std::uint32_t count,
                                   std::uint32_t most) const override {
    const log::DeliveryTable table(segment, format::list_table);
    if (table.size() < count) return false;
    std::uint32_t held = 0;
    for (std::uint32_t index = 0; index < count && held <= most; ++index) {
      if (table.at(index).low.load(acquire) == 0) ++held;  // SYNC(removal)
    }
    return held <= most;
  }
  void recover(Log& log, log::RecoveryCause /*cause*/) const override { list::recover(log); }
  void before_destruction(Log& log) const override { finish_arrivals(log); }
};

// Removes the file if it is an empty list that no living peer uses. False if the file stays.
bool sweep_file(peers::Peer& peer, const std::string& file) {
  const auto log = catalog::open_log_file(peer, {FileKind::list, &list_retention()}, file);
  if (!log) return false;
  const PeerId user = header_of(*log).user.load(relaxed);  // Only a hint.
  if (user != 0 && peer.is_alive(user)) return false;
  reclaim(*log);
  return catalog::is_destroyed(*log);
}

}  // namespace

const log::Retention& list_retention() noexcept {
  static constexpr Elements elements;
  return elements;
}

void reclaim(Log& log) noexcept {
  log.peer().do_housekeeping([&] {
    log.check_not_deleted();
    catalog::destroy_log_if(log, [&] {
      if (length(log) != 0 || log::has_sleepers(log)) return false;
      log::check_syncs(log);  // It may have the only copy on the disk of an element that has moved.
      return true;
    });
  });
}

void sweep(peers::Peer& peer) noexcept {
  peer.do_housekeeping([&] {
    // Relaxed, since `lists_made` and `next_list_sweep` only pace the sweeps.
    format::StoreFile& store = peer.shared();
    const std::uint64_t made = store.lists_made.fetch_add(1, relaxed);
    const std::uint64_t due = store.next_list_sweep.load(relaxed);
    if (made < std::max(due, least_sweep_interval) ||
        !store.next_list_sweep.replace(due, made + least_sweep_interval, relaxed)) {
      return;
    }
    std::vector<std::string> files = catalog::log_files(peer);
    // Listing the directory must not cost more for each new list as the store grows.
    store.next_list_sweep.raise(made + files.size() / least_sweep_interval);
    std::ranges::shuffle(files, std::mt19937_64(os::random_word()));
    files.resize(std::min(files.size(), sweep_sample));
    std::size_t misses = 0;
    for (const std::string& file : files) {
      if (misses == sweep_misses) break;
      ++misses;
      peer.do_housekeeping([&] {
        if (sweep_file(peer, file)) misses = 0;
      });
    }
  });
}

}  // namespace shmq::list
