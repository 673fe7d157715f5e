// Claims, releases and workers at every point, and workers in a storm. scenario.hpp says what is
// checked for all points.
#include <sys/wait.h>

#include <set>

#include "faults/scenario.hpp"
#include "faults/storm_workers.hpp"

namespace shmq::test {
namespace {

using Names = std::vector<std::string>;

// Whoever claims an entry first makes it too fresh for the other.
void try_claiming(const Act& claim) {
  std::vector<Id> pending;
  try_every_point({
      .set_up =
          [&](World& w) { w.add(5), pending = w.deliver("other", 2), advance_wall_clock(2h); },
      .operation = claim,
      .meanwhile = [&](World& w) { w.answer = w.consumer.claim(pending, 1h).size(); },
      .holds =
          [](World& w) {
            require(!w.victim_finished || w.answer + w.victim_journal().receipts.size == 2,
                    "an entry went to both claiming consumers or to neither");
          },
  });
}

TEST(EveryPoint, AutoClaim) {
  try_claiming([](Actor& a) { a.batch = a.consumer.auto_claim({.min_idle = 1h}).entries; });
}

TEST(EveryPoint, ClaimIdle) {
  try_claiming([](Actor& a) { a.batch = a.consumer.claim_idle(1h).entries; });
}

TEST(EveryPoint, Release) {
  std::vector<Id> pending;
  try_every_point({
      .set_up = [&](World& w) { w.add(5), pending = w.deliver("victim", 2); },
      .operation = [&](Actor& a) { a.group.release(pending, {.blame = Blame::none}); },
      .meanwhile =
          [](World& w) {
            for (const PendingEntry& entry : w.group.pending()) {
              require(entry.released == (entry.deliveries == 0), "a release is half done");
            }
          },
  });
}

// Scans have passed the entry, and its segment is the next to be recycled. If `force` says that it
// has made the entry pending, the survivors must find it so.
void try_reviving(const std::function<bool(Actor&, std::span<const Id>)>& force) {
  Id id;
  try_every_point({
      .set_up =
          [&](World& w) {
            fill_ring(w), w.account_for_entries();
            id = w.history().front().id;
            w.fate_of(id).acks = 0, w.waive({id});
          },
      .operation =
          [&](Actor& a) {
            a.journal.answer = force(a, {&id, 1}) ? 1 : 0;
          },
      .holds =
          [&](World& w) {
            require(!w.victim_finished || w.fate_of(id).acks == w.victim_journal().answer,
                    "a revived entry is lost");
          },
  });
}

TEST(EveryPoint, ForceClaim) {
  try_reviving(
      [](Actor& a, auto id) { return !a.consumer.claim(id, {}, {.force = true}).empty(); });
}

TEST(EveryPoint, ForceRelease) {
  try_reviving([](Actor& a, auto id) { return a.group.release(id, {.force = true}) == 1; });
}

// However late it comes, it moves the group back over nothing.
TEST(EveryPoint, AdvanceGroup) {
  Id id;
  try_every_point({
      .set_up =
          [&](World& w) {
            w.add(5), w.consume(), w.group.seek(Start::oldest());
            w.most_reads = 2, id = w.history()[2].id;
          },
      .operation = [&](Actor& a) { a.group.advance_to(id); },
      .holds =
          [](World& w) {
            const auto reads = [&](std::size_t place) { return w.history()[place].reads; };
            require(reads(0) == reads(2) && reads(3) == 2, "the group went to the wrong place");
          },
  });
}

// Workers.

// Handles one entry and leaves. One that is resumed after its entry has gone takes a new one.
void work_once(Actor& actor, bool fails) {
  const std::stop_source stop;
  const auto handle = [&](const Entry& entry) {
    stop.request_stop();
    actor.journal.receipts.add({entry.id(), key_of(entry.payload()).value(), entry.deliveries()});
    if (fails) throw std::runtime_error("no good");
  };
  const Worker worker(actor.group, handle, {.name = "victim", .max_deliveries = 9});
  if (worker.run(stop.get_token()).acknowledged == 0) return;
  actor.journal.acknowledged.add(actor.journal.receipts.begin()->id);
}

// A worker that is told to stop at once still dismisses the departed, and then itself.
void come_and_go(const Group& group, const char* name) {
  const std::stop_source stop;
  stop.request_stop();
  Worker(group, [](const Entry&) {}, {.name = name}).run(stop.get_token());
}

void require_only_survivor(World& world) {
  come_and_go(world.group, "sweeper");
  require(world.group.consumer_names() == Names{"survivor"}, "a departed consumer stays");
}

TEST(EveryPoint, WorkerTakesOver) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.add(1), w.fate_of(w.history()[0].id).reads = 1;
            w.leave_corpse([](Actor& a) { a.consumer.read(), stop_here(); });
          },
      .operation = [](Actor& a) { work_once(a, false); },
      .meanwhile =
          [](World& w) {
            come_and_go(w.group, "sweeper");
            require(w.group.pending({.consumer = "corpse"}).empty(), "the dead keep an entry");
            for (const auto& handled : w.victim_journal().receipts) w.waive({handled.id});
          },
      .holds = require_only_survivor,
  });
}

