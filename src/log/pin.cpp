#include "log/pin.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::Seat;
using peers::PeerId;

// Each thread looks for a seat from a place of its own, so that the seat's cache line stays with
// it. It moves on when it finds another peer there, or when its own batches have filled the place.
constexpr std::uint32_t seats_per_thread = 4;
[[gnu::tls_model("initial-exec")]] thread_local std::uint32_t thread_home = 0;

std::span<Seat> seats(const Log& log) {
  return {log.front().seats, log.limit(log.header().seat_limit, limits::pins_per_stream)};
}

// Owns the seat while clearing it. Dying here leaves it to the next who finds it in the way.
void free_seat(Log& log, Seat& seat, format::Pair dead) {
  if (!seat.word.replace(dead, {log.peer().id(), dead.high})) return;
  seat.lowest.store(0, relaxed);
  seat.highest.store(0, relaxed);
  seat.word.low.store(0, release);  // SYNC(unpin)
}

[[gnu::cold]] void make_seats(Log& log, std::span<Seat> taken) {
  bool freed = false;
  std::map<PeerId, std::size_t> living;
  for (Seat& seat : taken) {
    const format::Pair word = seat.word.glance();
    if (word.low == 0) {
      freed = true;
    } else if (living.contains(word.low) || log.peer().is_alive(word.low)) {
      ++living[word.low];
    } else {
      free_seat(log, seat, word);
      freed = true;
    }
  }
  if (freed) return;

  if (taken.size() == limits::pins_per_stream) {
    const auto most = std::ranges::max_element(living, {}, &decltype(living)::value_type::second);
    os::fail(Errc::limit_reached, log.title() + " has " + std::to_string(taken.size()) +
                                      " live batches and reservations, which is the limit; " +
                                      peers::describe(most->first) + " holds " +
                                      std::to_string(most->second) +
                                      " and should destroy those it has finished with");
  }
  const std::size_t limit = std::min(2 * taken.size(), limits::pins_per_stream);
  log.back(taken.data(), limit * sizeof(Seat));
  log.header().seat_limit.raise(static_cast<std::uint32_t>(limit));  // SYNC(limit)
}

}  // namespace

void Pin::take_seat(Sequence sequence) {
  const PeerId me = log_->peer().id();
  const auto peer_home = static_cast<std::uint32_t>(format::PeerNumber::get(me)) * seats_per_thread;
  for (;;) {
    const std::span<Seat> table = seats(*log_);
    const auto mask = static_cast<std::uint32_t>(table.size() - 1);  // The size is a power of two.
    bool met_other = false;
    for (std::uint32_t step = 0; step <= mask; ++step) {
      Seat& seat = table[(peer_home + thread_home + step) & mask];
      const format::Pair word = seat.word.glance();
      if (word.low == 0 && seat.word.replace(word, {me, sequence})) [[likely]] {  // SYNC(pin)
        if (met_other || step >= seats_per_thread) thread_home += step;
        seat_ = &seat;
        held_ = {me, sequence, sequence, sequence};
        return;
      }
      met_other = met_other || word.low != me;
    }
    if (!std::has_single_bit(table.size())) log_->fail_corrupt("a table has an impossible size");
    make_seats(*log_, table);
  }
}

std::optional<PeerId> find_pinner(Log& log, Sequence sequence) {
  for (Seat& seat : seats(log)) {
    // A pin that counts was complete before the segment retired, so reading it in parts is safe.
    // The owner comes last, to take in the release of everyone who has left the seat before.
    const Sequence anchor = seat.word.high.load(seq_cst);  // SYNC(pin), SYNC(unpin): all four.
    const Sequence lowest = seat.lowest.load(seq_cst);
    const Sequence highest = seat.highest.load(seq_cst);
    const PeerId owner = seat.word.low.load(seq_cst);
    if (owner == 0 || sequence < (lowest != 0 ? lowest : anchor) ||
        sequence > std::max(highest, anchor)) {
      continue;
    }
    if (log.peer().is_alive(owner)) return owner;
    free_seat(log, seat, {owner, anchor});
  }
  return std::nullopt;
}

}  // namespace shmq::log
