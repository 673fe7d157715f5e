// Moving through a stream's records, across seals and gaps, with the pin following along.
#pragma once

#include <optional>
#include <vector>

#include "log/segment_table.hpp"
#include "peers/wait.hpp"

namespace shmq::log {

/// Polls a link for one stretch, or until it is no longer empty. Polling without a pause would be
/// slower: it takes the cache line back before the writer has finished with it.
[[gnu::always_inline]] inline void poll_briefly(const format::Shared<format::Link>& link) noexcept {
  for (int beat = 0; beat < peers::beats_per_stretch; ++beat) {
    const bool has_come = link.load(relaxed) != format::link_empty;  // The caller reads it again.
    // The record most likely follows the link. Asking at every poll lets all its lines travel
    // together.
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&link) + 64);
    __builtin_prefetch(reinterpret_cast<const std::byte*>(&link) + 96);
    if (has_come) return;
    os::relax();
  }
}

/// Which entries of a segment to collect.
struct Run {
  std::uint32_t link = 0;   // The offset of the link to the first.
  std::uint32_t index = 0;  // The index of the first.
  Id after;                 // Entries up to this ID are left out.
  std::size_t most = 0;
  std::uint32_t deliveries = 0;  // For each Entry.
};

/// The spot between two entries. It can be kept without a pin.
struct Place {
  Segment segment;         // Valid again whenever it is pinned and found live.
  std::uint32_t link = 0;  // The offset of the link to the entry at `position`.
  Position position = 0;

  [[nodiscard]] std::uint32_t index() const noexcept {
    return static_cast<std::uint32_t>(position - segment.first());
  }
  void move_past(const Run& run) noexcept {
    link = run.link;
    position = segment.first() + run.index;
  }
};

/// Pins the segment of a place that a reader has kept, and returns whether it can go on from there.
[[gnu::always_inline]] inline bool can_resume(Pin& pin, const Place& place) {
  pin.move_to(place.segment.ref().sequence);
  return is_live(pin.log(), place.segment.ref()) &&
         pin.log().header().head.load(seq_cst) <= place.position;  // SYNC(head)
}

/// Appends entries of a pinned segment that has no deletions, and moves the run's `link` and
/// `index` past them. Returns the link that has ended the run, which is empty also if it has
/// appended `most`.
format::Link collect_run(const Segment& source, Run& run, std::vector<Entry>& entries);

/// Sees trimmed and deleted entries like any others, except where it says so.
class Walker {
 public:
  explicit Walker(Pin& pin) noexcept : pin_(pin) {}

  [[nodiscard]] Log& log() const noexcept { return pin_.log(); }
  [[nodiscard]] const Segment& segment() const noexcept { return segment_; }
  [[nodiscard]] Position position() const noexcept { return position_; }
  [[nodiscard]] std::uint32_t index() const noexcept {
    return static_cast<std::uint32_t>(position_ - segment_.first());
  }
  [[nodiscard]] Place place() const noexcept { return {segment_, link_, position_}; }
  void save(Place& place) const noexcept {
    if (place.segment.ref() != segment_.ref()) [[unlikely]]
      place.segment = segment_;
    place.link = link_;
    place.position = position_;
  }
  [[nodiscard]] const format::Shared<format::Link>& next_link() const noexcept {
    return segment_.link(link_);
  }

  /// From now on, segments stay pinned when the walker leaves them.
  void keep_pins() noexcept { keeping_ = true; }

  /// False if the place's segment has been retired. The walker then has no segment.
  [[gnu::always_inline]] bool try_resume(const Place& place) {
    if (!pin(place.segment.ref())) [[unlikely]]
      return false;
    if (!is_somewhere() || segment_.ref() != place.segment.ref()) segment_ = place.segment;
    link_ = place.link;
    position_ = place.position;
    return true;
  }
  /// Goes to the place, or to the first entry after it that is left.
  void resume(const Place& place) {
    if (!try_resume(place)) [[unlikely]]
      seek(place.position);
  }
  /// To the first entry at or after this position, which is not past the stream's end.
  void seek(Position position);
  /// To the first entry with at least this ID, or the end.
  void seek(Id id);
  /// Returns the stream's last ID.
  Id seek_end();
  /// To the entry with this index in the present segment, or to its end.
  void seek_index(std::uint32_t index);

