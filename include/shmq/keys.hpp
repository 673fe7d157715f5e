#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/entry.hpp>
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

enum class SetIf : std::uint8_t {
  always,
  absent,
  present,
  equal,      ///< The key is a string with the value `expected`.
  different,  ///< The key is missing, or a string with another value than `expected`.
};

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
  /// For SetIf::equal and SetIf::different.
  std::string_view expected{};
};

struct Exchange {
  bool stored = false;
  std::optional<std::string> previous{};
};

enum class Renamed : std::uint8_t { done, no_such_key, name_taken };

/// A string's value where it lies in shared memory, unchanged by later writes. It delays nobody,
/// but for as long as it lives it keeps the memory of all strings as they were. So destroy it soon.
/// A forked child may destroy its copy, but must not read it.
class SHMQ_API PinnedString {
 public:
  PinnedString(PinnedString&& other) noexcept;
  PinnedString& operator=(PinnedString&& other) noexcept;
  PinnedString(const PinnedString&) = delete;
  PinnedString& operator=(const PinnedString&) = delete;
  ~PinnedString();

  /// False if there was no such key.
  explicit operator bool() const noexcept { return bytes_.data() != nullptr; }
  [[nodiscard]] std::string_view bytes() const& noexcept { return bytes_; }
  void bytes() const&& = delete;

 private:
  friend class Keys;
  struct SHMQ_INTERNAL State;
  PinnedString(const std::shared_ptr<detail::StoreState>& store, std::string_view name);
  [[nodiscard]] State& state() noexcept;

  std::string_view bytes_;
  alignas(8) std::byte storage_[160];  // The State, kept here so that nothing is allocated.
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
/// Names are any bytes, up to limits::stream_name_bytes. No call waits for another process, even
/// one that is paused or has died, except as rename_if_free() says and shmq.hpp says of disks.
///
/// On a disk, every change follows the store's SyncPolicy, and may throw Errc::sync_failed.
/// Deleting a stream or list, and set_events(), sync under any policy.
class SHMQ_API Keys {
 public:
  // Strings. Each of these calls throws Errc::wrong_type for a stream's or a list's name, except as
  // set() says.

  [[nodiscard]] std::optional<std::string> get(std::string_view name) const;
  /// As get(), with no copy, no allocation and no check of the value's checksum.
  [[nodiscard]] PinnedString view(std::string_view name) const;
  /// The values of several strings, all as they were at one moment. Here a stream or list counts as
  /// missing. The second form gives `visit` each value in turn, with no copy.
  [[nodiscard]] std::vector<std::optional<std::string>> get_all(
      std::span<const std::string_view> names) const;
  void get_all(std::span<const std::string_view> names,
               const std::function<void(std::optional<std::string_view>)>& visit) const;

  /// False if `only_if` does not hold. With `replace_any_type`, a stream or list of that name is
  /// deleted first, as a step of its own. Throws Errc::too_large or no_space.
  bool set(std::string_view name, std::string_view value, const SetOptions& options = {}) const;
  /// Sets all of the strings in one step, or none unless `only_if` holds for each. Of two values
  /// for one name, the later counts.
  bool set_all(std::span<const Field> strings, const SetOptions& options = {}) const;
  bool set_all(std::initializer_list<Field> strings, const SetOptions& options = {}) const {
    return set_all(std::span(strings.begin(), strings.size()), options);
  }
  /// As set(), and also returns the value that the key had.
  Exchange exchange(std::string_view name, std::string_view value,
                    const SetOptions& options = {}) const;
  /// set(), only if the string has the value `expected`.
  bool compare_and_set(std::string_view name, std::string_view expected, std::string_view desired,
                       SetOptions options = {}) const {
    options.only_if = SetIf::equal;
    options.expected = expected;
    return set(name, desired, options);
  }
  /// Deletes the string, only if it has the value `expected`.
  bool compare_and_remove(std::string_view name, std::string_view expected) const {
    return compare_and_set(name, expected, {}, {.deadline = Deadline()});
  }
  /// Deletes the string and returns its value.
  std::optional<std::string> take(std::string_view name) const;
  /// Returns the value, and in the same step gives the string this deadline, or none.
  std::optional<std::string> get_and_expire(std::string_view name,
                                            std::optional<Deadline> deadline) const;

  // For these three, a missing key counts as zero or empty, and a deadline stays.

  /// Returns the sum. Throws Errc::not_an_integer or overflow, and for the name too_large.
  std::int64_t increment(std::string_view name, std::int64_t by = 1) const;
  /// Returns the sum as it is stored, with at most 17 decimals. Throws Errc::not_a_float, or
  /// overflow if the sum is not finite.
  std::string increment_float(std::string_view name, long double by) const;
  /// Returns the new length. It writes the whole value again, so a list is better for many parts.
  std::size_t append(std::string_view name, std::string_view tail) const;

  // Keys of any type. A `ttl` that ends beyond the clock's range throws Errc::invalid_argument.

  [[nodiscard]] KeyType type(std::string_view name) const;
  [[nodiscard]] bool exists(std::string_view name) const { return type(name) != KeyType::none; }
  /// False if there was none. Also removes a stream or list whose file is damaged.
  bool remove(std::string_view name) const;
  /// As Store::rename(), unless a key has the name `to`. For a stream or list it waits for other
  /// renames of those, and replaces a string that gets the name during the call.
  Renamed rename_if_free(std::string_view from, std::string_view to) const;

  /// False if there is no such key, or `only_if` does not hold. A time that is not in the future
  /// deletes the key.
  bool expire(std::string_view name, std::chrono::milliseconds ttl, ExpireIf only_if = {}) const;
  bool expire_at(std::string_view name, Deadline deadline, ExpireIf only_if = {}) const;
  /// Takes the deadline off. False if there was none.
  bool persist(std::string_view name) const;
  [[nodiscard]] Expiry expiry(std::string_view name) const;

  // The whole store.

  /// The names that match, in order.
  [[nodiscard]] std::vector<std::string> names(std::string_view pattern = "*") const;
  /// One page of an iteration that begins at cursor 0. A key that exists throughout is returned
  /// once; others may or may not be. A page may be empty without being the last.
  [[nodiscard]] ScanPage scan(std::uint64_t cursor, const ScanOptions& options = {}) const;
  /// Opens every stream and list, but takes no longer for more strings. It counts the strings that
  /// have expired while their removal waits for a subscriber to catch up.
  [[nodiscard]] std::uint64_t size() const;
  /// Deletes the streams and lists one by one, and then all strings at once.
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
