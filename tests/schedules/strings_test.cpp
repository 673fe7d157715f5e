// Races of calls on strings. Each run is a process of its own, so what the scripts note starts
// afresh.
#include <set>

#include <shmq/observer.hpp>

#include "keys/strings.hpp"
#include "keys/transaction.hpp"
#include "os/clock.hpp"
#include "schedules/explore.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

shmq::Keys strings_of(const Actor& actor) { return actor.store().keys(); }

std::int64_t number_at(const Actor& actor, std::string_view name) {
  return std::stoll(strings_of(actor).get(name).value());
}

// Each turn takes the strings to another table.
void turn_tables(const Actor& actor, int turns) {
  for (int turn = 0; turn < turns; ++turn) {
    strings_of(actor).set("waste", std::string(70 * kib, 'x'));
    strings_of(actor).remove("waste");
  }
}

void require_sound_strings(const Actor& actor) {
  require(strings_of(actor).size() == strings_of(actor).names().size(), "the keys are miscounted");
  for (const Finding& finding : Observer::open(actor.store().path().native()).check())
    require(finding.severity != Finding::Severity::fault, finding.file, ": ", finding.problem);
}

// Increments of the string "n", of which those that were cut short may or may not count.
struct Counting {
  void increment(const Actor& actor) {
    const std::int64_t floor = std::max(ended, highest_seen);
    ++begun;
    const std::int64_t sum = strings_of(actor).increment("n");
    require(sum > floor && sum <= begun && sums.insert(sum).second, "an increment gave ", sum);
    ++ended;
    highest_seen = std::max(highest_seen, sum);
  }
  void read(const Actor& actor) {
    const std::int64_t floor = highest_seen;
    const std::int64_t seen = number_at(actor, "n");
    require(seen >= floor && seen <= begun, "a read gave ", seen, " after ", floor);
    highest_seen = std::max(highest_seen, seen);
  }

  std::int64_t begun = 0;
  std::int64_t ended = 0;
  std::int64_t highest_seen = 0;
  std::set<std::int64_t> sums;
};

void set_counter(Actor& actor) {
  strings_of(actor).set_all({{"n", "0"}, {"left", "0"}, {"right", "0"}, {"kept", "7"}});
}

TEST(Races, IncrementsAndReadsAgreeWhileTheTablesTurn) {
  Counting counting;
  const Script prepare = [](Actor& actor) { set_counter(actor), turn_tables(actor, 2); };
  const Script call = [&](Actor& actor) { counting.increment(actor), counting.read(actor); };
  const Script holds = [&](Actor& actor) { call(actor), require_sound_strings(actor); };
  for (const int turns : {0, 1, 3}) {
    const Script turner = [&](Actor& actor) {
      call(actor), turn_tables(actor, turns), call(actor);
    };
    explore_race({.prepare = prepare, .scripts = {call, turner}, .holds = holds});
    explore_last_accesses({.prepare = prepare, .scripts = {call, turner}, .holds = holds});
  }
}

TEST(Races, OneOfTwoCompareAndSetsWins) {
  int winners = 0;
  const auto swap = [&](const char* value) -> Script {
    return [&, value](Actor& actor) {
      if (strings_of(actor).compare_and_set("n", "0", value)) ++winners;
      require(number_at(actor, "n") != 0 && winners <= 1, "both have won, or neither");
    };
  };
  explore_race({.prepare = set_counter, .scripts = {swap("1"), swap("2")}});
}

void require_whole_pair(Actor& actor) {
  const auto pair = strings_of(actor).get_all(std::array<std::string_view, 2>{"left", "right"});
  require(pair[0] == pair[1], "get_all() saw half of a step");
  const std::int64_t first = number_at(actor, "left");
  require(first >= std::stoll(pair[0].value()) && number_at(actor, "right") >= first,
          "get() saw half of a step");
}

