#include "observe/room.hpp"

#include "format/sizing.hpp"
#include "os/file_system.hpp"

namespace shmq::observe {
namespace {

// The size of the next write: that of the last if it is still without a segment, or else the
// average entry of the newest segment that has any.
std::uint32_t next_write_bytes(const LogFile& log, const Ring& ring) {
  const std::uint64_t demand = peek(log.header().demand);
  if (demand != 0 &&
      format::DemandPosition::get(demand) == (ring.end() & format::DemandPosition::max)) {
    return std::min(format::DemandBytes::get32(demand), format::max_segment_bytes);
  }
  constexpr auto overhead =
      static_cast<std::uint32_t>(format::bytes_needed({0, format::first_link}));
  for (std::size_t left = ring.segments.size(); left != 0; --left) {
    const Span& segment = ring.segments[left - 1];
    if (segment.count == 0) continue;
    const std::uint32_t unused = left == ring.segments.size() ? ring.tail_free : 0;
    return (format::bitmap_offset(segment.allocated) - overhead - unused) / segment.count;
  }
  return 0;
}

// Which living processes pin which of a log's segments. log/pin.hpp has the protocol.
class Pins {
 public:
  Pins(const ObservedStore& observed, const LogFile& log) {
    std::map<PeerId, bool> is_alive;
    for (const format::HazardSlot& hazard : copy_array<format::HazardSlot>(
             log.file(), offsetof(format::StreamFront, hazards),
             checked_limit(peek(log.header().hazard_limit), limits::pins_per_stream))) {
      const PeerId owner = peek(hazard.owner);
      if (owner == 0 || (peek(hazard.anchor) & format::pin_is_idle) != 0) continue;
      const auto [known, is_new] = is_alive.try_emplace(owner);
      if (is_new) known->second = observed.is_alive(owner);
      if (!known->second) continue;
      const Sequence anchor = peek(hazard.anchor);
      const Sequence lowest = peek(hazard.lowest);
      ranges_[process_of(owner)].push_back(
          {lowest != 0 ? lowest : anchor, std::max(anchor, peek(hazard.highest))});
      ++total_;
    }
    for (auto& [process, ranges] : ranges_) {
      std::ranges::sort(ranges, {}, &Range::lowest);
      Sequence highest = 0;
      for (Range& range : ranges) range.highest = highest = std::max(highest, range.highest);
    }
  }

  // The processes that pin the segment with this sequence, in order.
  [[nodiscard]] std::vector<ProcessId> of(Sequence sequence) const {
    std::vector<ProcessId> found;
    if (sequence == 0) return found;  // The slot has held no segment since it was last acquired.
    for (const auto& [process, ranges] : ranges_) {
      const auto above = std::ranges::upper_bound(ranges, sequence, {}, &Range::lowest);
      if (above != ranges.begin() && std::prev(above)->highest >= sequence)
        found.push_back(process);
    }
    return found;
  }
  // Each process has one range for each of its batches, reservations and calls under way.
  [[nodiscard]] const auto& ranges() const noexcept { return ranges_; }
  // Whether no further pin can be taken, so that every read and add fails.
  [[nodiscard]] bool are_exhausted() const noexcept { return total_ == limits::pins_per_stream; }

 private:
  struct Range {
    Sequence lowest = 0;
    Sequence highest = 0;  // Of this range and all that sort before it.
  };

  std::map<ProcessId, std::vector<Range>> ranges_;
  std::size_t total_ = 0;
};

class RoomSurvey {
 public:
  RoomSurvey(const ObservedStore& observed, const LogFile& log, const Ring& ring, KeyView& view)
      : observed_(observed), log_(log), ring_(ring), pins_(observed, log), view_(view) {}

  void run(std::span<const Contents> contents, Detail detail) {
    for (std::size_t index = 0; index < contents.size(); ++index)
      add_live(ring_.segments[index], contents[index]);
    for (std::uint32_t index = 0; index < ring_.slots.size(); ++index) add_spare(index);
    std::ranges::stable_sort(std::span(segments_).subspan(contents.size()), {},
                             &SegmentView::state);
    // Sealing the tail takes a new segment, which must come from somewhere.
    if (observed_.free_bytes() + view_.reclaimable_bytes >= format::least_worth_sealing)
      view_.reclaimable_bytes += consumed_tail_bytes_;
    view_.stranded_allowance = format::stranded_allowance(view_.capacity, usage_);
    add_pinners();
    view_.refusal = pins_.are_exhausted() ? Refusal::pinned : forecast();
    if (view_.refusal == Refusal::none && !view_.blocked_writers.empty())
      view_.refusal = Refusal::full;
    view_.is_full = view_.refusal != Refusal::none;
    if (detail == Detail::segments) view_.segments = std::move(segments_);
  }

