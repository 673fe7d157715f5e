#include "list/push.hpp"

#include "list/move_intent.hpp"
#include "list/read.hpp"
#include "writing/append.hpp"

namespace shmq::list {
namespace {

const AddOptions no_options;

[[gnu::always_inline]] inline void raise_watermark(Log& log, Side side, Sequence segment) noexcept {
  header_of(log).push_watermark[index_of(side)].raise(segment);  // SYNC(watermark)
}

constexpr std::uint32_t flags_for(Side side) noexcept {
  return side == Side::left ? format::record_is_left : 0;
}

// Writes the records without linking them. Empty if the list is full.
std::optional<writing::UncommittedAppend> write_elements(Log& log, Side side, Values values) {
  help_finish(log);  // A dead peer's removal may be all that holds the room.
  auto uncommitted = writing::with_space(log, [&] {
    try {
      return writing::write_uncommitted(log, values, flags_for(side));
    } catch (const Error& error) {
      if (error.code() != Errc::no_space) throw;
    }
    // Making room across keys passes over small files, so the list frees its own spare segments.
    tidy(log);
    log::free_all_idle_slots(log);
    return writing::write_uncommitted(log, values, flags_for(side));
  });
  if (uncommitted && uncommitted->opens_segment()) tidy(log);
  return uncommitted;
}

// Writes the records into the tail, unlinked, and raises the push watermark. Empty if it is full.
std::optional<Staged> stage(Log& log, Side side, Values values) {
  auto uncommitted = write_elements(log, side, values);
  if (!uncommitted) return std::nullopt;
  const writing::ReservedRange range = uncommitted->range();
  const std::uint64_t digest =
      log.is_durable() ? writing::digest_records(uncommitted->segment(), range.offset, range.count)
                       : 0;
  if (!uncommitted->enter_tail()) return std::nullopt;
  raise_watermark(log, side, uncommitted->segment().ref().sequence);
  return Staged{std::move(*uncommitted), digest};
}

[[gnu::noinline]] bool push_anywhere(Log& log, Side side, Values values) {
  struct WatermarkGate final : writing::Gate {
    explicit WatermarkGate(Side of) noexcept : side(of) {}
    bool admits(const log::Segment& tail, std::uint32_t /*count*/) override {
      raise_watermark(tail.log(), side, tail.ref().sequence + 1);  // The commit may open the next.
      return true;
    }
    Side side;
  } gate(side);

  auto uncommitted = write_elements(log, side, values);
  const writing::Status status =
      uncommitted ? uncommitted->commit(no_options, 0, &gate).status : writing::Status::full;
  if (status != writing::Status::ok && status != writing::Status::full)
    log.fail_corrupt("an entry has an impossible ID");
  return status == writing::Status::ok;
}

template <class Elements>
[[gnu::always_inline]] inline bool push_elements(Log& log, Side side, Elements elements) {
  {
    writing::ThreadWriter writer(log);
    const auto announce = [&](Sequence tail) { raise_watermark(log, side, tail); };
    const writing::Status status = writing::append_in_tail<writing::Reserve::exactly>(
        writer.pin, writer.tail, elements, flags_for(side), no_options, 0, announce);
    if (status == writing::Status::ok) [[likely]]
      return true;
  }
  return push_anywhere(log, side, elements);
}

bool is_same(const Log& one, const Log& other) noexcept {
  return one.header().identity.file == other.header().identity.file;
}

// A move from one end to the same end changes nothing, and so needs no room.
Move move_in_place(Log& log, ScanCache& cache, Side side) {
  log::Pin pin(log);
  std::vector<Entry> entries;
  const std::int64_t index = side == Side::left ? 0 : -1;
  read_range(pin, cache, index, index, entries);
  if (entries.empty()) return {};
  return {std::string(entries.front()[payload_field])};
}

// One move, through as many attempts as it takes.
class Mover {
 public:
  Mover(Log& source, Side from, Log& target, Side to) noexcept
      : pin_(source), target_(target), from_(from), to_(to), rotates_(is_same(source, target)) {}

