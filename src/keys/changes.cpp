#include "keys/changes.hpp"

#include <charconv>

#include "catalog/rename.hpp"
#include "durability/sync_policy.hpp"
#include "keys/key_writer.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::keys {
namespace {

void emit_assignment(const Events& events, const Assignment& request, const Former& former) {
  const std::string_view name = request.name;
  if (former.kind) {
    events.emit(EventClass::overwritten, "overwritten", name);
    if (former.kind != FileKind::strings)
      events.emit(EventClass::type_changed, "type_changed", name);
  } else {
    events.emit(EventClass::new_key, "new", name);
  }
  events.emit(EventClass::string, "set", name);
  if (request.deadline.value_or(0) != 0) events.emit(EventClass::generic, "expire", name);
}

std::int64_t integer_in(const Record& record) {
  std::int64_t value = 0;
  std::from_chars(record.value.data(), record.value.data() + record.value.size(), value);
  // As in Redis: no spaces, plus sign or leading zeroes.
  if (std::to_string(value) != record.value) {
    os::fail(Errc::not_an_integer, "the string " + os::quote(record.name) +
                                       " is not a 64-bit decimal integer; set it to one");
  }
  return value;
}

bool permits(ExpireIf only_if, DeadlineMs old, DeadlineMs next) noexcept {
  if (old == 0) return !only_if.has_one && !only_if.extends;
  return !only_if.has_none && !(only_if.extends && next <= old) &&
         !(only_if.shortens && next >= old);
}

void emit_deadline(const Events& events, std::string_view name, DeadlineMs deadline) {
  events.emit(EventClass::generic, deadline == 0 ? "persist" : "expire", name);
}

// A nearer deadline is set under the writer lock, or a reaper could drop its timer as unfounded.
bool replace_deadline(Keyspace& keyspace, Log& log, DeadlineMs old, DeadlineMs deadline) {
  std::optional<KeyWriter> writer;
  if (deadline != 0 && (old == 0 || deadline < old)) {
    ensure_timer(writer.emplace(keyspace), log.name(), deadline);
    // A dead renamer's work is finished first, or the timer would stay behind with the old name.
    if (catalog::is_being_renamed(log)) open_key_log(keyspace, log.name());
  }
  // The commit. SYNC(expiry). SYNC(wake).
  if (log.has_expired() || catalog::is_destroyed(log) ||
      !log.header().deadline.replace(old, deadline, seq_cst)) {
    return false;
  }
  if (writer) log::wake_everyone(log);  // To sleep no longer than the key lasts.
  return true;
}

Exchange assign(Keyspace& keyspace, KeyWriter& writer, const Assignment& request) {
  const std::string_view name = request.name;
  Exchange result;
  Former evicted;
  for (;;) {
    Occupant occupant(keyspace, writer, name, evicted);
    const std::optional<Record>& old = occupant.string;
    const Former& former = occupant.former;
    if (occupant.is_log && request.wants_previous)
      fail_wrong_type(name, occupant.log->kind(), FileKind::strings);
    if (request.wants_previous) result.previous = old ? std::optional(old->value) : std::nullopt;
    if (request.only_if == (former.kind ? SetIf::absent : SetIf::present)) return result;
    if (occupant.is_log && !request.replaces_any_type)
      fail_wrong_type(name, occupant.log->kind(), FileKind::strings);
    if (request.deadline == format::deadline_passed) {
      if (old) writer.remove(*old);  // A key whose deadline has come is never stored.
      if (occupant.is_log) {
        remove_log(keyspace, *occupant.log);
        review_timer(keyspace, writer, name);
      }
      break;
    }

    const Record record{.name = name,
                        .value = request.value,
                        .deadline = request.deadline.value_or(former.deadline)};
    // Room is made first, so that a lack of memory deletes nothing.
    if (!writer.make_room(record) || !occupant.evict_log() || !writer.put(record)) continue;
    emit_assignment(keyspace.events, request, former);
    break;
  }
  if (evicted.deadline != 0)
    keyspace.peer.after_commit([&] { review_timer(keyspace, writer, name); });
  result.stored = true;
  return result;
}

}  // namespace

void check_is_no_log(Keyspace& keyspace, std::string_view name) {
  const auto log = open_key_log(keyspace, name);
  if (log && exists(*log)) fail_wrong_type(name, log->kind(), FileKind::strings);
}

