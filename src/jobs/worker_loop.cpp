#include "jobs/worker_loop.hpp"

#include <map>

#include "durability/sync_policy.hpp"
#include "jobs/process.hpp"

namespace shmq::jobs {
namespace {

using Kind = WorkerEvent::Kind;

// An idle worker wakes this often, for the liveness check and to see whether a pass is due.
constexpr std::chrono::milliseconds worker_tick{25};
constexpr std::uint64_t liveness_interval_ms = 20;
constexpr std::size_t longest_error = 4096;

// Nothing wakes a sleeper when a process dies, so the workers of a group take turns to poll. This
// removes the consumers of dead processes, which leaves their entries unowned.
void check_liveness(const group::View& group, std::uint64_t now_ms) {
  auto& checked_ms = group.block().liveness_checked_ms;  // A hint: at worst a check is late.
  const std::uint64_t last = checked_ms.load(relaxed);
  if (std::max(last, now_ms) - std::min(last, now_ms) < liveness_interval_ms) return;
  if (checked_ms.replace(last, now_ms, relaxed)) group::dismiss_departed(group);
}

// Takes the count of dropped pending entries that no worker has reported yet.
std::uint64_t take_drops_to_report(const group::View& group) noexcept {
  auto& word = group.block().counters.drops_to_report;
  std::uint64_t drops = word.load(relaxed);
  while (drops != 0 && group.exists()) {
    if (word.compare_exchange(drops, 0, relaxed)) return drops;
  }
  return 0;
}

// When to retry an entry that fails now. The delay doubles with each delivery.
std::uint64_t retry_time(const WorkerOptions& options, std::uint32_t deliveries) {
  const std::uint64_t longest = to_ms(options.max_retry_delay);
  std::uint64_t delay = to_ms(options.retry_delay);
  if (delay == 0) return os::wall_ms();
  for (std::uint32_t failure = 1; failure < deliveries && delay < longest; ++failure) delay *= 2;
  return os::wall_ms() + 1 + std::min(delay, longest);  // The present millisecond is partly over.
}

// Makes an entry unowned and due at `due_ms`. Returns false if `owner` does not own it. The CAS on
// its state commits. If the process then dies, the dismissal of its consumer notifies the workers.
bool schedule_retry(const group::View& group, format::Owner owner, Id id, std::uint64_t due_ms) {
  log::Pin pin(group.log());
  log::Walker walker(pin);
  if (!walker.find(id)) return false;
  group::Ledger ledger(group, walker.segment(), group.cursor());
  for (;;) {
    const auto found = ledger.pending(walker.index() - 1);
    if (!found || found->delivery.owner != owner) return false;
    const format::DeliveryState waiting{format::DeliveryStatus::pending,
                                        group.unowned(format::Why::failed), found->delivery.epoch,
                                        due_ms, found->delivery.deliveries};
    if (ledger.replace(*found, waiting)) break;
  }
  group.block().releases.fetch_add(1, seq_cst);  // SYNC(release)
  return true;
}

std::string error_text(const std::exception_ptr& thrown) {
  try {
    std::rethrow_exception(thrown);
  } catch (const std::exception& error) {
    return std::string(std::string_view(error.what()).substr(0, longest_error));
  } catch (...) {
    return "the handler threw something that is not a std::exception";
  }
}

const char* why_unfinished(const group::View& group, format::Owner last, format::Owner ours) {
  if (last == group.unowned(format::Why::released)) return "its last consumer released it";
  if (last == group.unowned(format::Why::failed)) return "its last handler threw";
  if (format::is_unowned(last) || last == ours) return "its last consumer died or left";
  return "its last consumer's lease ran out";
}

class WorkerLoop {
 public:
  WorkerLoop(Queue& queue, const group::View& group, group::Member& member,
             const Worker::Handler& handler, const WorkerOptions& options)
      : queue_(queue), group_(group), member_(member), handler_(handler), options_(options) {}

