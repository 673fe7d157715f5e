#include "list/read.hpp"

#include <algorithm>

#include "list/state.hpp"

namespace shmq::list {
namespace {

// A scan that removals cannot upset. It pins every segment before its census, and goes by the
// counts in the cells instead of by hints, so it also sees what has been taken since.
class Snapshot {
 public:
  explicit Snapshot(log::Pin& pin) : pin_(pin) {
    Log& log = pin.log();
    log::pin_tail(pin);
    for (const std::size_t side : {0U, 1U}) {
      floor_[side] = header_of(log).floor[side].load(acquire);  // SYNC(list hint)
    }
    for (format::SegmentRef tail; tail != log::tail_ref(log) || segments_.empty();) {
      const format::Sequence pinned = tail.sequence;
      tail = log::tail_ref(log);
      log::for_each_sealed(log, tail.sequence, [&](const log::Sealed& sealed) {
        if (sealed.ref.sequence > pinned) add(sealed.ref);
      });
      add(tail);
      census_ = take_census(log);
    }
    std::ranges::sort(segments_, {}, [](const log::Segment& one) { return one.ref().sequence; });
  }

  [[nodiscard]] const Census& census() const noexcept { return census_; }

  /// Visits the elements from one side until `visit` returns false.
  template <class Visit>
  void for_each(Side from, Visit visit) {
    for (std::size_t left = segments_.size(); left > 0; --left) {
      const log::Segment& segment = segments_[left - 1];
      const auto [low, high] = indexes(segment, from);
      for (std::uint32_t index = high; index > low; --index) {
        if (!offer(segment, index - 1, from, visit)) return;
      }
    }
    for (const log::Segment& segment : segments_) {
      const auto [low, high] = indexes(segment, opposite(from));
      for (std::uint32_t index = low; index < high; ++index) {
        if (!offer(segment, index, opposite(from), visit)) return;
      }
    }
  }

 private:
  // One that has been retired was empty before the census.
  void add(format::SegmentRef ref) {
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
    const auto& herald = header_of(segment.log()).herald[index_of(side)];
    if (segment.ref().sequence > herald.load(seq_cst)) return {};  // SYNC(herald)
    const Position end = segment.first() + segment.find_end().count;
    const auto index = [&](Position position) {
      return static_cast<std::uint32_t>(std::clamp(position, segment.first(), end) -
                                        segment.first());
    };
    return {index(floor_[index_of(side)]), index(census_.limit)};
  }

  template <class Visit>
  bool offer(const log::Segment& segment, std::uint32_t index, Side side, Visit& visit) {
    const std::uint64_t taken = cells_.at(segment, index).taken.load(acquire);  // SYNC(removal)
    if (taken != 0 && format::TakenCount::get(taken) <= census_.state.removed()) return true;
    const Element element = cells_.element(segment, index);
    return element.side != side || visit(element);
  }

  log::Pin& pin_;
  std::vector<log::Segment> segments_;
  std::array<Position, 2> floor_{};
  Census census_;
  Cells cells_;
};

// `for_each` is as Snapshot's. False if the elements ran out.
template <class ForEach>
bool collect(const Slice& wanted, std::vector<Entry>& entries, ForEach for_each) {
  entries.clear();
  if (wanted.count == 0) return true;
  const Side from = wanted.before <= wanted.after ? Side::left : Side::right;
  std::uint64_t to_pass = std::min(wanted.before, wanted.after);
  for_each(from, [&](const Element& element) {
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

}  // namespace

Slice slice(std::uint64_t length, std::int64_t first, std::int64_t last) noexcept {
  const auto size = static_cast<std::int64_t>(length);
  first = std::max<std::int64_t>(first < 0 ? first + size : first, 0);
  last = std::min(last < 0 ? last + size : last, size - 1);
  if (first > last) return {length, 0, 0};
  return {static_cast<std::uint64_t>(first), static_cast<std::uint64_t>(last - first + 1),
          static_cast<std::uint64_t>(size - 1 - last)};
}

void read_range(log::Pin& pin, Trail& trail, std::int64_t first, std::int64_t last,
                std::vector<Entry>& entries) {
  Log& log = pin.log();
  for (int attempt = 0; attempt < 2; ++attempt) {
    const Census census = take_census(log);
    const Slice wanted = slice(census.length(), first, last);
    const bool whole = collect(wanted, entries, [&](Side from, auto visit) {
      Scan scan(pin, trail, from, census.limit);
      for (auto element = scan.next(); element && visit(*element);) element = scan.next();
    });
    if (whole && (wanted.count == 0 || still_holds(log, census.state))) return;
  }
  Snapshot snapshot(pin);
  if (!collect(slice(snapshot.census().length(), first, last), entries,
               [&](Side from, auto visit) { snapshot.for_each(from, visit); })) {
    log.fail_corrupt("it has fewer elements than it counts");
  }
}

void for_each_element(Log& log, const std::function<void(std::string_view)>& visit) {
  log::Pin pin(log);
  Snapshot snapshot(pin);
  std::uint64_t left = snapshot.census().length();
  if (left == 0) return;
  snapshot.for_each(Side::left, [&](const Element& element) {
    visit(element.bytes);
    return --left != 0;
  });
  if (left != 0) log.fail_corrupt("it has fewer elements than it counts");
}

}  // namespace shmq::list
