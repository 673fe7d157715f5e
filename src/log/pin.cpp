#include "log/pin.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::Seat;
using peers::PeerId;

std::span<Seat> seats(const Log& log) {
  return {log.front().seats, log.limit(log.header().seat_limit, limits::pins_per_stream)};
}

// Owns the seat while clearing it. Dying here leaves it to the next who finds it in the way.
void free_seat(Log& log, Seat& seat, PeerId dead) {
  if (!seat.owner.replace(dead, log.peer().id(), seq_cst)) return;  // SYNC(unpin)
  seat.lowest.store(0, relaxed);
  seat.highest.store(0, relaxed);
  seat.owner.store(0, release);  // SYNC(unpin)
}

[[gnu::cold]] void make_seats(Log& log, std::span<Seat> taken) {
  bool freed = false;
  std::map<PeerId, std::size_t> living;
  for (Seat& seat : taken) {
    const PeerId owner = seat.owner.load(relaxed);  // An ID never returns: the CAS decides.
    if (owner == 0) {
      freed = true;
    } else if (living.contains(owner) || log.peer().is_alive(owner)) {
      ++living[owner];
    } else {
      free_seat(log, seat, owner);
      freed = true;
    }
  }
  if (freed) return;

  const auto preallocate = [&](std::size_t count) { log.back(taken.data(), count * sizeof(Seat)); };
  if (!format::grow_table(log.header().seat_limit, taken.size(), limits::pins_per_stream,
                          preallocate)) {
    const auto most = std::ranges::max_element(living, {}, &decltype(living)::value_type::second);
    os::fail(Errc::limit_reached, log.title() + " has " + std::to_string(taken.size()) +
                                      " live batches and reservations, which is the limit; " +
                                      peers::describe(most->first) + " holds " +
                                      std::to_string(most->second) +
                                      " and should destroy those it has finished with");
  }
}

}  // namespace

Seat* Pin::find_seat(Log& log, PeerId me) {
  for (;;) {
    const std::span<Seat> table = seats(log);
    const auto mask = static_cast<std::uint32_t>(table.size() - 1);
    bool met_other = false;
    for (std::uint32_t step = 0; step <= mask; ++step) {
      Seat& seat = table[(home_of(me) + step) & mask];
      if (try_seat(seat, me)) {
        if (met_other || step >= seats_per_thread) thread_home += step;
        return &seat;
      }
      met_other = met_other || seat.owner.load(relaxed) != me;  // Only steers the next search.
    }
    if (!std::has_single_bit(table.size())) log.fail_corrupt("a table has an impossible size");
    make_seats(log, table);
  }
}

bool has_pin_from(const Log& log, Sequence sequence) {
  return std::ranges::any_of(seats(log), [sequence](const Seat& seat) {
    // SYNC(pin), SYNC(life): all three.
    return seat.owner.load(seq_cst) != 0 &&
           std::max(seat.anchor.load(seq_cst), seat.highest.load(seq_cst)) >= sequence;
  });
}

std::optional<PeerId> find_pinner(Log& log, Sequence sequence) {
  for (Seat& seat : seats(log)) {
    // A pin that counts was complete before the segment retired, so reading it in parts is safe.
    // The owner comes last, to take in the release of everyone who has left the seat before.
    const Sequence anchor = seat.anchor.load(seq_cst);  // SYNC(pin), SYNC(unpin): all four.
    const Sequence lowest = seat.lowest.load(seq_cst);
    const Sequence highest = seat.highest.load(seq_cst);
    const PeerId owner = seat.owner.load(seq_cst);
    if (owner == 0 || sequence < (lowest != 0 ? lowest : anchor) ||
        sequence > std::max(highest, anchor)) {
      continue;
    }
    if (log.peer().is_alive(owner)) return owner;
    free_seat(log, seat, owner);
  }
  return std::nullopt;
}

}  // namespace shmq::log