TEST(EveryPoint, WorkerDismissesSeveral) {
  try_every_point({
      .set_up =
          [](World& w) {
            w.add(3);
            for (const char* name : {"first", "second", "third"}) {
              const Store departed = Store::open(w.store.path().native());
              const Batch batch = departed.stream("main").group("main").consumer(name).read({1});
              ++w.fate_of(batch[0].id()).reads;
            }
          },
      .operation = [](Actor& a) { come_and_go(a.group, "victim"); },
      .meanwhile =
          [](World& w) {
            come_and_go(w.group, "sweeper");
            require(std::ranges::count(w.group.pending(), true, &PendingEntry::released) == 3,
                    "the dead keep an entry");
          },
      .holds = require_only_survivor,
  });
}

TEST(EveryPoint, WorkerPutsBack) {
  try_every_point({.set_up = [](World& w) { w.add(1), w.deliver("victim", 1); },
                   .operation = [](Actor& a) { work_once(a, true); }});
}

TEST(EveryPoint, WorkerLeaves) {
  try_every_point({
      .set_up = [](World& w) { w.add(5), w.deliver("victim", 2); },
      .operation = [](Actor& a) { come_and_go(a.group, "victim"); },
      .meanwhile = [](World& w) { w.deliver("victim", 1); },
  });
}

// Runs until nothing is pending, or an entry is new. Old ones fail for the last time.
void run_failing_worker(const Group& group, const char* name, Duration lease, Journal* journal) {
  const std::stop_source stop;
  const auto handle = [&](const Entry& entry) {
    if (entry.deliveries() > 1) throw std::runtime_error("no good");
    journal->receipts.add({entry.id(), key_of(entry.payload()).value(), 1});
    journal->acknowledged.add(entry.id());
    stop.request_stop();
  };
  const auto note = [&](const WorkerEvent&) {
    if (journal != nullptr || group.pending().empty()) stop.request_stop();
  };
  Worker(group, handle, {.name = name, .max_deliveries = 2, .lease = lease, .on_event = note})
      .run(stop.get_token());
}

// A survivor takes the victim's entry by lease, having moved `earlier` others first.
void try_burying(std::size_t earlier) {
  try_every_point({
      .set_up =
          [earlier](World& w) {
            w.add(earlier + 1), w.other_stream = w.store.stream("main:main:dead");
            if (earlier != 0) w.waive(w.deliver("other", earlier));
            w.waive(w.deliver("victim", 1));
          },
      .prepare = [](Actor& a) { a.other_stream = a.store.stream("main:main:dead"); },
      .operation = [](Actor& a) { run_failing_worker(a.group, "victim", forever, &a.journal); },
      .meanwhile =
          [](World& w) {
            advance_wall_clock(1min);
            if (!w.group.pending().empty()) run_failing_worker(w.group, "heir", 1s, nullptr);
          },
      .holds =
          [earlier](World& w) {
            const std::vector<std::uint64_t> letters = keys(w.other_stream->range());
            require(std::ranges::is_permutation(letters, run_of(0, earlier + 1)), "there are ",
                    letters.size(), " dead letters");
          },
  });
}

TEST(EveryPoint, WorkerMovesADeadLetter) { try_burying(0); }

TEST(EveryPoint, WorkerMovesADeadLetterAndIsOvertaken) { try_burying(1); }

// The storm: two producers send each key under one token, and four workers take them, all being
// killed and paused. One key in ten always fails.
class WorkerStorm {
 public:
  WorkerStorm(const std::filesystem::path& path, Duration lease, std::uint64_t seed)
      : store_(Store::open(path.native())),
        stream_(store_.stream("main", {.capacity = 64 * kib})),
        group_(stream_.group("main")),
        lease_(lease),
        random_(seed) {}

