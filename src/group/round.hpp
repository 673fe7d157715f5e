// How workers find the pending entries that are theirs to take.
//
// Nothing wakes a sleeper when a process dies, so workers look. One of a group patrols at a time
// and dismisses the departed, whose entries become nobody's. Each worker then makes a round of the
// pending list, an entry at a time, claiming those that are nobody's and due, past their lease, or
// left under its own name. A round also learns when the next is needed. It reads only the spans in
// which its index of the pending entries says that there may be such an entry.
#pragma once

#include <optional>

#include "group/claims.hpp"
#include "group/pending_index.hpp"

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

  /// For when the dead-letter stream has refused the entry that next() has just returned. Rounds
  /// then pass over all entries that have had their deliveries, and try this one again in a second.
  /// If the refusal was for `only_this_one`, they soon go on to the next instead.
  void hold_back_letters(bool only_this_one);

 private:
  void begin(std::uint64_t now_ms);
  void finish(std::uint64_t now_ms);
  std::optional<Errand> search(PendingScan& scan, std::uint64_t now_ms,
                               std::vector<Entry>& entries);
  bool may_have_work(const PendingSpan& span, std::uint64_t now_ms) noexcept;
  std::optional<Cell> decide(const Cell& cell, Position position, std::uint64_t now_ms);
  /// If not, the next round will be due by then.
  bool has_come(std::uint64_t due_ms, std::uint64_t now_ms) noexcept;
  [[nodiscard]] bool is_implausible(std::uint64_t due_ms, std::uint64_t now_ms) const noexcept;
  [[nodiscard]] std::uint64_t lease_end(std::uint64_t delivered_ms) const noexcept;
  [[nodiscard]] bool is_held_back(std::uint32_t deliveries, Position position,
                                  std::uint64_t now_ms) const noexcept;
  [[nodiscard]] std::uint64_t due_ms() const noexcept;

  const View& group_;
  Member& member_;
  Rules rules_;
  PendingIndex index_;  // Its own, since a handler may refresh the thread's in mid-round.
  std::optional<Position> resume_;  // Empty between rounds.
  std::uint64_t releases_seen_ = 0;
  std::uint64_t looks_ = 0;
  std::uint64_t began_ms_ = 0;
  std::uint64_t ended_ms_ = 0;
  std::uint64_t earliest_ms_ = 0;     // At which an entry that was passed over becomes due.
  std::uint64_t letters_due_ms_ = 0;  // Until then, no dead letter is tried.
  Position letters_from_ = 0;         // Nor is any below this, which were too large.
};

}  // namespace shmq::group
