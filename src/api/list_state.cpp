#include "api/list_state.hpp"

#include "list/upkeep.hpp"

namespace shmq::detail {

ListState::~ListState() {
  if (attached_) pass_on();
  const std::shared_ptr<StreamState> last = rebind(nullptr);
  if (last) list::stop_using(*last->log);
  if (last.use_count() == 1) list::reclaim(*last->log);
}

void ListState::let_go(const Error& error) {
  if (error.code() != Errc::stream_deleted) throw;
  attached_ = false;
}

// If this throws, the old log stays bound, which makes a Selector report this member as ready.
bool ListState::look_up(IfAbsent if_absent) {
  // A Selector needs a file to sleep on.
  const bool creates = if_absent == IfAbsent::create || weak_from_this().use_count() > 1;
  for (;;) {
    try {
      auto found = find_log(store_, FileKind::list, name_);
      if (!found && creates) list::sweep(store_->peer);
      if (found ? options_.capacity.has_value() : creates) {
        found = ensure_log(store_, FileKind::list, name_, {.capacity = options_.capacity});
      }
      if (found) list::adopt(*found->log);
      // A log that has been renamed lives on, and its new name may have no handle here.
      if (const auto last = rebind(found)) list::stop_using(*last->log);
      attached_ = found != nullptr;
      owes_wake = false;
      popper.cache = {};
      if (found) list::start_using(*found->log);
      return attached_;
    } catch (const Error& error) {
      let_go(error);
    }
  }
}

bool ListState::is_ready() {
  const list::State state = list::help_finish(log());
  return log::tail_position(log()) != state.removed();
}

void ListState::enlist(peers::Ticket ticket) {
  log::enlist(log(), log().front().for_entries, ticket, poppers);
}

void ListState::wake_next() noexcept {
  log().peer().do_housekeeping([&] {
    if (log::has_waiters(log().front().for_entries) && is_ready()) {
      log::wake_one_of_group(log(), poppers);
    }
  });
}

}  // namespace shmq::detail
