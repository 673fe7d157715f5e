// A save beside moves, dead letters and renames under the scheduler. The snapshot must have every
// job, and twice only one that was in mid-move at the cut.
#include <unistd.h>

#include <iostream>

#include <shmq/snapshot.hpp>

#include "schedules/explore.hpp"
#include "snapshot/jobs.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

using Act = std::function<void(const Store&)>;

struct SaveRace {
  Act prepare;
  std::uint64_t jobs = 0;
  Act rival;
  /// In the saver, just after its cut, while the rival is paused or dead. A paused one then goes
  /// on.
  Act after_cut{};
  std::size_t most_doubles = 1;
};

constexpr std::size_t rival = 0;
constexpr std::size_t saver = 1;

Run run_of_save(const SaveRace& race) {
  return [race](const std::filesystem::path& path, const Plan& plan, scheduler::Totals& totals) {
    const scheduler::Hooks hooks{[] {},
                                 [](const std::string& why) {
                                   std::cout << why << std::endl;
                                   ::_exit(1);
                                 }};
    const std::filesystem::path file = path.parent_path() / "saved";
    const std::filesystem::path copy = path.parent_path() / "copy";
    std::filesystem::remove(file);
    std::filesystem::remove_all(copy);
    std::array<std::optional<Store>, 2> stores;
    for (const std::size_t one : {rival, saver}) {
      scheduler::attach(one, [&] { stores.at(one) = Store::open(path.native()); });
    }
    const Store outsider = Store::open(path.native());
    const auto prepare = [&] {
      if (race.after_cut) add_first_key(outsider);
      race.prepare(outsider);
    };
    const auto save = [&] {
      bool is_first = true;
      save_snapshot(path.native(), file, {.progress = [&](const SnapshotProgress&) {
                      if (!race.after_cut || !plan.stop || !std::exchange(is_first, false)) return;
                      race.after_cut(*stores[saver]);
                      stores[saver]->list("nothing").pop(Side::left, {.block = 1ms, .spin = 0ms});
                    }});
    };
    const auto check = [&] {
      if (!std::filesystem::exists(file)) return;  // The saver was killed.
      load_snapshot(copy.native(), file);
      const bool was_between_calls = plan.stop && plan.stop->process == saver;
      const auto result = has_each(take_jobs(Store::open(copy.native())), jobs_below(race.jobs),
                                   was_between_calls ? 0 : race.most_doubles);
      if (!result) hooks.fail(result.message());
    };
    std::vector<std::function<void()>> processes{[&] { race.rival(*stores[rival]); }, save};
    // A paused saver must come first, so that its rival runs during the pause.
    Plan ordered = plan;
    if (plan.stop && plan.stop->process == saver) {
      std::swap(processes[0], processes[1]);
      ordered.stop->process = 0;
    }
    scheduler::run({prepare}, {}, hooks);
    totals = scheduler::run(processes, ordered, hooks);
    scheduler::run({check}, {}, hooks);
    ::_exit(0);
  };
}

void move(const Store& store, const char* from, const char* to) {
  List target = store.list(to);
  store.list(from).move_to(target, Side::left, Side::right);
}

void push_two(const Store& store) {
  store.list("a").push(Side::right, job(0));
  store.list("b").push(Side::right, job(1));
}

void push_three(const Store& store) {
  push_two(store);
  store.list("a").push(Side::right, job(2));
}

void add_three(const Store& store) {
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  for (std::uint64_t number = 0; number < 3; ++number) stream.add({{"job", job(number)}});
  group.release(ids(group.consumer("c").read({.count = 1})));
  store.stream("s:g:dead");
}

void reject(const Store& store) { reject_next(store.stream("s").group("g")); }

void make_one_of_each(const Store& store) {
  store.list("a").push(Side::right, job(0));
  store.keys().set("b", job(1));
}

TEST(SaveRaces, ASaverMeetsMovesAtEachStep) {
  const Act shuffle = [](const Store& store) {
    move(store, "b", "a");
    move(store, "a", "new");
    move(store, "a", "b");
  };
  explore_race(run_of_save({.prepare = push_two, .jobs = 2, .rival = shuffle}), saver);
}

TEST(SaveRaces, ASaverMeetsDeadLettersAtEachStep) {
  // The second job is only delivered, so the group's place passes it on the way to the third.
  const Act reject_two = [](const Store& store) {
    reject(store);
    store.stream("s").group("g").consumer("slow").read({.count = 1});
    reject(store);
  };
  explore_race(run_of_save({.prepare = add_three, .jobs = 3, .rival = reject_two}), saver);
}

TEST(SaveRaces, ASaverMeetsRenamesAtEachStep) {
  const Act swap = [](const Store& store) {
    store.rename("a", "c");
    store.rename("b", "a");
    store.rename("c", "b");
  };
  explore_race(
      run_of_save({.prepare = make_one_of_each, .jobs = 2, .rival = swap, .most_doubles = 0}),
      saver);
}

// The stream can be made between the saver's survey and its cut.
TEST(SaveRaces, ASaverMeetsANewStreamThatLosesItsEntryAfterTheCut) {
  const Act prepare = [](const Store& store) { store.list("a").push(Side::right, job(0)); };
  const Act forward = [](const Store& store) {
    store.stream("new").add({{"job", job(0)}});
    store.list("a").pop(Side::left);
  };
  const Act remove = [](const Store& store) {
    if (const auto stream = store.find_stream("new")) stream->remove(ids(stream->range()));
  };
  explore_race(run_of_save({.prepare = prepare, .jobs = 1, .rival = forward, .after_cut = remove}),
               saver);
}

// The rival's move lands in a target that has been marked, while its source has not.
TEST(SaveRaces, AMoveSpansTheCut) {
  const Act move_one = [](const Store& store) { move(store, "a", "b"); };
  const Act unmark_source = [](const Store& store) { unmark(store, "a"); };
  explore_race(
      run_of_save(
          {.prepare = push_three, .jobs = 3, .rival = move_one, .after_cut = unmark_source}),
      rival);
}

TEST(SaveRaces, ADeadLetterSpansTheCut) {
  const Act unmark_source = [](const Store& store) { unmark(store, "s"); };
  explore_race(
      run_of_save({.prepare = add_three, .jobs = 3, .rival = reject, .after_cut = unmark_source}),
      rival);
}

void schedule_one(const Store& store) { store.stream("s").schedule({{"job", job(0)}}, Time()); }

void deliver_scheduled(const Store& store) { static_cast<void>(store.stream("s").length()); }

TEST(SaveRaces, AScheduledEntryComesOnceWhereverItsDeliveryMeetsTheCut) {
  SaveRace race{.prepare = schedule_one, .jobs = 1, .rival = deliver_scheduled, .most_doubles = 0};
  explore_race(run_of_save(race), rival);
  if (!is_soak()) return;
  explore_race(run_of_save(race), saver);
  race.after_cut = deliver_scheduled;
  explore_race(run_of_save(race), rival);
}

TEST(SaveRaces, ARenameSpansTheCut) {
  explore_race(run_of_save({.prepare = push_three,
                            .jobs = 3,
                            .rival = [](const Store& store) { store.rename("a", "z"); },
                            .after_cut = [](const Store& store) { move(store, "a", "b"); },
                            .most_doubles = 0}),
               rival);
}

}  // namespace
}  // namespace shmq::test
