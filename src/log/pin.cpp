#include "log/pin.hpp"

#include <algorithm>
#include <map>
#include <span>

#include "os/barrier.hpp"
#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::HazardSlot;

std::span<HazardSlot> hazards(const Log& log) {
  return {log.front().hazards, log.limit(log.header().hazard_limit, limits::pins_per_stream)};
}

// Owns the hazard slot while clearing it. If the caller dies here, the next peer frees it again.
void free_hazard(Log& log, HazardSlot& hazard, PeerId dead) {
  if (!hazard.owner.replace(dead, log.peer().id(), seq_cst)) return;  // SYNC(unpin)
  hazard.lowest.store(0, relaxed);
  hazard.highest.store(0, relaxed);
  hazard.owner.store(0, release);  // SYNC(unpin)
}

[[gnu::cold]] void make_hazards(Log& log, std::span<HazardSlot> taken) {
  bool freed = false;
  std::map<PeerId, std::size_t> living;
  for (HazardSlot& hazard : taken) {
    const PeerId owner = hazard.owner.load(relaxed);  // An ID never returns: the CAS decides.
    if (owner == 0) {
      freed = true;
    } else if (living.contains(owner) || log.peer().is_alive(owner)) {
      ++living[owner];
    } else {
      free_hazard(log, hazard, owner);
      freed = true;
    }
  }
  if (freed) return;

  const auto preallocate = [&](std::size_t count) {
    log.preallocate(taken.data(), count * sizeof(HazardSlot));
  };
  if (!format::grow_table(log.header().hazard_limit, taken.size(), limits::pins_per_stream,
                          preallocate)) {
    const auto most = std::ranges::max_element(living, {}, &decltype(living)::value_type::second);
    os::fail(Errc::limit_reached, log.title() + " has " + std::to_string(taken.size()) +
                                      " live batches and reservations, which is the limit; " +
                                      peers::describe(most->first) + " holds " +
                                      std::to_string(most->second) +
                                      " and should destroy those it has finished with");
  }
}

// Each thread starts its search at a hazard slot of its own, so that the cache line stays with it.
// That start moves on when another peer is there, or the thread's own batches fill the line.
constexpr std::uint32_t hazards_per_thread = 4;
constinit thread_local std::uint32_t thread_home = 0;

}  // namespace

bool Hazard::try_slot(const Log& log, HazardSlot& slot, PeerId me) noexcept {
  // SYNC(pin); SYNC(unpin) with the last owner.
  if (slot.owner.load(relaxed) != 0 || !slot.owner.replace(0, me, seq_cst)) return false;
  slot_ = &slot;
  owner_ = me;
  incarnation_ = log.peer().incarnation_of_id();
  return true;
}

void Hazard::take_any(Log& log) {
  const PeerId me = log.peer().id();
  const std::uint32_t home =
      format::PeerNumber::get(me) % limits::pins_per_stream * hazards_per_thread;
  for (;;) {
    const std::span<HazardSlot> table = hazards(log);
    const auto mask = static_cast<std::uint32_t>(table.size() - 1);
    bool met_other = false;
    for (std::uint32_t step = 0; step <= mask; ++step) {
      HazardSlot& hazard = table[(home + thread_home + step) & mask];
      if (try_slot(log, hazard, me)) {
        if (met_other || step >= hazards_per_thread) thread_home += step;
        return;
      }
      // These loads only steer the next search.
      met_other = met_other || hazard.owner.load(relaxed) != me ||
                  (hazard.anchor.load(relaxed) & format::pin_is_idle) != 0;
    }
    if (!std::has_single_bit(table.size())) log.fail_corrupt(format::impossible_table_size);
    make_hazards(log, table);
  }
}

// Only this pin writes the slot, so it can read back what it covers.
void Pin::widen_to(Sequence sequence) noexcept {
  if (sequence == held_.anchor) return;
  held_.span = Span::several;
  if (sequence < held_.anchor) {
    const Sequence lowest = hazard().lowest.load(relaxed);
    if (lowest == 0 || sequence < lowest) hazard().lowest.store(sequence, seq_cst);  // SYNC(pin)
  } else if (sequence > hazard().highest.load(relaxed)) {
    hazard().highest.store(sequence, seq_cst);  // SYNC(pin)
  }
}

void Pin::drop_in_full() noexcept {
  if (is_ours()) {
    narrow();
    hazard_.release();
  }
  held_ = {};
}

void KeptPin::keep() {
  pin_.drop();
  is_kept_ = false;
  if (!os::accept_global_barriers()) return;
  Log& log = pin_.log();
  const PeerId me = log.peer().id();
  for (const bool frees_the_dead : {false, true}) {
    // The last of each thread's slots in the table's first page, which other pins need least.
    for (std::uint32_t index = hazards_per_thread - 1; index < format::first_hazards;
         index += hazards_per_thread) {
      HazardSlot& hazard = log.front().hazards[index];
      const PeerId owner = hazard.owner.load(relaxed);  // An ID never returns: the CAS decides.
      if (frees_the_dead && owner != 0 && !log.peer().is_alive(owner))
        free_hazard(log, hazard, owner);
      if (!pin_.hazard_.try_slot(log, hazard, me)) continue;
      pin_.held_ = {Pin::Span::one, 0};
      is_kept_ = true;
      return suspend();
    }
  }
}

bool has_pin_from(const Log& log, Sequence sequence, IdlePins idle) {
  return std::ranges::any_of(hazards(log), [&](const HazardSlot& hazard) {
    // SYNC(pin), SYNC(generation): all three loads.
    if (hazard.owner.load(seq_cst) == 0) return false;
    const std::uint64_t word = hazard.anchor.load(seq_cst);
    return (idle == IdlePins::count || (word & format::pin_is_idle) == 0) &&
           std::max(word & ~format::pin_is_idle, hazard.highest.load(seq_cst)) >= sequence;
  });
}

std::optional<PeerId> find_pinner(Log& log, Sequence sequence) {
  for (HazardSlot& hazard : hazards(log)) {
    // A pin that counts was complete before the segment retired, so reading it in parts is safe.
    // The owner is read last, to acquire the release of every earlier owner of the hazard slot.
    const std::uint64_t word = hazard.anchor.load(seq_cst);  // SYNC(pin), SYNC(unpin): all four.
    const Sequence anchor = word & ~format::pin_is_idle;
    const Sequence lowest = hazard.lowest.load(seq_cst);
    const Sequence highest = hazard.highest.load(seq_cst);
    const PeerId owner = hazard.owner.load(seq_cst);
    if (owner == 0 || sequence < (lowest != 0 ? lowest : anchor) ||
        sequence > std::max(highest, anchor)) {
      continue;
    }
    if (!log.peer().is_alive(owner)) {
      free_hazard(log, hazard, owner);
    } else if (word == anchor || !os::global_barrier() || hazard.anchor.load(seq_cst) == anchor) {
      return owner;  // SYNC(kept pin)
    }
  }
  return std::nullopt;
}

}  // namespace shmq::log
