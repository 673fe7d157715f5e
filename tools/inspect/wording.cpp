#include "inspect/wording.hpp"

#include <algorithm>
#include <array>
#include <set>

#include "commands/deadlines.hpp"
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
  if (oldest.retry_at && oldest.deliveries == 0) {
    return "group " + in_quotes(group.name) + ", in which " + entry +
           " waits for its time. Nothing needs doing.";
  }
  if (oldest.retry_at) {
    return "group " + in_quotes(group.name) + ", in which " + entry + " has failed " +
           counted(oldest.deliveries, "time", "times") +
           " and waits for a retry. Keep a worker running, or XACK it.";
  }
  if (owner == group.consumers.end()) {
    return "group " + in_quotes(group.name) + ", in which " + entry +
           " has been released and awaits a claim. Start a worker, or XACK it.";
  }
  const bool is_dead = owner->state == ConsumerView::State::dead;
  const std::string process = owner->process == 0 ? "no process"
                                                  : "process " + std::to_string(owner->process) +
                                                        ", " + std::string(word_for(owner->state));
  return "consumer " + in_quotes(owner->name) + " (" + process + ") of group " +
         in_quotes(group.name) + ", which has had " + entry + " for " +
         age_text(age_of(oldest.delivered)) + " without acknowledging it. " +
         (is_dead ? "Start a worker, which takes over its entries, or XACK them."
                  : "If it is stuck, start a worker with a lease, or XACK its entries.");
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

std::string explain_pins(const KeyView& key) {
  const Pinner& largest = key.pinners.front();
  const std::size_t others = key.pinners.size() - 1;
  return "Process " + std::to_string(largest.process) + " has " +
         counted(largest.pins, "batch or reservation, which pins ",
                 "batches and reservations, which pin ") +
         size_text(largest.bytes) + " beyond the key's entries" +
         (others == 0 ? "."
                      : "; with " + counted(others, "other process", "other processes") +
                            " that makes " + size_text(key.pinned_bytes) + '.');
}

Explanation explain_shortage(const KeyView& key, const Shortage& shortage) {
  const std::string largest = shortage.largest_key ? "key " + in_quotes(*shortage.largest_key)
                                                   : "file " + in_quotes(shortage.largest_file);
  return {"It has no space: its next segment needs " + size_text(key.next_segment_bytes) +
              ", and the file system has " + size_text(shortage.free_bytes) +
              " free. The store takes " + size_text(shortage.store_bytes) + ", of which the " +
              largest + " has the most, " + size_text(shortage.largest_bytes) +
              ". Other files take " + size_text(shortage.other_bytes) + '.',
          shortage.other_bytes > shortage.store_bytes
              ? "Remove some of the other files, or enlarge the file system."
              : "Consume or delete what the " + largest + " holds, or enlarge the file system."};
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

std::string_view word_for(Refusal refusal) {
  return pick(refusal, std::array{"none", "full", "pinned", "no_space"});
}

std::string word_for(const SyncPolicy& policy) {
  if (policy.mode == SyncPolicy::Mode::interval)
    return std::to_string(policy.interval.count()) + "ms";
  return policy.mode == SyncPolicy::Mode::never ? "never" : "always";
}

std::string_view state_of(const KeyView& key) {
  if (key.condition == KeyView::Condition::awaits_recovery) return "unrecovered";
  if (key.condition == KeyView::Condition::unreadable) return "unreadable";
  if (key.refusal == Refusal::full && !key.blocked_writers.empty()) return "blocked";
  if (key.refusal != Refusal::none) return word_for(key.refusal);
  const auto is_overrun = [](const GroupView& group) { return group.overrun != 0; };
  return std::ranges::any_of(key.groups, is_overrun) ? "overrun" : "ok";
}

std::string mode_text(unsigned mode) {
  return std::to_string(mode >> 6 & 7) + std::to_string(mode >> 3 & 7) + std::to_string(mode & 7);
}

std::chrono::milliseconds age_of(Time time) {
  const Time now = commands::time_now();
  return now - std::min(now, time);
}

std::chrono::milliseconds age_of(Id id) {
  return age_of(Time(std::chrono::milliseconds(std::min<std::uint64_t>(id.ms, INT64_MAX))));
}

unsigned fill_percent(const KeyView& key) {
  if (key.refusal == Refusal::full) return 100;
  const std::uint64_t limit = key.capacity + key.stranded_allowance;
  return limit == 0
             ? 0
             : static_cast<unsigned>(std::min<std::uint64_t>(100, key.held_bytes * 100 / limit));
}

std::uint64_t count_dead_holders(const GroupView& group) {
  return static_cast<std::uint64_t>(
      std::ranges::count_if(group.consumers, [](const ConsumerView& consumer) {
        return consumer.state == ConsumerView::State::dead && consumer.pending != 0;
      }));
}

Explanation explain_refusal(const KeyView& key) {
  if (key.shortage) return explain_shortage(key, *key.shortage);
  if (key.refusal == Refusal::pinned) {
    return {"It is pinned, so adds fail." + (key.pinners.empty() ? "" : ' ' + explain_pins(key)),
            "Make the process destroy the batches and reservations that it has finished with, or "
            "end it."};
  }
  const std::set blocked(key.blocked_writers.begin(), key.blocked_writers.end());
  return {blocked.empty() ? "It is full."
                          : "It is full, and " + processes_text(blocked) +
                                (blocked.size() == 1 ? " is" : " are") + " blocked on it.",
          explain_hold(key)};
}

std::string explain_losses(const GroupView& group) {
  std::string text;
  const auto add = [&](const char* before, std::uint64_t count, const char* after) {
    if (count == 0) return;
    text += (text.empty() ? "" : ", ") + (before + counted(count, "entry", "entries")) + after;
  };
  add("missed ", group.missed + group.overrun, "");
  add("had ", group.dropped, " dropped while pending");
  add("dead-lettered ", group.dead_lettered, "");
  return text;
}

std::string explain_room(const KeyView& key) {
  std::string text;
  if (key.refusal != Refusal::none) {
    const Explanation explanation = explain_refusal(key);
    text = explanation.problem + ' ' + explanation.remedy;
  }
  if (key.refusal == Refusal::pinned) return text;
  if (key.refusal == Refusal::none) text = explain_hold(key);
  return key.pinners.empty() ? text : text + ' ' + explain_pins(key);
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
  const std::uint64_t limit = key.capacity + key.stranded_allowance;
  const std::uint64_t total = std::max(limit, key.used_bytes) + key.pinned_bytes;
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
        .append("  ");
  }
  const std::uint64_t limit = key.capacity + key.stranded_allowance;
  return legend + ". free " + size_text(limit - std::min(limit, key.used_bytes));
}

}  // namespace shmq::inspect
