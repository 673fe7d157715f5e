// The one namespace: what a name means now.
//
// A name is a string if the strings say so, and else a stream or list if it has a log. The two
// never both hold. A writer makes a string only after finding no log; a new log is used only once
// it has been admitted, by anyone who has seen its file, made a fence(), and then found no string.
// SYNC(admission) makes one of them notice the other.
#pragma once

#include <atomic>

#include "keys/events.hpp"
#include "keys/kinds.hpp"
#include "keys/sync.hpp"
#include "keys/transaction.hpp"

namespace shmq::keys {

struct Keyspace : boost::noncopyable {
  Keyspace(peers::Peer& of, pubsub::Broker& publisher);
  ~Keyspace() { sync_if_dirty(strings); }

  peers::Peer& peer;
  pubsub::Broker& broker;
  Strings strings{peer};
  Events events{peer, broker};
  /// Counts this peer's pending timers, to name each. It orders nothing.
  std::atomic<std::uint64_t> pending_timers{0};
};

/// Removes those of the strings that have expired, so that a slow writer cannot bring them back.
/// Returns how many that was.
std::size_t remove_expired(Keyspace& keyspace, std::span<const std::string_view> names,
                           Transaction::Purpose purpose = Transaction::Purpose::change);

/// A string that existed, unexpired, at some moment during the call.
class FoundString {
 public:
  [[gnu::always_inline]] FoundString(Keyspace& keyspace, std::string_view name)
      : pin_(keyspace.strings.root()), record_(pin_.find(RecordKind::string, name)) {
    if (record_.deadline() != 0) [[unlikely]]
      check_deadline(keyspace, name);
  }

  explicit operator bool() const noexcept { return static_cast<bool>(record_); }
  const Record* operator->() const noexcept { return &record_; }
  /// The value, once its checksum has been checked.
  [[nodiscard]] std::string_view checked_value() const {
    pin_.verify(record_);
    return record_.value();
  }

 private:
  void check_deadline(Keyspace& keyspace, std::string_view name);

  Pin pin_;
  Record record_;
};

/// Whether a log that has been opened by name may be used. If not, because it has expired or a
/// string has its name, it is destroyed.
bool admit_or_destroy(Keyspace& keyspace, Log& log);

/// Opens the name's log, if admit_or_destroy() accepts it. It may be an empty list.
catalog::OpenLog open_key_log(Keyspace& keyspace, std::string_view name);

/// For a log whose right to its name is beyond doubt: see Peer::take_name.
void take_name(Keyspace& keyspace, std::string_view name,
               const format::Shared<std::uint64_t>& deadline, const std::function<bool()>& is_due);

inline DeadlineMs deadline_of(const Log& log) noexcept {
  return log.header().deadline.load(seq_cst);  // SYNC(expiry)
}

}  // namespace shmq::keys
