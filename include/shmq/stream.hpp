#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/error.hpp>
#include <shmq/export.hpp>
#include <shmq/group.hpp>
#include <shmq/options.hpp>
#include <shmq/reader.hpp>
#include <shmq/request.hpp>

namespace shmq {

namespace detail {
struct PlainAdd;
class ProducerState;
struct StreamState;
}  // namespace detail

class Producer;

struct ReserveOptions {
  /// The entry has these, and then the reserved bytes as `payload_field`. With none it is raw.
  std::vector<Field> fields{};
  /// Of the payload, for its writer and its readers: a power of two up to 4096.
  std::size_t align = payload_alignment;

  // For getting room, as in AddOptions. The trim after the add is commit()'s to ask for.
  std::optional<std::uint64_t> max_length{};
  std::optional<Id> min_id{};
  References references = References::keep;
  Duration block{};
  std::stop_token stop{};
};

/// Room in a stream for one payload, to fill in place. It delays nobody: entries take their
/// order when they are committed. Destroying it uncommitted adds nothing. One thread at a time.
/// Once it is committed or moved from, shrink() and commit() throw Errc::invalid_argument.
class SHMQ_API Reservation {
 public:
  Reservation() noexcept;
  Reservation(Reservation&& other) noexcept;
  Reservation& operator=(Reservation&& other) noexcept;
  Reservation(const Reservation&) = delete;
  Reservation& operator=(const Reservation&) = delete;
  ~Reservation();

  /// The bytes to fill, with whatever they held before. Empty once committed. A
  /// commit that fails keeps their content but may move them, so ask again.
  [[nodiscard]] std::span<std::byte> bytes() const& noexcept;
  void bytes() const&& = delete;  ///< A temporary gives its bytes back at once.

  /// Keeps only the first `size` bytes. Throws Errc::invalid_argument if that is more than now.
  void shrink(std::size_t size);

  /// Adds the entry; blocks and fails as Stream::add() does, and can be called again after failing.
  /// It can be "full" only if other writers have used up the stream since reserve().
  Id commit(const AddOptions& options = {});
  /// As commit(), returning the error's code.
  Result<Id> try_commit(const AddOptions& options = {}) noexcept;

 private:
  friend class Stream;
  struct SHMQ_INTERNAL State;
  [[nodiscard]] State& state() noexcept;
  [[nodiscard]] const State& state() const noexcept;

  alignas(8) std::byte storage_[256];  // The State, kept here so that nothing is allocated.
};

struct StreamInfo {
  std::uint64_t length = 0;
  std::uint64_t entries_added = 0;  ///< Ever, trimmed ones included.
  Id last_id;                       ///< Of the last entry added, trimmed or not.
  std::uint64_t capacity = 0;
  Policy policy = Policy::recycle_consumed;
  std::uint64_t used_bytes = 0;    ///< The part of the capacity that entries now occupy.
  std::uint64_t memory_bytes = 0;  ///< All that the stream's file takes, groups and spares too.
  Id max_removed_id;               ///< The highest that remove() has taken; trims do not count.
};

/// Figures in StreamInfo to overwrite, as when a stream is copied. Nothing else depends on them.
struct StreamCounters {
  std::optional<std::uint64_t> entries_added{};
  std::optional<Id> max_removed_id{};
};

struct TokenInfo {
  TokenWindow window;
  std::uint64_t producers = 0;  ///< Producers with a token that is remembered.
  std::uint64_t tokens = 0;     ///< Remembered now.
  std::uint64_t added = 0;      ///< Adds with a new token, ever. One cut short may not count.
  std::uint64_t repeated = 0;   ///< Adds whose token was known, ever.
};

/// Names a scheduled entry to Stream::cancel(), in any process, also after a reboot or a snapshot.
struct ScheduleTicket {
  Id id;
  std::uint8_t tier = 0;
  std::uint64_t stream = 0;  ///< Tells its stream from others, under any name.

  friend bool operator==(const ScheduleTicket&, const ScheduleTicket&) = default;
};

/// An ordered log of entries. Thread-safe and cheap to copy.
///
/// Calls throw Errc::stream_deleted once it has been deleted or renamed, or has expired. shmq.hpp
/// lists what any call can throw.
///
/// Calls marked "administration" take a file lock that the kernel frees on death. They wait for one
/// another on the same stream, and nothing else waits for them. Only those, the adding calls and
/// syncs block.
class SHMQ_API Stream {
 public:
  [[nodiscard]] const std::string& name() const noexcept;
  /// False once calls throw Errc::stream_deleted. Unlike a read, it adds no scheduled entries.
  [[nodiscard]] bool exists() const;

