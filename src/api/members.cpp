#include "api/members.hpp"

#include <algorithm>

namespace shmq::detail {
namespace {

constexpr std::size_t most_without_ready_set = 8;
constexpr std::uint64_t waits_until_idle = 3;
constexpr std::uint64_t waits_after_refusal = 10'000;

}  // namespace

Members::~Members() {
  begin_wait();
  for (Member& member : members_) withdraw(member);
}

std::size_t Members::add(std::shared_ptr<Source> source) {
  if (vacant_.empty()) {
    members_.reserve(std::bit_ceil(members_.size() + 1));
    // No other call allocates, so that none can fail halfway.
    for (auto* numbers : {&vacant_, &active_, &ready_}) numbers->reserve(members_.capacity());
    vacant_.push_back(members_.size());
    members_.emplace_back();
  }
  const std::size_t number = vacant_.back();
  vacant_.pop_back();
  if (!store_) store_ = source->store();
  members_[number] = {.source = std::move(source), .last_busy = waits_};
  active_.push_back(number);
  return number;
}

bool Members::remove(std::size_t number) {
  if (number >= members_.size() || members_[number].is_vacant) return false;
  Member& member = members_[number];
  const bool was_idle = member.idle.has_value();
  withdraw(member);
  if (member.source) {
    member.source->owes_wake |= was_idle;  // Its ticket may have been rung for its whole group.
    member.source->pass_on();
  }
  member = {.source = nullptr, .is_vacant = true};
  std::erase(active_, number);
  vacant_.push_back(number);
  return true;
}

void Members::begin_wait() noexcept {
  ++waits_;
  if (ready_set_ && !ready_set_->is_ours()) {
    ready_set_.reset();
    for (std::size_t number = 0; number < members_.size(); ++number) activate(number);
  }
  std::erase_if(active_, [this](std::size_t number) {
    std::shared_ptr<Source>& source = members_[number].source;
    if (source && source->has_left) source.reset();
    if (source) source->pass_on();
    return !source;
  });
}

bool Members::is_ready(Member& member) {
  if (member.source->has_left) return false;
  try {
    member.source->stream().check_usable();
    return member.source->is_ready();
  } catch (const Error&) {
    return true;  // Its read will throw that error too, which tells the caller which member it was.
  }
}

// The caller looks for work afterwards: SYNC(wake). If the ticket cannot be left, for lack of
// doorbells or of memory, the member is simply looked at as before.
bool Members::try_to_idle(std::size_t number) {
  Member& member = members_[number];
  if (members_.size() <= most_without_ready_set || waits_ < member.last_busy + waits_until_idle ||
      !member.source->can_idle()) {
    return false;
  }
  try {
    if (!ready_set_) ready_set_.emplace(store_->peer).forward_to(forward_);
    const peers::Ticket ticket = ready_set_->ticket_for(number);
    member.source->enlist(ticket);
    member.idle = ticket;
  } catch (const Error&) {
    member.last_busy = waits_ + waits_after_refusal;
    return false;
  }
  next_idle_tick_ = std::min(next_idle_tick_, member.source->tick());
  return true;
}

void Members::withdraw(Member& member) noexcept {
  const std::optional<peers::Ticket> ticket = std::exchange(member.idle, std::nullopt);
  if (!ticket || !ready_set_ || !ready_set_->is_ours()) return;
  store_->peer.do_housekeeping([&] {
    Log& log = member.source->log();
    log::withdraw(log, log.front().for_entries, *ticket);
  });
}

void Members::activate(std::size_t number) noexcept {
  Member& member = members_[number];
  if (!member.idle) return;
  withdraw(member);
  member.last_busy = waits_;
  active_.push_back(number);
}

void Members::activate_rung() noexcept {
  if (ready_set_)
    ready_set_->take(members_.size(), [this](std::size_t number) { activate(number); });
}

// The tick covers what rings nobody: an expiry, a removed file, or a writer that died before its
// ring.
void Members::check_idle() {
  if (next_idle_tick_ == os::Instant::max() || os::now() < next_idle_tick_) return;
  next_idle_tick_ = os::Instant::max();
  for (std::size_t number = 0; number < members_.size(); ++number) {
    Member& member = members_[number];
    if (member.idle && (member.source->has_left || is_ready(member))) activate(number);
    if (member.idle) next_idle_tick_ = std::min(next_idle_tick_, member.source->tick());
  }
}

bool Members::find_ready() {
  const std::size_t were_active = active_.size();
  activate_rung();
  check_idle();
  const bool has_activated = active_.size() != were_active;
  ready_.clear();
  std::erase_if(active_, [this](std::size_t number) {
    Member& member = members_[number];
    if (!is_ready(member) && (!try_to_idle(number) || !is_ready(member)))
      return member.idle.has_value();
    withdraw(member);
    member.last_busy = waits_;
    ready_.push_back(number);
    return false;
  });
  std::ranges::sort(ready_);
  // A member that has just become active has no ticket, so whoever would sleep must enlist again.
  if (has_activated && ready_.empty() && forward_.number != 0) peers::ring(store_->peer, forward_);
  return !ready_.empty();
}

os::Instant Members::tick() {
  os::Instant next = next_idle_tick_;
  for (const std::size_t number : active_) {
    if (Source& source = *members_[number].source; !source.has_left)
      next = std::min(next, source.tick());
  }
  return next;
}

void Members::enlist(peers::Ticket ticket) {
  forward_ = ticket;
  if (ready_set_) ready_set_->forward_to(ticket);
  activate_rung();
  for (const std::size_t number : active_) {
    if (Source& source = *members_[number].source; !source.has_left) source.enlist(ticket);
  }
}

// Waking another consumer now would wake two for each entry. So a ready member hands the wake-up on
// after its read, or, if the caller does not read it, at the next wait.
void Members::pass_on() noexcept {
  forward_ = {};
  if (ready_set_) ready_set_->forward_to({});
  activate_rung();
  for (const std::size_t number : active_) {
    Source& source = *members_[number].source;
    source.owes_wake = true;
    if (!std::ranges::binary_search(ready_, number)) source.pass_on();
  }
}

}  // namespace shmq::detail
