// What each process saw happen to each entry, kept outside shmq so that it is not its own judge.
#pragma once

#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "demo/payload.hpp"
#include "demo/shared_array.hpp"

namespace shmq::demo {

/// Numbers of entries.
struct Counts {
  std::uint64_t added = 0;
  std::uint64_t acknowledged = 0;
  std::uint64_t redelivered = 0;  ///< Received more than once.
  std::uint64_t lost = 0;         ///< Added, and never both received intact and acknowledged.
  std::uint64_t duplicated = 0;   ///< Acknowledged more than once.
  std::uint64_t damaged = 0;      ///< Received with bytes that no producer added.

  /// Whether all of `entries` arrived, and none twice but the `held` that a killed consumer had.
  [[nodiscard]] bool are_right(std::uint64_t entries, std::uint64_t held) const;
};

/// Shared with the children forked after it is made. Entries are numbered from 0.
class Tally {
 public:
  explicit Tally(std::size_t entries) : added_(entries), outcomes_(entries), damaged_(1) {}

  void note_added(std::uint64_t number);
  /// Verifies the bytes. `acknowledged` is whether the group then accepted an ack for the entry.
  void note_received(std::span<const std::byte> bytes, Clock::time_point when, bool acknowledged);

  /// Call count() and delays() only after the children have ended.
  [[nodiscard]] Counts count() const;
  /// From sending to first receipt, for each entry that was received.
  [[nodiscard]] std::vector<Clock::duration> delays() const;

 private:
  struct Outcome {
    Clock::duration delay;
    std::atomic<std::uint32_t> receipts;
    std::atomic<std::uint32_t> acks;
  };

  SharedArray<bool> added_;
  SharedArray<Outcome> outcomes_;
  SharedArray<std::atomic<std::uint64_t>> damaged_;
};

}  // namespace shmq::demo
