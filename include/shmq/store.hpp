#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/export.hpp>
#include <shmq/keys.hpp>
#include <shmq/list.hpp>
#include <shmq/options.hpp>
#include <shmq/stream.hpp>
#include <shmq/subscriber.hpp>

namespace shmq {

namespace detail {
struct StoreState;
}

/// A directory of keys and channels that processes share. Thread-safe and cheap to copy. Only
/// rename() waits for other processes, apart from what shmq.hpp says of disks.
class SHMQ_API Store {
 public:
  /// Opens the store, creating it if absent. A bare name is a folder under /dev/shm; anything with
  /// a slash is a path, whose parent must exist. Throws Errc::permission_denied, untrusted,
  /// foreign_file, version_mismatch, corrupt, unsupported or no_space; and invalid_argument for an
  /// impossible name, mode or group, or a sync policy other than the one chosen before.
  static Store open(std::string_view name, const StoreOptions& options = {});

  [[nodiscard]] const std::filesystem::path& path() const noexcept;

  /// Whether it is on a disk, and so outlives a reboot. If not, the next two do nothing, and the
  /// policy is SyncPolicy::never().
  [[nodiscard]] bool is_durable() const noexcept;
  /// Blocks until all that any process had written is on the disk. Throws Errc::sync_failed.
  void sync() const;
  /// For all processes, and kept in the store. Blocks and fails as sync() does.
  void set_sync_policy(const SyncPolicy& policy) const;
  [[nodiscard]] SyncPolicy sync_policy() const;

  /// Strings, expiry, key events, and the calls that take a key of any type.
  [[nodiscard]] Keys keys() const;

  /// Gives a key of any type the name `to`, with its deadline, groups and pending entries. False if
  /// there is no such key. A key that has that name is replaced: a string by a string in one step,
  /// and otherwise by deleting it first. Wherever the caller dies, the key has one of its two
  /// names.
  ///
  /// To handles it is as if the old name had been deleted. An add or a push is either in the key
  /// before anyone sees its new name, or never; other calls that are under way may still take
  /// effect on it. If either key is a stream or list, it waits for other such renames. Throws
  /// Errc::too_large, no_space or sync_failed.
  bool rename(std::string_view from, std::string_view to) const;

  /// The stream of this name, which may be any bytes; created if absent. Throws Errc::wrong_type
  /// if the name is a string's or a list's, as do find_stream() and destroy_stream(). Also throws
  /// too_large for the name, and invalid_argument for a capacity past the limits or a policy other
  /// than the one chosen before.
  Stream stream(std::string_view name, const StreamOptions& options = {}) const;
  [[nodiscard]] std::optional<Stream> find_stream(std::string_view name) const;
  /// Ordered by name.
  [[nodiscard]] std::vector<std::string> stream_names() const;

  /// As Stream::destroy(), but also removes a stream whose file is damaged. False if there was
  /// none.
  bool destroy_stream(std::string_view name) const;

  /// A handle for the list of this name, which need not exist. It throws only if a capacity is
  /// chosen, and then as List's calls do.
  [[nodiscard]] List list(std::string_view name, const ListOptions& options = {}) const;

  /// Puts the message in the buffer of every subscriber of the channel, whose name may be any
  /// bytes, and returns the number of deliveries. With none, the message is gone. A buffer that
  /// cannot take it is left out of that number, and its subscriber is told of a miss. A subscriber
  /// that has died may be counted for another quarter of a second. Throws Errc::too_large for a
  /// name past limits::channel_bytes. If this process lacks the descriptors, memory or rights to
  /// reach a buffer, it serves the others and then throws. It never waits for a subscriber.
  std::size_t publish(std::string_view channel, std::string_view payload) const;
  /// As above, but first offers each delivery to `hand_over`. One that it takes is counted.
  std::size_t publish(std::string_view channel, std::string_view payload,
                      const HandOver& hand_over) const;
  /// A new subscriber, with no subscriptions yet. Throws Errc::limit_reached or no_space, and
  /// invalid_argument for a capacity past a stream's limits.
  [[nodiscard]] Subscriber subscriber(const SubscriberOptions& options = {}) const;

  /// The channels that a living subscriber has by name, or those of them that match. Ordered.
  /// Throws Errc::too_large for a pattern past limits::channel_bytes.
  [[nodiscard]] std::vector<std::string> channels(
      std::optional<std::string_view> pattern = std::nullopt) const;
  /// How many living subscribers have this channel by name.
  [[nodiscard]] std::size_t subscriber_count(std::string_view channel) const;
  /// How many different patterns they have.
  [[nodiscard]] std::size_t pattern_count() const;

 private:
  friend class DeferredSync;
  explicit Store(std::shared_ptr<detail::StoreState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StoreState> state_;
};

}  // namespace shmq
