#include "inspect/wording.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "commands/entries.hpp"
#include "inspect/text.hpp"

namespace shmq::inspect {
namespace {

using SegmentState = SegmentView::State;

constexpr std::string_view segment_marks = "#+=!.";

template <class Enum, std::size_t Size>
std::string_view pick(Enum value, const std::array<const char*, Size>& words) {
  return words.at(static_cast<std::size_t>(value));
}

std::string processes_text(const std::set<ProcessId>& processes) {
  constexpr std::size_t most = 4;
  std::string text = processes.size() == 1 ? "process" : "processes";
  std::size_t count = 0;
  for (const ProcessId process : processes) {
    if (++count > most) return text + " and more";
    text.append(count == 1 ? " " : ", ").append(std::to_string(process));
  }
  return text;
}

std::string explain_pending(const GroupView& group) {
  const GroupView::Pending& oldest = *group.oldest_pending;
  const std::string entry = to_string(oldest.id);
  const auto owner = std::ranges::find(group.consumers, oldest.consumer, &ConsumerView::name);
  if (owner == group.consumers.end()) {
    return "group " + in_quotes(group.name) + ", in which " + entry +
           " has been released and awaits a claim. Run a worker, or XAUTOCLAIM it.";
  }
  const bool is_dead = owner->state == ConsumerView::State::dead;
  const std::string process = owner->process == 0 ? "no process"
                                                  : "process " + std::to_string(owner->process) +
                                                        ", " + std::string(word_for(owner->state));
  return "consumer " + in_quotes(owner->name) + " (" + process + ") of group " +
         in_quotes(group.name) + ", which has had " + entry + " for " +
         age_text(age_of(oldest.delivered)) + " without acknowledging it. " +
         (is_dead ? "Restart it, or XAUTOCLAIM its entries."
                  : "If it is stuck, XAUTOCLAIM its entries.");
}

std::string explain_unread(const GroupView& group) {
  const auto living = std::ranges::count_if(group.consumers, [](const ConsumerView& consumer) {
    return consumer.state == ConsumerView::State::alive ||
           consumer.state == ConsumerView::State::asleep;
  });
  return "group " + in_quotes(group.name) + ", which has " +
         counted(group.lag, "entry", "entries") + " still to read and " +
         (living == 0 ? "no living consumer. Start one, or destroy the group."
                      : counted(static_cast<std::uint64_t>(living), "living consumer.",
                                "living consumers."));
}

// An old pending entry holds one segment, and a slow group may hold far more.
std::string explain_rest(const KeyView& key) {
  const auto slowest = std::ranges::max_element(key.groups, {}, &GroupView::lag);
  const auto unread = std::ranges::count(key.segments, SegmentState::live, &SegmentView::state);
  return unread < 2 ? "" : " More is held by " + explain_unread(*slowest);
}

std::string explain_hold(const KeyView& key) {
  const std::string held = "The room is held by ";
  switch (key.hold.cause) {
    case Hold::Cause::policy:
      return held + "the policy keep_all: only a trim frees any.";
    case Hold::Cause::no_group:
      return held +
             "its entries: with no group, none counts as consumed. To free any, create a group, "
             "trim it, or choose the policy drop_oldest.";
    case Hold::Cause::unread:
      return held + explain_unread(key.groups.at(key.hold.group));
    case Hold::Cause::pending:
      return held + explain_pending(key.groups.at(key.hold.group)) + explain_rest(key);
    case Hold::Cause::elements:
      return held + counted(key.length, "element that has", "elements that have") +
             " not been popped.";
    case Hold::Cause::nothing:
      break;
  }
  return key.policy == Policy::drop_oldest
             ? "Nothing holds the room: the policy drop_oldest overwrites the oldest entries."
             : "Nothing holds the room.";
}

}  // namespace

std::string_view word_for(KeyType type) {
  return pick(type, std::array{"unknown", "string", "stream", "list"});
}

std::string_view word_for(Policy policy) {
  return pick(policy, std::array{"recycle_consumed", "drop_oldest", "keep_all"});
}

std::string_view word_for(ConsumerView::State state) {
  return pick(state, std::array{"unused", "alive", "asleep", "dead"});
}

std::string_view word_for(SegmentState state) {
  return pick(state, std::array{"live", "pending", "consumed", "pinned", "free"});
}

std::string word_for(const SyncPolicy& policy) {
  if (policy.mode == SyncPolicy::Mode::interval)
    return std::to_string(policy.interval.count()) + "ms";
  return policy.mode == SyncPolicy::Mode::never ? "never" : "always";
}

std::string_view state_of(const KeyView& key) {
  if (key.condition == KeyView::Condition::awaits_recovery) return "unrecovered";
  if (key.condition == KeyView::Condition::unreadable) return "unreadable";
  if (!key.blocked_writers.empty()) return "blocked";
  return key.is_full ? "full" : "ok";
}

std::string mode_text(unsigned mode) {
  return std::to_string(mode >> 6 & 7) + std::to_string(mode >> 3 & 7) + std::to_string(mode & 7);
}

std::chrono::milliseconds age_of(Time time) {
  const Time now = commands::time_now();
  return now - std::min(now, time);
}

unsigned fill_percent(const KeyView& key) {
  if (key.is_full) return 100;
  return key.capacity == 0 ? 0
                           : static_cast<unsigned>(
                                 std::min<std::uint64_t>(100, key.held_bytes * 100 / key.capacity));
}

std::uint64_t count_dead_holders(const GroupView& group) {
  return static_cast<std::uint64_t>(
      std::ranges::count_if(group.consumers, [](const ConsumerView& consumer) {
        return consumer.state == ConsumerView::State::dead && consumer.pending != 0;
      }));
}

std::string explain_room(const KeyView& key) {
  std::string text;
  if (key.is_full) {
    const std::set blocked(key.blocked_writers.begin(), key.blocked_writers.end());
    text = blocked.empty() ? "It is full. "
                           : "It is full, and " + processes_text(blocked) +
                                 (blocked.size() == 1 ? " is" : " are") + " blocked on it. ";
  }
  text += explain_hold(key);
  std::uint64_t pinned = 0;
  std::set<ProcessId> pinners;
  for (const SegmentView& segment : key.segments) {
    if (segment.state != SegmentState::pinned) continue;
    pinned += segment.bytes;
    pinners.insert(segment.pinned_by.begin(), segment.pinned_by.end());
  }
  if (pinned == 0) return text;
  return text + " Batches or reservations of " + processes_text(pinners) + " pin " +
         size_text(pinned) + " beyond the capacity.";
}

std::string explain_condition(const KeyView& key) {
  if (key.condition == KeyView::Condition::awaits_recovery) {
    return "It awaits recovery after a reboot, which the next process to open it sees to.";
  }
  return "The file " + in_quotes(key.file) + " cannot be read: " + printable(key.fault) +
         ". Run shmq doctor.";
}

// Where one character stands for several segments, it shows the one that matters most.
std::string ring_picture(const KeyView& key, std::size_t width) {
  constexpr std::string_view by_weight = ".=#+!";
  std::uint64_t total = std::max(key.capacity, key.used_bytes);
  for (const SegmentView& segment : key.segments)
    total += segment.state == SegmentState::pinned ? segment.bytes : 0;
  const std::size_t cells = std::max<std::size_t>(width, 3) - 2;
  std::string picture(cells, '.');
  std::uint64_t offset = 0;
  for (const SegmentView& segment : key.segments) {
    if (segment.state == SegmentState::free) continue;
    const char mark = segment_marks[static_cast<std::size_t>(segment.state)];
    const std::uint64_t last = std::min(cells - 1, (offset + segment.bytes - 1) * cells / total);
    for (std::uint64_t cell = offset * cells / total; cell <= last; ++cell) {
      if (by_weight.find(mark) > by_weight.find(picture[cell])) picture[cell] = mark;
    }
    offset += segment.bytes;
  }
  return '[' + picture + ']';
}

std::string ring_legend(const KeyView& key) {
  std::string legend;
  for (const SegmentState state :
       {SegmentState::consumed, SegmentState::pending, SegmentState::live, SegmentState::pinned}) {
    legend.append(1, segment_marks[static_cast<std::size_t>(state)])
        .append(" ")
        .append(word_for(state));
    legend.append(" ")
        .append(std::to_string(std::ranges::count(key.segments, state, &SegmentView::state)))
        .append("   ");
  }
  return legend + ". free " + size_text(key.capacity - std::min(key.capacity, key.used_bytes));
}

}  // namespace shmq::inspect
