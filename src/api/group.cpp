#include <shmq/group.hpp>

#include "api/source.hpp"
#include "durability/sync_policy.hpp"
#include "group/acknowledger.hpp"
#include "group/administration.hpp"
#include "group/claims.hpp"
#include "group/pending.hpp"
#include "group/progress.hpp"
#include "group/removal.hpp"

namespace shmq {
namespace {

const group::View& usable(const detail::GroupState& state) {
  state.stream->check_usable();
  state.view.check();
  return state.view;
}

template <class Write>
auto change_group(const detail::GroupState& state, Write write) {
  return durability::durably(usable(state).log(), write);
}

group::Admission join_group(const detail::GroupState& state, std::string_view name, bool held) {
  const group::Admission admission = group::join(usable(state), name, held);
  if (!admission.is_new) return admission;
  state.stream->emit("xgroup-createconsumer");
  durability::make_durable(state.view.log());
  return admission;
}

}  // namespace

const std::string& Group::name() const noexcept { return state_->name; }

Consumer Group::consumer(std::string_view name) const {
  group::Member member = state_->member(std::string(name));
  member.owner = join_group(*state_, name, true).owner;
  group::stay_joined(state_->view, member, group::Displace::the_dead);
  return Consumer(std::make_shared<detail::ConsumerState>(*state_, std::move(member)));
}

bool Group::create_consumer(std::string_view name) const {
  return join_group(*state_, name, false).is_new;
}

std::uint64_t Group::delete_consumer(std::string_view name) const {
  return change_group(*state_, [&] {
    const std::optional<std::uint64_t> pending = group::delete_consumer(state_->view, name);
    if (pending) state_->stream->emit("xgroup-delconsumer");
    return pending.value_or(0);
  });
}

std::vector<std::string> Group::consumer_names() const {
  return group::consumer_names(usable(*state_));
}

std::vector<ConsumerInfo> Group::consumers() const {
  return group::describe_consumers(usable(*state_));
}

bool Group::ack(Id id) const { return ack(std::span(&id, 1)) == 1; }

std::size_t Group::ack(std::span<const Id> ids) const {
  return change_group(*state_, [&] { return group::acknowledge(state_->view, ids); });
}

std::vector<Removal> Group::ack_and_remove(std::span<const Id> ids, References references) const {
  return change_group(*state_, [&] {
    bool removed_any = false;
    auto results = group::acknowledge_and_remove(state_->view, ids, references, removed_any);
    if (removed_any) state_->stream->emit("xdel");
    return results;
  });
}

std::size_t Group::release(std::span<const Id> ids, const ReleaseOptions& options) const {
  return change_group(*state_, [&] { return group::release_entries(state_->view, ids, options); });
}

std::vector<PendingEntry> Group::pending(const PendingQuery& query) const {
  return group::list_pending(usable(*state_), query);
}

PendingSummary Group::pending_summary() const { return group::summarise_pending(usable(*state_)); }

std::uint64_t Group::lag() const { return group::lag(usable(*state_)); }

GroupInfo Group::info() const {
  const group::View& view = usable(*state_);
  const format::GroupCounters& counters = view.block().counters;
  return {.last_delivered_id = group::last_delivered(view),
          .entries_read = group::entries_read(view),
          .lag = lag(),
          .missed = counters.missed.load(relaxed),
          .dropped = counters.dropped.load(relaxed),
          .dead_lettered = counters.dead_lettered.load(relaxed),
          .is_fresh = group::is_fresh(view)};
}

void Group::seek(Start start, std::optional<std::uint64_t> entries_read) const {
  change_group(*state_, [&] { group::move_group(state_->view, {start, entries_read}); });
  state_->stream->emit("xgroup-setid");
}

void Group::advance_to(Id id) const {
  if (id <= group::last_delivered(usable(*state_))) return;
  change_group(*state_, [&] {
    group::move_group(state_->view, {.start = Start::after(id), .only_forward = true});
  });
}

}  // namespace shmq
