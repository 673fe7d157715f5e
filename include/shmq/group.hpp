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
  Id last;                       ///< Likewise.
  std::vector<Share> consumers;  ///< Those with something pending, ordered by name.
};

/// One named member of a group. Its pending entries belong to the name, so a restarted process that
/// uses the same name finds them. One thread at a time. Every call throws Errc::no_such_group once
/// the group is destroyed; after Group::delete_consumer() the next read makes the consumer anew.
class Consumer {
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

  /// Takes over those of `ids` that are pending and have been idle for `min_idle`. One that a trim
  /// has removed stops being pending and is not returned.
  Batch claim(std::span<const Id> ids, std::chrono::milliseconds min_idle = {});

  /// Acknowledges an entry, whichever consumer has it. False if it was not pending.
  bool ack(Id id);
  /// Acknowledges each entry of a batch from this stream, and returns how many were pending.
  std::size_t ack(const Batch& batch);

 private:
  friend class Group;
  friend class Selector;
  explicit Consumer(std::shared_ptr<detail::ConsumerState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ConsumerState> state_;
};

/// A consumer group: each entry goes to one of its consumers and stays pending until acknowledged.
/// Thread-safe and cheap to copy. Calls throw Errc::no_such_group once the group is destroyed, even
/// if another has taken its name.
class Group {
 public:
  [[nodiscard]] const std::string& name() const noexcept;

  /// The consumer of this name, made if absent.
  [[nodiscard]] Consumer consumer(std::string_view name) const;
  /// False if it existed already.
  bool create_consumer(std::string_view name) const;
  /// Removes a consumer and, as Redis does, gives up its pending entries for good; claim them first
  /// to keep them. Returns how many there were, which may include any that are acknowledged or
  /// claimed during the call. If it fails, the next use of the name may still complete it.
  std::uint64_t delete_consumer(std::string_view name) const;
  /// Ordered by name.
  [[nodiscard]] std::vector<std::string> consumer_names() const;

  /// False if the entry was not pending.
  bool ack(Id id) const;
  /// Returns how many were pending.
  std::size_t ack(std::span<const Id> ids) const;

  /// Oldest first.
  [[nodiscard]] std::vector<PendingEntry> pending(const PendingQuery& query = {}) const;
  [[nodiscard]] PendingSummary pending_summary() const;
  /// How many of the stream's entries the group has yet to deliver.
  [[nodiscard]] std::uint64_t lag() const;

  /// Moves the point from which entries are delivered, back or forward. Pending entries stay
  /// pending. Administration: see Stream.
  void seek(Start start) const;

 private:
  friend class Stream;
  explicit Group(std::shared_ptr<const detail::GroupState> state) : state_(std::move(state)) {}

  std::shared_ptr<const detail::GroupState> state_;
};

}  // namespace shmq
