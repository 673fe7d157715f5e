// Limits, and the option structs that calls take. All are meant for designated initialisers.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/id.hpp>

namespace shmq {

namespace limits {
inline constexpr std::size_t stream_name_bytes = 2048;
inline constexpr std::size_t group_name_bytes = 255;
inline constexpr std::size_t consumer_name_bytes = 255;
inline constexpr std::size_t groups_per_stream = 64;
inline constexpr std::size_t consumers_per_group = 2048;
/// Threads asleep in one store at one time.
inline constexpr std::size_t sleepers_per_store = 8192;
/// Live batches, live reservations and calls in progress on one stream.
inline constexpr std::size_t pins_per_stream = 16384;
/// One entry, or one batch of entries. Half the stream's capacity is a limit too.
inline constexpr std::size_t entry_bytes = std::size_t{32} << 20;
inline constexpr std::uint64_t min_capacity = std::uint64_t{16} << 10;
inline constexpr std::uint64_t max_capacity = std::uint64_t{128} << 30;
inline constexpr std::chrono::seconds token_lifetime{86'400};
inline constexpr std::uint32_t tokens_per_producer = 10'000;
}  // namespace limits

/// Waits are measured on the monotonic clock, and signals do not shorten them.
using Duration = std::chrono::nanoseconds;
inline constexpr Duration forever = Duration::max();
inline constexpr Duration default_spin = std::chrono::microseconds(20);
/// A count with no limit.
inline constexpr std::size_t all = SIZE_MAX;

/// When a store on a disk syncs, beyond Store::sync(). One in memory never does.
struct SyncPolicy {
  enum class Mode : std::uint8_t { always, interval, never };

  /// A write returns only once it is on the disk.
  static constexpr SyncPolicy always() noexcept { return {}; }
  /// A write is on the disk within this time, from a millisecond to a day, unless its process dies
  /// first. For that, each Store that writes starts one thread.
  static constexpr SyncPolicy every(std::chrono::milliseconds time) noexcept {
    return {Mode::interval, time};
  }
  /// Left to the kernel.
  static constexpr SyncPolicy never() noexcept { return {Mode::never, {}}; }

