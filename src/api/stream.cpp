#include <shmq/stream.hpp>

#include "api/result.hpp"
#include "api/source.hpp"
#include "group/administration.hpp"
#include "log/catalogue.hpp"
#include "log/prefault.hpp"
#include "log/settings.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

log::Log& usable(const detail::StreamState& state) {
  state.log->check_usable();
  return *state.log;
}

template <class Read>
Batch read_once(const std::shared_ptr<detail::StreamState>& state, const Range& range, Read read) {
  usable(*state);
  const auto buffer = detail::BatchBuffer::make(state);
  return buffer->lend([&] {
    read(buffer->pin(), range, buffer->entries());
    return std::uint64_t{0};
  });
}

std::shared_ptr<const detail::GroupState> group_state(std::shared_ptr<detail::StreamState> stream,
                                                      const group::View& view,
                                                      std::string_view name) {
  return std::make_shared<const detail::GroupState>(
      detail::GroupState{std::move(stream), view, std::string(name)});
}

}  // namespace

const std::string& Stream::name() const noexcept { return state_->log->name(); }

Id Stream::add(const Message& message, const AddOptions& options) const {
  return detail::value_or_throw(*state_->log, log::append(*state_->log, message, options));
}

Id Stream::add_batch(std::span<const Message> messages, const AddOptions& options) const {
  return detail::value_or_throw(*state_->log, log::append(*state_->log, messages, options));
}

Result<Id> Stream::try_add(const Message& message, const AddOptions& options) const noexcept {
  return detail::without_throwing(
      [&] { return detail::to_result(log::append(*state_->log, message, options)); });
}

Result<Id> Stream::try_add_batch(std::span<const Message> messages,
                                 const AddOptions& options) const noexcept {
  return detail::without_throwing(
      [&] { return detail::to_result(log::append(*state_->log, messages, options)); });
}

std::uint64_t Stream::length() const { return log::length_from(usable(*state_), 0); }

StreamInfo Stream::info() const {
  log::Log& log = usable(*state_);
  const std::uint64_t length = log::length_from(log, 0);
  log::Pin pin(log);
  const log::Tail tail = log::find_tail(pin);
  return {.length = length,
          .entries_added = tail.position(),
          .last_id = tail.end.id,
          .capacity = log::capacity(log),
          .policy = log::policy(log),
          .used_bytes = log::measure(tail).live_bytes,
          .memory_bytes = log.memory_bytes()};
}

Batch Stream::range(const Range& range) const { return read_once(state_, range, log::read_range); }

Batch Stream::reverse_range(const Range& range) const {
  return read_once(state_, range, log::read_reverse_range);
}

Reader Stream::reader(Start start) const {
  usable(*state_);
  return Reader(std::make_shared<detail::ReaderState>(state_, start));
}

std::uint64_t Stream::trim_to_length(std::uint64_t max_length) const {
  log::Log& log = usable(*state_);
  return log::trim(log, log::head_for_length(log, max_length));
}

std::uint64_t Stream::trim_before(Id min_id) const {
  log::Log& log = usable(*state_);
  return log::trim(log, log::head_for_id(log, min_id));
}

Group Stream::group(std::string_view name, Start start) const {
  if (auto found = find_group(name)) return std::move(*found);
  return Group(group_state(state_, group::create_group(*state_->log, name, start).group, name));
}

Group Stream::create_group(std::string_view name, Start start) const {
  const group::Creation creation = group::create_group(usable(*state_), name, start);
  if (!creation.is_new) {
    os::fail(Errc::group_exists, state_->log->title() + " has a group " + os::quote(name) +
                                     " already; use group() to open it");
  }
  return Group(group_state(state_, creation.group, name));
}

std::optional<Group> Stream::find_group(std::string_view name) const {
  const auto view = group::find_group(usable(*state_), name);
  if (!view) return std::nullopt;
  return Group(group_state(state_, *view, name));
}

bool Stream::destroy_group(std::string_view name) const {
  return group::destroy_group(usable(*state_), name);
}

std::vector<std::string> Stream::group_names() const { return group::group_names(usable(*state_)); }

void Stream::set_capacity(std::uint64_t bytes) const { log::set_capacity(usable(*state_), bytes); }

void Stream::set_policy(Policy policy) const { log::set_policy(usable(*state_), policy); }

void Stream::prefault(std::size_t entry_bytes) const {
  log::prefault(usable(*state_), entry_bytes);
}

void Stream::destroy() const { log::destroy_log(*state_->log); }

}  // namespace shmq
