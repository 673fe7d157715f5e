// The fast path for acknowledging what a consumer has just read.
//
// By G1 in ledger.hpp, a blank state among those of a delivery means that it is still the group's
// last delivery, and that the entry is pending. So one 8-byte CAS from blank acknowledges it, with
// no look at the cursor or the record. If the CAS fails, the slow path in acknowledger.cpp decides.
#pragma once

#include <algorithm>
#include <optional>
#include <span>

#include "group/view.hpp"
#include "log/segment_table.hpp"

namespace shmq::group {

/// What a consumer remembers of its own latest delivery.
struct LastDelivery {
  /// In the buffer of the last read, where they stay until the next. May be empty.
  std::span<const Entry> entries;
  Cursor cursor;                              // As the delivery left it.
  format::Pair word{UINT64_MAX, UINT64_MAX};  // The same cursor, encoded.
  std::uint32_t blank = 0;        // How many of its states this consumer has not stamped.
  std::uint32_t incarnation = 0;  // Of the process whose batch pins the segment.
  std::uint32_t next = 0;         // The entry that the next ack is probably for.
  log::Segment segment;
  log::DeliveryTable table;

  [[nodiscard]] std::optional<std::uint32_t> find(Id id) const noexcept {
    if (next < entries.size() && entries[next].id() == id) [[likely]]
      return next;
    const auto found = std::ranges::lower_bound(entries, id, {}, &Entry::id);
    if (found == entries.end() || found->id() != id) return std::nullopt;
    return static_cast<std::uint32_t>(found - entries.begin());
  }

  /// The segment's index for `entries[entry]`.
  [[nodiscard]] std::uint32_t index_of(std::uint32_t entry) const noexcept {
    return static_cast<std::uint32_t>(cursor.next - segment.first()) - cursor.last_count + entry;
  }

  /// Acknowledges from entry `from` up to `to`, and returns the first for which that fails. The
  /// caller has pinned the segment.
  std::uint32_t acknowledge(std::uint32_t from, std::uint32_t to) noexcept {
    const std::uint64_t done =
        format::DeliveryState{.status = format::DeliveryStatus::acknowledged, .epoch = cursor.epoch}
            .encode()
            .low;
    format::SharedPair* const states = &table.at(index_of(0));
    std::uint32_t entry = from;
    // Each CAS is a commit. SYNC(delivery).
    while (entry < to && states[entry].replace_low(0, done)) ++entry;
    blank -= entry - from;
    next = entry;
    return entry;
  }
};

}  // namespace shmq::group
