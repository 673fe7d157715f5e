#include "log/wait_list.hpp"

#include <algorithm>
#include <bit>
#include <span>

#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::WaiterAudience;
using format::WaitList;
using peers::Ticket;
using Waiter = format::Shared<std::uint64_t>;

std::span<Waiter> waiters(const Log& log, WaitList& list) {
  return {list.waiters, log.limit(list.limit, limits::sleepers_per_store)};
}

template <class IsFree>
bool take_place(std::span<Waiter> table, std::uint64_t mine, IsFree is_free) {
  return std::ranges::any_of(table, [&](Waiter& waiter) {
    const std::uint64_t word = waiter.load(seq_cst);              // SYNC(wake)
    return is_free(word) && waiter.replace(word, mine, seq_cst);  // SYNC(wake)
  });
}

bool ring_and_remove(Log& log, Waiter& waiter, std::uint64_t word) {
  const bool woke = peers::ring(log.peer(), Ticket::decode(word));
  waiter.replace(word, 0, seq_cst);  // SYNC(wake)
  return woke;
}

// Goes on past sleepers that have left, died or been stopped, until one really wakes.
void wake_longest(Log& log, std::span<Waiter> table, GroupIndex group) {
  // Selectors' idle members are not in line, and most of them wake nobody.
  for (Waiter& waiter : table) {
    const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake)
    if (WaiterAudience::get(word) == group + 1 && format::WaiterTag::get(word) != 0 &&
        ring_and_remove(log, waiter, word))
      return;
  }
  for (std::size_t tries = table.size(); tries > 0; --tries) {
    Waiter* longest = nullptr;
    std::uint64_t longest_word = 0;
    for (Waiter& waiter : table) {
      const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake)
      if (WaiterAudience::get(word) == group + 1 &&
          (longest == nullptr ||
           Ticket::decode(word).is_older_than(Ticket::decode(longest_word)))) {
        longest = &waiter;
        longest_word = word;
      }
    }
    if (longest == nullptr || ring_and_remove(log, *longest, longest_word)) return;
  }
}

// Runs `ring_some` on the list, then clears the "someone waits" bit if the list is empty.
template <class RingSome>
void serve(Log& log, WaitList& list, RingSome ring_some) noexcept {
  log.peer().after_commit([&] {
    const std::uint64_t state = list.state.load(seq_cst);  // SYNC(wake)
    const std::span<Waiter> table = waiters(log, list);
    ring_some(table);
    if (std::ranges::all_of(table, [](const Waiter& one) { return one.load(seq_cst) == 0; })) {
      // Fails if anyone has enlisted since the state was read.
      list.state.replace(state, state & ~format::someone_waits, seq_cst);  // SYNC(wake)
    }
  });
}

}  // namespace

// Dying here leaves a ticket that the next waker removes, or that a later sleeper overwrites.
void enlist(Log& log, WaitList& list, peers::Ticket ticket, std::optional<GroupIndex> group) {
  const std::uint64_t mine = ticket.encode() | WaiterAudience::put(group ? *group + 1 : 0);
  const auto is_mine = [&](const Waiter& one) { return one.load(seq_cst) == mine; };  // SYNC(wake)
  // This test needs no look at other sleepers' doorbells.
  const auto is_free_or_ours = [&](std::uint64_t word) {
    const peers::Ticket other = Ticket::decode(word);
    return word == 0 ||
           (ticket.tag == 0 && other.doorbell == ticket.doorbell && other.number != ticket.number);
  };
  const auto is_void = [&](std::uint64_t word) {
    return word == 0 || peers::is_void(log.peer(), Ticket::decode(word));
  };
  // A selector's idle members can do without a place, so they leave most to those who cannot.
  const std::size_t most = limits::sleepers_per_store / (ticket.tag == 0 ? 1 : 8);
  for (;;) {
    std::span<Waiter> table = waiters(log, list);
    table = table.first(std::min(table.size(), most));
    if (std::ranges::any_of(table, is_mine) || take_place(table, mine, is_free_or_ours) ||
        take_place(table, mine, is_void)) {
      break;
    }
    if (peers::free_dead_doorbells(log.peer())) continue;
    const auto preallocate = [&](std::size_t count) {
      log.preallocate(list.waiters, count * sizeof(Waiter));
    };
    if (!format::grow_table(list.limit, table.size(), most, preallocate)) {
      os::fail(Errc::limit_reached, std::to_string(table.size()) +
                                        " readers or writers are asleep on " + log.title() +
                                        ", which is the limit; use fewer");
    }
  }
  std::uint64_t state = list.state.load(relaxed);  // Only the CAS counts.
  while (!list.state.compare_exchange(state, (state + 2) | format::someone_waits, seq_cst)) {
  }  // SYNC(wake)
}

void withdraw(Log& log, WaitList& list, Ticket ticket) {
  for (Waiter& waiter : waiters(log, list)) {
    const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake): the load and the CAS.
    if (Ticket::decode(word).encode() == ticket.encode()) waiter.replace(word, 0, seq_cst);
  }
}

bool has_sleepers(Log& log) {
  const auto sleeps = [&](const Waiter& waiter) {
    const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake)
    if (word == 0 || peers::is_void(log.peer(), Ticket::decode(word))) return false;
    const auto& owner = log.peer().doorbell(Ticket::decode(word).doorbell).owner;
    return log.peer().is_alive(owner.load(relaxed));  // A later owner would void the ticket.
  };
  return std::ranges::any_of(waiters(log, log.front().for_entries), sleeps) ||
         std::ranges::any_of(waiters(log, log.front().for_room), sleeps);
}

void wake(Log& log, WaitList& list) noexcept {
  serve(log, list, [&](std::span<Waiter> table) {
    std::uint64_t groups = 0;
    for (Waiter& waiter : table) {
      const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake)
      if (word == 0) continue;
      const std::uint64_t audience = WaiterAudience::get(word);
      if (audience == 0 || audience > limits::groups_per_stream) {
        ring_and_remove(log, waiter, word);
      } else {
        groups |= std::uint64_t{1} << (audience - 1);
      }
    }
    for (; groups != 0; groups &= groups - 1) {
      wake_longest(log, table, static_cast<GroupIndex>(std::countr_zero(groups)));
    }
  });
}

void wake_one_of_group(Log& log, GroupIndex group) noexcept {
  serve(log, log.front().for_entries,
        [&](std::span<Waiter> table) { wake_longest(log, table, group); });
}

void wake_everyone(Log& log) noexcept {
  for (WaitList* list : {&log.front().for_entries, &log.front().for_room}) {
    serve(log, *list, [&](std::span<Waiter> table) {
      for (Waiter& waiter : table) {
        const std::uint64_t word = waiter.load(seq_cst);  // SYNC(wake)
        if (word != 0) ring_and_remove(log, waiter, word);
      }
    });
  }
}

}  // namespace shmq::log
