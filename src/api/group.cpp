#include <shmq/group.hpp>

#include "api/source.hpp"
#include "group/acknowledger.hpp"
#include "group/administration.hpp"
#include "group/pending.hpp"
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
  const group::Owner owner = group::join(usable(*state_), name).owner;
  return Consumer(std::make_shared<detail::ConsumerState>(
      *state_, group::Member{std::string(name), owner, {}, {}, {}}));
}

bool Group::create_consumer(std::string_view name) const {
  return group::join(usable(*state_), name).is_new;
}

std::uint64_t Group::delete_consumer(std::string_view name) const {
  return group::delete_consumer(usable(*state_), name);
}

std::vector<std::string> Group::consumer_names() const {
  return group::consumer_names(usable(*state_));
}

bool Group::ack(Id id) const { return ack(std::span(&id, 1)) == 1; }

std::size_t Group::ack(std::span<const Id> ids) const {
  return group::acknowledge(usable(*state_), ids);
}

std::vector<PendingEntry> Group::pending(const PendingQuery& query) const {
  return group::list_pending(usable(*state_), query);
}

PendingSummary Group::pending_summary() const { return group::summarise_pending(usable(*state_)); }

std::uint64_t Group::lag() const {
  const group::View& view = usable(*state_);
  return log::length_from(view.log(), view.cursor().next);
}

void Group::seek(Start start) const { group::move_group(usable(*state_), start); }

}  // namespace shmq
