#include <shmq/stream.hpp>

#include <algorithm>
#include <memory>

#include "api/add.hpp"
#include "api/result.hpp"
#include "frames/frame.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

void refuse_token(const AddOptions& options) {
  if (detail::has_token(options))
    os::fail(Errc::invalid_argument, "a reservation or an aligned payload cannot have a token");
}

}  // namespace

struct Reservation::State {
  frames::Frame& open_frame() {
    if (!frame || !frame->is_ours()) {
      os::fail(Errc::invalid_argument,
               "this reservation is committed, moved from, or a parent process's; reserve again");
    }
    return *frame;
  }

  writing::Outcome commit(const AddOptions& options) {
    writing::UncommittedAppend& open = open_frame().append();
    refuse_token(options);
    const std::uint64_t now_ms = detail::before_add(*stream, options);
    writing::Outcome outcome = writing::check_chosen_id(open.log(), 1, options);
    const auto attempt = [&](std::uint64_t ms) {
      return writing::with_space(open.log(), [&] { return open.commit(options, ms); });
    };
    if (outcome.ok()) outcome = attempt(now_ms);
    if (outcome.status == writing::Status::full)
      outcome = detail::retry_for_room(*stream, options, attempt);
    if (!outcome.ok()) return outcome;
    frame.reset();
    detail::after_add(*stream, options);
    return outcome;
  }

  std::shared_ptr<detail::StreamState> stream;
  std::optional<frames::Frame> frame;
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
  other.state().frame.reset();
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
  if (!state().frame || !state().frame->is_ours()) return {};
  return state().frame->payload();
}

void Reservation::shrink(std::size_t size) {
  frames::Frame& frame = state().open_frame();
  if (size > frame.payload().size()) {
    os::fail(Errc::invalid_argument, "a reservation of " + std::to_string(frame.payload().size()) +
                                         " bytes cannot grow to " + std::to_string(size) +
                                         "; reserve the most that you may need");
  }
  frame.shrink(static_cast<std::uint32_t>(size));
}

Id Reservation::commit(const AddOptions& options) {
  const writing::Outcome outcome = state().commit(options);
  return detail::value_or_throw(*state().stream->log, outcome);
}

Result<Id> Reservation::try_commit(const AddOptions& options) noexcept {
  return detail::without_throwing([&] { return detail::to_result(state().commit(options)); });
}

ReserveOptions Stream::for_room(const AddOptions& options) noexcept {
  return {.max_length = options.max_length,
          .min_id = options.min_id,
          .references = options.references,
          .block = options.block,
          .stop = options.stop};
}

bool Stream::reserve_into(Reservation& reservation, std::size_t size,
                          const ReserveOptions& options) const {
  state_->check_usable();
  reservation.state().stream = state_;
  frames::Frame& frame =
      reservation.state().frame.emplace(*state_->log, options.fields, size, options.align);
  const auto attempt = [&](std::uint64_t /*now_ms*/) {
    return writing::Outcome{
        {}, frame.place(options.fields) ? writing::Status::ok : writing::Status::full};
  };
  if (!attempt(0).ok()) {
    const AddOptions room{.max_length = options.max_length,
                          .min_id = options.min_id,
                          .references = options.references,
                          .block = options.block,
                          .stop = options.stop};
    if (!detail::retry_for_room(*state_, room, attempt).ok()) reservation.state().frame.reset();
  }
  return reservation.state().frame.has_value();
}

Reservation Stream::reserve(std::size_t size, const ReserveOptions& options) const {
  Reservation reservation;
  if (!reserve_into(reservation, size, options))
    writing::fail_add(*state_->log, {{}, writing::Status::full});
  return reservation;
}

Result<Reservation> Stream::try_reserve(std::size_t size,
                                        const ReserveOptions& options) const noexcept {
  return detail::without_throwing([&] {
    Result<Reservation> result;
    if (!reserve_into(result.value, size, options)) result.error = Errc::full;
    return result;
  });
}

Id Stream::add(const AlignedPayload& payload, const AddOptions& options) const {
  refuse_token(options);
  detail::before_add(*state_, options);  // A refused add must not make room first.
  const writing::Outcome chosen = writing::check_chosen_id(*state_->log, 1, options);
  if (!chosen.ok()) writing::fail_add(*state_->log, chosen);
  ReserveOptions room = for_room(options);
  room.align = payload.align;
  Reservation reservation = reserve(payload.bytes.size(), room);
  std::ranges::copy(payload.bytes, reservation.bytes().begin());
  return reservation.commit(options);
}

Result<Id> Stream::try_add(const AlignedPayload& payload,
                           const AddOptions& options) const noexcept {
  return detail::without_throwing([&] { return Result<Id>{add(payload, options)}; });
}

}  // namespace shmq
