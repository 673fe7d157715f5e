#include <shmq/stream.hpp>

#include <memory>

#include "api/add.hpp"
#include "api/result.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

void refuse_token(const AddOptions& options) {
  if (detail::has_token(options))
    os::fail(Errc::invalid_argument, "a reservation cannot have a token; use add()");
}

}  // namespace

struct Reservation::State {
  log::UncommittedAppend& open_append() {
    if (!uncommitted || !uncommitted->is_ours()) {
      os::fail(Errc::invalid_argument,
               "this reservation is committed, moved from, or a parent process's; reserve again");
    }
    return *uncommitted;
  }

  log::Outcome commit(const AddOptions& options) {
    log::UncommittedAppend& open = open_append();
    refuse_token(options);
    const std::uint64_t now_ms = detail::before_add(*stream, options);
    log::Outcome outcome = log::check_chosen_id(open.log(), 1, options);
    const auto attempt = [&](std::uint64_t ms) {
      return log::with_space(open.log(), [&] { return open.commit(options, ms); });
    };
    if (outcome.ok()) outcome = attempt(now_ms);
    if (outcome.status == log::Status::full)
      outcome = detail::retry_for_room(*stream, options, attempt);
    if (!outcome.ok()) return outcome;
    uncommitted.reset();
    detail::after_add(*stream, options);
    return outcome;
  }

  std::shared_ptr<detail::StreamState> stream;
  std::optional<log::UncommittedAppend> uncommitted;
  std::size_t size = 0;
};

Reservation::State& Reservation::state() noexcept {
  static_assert(sizeof(State) <= sizeof storage_ && alignof(State) <= 8);
  return *std::launder(reinterpret_cast<State*>(storage_));
}

const Reservation::State& Reservation::state() const noexcept {
  return *std::launder(reinterpret_cast<const State*>(storage_));
}

Reservation::Reservation() noexcept { new (storage_) State; }

Reservation::Reservation(Reservation&& other) noexcept {
  new (storage_) State(std::move(other.state()));
  other.state().uncommitted.reset();
}

Reservation& Reservation::operator=(Reservation&& other) noexcept {
  if (this != &other) {
    std::destroy_at(this);
    std::construct_at(this, std::move(other));
  }
  return *this;
}

Reservation::~Reservation() { std::destroy_at(&state()); }

std::span<std::byte> Reservation::bytes() const& noexcept {
  if (!state().uncommitted || !state().uncommitted->is_ours()) return {};
  return {state().uncommitted->payload(), state().size};
}

void Reservation::shrink(std::size_t size) {
  log::UncommittedAppend& uncommitted = state().open_append();
  if (size > state().size) {
    os::fail(Errc::invalid_argument, "a reservation of " + std::to_string(state().size) +
                                         " bytes cannot grow to " + std::to_string(size) +
                                         "; reserve the most that you may need");
  }
  uncommitted.size_payload(static_cast<std::uint32_t>(size));
  state().size = size;
}

Id Reservation::commit(const AddOptions& options) {
  const log::Outcome outcome = state().commit(options);
  return detail::value_or_throw(*state().stream->log, outcome);
}

Result<Id> Reservation::try_commit(const AddOptions& options) noexcept {
  return detail::without_throwing([&] { return detail::to_result(state().commit(options)); });
}

bool Stream::reserve_into(Reservation& reservation, std::size_t size,
                          const AddOptions& options) const {
  refuse_token(options);
  state_->check_usable();
  Log& log = *state_->log;
  if (size > log::entry_limit(log)) log::fail_size(log, size, 1);
  const auto body = static_cast<std::uint32_t>(size);
  log::UncommittedAppend uncommitted(log, 1, format::record_bytes(body));
  const auto attempt = [&](std::uint64_t /*now_ms*/) {
    const bool is_placed = log::with_space(log, [&] { return uncommitted.place(); });
    return log::Outcome{{}, is_placed ? log::Status::ok : log::Status::full};
  };
  if (!attempt(0).ok() && !detail::retry_for_room(*state_, options, attempt).ok()) return false;
  uncommitted.size_payload(body);
  Reservation::State& state = reservation.state();
  state.stream = state_;
  state.uncommitted.emplace(std::move(uncommitted));
  state.size = size;
  return true;
}

Reservation Stream::reserve(std::size_t size, const AddOptions& options) const {
  Reservation reservation;
  if (!reserve_into(reservation, size, options))
    log::fail_add(*state_->log, {{}, log::Status::full});
  return reservation;
}

Result<Reservation> Stream::try_reserve(std::size_t size,
                                        const AddOptions& options) const noexcept {
  return detail::without_throwing([&] {
    Result<Reservation> result;
    if (!reserve_into(result.value, size, options)) result.error = Errc::full;
    return result;
  });
}

}  // namespace shmq
