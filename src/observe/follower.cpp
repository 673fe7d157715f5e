#include "observe/follower.hpp"

#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/wait_hook.hpp"

namespace shmq::observe {
namespace {

constexpr std::size_t most_page_bytes = std::size_t{256} << 10;

template <class Look>
auto or_corrupt(const std::string& path, Look look) {
  try {
    return persistently(look);
  } catch (const Damage& damage) {
    os::fail(Errc::corrupt, os::quote(path) + " is corrupt: " + damage.fault);
  }
}

LogFile open_stream(os::File file) {
  format::check_identity(file, FileKind::stream, sizeof(format::StreamFront));
  try {
    return {std::move(file), FileKind::stream};
  } catch (const Damage& damage) {
    os::fail(Errc::corrupt, "a stream's file is corrupt: " + damage.fault);
  }
}

}  // namespace

Follower::Follower(os::File file, const TailOptions& options)
    : log_(open_stream(std::move(file))), after_(options.after) {
  or_corrupt(log_.file().path(), [&] { begin(options); });
}

void Follower::begin(const TailOptions& options) {
  ring_ = log_.read_ring();
  next_ = first_after(after_);
  // Starting at the gap makes the first poll count the entries in it as missed.
  const std::optional<Position> gap = after_ == Id{} ? std::nullopt : gap_around(after_);
  if (gap) next_ = *gap;
  if (after_ == Id{}) next_ = std::max(next_, ring_.head);
  if (options.last && *options.last <= log_.count_from(ring_, next_))
    next_ = std::max(next_, start_of_last(*options.last));
  start_is_uncertain_ = gap == next_;
  if (!options.follows) stop_ = ring_.end();
}

// Where the retired segments begin among which the entry after `id` lay, if it lay in one.
std::optional<Position> Follower::gap_around(Id id) const {
  const auto segment =
      std::ranges::find_if(ring_.segments, [id](const Span& span) { return span.last_id > id; });
  if (segment == ring_.segments.end()) return std::nullopt;
  const Position gap = segment == ring_.segments.begin() ? 0 : std::prev(segment)->end();
  const auto base = log_.within(*segment, [&] {
    return log_.read<Id>(segment->offset + offsetof(format::SegmentHeader, base));
  });
  if (!base) throw Overtaken{};
  return id < *base && gap < segment->first ? std::optional(gap) : std::nullopt;
}

Position Follower::first_after(Id id) const {
  const auto segment = std::ranges::find_if(
      ring_.segments, [id](const Span& span) { return span.count != 0 && span.last_id > id; });
  if (segment == ring_.segments.end()) return ring_.end();
  const auto index = log_.within(*segment, [&] {
    Records records(log_.file(), *segment);
    std::uint32_t low = 0;
    for (std::uint32_t high = id == Id{} ? 0 : segment->count; low < high;) {
      const std::uint32_t middle = low + (high - low) / 2;
      if (records.at(middle).id > id) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  });
  return segment->first + index.value_or(0);
}

Position Follower::start_of_last(std::uint64_t count) const {
  for (std::size_t left = ring_.segments.size(); left != 0; --left) {
    const Span& segment = ring_.segments[left - 1];
    const std::uint64_t here = log_.count_from(segment, ring_.head);
    if (here < count) {
      count -= here;
      continue;
    }
    const Deleted deleted(log_.file(), segment);
    std::uint32_t index = segment.count;
    while (count != 0 && index != 0) count -= deleted[--index] ? 0U : 1U;
    return segment.first + index;
  }
  return 0;
}

// Returns the position after the last record that it has taken or passed over.
Position Follower::copy_from(const Span& segment, std::size_t count) {
  const Deleted deleted(log_.file(), segment);
  Records records(log_.file(), segment);
  const auto end = static_cast<std::uint32_t>(std::min(segment.end(), stop_) - segment.first);
  auto index = static_cast<std::uint32_t>(next_ - segment.first);
  for (Record record = records.at(index);;
       record = records.at(records.link_at(record.link()), index)) {
    if (record.id > after_ && !deleted[index]) {
      const std::size_t align = records.entry(record).alignment();
      const std::span<const std::byte> body = records.body(record);
      // The entries point into `bodies_`, so it must not be reallocated once there is an entry.
      if (entries_.empty()) bodies_.reserve(std::max(most_page_bytes, body.size() + align));
      // The copy has the alignment that the body has in its segment.
      const auto next = reinterpret_cast<std::uintptr_t>(bodies_.data() + bodies_.size());
      const std::size_t offset =
          bodies_.size() + (record.offset + sizeof(format::RecordHeader) - next) % align;
      if (offset + body.size() > bodies_.capacity()) break;
      bodies_.resize(offset);
      bodies_.insert(bodies_.end(), body.begin(), body.end());
      entries_.push_back(entry_of(record, std::span(bodies_).subspan(offset, body.size())));
    }
    if (++index == end || entries_.size() == count) break;
  }
  return segment.first + index;
}

Tail::Page Follower::poll(std::size_t count) {
  const Position start = next_;
  std::uint64_t missed = 0;
  ring_ = log_.read_ring();
  entries_.clear();
  try {
    while (entries_.empty() && next_ < std::min(ring_.end(), stop_)) {
      const Span* const segment = ring_.find(std::max(next_, ring_.head));
      const Position from = std::min(
          stop_, segment == nullptr ? ring_.end() : std::max({next_, ring_.head, segment->first}));
      missed += from - std::exchange(next_, from);
      if (segment == nullptr || next_ == stop_) break;
      if (next_ >= segment->end()) continue;  // The segment is empty.
      bodies_.clear();
      if (const auto end = log_.within(*segment, [&] { return copy_from(*segment, count); })) {
        next_ = *end;
      } else {
        entries_.clear();
        const Position lost = std::min(segment->end(), stop_);
        missed += lost - std::exchange(next_, lost);
      }
    }
  } catch (const Damage&) {
    next_ = start;
    if (entries_.empty() || entries_.size() >= count) throw;
    return poll(entries_.size());  // The good entries before the damage come first.
  }
  return {entries_, missed, std::exchange(start_is_uncertain_, false)};
}

void Follower::check_present() const {
  if (ring_.is_destroyed || log_.is_void())
    os::fail(Errc::stream_deleted, "stream " + os::quote(log_.name()) + " was deleted");
  if (log_.file().status().links == 0)
    os::fail(Errc::removed, os::quote(log_.file().path()) + " was removed");
}

Tail::Page Follower::read(const ReadOptions& options) {
  using std::chrono::microseconds;
  if (options.count == 0) os::fail(Errc::invalid_argument, "a read's count must be at least 1");
  const os::Instant start = os::now();
  for (microseconds pause(200);; pause = std::min(2 * pause, microseconds(20'000))) {
    const Tail::Page page = or_corrupt(log_.file().path(), [&] { return poll(options.count); });
    if (!page.entries.empty() || page.missed != 0 || has_ended()) return page;
    or_corrupt(log_.file().path(), [&] { check_present(); });
    const Duration left = options.block - (os::now() - start);
    if (options.block <= Duration::zero() || left <= Duration::zero() ||
        options.stop.stop_requested())
      return page;
    const Duration nap = std::min(left, os::ask_wait_hook());
    os::sleep_for(nap < pause ? std::chrono::ceil<microseconds>(nap) : pause);
  }
}

}  // namespace shmq::observe
