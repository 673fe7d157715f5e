#include <shmq/group.hpp>

#include "api/source.hpp"
#include "durability/sync_policy.hpp"
#include "group/acknowledger.hpp"
#include "group/claims.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

[[gnu::always_inline]] inline Batch read_new(detail::ConsumerState& state,
                                             const ReadOptions& options, bool needs_ack) {
  state.before_reusing_buffer();
  state.log().check_not_deleted();
  state.stream().deliver_if_due(options.count);
  const auto step = [&](detail::BatchBuffer & buffer, bool polls) __attribute__((always_inline)) {
    const std::uint64_t now_ms = state.clock.ms();
    state.stream().check_usable(now_ms);
    return group::deliver(state.view, state.member, {options.count, needs_ack, now_ms, polls},
                          buffer.pin(), buffer.entries());
  };
  return detail::read_from(state, options, step, &state.member.to_read);
}

// Every entry that the cursor passes gets a stamp: see group/recovery.hpp. A failed sync must not
// keep the entries from the caller, and is reported by the next write.
[[gnu::noinline, gnu::cold]] Batch read_durably(detail::ConsumerState& state,
                                                const ReadOptions& options, bool needs_ack) {
  log::check_syncs(state.log());
  Batch batch = read_new(state, options, true);
  if (batch.empty()) return batch;
  state.log().peer().after_commit([&] {
    group::stamp_last_delivery(state.view, state.view.cursor());
    if (!needs_ack) group::acknowledge(state.view, state.member, {batch.begin(), batch.end()});
    durability::make_durable(state.log());
  });
  return batch;
}

[[gnu::noinline]] Batch read_any(detail::ConsumerState& state, const ReadOptions& options,
                                 bool needs_ack) {
  if (state.log().is_durable()) [[unlikely]]
    return read_durably(state, options, needs_ack);
  return read_new(state, options, needs_ack);
}

template <class Fill>
Batch read_old(detail::ConsumerState& state, Fill fill) {
  state.stream().check_usable();
  state.before_reusing_buffer();
  detail::BatchBuffer& buffer = state.free_buffer();
  return buffer.lend([&] {
    try {
      log::check_syncs(state.log());
      fill(buffer.pin(), buffer.entries());
      durability::make_durable(state.log());  // `fill` may have acknowledged trimmed entries.
    } catch (...) {
      // What is committed must reach the caller, who can ask again for the rest.
      if (buffer.entries().empty()) throw;
      state.log().peer().after_commit([&] { durability::make_durable(state.log()); });
    }
  });
}

// IDs are unique only within a stream. Another Store has its own Log for the same file.
void check_same_stream(const Log& ours, const Log& theirs) {
  if (ours.inode() == theirs.inode()) return;
  os::fail(Errc::invalid_argument, "this batch was not read from " + ours.title() + " in " +
                                       ours.path() + " but from " + theirs.title() + " in " +
                                       theirs.path() + "; acknowledge it through its own consumer");
}

// For all that is not an unchanged last delivery, of which `done` entries are acknowledged.
[[gnu::noinline]] std::size_t acknowledge_rest(detail::ConsumerState& state, const Batch& batch,
                                               std::size_t done) {
  if (done == 0) {
    state.stream().check_usable();
    state.view.check();
    if (batch.empty()) return 0;
    check_same_stream(state.log(), detail::BatchBuffer::log_of(batch));
  }
  if (done != batch.size())
    done += group::acknowledge(state.view, state.member, {batch.begin() + done, batch.end()});
  durability::make_durable(state.log());
  return done;
}

}  // namespace

const std::string& Consumer::name() const noexcept { return state_->member.name; }

Batch Consumer::read(const ReadOptions& options) { return read_any(*state_, options, true); }

Batch Consumer::read_no_ack(const ReadOptions& options) {
  return read_any(*state_, options, false);
}

Batch Consumer::read_pending(Id after, std::size_t count) {
  return read_old(*state_, [&](log::Pin& pin, std::vector<Entry>& entries) {
    group::redeliver(state_->view, state_->member, after, count, pin, entries);
  });
}

Batch Consumer::claim(std::span<const Id> ids, std::chrono::milliseconds min_idle,
                      const ClaimOptions& options) {
  return read_old(*state_, [&](log::Pin& pin, std::vector<Entry>& entries) {
    group::claim(state_->view, state_->member, ids, min_idle, options, pin, entries);
  });
}

AutoClaim Consumer::auto_claim(const AutoClaimOptions& options) {
  if (options.count == 0) detail::fail_zero_count();
  AutoClaim result{.entries = {}, .gone = {}, .next = options.first};
  result.entries = read_old(*state_, [&](log::Pin& pin, std::vector<Entry>& entries) {
    group::auto_claim(state_->view, state_->member, options, pin, entries, result);
  });
  return result;
}

IdleClaim Consumer::claim_idle(std::chrono::milliseconds min_idle, std::size_t count) {
  IdleClaim result;
  result.entries = read_old(*state_, [&](log::Pin& pin, std::vector<Entry>& entries) {
    group::claim_idle(state_->view, state_->member, min_idle, count, pin, entries, result.before);
  });
  return result;
}

bool Consumer::ack(Id id) {
  detail::ConsumerState& state = *state_;
  state.stream().check_usable();
  const bool was_pending = group::acknowledge(state.view, state.member, id);
  durability::make_durable(state.log());
  return was_pending;
}

std::size_t Consumer::ack(const Batch& batch) {
  detail::ConsumerState& state = *state_;
  // The read of the last delivery has done the rest of check_usable(), whose clock costs 6 ns.
  const std::size_t done =
      batch.empty() || state.log().is_deleted() || state.log().has_expired()
          ? 0
          : group::acknowledge_if_last(state.view, state.member, {batch.begin(), batch.size()});
  if (done != 0 && done == batch.size() && !state.log().is_durable()) [[likely]]
    return done;
  return acknowledge_rest(state, batch, done);
}

}  // namespace shmq
