// The one namespace: what a name means now, and the removal of keys that have expired.
//
// A name is a string if the strings file says so, and else a stream or list if it has a log. The
// two never both hold. A writer makes a string only after finding no log; a new log is used only
// once it has been admitted, by anyone who has seen its file and then found no string.
// SYNC(admission) makes one of them notice the other.
//
// A log's deadline is in its header, where its users check it. A timer in the strings file, never
// later than that deadline, brings a reaper to the log.
#pragma once

#include "keys/events.hpp"
#include "keys/kinds.hpp"
#include "keys/strings.hpp"
#include "keys/sync.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::keys {

class Keyspace : boost::noncopyable {
 public:
  Keyspace(peers::Peer& of, pubsub::Broker& broker) : peer(of), strings(of), events(of, broker) {
    if (peer.is_durable()) strings.flush_request = make_flush_request(peer);
  }
  ~Keyspace() { sync_if_dirty(strings); }

  /// May be true although the key has since been deleted, or its deadline put off.
  [[nodiscard]] bool has_expired_keys() const noexcept {
    const DeadlineMs next = strings.next_deadline();
    return next != 0 && is_past(next, os::wall_ms());
  }
  /// When has_expired_keys() may become true. A sleeper asks after Strings::enlist().
  [[nodiscard]] os::Instant next_expiry() const noexcept {
    const DeadlineMs next = strings.next_deadline();
    return next == 0 ? os::Instant::max() : os::instant_after(next);
  }

  /// Syncs if that is overdue. Reaps a batch of expired keys, unless the writer lock is held, and
  /// says whether some are left.
  bool do_housekeeping(Compaction compaction = Compaction::if_due) noexcept {
    sync_if_overdue(strings);
    return try_reap(compaction) == Backlog::more;
  }
  /// Reaps until none are left, or a writer is in the way.
  void reap_all() noexcept {
    while (do_housekeeping()) {
    }
  }
  /// Reaps a batch, and returns when to try again.
  [[nodiscard]] os::Instant reap_and_reschedule() noexcept;
  /// Reaps a batch under a lock whose holder has announced no name. True if some are left.
  bool reap(WriterLock& lock);

  peers::Peer& peer;
  Strings strings;
  Events events;

 private:
  enum class Backlog : std::uint8_t { none, more, stuck };
  Backlog try_reap(Compaction compaction = Compaction::if_due) noexcept;
};

/// A string that existed, unexpired, at some moment during the call.
class FoundString {
 public:
  /// With `aborts_create`, a writer that is about to create it starts again.
  FoundString(Keyspace& keyspace, std::string_view name, bool aborts_create = false);

  explicit operator bool() const noexcept { return record_.has_value(); }
  const Record* operator->() const noexcept { return &*record_; }

 private:
  std::uint64_t now_ms_ = os::wall_ms();  // First: a later reading may postdate the file.
  ReadGuard reading_;
  std::optional<Record> record_;
};

/// Whether a log that has been opened by name may be used. If not, because it has expired or a
/// string has its name, it is destroyed.
bool admit_or_destroy(Keyspace& keyspace, Log& log);

/// Opens the name's log, if admit_or_destroy() accepts it. It may be an empty list.
catalog::OpenLog open_key_log(Keyspace& keyspace, std::string_view name);

/// Destroys a log, and emits `del` if that was a key and this call was first.
bool remove_log(Keyspace& keyspace, Log& log);

inline DeadlineMs deadline_of(const Log& log) noexcept {
  return log.header().deadline.load(seq_cst);  // SYNC(expiry)
}

/// Gives the name a timer that is no later than this. It may replace the file.
void ensure_timer(WriterLock& lock, std::string_view name, DeadlineMs deadline);
/// Makes the name's timer agree with its log, which is destroyed if it has expired.
void review_timer(Keyspace& keyspace, WriterLock& lock, std::string_view name);
/// review_timer() for a log that has lost its deadline. If the lock is busy, the timer stays.
void drop_timer(Keyspace& keyspace, std::string_view name) noexcept;

}  // namespace shmq::keys