  WorkerStats run(const std::stop_token& stop) {
    group::dismiss_departed(group_);
    while (!stop.stop_requested() && handle_next_pending()) {
    }
    // Pending entries and new ones take turns, so that neither kind can starve the other.
    for (bool busy = true; !stop.stop_requested();) {
      check_liveness(group_, os::wall_ms());
      if (pass_.time_left(os::wall_ms()) == Duration::zero()) handle_next_pending();
      if (stop.stop_requested()) break;
      // Reads one entry, since the rest of a batch would count as delivered while they waited.
      const Batch batch =
          queue_.read({.count = 1,
                       .block = std::min(worker_tick, pass_.time_left(os::wall_ms())),
                       .stop = stop,
                       .spin = busy || options_.spin >= worker_tick ? options_.spin : Duration()});
      report(stats_.missed, {Kind::missed, {}, 0, {}, batch.missed()});
      report(stats_.dropped, {Kind::dropped, {}, 0, {}, take_drops_to_report(group_)});
      busy = !batch.empty();
      if (busy) handle(batch.front());
    }
    return stats_;
  }

 private:
  // Returns false at the end of a pass over the pending list.
  bool handle_next_pending() {
    std::optional<ClaimedEntry> claimed;
    const Batch batch = queue_.claim(pass_, claimed);
    if (!claimed) return false;
    durability::make_durable(group_.log());
    const auto stuck = stuck_.extract(claimed->id);
    if (batch.empty()) {
      report(stats_.gone, {Kind::gone, claimed->id, claimed->before.deliveries, {}});
    } else if (claimed->before.deliveries < options_.max_deliveries) {
      handle(batch.front());
    } else if (const std::error_code refusal = dead_letter(
                   batch.front(),
                   stuck ? stuck.mapped()
                         : why_unfinished(group_, claimed->before.owner, member_.owner))) {
      pass_.postpone_dead_letters(refusal == Errc::too_large);
    }
    return true;
  }

  void handle(const Entry& entry) {
    const auto acknowledge = [&] {
      if (!queue_.ack(entry.id())) return report(stats_.moved, Kind::moved, entry, "");
      ++stats_.acknowledged;
    };
    process(handler_, entry, acknowledge,
            [&](const auto& thrown) { retry_or_dead_letter(entry, error_text(thrown)); });
  }

  void retry_or_dead_letter(const Entry& entry, const std::string& error) {
    if (entry.deliveries() >= options_.max_deliveries) {
      dead_letter(entry, error);
    } else if (schedule_retry(group_, member_.owner, entry.id(),
                              retry_time(options_, entry.deliveries()))) {
      durability::make_durable(group_.log());
      report(stats_.failed, Kind::failed, entry, error);
    } else {
      report(stats_.moved, Kind::moved, entry, error);
    }
  }

  // Returns why the dead-letter stream refused the entry, if it did.
  std::error_code dead_letter(const Entry& entry, const std::string& error) {
    Kind kind = Kind::dead_lettered;
    try {
      if (!queue_.dead_letter(entry, error)) kind = Kind::moved;
    } catch (const Error& refusal) {
      group_.log().check_not_deleted();
      group_.check();
      stuck_[entry.id()] = error;
      report(stats_.stuck, Kind::stuck, entry, refusal.what());
      return refusal.code();
    }
    report(kind == Kind::moved ? stats_.moved : stats_.dead_lettered, kind, entry, error);
    return {};
  }

  void report(std::uint64_t& total, Kind kind, const Entry& entry, std::string_view error) const {
    report(total, {kind, entry.id(), entry.deliveries(), error});
  }

  void report(std::uint64_t& total, const WorkerEvent& event) const {
    total += event.count;
    if (event.count != 0 && options_.on_event) options_.on_event(event);
  }

  Queue& queue_;
  const group::View& group_;
  group::Member& member_;
  const Worker::Handler& handler_;
  const WorkerOptions& options_;
  PendingPass pass_{group_, member_, options_};
  std::map<Id, std::string> stuck_;  // The errors of dead letters that could not be added yet.
  WorkerStats stats_;
};

}  // namespace

WorkerStats run_worker(Queue& queue, const group::View& group, group::Member& member,
                       const Worker::Handler& handler, const WorkerOptions& options,
                       const std::stop_token& stop) {
  return WorkerLoop(queue, group, member, handler, options).run(stop);
}

}  // namespace shmq::jobs
