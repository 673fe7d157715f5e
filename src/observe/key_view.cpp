#include "observe/key_view.hpp"

#include "log/catalogue.hpp"
#include "log/settings.hpp"
#include "observe/groups.hpp"
#include "os/failure.hpp"

namespace shmq::observe {
namespace {

using format::StreamFront;
using SegmentState = SegmentView::State;

struct Sleeper {
  PeerId peer = 0;
  std::uint64_t audience = 0;
};

std::vector<Sleeper> find_sleepers(const Site& site, const LogFile& log, std::uint64_t offset) {
  using format::WaitList;
  const Copy<WaitList, offsetof(WaitList, waiters)> list(log.file(), offset);
  std::vector<Sleeper> sleepers;
  if ((peek(list->state) & format::someone_waits) == 0) return sleepers;
  for (const std::uint64_t word :
       copy_array<std::uint64_t>(log.file(), offset + offsetof(WaitList, waiters),
                                 checked_limit(peek(list->limit), limits::sleepers_per_store))) {
    const auto peer = word == 0 ? std::nullopt : site.sleeper(word);
    if (peer) sleepers.push_back({*peer, format::WaiterAudience::get(word)});
  }
  return sleepers;
}

std::vector<ProcessId> processes_of(const std::vector<Sleeper>& sleepers) {
  std::vector<ProcessId> processes;
  processes.reserve(sleepers.size());
  for (const Sleeper& sleeper : sleepers) processes.push_back(process_of(sleeper.peer));
  std::ranges::sort(processes);
  return processes;
}

// One look at one log. Groups are read before the ring, so that it covers their cursors.
class Portrait {
 public:
  Portrait(Site& site, LogFile& log, Detail detail, KeyView view)
      : site_(site), log_(log), detail_(detail), view_(std::move(view)) {
    for (std::uint32_t index = 0; detail != Detail::sizes && index < limits::groups_per_stream;
         ++index) {
      if (auto group = read_group(log, index)) groups_.push_back(std::move(*group));
    }
    std::ranges::sort(groups_, {}, &GroupImage::name);
    if (log.is_list())
      list_state_ = copy_value<format::Pair>(log.file(), offsetof(format::StreamHeader, list));
    ring_ = log.read_ring();
  }

  std::optional<KeyView> draw() {
    if (ring_.is_destroyed || log_.is_void()) return std::nullopt;
    add_sizes();
    if (detail_ == Detail::sizes) return exists() ? std::optional(std::move(view_)) : std::nullopt;
    sleepers_ = find_sleepers(site_, log_, offsetof(StreamFront, for_entries));
    view_.sleeping_readers = processes_of(sleepers_);
    view_.blocked_writers =
        processes_of(find_sleepers(site_, log_, offsetof(StreamFront, for_room)));
    if (!exists() && sleepers_.empty()) return std::nullopt;
    states_.assign(ring_.segments.size(),
                   groups_.empty() ? SegmentState::live : SegmentState::consumed);
    if (!log_.is_list()) add_ids();
    for (const GroupImage& group : groups_) add_group(group);
    judge_segments();
    if (detail_ == Detail::segments) add_segments();
    return std::move(view_);
  }

 private:
  [[nodiscard]] bool exists() const { return !log_.is_list() || view_.length != 0; }

  void add_sizes() {
    view_.capacity = log_.capacity();
    view_.policy = log_.policy();
    view_.added = ring_.end();
    if (const std::uint64_t deadline = peek(log_.header().deadline))
      view_.deadline = time_at(deadline);
    for (const Span& segment : ring_.segments) view_.used_bytes += segment.room;
    if (!log_.is_list()) {
      view_.length = log_.count_from(ring_, 0);
      return;
    }
    if (format::ListPhaseBits::get(list_state_.low) ==
        static_cast<std::uint8_t>(format::ListPhase::unknown)) {
      for (const Span& segment : ring_.segments) view_.length += count_elements(log_, segment);
    } else if (list_state_.high > ring_.end()) {
      throw Damage{"more has left it than was pushed"};
    } else {
      view_.length = ring_.end() - list_state_.high;
    }
    view_.popped = view_.added - view_.length;
  }

  void add_ids() {
    view_.last_id = ring_.segments.back().last_id;
    for (const Span& segment : ring_.segments) {
      if (log_.count_from(segment, ring_.head) == 0) continue;
      const Deleted deleted(log_.file(), segment);
      auto index = static_cast<std::uint32_t>(std::max(ring_.head, segment.first) - segment.first);
      while (deleted[index]) ++index;
      view_.first_id = log_.id_at(ring_, segment.first + index);
      if (view_.first_id) return;
    }
  }