  /// Returns the number of faults.
  std::uint64_t run() {
    std::uint64_t faults = 0;
    for (std::array<std::optional<Child>, 6> children; !is_drained(); ::usleep(200)) {
      for (std::optional<Child>& child : children) {
        const bool produces = &child - children.data() < 2;
        if (!child) child.emplace([&, seed = random_()] { produces ? produce(seed) : work(seed); });
        faults += reap_or_resume(child) ? 1U : 0U;
      }
    }
    check_evidence();
    return faults;
  }

 private:
  static constexpr std::uint64_t key_count = 3000;  // Within the token window.

  [[nodiscard]] bool is_drained() const {
    return board_.state().next_key == key_count + 1 && group_.lag() == 0 &&
           group_.pending().empty();
  }

  // Returns true if the child has been killed, or if this call resumes it from a pause.
  bool reap_or_resume(std::optional<Child>& child) {
    siginfo_t info{};
    ::waitid(P_PID, static_cast<id_t>(child->pid()), &info, WEXITED | WSTOPPED | WNOWAIT | WNOHANG);
    if (info.si_pid == 0 || (info.si_code == CLD_STOPPED && random_() % 8 != 0)) return false;
    ++heartbeat;
    if (info.si_code == CLD_STOPPED) {
      child->resume();
    } else {
      require(info.si_code == CLD_KILLED && info.si_status == SIGKILL, "a child failed");
      child.reset();
    }
    return true;
  }

  // The board's `next_key` is one past the key being sent.
  void produce(std::uint64_t seed) const {
    Fuse fuse(seed);
    std::atomic<std::uint64_t>& next = board_.state().next_key;
    stream_.set_token_window({limits::token_lifetime, limits::tokens_per_producer});
    for (std::uint64_t end = next; end <= key_count; end = next) {
      if (end != 0) {
        if (++seed % 16 == 0) fuse.light(20us);
        const std::string name = std::to_string(end - 1);
        board_.attest(end - 1,
                      add_keyed(stream_, end - 1, 200, {.token = {"p", name}, .block = forever}));
      }
      next.compare_exchange_strong(end, end + 1);
    }
    ::pause();
  }

  void work(std::uint64_t seed) const {
    Fuse fuse(seed);
    if (seed % 4 == 0) fuse.light(1ms);  // While it takes over.
    const auto handle = [&](const Entry& entry) {
      if (++seed % 12 == 0) fuse.light(seed % 5 == 0 ? 300us : 30us);
      Evidence* const evidence = board_.examine(entry);
      require(*key_of(entry.payload()) % 10 != 0, "no good");
      evidence->groups[0].handled = true;
    };
    Worker(group_, handle, {.max_deliveries = 3, .retry_delay = 1ms, .lease = lease_}).run();
  }

  void check_evidence() const {
    require(stream_.info().entries_added == key_count, "a resend added an entry");
    std::set<std::uint64_t> dead_letters;
    for (const Entry& letter : store_.stream("main:main:dead").range()) {
      require(dead_letters.insert(key_of(letter.payload()).value()).second,
              "a dead letter is repeated");
      require(letter["dead.deliveries"] == "3", "an entry was given up early or late");
    }
    for (std::uint64_t key = 0; key < key_count; ++key) {
      require(board_.at(key).groups[0].handled || dead_letters.contains(key), "key ", key,
              " is lost");
    }
    come_and_go(group_, "sweeper");
    require(group_.consumer_names().empty(), "a departed consumer stays");
  }

  Board board_;
  Store store_;
  Stream stream_;
  Group group_;
  Duration lease_;
  std::mt19937_64 random_;
};

TEST(Storm, Workers) {
  std::mt19937_64 random(choose_seed());
  std::uint64_t faults = 0;
  for (int round = 0; round < 2 || faults < storm_faults(); ++round) {
    const ScratchDirectory scratch;
    const bool survived = run_watched("the storm", scratch, [&] {
      faults +=
          WorkerStorm(scratch.path() / "store", round % 2 == 0 ? forever : 2ms, random()).run();
    });
    if (!survived) return;
    ASSERT_GT(faults, 0U);
  }
  tally("faults", faults, faults);
}

}  // namespace
}  // namespace shmq::test