 private:
  using State = SegmentView::State;

  // A sealed segment that the policy lets a writer retire.
  struct Candidate {
    std::uint32_t allocated = 0;
    bool is_pinned = false;
    bool is_spent = false;  // It has no entry and nothing pending, so it retires in any case.
  };

  void add_live(const Span& segment, const Contents& contents) {
    const bool is_tail = &segment == &ring_.segments.back();
    const bool is_empty = contents.entries == 0;
    State state = contents.pending != 0 ? State::pending : State::consumed;
    if (!is_empty && !contents.is_read) state = State::live;
    const bool keeps_all = view_.policy == Policy::keep_all;
    const auto may_retire = [&](format::Reason reason) {
      return format::may_retire(
          reason, view_.policy, !is_empty, [&] { return contents.pending != 0; },
          [&] { return state == State::consumed; });
    };
    const bool is_history = may_retire(format::Reason::no_space);
    const bool may_go = may_retire(format::Reason::capacity);
    segments_.push_back(
        {state, segment.allocated, contents.entries, pins_.of(segment.ref.sequence)});
    const bool is_pinned = !segments_.back().pinned_by.empty();

    usage_.live_bytes += segment.allocated;
    ++usage_.segments;
    if (!is_empty || is_tail) usage_.kept_bytes += segment.allocated;
    if (!may_go) view_.held_bytes += segment.allocated;
    if (is_tail) {
      if (is_history && !is_pinned && segment.allocated >= format::least_worth_sealing)
        consumed_tail_bytes_ = segment.allocated - format::least_worth_sealing / 2;
      return;
    }
    if (may_go) {
      candidates_.push_back({segment.allocated, is_pinned, may_retire(format::Reason::tidying)});
      if (!is_pinned)
        (is_history ? view_.reclaimable_bytes : droppable_bytes_) += segment.allocated;
      return;
    }
    // The slot's stranded flag is only a hint, which a writer checks before it gives up.
    const std::uint64_t survivors = contents.is_read && !keeps_all
                                        ? std::min(contents.entries, contents.pending)
                                        : contents.entries;
    if (format::allows_stranding(view_.capacity, view_.policy) &&
        survivors <= format::most_survivors(segment.count)) {
      usage_.stranded_bytes += segment.allocated;
    }
  }

  void add_spare(std::uint32_t index) {
    const format::Slot& slot = ring_.slots[index];
    const format::Pair word = peek(slot.word);
    const format::SlotState state = format::slot_state(word.low);
    if (state == format::SlotState::live || index == ring_.segments.back().ref.slot) return;
    SegmentView spare{State::free, peek(slot.allocated), 0, {}};
    if (spare.bytes == 0) {
      ++usable_slots_;
      return;
    }
    if (state == format::SlotState::idle) {
      spare.pinned_by = pins_.of(format::SlotSequenceBits::get(word.low));
    } else if (observed_.is_alive(word.high)) {
      spare.pinned_by = {process_of(word.high)};
    }
    if (spare.pinned_by.empty()) {
      ++usable_slots_;
      idle_sizes_.push_back(peek(slot.allocated));
      view_.reclaimable_bytes += spare.bytes;
    } else {
      spare.state = State::pinned;
      view_.pinned_bytes += spare.bytes;
    }
    segments_.push_back(std::move(spare));
  }

  void add_pinners() {
    std::map<ProcessId, Pinner> pinners;
    for (const SegmentView& segment : segments_) {
      if (segment.state != State::pinned) continue;
      for (const ProcessId process : segment.pinned_by) pinners[process].bytes += segment.bytes;
    }
    for (const auto& [process, ranges] : pins_.ranges()) {
      if (pins_.are_exhausted() || pinners.contains(process)) pinners[process].pins = ranges.size();
    }
    for (const auto& [process, pinner] : pinners)
      view_.pinners.push_back({process, pinner.bytes, pinner.pins});
    std::ranges::stable_sort(view_.pinners, std::greater(), [&](const Pinner& pinner) {
      return pins_.are_exhausted() ? pinner.pins : pinner.bytes;
    });
  }

