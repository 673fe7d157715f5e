#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>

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
  std::uint32_t max_deliveries = 5;
  /// The wait after the first failure. It doubles with each further one.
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
};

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

  /// Touches no store. Throws Errc::invalid_argument or too_large for options that cannot work.
  Worker(Group group, Handler handler, WorkerOptions options = {});

  /// Blocks until a stop is requested and the entry in hand is done, and then leaves the group.
  /// Throws Errc::name_in_use, and whatever Group::consumer(), a Consumer or `on_event` throws, but
  /// not what the handler does. Thread-safe if the callbacks are.
  WorkerStats run(const std::stop_token& stop = {}) const;

 private:
  Group group_;
  Handler handler_;
  WorkerOptions options_;
};

}  // namespace shmq
