// A log's deadline is in its header, where its users check it. A timer among the strings, never
// later than that deadline, brings a reaper to the log.
//
// SYNC(timer): whoever writes a timer reads it first and the log's deadline second, and whoever
// brings a deadline nearer writes the timer afterwards. So a stale decision fails to commit.
// Between the deadline and its timer, a pending timer stands in, which stays for as long as its
// maker lives.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Makes the name's timer agree with its log, which is destroyed if it has expired.
void review_timer(Keyspace& keyspace, std::string_view name);
/// review_timer() after a commit that has taken a log's deadline away. It is quick without a timer.
void drop_timer(Keyspace& keyspace, std::string_view name) noexcept;
/// For a timer or a pending timer that is due.
void handle_due_timer(Keyspace& keyspace, const Record& timer);

/// Surrounds a commit that gives a name a log with this deadline, which may be none.
class PendingTimer : boost::noncopyable {
 public:
  PendingTimer(Keyspace& keyspace, std::string_view name, DeadlineMs deadline);
  /// Makes way for the timer itself.
  ~PendingTimer();

 private:
  Keyspace& keyspace_;
  std::string_view name_;
  std::array<std::uint64_t, 2> id_{};  // The peer's number and a serial number, or zeroes.
};

/// Destroys a log, and emits `del` if that was a key and this call was first.
bool remove_log(Keyspace& keyspace, Log& log);

}  // namespace shmq::keys
