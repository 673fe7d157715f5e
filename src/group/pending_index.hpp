// A digest of a group's pending entries, in this process's own memory.
//
// It divides them into spans, and keeps for each span who owns how many and how old they are. A
// query can then answer from the digest, or read only the spans that matter to it. The delivery
// states stay the only truth: refresh() reads a span again if the change marks or the cursor say
// that it may have changed. The first refresh, and the first in a new epoch, read every span.
#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <utility>
#include <vector>

#include "group/pending_scan.hpp"

namespace shmq::group {

/// The order in which idle entries are claimed: unowned ones first, then the oldest.
struct IdleRank {
  bool is_owned = false;
  std::uint64_t ms = 0;

  static IdleRank of(const DeliveryState& delivery) noexcept {
    return {!format::is_unowned(delivery.owner), delivery.delivered_ms};
  }
  friend auto operator<=>(const IdleRank&, const IdleRank&) = default;
};

/// Pending entries of one segment and chunk, all before, within or after the last delivery.
struct PendingSpan {
  /// Later than any time in a delivery state, and safe to add a duration to.
  static constexpr std::uint64_t never = std::uint64_t{1} << 62;

  Position first = 0;
  Position end = 0;  ///< Just after the last entry.
  Id first_id;
  Id last_id;
  std::vector<std::pair<Owner, std::uint32_t>> counts;  ///< Ordered by owner.
  std::uint64_t oldest_owned_ms = never;
  std::uint64_t first_due_ms = never;  ///< When the first unowned entry is due.
  std::uint64_t last_due_ms = 0;       ///< When the last unowned entry is due.
  std::uint32_t fewest_deliveries = UINT32_MAX;
  std::optional<IdleRank> rank;  ///< The best among those that were not trimmed or deleted.
  std::uint32_t mark = 0;        ///< What its chunk's change mark was before it was read.

  [[nodiscard]] bool has(Owner owner) const noexcept {
    return std::ranges::binary_search(counts, owner, {}, &decltype(counts)::value_type::first);
  }
};

class PendingIndex {
 public:
  using Spans = std::map<Position, PendingSpan>;  ///< By their `end`.
  using Ranking = std::set<std::pair<IdleRank, Position>>;

  /// Afterwards it reflects every change that was committed before the call, except that it may
  /// still count the entries of a consumer that has been deleted.
  void refresh(const View& group);
  /// Makes the next refresh read this span again.
  void invalidate(const PendingSpan& span) { stale_.push_back({span.first, span.end}); }

  [[nodiscard]] const Spans& spans() const noexcept { return spans_; }
  /// The rank and the `end` of each span that has a rank.
  [[nodiscard]] const Ranking& ranking() const noexcept { return ranking_; }
  /// How many entries each owner has, for those that have any.
  [[nodiscard]] const std::map<Owner, std::uint64_t>& totals() const noexcept { return totals_; }

 private:
  using Range = std::pair<Position, Position>;

  void reread(const View& group, const Cursor& cursor, PendingScan& scan, Range range);
  void read_span(const View& group, const Cursor& cursor, PendingScan& scan, const Pending& first,
                 Position limit);
  Spans::iterator erase(Spans::iterator place);

  Cursor cursor_;           // As at the last refresh. The epoch is zero if that did not finish.
  std::uint32_t mark_ = 0;  // The group's change mark at the last refresh.
  std::vector<Range> stale_;
  Spans spans_;
  Ranking ranking_;
  std::map<Owner, std::uint64_t> totals_;
};

/// This thread's index of the group, refreshed. It is good until the thread's next call of this.
std::shared_ptr<PendingIndex> refreshed_index(const View& group);

/// Which pending entries a query is after.
struct PendingFilter {
  std::optional<Owner> owner{};
  /// The latest delivery time that counts. An unowned entry always counts.
  std::uint64_t delivered_by_ms = PendingSpan::never;

  [[nodiscard]] bool admits(const DeliveryState& delivery) const noexcept {
    return (!owner || delivery.owner == *owner) &&
           (format::is_unowned(delivery.owner) || delivery.delivered_ms <= delivered_by_ms);
  }
  [[nodiscard]] bool may_admit(const PendingSpan& span) const noexcept {
    return (!owner || span.has(*owner)) &&
           (span.first_due_ms != PendingSpan::never || span.oldest_owned_ms <= delivered_by_ms);
  }
};

/// A PendingScan that returns only what a filter admits. Once it has passed over many entries, it
/// uses the index to find the rest.
class FilteredScan : public PendingScan {
 public:
  FilteredScan(const View& group, log::Pin& pin, Id first, const PendingFilter& filter)
      : PendingScan(group, pin, first), group_(group), filter_(filter) {}

  std::optional<Pending> next_admitted();

 private:
  bool enter_next_span();

  const View& group_;
  PendingFilter filter_;
  std::size_t passed_over_ = 0;
  std::shared_ptr<PendingIndex> index_;
  Position resume_ = 0;  // Where the search for the next span begins.
};

}  // namespace shmq::group
