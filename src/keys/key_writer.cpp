#include "keys/key_writer.hpp"

namespace shmq::keys {

Occupant KeyWriter::look_for_log(std::string_view name) {
  Vacancy& vacancy = vacancies_.emplace_front();
  vacancy.name = name;
  vacancy.log = open_key_log(keyspace_, name);
  if (vacancy.log && exists(*vacancy.log))
    return vacancy.occupant = {{}, true, vacancy.log->kind(), deadline_of(*vacancy.log)};
  const auto earlier = std::ranges::find(evicted_, name, &Vacancy::name);
  if (earlier == evicted_.end()) return {};
  return {{}, false, earlier->occupant.kind, earlier->occupant.deadline};
}

// The attempt has its memory by now, so a set that is refused at once destroys nothing.
bool KeyWriter::holds(bool after_fence) {
  return std::ranges::all_of(vacancies_, [&](Vacancy& vacancy) {
    if (after_fence) return !open_key_log(keyspace_, vacancy.name);  // SYNC(admission)
    const auto is_unwanted = [&] { return vacancy.occupant.is_log || !exists(*vacancy.log); };
    return !vacancy.log || static_cast<bool>(vacancy.eviction.emplace(*vacancy.log, is_unwanted));
  });
}

bool KeyWriter::commit() {
  const bool has_committed =
      transaction_.commit(std::exchange(has_put_, false) && !vacancies_.empty() ? this : nullptr);
  if (!vacancies_.empty()) [[unlikely]] {
    vacancies_.remove_if(
        [](const Vacancy& one) { return !one.occupant.is_log || !one.eviction || !*one.eviction; });
    evicted_.splice_after(evicted_.before_begin(), vacancies_);
  }
  if (!has_committed) return events_.clear(), false;
  for (const Event& one : events_) keyspace_.events.emit(one.of, one.event, one.name);
  for (const Vacancy& one : evicted_) drop_timer(keyspace_, one.name);
  if (is_synced_by_policy && keyspace_.peer.is_durable()) make_durable(keyspace_.strings);
  return true;
}

}  // namespace shmq::keys
