#include "group/retention.hpp"

#include "dedup/tokens.hpp"
#include "group/consumer_table.hpp"
#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "group/progress.hpp"
#include "group/recovery.hpp"
#include "log/length.hpp"
#include "os/failure.hpp"

namespace shmq::group {
namespace {

std::optional<Pending> first_pending(const View& group, const log::Segment& segment) {
  return Ledger(group, segment, group.raw_cursor()).next_pending(0);
}

// Before a sealed segment retires: saves the last ID delivered, if that is in the segment.
void save_last_id_in(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  if (cursor.last_count == 0 || cursor.next <= segment.first() ||
      cursor.next > segment.sealed_end()) {
    return;
  }
  const auto index = static_cast<std::uint32_t>(cursor.next - 1 - segment.first());
  note_delivered(group, cursor.epoch, segment.record_at(index).id);
}

// Before a sealed segment retires: tells the watchers of the group's change marks. Returns false if
// the group has consumed the segment, so that nothing changes.
bool announce_drop(const View& group, const log::Segment& segment) {
  const Cursor cursor = group.raw_cursor();
  const Position end = segment.sealed_end();
  Ledger ledger(group, segment, cursor);
  // Entries that are still unread may become pending before the segment retires.
  if (ledger.table().size() == 0 || (cursor.next >= end && !ledger.next_pending(0, end)))
    return false;

  // This stands for step 1 of a change to all its states: see change_marks.hpp. SYNC(change).
  ledger.table().footer().retiring.store(1, seq_cst);
  for (Position chunk = chunk_start(segment.first()); chunk < end;
       chunk += format::positions_per_chunk) {
    note_change(group, chunk);
  }
  return true;
}

// After this peer has retired the pinned segment: counts its pending entries as dropped.
void count_drop(const View& group, const log::Segment& segment) {
  std::uint64_t pending = 0;
  Ledger(group, segment, group.raw_cursor())
      .for_each_run(0, segment.sealed_end(),
                    [&](const Pending& /*first*/, std::uint32_t run) { pending += run; });
  if (pending == 0) return;
  add_to(group, &format::GroupCounters::dropped, pending);
  add_to(group, &format::GroupCounters::drops_to_report, pending);
}

std::string explain_hold(const View& group, const log::Segment& segment) {
  const std::string title = "group " + os::quote(group.name());
  const std::uint64_t unread = log::length_from(group.log(), group.raw_cursor().next);
  if (const auto found = first_pending(group, segment)) {
    const auto name = consumer_name(group, found->delivery.owner);
    return (name ? "consumer " + os::quote(*name) + " of " : "") + title +
           " has not acknowledged " + to_string(segment.record_at(found->index).id) +
           ", and the group has " + std::to_string(unread) +
           " entries still to read; acknowledge or claim what is pending";
  }
  return title + " has " + std::to_string(unread) +
         " entries still to read; run its consumers, destroy it";
}

class Groups final : public log::Retention {
 public:
  [[nodiscard]] bool is_consumed(const log::Segment& segment) const override {
    bool has_group = false;
    const bool is_held = any_group(segment.log(), [&](const View& group) {
      if (!has_consumed(group, segment)) return true;
      has_group = true;
      return false;
    });
    return has_group && !is_held;
  }

  [[nodiscard]] bool has_pending(const log::Segment& segment) const override {
    return any_group(segment.log(),
                     [&](const View& group) { return first_pending(group, segment).has_value(); });
  }

  [[nodiscard]] bool holds_at_most(const log::Segment& segment, std::uint32_t count,
                                   std::uint32_t most) const override {
    bool has_group = false;
    std::uint32_t held = 0;
    const bool holds_more = any_group(segment.log(), [&](const View& group) {
      has_group = true;
      const Cursor cursor = group.raw_cursor();
      if (cursor.next < segment.first() + count) return true;
      Ledger ledger(group, segment, cursor);
      auto found = ledger.next_pending(0);
      while (found && ++held <= most) found = ledger.next_pending(found->index + 1);
      return found.has_value();
    });
    return has_group && !holds_more;
  }

  [[nodiscard]] std::string explain(const log::Segment& segment) const override {
    std::string text = "it has no consumer group, so nothing counts as consumed; create one";
    any_group(segment.log(), [&](const View& group) {
      const bool holds = !has_consumed(group, segment);
      text =
          holds ? explain_hold(group, segment) : "its groups have only just caught up; try again";
      return holds;
    });
    return text;
  }

  void recover(Log& log, log::RecoveryCause cause) const override { recover_groups(log, cause); }

  // Recovery would rewind to a delivery that has no stamps, and so undo the acks after it.
  void before_sync(Log& log) const override {
    for_each_group(log, [](const View& group) { stamp_last_delivery(group, group.cursor()); });
  }

  [[nodiscard]] bool before_retiring(const log::Segment& segment) const override {
    dedup::apply_tokens_before_retiring(segment);
    bool may_drop = false;
    for_each_group(segment.log(), [&](const View& group) {
      save_last_id_in(group, segment);
      may_drop |= announce_drop(group, segment);
    });
    return may_drop;
  }

  void after_dropping(const log::Segment& segment) const override {
    for_each_group(segment.log(), [&](const View& group) { count_drop(group, segment); });
  }
};

}  // namespace

const log::Retention& group_retention() noexcept {
  static constexpr Groups groups;
  return groups;
}

}  // namespace shmq::group