  void add_group(const GroupImage& image) {
    const format::Cursor& cursor = image.cursor;
    GroupView& group = view_.groups.emplace_back();
    group.name = image.name;
    group.position = cursor.next;
    group.lag = log_.count_from(ring_, cursor.next);
    const auto granted = cursor.granted == 0 ? std::nullopt : log_.id_at(ring_, cursor.next - 1);
    group.last_delivered_id = std::max(image.delivered, granted.value_or(Id{}));

    std::map<Owner, std::uint64_t> shares;
    Position& floor = site_.floors[{log_.header().identity.file, image.index, cursor.epoch}];
    floor = scan_pending(
        log_, ring_, image, floor, Hints::trust, [&](std::span<const PendingCell> cells) {
          group.pending += cells.size();
          for (const PendingCell& found : cells) ++shares[found.cell.owner];
          const PendingCell& first = cells.front();
          states_[static_cast<std::size_t>(ring_.find(first.position) - ring_.segments.data())] =
              SegmentState::pending;
          const auto id = group.oldest_pending ? std::nullopt : log_.id_at(ring_, first.position);
          if (!id) return;
          const auto owner = image.consumers.find(first.cell.owner);
          group.oldest_pending = {*id, std::nullopt, time_at(first.cell.delivered_ms),
                                  first.cell.deliveries};
          if (owner != image.consumers.end()) group.oldest_pending->consumer = owner->second.name;
          if (first.position < cursor.next) note_hold(first.position, Hold::Cause::pending);
        });
    if (group.lag != 0) note_hold(cursor.next, Hold::Cause::unread);
    slowest_ = std::min(slowest_, cursor.next);
    add_consumers(image, shares, group);
  }

  void note_hold(Position position, Hold::Cause cause) {
    if (position >= held_from_) return;
    held_from_ = position;
    view_.hold = {cause, view_.groups.size() - 1};
  }

  // A wait list names processes, not consumers. Where a process has more consumers than sleepers,
  // those with nothing pending are taken for the ones asleep.
  void add_consumers(const GroupImage& image, std::map<Owner, std::uint64_t>& shares,
                     GroupView& group) {
    using State = ConsumerView::State;
    std::vector<Owner> owners;
    owners.reserve(image.consumers.size());
    for (const auto& consumer : image.consumers) owners.push_back(consumer.first);
    std::ranges::sort(owners, {}, [&](Owner owner) { return shares[owner]; });
    for (const Owner owner : owners) {
      const ConsumerImage& consumer = image.consumers.at(owner);
      const auto sleeper = std::ranges::find_if(sleepers_, [&](const Sleeper& one) {
        return one.peer == consumer.holder && one.audience == image.index + 1;
      });
      State state = State::unused;
      if (sleeper != sleepers_.end()) {
        sleepers_.erase(sleeper);
        state = State::asleep;
      } else if (consumer.holder != 0) {
        state = site_.is_alive(consumer.holder) ? State::alive : State::dead;
      }
      group.consumers.push_back({consumer.name, state, process_of(consumer.holder), shares[owner],
                                 time_at(consumer.seen_ms)});
    }
    std::ranges::sort(group.consumers, {}, &ConsumerView::name);
  }

  // The hints say cheaply where a queue's elements begin; only the cells know about the rest.
  [[nodiscard]] std::uint64_t entries_in(const Span& segment) const {
    if (!log_.is_list()) return log_.count_from(segment, ring_.head);
    if (detail_ == Detail::segments) return count_elements(log_, segment);
    return view_.length == 0 ? 0 : segment.count;
  }

  // By the rules of log/recycler.cpp.
  void judge_segments() {
    bool can_recycle = false;
    for (std::size_t index = 0; index < states_.size(); ++index) {
      const Span& segment = ring_.segments[index];
      const bool is_empty = entries_in(segment) == 0;
      SegmentState& state = states_[index];
      if (is_empty && state == SegmentState::live) state = SegmentState::consumed;
      if (!is_empty && slowest_ < segment.end()) state = SegmentState::live;
      const bool may_go = is_empty || (!log_.is_list() && view_.policy == Policy::drop_oldest) ||
                          (view_.policy != Policy::keep_all && state == SegmentState::consumed);
      if (!may_go) view_.held_bytes += segment.room;
      can_recycle = can_recycle || (may_go && index + 1 < states_.size());
    }
    const Span& tail = ring_.segments.back();
    const std::uint32_t usual = (tail.room - ring_.tail_free) / std::max(tail.count, 1U);
    const std::uint32_t next = log::plan_segment_bytes(
        view_.capacity, log::full_segment_bytes(view_.capacity), view_.used_bytes, usual);
    view_.is_full = !view_.blocked_writers.empty() ||
                    (!can_recycle && states_.size() > 1 && ring_.tail_free < usual &&
                     view_.used_bytes + next > view_.capacity);

    if (view_.held_bytes == 0) {
      view_.hold = {};
    } else if (log_.is_list()) {
      view_.hold = {Hold::Cause::elements};
    } else if (view_.policy == Policy::keep_all) {
      view_.hold = {Hold::Cause::policy};
    } else if (groups_.empty()) {
      view_.hold = {Hold::Cause::no_group};
    }
  }

