#include "list/read.hpp"

#include <algorithm>

#include "list/helping.hpp"

namespace shmq::list {
namespace {

Side nearer_end(const Slice& slice) {
  return slice.before <= slice.after ? Side::left : Side::right;
}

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

// Gathers candidates before it reads the counts, so no removal can invalidate the result. It starts
// again, and reaches twice as far, only if others have taken more than it had to spare, or have
// used up a whole new segment.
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
    const auto for_each = [&](auto visit) {
      for (const Element& element : candidates.found) {
        const std::uint64_t taken = element.state->taken.load(acquire);  // SYNC(removal)
        if (taken != 0 && format::TakenCount::get(taken) <= counts.state.removed()) continue;
        if (!visit(element)) return;
      }
    };
    if (collect(slice(counts.length(), first, last), from, entries, for_each)) return;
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
