// Kills and pauses a process at every instruction of a call that is the first to meet a saver's
// cut. The survivors then move and delete all that is left. The snapshot must have each job once.
#include <shmq/snapshot.hpp>

#include "faults/scenario.hpp"
#include "format/file_names.hpp"
#include "snapshot/jobs.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

using Call = std::function<void(const Store&)>;

// The elements of "a" span several segments.
constexpr std::uint64_t jobs = 6;

void push_jobs(const Store& store) {
  add_first_key(store);
  List list = store.list("a");
  for (std::uint64_t number = 1; number < jobs; ++number) {
    list.push(Side::right, job(number));
    list.push(Side::right, std::string(3 * kib, '-'));
  }
  store.list("b").push(Side::right, job(0));
}

void empty_the_store(const Store& store) {
  List sink = store.list("sink");
  for (const char* name : {"a", "b"}) {
    for (List source = store.list(name); source.move_to(sink, Side::left, Side::right);) {
      ++heartbeat;
    }
  }
}

bool run_trial(const std::string& title, const Call& call,
               const std::function<void(const Store&, Tracee&)>& act) {
  const ScratchDirectory scratch;
  return run_watched(title, scratch, [&] {
    stay_on_this_processor();
    script_clocks();
    const std::filesystem::path path = scratch.path() / "s";
    const Store store = Store::open(path.native());
    push_jobs(store);
    Child saver([&] {
      const auto stop_once = [is_first = true](const SnapshotProgress&) mutable {
        if (std::exchange(is_first, false)) stop_here();
      };
      save_snapshot(path.native(), scratch.path() / "saved", {.progress = stop_once});
    });
    saver.await_pause();
    for (const char* name : {"a", "b"}) unmark(store, name);
    const auto play = [&] {
      const Store own = Store::open(path.native());
      traced([&] { call(own); });
    };
    Tracee victim(play, {});
    act(store, victim);
    saver.resume();
    require(saver.succeeds(), "the save failed");
    load_snapshot((scratch.path() / "copy").native(), scratch.path() / "saved");
    const Store copy = Store::open((scratch.path() / "copy").native());
    const std::vector<std::string> saved = copy.keys().names();
    require(saved == std::vector<std::string>{"0", "a", "b"}, "the keys are ",
            ::testing::PrintToString(saved));
    require(take_jobs(copy) == jobs_below(jobs), "a job is lost or doubled");
    require(std::ranges::count(files_in(path), format::Role::kept, format::role_of) == 0,
            "a file is still kept");
  });
}

void try_every_cut_point(const Call& call) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  Trace trace;
  if (!run_trial("recording", call, [&](const Store&, Tracee& one) { trace = one.record(); }))
    return;
  const std::vector<std::size_t> points = choose_points(trace.size(), 35);
  for (const std::size_t point : points) {
    for (const Fault fault : {Fault::kill, Fault::long_pause}) {
      const auto act = [&](const Store& store, Tracee& victim) {
        victim.run_to(trace, point);
        if (fault == Fault::kill) victim.kill();
        empty_the_store(store);
        require(fault == Fault::kill || victim.finishes(),
                "the victim failed after it was resumed");
      };
      if (!run_trial(title_of(fault, trace, point), call, act)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

TEST(EveryCutPoint, MoveOfALastElement) {
  try_every_cut_point([](const Store& store) {
    List target = store.list("a");
    store.list("b").move_to(target, Side::left, Side::right);
  });
}

TEST(EveryCutPoint, RenameOverAList) {
  try_every_cut_point([](const Store& store) { store.rename("b", "a"); });
}

}  // namespace
}  // namespace shmq::test
