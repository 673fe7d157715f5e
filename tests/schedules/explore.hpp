// Runs a scenario under many schedules, and fails the current test at the first that goes wrong.
//
// Each run has a new store and a process of its own. It prepares the stream, runs the scripts as
// separate peers, audits what is left, and searches for an order that explains all of the results.
// SHMQ_SEED chooses the random schedules, and SHMQ_SOAK=1 runs many more of them.
#pragma once

#include <filesystem>
#include <functional>
#include <vector>

#include "schedules/actor.hpp"

namespace shmq::test {

using Script = std::function<void(Actor&)>;

struct Scenario {
  Policy policy = Policy::recycle_consumed;
  Script prepare = [](Actor&) {};
  std::vector<Script> scripts{};
  Script holds = [](Actor&) {};  ///< Further checks, once the scripts have ended.
};

/// Pauses script number `racer` before each of its shared accesses in turn. The scripts before it
/// have by then finished or gone to sleep, and those after it run during the pause. Then kills it
/// at those accesses (a sample of them, outside a soak), and then tries random schedules.
void explore_race(const Scenario& scenario, std::size_t racer = 0);

/// Pauses the first script before each of its shared accesses in turn, while the others run. It
/// then makes that one access and is killed, so nothing that follows can make up for a stale write.
void explore_last_accesses(const Scenario& scenario);

/// Random schedules, each of a scenario made for it; `runs` of them outside a soak.
void explore_randomly(unsigned runs, const std::function<Scenario(Random&)>& make);

/// For scenarios that have another world: one run in a new store, which ends its process.
using Run = std::function<void(const std::filesystem::path&, const Plan&, scheduler::Totals&)>;
void explore_race(const Run& run, std::size_t racer);
void explore_runs(unsigned runs, const std::function<Run(Random&)>& make);

}  // namespace shmq::test
