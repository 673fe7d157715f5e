#include "list/read.hpp"

#include <algorithm>

#include "list/helping.hpp"

namespace shmq::list {
namespace {

bool was_taken(const format::ElementState& element_state, const Counts& counts) {
  const std::uint64_t taken = element_state.taken.load(acquire);  // SYNC(removal)
  return taken != 0 && format::TakenCount::get(taken) <= counts.state.removed();
}

Side nearer_end(const Slice& slice) {
  return slice.before <= slice.after ? Side::left : Side::right;
}

// A scan that removals cannot upset. It pins every segment before its census, and goes by the
// counts in the cells instead of by hints, so it also sees what has been taken since. It reads
// every cell of those segments, but unlike Candidates it takes no memory for each element.
class Snapshot {
 public:
  explicit Snapshot(log::Pin& pin) : pin_(pin) {
    Log& log = pin.log();
    log::pin_tail(pin);
    for (const std::size_t side : {0U, 1U}) {
      floor_[side] = header_of(log).floor[side].load(acquire);  // SYNC(list hint)
    }
    for (SegmentRef tail; tail != log::tail_ref(log) || segments_.empty();) {
      const Sequence pinned = tail.sequence;
      tail = log::tail_ref(log);
      log::for_each_sealed(log, tail.sequence, [&](const log::Sealed& sealed) {
        if (sealed.ref.sequence > pinned) add(sealed.ref);
      });
      add(tail);
      counts_ = read_counts(log);
    }
    std::ranges::sort(segments_, {}, [](const log::Segment& one) { return one.ref().sequence; });
  }

  [[nodiscard]] const Counts& counts() const noexcept { return counts_; }

  /// Visits the elements from the left until `visit` returns false.
  template <class Visit>
  void for_each(Visit visit) {
    for (std::size_t left = segments_.size(); left > 0; --left) {
      const log::Segment& segment = segments_[left - 1];
      const auto [low, high] = indexes(segment, Side::left);
      for (std::uint32_t index = high; index > low; --index) {
        if (!offer(segment, index - 1, Side::left, visit)) return;
      }
    }
    for (const log::Segment& segment : segments_) {
      const auto [low, high] = indexes(segment, Side::right);
      for (std::uint32_t index = low; index < high; ++index) {
        if (!offer(segment, index, Side::right, visit)) return;
      }
    }
  }

 private:
  // One that has been retired was empty before the census.
  void add(SegmentRef ref) {
    Log& log = pin_.log();
    pin_.widen_to(ref.sequence);
    if (log::is_live(log, ref)) {
      segments_.emplace_back(log, ref);
    } else {
      log::check_was_retired(log, ref);
    }
  }

  // Those that can hold an element of this side.
  [[nodiscard]] std::pair<std::uint32_t, std::uint32_t> indexes(const log::Segment& segment,
                                                                Side side) const {
    const auto& push_watermark = header_of(segment.log()).push_watermark[index_of(side)];
    if (segment.ref().sequence > push_watermark.load(seq_cst)) return {};  // SYNC(watermark)
    const Position end = segment.first() + segment.find_end().count;
    const auto index = [&](Position position) {
      return static_cast<std::uint32_t>(std::clamp(position, segment.first(), end) -
                                        segment.first());
    };
    return {index(floor_[index_of(side)]), index(counts_.limit)};
  }

  template <class Visit>
  bool offer(const log::Segment& segment, std::uint32_t index, Side side, Visit& visit) {
    if (was_taken(states_.at(segment, index), counts_)) return true;
    const Element element = states_.element(segment, index);
    return element.side != side || visit(element);
  }

