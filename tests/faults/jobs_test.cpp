// Scheduling, order by key and retried dead letters at every point. They use a second stream,
// "jobs", and say for themselves what must hold there.
#include "faults/job_stream.hpp"
#include "os/failure.hpp"

namespace shmq::test {
namespace {

std::string names_in(const Store& store) { return names_of(jobs_in(store).range()); }

std::uint64_t added_to_companion(const Store& store, std::string_view suffix) {
  return store.stream(companion_name(store, "jobs", suffix)).info().entries_added;
}

TEST(EveryPoint, Schedule) {
  try_every_point({
      .set_up = [](World& w) { create_jobs_with_fixed_tag(w.store); },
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
            require(jobs_in(w.store).length() == added_to_companion(w.store, ":scheduled"),
                    "an entry is never delivered");
          },
  });
}

void schedule_two(World& world) {
  create_jobs_with_fixed_tag(world.store);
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
            create_jobs_with_fixed_tag(w.store);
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

std::size_t count_companions(const Store& store) {
  return static_cast<std::size_t>(std::ranges::count_if(
      store.stream_names(), [](const std::string& name) { return name.starts_with("shmq."); }));
}

// However a stream ends, its scheduled entries stay for as long as it does, and no longer.
void try_ending_a_stream(const std::function<void(const shmq::Keys&)>& end) {
  try_every_point({
      .set_up =
          [](World& w) {
            create_jobs_with_fixed_tag(side_store(w.store));
            for (const Duration delay : {0h, 100h})
              jobs_in(side_store(w.store)).schedule({{"name", "a"}}, delay);
          },
      .prepare = [](Actor& a) { a.other_store = side_store(a.store); },
      .operation = [&](Actor& a) { end(a.other_store->keys()); },
      .meanwhile =
          [](World& w) {
            const Store store = side_store(w.store);
            if (store.keys().type("jobs") == KeyType::stream)
              require(names_in(store) == "a", "a stream has lost its scheduled entries");
          },
      .holds =
          [](World& w) {
            const Store store = side_store(w.store);
            const bool is_left = store.keys().type("jobs") == KeyType::stream;
            require(count_companions(store) == (is_left ? 2 : 0), "a companion is left or lost");
            store.keys().remove("jobs");
            require(names_in(store).empty(), "a later stream has got the entries");
          },
  });
}

TEST(EveryPoint, DeleteAStreamWithASchedule) {
  try_ending_a_stream([](const shmq::Keys& all_keys) { all_keys.remove("jobs"); });
}

TEST(EveryPoint, ReplaceAStreamWithASchedule) {
  try_ending_a_stream(
      [](const shmq::Keys& all_keys) { all_keys.set("jobs", "text", {.replace_any_type = true}); });
}

TEST(EveryPoint, ScheduleWhileTheStreamIsDeleted) {
  try_every_point({
      .set_up = [](World& w) { create_jobs_with_fixed_tag(w.store); },
      .prepare = open_jobs,
      .operation =
          [](Actor& a) {
            os::throws(Errc::stream_deleted, [&] {
              a.other_stream->schedule({{"name", "v"}}, 1h);
            });
          },
      .meanwhile = [](World& w) { w.store.destroy_stream("jobs"); },
      .holds = [](World& w) { require(count_companions(w.store) == 0, "a companion is left"); },
  });
}

// This takes two faults: a pause, in which the stream is deleted, and then a kill.
TEST(Companions, OneThatADeadPeerMadeForADeletedStreamIsRemoved) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const ScratchDirectory scratch;
  run_watched("two faults", scratch, [&] {
    stay_on_this_processor();
    const Store store = Store::open((scratch.path() / "s").native());
    jobs_in(store);
    const auto has_file = [&](const std::function<bool(const std::filesystem::path&)>& is_wanted) {
      return std::any_of(std::filesystem::directory_iterator(store.path()), {}, is_wanted);
    };
    const auto is_being_made = [](const std::filesystem::path& file) {
      return file.extension() == ".new" && std::filesystem::hard_link_count(file) == 1;
    };
    const auto is_companion = [](const std::filesystem::path& file) {
      return file.filename().native().starts_with("shmq.");
    };
    const auto schedule = [&] {
      const Stream jobs = jobs_in(Store::open(store.path().native()));
      traced([&] { jobs.schedule({{"name", "v"}}, 1h); });
    };
    Tracee victim(schedule, {});
    victim.record([&] { return has_file(is_being_made); });
    store.destroy_stream("jobs");
    victim.record([&] { return has_file(is_companion); });
    victim.kill();
    require(has_file(is_companion), "the victim has made no companion");
    require(store.stream_names().empty(), "a companion is left");
    require(files_in(store.path()) == std::vector<std::string>{"store"}, "a file is left");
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
      .set_up = bury_two,
      .operation = [&](Actor& a) { letters_in(a.store).retry(); },
      .meanwhile = [&](World& w) { letters_in(w.store).retry(); },
      .holds =
          [&](World& w) {
            require(letters_in(w.store).list().empty(), "a letter is left");
            require(added_to_companion(w.store, ":retry:g") == 2, "a letter is lost or repeated");
          },
  });
}

void try_retrying_letters(const Work& meanwhile) {
  std::optional<DeadLetters> letters;  // The victim's.
  try_every_point({
      .set_up = bury_two,
      .prepare = [&](Actor& a) { letters.emplace(job_group(a.store)); },
      .operation =
          [&](Actor& /*a*/) {
            os::throws(Errc::stream_deleted,
                       [&] { os::throws(Errc::no_such_group, [&] { letters->retry(); }); });
          },
      .meanwhile = meanwhile,
      .holds = [](World& w) { require(count_companions(w.store) == 0, "a companion is left"); },
  });
}

TEST(EveryPoint, RetryDeadLettersWhileTheGroupIsDestroyed) {
  try_retrying_letters([](World& w) { jobs_in(w.store).destroy_group("g"); });
}

// The stream's deleter no longer finds the group, and so does not know its companion's name.
TEST(EveryPoint, RetryDeadLettersWhileTheGroupAndThenTheStreamAreDestroyed) {
  try_retrying_letters([](World& w) {
    jobs_in(w.store).destroy_group("g");
    w.store.destroy_stream("jobs");
  });
}

}  // namespace
}  // namespace shmq::test