  // Follows the steps of writing::UncommittedAppend::place(). A key at its capacity is in its
  // normal state, so it counts as full only once its tail is full too. A key that can get no memory
  // counts as refusing at once, since the next entry may be of any size.
  Refusal forecast() {
    const std::uint64_t capacity = view_.capacity;
    const std::uint32_t write = next_write_bytes(log_, ring_);
    const format::SegmentPlan plan =
        format::plan_next_segment(capacity, peek(log_.header().prefaulted) != 0, usage_, write);
    format::Usage usage = usage_;
    std::uint64_t pinned = view_.pinned_bytes;
    for (const Candidate& candidate : candidates_) {
      if (!candidate.is_spent && format::has_room_within(capacity, usage, plan.planned)) continue;
      usage.live_bytes -= candidate.allocated;
      --usage.segments;
      if (candidate.is_pinned) {
        pinned += candidate.allocated;
      } else {
        idle_sizes_.push_back(candidate.allocated);
        ++usable_slots_;
      }
    }
    if (usage.segments > 1 &&
        !format::has_room_within(capacity + view_.stranded_allowance, usage, plan.planned)) {
      return ring_.tail_free < write ? Refusal::full : Refusal::none;
    }
    for (const std::uint32_t allocated : idle_sizes_) {
      if (format::is_reusable(allocated, capacity, usage, plan)) return Refusal::none;
    }
    const std::uint32_t bytes = format::fit_to_free_space(capacity, observed_.free_bytes(), plan);
    if (pinned + bytes > format::pinned_limit(capacity) ||
        (usable_slots_ == 0 && ring_.slots.size() == format::max_slots)) {
      return Refusal::pinned;
    }
    const std::uint64_t delivery_tables = log_.is_list() ? 1 : view_.groups.size();
    const std::uint64_t wanted = bytes + delivery_tables * page_bytes;
    view_.next_segment_bytes = wanted - std::min(wanted, droppable_bytes_);
    return Refusal::none;
  }

  const ObservedStore& observed_;
  const LogFile& log_;
  const Ring& ring_;
  Pins pins_;
  KeyView& view_;
  std::vector<SegmentView> segments_;
  format::Usage usage_;
  std::vector<Candidate> candidates_;      // Oldest first.
  std::vector<std::uint32_t> idle_sizes_;  // Of the idle segments that are not pinned.
  std::size_t usable_slots_ = 0;
  std::uint64_t consumed_tail_bytes_ = 0;
  std::uint64_t droppable_bytes_ = 0;  // Unconsumed, but drop_oldest lets this key reuse them.
};

Shortage describe_shortage(const ObservedStore& observed, std::span<const KeyView> logs) {
  Shortage shortage{.free_bytes = observed.free_bytes()};
  for (const std::string& name : observed.folder().names()) {
    const auto status =
        role_of(name) == Role::foreign ? std::nullopt : observed.folder().status(name);
    if (!status) continue;
    shortage.store_bytes += status->memory;
    if (status->memory <= shortage.largest_bytes) continue;
    shortage.largest_file = name;
    shortage.largest_bytes = status->memory;
  }
  const auto key = std::ranges::find(logs, shortage.largest_file, &KeyView::file);
  if (key != logs.end()) shortage.largest_key = key->name;
  const std::uint64_t total = os::file_system_of(observed.folder().file()).total_bytes;
  shortage.other_bytes = total - std::min(total, shortage.free_bytes + shortage.store_bytes);
  return shortage;
}

}  // namespace

void describe_room(const ObservedStore& observed, const LogFile& log, const Ring& ring,
                   std::span<const Contents> contents, Detail detail, KeyView& view) {
  RoomSurvey(observed, log, ring, view).run(contents, detail);
}

std::uint64_t available_bytes(const ObservedStore& observed, std::span<const KeyView> logs) {
  std::uint64_t bytes = observed.free_bytes();
  for (const KeyView& log : logs) bytes += log.reclaimable_bytes;
  return bytes;
}

void judge_space(const ObservedStore& observed, std::span<const KeyView> logs,
                 std::span<KeyView> views) {
  const std::uint64_t available = available_bytes(observed, logs);
  std::optional<Shortage> shortage;
  for (KeyView& view : views) {
    if (view.next_segment_bytes <= available) continue;
    if (!shortage) shortage = describe_shortage(observed, logs);
    view.refusal = Refusal::no_space;
    view.is_full = true;
    view.shortage = shortage;
  }
}

}  // namespace shmq::observe
