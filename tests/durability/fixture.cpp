#include "durability/fixture.hpp"

#include "faults/scenario.hpp"

namespace shmq::test {

void try_every_point_on_disk(const DiskScenario& scenario) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const PretendDisk disk;
  const ScratchDirectory scratch;
  const std::filesystem::path path = scratch.path() / "s";
  run_watched("disk", scratch, [&] {
    stay_on_this_processor();
    const Image image = scenario.lose_power(path);
    const auto play_victim = [&] {
      script_clocks();
      scenario.victim(path);
    };
    image.write_to(path);
    const Trace trace = Tracee(play_victim, {}).record();
    const std::vector<std::size_t> points = choose_points(trace.size());
    for (const std::size_t point : points) {
      for (const Fault fault : {Fault::kill, Fault::long_pause}) {
        const bool dies = fault == Fault::kill;
        try {
          ++heartbeat;
          image.write_to(path);
          Tracee victim(play_victim, {});
          victim.run_to(trace, point);
          Child rival([&] { scenario.rival(path); });
          if (dies) victim.kill();
          require(scenario.rival_may_wait || rival.succeeds(), "the rival failed");
          require(dies || victim.finishes(), "the victim failed after it was resumed");
          require(!scenario.rival_may_wait || rival.succeeds(), "the rival failed");
          scenario.holds(path, dies);
        } catch (const std::exception& error) {
          throw std::runtime_error(title_of(fault, trace, point) + ": " + error.what());
        }
      }
    }
    tally("points", points.size(), trace.size());
  });
}

}  // namespace shmq::test
