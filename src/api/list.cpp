#include <shmq/list.hpp>

#include <shmq/store.hpp>

#include "api/list_state.hpp"
#include "api/result.hpp"
#include "api/wait.hpp"
#include "catalog/settings.hpp"
#include "durability/sync_policy.hpp"
#include "keys/timers.hpp"
#include "list/push.hpp"
#include "list/read.hpp"
#include "log/sync.hpp"
#include "os/disk.hpp"
#include "os/failure.hpp"

namespace shmq {
namespace {

using detail::ListState;
using format::EventClass;
using IfAbsent = ListState::IfAbsent;

const keys::Events& events_of(const ListState& state) noexcept {
  return state.home().keyspace.events;
}

// Every change calls after_push() or after_removal(), after its commit and before its sync.
[[gnu::always_inline]] inline void after_push(const ListState& state, Side side,
                                              bool is_new) noexcept {
  if (is_new) events_of(state).emit(EventClass::new_key, "new", state.name());
  events_of(state).emit(EventClass::list, side == Side::left ? "lpush" : "rpush", state.name());
}

[[gnu::always_inline]] inline void after_removal(const ListState& state, const char* event,
                                                 const list::Removal& removal) noexcept {
  if (removal.is_event) events_of(state).emit(EventClass::list, event, state.name());
  if (!removal.emptied) return;
  events_of(state).emit(EventClass::generic, "del", state.name());
  keys::drop_timer(state.home().keyspace, state.name());
}

const char* pop_event(Side side) noexcept { return side == Side::left ? "lpop" : "rpop"; }

// One call's time to wait, which may be spent on several logs in turn. It runs from the first call
// of left(), so that a call that need not wait reads no clock.
class Timeout {
 public:
  explicit Timeout(Duration block) noexcept : block_(block) {}

  Duration left() noexcept {
    if (block_ <= Duration::zero() || block_ == forever) return block_;
    const os::Instant now = os::now();
    if (began_ == os::Instant()) began_ = now;
    return block_ - (now - began_);
  }

