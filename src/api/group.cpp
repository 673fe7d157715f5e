#include <shmq/group.hpp>

#include "api/source.hpp"
#include "group/acknowledger.hpp"
#include "group/administration.hpp"
#include "group/claims.hpp"
#include "group/pending.hpp"
#include "group/progress.hpp"
#include "group/removal.hpp"
#include "group/roster.hpp"
#include "log/trim.hpp"

namespace shmq {
namespace {

const group::View& usable(const detail::GroupState& state) {
  state.view.log().check_usable();
  state.view.check();
  return state.view;
}

}  // namespace

const std::string& Group::name() const noexcept { return state_->name; }

Consumer Group::consumer(std::string_view name) const {
  group::Member member{std::string(name), group::join(usable(*state_), name, true).owner};
  group::stay_joined(state_->view, member, group::Displace::the_dead);
  return Consumer(std::make_shared<detail::ConsumerState>(*state_, std::move(member)));
}

bool Group::create_consumer(std::string_view name) const {
  return group::join(usable(*state_), name, false).is_new;
}

std::uint64_t Group::delete_consumer(std::string_view name) const {
  return group::delete_consumer(usable(*state_), name);
}

std::vector<std::string> Group::consumer_names() const {
  return group::consumer_names(usable(*state_));
}

std::vector<ConsumerInfo> Group::consumers() const {
  return group::describe_consumers(usable(*state_));
}

bool Group::ack(Id id) const { return ack(std::span(&id, 1)) == 1; }

std::size_t Group::ack(std::span<const Id> ids) const {
  return group::acknowledge(usable(*state_), ids);
}

std::vector<Removal> Group::ack_and_remove(std::span<const Id> ids, References references) const {
  return group::acknowledge_and_remove(usable(*state_), ids, references);
}

std::size_t Group::release(std::span<const Id> ids, const ReleaseOptions& options) const {
  return group::release_entries(usable(*state_), ids, options);
}

std::vector<PendingEntry> Group::pending(const PendingQuery& query) const {
  return group::list_pending(usable(*state_), query);
}

PendingSummary Group::pending_summary() const { return group::summarise_pending(usable(*state_)); }

std::uint64_t Group::lag() const { return group::lag(usable(*state_)); }

GroupInfo Group::info() const {
  const group::View& view = usable(*state_);
  return {group::last_delivered(view), group::entries_read(view), lag()};
}

void Group::seek(Start start, std::optional<std::uint64_t> entries_read) const {
  group::move_group(usable(*state_), {start, entries_read});
  state_->view.log().emit("xgroup-setid");
}

void Group::advance_to(Id id) const {
  if (id <= group::last_delivered(usable(*state_))) return;
  group::move_group(state_->view, {.start = Start::after(id), .only_forward = true});
}

}  // namespace shmq
