// Moving an entry to another stream, exactly once.
//
// The add commits the move, and the entry is then acknowledged or removed at its origin. If the
// mover dies between the two, the next one repeats the move, finds its token in the destination,
// and takes only the second step. A later move from the same origin takes that step before it
// replaces the token.
#pragma once

#include <functional>

#include "dedup/append.hpp"
#include "jobs/pending_entry.hpp"

namespace shmq::jobs {

/// What to add, and where.
struct Delivery {
  Message message;
  Log& destination;
  /// Called after the add, unless an earlier attempt has made it.
  std::function<void()> on_added;
  /// Of the payload, as Entry::alignment_class() has it.
  std::uint32_t alignment_class = 0;
};

/// The pending entries of a group that go to one stream, one at a time. Moves in different lanes
/// can be under way together, and so share their syncs.
class Lane {
 public:
  static Lane of_dead_letters(const group::View& group, Log& destination) {
    return {group, destination, "dead letters", 0, true};
  }
  static constexpr std::uint32_t per_schedule = 64;
  static Lane of_schedule(const group::View& schedule, Log& destination, Position position) {
    return {schedule, destination, "scheduled entries", position % per_schedule, false};
  }

  /// Acknowledges the entry that has arrived last, unless that is done. Returns its token.
  [[nodiscard]] std::optional<format::Digest> finish_last() const;

 private:
  friend class PendingMove;
  Lane(const group::View& group, Log& destination, std::string_view kind, std::uint64_t number,
       bool has_dead_letters);

  struct Located {
    group::Ledger ledger;
    group::Pending found;
  };
  enum class Add : bool { may_be_unsynced, is_synced };

  [[nodiscard]] format::Digest token_of(Position position, format::Epoch epoch) const noexcept;
  std::optional<Located> find(log::Pin& pin, format::Digest token,
                              std::optional<SegmentRef> likely) const;
  [[nodiscard]] PeerId saver_without(format::Digest token) const;
  void acknowledge(format::Digest token, Add add, std::optional<SegmentRef> likely = {}) const;

  const group::View& group_;
  Log& destination_;
  format::Digest origin_;
  bool has_dead_letters_;
};

/// The move of a pending entry. Its token is its position and its stamp, so an entry that becomes
/// pending anew has a new one. The caller syncs the origin between the constructor and add(), and
/// the destination between add() and acknowledge(): D6 in group/recovery.hpp.
class PendingMove final : public dedup::Move {
 public:
  PendingMove(const Lane& lane, Location location, format::Owner owner, format::Epoch stamp);

  /// False if `owner` does not own the entry. If this throws, the entry is still pending.
  bool add(const Message& message, const std::function<void()>& on_added,
           std::uint32_t alignment_class = 0);
  void acknowledge() const;

 private:
  void finish(format::Digest earlier) override;
  bool is_wanted() override;

  Lane lane_;
  Location location_;
  format::Owner owner_;
  std::optional<format::Digest> finished_;  // A move whose ack the caller's sync covers.
  bool is_lost_ = false;                    // Whether the owner no longer has the entry.
};

/// Moves a pending entry to a dead-letter stream, and acknowledges it. False if `owner` does not
/// own it. If this throws, the entry is still pending.
bool move_dead_letter(const group::View& group, Location location, format::Owner owner,
                      const Delivery& delivery);

/// Moves an entry that no group need have read, and removes it. False if it has gone, or another
/// peer has moved it.
bool move_entry(Log& source, Id id, const Delivery& delivery);

}  // namespace shmq::jobs