  // Empty if the move must be tried again.
  std::optional<Move> attempt(ScanCache& cache) {
    Log& source = pin_.log();
    const State state = help_finish(source);
    const Position tail_before = rotates_ ? log::tail_position(source) : 0;
    Scan scan(pin_, cache, from_);
    const auto element = scan.next();
    const bool empties = element && !rotates_ && scan.has_drained(state.removed() + 1);
    if (!scan.is_current()) return std::nullopt;
    if (!element) {
      if (!still_holds(source, state)) return std::nullopt;
      scan.check_all_are_counted(state.removed());
      return Move{};
    }
    if (!copy(*element))
      return still_holds(source, state) ? std::optional(Move{{}, false, true}) : std::nullopt;

    const log::Segment& segment = staged_->uncommitted.segment();
    const log::End end = segment.find_end();
    if (end.link != format::link_empty) {
      staged_.reset();
      return std::nullopt;
    }
    // Within one list, the pop and the push must agree on the moment.
    if (rotates_ && segment.first() + end.count != tail_before) return std::nullopt;
    const Departure departure{*element, empties, leaving_ ? leaving_->index() + 1 : 0};
    if (!link(state, end, departure)) return std::nullopt;
    scan.leave_behind();
    tidy_if_drained(scan.segment());
    return Move{std::move(value_), empties};
  }

 private:
  // Stages a copy of the element in the target. False if that is full.
  bool copy(const Element& element) {
    if (std::exchange(copied_, element.position) != element.position) {
      staged_.reset();
      value_ = element.bytes;
    }
    if (staged_) return true;
    if (!rotates_ && !arriving_) {
      leaving_.emplace(pin_.log(), target_);
      arriving_.emplace(target_, pin_.log());
    }
    auto fresh = stage(target_, to_, {&element.bytes, 1});  // Last: see link.hpp.
    if (!fresh) return false;
    staged_.emplace(std::move(*fresh));
    if (arriving_) arriving_->aim_at(staged_->uncommitted.segment().ref().sequence);
    return true;
  }

  bool link(State state, const log::End& end, const Departure& departure) {
    try {
      return link_if(pin_, state, *staged_, end, departure);
    } catch (...) {
      if (leaving_) leaving_->leave();
      if (arriving_) arriving_->leave();
      throw;
    }
  }

  log::Pin pin_;
  Log& target_;
  Side from_;
  Side to_;
  bool rotates_;
  std::optional<Staged> staged_;
  std::optional<Position> copied_;
  std::string value_;
  std::optional<HeldIntent> leaving_;
  std::optional<HeldIntent> arriving_;
};

}  // namespace

bool push(Log& log, Side side, std::string_view value) {
  return push_elements(log, side, std::span<const std::string_view, 1>(&value, 1));
}

bool push(Log& log, Side side, Values values) { return push_elements(log, side, values); }

std::optional<std::uint64_t> push_and_count(Log& log, Side side, Values values, Needs needs) {
  log::Pin pin(log);
  for (;;) {
    auto staged = stage(log, side, values);
    if (!staged)
      return needs == Needs::elements && length(log) == 0 ? std::optional(0) : std::nullopt;
    const log::Segment& segment = staged->uncommitted.segment();
    pin.move_to(segment.ref().sequence);
    for (;;) {
      const State state = help_finish(log);
      const log::End end = segment.find_end();
      if (end.link != format::link_empty) break;
      const std::uint64_t before = segment.first() + end.count - state.removed();
      if (before == 0 && needs == Needs::elements) return 0;
      if (link_if(pin, state, *staged, end, std::nullopt)) return before + values.size();
    }
  }
}

Move move(Log& source, ScanCache& cache, Side from, Log& target, Side to) {
  if (from == to && is_same(source, target)) return move_in_place(source, cache, from);
  Mover mover(source, from, target, to);
  for (;;) {
    if (auto outcome = mover.attempt(cache)) return std::move(*outcome);
  }
}

void fail_full(const Log& log) {
  os::fail(Errc::full, log.title() + " is full at its capacity of " +
                           std::to_string(log::capacity(log)) +
                           " bytes; pop from it, let the push block, or open it with a higher "
                           "capacity");
}

}  // namespace shmq::list
