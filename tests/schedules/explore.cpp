#include "schedules/explore.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <deque>
#include <iostream>

#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

constexpr unsigned soak_factor = 20;
constexpr unsigned random_runs_per_race = 40;
constexpr unsigned kill_stride = 8;

const format::StreamFront& map_stream(const std::filesystem::path& store) {
  for (const auto& file : std::filesystem::directory_iterator(store)) {
    if (file.path().stem() != scenario_stream) continue;
    const void* const front = ::mmap(nullptr, format::zone_end(0), PROT_READ, MAP_SHARED,
                                     ::open(file.path().c_str(), O_RDONLY | O_CLOEXEC), 0);
    if (front != MAP_FAILED) return *static_cast<const format::StreamFront*>(front);
  }
  throw std::runtime_error("cannot map the stream's file");
}

// Ends the process, since abandoned fibers leave nothing fit to destroy.
[[noreturn]] void run_once(const std::filesystem::path& store, const Scenario& scenario,
                           const Plan& plan, scheduler::Totals& totals) {
  const rlimit processor_seconds{120, 120};  // For a loop that touches no shared word.
  ::setrlimit(RLIMIT_CPU, &processor_seconds);
  Store::open(store.native()).stream(scenario_stream, {scenario_capacity, scenario.policy});

  World world(map_stream(store));
  world.watch_segments();
  const scheduler::Hooks hooks{[&] { world.watch_segments(); },
                               [&](const std::string& why) {
                                 std::cout << world.history.to_string() << why << std::endl;
                                 ::_exit(1);
                               }};
  std::deque<Actor> actors;
  std::vector<std::function<void()>> processes;
  for (const Script& script : scenario.scripts) {
    const auto number = static_cast<unsigned>(actors.size());
    scheduler::attach(number, [&] { actors.emplace_back(world, number, store.native()); });
    processes.emplace_back([&script, &actor = actors.back()] { script(actor); });
  }
  Actor outsider(world, max_actors - 1, store.native());

  scheduler::run({[&] { scenario.prepare(outsider); }}, {}, hooks);
  totals = scheduler::run(processes, plan, hooks);
  scheduler::run({[&] { scenario.holds(outsider), outsider.audit(), world.note_remaining_ids(); }},
                 {}, hooks);

  Model initial;
  initial.policy = scenario.policy;
  if (const auto call = world.history.find_unexplained(initial)) {
    hooks.fail("no order of the calls explains " + *call);
  }
  ::_exit(0);
}

Run run_of_stream(const Scenario& scenario) {
  return [scenario](const std::filesystem::path& store, const Plan& plan,
                    scheduler::Totals& totals) { run_once(store, scenario, plan, totals); };
}

class Explorer {
 public:
  Explorer() = default;
  Explorer(const Explorer&) = delete;
  Explorer& operator=(const Explorer&) = delete;
  ~Explorer() {
    std::cout << pauses_ << " pauses, " << kills_ << " kills, " << seeded_ << " random schedules, "
              << accesses_ << " accesses\n";
  }

  [[nodiscard]] std::uint64_t seed() const { return seed_; }

  /// From `stop.point` on, until the process ends before it. False on a failure.
  bool stop_everywhere(const Run& run, Plan::Stop stop, unsigned stride) {
    for (;; stop.point += stride) {
      if (!passes(run, {.stop = stop})) {
        ADD_FAILURE() << "with process " << stop.process << (stop.kills ? " killed" : " paused")
                      << " before its access " << stop.point;
        return false;
      }
      if (!totals_[0].stopped) return true;
      ++(stop.kills ? kills_ : pauses_);
    }
  }

  void try_seeds(unsigned runs, const std::function<Run(Random&)>& make) {
    for (runs *= is_soak() ? soak_factor : 1; seeded_ < runs; ++seeded_) {
      Random random(seed_ + seeded_);
      const Run run = make(random);
      ASSERT_TRUE(passes(run, {.seed = random.next()}))
          << "to run this schedule first, set SHMQ_SEED=" << seed_ + seeded_;
    }
  }

  [[nodiscard]] std::uint64_t pauses() const { return pauses_; }

 private:
  bool passes(const Run& run, const Plan& plan) {
    const std::filesystem::path store = scratch_.path() / "store";
    std::filesystem::remove_all(store);
    totals_[0] = {};
    const bool passed = Child([&] { run(store, plan, totals_[0]); }).succeeds();
    accesses_ += totals_[0].accesses;
    return passed;
  }

  ScratchDirectory scratch_;
  SharedArray<scheduler::Totals> totals_{1};
  std::uint64_t seed_ = choose_seed();
  std::uint64_t pauses_ = 0;
  std::uint64_t kills_ = 0;
  std::uint64_t seeded_ = 0;
  std::uint64_t accesses_ = 0;
};

}  // namespace

void explore_race(const Run& run, std::size_t racer) {
  Explorer explorer;
  if (!explorer.stop_everywhere(run, {.process = racer}, 1)) return;
  ASSERT_GT(explorer.pauses(), 0U) << "the racing script touches no shared word";
  const unsigned stride = is_soak() ? 1 : kill_stride;
  if (!explorer.stop_everywhere(run, {racer, explorer.seed() % stride, true}, stride)) return;
  explorer.try_seeds(random_runs_per_race, [&](Random&) { return run; });
}

void explore_runs(unsigned runs, const std::function<Run(Random&)>& make) {
  Explorer().try_seeds(runs, make);
}

void explore_race(const Scenario& scenario, std::size_t racer) {
  explore_race(run_of_stream(scenario), racer);
}

void explore_last_accesses(const Scenario& scenario) {
  Explorer().stop_everywhere(run_of_stream(scenario), {.kills_later = true}, 1);
}

void explore_randomly(unsigned runs, const std::function<Scenario(Random&)>& make) {
  explore_runs(runs, [&](Random& random) { return run_of_stream(make(random)); });
}

}  // namespace shmq::test
