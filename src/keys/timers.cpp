#include "keys/timers.hpp"

#include "catalog/destroy.hpp"

namespace shmq::keys {
namespace {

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

// The same commit removes the pending timer of this ID, if there is one.
void review(Keyspace& keyspace, std::string_view name, std::string_view pending_id) {
  Transaction transaction(&keyspace.strings.ensure_root());
  do {
    transaction.read(RecordKind::timer, name);  // SYNC(timer)
    const DeadlineMs deadline = deadline_of_log(keyspace, name);
    deadline != 0 ? transaction.put("", deadline) : transaction.remove();
    transaction.read(RecordKind::pending_timer, pending_id);
    transaction.remove(1);
  } while (!transaction.commit());
}

std::string_view as_name(const std::array<std::uint64_t, 2>& id) noexcept {
  return {reinterpret_cast<const char*>(id.data()), sizeof id};
}

}  // namespace

void review_timer(Keyspace& keyspace, std::string_view name) { review(keyspace, name, ""); }

void drop_timer(Keyspace& keyspace, std::string_view name) noexcept {
  if (keyspace.strings.next_deadline() == 0) return;
  keyspace.peer.do_housekeeping([&] {
    if (Pin(keyspace.strings.root()).find(RecordKind::timer, name)) review_timer(keyspace, name);
  });
}

void handle_due_timer(Keyspace& keyspace, const Record& timer) {
  if (timer.kind() == RecordKind::timer) return review_timer(keyspace, timer.name());
  PeerId maker = 0;
  const std::size_t size = timer.value().copy(reinterpret_cast<char*>(&maker), sizeof maker);
  review(keyspace, timer.value().substr(size), keyspace.peer.is_alive(maker) ? "" : timer.name());
}

PendingTimer::PendingTimer(Keyspace& keyspace, std::string_view name, DeadlineMs deadline)
    : keyspace_(keyspace), name_(name) {
  if (deadline == 0) return;
  const PeerId maker = keyspace.peer.id();
  // The name depends on this store alone, so that the call takes the same path in every run.
  id_ = {format::PeerNumber::get(maker), keyspace.pending_timers.fetch_add(1, relaxed)};
  const std::string value =
      std::string(reinterpret_cast<const char*>(&maker), sizeof maker).append(name);
  put_record(keyspace.strings.ensure_root(),
             {RecordKind::pending_timer, as_name(id_), value, deadline});
}

PendingTimer::~PendingTimer() {
  if (id_[0] != 0) keyspace_.peer.do_housekeeping([&] { review(keyspace_, name_, as_name(id_)); });
}

bool remove_log(Keyspace& keyspace, Log& log) {
  const bool removed =
      admit_or_destroy(keyspace, log) && !destroy_if_no_key(log) && catalog::destroy_log(log);
  if (removed) keyspace.events.emit(EventClass::generic, "del", log.name());
  if (deadline_of(log) != 0) drop_timer(keyspace, log.name());
  return removed;
}

}  // namespace shmq::keys
