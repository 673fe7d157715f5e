// Kills and pauses a process at every instruction of one operation; tracer.hpp defines the points.
//
// At each point there are three trials, each in a new store:
//  - the victim is killed, and the survivors lap the ring three times;
//  - it stays paused while they do so, and then goes on;
//  - it stays paused while they add and consume one entry, so it loses a race and goes on.
// Then the survivors drain the group, lap once more, close the World's account of every entry, and
// audit the files. A scenario need only say what is particular to its operation.
#pragma once

#include "faults/tracer.hpp"
#include "faults/world.hpp"

namespace shmq::test {

enum class Fault : std::uint8_t { kill, long_pause, short_pause };
inline constexpr std::array all_faults{Fault::kill, Fault::long_pause, Fault::short_pause};

using Act = std::function<void(Actor&)>;
using Work = std::function<void(World&)>;

/// The parts in the order in which they run. Only `operation` is required. All up to and including
/// it must take the same path every time.
struct Scenario {
  /// A process that is killed at the first point of its operation at which `until` holds;
  /// without `until`, when it calls stop_here().
  struct Casualty {
    Act operation{};
    bool (Audit::*until)() const = nullptr;
  };

  Policy policy = Policy::recycle_consumed;
  Work set_up{};
  Act prepare{};  ///< In the victim, untraced.
  Casualty casualty{};
  Act operation{};   ///< In the victim, traced.
  Work wake{};       ///< When the operation is about to sleep.
  Work meanwhile{};  ///< The survivors' first action once the victim is dead or paused.
  Act afterwards{};  ///< In a victim that was resumed, untraced.
  Work holds{};      ///< Checks, once the victim has ended either way and the group is drained.
  bool is_hot_path = false;  ///< Whether to try all points even outside a soak.
};

/// Tries the points that choose_points() gives, and stops at the first failure.
void try_every_point(const Scenario& scenario);

// For trials that have another world.

/// Which of `count` points to try: only number SHMQ_POINT; else a seeded sample of SHMQ_POINTS;
/// else all with SHMQ_SOAK=1; else a seeded sample of `usual`.
std::vector<std::size_t> choose_points(std::size_t count, std::size_t usual = 70);
/// Names a trial, and says how to repeat it.
std::string title_of(Fault fault, const Trace& trace, std::size_t point);
/// A tracer and its children take turns, which is several times faster on one processor.
void stay_on_this_processor();

// Parts that many scenarios use.

inline constexpr std::size_t segment = entries_per_segment;

inline void add_five(World& world) { world.add(5); }
inline void add_staged(Actor& actor) { actor.add(); }

// The tail is full, and the next segment needs the room of the oldest.
inline void fill_ring(World& world) {
  world.add(4 * segment);
  require(world.audit.tail_sequence() == 4, "segments have another size now");
}

inline void require_victim_got_some(World& world) {
  require(!world.victim_finished || world.victim_journal().receipts.size > 0, "a read was empty");
}

// What is the victim's at its deletion is given up. Nothing else may be, then or later.
inline void delete_victim(World& world) {
  for (const PendingEntry& entry : world.group.pending({.consumer = "victim"})) {
    World::Fate& fate = world.fate_of(entry.id);
    fate.waived = true;
    fate.found_with_victim = fate.reads == 0;
  }
  world.group.delete_consumer("victim");
}

}  // namespace shmq::test
