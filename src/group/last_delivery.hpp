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
  /// In the buffer of the last read, where they stay until the next. Null if acks cannot use them.
  const Entry* entries = nullptr;
  std::uint32_t count = 0;
  std::uint32_t blank = 0;  // How many of its states this consumer has not stamped.
  std::uint32_t next = 0;   // The entry that the next ack is probably for.
  std::uint32_t first = 0;  // The segment's index for its first entry.
  format::Pair word{UINT64_MAX, UINT64_MAX};  // The cursor as the delivery left it.
  std::uint64_t acknowledged = 0;  // The low word of an acknowledged state in the cursor's epoch.
  log::Segment segment;
  log::DeliveryTable table;

  [[nodiscard]] Cursor cursor() const noexcept { return Cursor::decode(word); }

  [[nodiscard, gnu::always_inline]] std::optional<std::uint32_t> find(Id id) const noexcept {
    if (entries == nullptr) return std::nullopt;
    if (next < count && entries[next].id() == id) [[likely]]
      return next;
    const std::span<const Entry> all(entries, count);
    const auto found = std::ranges::lower_bound(all, id, {}, &Entry::id);
    if (found == all.end() || found->id() != id) return std::nullopt;
    return static_cast<std::uint32_t>(found - all.begin());
  }

  /// The segment's index for `entries[entry]`.
  [[nodiscard]] std::uint32_t index_of(std::uint32_t entry) const noexcept { return first + entry; }

  /// Acknowledges from entry `from` up to `to`, and returns the first for which that fails. The
  /// caller has pinned the segment.
  [[gnu::always_inline]] std::uint32_t acknowledge(std::uint32_t from, std::uint32_t to) noexcept {
    const std::uint64_t done = acknowledged;
    format::SharedPair* const states = &table.at(first);
    std::uint32_t entry = from;
    // Each CAS is a commit. SYNC(delivery).
    while (entry < to && states[entry].replace_low(0, done)) ++entry;
    blank -= entry - from;
    next = entry;
    return entry;
  }
};

}  // namespace shmq::group
