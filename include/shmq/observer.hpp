// Looking at a store from outside: for monitoring, and for finding out why it is stuck.
//
// An observer only copies bytes out of the files. It is no peer, holds nothing that a writer could
// wait for, and needs no more than permission to read. So its figures are exact for a store at
// rest, and for a busy one they come from moments a few microseconds apart.
#pragma once

#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/error.hpp>
#include <shmq/export.hpp>
#include <shmq/keys.hpp>
#include <shmq/options.hpp>

namespace shmq {

namespace observe {
class Follower;
class ObservedStore;
}  // namespace observe

/// A PID as its own process sees it, which in a container differs from the host's.
using ProcessId = std::uint32_t;

struct ConsumerView {
  enum class State : std::uint8_t {
    unused,  ///< No process has read or claimed under this name.
    alive,   ///< Its process exists, though it may be stopped.
    asleep,  ///< Its process is waiting for this group's entries.
    dead,    ///< Its process has exited, or closed the store.
  };

  std::string name;
  State state = State::unused;
  ProcessId process = 0;
  std::uint64_t pending = 0;
  Time seen{};  ///< When it last tried to read or claim.
};

struct GroupView {
  struct Pending {
    Id id;
    std::optional<std::string> consumer;  ///< Empty if it has been released.
    /// When it was last delivered. That is not kept for an entry that waits for a retry, which
    /// gives the time in its ID instead.
    Time delivered{};
    std::uint32_t deliveries = 0;
    std::optional<Time> retry_at{};  ///< Set if it waits for a retry.
  };

  std::string name;
  Id last_delivered_id;
  /// Rises by one for each entry that the group reads or passes over. Only differences matter.
  /// A seek moves it either way.
  std::uint64_t position = 0;
  std::uint64_t furthest_position = 0;  ///< The highest that `position` has been. It never falls.
  std::uint64_t lag = 0;
  /// Entries that went before the group read them. Its next read moves them into `missed`.
  std::uint64_t overrun = 0;
  std::uint64_t pending = 0;
  std::uint64_t retrying = 0;      ///< The part of `pending` that waits for a worker's retry.
  std::optional<Time> next_retry;  ///< When the first of those is due.
  /// Dead letters that have been handed back and are not finished. Only from Observer::key().
  std::uint64_t retried_letters = 0;

  // Totals since the group was created, as in GroupInfo.
  std::uint64_t missed = 0;
  std::uint64_t dropped = 0;  ///< Entries that were recycled while they were pending.
  std::uint64_t dead_lettered = 0;

  std::optional<Pending> oldest_pending;  ///< The one with the lowest ID.
  std::vector<ConsumerView> consumers;    ///< Ordered by name.
};

struct SegmentView {
  enum class State : std::uint8_t {
    live,      ///< It has entries that are still to be read, or that no group is there to read.
    pending,   ///< Every group has read it, and one has not acknowledged all of it.
    consumed,  ///< Every group has finished with it, or its entries are gone.
    pinned,    ///< No longer, or not yet, part of the key: a batch or a reservation has it.
    free,      ///< Spare.
  };

  State state = State::live;
  std::uint64_t bytes = 0;
  std::uint64_t entries = 0;
  std::vector<ProcessId> pinned_by;
};

/// What keeps a key's oldest entries from being recycled.
struct Hold {
  enum class Cause : std::uint8_t {
    nothing,
    policy,    ///< Policy::keep_all.
    no_group,  ///< With no group, nothing counts as consumed.
    unread,    ///< `group` has yet to read them.
    pending,   ///< `group` has not acknowledged its `oldest_pending`.
    elements,  ///< A list's have not been popped.
  };

