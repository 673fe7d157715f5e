#include "faults/scenario.hpp"

#include <sched.h>

#include <numeric>

namespace shmq::test {
namespace {

template <class Hook, class Argument>
void run(const Hook& hook, Argument& argument) {
  if (hook) hook(argument);
}

void survive(World& world, Fault fault) {
  if (fault == Fault::short_pause) {
    world.account_for_entries();
    if (!world.stream.try_reserve(usual_bytes)) return;
    world.add(1);
    world.account_for_entries();
  } else {
    world.lap();
    world.acknowledge_all();
    world.lap();
    world.lap();
  }
}

class Trials {
 public:
  explicit Trials(const Scenario& scenario) : scenario_(scenario) {}

  /// Empty on failure.
  Trace record() {
    Trace trace;
    const auto step_through = [&](World& /*world*/, Tracee& victim) { trace = victim.record(); };
    return stage("recording", step_through) ? trace : Trace{};
  }

  bool try_point(const Trace& trace, std::size_t point, Fault fault) {
    return stage(title_of(fault, trace, point), [&](World& world, Tracee& victim) {
      victim.run_to(trace, point);
      if (fault == Fault::kill) victim.kill();
      world.history();
      run(scenario_.meanwhile, world);
      survive(world, fault);
      if (fault != Fault::kill) resume(world, victim);
      conclude(world);
    });
  }

 private:
  // Calls `act` with the victim at its first point.
  bool stage(const std::string& title, const std::function<void(World&, Tracee&)>& act) {
    const ScratchDirectory scratch;
    return run_watched(title, scratch, [&] {
      stay_on_this_processor();
      script_clocks();
      World world(scratch.path(), scenario_.policy);
      run(scenario_.set_up, world);
      world.history();
      std::function<void()> wake;
      if (scenario_.wake) wake = [&] { scenario_.wake(world); };
      Tracee victim([&] { play_victim(world); }, wake);
      // Only now, since the victim's attaching might finish what the casualty leaves unfinished.
      if (scenario_.casualty.operation) kill_casualty(world);
      act(world, victim);
    });
  }

  void play_victim(const World& world) const {
    Actor actor = world.enter("victim", world.victim_journal());
    run(scenario_.prepare, actor);
    traced([&] { scenario_.operation(actor); });
    run(scenario_.afterwards, actor);
    actor.report();
  }

  void kill_casualty(World& world) {
    if (scenario_.casualty.until == nullptr)
      return world.leave_corpse(scenario_.casualty.operation);
    const auto play = [&, &journal = world.new_journal()] {
      Actor actor = world.enter("corpse", journal);
      traced([&] { scenario_.casualty.operation(actor); });
    };
    const auto is_due = [&] { return (world.audit.*scenario_.casualty.until)(); };
    Tracee casualty(play, {});
    if (casualty_trace_.empty()) {
      casualty_trace_ = casualty.record(is_due);
    } else {
      casualty.run_to(casualty_trace_, casualty_trace_.size() - 1);
    }
    require(is_due(), "the casualty never got where it should die");
  }

  static void resume(World& world, Tracee& victim) {
    world.add(3);  // For a victim that reads.
    world.history();
    require(victim.finishes(), "the victim failed after it was resumed");
    world.victim_finished = true;
    world.take_in(world.victim_journal());
  }

  void conclude(World& world) const {
    world.acknowledge_all();
    run(scenario_.holds, world);
    world.held = {};
    world.lap();
    world.lap();
    world.close_account();
    world.audit.require_no_leaks();
    std::vector<std::string> files{"store"};
    for (const std::string& name : world.store.stream_names()) files.push_back(name + ".stream");
    require(std::ranges::is_permutation(files, files_in(world.store.path())), "a file is left");
    world.audit.require_no_stray_pages();
  }

  const Scenario& scenario_;
  Trace casualty_trace_;
};

}  // namespace

void stay_on_this_processor() {
  cpu_set_t only{};
  CPU_SET(static_cast<std::size_t>(::sched_getcpu()), &only);
  ::sched_setaffinity(0, sizeof only, &only);
}

std::string title_of(Fault fault, const Trace& trace, std::size_t point) {
  constexpr std::array fault_names{"killed", "paused for long", "paused briefly"};
  return std::string(fault_names.at(static_cast<std::size_t>(fault))) +
         " at SHMQ_POINT=" + std::to_string(point) + " (" + describe(trace[point]) + ")";
}

std::vector<std::size_t> choose_points(std::size_t count, std::size_t usual) {
  if (const char* const only = std::getenv("SHMQ_POINT")) {
    return {std::min<std::size_t>(std::stoull(only), count - 1)};
  }
  std::vector<std::size_t> points(count);
  std::iota(points.begin(), points.end(), 0);
  const char* const wanted = std::getenv("SHMQ_POINTS");
  const std::size_t sample = wanted != nullptr ? std::stoull(wanted) : is_soak() ? count : usual;
  if (count <= sample) return points;

  // One from each stretch of the trace, so that no long window goes untried.
  std::mt19937_64 random(choose_seed());
  points.resize(sample);
  for (std::size_t& point : points) point = (point * count + random() % count) / sample;
  return points;
}

void try_every_point(const Scenario& scenario) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  Trials trials(scenario);
  const Trace trace = trials.record();
  if (trace.empty()) return;
  if (is_soak()) {
    ASSERT_TRUE(trials.record() == trace) << "the operation's path varies, so points would be lost";
  }

  const std::vector<std::size_t> points = scenario.is_hot_path
                                              ? choose_points(trace.size(), trace.size())
                                              : choose_points(trace.size());
  for (const std::size_t point : points) {
    for (const Fault fault : all_faults) {
      if (!trials.try_point(trace, point, fault)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

}  // namespace shmq::test