void advance_pair(Actor& actor) {
  const std::string seen = strings_of(actor).get("left").value();
  const std::string next = std::to_string(std::stoll(seen) + 1);
  strings_of(actor).set_all({{"left", next}, {"right", next}},
                            {.only_if = SetIf::equal, .expected = seen});
}

TEST(Races, SeveralStringsChangeInOneStep) {
  const Script look = [](Actor& actor) {
    const std::int64_t first = number_at(actor, "left");  // Before anything helps the writer.
    require(number_at(actor, "right") >= first, "get() saw half of a step");
    require_whole_pair(actor);
  };
  explore_race({.prepare = set_counter, .scripts = {advance_pair, look}});
  explore_race({.prepare = set_counter, .scripts = {require_whole_pair, advance_pair}});
}

TEST(Races, AViewStaysWhileTheTablesTurn) {
  const Script view = [](Actor& actor) {
    const PinnedString kept = strings_of(actor).view("kept");
    scheduler::offer_switch();
    require(kept.bytes() == "7", "a view has changed");
  };
  const Script prepare = [](Actor& actor) { set_counter(actor), turn_tables(actor, 2); };
  const Script turn = [](Actor& actor) {
    strings_of(actor).set("before", std::string(100, 'x'));
    turn_tables(actor, 3);
  };
  explore_race({.prepare = prepare, .scripts = {view, turn}});
}

TEST(Races, AStringAndAStreamNeverShareAName) {
  int winners = 0;
  const auto enter = [&](const Script& make) -> Script {
    return [&, make](Actor& actor) {
      try {
        make(actor);
      } catch (const Error& error) {
        return require(error.code() == Errc::wrong_type, error.what());
      }
      require(++winners == 1, "both have the name");
    };
  };
  const Script string = enter([](Actor& actor) {
    strings_of(actor).set_all({{"a", ""}, {"k", ""}});
  });
  const Script stream = enter([](Actor& actor) { actor.store().stream("k"); });
  explore_race({.prepare = set_counter, .scripts = {string, stream}});
  explore_race({.prepare = set_counter, .scripts = {stream, string}});
}

// In each of these races, "a" and "b" never exist together.
TEST(Races, ARenameIsRefusedOnlyIfBothKeysExist) {
  const Script rename = [](Actor& actor) {
    require(strings_of(actor).rename_if_free("a", "b") != Renamed::name_taken, "it was refused");
  };
  const Script string = [](Actor& actor) { strings_of(actor).set("a", ""); };
  const Script to_and_fro = [&](Actor& actor) {
    for (int times = 0; times < 8; ++times) {
      rename(actor);
      require(strings_of(actor).rename_if_free("b", "a") != Renamed::name_taken, "it was refused");
    }
  };
  explore_race({.prepare = string, .scripts = {rename, rename}});
  explore_randomly(100, [&](Random&) {
    return Scenario{.prepare = string, .scripts = {to_and_fro, to_and_fro}};
  });
  const Script stream = [](Actor& actor) { actor.store().stream("a"); };
  const Script replace = [](Actor& actor) {
    if (strings_of(actor).remove("a")) strings_of(actor).set("b", "", {.only_if = SetIf::absent});
  };
  explore_race({.prepare = stream, .scripts = {rename, replace}});
}

// The store as a peer sees it that does no housekeeping.
struct Onlooker {
  explicit Onlooker(const Actor& actor) : peer(actor.store().path(), os::access_for({})) {}

  peers::Peer peer;
  keys::Strings strings{peer};
};

// The scheduler's clock passes only by being read.
constexpr auto mortal_ttl = 10s;
void outlast_mortals() {
  for (const std::uint64_t end = os::wall_ms() + mortal_ttl / 1ms; os::wall_ms() <= end;) {
  }
}

void reap(Actor& actor) { static_cast<void>(strings_of(actor).exists("kept")); }

