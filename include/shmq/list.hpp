#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <string_view>
#include <system_error>

#include <shmq/entry.hpp>
#include <shmq/export.hpp>
#include <shmq/options.hpp>

namespace shmq {

namespace detail {
class ListState;
}

/// An end of a list. Index 0 is on the left.
enum class Side : std::uint8_t { left, right };

struct ListOptions {
  /// Bytes for elements, by the rules in StreamOptions. A list that vanishes may forget it; the
  /// handle chooses it again at its next call.
  std::optional<std::uint64_t> capacity{};
};

struct PushOptions {
  /// How long to wait for room before failing with Errc::full.
  Duration block{};
  /// Ends the wait early.
  std::stop_token stop{};
};

/// A queue of byte strings with two ends. Each element goes to one taker. Every call takes effect
/// at one instant, and none ever drops an element to make room.
///
/// The handle stands for the name: a list exists while it has elements, and the handle stays good
/// when the list is emptied, deleted or expires. Calls throw Errc::wrong_type while the name is
/// another type of key. One thread at a time; a copy is a handle of its own, for another thread.
/// Only pushes, pops and moves block, for their `options.block`, apart from syncs.
///
/// On a disk every change follows the store's SyncPolicy, and may throw Errc::sync_failed. A power
/// loss can bring back an element whose removal was not synced.
class SHMQ_API List {
 public:
  List(const List& other);
  List& operator=(const List& other);
  List(List&&) noexcept = default;
  List& operator=(List&&) noexcept = default;
  /// The last handle of a process removes an empty list's file, unless someone sleeps on it.
  ~List() = default;

  [[nodiscard]] const std::string& name() const noexcept;

  /// Blocks up to `options.block` for room. Throws Errc::full, too_large, no_space or pinned.
  void push(Side side, std::string_view element, const PushOptions& options = {});
  /// Pushes each in turn, with nothing between them, or none. Throws Errc::invalid_argument for no
  /// elements. Otherwise as push().
  void push_batch(Side side, std::span<const std::string_view> elements,
                  const PushOptions& options = {});
  /// As push(), returning the error's code. "Full" costs no exception and no allocation.
  [[nodiscard]] std::error_code try_push(Side side, std::string_view element,
                                         const PushOptions& options = {}) noexcept;
  /// As push_batch(), and returns the length just after it. Slower, since it contends with pops.
  std::uint64_t push_and_count(Side side, std::span<const std::string_view> elements,
                               const PushOptions& options = {});
  /// As push_and_count(), but leaves an empty list empty and returns 0.
  std::uint64_t push_if_exists(Side side, std::span<const std::string_view> elements,
                               const PushOptions& options = {});

  /// Blocks up to `options.block` for an element. Sleepers are served oldest first. The element is
  /// lost if this process dies before using it; move_to() keeps it safe.
  std::optional<std::string> pop(Side side, const WaitOptions& options = {});
  /// As pop(), for up to `options.count` elements, as raw entries, with no copy and no allocation.
  Batch pop_batch(Side side, const ReadOptions& options = {});

  /// Pops an element and pushes it on `target`, which may be this list. Whoever dies meanwhile, it
  /// ends up in exactly one of the two. Blocks up to `options.block` in all, for an element and
  /// for room. Fails as push() does, or with Errc::invalid_argument for another store's list.
  /// It uses `target` too, which no other thread may do meanwhile. On a disk it syncs the target
  /// under any policy; a power loss can leave the element in both.
  std::optional<std::string> move_to(List& target, Side from, Side to,
                                     const WaitOptions& options = {});

  [[nodiscard]] std::uint64_t length();

  // Indexes count from 0 on the left, or from -1 on the right. A range includes both of its ends.
  // Calls by index take time in proportion to the distance from the nearer end.
  [[nodiscard]] std::optional<std::string> at(std::int64_t index);
  [[nodiscard]] Batch range(std::int64_t first = 0, std::int64_t last = -1);
  /// Removes all but the range, and returns how many elements went.
  std::uint64_t trim(std::int64_t first, std::int64_t last);

  /// Removes the first `count` elements, seen from one side, that equal `element`. Returns how many
  /// went.
  std::uint64_t remove(std::string_view element, std::size_t count = all, Side from = Side::left);

  /// As Stream::prefault(), until the list's file is removed.
  void prefault(std::size_t element_bytes = 64);

  /// Store::sync() for this list alone.
  void sync();

 private:
  friend class Store;
  friend class Selector;
  explicit List(std::shared_ptr<detail::ListState> state) : state_(std::move(state)) {}

  std::shared_ptr<detail::ListState> state_;
};

}  // namespace shmq
