// What the calls that change strings have in common: expiry, the logs in their way, and events.
#pragma once

#include <forward_list>

#include "catalog/destroy.hpp"
#include "keys/timers.hpp"

namespace shmq::keys {

/// Whatever has a name that a string is to get.
struct Occupant {
  Record string;
  bool is_log = false;
  /// What the string replaces: the key that is there, or a log that an earlier attempt has
  /// destroyed.
  std::optional<FileKind> kind;
  DeadlineMs deadline = 0;
};

/// A transaction on strings. Its user reads, decides, and repeats both until commit() succeeds.
class KeyWriter final : Transaction::Guard {
 public:
  enum class Creates : bool { no, yes };

  KeyWriter(Keyspace& keyspace, Creates creates)
      : keyspace_(keyspace),
        transaction_((check_syncs(keyspace.peer), creates == Creates::yes)
                         ? &keyspace.strings.ensure_root()
                         : keyspace.strings.root()) {}

  /// The name's string. One that has expired is removed instead.
  Record read(std::string_view name) {
    const Record found = transaction_.read(RecordKind::string, name);
    if (found.deadline() == 0 || !is_past(found.deadline(), os::wall_ms())) [[likely]]
      return found;
    transaction_.remove(transaction_.reads() - 1);
    emit(EventClass::expired, "expired", name);
    return {};
  }
  /// As read(), for a name that put() may give a string. That destroys its log, if it has one.
  Occupant look_up(std::string_view name) {
    const Record string = read(name);
    return string ? Occupant{string, false, FileKind::strings, string.deadline()}
                  : look_for_log(name);
  }
  /// A string's value, once its checksum has been checked.
  [[nodiscard]] std::string_view checked_value(const Record& string) const {
    transaction_.pin().verify(string);
    return string.value();
  }

  /// put() and remove() change the `nth` name that was read.
  void put(std::string_view value, DeadlineMs deadline, std::size_t nth = 0) noexcept {
    transaction_.put(value, deadline, nth);
    has_put_ = true;
  }
  void remove(std::size_t nth = 0) noexcept { transaction_.remove(nth); }
  void overwrite(std::size_t nth) noexcept { transaction_.overwrite(nth); }
  [[nodiscard]] bool are_reads_current() { return transaction_.are_reads_current(); }
  /// Publishes an event after the commit.
  void emit(EventClass of, const char* event, std::string_view name) {
    if (keyspace_.events.wants(of)) [[unlikely]]
      events_.push_back({of, event, name});
  }

  /// It follows the sync policy even if it changes nothing, since the caller's answer may rest on
  /// what another has not synced yet.
  [[nodiscard]] bool commit();
  /// The kind of the last log that it has destroyed, whether or not a string followed.
  [[nodiscard]] std::optional<FileKind> evicted_kind() const noexcept {
    return evicted_.empty() ? std::nullopt : evicted_.front().occupant.kind;
  }

  /// False for a bulk load, which syncs at its end.
  bool is_synced_by_policy = true;

 private:
  // A name that had no string.
  struct Vacancy {
    std::string_view name;
    catalog::OpenLog log;  // It may be an empty list.
    Occupant occupant;
    std::optional<catalog::Eviction> eviction;
  };
  struct Event {
    EventClass of;
    const char* event;
    std::string_view name;
  };

  Occupant look_for_log(std::string_view name);
  bool holds(bool after_fence) override;

  Keyspace& keyspace_;
  std::forward_list<Vacancy> vacancies_;
  std::forward_list<Vacancy> evicted_;
  std::vector<Event> events_;
  bool has_put_ = false;
  Transaction transaction_;
};

}  // namespace shmq::keys
