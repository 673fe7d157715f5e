// What a handler asks of its Job, the backoff after a crash, and dropping dead letters, at every
// point. The job "a" is the one that is watched.
#include "faults/job_stream.hpp"

namespace shmq::test {
namespace {

using Control = std::function<void(Job&)>;

// Runs a worker for one entry.
WorkerStats handle_one(const Store& store, const WorkerOptions& options, const Control& control) {
  const std::stop_source stop;
  const auto handle = [&](const Entry& entry, Job& job) {
    stop.request_stop();
    if (entry["name"] == "a") control(job);
  };
  return Worker(job_group(store), handle, options).run(stop.get_token());
}

// Runs a worker up to a new entry, and returns the deliveries that it has seen of "a", or zero.
std::uint32_t catch_up_with_jobs(const Store& store, WorkerOptions options = {}) {
  add_job(store, "other", "z");
  const Id last = jobs_in(store).last_id();
  const std::stop_source stop;
  std::uint32_t deliveries = 0;
  const auto handle = [&](const Entry& entry) {
    if (entry["name"] == "a") deliveries = entry.deliveries();
    if (entry.id() == last) stop.request_stop();
  };
  options.name = "heir";
  Worker(job_group(store), handle, options).run(stop.get_token());
  return deliveries;
}

// For a victim that finds "a" gone when it is resumed.
void add_spare_job(World& world) { add_job(world.store, "other", "y"); }

void let_an_heir_try(World& world) {
  world.answer = catch_up_with_jobs(world.store);
  add_spare_job(world);
}

void add_watched_job(World& world) {
  add_job(world.store, "k", "a");
  job_group(world.store);
  world.other_stream = world.store.stream("jobs:g:dead", {.capacity = mib});
}

// So that the points are those of the operation, and not of opening files.
void open_with_letters(Actor& actor) {
  open_jobs(actor);
  actor.stream = actor.store.stream("jobs:g:dead");
}

std::string dead_names(const Store& store) {
  return names_of(DeadLetters(job_group(store)).list());
}

void require_nothing_owed(const Store& store) {
  require(job_group(store).pending().empty() && job_group(store).lag() == 0, "a job is stuck");
}

// The job is either a dead letter, once, or is handled by another worker. Once reject() has had
// any effect, it is the first.
TEST(EveryPoint, Reject) {
  try_every_point({
      .set_up = add_watched_job,
      .prepare = open_with_letters,
      .operation =
          [](Actor& a) {
            a.journal.answer = handle_one(a.store, {.name = "victim"}, [](Job& job) {
                                 job.reject("no");
                               }).dead_lettered;
          },
      .meanwhile = let_an_heir_try,
      .holds =
          [](World& w) {
            const bool was_handled = w.answer + catch_up_with_jobs(w.store) != 0;
            require(dead_names(w.store) == (was_handled ? "" : "a"), "the dead letters are ",
                    dead_names(w.store));
            require(!was_handled || w.victim_journal().answer == 0, "a rejected job has run");
            require_nothing_owed(w.store);
          },
  });
}

// The job waits for its whole delay and is not blamed, unless its worker dies before it is put off.
TEST(EveryPoint, RetryAfter) {
  try_every_point({
      .set_up = add_watched_job,
      .prepare = open_with_letters,
      .operation =
          [](Actor& a) {
            a.journal.answer = handle_one(a.store, {.name = "victim"}, [](Job& job) {
                                 job.retry_after(1h);
                               }).postponed;
          },
      .meanwhile = let_an_heir_try,
      .holds =
          [](World& w) {
            advance_wall_clock(50min);
            const std::uint64_t early = w.answer + catch_up_with_jobs(w.store);
            advance_wall_clock(20min);
            const std::uint32_t late = catch_up_with_jobs(w.store);
            require(early == 0 ? late == 1 : late == 0, "it came as ", early, " and as ", late);
            require(early == 0 || w.victim_journal().answer == 0, "a postponed job came early");
            require_nothing_owed(w.store);
          },
  });
}

// A rival whose clock has the first lease over, and the extended one not, takes the job exactly if
// the extension has not been made.
TEST(EveryPoint, ExtendLease) {
  enum : std::uint8_t { extended = 1, refused = 2 };
  try_every_point({
      .set_up = add_watched_job,
      .prepare = open_with_letters,
      .operation =
          [](Actor& a) {
            handle_one(a.store, {.name = "victim", .lease = 1h}, [&](Job& job) {
              advance_wall_clock(50min);
              a.journal.answer = job.extend_lease() ? extended : refused;
            });
          },
      .meanwhile =
          [](World& w) {
            advance_wall_clock(70min);
            w.answer = catch_up_with_jobs(w.store, {.lease = 1h});
            add_spare_job(w);
          },
      .holds =
          [](World& w) {
            const std::uint64_t told = w.victim_journal().answer;
            require(!w.victim_finished || told == 0 || (told == refused) == (w.answer != 0),
                    "extend_lease has lied");
            catch_up_with_jobs(w.store);
            require(dead_names(w.store).empty(), "the job is a dead letter");
            require_nothing_owed(w.store);
          },
  });
}

// The victim finds a job that has killed two workers, and nobody may start it before its delay.
TEST(EveryPoint, BackOffAfterACrash) {
  const WorkerOptions slow{.name = "victim", .retry_delay = 1h, .max_retry_delay = 10h};
  try_every_point({
      .set_up =
          [](World& w) {
            add_watched_job(w);
            const Store crashed = Store::open(w.store.path().native());
            Consumer consumer = job_group(crashed).consumer("crashed");
            consumer.claim(ids(consumer.read()));
            add_spare_job(w);
          },
      .prepare = open_with_letters,
      .operation =
          [&](Actor& a) { handle_one(a.store, slow, [&](Job&) { a.journal.answer = 1; }); },
      .meanwhile =
          [&](World& w) {
            require(catch_up_with_jobs(w.store, slow) == 0, "a survivor has started it at once");
            add_spare_job(w);
          },
      .holds =
          [&](World& w) {
            require(w.victim_journal().answer == 0, "the victim has started it at once");
            advance_wall_clock(3h);
            require(catch_up_with_jobs(w.store, slow) == 3, "it does not come as a third delivery");
            require_nothing_owed(w.store);
          },
  });
}

// The victim moves a job whose lease has run out to the dead letters, and its first worker succeeds
// meanwhile.
TEST(EveryPoint, DeadLetterMeetsALateSuccess) {
  const auto as = [](const char* name) {
    return WorkerOptions{.name = name, .max_deliveries = 1, .lease = 1s};
  };
  std::optional<Child> slow;
  try_every_point({
      .set_up =
          [&](World& w) {
            add_watched_job(w);
            slow.emplace([&] {
              const auto dawdle = [](Job&) { stop_here(), advance_wall_clock(1min); };
              const Store own = Store::open(w.store.path().native());
              EXPECT_EQ(handle_one(own, as("slow"), dawdle).acknowledged, 1U);
            });
            slow->await_pause();
            add_spare_job(w);
            advance_wall_clock(1min);
          },
      .prepare = open_with_letters,
      .operation = [&](Actor& a) { handle_one(a.store, as("victim"), [](Job&) {}); },
      .meanwhile =
          [&](World&) {
            slow->resume();
            require(slow->succeeds(), "the success has not counted");
          },
      .holds =
          [](World& w) {
            require(dead_names(w.store).empty(), "a job that has succeeded is a dead letter");
          },
  });
}

TEST(EveryPoint, DropDeadLetters) {
  try_every_point({
      .set_up = bury_two,
      .prepare = open_with_letters,
      .operation = [](Actor& a) { a.journal.answer = DeadLetters(job_group(a.store)).drop(); },
      .meanwhile =
          [](World& w) {
            const DeadLetters letters(job_group(w.store));
            const std::size_t left = letters.list().size();
            w.answer = letters.drop();
            require(w.answer == left, "drop() has miscounted");
            add_job(w.store, "k", "a");
            handle_one(w.store, {.name = "heir"}, [](Job& job) { job.reject("no"); });
          },
      .holds =
          [](World& w) {
            const std::uint64_t left = w.store.stream("jobs:g:dead").length();
            require(dead_names(w.store) == std::string(left, 'a') && left <= 1, "the letters are ",
                    dead_names(w.store));
            require(
                w.victim_finished ? w.answer + w.victim_journal().answer + left == 3 : left == 1,
                "a letter is dropped twice, or lost");
          },
  });
}

}  // namespace
}  // namespace shmq::test
