#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

namespace detail {
class ConsumerState;
struct GroupState;
}  // namespace detail

/// An entry that was delivered and not yet acknowledged.
struct PendingEntry {
  Id id;
  std::string consumer;
  std::chrono::milliseconds idle{};  ///< Since it was last delivered or claimed.
  std::uint32_t deliveries = 0;
  Time delivered_at{};
  /// It has no consumer, and waits to be claimed. Then `idle` is the largest there is.
  bool released = false;
};

struct PendingQuery {
  Id first = Id::min();
  Id last = Id::max();
  std::size_t count = all;
  std::optional<std::string> consumer{};
  std::chrono::milliseconds min_idle{};
};

struct PendingSummary {
  struct Share {
    std::string consumer;
    std::uint64_t count = 0;
  };

  std::uint64_t count = 0;
  Id first;                      ///< `0-0` if nothing is pending.
  Id last;                       ///< `0-0` if nothing is pending.
  std::vector<Share> consumers;  ///< Each consumer with something pending, ordered by name.
};

struct GroupInfo {
  /// The last entry delivered, or where the group was put if it has delivered nothing since.
  Id last_delivered_id;
  /// How many entries were added before the group's place, unless a starting figure was given.
  std::uint64_t entries_read = 0;
  std::uint64_t lag = 0;

  // `missed`, `dropped` and `dead_lettered` count from the group's creation, and never fall.
  /// Entries that were gone when a read reached them: the sum of all its Batch::missed().
  std::uint64_t missed = 0;
  /// Pending entries that went unacknowledged: their room was reused, or a claim found them gone.
  std::uint64_t dropped = 0;
  /// Entries that workers have moved to a dead-letter stream.
  std::uint64_t dead_lettered = 0;

  /// Whether it has delivered nothing since it was created or moved, and was given no starting
  /// figure for `entries_read`.
  bool is_fresh = false;
};

struct ConsumerInfo {
  std::string name;
  std::uint64_t pending = 0;
  Time seen{};                   ///< When it last tried to read or claim.
  std::optional<Time> active{};  ///< When it last got an entry to acknowledge.
};

struct ClaimOptions {
  /// In place of now, which it cannot be later than.
  std::optional<Time> delivered_at{};
  /// In place of one more than before.
  std::optional<std::uint32_t> deliveries{};
  /// Whether the claim counts as a delivery.
  bool counts = true;
  /// Also takes entries that are not pending, as if they had been delivered once.
  bool force = false;
};

struct AutoClaimOptions {
  std::chrono::milliseconds min_idle{};
  Id first = Id::min();
  /// The most entries to claim or find gone; at least 1. It looks at ten times as many.
  std::size_t count = 100;
  /// Whether the claims count as deliveries.
  bool counts = true;
};

struct AutoClaim {
  Batch entries;
  std::vector<Id> gone;    ///< Trimmed or removed, and now no longer pending.
  std::optional<Id> next;  ///< The first pending entry that it did not look at.
};

struct IdleClaim {
  Batch entries;
  std::vector<PendingEntry> before;  ///< How each of them stood.
};

/// What a release does to an entry's count of deliveries.
enum class Blame : std::uint8_t {
  none,    ///< Takes the last one back. Redis's SILENT.
  failed,  ///< Keeps it. FAIL.
  fatal,   ///< Sets it to Entry::max_deliveries. FATAL.
};

struct ReleaseOptions {
  Blame blame = Blame::failed;
  /// Overrides `blame`.
  std::optional<std::uint32_t> deliveries{};
  /// Also takes entries that are not pending, as if they had never been delivered.
  bool force = false;
};

/// One named member of a group. Its pending entries belong to the name, so a restarted process that
/// uses the same name finds them. After Group::delete_consumer() the next read makes it anew, which
/// can fail as Group::consumer() does.
///
/// One thread at a time. Only read() and read_no_ack() block, apart from syncs: on a disk, every
/// call here is a write. Calls throw as a Group's do, but a read or claim that has taken entries
/// returns them instead.
class SHMQ_API Consumer {
 public:
  Consumer(Consumer&&) noexcept = default;
  Consumer& operator=(Consumer&&) noexcept = default;
  Consumer(const Consumer&) = delete;
  Consumer& operator=(const Consumer&) = delete;
  ~Consumer() = default;

  [[nodiscard]] const std::string& name() const noexcept;

  /// Entries that the group has not yet delivered, now pending with this consumer. Blocks up to
  /// `options.block` for the first, then returns an empty batch.
  Batch read(const ReadOptions& options = {});

