#include "catalog/history.hpp"

#include <algorithm>
#include <functional>

#include "catalog/rename.hpp"
#include "log/acquire.hpp"
#include "log/cut.hpp"
#include "log/recycler.hpp"
#include "log/seal.hpp"
#include "log/stranded.hpp"

namespace shmq::catalog {
namespace {

// A log with no more memory than this has little but its tables and one small segment.
constexpr std::uint64_t least_worth_opening = std::uint64_t{64} << 10;

// Freeing may itself need a page, and must not start over for that.
constinit thread_local bool is_freeing_history = false;

// Whether shrink() may seal a consumed tail in order to retire it.
enum class Tails : bool { spare, seal };

std::vector<std::pair<std::uint64_t, std::string>> largest_first(peers::Peer& peer) {
  std::vector<std::pair<std::uint64_t, std::string>> files;
  for (std::string& name : log_files(peer)) {
    const std::uint64_t memory = peer.directory().memory_of(name);
    if (memory > least_worth_opening) files.emplace_back(memory, std::move(name));
  }
  std::ranges::sort(files, std::greater());
  return files;
}

// A tail cannot retire, so one that is consumed has to be sealed first.
void seal_consumed_tail(Log& log) {
  log::Pin pin(log);
  const log::Tail tail = log::find_tail(pin);
  if (tail.segment.allocated() < format::least_worth_sealing ||
      !log::keeps_at_most(tail.segment, tail.end.count, 0))
    return;
  const Sequence sequence = tail.segment.ref().sequence;
  pin.drop();
  // Sealing a pinned tail would free nothing, and a reservation in it would need a new segment.
  if (log::has_pin_from(log, sequence, log::IdlePins::ignore)) return;
  log.peer().spend_reserve();
  log::seal_tail(log);
}

// Returns the bytes by which the file has shrunk.
std::uint64_t shrink(Log& log, std::uint64_t wanted, Tails tails) {
  const std::uint64_t before = log.memory_bytes();
  if (tails == Tails::seal) seal_consumed_tail(log);
  for (;;) {
    log::free_all_idle_slots(log);
    const std::uint64_t freed = before - std::min(before, log.memory_bytes());
    log::Pin pin(log);
    if (freed >= wanted || !log::retire_for_space(log::find_tail(pin))) return freed;
  }
}

// The last resort: ends a cut that keeps memory, in a retired segment or in a deleted log's file.
void end_costly_cut(peers::Peer& peer, const Family& family, PeerId saver) {
  for (const std::string& name : peer.directory().names()) {
    const auto file =
        format::role_of(name) == format::Role::kept ? peer.directory().open(name) : std::nullopt;
    if (file && file->status().links == 1) return log::end_cut(peer, saver);
  }
  for (const std::string& file_name : log_files(peer)) {
    const auto log = map_log_file(peer, family, file_name);
    if (log && log::take_back_from_saver(*log)) return;
  }
}

}  // namespace

bool free_history(peers::Peer& peer, const Family& family, std::uint64_t bytes) noexcept {
  if (std::exchange(is_freeing_history, true)) return false;
  const PeerId saver = log::saver_of(peer);
  std::uint64_t freed = 0;
  // The caller has an error of its own to report, and a failure in one key must not stop the rest.
  peer.do_housekeeping([&] {
    const auto files = largest_first(peer);
    for (const Tails tails : {Tails::spare, Tails::seal}) {
      for (const auto& file : files) {
        if (freed >= bytes) return;
        peer.do_housekeeping([&] {
          const auto log = map_log_file(peer, family, file.second);
          if (log && !log->needs_recovery() && !is_being_renamed(*log)) {
            freed += shrink(*log, bytes - freed, tails);
          }
        });
      }
      if (freed != 0) return;
    }
  });
  if (freed != 0) peer.keep_reserve();
  if (freed == 0 && saver != 0) peer.do_housekeeping([&] { end_costly_cut(peer, family, saver); });
  is_freeing_history = false;
  // Whoever has ended the cut, what its saver kept can now be freed.
  return freed != 0 || (saver != 0 && log::saver_of(peer) != saver);
}

}  // namespace shmq::catalog