 private:
  Duration block_;
  os::Instant began_;
};

// Returns the list's length after the push, or nothing if the list stayed full.
std::optional<std::uint64_t> push_counting(ListState& state, Side side, list::Values values,
                                           list::Needs needs, const PushOptions& options) {
  Timeout timeout(options.block);
  std::optional<std::uint64_t> length = 0;
  state.with_log(needs == list::Needs::elements ? IfAbsent::skip : IfAbsent::create, [&](Log& log) {
    const auto attempt = [&] {
      log::check_syncs(log);
      length = list::push_and_count(log, side, values, needs);
      return length.has_value();
    };
    return attempt() || detail::await_room(state.stream(), timeout.left(), options.stop, attempt);
  });
  if (!state.is_attached()) return 0;
  if (length.value_or(0) == 0) return length;
  after_push(state, side, *length == values.size());
  durability::make_durable(state.log(), durability::Change::entries);
  return length;
}

std::uint64_t push_or_fail(ListState& state, Side side, list::Values values, list::Needs needs,
                           const PushOptions& options) {
  if (const auto length = push_counting(state, side, values, needs, options)) return *length;
  list::fail_full(state.log());
}

list::Values as_values(const std::string_view& value) noexcept { return {&value, 1}; }
list::Values as_values(list::Values values) noexcept { return values; }

// False if the list stayed full.
template <class Values>
[[gnu::always_inline]] inline bool push_plainly(ListState& state, Side side, Values values,
                                                const PushOptions& options) {
  if (events_of(state).wants(EventClass::new_key)) [[unlikely]] {
    return push_counting(state, side, as_values(values), list::Needs::nothing, options).has_value();
  }
  Timeout timeout(options.block);
  const bool pushed = state.with_log(IfAbsent::create, [&](Log& log) {
    const auto attempt = [&] {
      log::check_syncs(log);
      return list::push(log, side, values);
    };
    return attempt() || detail::await_room(state.stream(), timeout.left(), options.stop, attempt);
  });
  if (!pushed) return false;
  after_push(state, side, false);
  durability::make_durable(state.log(), durability::Change::entries);
  return true;
}

[[gnu::always_inline]] inline void after_pop(ListState& state, Side side,
                                             const list::Removal& removal) noexcept {
  // The pacer treats a run of single pops as one pop of all those elements.
  state.popper.run += removal.count;
  if (removal.emptied || removal.count == 0) {
    if (const std::size_t run = std::exchange(state.popper.run, 0); run > 1)
      state.pacer.found(run, true);
  }
  after_removal(state, pop_event(side), removal);
}

// For when the last pop left elements, so that there is probably no wait to prepare.
[[gnu::always_inline]] inline Batch pop_backlog(ListState& state, Side side) {
  detail::BatchBuffer& buffer = state.free_buffer();
  return buffer.lend([&] {
    const list::Removal removal =
        list::pop_next_in_queue(buffer.pin(), state.popper, side, buffer.entries());
    if (removal.count != 0) {
      state.pass_on();
      after_pop(state, side, removal);
    }
  });
}

[[gnu::noinline]] Batch pop_from(ListState& state, Side side, const ReadOptions& options,
                                 Timeout& timeout, bool& has_failed) {
  list::Removal removal;
  const auto step = [&](detail::BatchBuffer& buffer, bool polls) {
    // Unless the list is known to be empty, elements of this side could be waiting further down.
    if (polls && (has_failed || !list::may_hold(state.log(), side))) {
      list::poll_briefly(buffer.pin(), state.popper.cache, side);
    }
    removal = list::pop(buffer.pin(), state.popper, side, options.count, buffer.entries());
    if (removal.count == 0 && !std::exchange(has_failed, true)) timeout.left();
    return std::uint64_t{0};
  };
  state.log().check_not_deleted();
  Batch batch = detail::read_from(state, options, step);
  after_pop(state, side, removal);
  return batch;
}

// Throwing for a failed sync would lose the elements, whereas returning them at worst lets them
// come back after a power loss. The next change reports the failure.
[[gnu::noinline]] Batch pop_durably(ListState& state, Side side, const ReadOptions& options,
                                    Timeout& timeout, bool& has_failed) {
  log::check_syncs(state.log());
  const ReadOptions rest{options.count, timeout.left(), options.stop, options.spin};
  Batch batch = pop_from(state, side, rest, timeout, has_failed);
  if (!batch.empty())
    state.log().peer().after_commit([&] { durability::make_durable(state.log()); });
  return batch;
}

// Returns nothing if the move should be tried again.
std::optional<list::Move> try_move(ListState& source, ListState& target, Side from, Side to,
                                   const WaitOptions& options, Timeout& timeout) {
  if (!source.attach(options.block > Duration::zero() ? IfAbsent::create : IfAbsent::skip)) {
    return list::Move{};
  }
  // As in Redis, the target is not looked at until there is something to move.
  source.stream().check_usable();
  const auto is_ready = [&] { return source.is_ready(); };
  const auto enlist = [&](peers::Ticket ticket) {
    source.owes_wake = true;
    source.enlist(ticket);
  };
  if (!is_ready() && !detail::StreamWait(source.stream(), is_ready, enlist)
                          .run(timeout.left(), options.spin, options.stop)) {
    return list::Move{};
  }

  target.attach(IfAbsent::create);
  list::Move move;
  bool is_new = false;
  const auto attempt = [&] {
    for (const ListState* const list : {&source, &target}) {
      list->stream().check_usable();
      log::check_syncs(list->log());
    }
    is_new = events_of(target).wants(EventClass::new_key) && list::length(target.log()) == 0;
    move = list::move(source.log(), source.popper.cache, from, target.log(), to);
    return !move.target_is_full;
  };
  if (!attempt()) {
    source.pass_on();
    if (!detail::await_room(target.stream(), timeout.left(), options.stop, attempt))
      list::fail_full(target.log());
  }
  if (!move.value) return std::nullopt;
  after_push(target, to, is_new);
  after_removal(source, pop_event(from), {1, move.emptied});
  durability::make_durable(source.log());  // The target is synced already, by D7.
  return move;
}

template <class Remove>
std::uint64_t remove_with(ListState& state, const char* event, Remove remove) {
  const list::Removal removal = state.with_log(IfAbsent::skip, [&](Log& log) {
    log::check_syncs(log);
    return remove(log);
  });
  after_removal(state, event, removal);
  if (removal.count != 0) durability::make_durable(state.log());
  return removal.count;
}

std::optional<std::string> only_element(const Batch& batch) {
  if (batch.empty()) return std::nullopt;
  const std::span<const std::byte> bytes = batch.front().payload();
  return std::string(reinterpret_cast<const char*>(bytes.data()), bytes.size());
}

}  // namespace

List Store::list(std::string_view name, const ListOptions& options) const {
  auto state = std::make_shared<ListState>(state_, name, options);
  if (options.capacity) state->attach(IfAbsent::create);
  return List(std::move(state));
}

List::List(const List& other) : state_(other.state_->clone()) {}

List& List::operator=(const List& other) { return *this = List(other); }

const std::string& List::name() const noexcept { return state_->name(); }

void List::push(Side side, std::string_view element, const PushOptions& options) {
  if (!push_plainly(*state_, side, element, options)) list::fail_full(state_->log());
}

void List::push_batch(Side side, std::span<const std::string_view> elements,
                      const PushOptions& options) {
  if (!push_plainly(*state_, side, elements, options)) list::fail_full(state_->log());
}

std::error_code List::try_push(Side side, std::string_view element,
                               const PushOptions& options) noexcept {
  const Result<bool> pushed = detail::without_throwing(
      [&] { return Result<bool>{push_plainly(*state_, side, element, options)}; });
  return pushed.value || pushed.error ? pushed.error : make_error_code(Errc::full);
}

std::uint64_t List::push_and_count(Side side, std::span<const std::string_view> elements,
                                   const PushOptions& options) {
  return push_or_fail(*state_, side, elements, list::Needs::nothing, options);
}

std::uint64_t List::push_if_exists(Side side, std::span<const std::string_view> elements,
                                   const PushOptions& options) {
  return push_or_fail(*state_, side, elements, list::Needs::elements, options);
}

std::optional<std::string> List::pop(Side side, const WaitOptions& options) {
  return only_element(pop_batch(side, {1, options.block, options.stop, options.spin}));
}

Batch List::pop_batch(Side side, const ReadOptions& options) {
  if (options.count == 0) [[unlikely]]
    detail::fail_zero_count();
  Timeout timeout(options.block);
  bool has_failed = false;
  const IfAbsent if_absent = options.block > Duration::zero() ? IfAbsent::create : IfAbsent::skip;
  return state_->with_log(if_absent, [&](Log& log) {
    if (log.is_durable()) [[unlikely]]
      return pop_durably(*state_, side, options, timeout, has_failed);
    if (options.count == 1 && state_->popper.run != 0) {
      if (Batch batch = pop_backlog(*state_, side); !batch.empty()) return batch;
    }
    if (!has_failed) [[likely]]
      return pop_from(*state_, side, options, timeout, has_failed);
    const ReadOptions rest{options.count, timeout.left(), options.stop, options.spin};
    return pop_from(*state_, side, rest, timeout, has_failed);
  });
}

std::optional<std::string> List::move_to(List& target, Side from, Side to,
                                         const WaitOptions& options) {
  ListState& source = *state_;
  if (source.home().peer.store_id() != target.state_->home().peer.store_id()) {
    os::fail(Errc::invalid_argument, "the list " + os::quote(target.name()) +
                                         " is in another store; pop the element and push it");
  }
  // Whatever happens, the next sleeper must hear of an element that is left.
  const os::Finally pass_on{[&] { source.pass_on(); }};
  Timeout timeout(options.block);
  for (;;) {
    try {
      auto move = try_move(source, *target.state_, from, to, options, timeout);
      if (move) return std::move(move->value);
    } catch (const Error& error) {
      source.let_go(error);
      target.state_->let_go(error);
      source.pass_on();
    }
  }
}

std::uint64_t List::length() {
  return state_->with_log(IfAbsent::skip, [](Log& log) { return list::length(log); });
}

std::optional<std::string> List::at(std::int64_t index) {
  return only_element(range(index, index));
}

Batch List::range(std::int64_t first, std::int64_t last) {
  return state_->with_log(IfAbsent::skip, [&](Log& /*log*/) {
    detail::BatchBuffer& buffer = state_->free_buffer();
    return buffer.lend([&] {
      list::read_range(buffer.pin(), state_->popper.cache, first, last, buffer.entries());
    });
  });
}

std::uint64_t List::trim(std::int64_t first, std::int64_t last) {
  return remove_with(*state_, "ltrim", [&](Log& log) { return list::trim(log, first, last); });
}

std::uint64_t List::remove(std::string_view element, std::size_t count, Side from) {
  return remove_with(*state_, "lrem", [&](Log& log) {
    return list::remove(log, state_->popper.cache, element, count, from);
  });
}

void List::prefault(std::size_t element_bytes) {
  state_->with_log(IfAbsent::create, [&](Log& log) {
    catalog::prefault(log, element_bytes);
    return true;
  });
}

void List::sync() {
  const bool has_file = state_->with_log(IfAbsent::skip, [](Log& log) {
    list::help_finish(log);
    durability::sync_with_marks(log);
    return true;
  });
  // The peer that removed the list's last file may not have synced the directory yet.
  if (!has_file && state_->home().peer.is_durable()) os::sync(state_->home().peer.directory());
}

}  // namespace shmq
