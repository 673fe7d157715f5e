// Scheduling, order by key and retried dead letters at every point. They use a second stream,
// "jobs", and say for themselves what must hold there.
#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

Stream jobs_in(const Store& store) { return store.stream("jobs", {.capacity = mib}); }

void open_jobs(Actor& actor) { actor.other_stream = jobs_in(actor.store); }

std::string names_in(const Store& store) {
  std::string names;
  for (const Entry& entry : jobs_in(store).range()) names += entry["name"];
  return names;
}

TEST(EveryPoint, Schedule) {
  try_every_point({
      .set_up = [](World& w) { jobs_in(w.store); },
      .prepare = open_jobs,
      .operation =
          [](Actor& a) {
            a.other_stream->schedule({{"name", "v"}}, 100ms);
          },
      .meanwhile =
          [](World& w) {
            jobs_in(w.store).schedule({{"name", "s"}}, Time());
            require(names_in(w.store) == "s", "an entry is held up, or has come early");
          },
      .holds =
          [](World& w) {
            advance_wall_clock(1h);
            const std::string names = names_in(w.store);
            require(names == "sv" || (names == "s" && !w.victim_finished), "the entries are ",
                    names);
            require(
                jobs_in(w.store).length() == w.store.stream("jobs:scheduled").info().entries_added,
                "an entry is never delivered");
          },
  });
}

void schedule_two(World& world) {
  for (const char* name : {"a", "b"}) jobs_in(world.store).schedule({{"name", name}}, Time());
}

TEST(EveryPoint, DeliverScheduledEntries) {
  try_every_point({
      .set_up = schedule_two,
      .prepare = open_jobs,
      .operation = [](Actor& a) { a.journal.answer = a.other_stream->length(); },
      .meanwhile =
          [](World& w) {
            jobs_in(w.store).schedule({{"name", "c"}}, Time());
            require(names_in(w.store) == "abc", "the entries are ", names_in(w.store));
          },
      .holds =
          [](World& w) {
            advance_wall_clock(1h);
            require(names_in(w.store) == "abc", "the entries are ", names_in(w.store));
          },
  });
}

TEST(EveryPoint, CancelAScheduledEntry) {
  ScheduleTicket ticket;
  try_every_point({
      .set_up =
          [&](World& w) {
            ticket = jobs_in(w.store).schedule({{"name", "a"}}, Time());
          },
      .prepare = open_jobs,
      .operation = [&](Actor& a) { a.journal.answer = a.other_stream->cancel(ticket) ? 1 : 0; },
      .meanwhile = [](World& w) { w.answer = jobs_in(w.store).length(); },
      .holds =
          [](World& w) {
            advance_wall_clock(1h);
            require(jobs_in(w.store).length() == w.answer, "an entry has come late");
            require(!w.victim_finished || w.answer + w.victim_journal().answer == 1,
                    "cancel has lied");
          },
  });
}

// Its handler notes each entry's name in the stream "done". It stops after an entry whose name is
// in `last`.
void work_in_order(const Store& store, const char* name, std::string_view last) {
  const std::stop_source stop;
  const Stream done = store.stream("done", {.capacity = mib});
  const auto handle = [&](const Entry& entry) {
    done.add({{"name", entry["name"]}});
    if (last.find(entry["name"]) != std::string_view::npos) stop.request_stop();
  };
  Worker(jobs_in(store).group("g"), handle, {.name = name, .retry_delay = 0ms, .order_by = "key"})
      .run(stop.get_token());
}

void add_job(const Store& store, const char* key, const char* name) {
  jobs_in(store).add({{"key", key}, {"name", name}});
}

std::string done_among(const Store& store, std::string_view wanted) {
  std::string names;
  for (const Entry& entry : store.stream("done").range()) {
    if (wanted.find(entry["name"]) != std::string_view::npos && !names.ends_with(entry["name"]))
      names += entry["name"];
  }
  return names;
}

// Works until nothing is owed. Each round ends with a new entry of a key of its own.
void finish_jobs(const Store& store) {
  const Group group = jobs_in(store).group("g");
  for (int round = 0; group.lag() + group.pending_summary().count != 0; ++round) {
    require(round < 20, "a key is stuck");
    advance_wall_clock(1s);
    add_job(store, "other", "z");
    work_in_order(store, "finisher", "z");
  }
}

// The victim parks two entries behind one that a living consumer has, and that is acknowledged
// meanwhile.
TEST(EveryPoint, OrderedWorkerParks) {
  std::optional<Consumer> holder;
  Id held;
  try_every_point({
      .set_up =
          [&](World& w) {
            for (const char* name : {"a", "b", "c"}) add_job(w.store, "k", name);
            add_job(w.store, "other", "y");
            w.store.stream("done", {.capacity = mib});
            holder = jobs_in(w.store).group("g").consumer("holder");
            held = briefly(holder->read({1}))[0].id();
          },
      .operation = [](Actor& a) { work_in_order(a.store, "victim", "cyz"); },
      .meanwhile =
          [&](World& w) {
            require(done_among(w.store, "bc").empty(), "an entry has passed its key's first");
            holder->ack(held);
            holder.reset();
          },
      .holds =
          [](World& w) {
            finish_jobs(w.store);
            require(done_among(w.store, "bc") == "bc", "the order was ", done_among(w.store, "bc"));
          },
  });
}

TEST(EveryPoint, RetryDeadLetters) {
  const auto letters_in = [](const Store& store) { return DeadLetters(jobs_in(store).group("g")); };
  try_every_point({
      .set_up =
          [](World& w) {
            for (const char* name : {"a", "b"}) add_job(w.store, "k", name);
            const std::stop_source stop;
            const auto reject = [&](const Entry& entry, Job& job) {
              job.reject("no");
              if (entry["name"] == "b") stop.request_stop();
            };
            Worker(jobs_in(w.store).group("g"), reject, {.name = "first"}).run(stop.get_token());
          },
      .operation = [&](Actor& a) { letters_in(a.store).retry(); },
      .meanwhile = [&](World& w) { letters_in(w.store).retry(); },
      .holds =
          [&](World& w) {
            require(letters_in(w.store).list().empty(), "a letter is left");
            require(w.store.stream("jobs:g:retry").info().entries_added == 2,
                    "a letter is lost or repeated");
          },
  });
}

}  // namespace
}  // namespace shmq::test
