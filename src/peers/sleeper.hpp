// Doorbells: a futex word for each sleeping thread, in the store file, so that one thread can wait
// on any number of streams and be woken alone.
//
// A sleeper arms its doorbell with a ticket and leaves the ticket in wait lists. A ring must
// quote the ticket, so a ticket left behind is harmless and nobody has to take it back.
#pragma once

#include <cstdint>

#include "os/clock.hpp"
#include "os/futex.hpp"
#include "os/notifier.hpp"
#include "peers/peer.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::peers {

struct Ticket {
  std::uint32_t doorbell = 0;
  std::uint32_t number = 0;  // 31 bits; never zero.
  std::uint32_t tag = 0;     // As format::WaiterTag.

  static constexpr Ticket decode(std::uint64_t word) noexcept {
    return {format::WaiterDoorbell::get32(word), format::WaiterTicket::get32(word),
            format::WaiterTag::get32(word)};
  }
  [[nodiscard]] constexpr std::uint64_t encode() const noexcept {
    return format::WaiterTicket::put(number) | format::WaiterDoorbell::put(doorbell) |
           format::WaiterTag::put(tag);
  }
  [[nodiscard]] bool is_older_than(const Ticket& other) const noexcept {
    return static_cast<std::int32_t>((number - other.number) << 1) < 0;
  }
};

/// Owns a doorbell for one blocking call, or for an event loop. If the process dies, the doorbell
/// is taken back when the table next runs out.
class Sleeper : boost::noncopyable {
 public:
  explicit Sleeper(Peer& peer);
  /// Afterwards this thread sees whatever a ringer did before a ring that counted.
  ~Sleeper();

  /// A ticket that has not been rung stays, so that a tick costs no sleeper its place in line.
  Ticket arm() noexcept;
  /// Returns at once if rung since arm(). May return early.
  void sleep_until(os::Instant deadline) const noexcept {
    os::futex_wait(doorbell_->word.atomic(), ticket_.number << 1, deadline);
  }
  /// For another thread of this process: ends the sleep for the current ticket.
  void interrupt() const noexcept;

  /// Sends rings to a descriptor from now on. Call it before arm().
  [[nodiscard]] os::Notifier make_notifier();
  [[nodiscard]] std::uint32_t index() const noexcept { return ticket_.doorbell; }
  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept { return peer_.is(owner_); }

 private:
  bool take_doorbell(std::uint32_t limit);

  Peer& peer_;
  PeerId owner_;
  Ticket ticket_;
  format::Doorbell* doorbell_ = nullptr;
};

/// A number for a new ticket.
std::uint32_t draw_ticket_number(Peer& peer) noexcept;

/// Wakes the ticket's holder. True only if this call is what woke a sleeping thread, which is then
/// sure to look for work; an event loop may be stopped or busy, and so never counts. Dying between
/// the store and the system call leaves the doorbell rung and the thread asleep, until the next
/// ringer or its own tick wakes it.
bool ring(Peer& peer, Ticket ticket);

/// Whether the ticket's holder has stopped waiting on it.
bool is_void(Peer& peer, Ticket ticket);

/// Frees the doorbells of dead peers, which voids their tickets. Returns whether there were any.
bool free_dead_doorbells(Peer& peer);

}  // namespace shmq::peers
