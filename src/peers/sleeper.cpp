#include "peers/sleeper.hpp"

namespace shmq::peers {

using format::Doorbell;
using format::rung;

namespace {

// For a doorbell that the caller owns. Dying before the last store leaves it to the next sweep.
void give_up(Peer& peer, std::uint32_t index) noexcept {
  Doorbell& doorbell = peer.doorbell(index);
  if (doorbell.has_notifier.load(relaxed) != 0) {
    os::Notifier::remove(peer.directory(), format::doorbell_file_name(index).data());
    doorbell.has_notifier.store(0, relaxed);
  }
  doorbell.ready_set.store(0, relaxed);
  doorbell.owner.store(0, release);  // SYNC(doorbell owner)
}

// SYNC(ready set): every access. Dying between the two steps leaves the sleeper to the next ringer,
// who repeats both, or to its tick.
bool add_to_ready_set(Peer& peer, Doorbell& doorbell, std::uint32_t tag) {
  const std::uint64_t row = std::uint64_t{1} << (tag / 64 % 64);
  const std::uint64_t column = std::uint64_t{1} << (tag % 64);
  format::Pair seen = doorbell.tags.load_halves();
  while (!doorbell.tags.replace(seen, {seen.low | row, seen.high | column}))
    seen = doorbell.tags.load_halves();
  const Ticket sleeper = Ticket::decode(doorbell.forward.load(seq_cst));
  return sleeper.number != 0 && sleeper.tag == 0 && ring(peer, sleeper);
}

}  // namespace

Sleeper::Sleeper(Peer& peer) : peer_(peer), owner_(peer.id()) {
  for (;;) {
    const std::uint32_t limit = peer.doorbell_limit();
    if (take_doorbell(limit)) return;
    if (free_dead_doorbells(peer)) continue;
    if (take_doorbell(limit)) return;  // A rival's sweep may have come between.
    peer.add_doorbells(limit);
  }
}

bool Sleeper::take_doorbell(std::uint32_t limit) {
  // Peers start at different places, so that each keeps its doorbell's cache line.
  const std::uint64_t home = format::PeerNumber::get(owner_);
  for (std::uint32_t step = 0; step < limit; ++step) {
    const auto index = static_cast<std::uint32_t>((home + step) % limit);
    Doorbell& doorbell = peer_.doorbell(index);
    // SYNC(doorbell owner): follows the last owner's stores.
    if (doorbell.owner.load(relaxed) == 0 && doorbell.owner.replace(0, owner_, acquire)) {
      ticket_.doorbell = index;
      doorbell_ = &doorbell;
      return true;
    }
  }
  return false;
}

Sleeper::~Sleeper() {
  if (!is_ours()) return;
  // SYNC(ring): either we see the ring here, or this store comes after it or makes it fail.
  if ((doorbell_->word.load(seq_cst) & rung) == 0) doorbell_->word.store(0, seq_cst);
  give_up(peer_, ticket_.doorbell);
}

os::Notifier Sleeper::make_notifier() {
  // First, so that whoever frees the doorbell removes the FIFO. SYNC(ring) publishes it.
  doorbell_->has_notifier.store(1, relaxed);
  return {peer_.directory(), format::doorbell_file_name(ticket_.doorbell).data(), peer_.access()};
}

Ticket Sleeper::arm() noexcept {
  // SYNC(ring): a ring after this load ends the coming sleep at once.
  if (ticket_.number != 0 && doorbell_->word.load(seq_cst) == ticket_.number << 1) return ticket_;
  ticket_.number = draw_ticket_number(peer_);
  // SYNC(ring): precedes the look for work, and the check of the stop token.
  doorbell_->word.store(ticket_.number << 1, seq_cst);
  return ticket_;
}

void Sleeper::interrupt() const noexcept {
  std::uint32_t word = doorbell_->word.load(seq_cst);
  while (!doorbell_->word.compare_exchange(word, word | rung, seq_cst)) {  // SYNC(ring)
  }
  os::futex_wake(doorbell_->word.atomic());
}

std::uint32_t draw_ticket_number(Peer& peer) noexcept {
  for (;;) {
    // It need only be unique.
    const std::uint32_t number = peer.shared().tickets.fetch_add(1, relaxed) & INT32_MAX;
    if (number != 0) return number;
  }
}

bool ring(Peer& peer, Ticket ticket) {
  if (ticket.doorbell >= peer.doorbell_limit()) return false;
  Doorbell& doorbell = peer.doorbell(ticket.doorbell);
  if (ticket.tag != 0)
    return !is_void(peer, ticket) && add_to_ready_set(peer, doorbell, ticket.tag - 1);
  const std::uint32_t armed = ticket.number << 1;
  std::uint32_t word = armed;
  // SYNC(ring): publishes the caller's commit to the sleeper.
  const bool first = doorbell.word.compare_exchange(word, armed | rung, seq_cst);
  // If it has been rung already, that ringer may have been stopped short of its system call.
  if (!first && word != (armed | rung)) return false;
  if (doorbell.has_notifier.load(relaxed) != 0) {  // SYNC(ring): set before the ticket was armed.
    os::Notifier::signal(peer.directory(), format::doorbell_file_name(ticket.doorbell).data());
    return false;
  }
  return os::futex_wake(doorbell.word.atomic()) && first;
}

bool is_void(Peer& peer, Ticket ticket) {
  if (ticket.doorbell >= peer.doorbell_limit()) return true;
  const Doorbell& doorbell = peer.doorbell(ticket.doorbell);
  if (ticket.tag != 0) {  // SYNC(ready set)
    return doorbell.ready_set.load(seq_cst) != format::ReadySetGeneration::get(ticket.number);
  }
  // SYNC(ring): the ticket was armed before it was left anywhere, so any other value is later.
  return doorbell.word.load(seq_cst) >> 1 != ticket.number || doorbell.owner.load(seq_cst) == 0;
}

bool free_dead_doorbells(Peer& peer) {
  bool freed = false;
  const std::uint32_t limit = peer.doorbell_limit();
  for (std::uint32_t index = 0; index < limit; ++index) {
    Doorbell& doorbell = peer.doorbell(index);
    const PeerId owner = doorbell.owner.load(relaxed);  // An ID never returns: the CAS decides.
    if (owner == 0 || peer.is_alive(owner)) continue;
    // Own it while voiding the ticket. Dying here leaves it to the next sweep.
    if (doorbell.owner.replace(owner, peer.id(), acquire)) {  // SYNC(doorbell owner)
      doorbell.word.store(0, relaxed);
      give_up(peer, index);
    }
    freed = true;
  }
  return freed;
}

}  // namespace shmq::peers