  /// Like read(), but the entries count as acknowledged at once: a crash loses them.
  Batch read_no_ack(const ReadOptions& options = {});

  /// This consumer's pending entries above `after`, oldest first, each delivered once more.
  Batch read_pending(Id after = Id::min(), std::size_t count = all);

  /// Takes over those of `ids` that are pending and have been idle for `min_idle`. One that has
  /// been trimmed or removed stops being pending and is not returned.
  Batch claim(std::span<const Id> ids, std::chrono::milliseconds min_idle = {},
              const ClaimOptions& options = {});
  /// Claims as it goes through the pending entries in the stream's order.
  AutoClaim auto_claim(const AutoClaimOptions& options = {});
  /// Claims up to `count` entries that have been idle for `min_idle`: released ones first, and then
  /// the longest idle. With read(), it makes Redis's XREADGROUP CLAIM.
  IdleClaim claim_idle(std::chrono::milliseconds min_idle, std::size_t count = all);

  /// Acknowledges an entry, whichever consumer has it. False if it was not pending.
  bool ack(Id id);
  /// Acknowledges each entry of a batch, and returns how many were pending. Throws
  /// Errc::invalid_argument if the batch was read from another stream. For the batch that it has
  /// just read, it leaves Errc::removed to the next call.
  std::size_t ack(const Batch& batch);

 private:
  friend class Group;
  friend class Selector;
  friend class Worker;
  explicit Consumer(std::shared_ptr<detail::ConsumerState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ConsumerState> state_;
};

/// A consumer group: each entry goes to one of its consumers and stays pending until acknowledged.
/// Thread-safe and cheap to copy. Only seek() and advance_to() block, apart from syncs. Calls throw
/// as a Stream's do, and Errc::no_such_group once the group is destroyed, even if another has taken
/// its name.
class SHMQ_API Group {
 public:
  [[nodiscard]] const std::string& name() const noexcept;

  /// The consumer of this name, made if absent. Past limits::consumers_per_group, it replaces
  /// consumers that have nothing pending and no Consumer in a living process. Throws
  /// Errc::limit_reached if there is none, or too_large for the name.
  [[nodiscard]] Consumer consumer(std::string_view name) const;
  /// False if it existed already. Throws as consumer() does.
  bool create_consumer(std::string_view name) const;
  /// Removes a consumer and, as Redis does, gives up its pending entries for good; claim them first
  /// to keep them. Returns how many there were, which may include any that are acknowledged or
  /// claimed during the call. If it fails, the next use of the name may still complete it.
  std::uint64_t delete_consumer(std::string_view name) const;
  /// Ordered by name.
  [[nodiscard]] std::vector<std::string> consumer_names() const;
  /// Ordered by name.
  [[nodiscard]] std::vector<ConsumerInfo> consumers() const;

  /// False if the entry was not pending.
  bool ack(Id id) const;
  /// Returns how many were pending.
  std::size_t ack(std::span<const Id> ids) const;
  /// Acknowledges each entry and then removes it from the stream. One that was not pending is left
  /// alone, and counts as missing.
  std::vector<Removal> ack_and_remove(std::span<const Id> ids,
                                      References references = References::keep) const;
  /// Takes pending entries from their consumers, for any claim or Worker to have at once; read()
  /// does not return them. Returns how many it took. Redis's XNACK.
  std::size_t release(std::span<const Id> ids, const ReleaseOptions& options = {}) const;

  /// Oldest first.
  [[nodiscard]] std::vector<PendingEntry> pending(const PendingQuery& query = {}) const;
  [[nodiscard]] PendingSummary pending_summary() const;
  /// How many of the stream's entries the group has yet to deliver.
  [[nodiscard]] std::uint64_t lag() const;
  [[nodiscard]] GroupInfo info() const;

  /// Moves the point from which entries are delivered, back or forward. Pending entries stay
  /// pending. As at a group's creation, entries from `start` on that have gone count as missed,
  /// unless `entries_read` is given. Administration: see Stream.
  void seek(Start start, std::optional<std::uint64_t> entries_read = {}) const;
  /// Seeks to just after `id`, unless the group is there or further already. Administration.
  void advance_to(Id id) const;

 private:
  friend class DeadLetters;
  friend class Worker;
  friend class Stream;
  explicit Group(std::shared_ptr<const detail::GroupState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::GroupState> state_;
};

}  // namespace shmq