  Mode mode = Mode::always;
  std::chrono::milliseconds interval{};
  friend bool operator==(const SyncPolicy&, const SyncPolicy&) = default;
};

struct StoreOptions {
  /// Permission bits for the files of a new store; the umask does not apply. Bits for the group or
  /// for others also declare the store shared, without which another user's store is refused.
  unsigned mode = 0600;
  /// The Unix group, by name or number, that owns a new store's files.
  std::optional<std::string> group{};
  /// Replaces the default, SyncPolicy::always(), for all processes. Once one has been chosen,
  /// another is refused. After Store::set_sync_policy() this is ignored.
  std::optional<SyncPolicy> sync{};
};

/// What a stream does when an add finds it at its capacity.
enum class Policy : std::uint8_t {
  recycle_consumed,  ///< Reuse entries that every group has acknowledged; else the add is "full".
  drop_oldest,       ///< Reuse the oldest entries, pending or not. Overrun readers are told.
  keep_all,          ///< Only a trim makes room.
};

/// Settings take effect whichever process opens the stream first: each replaces a default. Once one
/// has been chosen, a larger capacity raises it, a smaller one is ignored, and another policy is
/// refused. A setting that has been changed on the open stream, as by `shmq configure`, prevails,
/// and the option is then ignored.
struct StreamOptions {
  /// Bytes for entries. By default 256 MiB, or if that is less, a quarter of the file system or of
  /// the cgroup's memory limit.
  std::optional<std::uint64_t> capacity{};
  /// By default Policy::recycle_consumed.
  std::optional<Policy> policy{};
  /// Groups to create, at the oldest entry, if they are absent. When every process that opens the
  /// stream names all of its groups, none loses entries by starting late.
  std::vector<std::string> groups{};
};

/// A moment on the wall clock.
using Time = std::chrono::sys_time<std::chrono::milliseconds>;

/// What removing an entry does about the groups that have not finished with it.
enum class References : std::uint8_t {
  keep,     ///< Where it is pending it stays so, without its fields. Redis's KEEPREF.
  remove,   ///< It stops being pending. DELREF.
  respect,  ///< It is not removed until every group has read and acknowledged it. ACKED.
};

/// What became of an entry that was to be removed.
enum class Removal : std::uint8_t { missing, removed, retained };

/// Removes the oldest entries until both bounds hold.
struct TrimOptions {
  std::optional<std::uint64_t> max_length{};
  std::optional<Id> min_id{};
  /// With References::respect, entries that are pending are passed over for newer ones.
  References references = References::keep;
  /// The most entries to remove.
  std::uint64_t limit = all;
};

/// Makes an add safe to repeat: while the stream remembers the token, another add with it adds
/// nothing and returns the first one's ID, even if that entry has since been removed.
struct Token {
  /// The producer's name, which must stay the same when it restarts. Empty for no token.
  std::string_view producer{};
  /// Tells this message from the producer's others. If empty, the content does, whatever the order
  /// of its fields.
  std::string_view message{};
};

/// A stream remembers each producer's newest `per_producer` tokens, for `lifetime` each.
struct TokenWindow {
  std::chrono::seconds lifetime{100};
  std::uint32_t per_producer = 100;
  friend bool operator==(const TokenWindow&, const TokenWindow&) = default;
};

struct AddOptions {
  /// The entry's ID, in place of the clock's. In a batch, the first entry's; the rest count up.
  std::optional<Id> id{};
  /// The ID's first part alone, like Redis's `<ms>-*`.
  std::optional<std::uint64_t> ms{};
  /// Adds only if this is still the stream's last ID, and else fails with Errc::conflict. The check
  /// and the add are one step. A stream that has had no entry has the last ID `Id::min()`.
  std::optional<Id> if_last_id{};
  /// A reservation cannot have a token.
  Token token{};
  /// After adding, trim to this many entries, consumed or not. On a full stream this trim and the
  /// next come first, and stand even if the add then fails.
  std::optional<std::uint64_t> max_length{};
  /// After adding, trim the entries below this ID, consumed or not.
  std::optional<Id> min_id{};
  /// Applies to the trims by `max_length` and `min_id`.
  References references = References::keep;
  /// How long to wait for room before failing with Errc::full.
  Duration block{};
  /// Ends the wait early.
  std::stop_token stop{};
};

struct WaitOptions {
  Duration block{};
  std::stop_token stop{};
  /// How much of `block` to spend polling before going to sleep, from zero to `forever`.
  Duration spin = default_spin;
};

struct ReadOptions {
  /// The most entries to return; at least 1.
  std::size_t count = 64;
  /// How long to wait for the first entry. Zero polls once.
  Duration block{};
  /// Ends the wait early.
  std::stop_token stop{};
  /// How much of `block` to spend polling before going to sleep, from zero to `forever`.
  Duration spin = default_spin;
};

/// The entries from `first` to `last`, both included, and at most `count` of them.
struct Range {
  Id first = Id::min();
  Id last = Id::max();
  std::size_t count = all;
};

/// Where a reader or a group begins. If entries from there on have gone already, the first read
/// counts them in Batch::missed(). A stream does not keep the IDs of entries whose room it has
/// reused, so for a start among those the count is the whole gap, which may be too many.
struct Start {
  enum class Kind : std::uint8_t { after, now, newest };

  /// With the first entry that was ever added, or else the oldest that the stream still holds.
  static constexpr Start oldest() noexcept { return {}; }
  /// With the first entry above `id`, which may lie in the future.
  static constexpr Start after(Id id) noexcept { return {Kind::after, id}; }
  /// With the first entry of that millisecond or later, by its ID.
  template <class Unit>
  static constexpr Start at(std::chrono::sys_time<Unit> time) noexcept {
    const auto ms = std::chrono::floor<std::chrono::milliseconds>(time).time_since_epoch().count();
    return ms <= 0 ? oldest() : after({static_cast<std::uint64_t>(ms) - 1, UINT64_MAX});
  }
  /// With the next entry to be added.
  static constexpr Start now() noexcept { return {Kind::now, {}}; }
  /// With the newest entry, or the next one if the stream is empty.
  static constexpr Start newest() noexcept { return {Kind::newest, {}}; }

  /// This start, except that entries that have gone already do not count as missed.
  [[nodiscard]] constexpr Start ignoring_gone() const noexcept { return {kind, id, true}; }

  Kind kind = Kind::after;
  Id id{};
  bool ignores_gone = false;
};

}  // namespace shmq
