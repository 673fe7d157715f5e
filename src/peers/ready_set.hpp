// A doorbell that records which of its tickets have been rung, so that a Selector need not look at
// its idle members.
//
// Each ticket has a tag, and a ring sets one bit for the tag's row and one for its column, in one
// CAS. The tags that may have been rung are those at the crossings, which is exact for one ring.
// The ring then goes on to whoever is asleep for the set, so it costs no system call while nobody
// is.
//
// SYNC(ready set): a ringer sets the bits and then reads `forward`. The owner stores `forward` and
// then takes the bits. All four steps are sequentially consistent, so one side sees the other.
#pragma once

#include <bit>

#include "peers/sleeper.hpp"

namespace shmq::peers {

class ReadySet {
 public:
  explicit ReadySet(Peer& peer)
      : sleeper_(peer),
        doorbell_(peer.doorbell(sleeper_.index())),
        generation_(1 + draw_ticket_number(peer) % std::uint32_t{format::ReadySetGeneration::max}) {
    doorbell_.word.store(0, seq_cst);  // SYNC(ring): voids the ticket of the doorbell's last owner.
    forward_to({});
    doorbell_.ready_set.store(generation_, seq_cst);  // SYNC(ready set)
  }

  /// False for the copy that a forked child inherits.
  [[nodiscard]] bool is_ours() const noexcept { return sleeper_.is_ours(); }

  /// Each ticket is new, so that a slow ringer of an older one cannot take it off its wait list.
  [[nodiscard]] Ticket ticket_for(std::size_t member) noexcept {
    return {sleeper_.index(),
            static_cast<std::uint32_t>(format::ReadySetGeneration::put(generation_) | ++tickets_),
            static_cast<std::uint32_t>(member % format::ready_set_tags) + 1};
  }

  /// From now on each ring also rings this ticket, unless it is blank.
  void forward_to(Ticket ticket) const noexcept {
    doorbell_.forward.store(ticket.encode(), seq_cst);  // SYNC(ready set)
  }

  /// Empties the set. Visits each member below `members` that has been rung, and perhaps others.
  template <class Visit>
  void take(std::size_t members, Visit visit) const {
    format::Pair bits = doorbell_.tags.load_halves();  // SYNC(ready set): the loads and the CAS.
    while (bits.low != 0 && !doorbell_.tags.replace(bits, {})) bits = doorbell_.tags.load_halves();
    for (std::uint64_t rows = bits.low; rows != 0; rows &= rows - 1) {
      for (std::uint64_t columns = bits.high; columns != 0; columns &= columns - 1) {
        const std::size_t tag = 64 * static_cast<std::size_t>(std::countr_zero(rows)) +
                                static_cast<std::size_t>(std::countr_zero(columns));
        for (std::size_t member = tag; member < members; member += format::ready_set_tags)
          visit(member);
      }
    }
  }

 private:
  Sleeper sleeper_;
  format::Doorbell& doorbell_;
  std::uint32_t generation_;  // Tells its tickets from those of a dead owner of the doorbell.
  std::uint16_t tickets_ = 0;
};

}  // namespace shmq::peers
