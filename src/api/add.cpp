#include "api/add.hpp"

#include <shmq/stream.hpp>

#include "api/plain_add.hpp"
#include "api/result.hpp"
#include "dedup/append.hpp"
#include "group/removal.hpp"
#include "log/trim.hpp"

namespace shmq {
namespace {

using writing::Outcome;
using writing::Status;
using One = std::span<const Message, 1>;

[[gnu::noinline]] Outcome add_with_token(const detail::StreamState& stream,
                                         std::span<const Message> messages,
                                         const AddOptions& options, std::uint64_t now_ms) {
  if (options.token.producer.empty())
    os::fail(Errc::invalid_argument, "a token needs its producer's name");
  const auto attempt = [&](std::uint64_t ms) {
    return dedup::append_with_token(*stream.log, messages, options, ms);
  };
  Outcome outcome = attempt(now_ms);
  if (outcome.status == Status::full) outcome = detail::retry_for_room(stream, options, attempt);
  if (outcome.ok()) detail::after_add(stream, options);
  if (outcome.status != Status::duplicate) return outcome;
  detail::make_add_durable(stream, options);  // The first sender may have died before its sync.
  return {outcome.id};
}

[[gnu::noinline]] Outcome add_when_there_is_room(const detail::StreamState& stream,
                                                 std::span<const Message> messages,
                                                 const AddOptions& options) {
  const Outcome outcome = detail::retry_for_room(stream, options, [&](std::uint64_t ms) {
    return writing::append_anywhere(*stream.log, messages, options, ms);
  });
  if (outcome.ok()) detail::after_add(stream, options);
  return outcome;
}

template <class Writer, class From, class Messages>
[[gnu::always_inline]] inline Outcome add_messages(const detail::StreamState& stream, From& from,
                                                   Messages messages, const AddOptions& options) {
  const std::uint64_t now_ms = detail::before_add(stream, options);
  if (detail::has_token(options)) [[unlikely]]
    return add_with_token(stream, messages, options, now_ms);
  const Outcome outcome = writing::append<Writer>(*stream.log, from, messages, options, now_ms);
  if (outcome.status == Status::full) [[unlikely]]
    return add_when_there_is_room(stream, messages, options);
  if (outcome.ok()) [[likely]]
    detail::after_add(stream, options);
  return {{outcome.id.ms, outcome.id.seq}, outcome.status};  // Word by word, from registers.
}

template <class Messages>
[[gnu::noinline]] Outcome add_by_stream(const detail::StreamState& stream, Messages messages,
                                        const AddOptions& options) {
  return add_messages<writing::ThreadWriter>(stream, *stream.log, messages, options);
}

template <class Messages>
[[gnu::noinline]] Outcome add_by_producer(const detail::StreamState& stream,
                                          detail::ProducerState& state, Messages messages,
                                          const AddOptions& options) {
  return add_messages<detail::ProducerState::Writer>(stream, state, messages, options);
}

[[gnu::always_inline]] inline bool is_plain(const AddOptions& options) noexcept {
  return !writing::depends_on_last_id(options) && !detail::has_token(options) &&
         !detail::has_cap(options);
}

// Whether it has made a plain add, whose ID is then `id`.
template <class Writer>
[[gnu::always_inline]] inline bool try_plain_add(Writer& writer, const Message& message,
                                                 const AddOptions& options, Id& id) {
  return is_plain(options) && detail::PlainAdd::attempt(writer, message, id);
}

}  // namespace

void detail::apply_cap(const StreamState& stream, const AddOptions& options) {
  Log& log = *stream.log;
  // Only the full trim finds out whether it has removed anything.
  if (options.references != References::keep ||
      stream.store->keyspace.events.wants(format::EventClass::stream)) {
    if (group::trim(log, {options.max_length, options.min_id, options.references}) != 0)
      stream.emit("xtrim");
    return;
  }
  if (options.max_length) log::raise_head(log, log::head_for_length(log, *options.max_length));
  if (options.min_id) log::raise_head(log, log::head_for_id(log, *options.min_id));
}

Id Stream::add(const Message& message, const AddOptions& options) const {
  if (Id id; try_plain_add(*this, message, options, id)) [[likely]]
    return id;
  return detail::value_or_throw(*state_->log, add_by_stream(*state_, One(&message, 1), options));
}

Id Stream::add_batch(std::span<const Message> messages, const AddOptions& options) const {
  return detail::value_or_throw(*state_->log, add_by_stream(*state_, messages, options));
}

Result<Id> Stream::try_add(const Message& message, const AddOptions& options) const noexcept {
  return detail::without_throwing([&]() -> Result<Id> {
    if (Id id; try_plain_add(*this, message, options, id)) [[likely]]
      return {id, {}};
    return detail::to_result(add_by_stream(*state_, One(&message, 1), options));
  });
}

Result<Id> Stream::try_add_batch(std::span<const Message> messages,
                                 const AddOptions& options) const noexcept {
  return detail::without_throwing(
      [&] { return detail::to_result(add_by_stream(*state_, messages, options)); });
}

Producer Stream::producer() const {
  state_->check_usable();
  return {*this, std::make_shared<detail::ProducerState>(*state_->log)};
}

Id Producer::add(const Message& message, const AddOptions& options) {
  if (Id id; try_plain_add(*this, message, options, id)) [[likely]]
    return id;
  return detail::value_or_throw(
      *stream_.state_->log, add_by_producer(*stream_.state_, *state_, One(&message, 1), options));
}

Id Producer::add_batch(std::span<const Message> messages, const AddOptions& options) {
  return detail::value_or_throw(*stream_.state_->log,
                                add_by_producer(*stream_.state_, *state_, messages, options));
}

Result<Id> Producer::try_add(const Message& message, const AddOptions& options) noexcept {
  return detail::without_throwing([&]() -> Result<Id> {
    if (Id id; try_plain_add(*this, message, options, id)) [[likely]]
      return {id, {}};
    return detail::to_result(add_by_producer(*stream_.state_, *state_, One(&message, 1), options));
  });
}

Result<Id> Producer::try_add_batch(std::span<const Message> messages,
                                   const AddOptions& options) noexcept {
  return detail::without_throwing([&] {
    return detail::to_result(add_by_producer(*stream_.state_, *state_, messages, options));
  });
}

}  // namespace shmq