  Cause cause = Cause::nothing;
  std::size_t group = 0;  ///< An index into KeyView::groups.
};

/// Why adds to a stream or list fail or wait.
enum class Refusal : std::uint8_t {
  none,
  full,    ///< It is at its capacity, or at its limit of segments. KeyView::hold says who keeps it.
  pinned,  ///< Batches and reservations hold all the memory, slots or pins that they may.
  no_space,  ///< The file system cannot supply its next segment. See KeyView::shortage.
};

/// A living process whose batches or reservations keep memory that is no part of the key.
struct Pinner {
  ProcessId process = 0;
  std::uint64_t bytes = 0;  ///< A segment that two processes pin counts for both.
  std::uint64_t pins = 0;   ///< How many batches and reservations it has.
};

/// What fills a file system.
struct Shortage {
  std::uint64_t free_bytes = 0;
  std::uint64_t store_bytes = 0;
  std::uint64_t other_bytes = 0;             ///< Taken by files that are not the store's.
  std::string largest_file{};                ///< Of the store's.
  std::optional<std::string> largest_key{};  ///< The stream or list in that file, if it has one.
  std::uint64_t largest_bytes = 0;
};

struct KeyView {
  /// Unless it is sound, only the name, type, file and memory are known.
  enum class Condition : std::uint8_t {
    sound,            ///< As far as was looked. Observer::check() looks at everything.
    awaits_recovery,  ///< After a reboot; the next peer to open it sees to that.
    unreadable,       ///< See `fault`.
  };

  std::string name;  ///< The file's, if the key's cannot be read.
  KeyType type = KeyType::none;
  std::string file;
  Condition condition = Condition::sound;
  std::string fault;

  std::uint64_t length = 0;  ///< Entries, elements, or a string's bytes.
  std::uint64_t memory_bytes = 0;
  std::optional<Deadline> deadline;

  // Streams and lists.
  std::uint64_t capacity = 0;
  std::uint64_t used_bytes = 0;
  std::uint64_t added = 0;    ///< Ever. Unlike StreamInfo::entries_added, it cannot be set.
  std::uint64_t refused = 0;  ///< Writes that have failed for lack of room, slots or pins, ever.
  Policy policy = Policy::recycle_consumed;
  /// What the names of the streams for its scheduled entries and retried letters begin with, if it
  /// has ever had any.
  std::string companion_prefix;

  // From Detail::groups up.
  std::uint64_t held_bytes = 0;  ///< The part of `used_bytes` that an add could not recycle.
  std::uint64_t popped = 0;      ///< From a list, ever.
  /// How far `used_bytes` may exceed the capacity, for segments that a few entries keep alive.
  std::uint64_t stranded_allowance = 0;
  std::uint64_t pinned_bytes = 0;  ///< Beyond `used_bytes`, in SegmentView::State::pinned.
  std::vector<Pinner> pinners;     ///< The largest first.
  /// Consumed history and spare segments, which give way when the file system is full.
  std::uint64_t reclaimable_bytes = 0;
  /// What its next segment needs from the file system. Zero if it can reuse one, or gets none.
  std::uint64_t next_segment_bytes = 0;
  std::optional<Id> first_id;
  Id last_id;
  std::vector<GroupView> groups;           ///< Ordered by name.
  std::vector<ProcessId> blocked_writers;  ///< One for each thread that waits for room.
  std::vector<ProcessId> sleeping_readers;
  /// For a write like the last one if that found no room, or else for an entry of the usual size.
  Refusal refusal = Refusal::none;
  bool is_full = false;  ///< Whether there is a refusal, of whichever kind.
  Hold hold;
  std::optional<Shortage> shortage;  ///< With Refusal::no_space.

  // Only from Observer::key(), and from Detail::groups up.
  std::uint64_t scheduled = 0;  ///< Entries that wait for their time: see Stream::schedule().
  std::optional<Time> next_scheduled;

  /// With Detail::segments. Oldest first, and then the pinned and the free.
  std::vector<SegmentView> segments;
};

enum class Detail : std::uint8_t { sizes, groups, segments };

struct StoreView {
  std::vector<ProcessId> peers;  ///< One for each attachment.
  std::uint64_t logs = 0;        ///< Files of streams and lists.
  std::uint64_t strings = 0;     ///< Some may have expired.
  std::uint64_t subscribers = 0;
  std::uint64_t memory_bytes = 0;
  std::uint64_t free_bytes = 0;  ///< In its file system.
  unsigned mode = 0;
  unsigned owner = 0;
  std::optional<SyncPolicy> sync;  ///< Empty for a store in memory.
  bool awaits_recovery = false;
  /// Failures that no call could report, because its commit had come or the work was not its own.
  std::uint64_t background_failures = 0;
};

/// Something that Observer::check() has to say. The texts are printable ASCII.
struct Finding {
  enum class Severity : std::uint8_t { note, warning, fault };
  /// What repair_store() would do about it.
  enum class Repair : std::uint8_t { none, adopt, salvage, set_aside, remove, set_mode };

