// Looking at one pending entry, and changing its delivery state.
#pragma once

#include <optional>

#include "group/ledger.hpp"

namespace shmq::jobs {

using format::DeliveryState;
using format::Why;

/// Where an entry lies. It can be kept without a pin.
struct Location {
  SegmentRef segment;
  Position position = 0;
};

/// Calls `visit` with the ledger of the entry's segment and its index there, and returns the
/// result. If that segment has retired, it returns a blank value instead.
template <class Visit>
auto at_location(const group::View& group, log::Pin& pin, Location location, Visit visit) {
  const auto segment = log::try_pin(pin, location.segment);
  if (!segment) return std::invoke_result_t<Visit, group::Ledger&, std::uint32_t>();
  group::Ledger ledger(group, *segment, group.cursor());
  return visit(ledger, static_cast<std::uint32_t>(location.position - segment->first()));
}

/// The committed entry with this index in a pinned segment.
inline Entry entry_at(const log::Segment& segment, std::uint32_t index) {
  const log::Record record = segment.record_at(index);
  return format::entry_of(record, segment.body(record));
}

/// Empty if the entry is not pending.
inline std::optional<DeliveryState> pending_state(const group::View& group, Location location) {
  log::Pin pin(group.log());
  return at_location(group, pin, location, [](group::Ledger& ledger, std::uint32_t index) {
    const auto found = ledger.pending(index);
    return found ? std::optional(found->delivery) : std::nullopt;
  });
}

/// Lets `change` edit the state of a pending entry that `owner` owns, and commits that by a CAS.
/// False if there is no such entry.
template <class Change>
bool change_owned(const group::View& group, Location location, format::Owner owner, Change change) {
  log::Pin pin(group.log());
  return at_location(group, pin, location, [&](group::Ledger& ledger, std::uint32_t index) {
    while (const auto found = ledger.pending(index)) {
      if (found->delivery.owner != owner) break;
      DeliveryState changed = found->delivery;
      changed.status = format::DeliveryStatus::pending;
      change(changed);
      if (ledger.replace(*found, changed)) return true;
    }
    return false;
  });
}

/// Whether the entry waits for an earlier one with its key: see key_order.hpp.
inline bool is_parked(const group::View& group, const DeliveryState& delivery) noexcept {
  return delivery.owner == group.unowned(Why::deferred) &&
         delivery.delivered_ms == format::parked_ms;
}

}  // namespace shmq::jobs
