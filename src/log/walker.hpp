// Moving through a stream's records, across seals and gaps, with the pin following along.
#pragma once

#include <optional>
#include <vector>

#include "log/segment_table.hpp"
#include "peers/wait.hpp"

namespace shmq::log {

/// The spot between two entries. It can be kept without a pin.
struct Place {
  Segment segment;         // Valid again whenever it is pinned and found live.
  std::uint32_t link = 0;  // The offset of the link to the entry at `position`.
  Position position = 0;
  std::uint32_t usual_bytes = 96;  // A guess at the next record's size, from the last.

  [[nodiscard]] std::uint32_t index() const noexcept {
    return static_cast<std::uint32_t>(position - segment.first());
  }
  [[nodiscard]] const format::Shared<format::Link>& next_link() const noexcept {
    return segment.link(link);
  }
  /// Whether a record follows. Empty if a seal does. The segment is pinned.
  [[nodiscard]] std::optional<bool> has_record() const noexcept {
    const format::Link next = next_link().load(seq_cst);  // SYNC(wake)
    if (next != format::link_empty && !format::is_record(next)) return std::nullopt;
    return next != format::link_empty;
  }
};

/// Polls the next link for one stretch, or until it is no longer empty. Polling without a pause
/// would be slower: it takes the cache line back before the writer has finished with it.
[[gnu::always_inline]] inline void poll_briefly(const Place& place) noexcept {
  const format::Shared<format::Link>& link = place.next_link();
  const auto* const record = reinterpret_cast<const std::byte*>(&link);
  const std::uint32_t reach = std::min(place.usual_bytes, 384U);
  for (int beat = 0; beat < peers::beats_per_stretch; ++beat) {
    const bool has_come = link.load(relaxed) != format::link_empty;  // The caller reads it again.
    // The record most likely follows the link. Asking at every poll lets all its lines travel
    // together.
    for (std::uint32_t ahead = 64; ahead < reach; ahead += 64) __builtin_prefetch(record + ahead);
    __builtin_prefetch(record + reach);
    if (has_come) return;
    os::relax();
  }
}

/// Pins the segment of a place that a reader has kept, and returns whether it can go on from there.
[[gnu::always_inline]] inline bool can_resume(Pin& pin, const Place& place) {
  pin.move_to(place.segment.ref().sequence);
  return place.segment.is_live() &&
         pin.log().header().head.load(seq_cst) <= place.position;  // SYNC(head)
}

/// Appends up to `most` entries, and moves the place past them. Its segment is pinned and has no
/// deletions. Returns the link at which it has stopped, or an empty one after `most` entries. If
/// that link is a record's, the record is damaged or the vector must grow, which a Walker sees to.
format::Link collect_run(Place& place, std::size_t most, std::uint32_t deliveries,
                         std::vector<Entry>& entries) noexcept;

/// Sees trimmed and deleted entries like any others, except where it says so.
class Walker {
 public:
  explicit Walker(Pin& pin) noexcept : pin_(pin) {}

  [[nodiscard]] Log& log() const noexcept { return pin_.log(); }
  [[nodiscard]] const Segment& segment() const noexcept { return at_.segment; }
  [[nodiscard]] Position position() const noexcept { return at_.position; }
  [[nodiscard]] std::uint32_t index() const noexcept { return at_.index(); }
  [[nodiscard]] const Place& place() const noexcept { return at_; }
  void save(Place& place) const noexcept {
    if (place.segment.ref() != at_.segment.ref()) [[unlikely]]
      place.segment = at_.segment;
    place.link = at_.link;
    place.position = at_.position;
  }
  [[nodiscard]] const format::Shared<format::Link>& next_link() const noexcept {
    return at_.next_link();
  }

  /// From now on, segments stay pinned when the walker leaves them.
  void keep_pins() noexcept { keeping_ = true; }

  /// False if the place's segment has been retired. The walker then has no segment.
  [[gnu::always_inline]] bool try_resume(const Place& place) {
    if (!pin(place.segment.ref())) [[unlikely]]
      return false;
    if (!is_somewhere() || at_.segment.ref() != place.segment.ref()) at_.segment = place.segment;
    at_.link = place.link;
    at_.usual_bytes = place.usual_bytes;
    at_.position = place.position;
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
    if (at_.position < head) [[unlikely]]
      seek(head);
  }

  /// The next record of this segment.
  [[gnu::always_inline]] std::optional<Record> step() {
    const format::Link link = next_link().load(seq_cst);  // SYNC(commit), SYNC(wake)
    last_link_ = link;
    if (!format::is_record(link)) return std::nullopt;
    const Record record = at_.segment.record(link, index());
    at_.link = record.link();
    ++at_.position;
    return record;
  }

  /// Appends up to `most` of this segment's next entries, leaving out those up to `after` and those
  /// that are deleted. What it appends is one unbroken run. Returns how many it has appended or
  /// left out for `after`. If it appends fewer than `most`, cross() says whether to go on.
  std::uint32_t collect(Id after, std::size_t most, std::uint32_t deliveries,
                        std::vector<Entry>& entries);

  /// Whether all that can follow in this segment lies above this ID.
  [[nodiscard]] bool is_past(Id id) const {
    return (index() == 0 ? segment().header().base : segment().record_at(index() - 1).id) >= id;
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
    if (!is_somewhere() || at_.segment.ref() != ref) at_.segment = Segment(log(), ref);
    return true;
  }
  bool miss(SegmentRef ref);
  bool cross_seal();
  [[nodiscard]] bool is_somewhere() const noexcept { return at_.segment.data() != nullptr; }

  Pin& pin_;
  Place at_;
  format::Link last_link_ = format::link_empty;
  Sequence horizon_ = 0;
  bool keeping_ = false;
};

}  // namespace shmq::log
