#include <shmq/stream.hpp>

#include "api/source.hpp"
#include "catalog/settings.hpp"
#include "dedup/tokens.hpp"
#include "durability/sync_policy.hpp"
#include "group/administration.hpp"
#include "group/removal.hpp"
#include "jobs/companions.hpp"
#include "keys/timers.hpp"
#include "log/recycler.hpp"
#include "log/settings.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

Log& usable(const detail::StreamState& state) {
  state.check_usable();
  return *state.log;
}

// For a call that describes the stream's end, which every overdue entry moves.
Log& up_to_date(const detail::StreamState& state) {
  state.check_usable();
  state.deliver_if_due(all);
  return *state.log;
}

// Delivers up to `wanted` overdue entries if the range could include them. They get IDs above the
// stream's last and from the present millisecond on, so an earlier range needs none.
void prepare_range(const detail::StreamState& state, const Range& range, std::size_t wanted) {
  state.check_usable();
  if (!state.is_delivery_due()) return;
  const bool can_gain =
      range.count != 0 && range.last.ms >= os::wall_ms() && range.last > log::last_id(*state.log);
  state.deliver_scheduled(can_gain ? wanted : 0);
}

template <class Write>
auto write_to(const detail::StreamState& state, Write write) {
  Log& log = usable(state);
  return durability::durably(log, [&] { return write(log); });
}

template <class Read>
Batch read_once(const std::shared_ptr<detail::StreamState>& state, const Range& range, Read read) {
  const auto buffer = detail::BatchBuffer::make(state);
  return buffer->lend([&] { read(buffer->pin(), range, buffer->entries()); });
}

std::shared_ptr<const detail::GroupState> group_state(std::shared_ptr<detail::StreamState> stream,
                                                      const group::View& view,
                                                      std::string_view name) {
  return std::make_shared<const detail::GroupState>(
      detail::GroupState{std::move(stream), view, std::string(name)});
}

group::Creation create_and_emit(const detail::StreamState& state, std::string_view name,
                                const group::Placement& placement) {
  const auto creation =
      write_to(state, [&](Log& log) { return group::create_group(log, name, placement); });
  if (creation.is_new) state.emit("xgroup-create");
  return creation;
}

}  // namespace

const std::string& Stream::name() const noexcept { return state_->log->name(); }

std::uint64_t Stream::length() const { return log::length_from(up_to_date(*state_), 0); }

bool Stream::exists() const {
  // Only the tail tells of a deletion whose maker has died just after its commit.
  return !os::throws(Errc::stream_deleted, [this] { log::tail_position(usable(*state_)); });
}

Id Stream::last_id() const { return log::last_id(up_to_date(*state_)); }

TokenInfo Stream::token_info() const { return dedup::token_info(usable(*state_)); }

StreamInfo Stream::info() const {
  Log& log = up_to_date(*state_);
  const std::uint64_t length = log::length_from(log, 0);
  log::Pin pin(log);
  const log::Tail tail = log::find_tail(pin);
  return {.length = length,
          .entries_added = tail.position() + log.header().added_offset.load(relaxed),
          .last_id = tail.end.id,
          .capacity = log::capacity(log),
          .policy = log::policy(log),
          .used_bytes = log::measure(tail).live_bytes,
          .memory_bytes = log.memory_bytes(),
          .max_removed_id = format::to_id(log.header().max_deleted.load())};
}

Batch Stream::range(const Range& range) const {
  prepare_range(*state_, range, range.count);
  return read_once(state_, range, reading::read_range);
}

Batch Stream::reverse_range(const Range& range) const {
  prepare_range(*state_, range, all);
  return read_once(state_, range, reading::read_reverse_range);
}

Reader Stream::reader(Start start) const {
  usable(*state_);
  return Reader(std::make_shared<detail::ReaderState>(state_, start));
}

std::uint64_t Stream::trim_to_length(std::uint64_t max_length) const {
  return trim({.max_length = max_length});
}

std::uint64_t Stream::trim_before(Id min_id) const { return trim({.min_id = min_id}); }

std::uint64_t Stream::trim(const TrimOptions& options) const {
  const std::uint64_t removed = write_to(*state_, [&](Log& log) {
    const std::uint64_t count = group::trim(log, options);
    if (count != 0) state_->emit("xtrim");
    return count;
  });
  log::free_emptied(*state_->log);
  return removed;
}

std::vector<Removal> Stream::remove(std::span<const Id> ids, References references) const {
  return write_to(*state_, [&](Log& log) {
    std::vector<Removal> results = group::remove_entries(log, ids, references);
    if (std::ranges::count(results, Removal::removed) != 0) state_->emit("xdel");
    return results;
  });
}

void Stream::set_last_id(Id id, const StreamCounters& counters) const {
  write_to(*state_, [&](Log& log) { catalog::set_last_id(log, id, counters); });
  state_->emit("xsetid");
}

void Stream::set_token_window(const TokenWindow& window) const {
  write_to(*state_, [&](Log& log) { dedup::set_token_window(log, window); });
}

Group Stream::group(std::string_view name, Start start) const {
  if (auto found = find_group(name)) {
    durability::make_durable(*state_->log);  // The group's creator may not have synced yet.
    return std::move(*found);
  }
  return Group(group_state(state_, create_and_emit(*state_, name, {start}).group, name));
}

Group Stream::create_group(std::string_view name, Start start,
                           std::optional<std::uint64_t> entries_read) const {
  const group::Creation creation = create_and_emit(*state_, name, {start, entries_read});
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
  // First, so that dying in between leaves no retried letter to a later group of this name.
  if (const auto view = group::find_group(usable(*state_), name))
    jobs::destroy_retries(*view, name);
  const bool destroyed =
      write_to(*state_, [&](Log& log) { return group::destroy_group(log, name); });
  if (!destroyed) return false;
  jobs::destroy_stray_retries(*state_->log, name);
  state_->emit("xgroup-destroy");
  return true;
}

std::vector<std::string> Stream::group_names() const { return group::group_names(usable(*state_)); }

void Stream::set_capacity(std::uint64_t bytes) const {
  write_to(*state_, [&](Log& log) { catalog::set_capacity(log, bytes); });
}

void Stream::set_policy(Policy policy) const {
  write_to(*state_, [&](Log& log) { catalog::set_policy(log, policy); });
}

void Stream::prefault(std::size_t entry_bytes) const {
  catalog::prefault(usable(*state_), entry_bytes);
}

void Stream::sync() const { durability::sync_with_marks(usable(*state_)); }

void Stream::destroy() const { keys::remove_log(state_->store->keyspace, *state_->log); }

}  // namespace shmq