  log::Pin& pin_;
  std::vector<log::Segment> segments_;
  std::array<Position, 2> floor_{};
  Counts counts_;
  States states_;
};

// `for_each` visits the elements from one side until told to stop. False if they ran out.
template <class ForEach>
bool collect(const Slice& wanted, Side from, std::vector<Entry>& entries, ForEach for_each) {
  entries.clear();
  if (wanted.count == 0) return true;
  std::uint64_t to_pass = from == Side::left ? wanted.before : wanted.after;
  for_each([&](const Element& element) {
    if (to_pass == 0) {
      entries.push_back(element.entry());
    } else {
      --to_pass;
    }
    return entries.size() < wanted.count;
  });
  if (from == Side::right) std::reverse(entries.begin(), entries.end());
  return entries.size() == wanted.count;
}

// Gathers before its census, so no removal can upset it. It starts again, and reaches twice as far,
// only if others have taken more than it had to spare, or have used up a whole new segment.
void read_under_contention(log::Pin& pin, std::int64_t first, std::int64_t last,
                           std::vector<Entry>& entries) {
  Log& log = pin.log();
  constexpr std::uint64_t spare = 64;
  for (std::uint64_t reach = 0;; reach = std::min(2 * reach, std::uint64_t{INT64_MAX})) {
    const Slice guess = slice(length(log), first, last);
    const Side from = nearer_end(guess);
    reach = std::max(reach, std::min(guess.before, guess.after) + guess.count + spare);
    Candidates candidates(pin, from, reach);
    candidates.extend_to(log::tail_position(log));
    const Counts counts = read_counts(log);
    if (!candidates.extend_to(counts.limit)) continue;
    if (collect(slice(counts.length(), first, last), from, entries, [&](auto visit) {
          for (const Element& element : candidates.found) {
            if (!was_taken(*element.state, counts) && !visit(element)) return;
          }
        })) {
      return;
    }
    if (candidates.is_whole()) log.fail_corrupt("it has fewer elements than it counts");
  }
}

}  // namespace

Candidates::Candidates(log::Pin& pin, Side from, std::uint64_t reach,
                       std::optional<std::string_view> bytes)
    : pin_(pin), from_(from), bytes_(bytes), seen_(log::tail_position(pin.log())) {
  log::pin_tail(pin);
  ScanCache cache;
  Scan scan(pin, cache, from, seen_);
  while (!is_whole_ && found.size() < reach) {
    const Element* const element = scan.next();
    is_whole_ = element == nullptr;
    if (!is_whole_ && (!bytes || element->bytes == *bytes)) found.push_back(*element);
  }
}

bool Candidates::extend_to(Position limit) {
  if (seen_ >= limit) return true;
  log::Walker walker(pin_);
  States states;
  walker.keep_pins();
  walker.seek(seen_);
  std::uint64_t missing = limit - std::exchange(seen_, limit);
  while (const auto record = walker.next()) {
    const Element element = states.element(walker.segment(), walker.index() - 1, *record);
    if (element.position >= limit) break;
    --missing;
    if (bytes_ && element.bytes != *bytes_) continue;
    if (element.side == from_) {
      found.push_front(element);
    } else if (is_whole_) {
      found.push_back(element);
    }
  }
  return missing == 0;
}

Slice slice(std::uint64_t length, std::int64_t first, std::int64_t last) noexcept {
  const auto size = static_cast<std::int64_t>(length);
  first = std::max<std::int64_t>(first < 0 ? first + size : first, 0);
  last = std::min(last < 0 ? last + size : last, size - 1);
  if (first > last) return {length, 0, 0};
  return {static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(last - first + 1),
          static_cast<std::uint64_t>(size - 1 - last)};
}

void read_range(log::Pin& pin, ScanCache& cache, std::int64_t first, std::int64_t last,
                std::vector<Entry>& entries) {
  Log& log = pin.log();
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Counts counts = read_counts(log);
    const Slice wanted = slice(counts.length(), first, last);
    const Side from = nearer_end(wanted);
    const bool whole = collect(wanted, from, entries, [&](auto visit) {
      Scan scan(pin, cache, from, counts.limit);
      for (auto element = scan.next(); element && visit(*element);) element = scan.next();
    });
    if (whole && (wanted.count == 0 || still_holds(log, counts.state))) return;
  }
  read_under_contention(pin, first, last, entries);
}

}  // namespace shmq::list
