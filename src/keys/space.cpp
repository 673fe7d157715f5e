#include "keys/space.hpp"

#include <algorithm>

#include "catalog/destroy.hpp"
#include "catalog/open.hpp"
#include "log/cut.hpp"

namespace shmq::keys {
namespace {

using format::Admission;
using std::chrono::milliseconds;

// Few enough that the reaper's own work is not held up, nor its own inbox overrun.
constexpr unsigned strings_per_batch = 256;
constexpr unsigned strings_per_timer = 32;

// Commits with the CAS. Dying before it leaves the decision to the next opener.
bool admit(Space& space, log::Log& log) {
  auto& admission = log.header().admission;
  Admission seen = admission.load(seq_cst);  // SYNC(veto)
  if (seen == Admission::undecided) {
    const Admission verdict =
        FoundString(space, log.name(), true) ? Admission::refused : Admission::admitted;
    log::mark_cut(log);
    if (admission.compare_exchange(seen, verdict, seq_cst)) {
      seen = verdict;
      if (seen == Admission::admitted && log.kind() == FileKind::stream) {
        space.events.emit(EventClass::new_key, "new", log.name());
      }
    }
  }
  if (seen > Admission::refused) log.fail_corrupt("its admission is impossible");
  return seen == Admission::admitted;
}

// Zero also for a file that is damaged, which must not keep other keys from expiring.
DeadlineMs deadline_of_log(Space& space, std::string_view name) {
  try {
    const auto log = open_key_log(space, name);
    return log ? deadline_of(*log) : 0;
  } catch (const Error& error) {
    if (!is_damage(error) && error.code() != Errc::version_mismatch) throw;
    return 0;
  }
}

}  // namespace

FoundString::FoundString(Space& space, std::string_view name, bool vetoes)
    : reading_(space.strings) {
  const Table* const table = reading_.table();
  if (table == nullptr) return;
  if (!vetoes) {
    record_ = table->find(RecordKind::string, name);
    if (!record_ || !is_past(record_->deadline, now_ms_)) return;
  }
  // A writer that found it unexpired must not bring it back once it has been seen gone.
  table->veto(name);
  record_ = table->find(RecordKind::string, name);
  if (record_ && is_past(record_->deadline, now_ms_)) record_.reset();
}

bool vet(Space& space, log::Log& log) {
  if (log.has_expired()) {
    if (!give_way(log) && catalog::destroy_log(log)) {
      space.events.emit(EventClass::expired, "expired", log.name());
    }
    return false;
  }
  if (admit(space, log)) return true;
  catalog::destroy_log(log);
  return false;
}

catalog::OpenLog open_key_log(Space& space, std::string_view name) {
  auto log = catalog::open_log(space.peer, key_logs(), name);
  return log && vet(space, *log) ? std::move(log) : nullptr;
}

bool remove_log(Space& space, log::Log& log) {
  const bool removed = vet(space, log) && !give_way(log) && catalog::destroy_log(log);
  if (removed) space.events.emit(EventClass::generic, "del", log.name());
  if (deadline_of(log) != 0) drop_timer(space, log.name());
  return removed;
}

void ensure_timer(Writing& writing, std::string_view name, DeadlineMs deadline) {
  const std::optional<Record> timer = writing.find(RecordKind::timer, name);
  if (timer && timer->deadline <= deadline) return;
  while (!writing.put({.kind = RecordKind::timer, .name = name, .deadline = deadline})) {
  }
}

void review_timer(Space& space, Writing& writing, std::string_view name) {
  const std::optional<Record> timer = writing.find(RecordKind::timer, name);
  if (!timer) return;
  const DeadlineMs deadline = deadline_of_log(space, name);
  if (deadline == 0) return writing.erase(*timer);
  while (!writing.put({.kind = RecordKind::timer, .name = name, .deadline = deadline})) {
  }
}

void drop_timer(Space& space, std::string_view name) noexcept {
  space.peer.do_housekeeping([&] {
    if (Writing writing(space.strings, Writing::Wait::no); writing) {
      review_timer(space, writing, name);
    }
  });
}

Space::~Space() { sync_if_dirty(strings); }

bool Space::reap(Writing& writing) {
  if (!has_expired_keys()) return false;
  const std::uint64_t now_ms = os::wall_ms();
  for (unsigned work = 0; work < strings_per_batch;) {
    const std::optional<Record> due = writing.next_due(now_ms);
    if (!due) return false;
    if (due->kind == RecordKind::timer) {
      try {
        review_timer(*this, writing, std::string(due->name));
      } catch (const Error&) {
        // Such as a full file system, or a log that cannot be opened. Other keys must expire.
        writing.postpone_timer(now_ms);
      }
      work += strings_per_timer;
    } else {
      writing.erase(*due);
      events.emit(EventClass::expired, "expired", due->name);
      ++work;
    }
  }
  return true;
}

Space::Backlog Space::try_reap(Compaction compaction) noexcept {
  if (!has_expired_keys()) return Backlog::none;
  Backlog left = Backlog::stuck;
  peer.do_housekeeping([&] {
    Writing writing(strings, Writing::Wait::no, compaction);
    if (writing) left = reap(writing) ? Backlog::more : Backlog::none;
  });
  return left;
}

bool Space::tend(Compaction compaction) noexcept {
  sync_if_overdue(strings);
  return try_reap(compaction) == Backlog::more;
}

void Space::reap_all() noexcept {
  while (tend()) {
  }
}

os::Instant Space::next_expiry() const noexcept {
  const DeadlineMs next = strings.next_deadline();
  return next == 0 ? os::Instant::max() : os::instant_after(next);
}

os::Instant Space::keep_time() noexcept {
  const DeadlineMs next = strings.next_deadline();
  if (try_reap() != Backlog::stuck) return next_expiry();
  // Nobody says when the turn is free. The longer it has been taken, the rarer the looks.
  const std::uint64_t now_ms = os::wall_ms();
  const std::uint64_t late = now_ms - std::min(now_ms, next);
  return os::now() + milliseconds(std::clamp<std::uint64_t>(late / 8, 1, 20));
}

}  // namespace shmq::keys