  Severity severity = Severity::fault;
  std::string file{};  ///< Empty for the store as a whole.
  std::string problem{};
  std::string remedy{};
  Repair repair = Repair::none;
  std::string loss{};  ///< What the repair would lose. Empty for nothing.

  friend bool operator==(const Finding&, const Finding&) = default;
};

struct TailOptions {
  /// Leaves out the entries up to this ID. Unless it is 0-0, later ones that have gone are missed.
  Id after{};
  /// Begins no more than this many entries before the end.
  std::optional<std::uint64_t> last{};
  /// Whether to go on past the entries that there are now.
  bool follows = false;
};

/// Copies of one stream's entries, oldest first. One thread at a time, across copies of a Tail.
class SHMQ_API Tail {
 public:
  struct Page {
    std::span<const Entry> entries;  ///< Good until the next read().
    std::uint64_t missed = 0;        ///< Overwritten or trimmed just before these, unread.
    /// The start had gone with its segment, so some of `missed` may lie before the start.
    bool missed_is_upper_bound = false;
  };

  /// Nobody wakes an observer, so it polls, for up to `options.block`. Throws Errc::stream_deleted,
  /// removed or corrupt.
  Page read(const ReadOptions& options = {});
  /// Never, if it follows.
  [[nodiscard]] bool has_ended() const noexcept;

 private:
  friend class Observer;
  explicit Tail(std::shared_ptr<observe::Follower> state) : state_(std::move(state)) {}

  std::shared_ptr<observe::Follower> state_;
};

/// One thread at a time, copies included; the static calls are thread-safe.
/// Nothing here but Tail::read() blocks.
class SHMQ_API Observer {
 public:
  /// Takes a name as Store::open() does, but creates nothing. Throws Errc::untrusted or
  /// permission_denied, and std::errc::no_such_file_or_directory if there is no store.
  static Observer open(std::string_view name);
  /// The stores directly in this directory that this user may look into. Ordered.
  static std::vector<std::filesystem::path> find_stores(
      const std::filesystem::path& directory = "/dev/shm");

  [[nodiscard]] const std::filesystem::path& path() const noexcept;

  // The calls below throw Errc::removed once the store's directory has gone. A key that cannot be
  // read is no error.

  [[nodiscard]] StoreView store() const;
  /// Streams and lists, ordered by name. Later calls skip the history that earlier ones found
  /// acknowledged.
  [[nodiscard]] std::vector<KeyView> logs(Detail detail = Detail::sizes) const;
  /// As logs(), but with the strings too.
  [[nodiscard]] std::vector<KeyView> keys(Detail detail = Detail::sizes) const;
  [[nodiscard]] std::optional<KeyView> key(std::string_view name,
                                           Detail detail = Detail::segments) const;

  /// Empty if there is no such key. Throws Errc::wrong_type, corrupt or, for a stream that awaits
  /// recovery, std::errc::resource_unavailable_try_again.
  [[nodiscard]] std::optional<Tail> tail(std::string_view name,
                                         const TailOptions& options = {}) const;

  /// Reads every file through, and looks at the surroundings. The store is healthy if no finding is
  /// a fault. It may be in use meanwhile. Whether a key takes adds is in KeyView::refusal.
  [[nodiscard]] std::vector<Finding> check() const;

 private:
  explicit Observer(std::shared_ptr<observe::ObservedStore> observed)
      : observed_(std::move(observed)) {}

  std::shared_ptr<observe::ObservedStore> observed_;
};

}  // namespace shmq