  /// Adds an entry, which every reader can see once this returns. Blocks up to `options.block` for
  /// room. Throws Errc::full, too_large, id_too_small, ids_exhausted, conflict, no_space or pinned;
  /// and invalid_argument for no fields, or limit_reached if the table of tokens is full.
  Id add(const Message& message, const AddOptions& options = {}) const;
  Id add(std::initializer_list<Field> fields, const AddOptions& options = {}) const {
    return add(Message(fields), options);
  }
  /// Adds all of the messages, one after another with nothing between them, or none. Returns the
  /// last one's ID. Throws Errc::invalid_argument for no messages. Otherwise as add().
  Id add_batch(std::span<const Message> messages, const AddOptions& options = {}) const;
  Id add(const AlignedPayload& payload, const AddOptions& options = {}) const;
  /// Room for a payload of `size` bytes. Blocks and fails as add() does. A payload of at least
  /// 512 KiB and 1/512 of the capacity is never copied; a smaller one may be, once, by its commit.
  [[nodiscard]] Reservation reserve(std::size_t size, const ReserveOptions& options = {}) const;
  /// For a caller that gives reserve() and commit() the same options.
  template <std::same_as<AddOptions> Options>
  [[nodiscard]] Reservation reserve(std::size_t size, const Options& options) const {
    return reserve(size, for_room(options));
  }

  /// Each `try_` call is as the call without that prefix, but returns the error's code. "Full"
  /// costs no exception and no allocation.
  Result<Id> try_add(const Message& message, const AddOptions& options = {}) const noexcept;
  Result<Id> try_add(std::initializer_list<Field> fields,
                     const AddOptions& options = {}) const noexcept {
    return try_add(Message(fields), options);
  }
  Result<Id> try_add_batch(std::span<const Message> messages,
                           const AddOptions& options = {}) const noexcept;
  Result<Id> try_add(const AlignedPayload& payload, const AddOptions& options = {}) const noexcept;
  Result<Reservation> try_reserve(std::size_t size,
                                  const ReserveOptions& options = {}) const noexcept;
  template <std::same_as<AddOptions> Options>
  Result<Reservation> try_reserve(std::size_t size, const Options& options) const noexcept {
    return try_reserve(size, for_room(options));
  }

  /// A handle for one thread's adds, which are faster through it.
  [[nodiscard]] Producer producer() const;

  /// Adds the entry once its time has come by the wall clock, and exactly once, even if this
  /// process has gone by then. Whoever reads the stream or waits on it at that time, or else next,
  /// makes the add. Until then the entry lies in a companion stream, which follows this one
  /// through renames and ends with it, and takes no room here. Throws as add() does, without
  /// waiting for room.
  ScheduleTicket schedule(const Message& message, Duration delay) const;
  ScheduleTicket schedule(const Message& message, Time time) const;
  ScheduleTicket schedule(std::initializer_list<Field> fields, Duration delay) const {
    return schedule(Message(fields), delay);
  }
  ScheduleTicket schedule(std::initializer_list<Field> fields, Time time) const {
    return schedule(Message(fields), time);
  }
  /// True if the entry will now never be added. False if its add has begun, or it was cancelled
  /// before.
  /// Throws Errc::invalid_argument for another stream's ticket.
  bool cancel(const ScheduleTicket& ticket) const;

  /// Adds a request, and blocks until a worker's Job::reply(). Empty after the timeout or a stop.
  /// Unless it is raw, its handler sees the field `reply.to` before its own. Throws as add() and
  /// Store::subscriber() do.
  [[nodiscard]] std::optional<Response> request(const Message& message,
                                                const RequestOptions& options = {}) const;
  [[nodiscard]] std::optional<Response> request(std::initializer_list<Field> fields,
                                                const RequestOptions& options = {}) const {
    return request(Message(fields), options);
  }
  /// For several requests in flight at once.
  [[nodiscard]] Requester requester() const;

  [[nodiscard]] std::uint64_t length() const;
  /// Of the last entry added, removed or not; or as set_last_id() left it.
  [[nodiscard]] Id last_id() const;
  [[nodiscard]] StreamInfo info() const;
  [[nodiscard]] TokenInfo token_info() const;

  /// Oldest first.
  [[nodiscard]] Batch range(const Range& range = {}) const;
  /// Newest first; `range.count` counts from `range.last`.
  [[nodiscard]] Batch reverse_range(const Range& range = {}) const;
  [[nodiscard]] Reader reader(Start start = Start::oldest()) const;

  /// Remove the oldest entries, consumed or not, and return how many went.
  std::uint64_t trim_to_length(std::uint64_t max_length) const;
  std::uint64_t trim_before(Id min_id) const;
  std::uint64_t trim(const TrimOptions& options) const;

  /// Removes entries from anywhere in the stream, one by one, and answers for each. Memory is freed
  /// a whole segment at a time, so a removal frees nothing until the rest of its segment has gone.
  std::vector<Removal> remove(std::span<const Id> ids,
                              References references = References::keep) const;
  /// False if there was no such entry.
  bool remove(Id id) const { return remove(std::span(&id, 1)).front() == Removal::removed; }

