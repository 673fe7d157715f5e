#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/export.hpp>

namespace shmq {

namespace detail {
struct StoreState;
}

namespace limits {
inline constexpr std::size_t string_bytes = std::size_t{32} << 20;
}

enum class KeyType : std::uint8_t { none, string, stream, list };

/// A key expires when the wall clock has passed this millisecond.
using Deadline = std::chrono::sys_time<std::chrono::milliseconds>;

enum class SetIf : std::uint8_t { always, absent, present };

/// Choose at most one of `ttl`, `deadline` and `keep_deadline`. With none, the key does not expire.
struct SetOptions {
  SetIf only_if = SetIf::always;
  /// Above zero.
  std::optional<std::chrono::milliseconds> ttl{};
  /// One that is not in the future deletes the key.
  std::optional<Deadline> deadline{};
  bool keep_deadline = false;
  /// Lets set() delete a stream or list of that name, with its unread work, as Redis's SET does.
  bool replace_any_type = false;
};

struct Exchange {
  bool stored = false;
  std::optional<std::string> previous{};
};

/// All that are set must hold. Having no deadline counts as having the latest possible.
struct ExpireIf {
  bool has_none = false;
  bool has_one = false;
  bool extends = false;
  bool shortens = false;
};

struct SHMQ_API Expiry {
  bool exists = false;
  std::optional<Deadline> deadline{};

  /// The time left, if there is a deadline. Never negative.
  [[nodiscard]] std::optional<std::chrono::milliseconds> ttl() const noexcept;
};

struct ScanOptions {
  /// One of Redis's globs.
  std::string_view pattern = "*";
  std::optional<KeyType> type{};
  /// About how many keys to look at; at least 1.
  std::size_t count = 10;
};

struct ScanPage {
  std::vector<std::string> names;
  /// For the next call. Zero after the last page.
  std::uint64_t cursor = 0;
};

/// A store's one namespace of strings, streams and lists. Thread-safe and cheap to copy.
///
/// Names are any bytes, up to limits::stream_name_bytes. Calls that take the store's writer lock
/// run one at a time: each waits for a process that is paused with the lock, but not for one that
/// has died with it. No other call waits for the lock.
///
/// On a disk, every change follows the store's SyncPolicy, and may throw Errc::sync_failed.
/// Deleting a stream or list, and set_events(), sync under any policy.
class SHMQ_API Keys {
 public:
  // Strings. Each of these calls throws Errc::wrong_type for a stream's or a list's name, except as
  // set() says.

  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  /// False if `only_if` does not hold. With `replace_any_type`, a stream or list of that name is
  /// deleted first, as a step of its own. Takes the writer lock. Throws Errc::too_large or
  /// no_space.
  bool set(std::string_view name, std::string_view value, const SetOptions& options = {}) const;
  /// As set(), and also returns the value that the key had.
  Exchange exchange(std::string_view name, std::string_view value,
                    const SetOptions& options = {}) const;
  /// Deletes the string and returns its value. Takes the writer lock.
  std::optional<std::string> take(std::string_view name) const;
  /// Returns the sum. A missing key counts as 0, and a deadline stays. Takes the writer lock.
  /// Throws Errc::not_an_integer or overflow, and for the name too_large.
  std::int64_t increment(std::string_view name, std::int64_t by = 1) const;

  // Keys of any type. A `ttl` that ends beyond the clock's range throws Errc::invalid_argument.

  [[nodiscard]] KeyType type(std::string_view name) const;
  [[nodiscard]] bool exists(std::string_view name) const { return type(name) != KeyType::none; }
  /// False if there was none. Also removes a stream or list whose file is damaged. Takes the writer
  /// lock for a string.
  bool remove(std::string_view name) const;

  /// False if there is no such key, or `only_if` does not hold. A time that is not in the future
  /// deletes the key. Takes the writer lock, except to put off a stream's or a list's deadline.
  bool expire(std::string_view name, std::chrono::milliseconds ttl, ExpireIf only_if = {}) const;
  bool expire_at(std::string_view name, Deadline deadline, ExpireIf only_if = {}) const;
  /// Takes the deadline off. False if there was none. Takes the writer lock for a string.
  bool persist(std::string_view name) const;
  [[nodiscard]] Expiry expiry(std::string_view name) const;

  // The whole store.

  /// The names that match, in order.
  [[nodiscard]] std::vector<std::string> names(std::string_view pattern = "*") const;
  /// One page of an iteration that begins at cursor 0. A key that exists throughout is returned
  /// once; others may or may not be. A page may be empty without being the last.
  [[nodiscard]] ScanPage scan(std::uint64_t cursor, const ScanOptions& options = {}) const;
  /// Opens every stream and list, but takes no longer for more strings.
  [[nodiscard]] std::uint64_t size() const;
  /// Deletes the streams and lists one by one, and then all strings at once. Takes the writer lock.
  void clear() const;

  /// Chooses the key events that every process publishes, by the letters of Redis's
  /// notify-keyspace-events, such as "KEA". Throws Errc::invalid_argument.
  void set_events(std::string_view letters) const;
  [[nodiscard]] std::string events() const;

 private:
  friend class Store;
  explicit Keys(std::shared_ptr<detail::StoreState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::StoreState> state_;
};

}  // namespace shmq