TEST(Races, RivalReapersLeaveThePagesThatAreSetAsideForRemovals) {
  const Script prepare = [](Actor& actor) {
    set_counter(actor);
    for (char letter = 'a'; letter < 'm'; ++letter) {
      strings_of(actor).set(std::string(2000, letter), "",
                            {.ttl = letter < 'i' ? std::optional(mortal_ttl) : std::nullopt});
    }
    outlast_mortals();
  };
  const Script holds = [](Actor& actor) {
    Onlooker onlooker(actor);
    keys::Pin pin(onlooker.strings.root());
    const std::uint64_t last = pin.catch_up().offset;
    const keys::Table& table = *pin.table();
    require(
        table.allocated() - table.header().taken.load(relaxed) >= table.totals(last).removal_bytes,
        "on a full file system, the other strings could not be removed");
  };
  explore_race({.prepare = prepare, .scripts = {reap, reap}, .holds = holds});
}

// "old" expires in the parent and "new" in the next table. "saved" has a deadline only in the
// parent.
TEST(Races, ExactlyTheStringsThatAreDueGoDuringACopy) {
  const Script prepare = [](Actor& actor) {
    set_counter(actor);
    strings_of(actor).set_all({{"old", ""}, {"saved", ""}}, {.ttl = mortal_ttl});
    Onlooker onlooker(actor);
    keys::Root& root = *onlooker.strings.root();
    const auto put = [&](std::string_view name, std::string_view value, std::uint64_t deadline) {
      keys::Transaction stepless(&root, keys::Transaction::Purpose::reaping);
      do {
        stepless.read(keys::RecordKind::string, name);
        stepless.put(value, deadline);
      } while (!stepless.commit());
    };
    while (keys::Pin(&root).parent() == nullptr) {
      put("n", std::string(8 * kib, '0'), 0);
      keys::compact(root);
    }
    put("saved", "", 0);
    put("new", "", os::wall_ms());
    outlast_mortals();
  };
  const Script count = [](Actor& actor) {
    require(strings_of(actor).size() == 6,  // With the stream.
            "an expired string is counted, or another has gone");
  };
  const Script holds = [&](Actor& actor) { count(actor), require_sound_strings(actor); };
  Scenario scenario{.prepare = prepare, .scripts = {count, count}, .holds = holds};
  // A copy makes thousands of accesses.
  is_soak() ? explore_race(scenario) : explore_randomly(60, [&](Random&) { return scenario; });
}

TEST(Races, OneOfTwoConditionalAddsWins) {
  const Script add = [](Actor& actor) {
    const Stream side = actor.store().stream("side", {scenario_capacity});
    static_cast<void>(side.try_add({{"a", "b"}}, {.if_last_id = Id::min()}));
    require(side.length() == 1, "both have added, or neither");
  };
  explore_race({.prepare = [](Actor& actor) { actor.store().stream("side", {scenario_capacity}); },
                .scripts = {add, add}});
}

TEST(Races, RandomCallsOnStrings) {
  Counting counting;
  const std::vector<Script> calls{
      [&](Actor& actor) { counting.increment(actor); },
      [&](Actor& actor) { counting.read(actor); },
      [](Actor& actor) { turn_tables(actor, 1); },
      [](Actor& actor) { require(number_at(actor, "kept") == 7, "a string has changed"); },
      [](Actor& actor) { strings_of(actor).set("mortal", "", {.ttl = 1h}); },
      advance_pair,
      require_whole_pair};
  explore_randomly(300, [&](Random& random) {
    Scenario scenario{.prepare = set_counter, .holds = [&](Actor& actor) {
                        for (const Script& call : calls) call(actor);
                        require_sound_strings(actor);
                      }};
    for (int process = 0; process < 3; ++process) {
      std::vector<Script> own(6);
      for (Script& call : own) call = calls[random.below(calls.size())];
      scenario.scripts.emplace_back([own](Actor& actor) {
        for (const Script& call : own) call(actor);
      });
    }
    return scenario;
  });
}

}  // namespace
}  // namespace shmq::test