Exchange assign(Keyspace& keyspace, const Assignment& request) {
  return with_writer_lock(keyspace,
                          [&](KeyWriter& writer) { return assign(keyspace, writer, request); });
}

Exchange assign_unsynced(Keyspace& keyspace, const Assignment& request) {
  check_syncs(keyspace.strings);
  KeyWriter writer(keyspace);
  return assign(keyspace, writer, request);
}

std::optional<std::string> take(Keyspace& keyspace, std::string_view name) {
  return with_writer_lock(keyspace, [&](KeyWriter& writer) -> std::optional<std::string> {
    const std::optional<Record> record = writer.consider(name);
    if (!record) {
      check_is_no_log(keyspace, name);
      return std::nullopt;
    }
    std::string value(record->value);
    writer.remove(*record);
    return value;
  });
}

std::int64_t increment(Keyspace& keyspace, std::string_view name, std::int64_t by) {
  return with_writer_lock(keyspace, [&](KeyWriter& writer) {
    for (Former evicted;;) {
      Occupant occupant(keyspace, writer, name, evicted);
      const std::optional<Record>& old = occupant.string;
      if (occupant.is_log) fail_wrong_type(name, occupant.log->kind(), FileKind::strings);
      if (!occupant.evict_log()) continue;
      std::int64_t sum = 0;
      if (__builtin_add_overflow(old ? integer_in(*old) : 0, by, &sum)) {
        os::fail(Errc::overflow, "adding " + std::to_string(by) + " to " + os::quote(name) +
                                     " would overflow 64 bits");
      }
      const std::string digits = std::to_string(sum);
      if (writer.put({.name = name, .value = digits, .deadline = old ? old->deadline : 0})) {
        if (!old) keyspace.events.emit(EventClass::new_key, "new", name);
        keyspace.events.emit(EventClass::string, "incrby", name);
        return sum;
      }
    }
  });
}

bool remove(Keyspace& keyspace, std::string_view name) {
  catalog::OpenLog log;
  try {
    log = catalog::open_log(keyspace.peer, key_logs(), name);
    if (log && remove_log(keyspace, *log)) return true;
  } catch (const Error& error) {
    // Opening takes room if it has to finish a rename or a recovery.
    if (!is_damage(error) && (log || error.code() != Errc::no_space)) throw;
    // It may be the strings file that is damaged, and then this throws again.
    static_cast<void>(FoundString(keyspace, name));
    if (catalog::remove_log_file(keyspace.peer, FileKind::stream, name)) return true;
  }
  if (!FoundString(keyspace, name)) return false;
  return with_writer_lock(keyspace, [&](KeyWriter& writer) {
    const std::optional<Record> record = writer.consider(name);
    if (record) writer.remove(*record);
    return record.has_value();
  });
}

bool set_deadline(Keyspace& keyspace, std::string_view name, DeadlineMs deadline,
                  ExpireIf only_if) {
  // Returns whether it took effect, or nothing if the name is not a string.
  const auto of_string = [&](KeyWriter& writer) -> std::optional<bool> {
    for (;;) {
      std::optional<Record> record = writer.consider(name);
      if (!record) return std::nullopt;
      if (!permits(only_if, record->deadline, deadline)) return false;
      if (deadline == format::deadline_passed) {
        writer.remove(*record);
        return true;
      }
      record->deadline = deadline;
      if (writer.put(*record)) break;
    }
    emit_deadline(keyspace.events, name, deadline);
    return true;
  };
  for (;;) {
    if (FoundString(keyspace, name)) {
      if (const auto done = with_writer_lock(keyspace, of_string)) return *done;
    }
    const auto log = open_key_log(keyspace, name);
    if (!log || !exists(*log)) return false;
    const DeadlineMs old = deadline_of(*log);
    if (old == format::deadline_passed) continue;
    if (!permits(only_if, old, deadline)) return false;
    if (deadline == format::deadline_passed) return remove_log(keyspace, *log);
    log::check_syncs(*log);
    if (!replace_deadline(keyspace, *log, old, deadline)) continue;
    // A list that was emptied just before has had no deadline to drop. SYNC(expiry)
    if (!exists(*log)) log->header().deadline.replace(deadline, 0, seq_cst);
    emit_deadline(keyspace.events, name, deadline);
    if (deadline == 0) drop_timer(keyspace, name);
    durability::make_durable(*log);  // The timer needs no sync: see reconcile().
    return true;
  }
}

}  // namespace shmq::keys
