#include <shmq/group.hpp>

#include "api/source.hpp"
#include "durability/sync_policy.hpp"
#include "group/acknowledger.hpp"
#include "group/claims.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

Batch read_new(detail::ConsumerState& state, const ReadOptions& options, bool needs_ack) {
  state.member.last_delivery.entries = {};  // The buffer of these entries is about to be reused.
  state.log().check_not_deleted();
  state.stream().deliver_if_due(options.count);
  const auto step = [&](detail::BatchBuffer & buffer, bool polls) __attribute__((always_inline)) {
    const std::uint64_t now_ms = os::wall_ms();
    state.stream().check_usable(now_ms);
    return group::deliver(state.view, state.member, {options.count, needs_ack, now_ms, polls},
                          buffer.pin(), buffer.entries());
  };
  return detail::read_from(state, options, step);
}

// Every entry that the cursor passes gets a stamp: see group/recovery.hpp. A failed sync must not
// keep the entries from the caller, and is reported by the next write.
[[gnu::noinline]] Batch read_durably(detail::ConsumerState& state, const ReadOptions& options,
                                     bool needs_ack) {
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

[[gnu::always_inline]] inline Batch read_any(detail::ConsumerState& state,
                                             const ReadOptions& options, bool needs_ack) {
  return state.log().is_durable() ? read_durably(state, options, needs_ack)
                                  : read_new(state, options, needs_ack);
}

template <class Fill>
Batch read_old(detail::ConsumerState& state, Fill fill) {
  state.stream().check_usable();
  state.member.last_delivery.entries = {};  // The buffer of these entries is about to be reused.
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
    return std::uint64_t{0};
  });
}

// IDs are unique only within a stream. Another Store has its own Log for the same file.
void check_same_stream(const Log& ours, const Log& theirs) {
  if (ours.inode() == theirs.inode()) return;
  os::fail(Errc::invalid_argument, "this batch was not read from " + ours.title() + " in " +
                                       ours.path() + " but from " + theirs.title() + " in " +
                                       theirs.path() + "; acknowledge it through its own consumer");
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
  state_->stream().check_usable();
  const bool was_pending = group::acknowledge(state_->view, state_->member, id);
  durability::make_durable(state_->log());
  return was_pending;
}

std::size_t Consumer::ack(const Batch& batch) {
  state_->stream().check_usable();
  if (batch.empty()) {
    state_->view.check();
    return 0;
  }
  if (const Log& theirs = detail::BatchBuffer::log_of(batch); &theirs != &state_->log())
      [[unlikely]]
    check_same_stream(state_->log(), theirs);
  const std::size_t count =
      group::acknowledge(state_->view, state_->member, {batch.begin(), batch.end()});
  durability::make_durable(state_->log());
  return count;
}

}  // namespace shmq
