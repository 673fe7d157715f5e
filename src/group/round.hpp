// How workers find the pending entries that are theirs to take.
//
// Nothing wakes a sleeper when a process dies, so workers look. One of a group patrols at a time
// and dismisses the departed, whose entries become nobody's. Each worker then makes a round of the
// pending list, an entry at a time, claiming those that are nobody's and due, past their lease, or
// left under its own name. A round also learns when the next is needed.
#pragma once

#include <optional>

#include "group/claims.hpp"

namespace shmq::group {

/// The longest that a worker may go without calling patrol() and Round::is_due().
inline constexpr std::chrono::milliseconds worker_tick{25};

/// Dismisses the departed, unless another worker has just done so.
void patrol(const View& group, std::uint64_t now_ms);

/// A pending entry that a round has dealt with.
struct Errand {
  Id id;
  Take take;  ///< Taken or gone. One that has had all its deliveries is taken without another.
};

class Round {
 public:
  struct Rules {
    std::uint32_t max_deliveries = 0;
    std::chrono::milliseconds lease{};
    std::chrono::milliseconds longest_delay{};
  };

  Round(const View& group, Member& member, const Rules& rules) noexcept
      : group_(group), member_(member), rules_(rules) {}

  /// Whether next() has anything to look at.
  [[nodiscard]] bool is_due(std::uint64_t now_ms) const noexcept;
  /// How long until then, as far as is known.
  [[nodiscard]] std::chrono::milliseconds time_left(std::uint64_t now_ms) const noexcept;
  /// Appends an entry that it takes to `entries`, which `pin` then covers. Empty at a round's end.
  std::optional<Errand> next(log::Pin& pin, std::vector<Entry>& entries);

  /// Makes one of the member's entries nobody's, until `due_ms`. False if it is not the member's.
  /// Commits with the CAS on its cell; dying after that leaves it to the dismissal to announce.
  bool put_back(Id id, std::uint64_t due_ms);

 private:
  std::optional<Cell> decide(const Cell& cell, std::uint64_t now_ms);
  [[nodiscard]] std::uint64_t due_ms() const noexcept;

  const View& group_;
  Member& member_;
  Rules rules_;
  std::optional<Id> resume_;  // Empty between rounds.
  std::uint64_t releases_seen_ = 0;
  std::uint64_t looks_ = 0;
  std::uint64_t ended_ms_ = 0;
  std::uint64_t earliest_ms_ = 0;  // At which an entry that was passed over becomes due.
};

}  // namespace shmq::group