  void skip_trimmed() {
    const Position head = log().header().head.load(seq_cst);  // SYNC(head)
    if (position_ < head) [[unlikely]]
      seek(head);
  }

  /// The next record of this segment.
  [[gnu::always_inline]] std::optional<Record> step() {
    const format::Link link = next_link().load(seq_cst);  // SYNC(commit), SYNC(wake)
    last_link_ = link;
    if (!format::is_record(link)) return std::nullopt;
    const Record record = segment_.record(link, index());
    link_ = record.link();
    ++position_;
    return record;
  }

  /// Appends up to `most` of this segment's next entries, leaving out those up to `after` and those
  /// that are deleted. What it appends is one unbroken run. Returns how many it has appended or
  /// left out for `after`. If it appends fewer than `most`, cross() says whether to go on.
  [[gnu::always_inline]] std::uint32_t collect(Id after, std::size_t most, std::uint32_t deliveries,
                                               std::vector<Entry>& entries) {
    if (segment_.may_have_deletions()) [[unlikely]] {
      return collect_between_deletions(after, most, deliveries, entries);
    }
    Run run{link_, index(), after, most, deliveries};
    last_link_ = collect_run(segment_, run, entries);
    const std::uint32_t passed = run.index - index();
    link_ = run.link;
    position_ += passed;
    return passed;
  }

  /// After step() or collect() has stopped short: whether that was not at the stream's end.
  [[nodiscard]] bool has_more() const noexcept { return last_link_ != format::link_empty; }

  /// After step() or collect() has stopped short: moves on if the segment is sealed. While keeping
  /// pins, it stops in the segment that was the tail when it first crossed, so that writers cannot
  /// keep one batch growing for ever.
  bool cross() { return has_more() && cross_seal(); }

  std::optional<Record> next() {
    for (;;) {
      if (auto record = step()) return record;
      if (!cross()) return std::nullopt;
    }
  }

  /// The record before the walker, which moves back over it.
  std::optional<Record> previous();
  /// Like next() and previous(), but passing over deleted entries.
  std::optional<Record> next_undeleted();
  std::optional<Record> previous_undeleted();
  /// Goes to just after the record with this ID, if a live segment has one.
  std::optional<Record> find(Id id);

 private:
  [[gnu::always_inline]] bool pin(SegmentRef ref) {
    if (keeping_) {
      pin_.widen_to(ref.sequence);
    } else {
      pin_.move_to(ref.sequence);
    }
    return is_live(log(), ref) || miss(ref);
  }
  bool enter(SegmentRef ref) {
    if (!pin(ref)) return false;
    // A blank Segment has that sequence, and must never pass for a real one.
    if (ref.sequence == 0) [[unlikely]]
      log().fail_corrupt("a segment has no sequence");
    if (!is_somewhere() || segment_.ref() != ref) segment_ = Segment(log(), ref);
    return true;
  }
  bool miss(SegmentRef ref);
  bool cross_seal();
  std::uint32_t collect_between_deletions(Id after, std::size_t most, std::uint32_t deliveries,
                                          std::vector<Entry>& entries);
  [[nodiscard]] bool is_somewhere() const noexcept { return segment_.data() != nullptr; }

  Pin& pin_;
  Segment segment_;
  std::uint32_t link_ = 0;
  format::Link last_link_ = format::link_empty;
  Position position_ = 0;
  Sequence horizon_ = 0;
  bool keeping_ = false;
};

}  // namespace shmq::log
