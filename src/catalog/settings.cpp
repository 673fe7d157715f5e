#include "catalog/settings.hpp"

#include "log/length.hpp"
#include "log/seal.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "log/walker.hpp"
#include "os/failure.hpp"

namespace shmq::catalog {
namespace {

using format::setting_chosen;

const char* name_of(Policy policy) {
  if (policy == Policy::recycle_consumed) return "recycle_consumed";
  return policy == Policy::drop_oldest ? "drop_oldest" : "keep_all";
}

// SYNC(configured): a setter marks and then stores. An opener reads the setting, then the mark, and
// then swaps the setting, so it cannot undo a store that it has not seen the mark of.
void mark_configured(Log& log, format::Setting setting) {
  log.header().configured.fetch_or(static_cast<std::uint32_t>(setting), seq_cst);
}

// SYNC(configured)
bool is_configured(const Log& log, format::Setting setting) noexcept {
  return (log.header().configured.load(seq_cst) & static_cast<std::uint32_t>(setting)) != 0;
}

void after_policy_change(Log& log) {
  log::bump_slot_versions(log);
  log::announce_room(log);
}

bool adopt_capacity(Log& log, std::uint64_t bytes) {
  auto& setting = log.header().capacity;
  std::uint64_t word = setting.load(seq_cst);
  do {
    // A chosen value is numerically above every default, so one comparison covers both rules.
    if (word >= (setting_chosen | bytes) || is_configured(log, format::Setting::capacity))
      return false;
  } while (!setting.compare_exchange(word, setting_chosen | bytes, seq_cst));  // SYNC(wake)
  log::announce_room(log);
  return true;
}

bool adopt_policy(Log& log, Policy wanted) {
  std::uint64_t word = log.header().policy.load(seq_cst);  // SYNC(version)
  if (is_configured(log, format::Setting::policy)) return false;
  if ((word & setting_chosen) == 0 &&
      log.header().policy.compare_exchange(word, chosen_policy(wanted), seq_cst)) {
    after_policy_change(log);
    return true;
  }
  if (word != chosen_policy(wanted) && !is_configured(log, format::Setting::policy)) {
    os::fail(Errc::invalid_argument, log.title() + " has the policy " + name_of(log::policy(log)) +
                                         ", not " + name_of(wanted) +
                                         "; leave the policy out, or change it with set_policy()");
  }
  return false;
}

log::AcquiredSlot acquire_small_segment(Log& log) {
  constexpr std::uint32_t bytes = format::min_segment_bytes;
  log::Pin pin(log);
  for (;;) {
    const log::Tail tail = log::find_tail(pin);
    log::Usage usage = log::retire_trimmed(tail);
    if (log::make_room(tail, bytes, usage)) return log::acquire_segment(tail, usage, bytes, bytes);
    if (log::tail_ref(log) == tail.segment.ref()) os::fail(Errc::full, log::explain_full(log));
  }
}

bool has_record_above(Log& log, Id id) {
  log::Pin pin(log);
  log::Walker walker(pin);
  walker.seek_end();
  const auto newest = walker.previous();
  return newest && newest->id > id;
}

// Changes the last ID, and returns the position at which that took effect.
Position rebase(Log& log, Id id) {
  std::optional<log::AcquiredSlot> acquired;
  log::Pin pin(log);
  for (;;) {
    const log::Tail tail = log::find_tail(pin);
    if (tail.end.id == id) return tail.position();
    const bool blocked = id < tail.end.id && has_record_above(log, id);
    if (blocked && log::length_from(log, 0) != 0) {
      os::fail(Errc::id_too_small,
               "the last ID of " + log.title() +
                   " cannot go below its newest entry; trim it to nothing first");
    }
    if (blocked && tail.end.count == 0) {
      if (!log::retire_emptied(tail)) log.fail_corrupt("its deletions are miscounted");
    } else if (!acquired) {
      acquired = acquire_small_segment(log);  // By R3 the tail is then read again.
    } else {
      if (id < tail.end.id) log::sync_all(log);  // Segments with higher IDs must not come back.
      const log::Segment next = log::begin_segment(*acquired);
      acquired->offer_as(tail.segment.ref().sequence + 1);
      if (!log::seal(tail, *acquired, next, blocked ? tail.end.id : id)) continue;
      if (!blocked) return tail.position();
      acquired.reset();
    }
  }
}

void populate(const log::Segment& segment) {
  os::populate({segment.data(), segment.allocated()});
  for (log::GroupIndex group = 0; group < limits::groups_per_stream; ++group) {
    if (const log::DeliveryTable table(segment, group); table.size() != 0)
      os::populate(table.bytes());
  }
}

}  // namespace

void check_options(const StreamOptions& options) {
  if (options.capacity &&
      (*options.capacity < limits::min_capacity || *options.capacity > limits::max_capacity)) {
    os::fail(Errc::invalid_argument, "a capacity of " + std::to_string(*options.capacity) +
                                         " bytes is outside the limits; choose 16 KiB to 128 GiB");
  }
  if (options.policy && *options.policy > Policy::keep_all) {
    os::fail(Errc::invalid_argument, "there is no such policy");
  }
}

void set_capacity(Log& log, std::uint64_t bytes) {
  check_options({.capacity = bytes});
  mark_configured(log, format::Setting::capacity);
  log.header().capacity.store(setting_chosen | bytes, seq_cst);  // SYNC(wake)
  log::announce_room(log);
}

void set_policy(Log& log, Policy policy) {
  check_options({.policy = policy});
  mark_configured(log, format::Setting::policy);
  log.header().policy.store(chosen_policy(policy), seq_cst);  // SYNC(version)
  after_policy_change(log);
}

bool adopt_options(Log& log, const StreamOptions& options) {
  const bool has_new_policy = options.policy && adopt_policy(log, *options.policy);
  return (options.capacity && adopt_capacity(log, *options.capacity)) || has_new_policy;
}

void set_last_id(Log& log, Id id, const StreamCounters& counters) {
  const Position position = rebase(log, id);
  if (counters.entries_added) {
    log.header().added_offset.store(*counters.entries_added - position, relaxed);
  }
  if (counters.max_removed_id) {
    log.header().max_deleted.store(format::to_pair(*counters.max_removed_id));
  }
}

void prefault(Log& log, std::size_t entry_bytes) {
  const auto body = static_cast<std::uint32_t>(std::min(entry_bytes, log::entry_limit(log)));
  const std::uint32_t need = format::record_bytes(body) + sizeof(format::IndexEntry);
  const std::uint32_t bytes = format::plan_segment_bytes(
      log::capacity(log), format::full_segment_bytes(log::capacity(log)), log::capacity(log), need);
  log.header().prefaulted.store(1, relaxed);  // Only a preference.

  for (std::uint64_t left = log::capacity(log) / bytes + 1;
       left > 0 && log::allocated_bytes(log) < log::capacity(log) + bytes / 2; --left) {
    static_cast<void>(log::acquire_fresh(log, bytes));
  }

  for (std::uint32_t index = 0; index < log::slots(log).size(); ++index) {
    const format::Slot& slot = log::slots(log)[index];
    const std::uint64_t word = slot.word.low.load(seq_cst);  // SYNC(segment)
    if (format::slot_state(word) == format::SlotState::live) {
      const SegmentRef ref{format::SlotSequenceBits::get(word), index};
      log::Pin pin(log);
      pin.move_to(ref.sequence);
      if (log::is_live(log, ref)) populate({log, ref});
    } else if (const auto acquired = log::acquire_idle(log, index);
               acquired && slot.allocated.load(relaxed) != 0) {
      const log::Segment segment = acquired->segment();
      log::preallocate_tables(segment, segment.allocated() / need);
      populate(segment);
    }
  }
}

}  // namespace shmq::catalog
