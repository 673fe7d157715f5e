// One worker's dealings with one group: what to take next, and what becomes of each entry.
#pragma once

#include <deque>
#include <map>

#include "jobs/key_order.hpp"
#include "jobs/pending_pass.hpp"
#include "jobs/running_job.hpp"
#include "peers/deferral.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::jobs {

/// An idle worker wakes this often, for the liveness check and to see whether a pass is due.
inline constexpr std::chrono::milliseconds worker_tick{25};

/// What all the dispatchers of one run have in common.
struct Run {
  const Worker::JobHandler& handler;
  const WorkerOptions& options;
  const std::stop_token& stop;
  /// On a disk, an ack shares its sync with the taking of the next entry. That sync precedes the
  /// next handler and any wait, so a power loss repeats no more work than with a sync for each.
  peers::Deferral& unsynced;
  WorkerStats stats{};
};

class Dispatcher : boost::noncopyable {
 public:
  Dispatcher(Run& run, Queue& queue, const group::View& group, group::Member& member);
  ~Dispatcher();

  /// Makes this the dispatcher of the dead letters that were handed back to the group of `main`.
  /// The two then never have entries of one key in handlers at once.
  void serve_retries_of(Dispatcher& main) noexcept;
  /// Called before an entry with a key starts. It must call serve_retries_of() if that has become
  /// possible.
  std::function<void()> look_for_retries;

  /// Deals with one entry, and returns whether there was one. If it `waits`, it does so for one
  /// tick at most, and polls for `spin` of that.
  bool step(bool waits, Duration spin);
  /// How long a worker that waits elsewhere may stay away.
  [[nodiscard]] Duration time_left() const noexcept { return time_left(os::wall_ms()); }

 private:
  /// An entry that this worker owns.
  struct Taken {
    Batch& batch;
    const Entry& entry;
    Location location;
    std::uint64_t since_ms;  // No later than its delivery.
    Entry shown;             // With the ID and the fields that it had at first.
    std::optional<KeyOrder::Key> key;
  };
  /// A parked entry that was found free to start.
  struct Ready {
    KeyOrder::Key key;
    Location location;
  };

  [[nodiscard]] Duration time_left(std::uint64_t now_ms) const noexcept;
  [[nodiscard]] Taken describe(Batch& batch, Location location, std::uint64_t now_ms) const;
  bool take_pending(std::uint64_t now_ms);
  bool take_ready(std::uint64_t now_ms);
  bool take_new(Duration block, Duration spin, std::uint64_t now_ms);

  void sync_claim();
  bool may_start(KeyOrder::Key key, Position position, bool is_new = false);
  void find_ready(KeyOrder::Key key);
  void sweep(std::uint64_t now_ms);

  void handle(const Taken& taken, bool is_new = false);
  [[nodiscard]] Entry for_handler(const Taken& taken, const std::optional<Request>& request) const;
  void run_handler(const Taken& taken, const std::optional<Request>& request);
  void succeed(const Taken& taken);
  bool succeed_late(const Taken& taken);
  void fail(const Taken& taken, const std::string& error);
  void postpone(const Taken& taken, Duration delay, std::string_view error);
  /// Makes the entry unowned. A deferred one has this delivery taken back. False if it was not
  /// ours.
  bool put_back(const Taken& taken, Why why, std::uint64_t due_ms);
  std::error_code dead_letter(const Taken& taken, const std::string& error);

  void report(std::uint64_t& total, WorkerEvent::Kind kind, const Taken& taken,
              std::string_view error) const;
  void report(std::uint64_t& total, const WorkerEvent& event) const;

  Run& run_;
  Queue& queue_;
  const group::View& group_;
  group::Member& member_;
  RunningJob::Context context_{queue_, group_, member_.owner, run_.stop};
  PendingPass pass_{group_, member_, run_.options};
  bool is_starting_ = true;        // Until the first pass has ended, nothing new is read.
  bool pending_goes_next_ = true;  // Old and new entries take turns, so that neither kind starves.
  std::map<Id, std::string> stuck_;  // The errors of dead letters that could not be added yet.
  ReadOptions reading_{.count = 1, .stop = run_.stop};

  std::optional<KeyOrder> order_;
  std::deque<Ready> ready_;
  std::uint64_t swept_ms_ = 0;
  Dispatcher* partner_ = nullptr;
  bool serves_retries_ = false;
};

}  // namespace shmq::jobs
