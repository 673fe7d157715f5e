#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <shmq/export.hpp>
#include <shmq/group.hpp>

namespace shmq {

/// Something other than an entry being handled and acknowledged.
struct WorkerEvent {
  enum class Kind : std::uint8_t {
    failed,         ///< The handler threw, and the entry will be tried again.
    dead_lettered,  ///< The entry has moved to the dead-letter stream.
    stuck,          ///< The dead-letter stream refused it. It stays pending; the move is retried.
    moved,          ///< The handler finished, but the entry was no longer this worker's.
    gone,           ///< A pending entry had been trimmed or removed, so it cannot be handled.
    missed,         ///< Entries were overwritten, trimmed or removed before the group read them.
    dropped,        ///< The room of pending entries was reused, so they cannot be handled again.
    postponed,      ///< It will be tried again, and this delivery does not count.
    expired,        ///< It was a request that had timed out, so it was acknowledged unhandled.
  };

  Kind kind{};
  Id id;  ///< `0-0` for `missed` and `dropped`, since the stream no longer knows those IDs.
  std::uint32_t deliveries = 0;
  std::string_view error;   ///< The handler's or the refusal's, if any. Valid during the callback.
  std::uint64_t count = 1;  ///< How many entries it concerns. More only for `missed` and `dropped`.
};

/// Give all the workers of a group the same, apart from the name.
struct WorkerOptions {
  /// The consumer's name. By default each run makes up one of its own.
  std::string name{};
  /// An entry that has been delivered this often without success becomes a dead letter.
  std::uint32_t max_deliveries = 20;
  /// The wait after the first failure. It doubles with each further one, and varies by up to a
  /// fifth. With the defaults an entry is tried for over ten minutes.
  Duration retry_delay = std::chrono::milliseconds(250);
  Duration max_retry_delay = std::chrono::seconds(60);
  /// Takes entries from living consumers too, once they have had them this long.
  Duration lease = forever;
  /// In the same store. By default `STREAM:GROUP:dead`.
  std::optional<std::string> dead_letter_stream{};
  /// Called in the worker's thread. If it throws, the run ends.
  std::function<void(const WorkerEvent&)> on_event{};
  /// How long to poll for the next entry before going to sleep.
  Duration spin = default_spin;
  /// The name of a field. Entries that have the same value there are handled one at a time, in the
  /// stream's order, by all of the group's workers together. Entries without the field are in no
  /// order. A handler that overruns its `lease` no longer holds its key.
  std::optional<std::string> order_by{};
};

/// To how many entries each thing happened in one run.
struct WorkerStats {
  std::uint64_t acknowledged = 0;
  std::uint64_t failed = 0;
  std::uint64_t dead_lettered = 0;
  std::uint64_t stuck = 0;
  std::uint64_t moved = 0;
  std::uint64_t gone = 0;
  std::uint64_t missed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t postponed = 0;
  std::uint64_t expired = 0;
};

/// An entry as a handler was given it, and the batch that keeps its memory.
struct KeptEntry {
  Batch batch;
  Entry entry;
};

/// A handler's control over the entry in hand. It is valid until the handler returns, for one
/// thread at a time. The last call of retry_after() or reject() decides the entry's fate, even if
/// the handler then throws.
class SHMQ_API Job {
 public:
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  /// The entry is delivered again after this delay. That is no failure, so this delivery does not
  /// count.
  virtual void retry_after(Duration delay) = 0;
  /// The entry becomes a dead letter at once, with this as its `dead.error`.
  virtual void reject(std::string_view reason) = 0;
  /// Starts the entry's lease afresh. False if the entry is no longer this worker's.
  virtual bool extend_lease() = 0;
  /// The token that run() was given. A handler that gives up for it should throw, which is then no
  /// failure.
  [[nodiscard]] virtual std::stop_token stop_token() const = 0;

  /// The handler's entry, which then stays valid as long as the result lives.
  [[nodiscard]] virtual std::shared_ptr<const KeptEntry> keep_entry() = 0;

  /// Answers a request at once. False if the entry is no request, its requester has gone, or the
  /// reply is too large for an entry. Only the first reply counts. Throws as
  /// Store::publish() does.
  virtual bool reply(const Message& message) = 0;
  bool reply(std::initializer_list<Field> fields) { return reply(Message(fields)); }

 protected:
  Job() = default;
  ~Job() = default;
};

/// A handler that can be called only with a Job.
template <class Function>
concept NeedsJob =
    std::invocable<Function&, const Entry&, Job&> && !std::invocable<Function&, const Entry&>;

/// The loop of a group's consumer: read an entry, call the handler, acknowledge. It takes over from
/// consumers whose process has died, retries an entry whose handler throws, and moves one that
/// keeps failing to a dead-letter stream. It starts no threads; for several, call run() in each.
///
/// A dead letter has the fields `dead.stream`, `dead.group`, `dead.id`, `dead.deliveries` and
/// `dead.error`, and then the entry's own.
class SHMQ_API Worker {
 public:
  /// The entry is valid until it returns. It can get an entry again whose last handler had
  /// finished.
  using Handler = std::function<void(const Entry&)>;
  using JobHandler = std::function<void(const Entry&, Job&)>;

  /// Touches no store. Throws Errc::invalid_argument or too_large for options that cannot work.
  Worker(Group group, Handler handler, WorkerOptions options = {});
  /// Serves groups of one store by priority: it takes an entry only if no earlier group has one.
  Worker(std::vector<Group> groups, Handler handler, WorkerOptions options = {});

  template <NeedsJob Function>
  Worker(Group group, Function handler, WorkerOptions options = {})
      : Worker(std::vector{std::move(group)}, std::move(handler), std::move(options)) {}
  template <NeedsJob Function>
  Worker(std::vector<Group> groups, Function handler, WorkerOptions options = {})
      : groups_(std::move(groups)), handler_(std::move(handler)), options_(std::move(options)) {
    check_arguments();
  }

  /// Blocks until a stop is requested and the entry in hand is done, and then leaves its groups.
  /// Throws Errc::name_in_use, and whatever Group::consumer(), a Consumer or `on_event` throws, but
  /// not what the handler does. Thread-safe if the callbacks are.
  WorkerStats run(const std::stop_token& stop = {}) const;

 private:
  class SHMQ_INTERNAL Loop;
  class SHMQ_INTERNAL Membership;

  void check_arguments() const;

  std::vector<Group> groups_;
  JobHandler handler_;
  WorkerOptions options_;
};

}  // namespace shmq
