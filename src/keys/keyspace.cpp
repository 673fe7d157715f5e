#include "keys/keyspace.hpp"

#include <algorithm>

#include "catalog/destroy.hpp"
#include "log/cut.hpp"

namespace shmq::keys {
namespace {

using format::Admission;
using std::chrono::milliseconds;

// Few enough that the reaper's own work is not held up, nor its own inbox overrun.
constexpr unsigned strings_per_batch = 256;
constexpr unsigned strings_per_timer = 32;

// Decides a new log's admission, by the CAS. Dying before that leaves it to the next opener.
bool admit(Keyspace& keyspace, Log& log) {
  auto& admission = log.header().admission;
  Admission seen = admission.load(seq_cst);  // SYNC(admission)
  if (seen == Admission::undecided) {
    const Admission verdict =
        FoundString(keyspace, log.name(), true) ? Admission::refused : Admission::admitted;
    log::mark_cut(log);
    if (admission.compare_exchange(seen, verdict, seq_cst)) {
      seen = verdict;
      if (seen == Admission::admitted && log.kind() == FileKind::stream) {
        keyspace.events.emit(EventClass::new_key, "new", log.name());
      }
    }
  }
  if (seen > Admission::refused) log.fail_corrupt("its admission is impossible");
  return seen == Admission::admitted;
}

void put_timer(WriterLock& lock, std::string_view name, DeadlineMs deadline) {
  while (!lock.put({.kind = RecordKind::timer, .name = name, .deadline = deadline})) {
  }
}

// Zero if it has none, and also for a damaged file, which must not keep other keys from expiring.
DeadlineMs deadline_of_log(Keyspace& keyspace, std::string_view name) {
  try {
    const auto log = open_key_log(keyspace, name);
    return log ? deadline_of(*log) : 0;
  } catch (const Error& error) {
    if (!is_damage(error) && error.code() != Errc::version_mismatch) throw;
    return 0;
  }
}

}  // namespace

FoundString::FoundString(Keyspace& keyspace, std::string_view name, bool aborts_create)
    : reading_(keyspace.strings) {
  const Table* const table = reading_.table();
  if (table == nullptr) return;
  if (!aborts_create) {
    record_ = table->find(RecordKind::string, name);
    if (!record_ || !is_past(record_->deadline, now_ms_)) return;
  }
  // A writer that found it unexpired must not bring it back once it has been seen gone.
  table->abort_create(name);
  record_ = table->find(RecordKind::string, name);
  if (record_ && is_past(record_->deadline, now_ms_)) record_.reset();
}

bool admit_or_destroy(Keyspace& keyspace, Log& log) {
  if (log.has_expired()) {
    if (!destroy_if_no_key(log) && catalog::destroy_log(log)) {
      keyspace.events.emit(EventClass::expired, "expired", log.name());
    }
    return false;
  }
  if (admit(keyspace, log)) return true;
  catalog::destroy_log(log);
  return false;
}

catalog::OpenLog open_key_log(Keyspace& keyspace, std::string_view name) {
  auto log = catalog::open_log(keyspace.peer, key_logs(), name);
  return log && admit_or_destroy(keyspace, *log) ? std::move(log) : nullptr;
}

bool remove_log(Keyspace& keyspace, Log& log) {
  const bool removed =
      admit_or_destroy(keyspace, log) && !destroy_if_no_key(log) && catalog::destroy_log(log);
  if (removed) keyspace.events.emit(EventClass::generic, "del", log.name());
  if (deadline_of(log) != 0) drop_timer(keyspace, log.name());
  return removed;
}

void ensure_timer(WriterLock& lock, std::string_view name, DeadlineMs deadline) {
  const std::optional<Record> timer = lock.find(RecordKind::timer, name);
  if (!timer || timer->deadline > deadline) put_timer(lock, name, deadline);
}

void review_timer(Keyspace& keyspace, WriterLock& lock, std::string_view name) {
  const std::optional<Record> timer = lock.find(RecordKind::timer, name);
  if (!timer) return;
  const DeadlineMs deadline = deadline_of_log(keyspace, name);
  if (deadline == 0) return lock.erase(*timer);
  put_timer(lock, name, deadline);
}

void drop_timer(Keyspace& keyspace, std::string_view name) noexcept {
  keyspace.peer.do_housekeeping([&] {
    WriterLock lock(keyspace.strings, WriterLock::Wait::no);
    if (lock) review_timer(keyspace, lock, name);
  });
}

bool Keyspace::reap(WriterLock& lock) {
  if (!has_expired_keys()) return false;
  const std::uint64_t now_ms = os::wall_ms();
  for (unsigned work = 0; work < strings_per_batch;) {
    const std::optional<Record> due = lock.next_due(now_ms);
    if (!due) return false;
    if (due->kind == RecordKind::timer) {
      try {
        review_timer(*this, lock, std::string(due->name));
      } catch (const Error&) {
        // Such as a full file system, or a log that cannot be opened. Other keys must expire.
        lock.postpone_timer(now_ms);
      }
      work += strings_per_timer;
    } else {
      lock.erase(*due);
      events.emit(EventClass::expired, "expired", due->name);
      ++work;
    }
  }
  return true;
}

Keyspace::Backlog Keyspace::try_reap(Compaction compaction) noexcept {
  if (!has_expired_keys()) return Backlog::none;
  Backlog left = Backlog::stuck;
  peer.do_housekeeping([&] {
    WriterLock lock(strings, WriterLock::Wait::no, compaction);
    if (lock) left = reap(lock) ? Backlog::more : Backlog::none;
  });
  return left;
}

os::Instant Keyspace::reap_and_reschedule() noexcept {
  const DeadlineMs next = strings.next_deadline();
  if (try_reap() != Backlog::stuck) return next_expiry();
  // Releasing the writer lock wakes nobody, so poll: the later the key, the less often.
  const std::uint64_t now_ms = os::wall_ms();
  const std::uint64_t late = now_ms - std::min(now_ms, next);
  return os::now() + milliseconds(std::clamp<std::uint64_t>(late / 8, 1, 20));
}

}  // namespace shmq::keys