  /// Sets the ID that the next entry must exceed. Throws Errc::id_too_small if it is below the
  /// newest entry's, and Errc::full. An empty stream takes any ID, and forgets what was pending.
  void set_last_id(Id id, const StreamCounters& counters = {}) const;
  /// A change makes the stream forget all tokens. Throws Errc::invalid_argument past the limits.
  void set_token_window(const TokenWindow& window) const;

  /// The group of this name. If it is absent, creates it at `start`, which is administration and
  /// throws Errc::too_large for the name, or limit_reached past limits::groups_per_stream.
  Group group(std::string_view name, Start start = Start::oldest()) const;
  /// Administration. Throws Errc::group_exists, or as group() does. GroupInfo has `entries_read`.
  Group create_group(std::string_view name, Start start = Start::oldest(),
                     std::optional<std::uint64_t> entries_read = {}) const;
  [[nodiscard]] std::optional<Group> find_group(std::string_view name) const;
  /// Wakes its blocked consumers, which throw. False if there was none. Administration.
  bool destroy_group(std::string_view name) const;
  /// Ordered by name.
  [[nodiscard]] std::vector<std::string> group_names() const;

  /// Takes effect at once for all processes, and prevails over their StreamOptions. A lower
  /// capacity removes nothing by itself: the policy applies at the next add that needs room. Throws
  /// Errc::invalid_argument past the limits.
  void set_capacity(std::uint64_t bytes) const;
  void set_policy(Policy policy) const;

  /// Takes the memory for the whole capacity now, keeps it, and maps it into this process, so that
  /// the first lap is as fast as the later ones. Call it in each process, after creating the
  /// groups, with the size of a typical entry. Throws Errc::no_space.
  void prefault(std::size_t entry_bytes = 64) const;

  /// Store::sync() for this stream and its groups alone.
  void sync() const;

  /// Deletes the stream with its groups, and wakes all who wait on it. Live batches stay readable.
  /// Does nothing if it has gone already.
  void destroy() const;

 private:
  friend struct detail::PlainAdd;
  friend class Producer;
  friend class Requester;
  friend class Store;
  explicit Stream(std::shared_ptr<detail::StreamState> state) : state_(std::move(state)) {}
  static ReserveOptions for_room(const AddOptions& options) noexcept;
  bool reserve_into(Reservation& reservation, std::size_t size,
                    const ReserveOptions& options) const;

  std::shared_ptr<detail::StreamState> state_;
};

/// Adds to a stream exactly as the Stream does, but remembers the stream's end between calls, which
/// makes each of them faster. One thread at a time. A stream may have any number of producers
/// beside its other writers, and one that is idle holds nobody up.
class SHMQ_API Producer {
 public:
  Producer(Producer&&) noexcept = default;
  Producer& operator=(Producer&& other) noexcept {
    state_ = std::move(other.state_);  // Before the stream, which the old state needs.
    stream_ = std::move(other.stream_);
    return *this;
  }
  ~Producer() = default;

  [[nodiscard]] const Stream& stream() const noexcept { return stream_; }

  Id add(const Message& message, const AddOptions& options = {});
  Id add(std::initializer_list<Field> fields, const AddOptions& options = {}) {
    return add(Message(fields), options);
  }
  Id add_batch(std::span<const Message> messages, const AddOptions& options = {});
  Id add(const AlignedPayload& payload, const AddOptions& options = {}) {
    return stream_.add(payload, options);
  }
  template <class Options = ReserveOptions>
  [[nodiscard]] Reservation reserve(std::size_t size, const Options& options = {}) {
    return stream_.reserve(size, options);
  }

  Result<Id> try_add(const Message& message, const AddOptions& options = {}) noexcept;
  Result<Id> try_add(std::initializer_list<Field> fields, const AddOptions& options = {}) noexcept {
    return try_add(Message(fields), options);
  }
  Result<Id> try_add_batch(std::span<const Message> messages,
                           const AddOptions& options = {}) noexcept;
  Result<Id> try_add(const AlignedPayload& payload, const AddOptions& options = {}) noexcept {
    return stream_.try_add(payload, options);
  }
  template <class Options = ReserveOptions>
  Result<Reservation> try_reserve(std::size_t size, const Options& options = {}) noexcept {
    return stream_.try_reserve(size, options);
  }

 private:
  friend struct detail::PlainAdd;
  friend class Stream;
  Producer(Stream stream, std::shared_ptr<detail::ProducerState> state) noexcept
      : stream_(std::move(stream)), state_(std::move(state)) {}

  Stream stream_;
  std::shared_ptr<detail::ProducerState> state_;
};

}  // namespace shmq
