// What the calls that change keys have in common.
#pragma once

#include "catalog/destroy.hpp"
#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Holds the writer lock. It reaps first, so that busy writers do not hold up expiry.
class KeyWriter : public WriterLock {
 public:
  explicit KeyWriter(Keyspace& keyspace) : WriterLock(keyspace.strings), keyspace_(keyspace) {
    keyspace.peer.do_housekeeping([&] { keyspace.reap(*this); });
  }

  /// Announces the name, and returns its string. One that has expired is removed instead.
  std::optional<Record> consider(std::string_view name) {
    announce(name);
    const std::optional<Record> found = find(RecordKind::string, name);
    if (!found || !is_past(found->deadline, os::wall_ms())) return found;
    erase(*found);
    keyspace_.events.emit(EventClass::expired, "expired", name);
    announce(name);
    return std::nullopt;
  }

  void remove(const Record& record) {
    erase(record);
    keyspace_.events.emit(EventClass::generic, "del", record.name);
  }

 private:
  Keyspace& keyspace_;
};

/// Runs `change` under the writer lock, and then follows the sync policy. That holds for a call
/// that changes nothing too, whose answer may rest on what another has not synced yet.
template <class Change>
auto with_writer_lock(Keyspace& keyspace, Change change) {
  check_syncs(keyspace.strings);
  auto result = [&] {
    KeyWriter writer(keyspace);
    return change(writer);
  }();
  make_durable(keyspace.strings);
  return result;
}

/// What a key is about to replace.
struct Former {
  std::optional<FileKind> kind;
  DeadlineMs deadline = 0;
};

/// Whatever has a name that another key is to get.
class Occupant {
 public:
  /// Announces the name, and looks it up. `evicted` is what an earlier attempt has destroyed.
  Occupant(Keyspace& keyspace, KeyWriter& writer, std::string_view name, Former& evicted)
      : string(writer.consider(name)),
        log(string ? nullptr : open_key_log(keyspace, name)),
        is_log(log && exists(*log)),
        former(evicted),
        evicted_(evicted) {
    if (string) former = {FileKind::strings, string->deadline};
    if (is_log) former = {log->kind(), deadline_of(*log)};
  }

  /// Destroys the log, if there is one. False if the caller must decide again.
  [[nodiscard]] bool evict_log() {
    if (!log) return true;
    if (!eviction_.emplace(*log, [this] { return is_log || !exists(*log); })) return false;
    if (is_log) evicted_ = former;
    return true;
  }

  std::optional<Record> string;
  catalog::OpenLog log;  // It may be an empty list.
  bool is_log;
  Former former;

 private:
  Former& evicted_;
  std::optional<catalog::Eviction> eviction_;
};

}  // namespace shmq::keys
