// What surrounds every add to a stream: checking the options, waiting for room, the key event, the
// trim that the options ask for, and the sync. writing/append.hpp has the add itself.
#pragma once

#include "api/wait.hpp"
#include "durability/sync_policy.hpp"
#include "writing/append.hpp"

namespace shmq::detail {

inline bool has_cap(const AddOptions& options) noexcept {
  return options.max_length || options.min_id;
}

/// Trims the stream as the options ask.
void apply_cap(const StreamState& stream, const AddOptions& options);

/// For an add that has found the stream full. `attempt` takes the time, and returns an Outcome.
template <class Attempt>
[[gnu::noinline]] writing::Outcome retry_for_room(const StreamState& stream,
                                                  const AddOptions& options, Attempt attempt) {
  writing::Outcome outcome{{}, writing::Status::full};
  const auto try_again = [&] {
    outcome = attempt(os::wall_ms());
    return outcome.status != writing::Status::full;
  };
  if (has_cap(options)) apply_cap(stream, options);
  if (!has_cap(options) || !try_again()) await_room(stream, options.block, options.stop, try_again);
  return outcome;
}

/// Returns the time for the add's ID.
[[gnu::always_inline]] inline std::uint64_t before_add(const StreamState& stream,
                                                       const AddOptions& options) {
  if (options.id && options.ms) [[unlikely]]
    os::fail(Errc::invalid_argument, "choose an entry's `id` or its `ms`, not both");
  const std::uint64_t now_ms = os::wall_ms();
  stream.check_usable(now_ms);
  log::check_syncs(*stream.log);
  return now_ms;
}

inline void make_add_durable(const StreamState& stream, const AddOptions& options) {
  using durability::Change;
  durability::make_durable(*stream.log, has_cap(options) ? Change::other : Change::entries);
}

/// Follows the commit.
[[gnu::always_inline]] inline void after_add(const StreamState& stream, const AddOptions& options) {
  stream.emit("xadd");
  if (has_cap(options)) stream.store->peer.after_commit([&] { apply_cap(stream, options); });
  make_add_durable(stream, options);
}

inline bool has_token(const AddOptions& options) noexcept {
  return (options.token.producer.size() | options.token.message.size()) != 0;
}

}  // namespace shmq::detail