  void add_segments() {
    std::vector<format::Seat> seats = copy_array<format::Seat>(
        log_.file(), offsetof(StreamFront, seats),
        checked_limit(peek(log_.header().seat_limit), limits::pins_per_stream));
    std::vector<const format::Seat*> taken;
    for (const format::Seat& seat : seats) {
      if (site_.is_alive(peek(seat.owner))) taken.push_back(&seat);
    }
    const auto pinners = [&](format::Sequence sequence) {
      std::vector<ProcessId> found;
      for (const format::Seat* seat : taken) {
        const format::Sequence anchor = peek(seat->anchor);
        const ProcessId process = process_of(peek(seat->owner));
        if (sequence >= (peek(seat->lowest) != 0 ? peek(seat->lowest) : anchor) &&
            sequence <= std::max(anchor, peek(seat->highest)) &&
            std::ranges::count(found, process) == 0) {
          found.push_back(process);
        }
      }
      return found;
    };
    for (std::size_t index = 0; index < states_.size(); ++index) {
      const Span& segment = ring_.segments[index];
      view_.segments.push_back(
          {states_[index], segment.room, entries_in(segment), pinners(segment.ref.sequence)});
    }
    for (std::uint32_t index = 0; index < ring_.slots.size(); ++index) {
      const format::Slot& slot = ring_.slots[index];
      const format::Pair word = peek(slot.word);
      const format::SlotState state = format::slot_state(word.low);
      if (state == format::SlotState::live || peek(slot.room) == 0 ||
          index == ring_.segments.back().ref.slot)
        continue;
      SegmentView spare{SegmentState::free, peek(slot.room), 0, {}};
      if (state == format::SlotState::idle) {
        spare.pinned_by = pinners(format::SlotSequenceBits::get(word.low));
      } else if (site_.is_alive(word.high)) {
        spare.pinned_by = {process_of(word.high)};
      }
      if (!spare.pinned_by.empty()) spare.state = SegmentState::pinned;
      view_.segments.push_back(std::move(spare));
    }
    std::ranges::stable_sort(std::span(view_.segments).subspan(states_.size()), {},
                             &SegmentView::state);
  }

  Site& site_;
  LogFile& log_;
  Detail detail_;
  KeyView view_;
  std::vector<GroupImage> groups_;
  format::Pair list_state_;
  Ring ring_;
  std::vector<Sleeper> sleepers_;
  std::vector<SegmentState> states_;
  Position slowest_ = UINT64_MAX;
  Position held_from_ = UINT64_MAX;
};

}  // namespace

std::uint64_t count_elements(const LogFile& log, const Span& segment) {
  const auto count = [&] {
    const auto cells = Cells(log.file(), segment, format::list_column).read(0, segment.count);
    return static_cast<std::uint64_t>(std::ranges::count(cells, 0U, &format::Pair::low));
  };
  return log.within(segment, count).value_or(0);
}

void check_store(const Site& site, const format::Identity& identity) {
  if (site.store_error()) throw Error(*site.store_error());
  if (!site.owns(identity)) {
    os::fail(Errc::foreign_file,
             "it was made in another store, or the file \"store\" has been replaced");
  }
}

void check_name(const LogFile& log, const std::string& file_name) {
  if (log::file_name_for(log.header().identity.kind, log.name()) != file_name) {
    os::fail(Errc::foreign_file,
             "it holds the key " + os::quote(log.name()) + ", so it has been renamed or copied");
  }
}

bool try_to_read(KeyView& view, const std::function<void()>& read) {
  try {
    persistently(read);
    return view.condition == KeyView::Condition::sound;
  } catch (const Damage& damage) {
    view.fault = damage.fault;
  } catch (const Error& error) {
    view.fault = error.what();
  }
  view.condition = KeyView::Condition::unreadable;
  return false;
}

std::optional<KeyView> describe_log(Site& site, const std::string& file_name, Detail detail) {
  KeyView bare;
  bare.name = bare.file = file_name;
  std::optional<KeyView> view;
  const bool is_sound = try_to_read(bare, [&] {
    auto file = site.folder().open(file_name);
    if (!file) return;
    bare.memory_bytes = file->status().memory;
    LogFile log(std::move(*file), FileKind::stream);
    bare.type = log.is_list() ? KeyType::list : KeyType::stream;
    if (log.is_alias(site.folder(), file_name)) return;
    check_name(log, file_name);
    bare.name = log.name();
    check_store(site, log.header().identity);
    if (log.is_void()) return;
    if (site.awaits_recovery(log.header())) {
      bare.condition = KeyView::Condition::awaits_recovery;
    } else {
      view = Portrait(site, log, detail, bare).draw();
    }
  });
  if (!is_sound) view = std::move(bare);
  return view;
}

}  // namespace shmq::observe
