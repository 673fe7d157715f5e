// Kills and pauses a process at every instruction of a call on keys.
//
// At each point the survivors must find one of the states that the call passes through, and must be
// able to use a stream, write strings and set a deadline, all without waiting. Unless the pause is
// short, their writes go through several tables. Then the victim is resumed. Last, every key with a
// deadline must expire, no `expired` event may come twice, and no file may be left.
#include <set>

#include <shmq/observer.hpp>

#include "catalog/open.hpp"
#include "catalog/rename.hpp"
#include "faults/scenario.hpp"
#include "keys/kinds.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

using Names = std::vector<std::string>;

constexpr int bystanders = 3;

struct Scene {
  explicit Scene(const std::filesystem::path& directory)
      : store(Store::open((directory / "store").native())) {}

  /// The keys as text, such as `k=v! s=stream(2)`, where `!` is a deadline. Bystanders are
  /// checked and left out.
  [[nodiscard]] std::string state() const {
    std::string text;
    int others = 0;
    const Names names = keys.names();
    for (const std::string& name : names) {
      if (name.starts_with("by:")) {
        others += keys.get(name) == name ? 1 : 0;
        continue;
      }
      text += (text.empty() ? "" : " ") + name + "=" + content(name);
      if (keys.expiry(name).deadline) text += "!";
    }
    require(others == (has_bystanders ? bystanders : 0), "a bystander is harmed");
    require(keys.size() >= names.size(), "keys are missing from the count");
    return text;
  }

  [[nodiscard]] std::string content(const std::string& name) const {
    if (keys.type(name) == KeyType::string) return keys.get(name).value().substr(0, 8);
    if (keys.type(name) == KeyType::list) {
      return "list(" + std::to_string(store.list(name).length()) + ")";
    }
    return "stream(" + std::to_string(store.find_stream(name).value().length()) + ")";
  }

  void go_on(bool at_length) const {
    store.stream("passing").add({{"a", "b"}});
    require(keys.expire("passing", 1h) && store.destroy_stream("passing"), "a stream was lost");
    for (int times = 0; at_length && times < 12; ++times)
      keys.set("probe", std::string(40 * kib, 'x'));
    keys.remove("probe");
    require(keys.increment("probe") == 1 && keys.remove("probe"), "writes fail");
  }

  Store store;
  Keys keys = store.keys();
  bool has_bystanders = true;
  std::vector<std::filesystem::path> first_tables;
  std::optional<bool> victim_won;  ///< What its call returned, if it finished.
  bool rival_won = false;
};

using Step = std::function<void(Scene&)>;

struct KeyScenario {
  bool has_bystanders = true;
  Step set_up{};
  std::chrono::milliseconds time_passes{};  ///< After the victim has attached.
  std::function<bool(const Store&)> operation{};
  Names states{};  ///< From the one before the call to the one after.
  Step rival{};    ///< With the victim dead or paused. It voids the last of those states.
  Step holds{};
};

class KeyTrials {
 public:
  explicit KeyTrials(const KeyScenario& scenario) : scenario_(scenario) {}

  Trace record() {
    Trace trace;
    return stage("recording", [&](Scene& /*scene*/, Tracee& victim) { trace = victim.record(); })
               ? trace
               : Trace{};
  }

  bool try_point(const Trace& trace, std::size_t point, Fault fault) {
    const bool kills = fault == Fault::kill;
    return stage(title_of(fault, trace, point), [&](Scene& scene, Tracee& victim) {
      victim.run_to(trace, point);
      if (kills) victim.kill();
      const std::string met = scene.state();
      require(std::ranges::count(scenario_.states, met) != 0, "the keys are: ", met);
      require(point + 1 < trace.size() || met == scenario_.states.back(), "it left: ", met);
      if (scenario_.rival) scenario_.rival(scene);
      scene.go_on(fault != Fault::short_pause);

      const std::string expected =
          kills || scenario_.rival ? scene.state() : scenario_.states.back();
      if (!kills) {
        victim.catch_up_wall_clock();
        require(victim.finishes(), "the victim failed after it was resumed");
        scene.victim_won = result_[0];
      }
      scene.go_on(false);
      const std::string left = scene.state();
      require(left == expected || (scenario_.rival && !kills), expected, " became ", left);
      if (scenario_.holds) scenario_.holds(scene);
      conclude(scene);
    });
  }

 private:
  bool stage(const std::string& title, const std::function<void(Scene&, Tracee&)>& act) {
    const ScratchDirectory scratch;
    return run_watched(title, scratch, [&] {
      stay_on_this_processor();
      script_clocks();
      Scene scene(scratch.path());
      scene.has_bystanders = scenario_.has_bystanders;
      for (int number = 0; scene.has_bystanders && number < bystanders; ++number) {
        const std::string name = "by:" + std::to_string(number);
        scene.keys.set(name, name, {.ttl = 24h});
      }
      if (scenario_.set_up) scenario_.set_up(scene);
      scene.first_tables = tables_in(scene.store.path());
      Tracee victim(
          [&] {
            const Store own = Store::open(scene.store.path().native());
            if (scenario_.has_bystanders) static_cast<void>(own.keys().get("by:0"));  // Maps them.
            advance_wall_clock(scenario_.time_passes);
            traced([&] { result_[0] = scenario_.operation(own); });
          },
          {});
      advance_wall_clock(scenario_.time_passes);
      act(scene, victim);
    });
  }

  static void conclude(Scene& scene) {
    std::multiset<std::string> mortal;
    std::vector<std::string> files{"store"};
    for (const std::string& name : scene.keys.names()) {
      if (scene.keys.expiry(name).deadline) {
        mortal.insert(name);
      } else if (scene.keys.type(name) != KeyType::string) {
        files.push_back(name + ".stream");
      }
    }
    {
      scene.keys.set_events("Ex");
      Subscriber subscriber = scene.store.subscriber();
      subscriber.subscribe("__keyevent@0__:expired");
      advance_wall_clock(48h);
      static_cast<void>(scene.keys.size());
      std::multiset<std::string> expired;
      for (const Publication event : subscriber.receive()) expired.emplace(event.payload);
      require(expired == mortal, expired.size(), " keys expired, not ", mortal.size());
    }
    for (int steps = 0; steps < 8; ++steps) {
      advance_wall_clock(1s);
      static_cast<void>(scene.keys.exists("k"));
    }
    const auto tables = tables_in(scene.store.path());
    require(tables.size() <= 2, tables.size(), " tables are left");
    for (const std::filesystem::path& table : tables) files.push_back(table.filename());
    files.insert(files.end(), {"subscribers", "strings"});
    for (const Finding& finding : Observer::open(scene.store.path().native()).check())
      require(finding.severity != Finding::Severity::fault, finding.file, ": ", finding.problem);
    require(std::ranges::is_permutation(files, files_in(scene.store.path())), "a file is left");
    require(scene.keys.size() == scene.keys.names().size(), "the keys are miscounted");
  }

  const KeyScenario& scenario_;
  SharedArray<bool> result_{1};
};

void try_every_key_point(const KeyScenario& scenario) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  KeyTrials trials(scenario);
  const Trace trace = trials.record();
  if (trace.empty()) return;
  const std::vector<std::size_t> points = choose_points(trace.size(), 24);
  for (const std::size_t point : points) {
    for (const Fault fault : all_faults) {
      if (!trials.try_point(trace, point, fault)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

void set_k(Scene& scene) { scene.keys.set("k", "1"); }
void set_mortal_k(Scene& scene) { scene.keys.set("k", "1", {.ttl = 1min}); }
void make_stream(Scene& scene) { scene.store.stream("k").add({{"a", "b"}}); }
void make_mortal_stream(Scene& scene) { make_stream(scene), scene.keys.expire("k", 1min); }

bool unless_wrong_type(const std::function<void()>& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::wrong_type) throw;
    return false;
  }
}

bool adds_to_stream(const Store& store) {
  return unless_wrong_type([&] { store.stream("k").add({{"a", "b"}}); });
}

bool sets_if_absent(const Store& store) {
  return store.keys().set("k", "1", {.only_if = SetIf::absent});
}

// Strings.

TEST(EveryPoint, SetTheFirstString) {
  try_every_key_point(
      {.has_bystanders = false, .operation = sets_if_absent, .states = {"", "k=1"}});
}

TEST(EveryPoint, SetWithANearerDeadline) {
  try_every_key_point({
      .set_up = set_k,
      .operation = [](const Store& s) { return s.keys().set("k", "2", {.ttl = 1min}); },
      .states = {"k=1", "k=2!"},
  });
}

TEST(EveryPoint, Increment) {
  try_every_key_point({
      .set_up = set_mortal_k,
      .operation = [](const Store& s) { return s.keys().increment("k") == 2; },
      .states = {"k=1!", "k=2!"},
  });
}

TEST(EveryPoint, RemoveString) {
  try_every_key_point({
      .set_up = set_mortal_k,
      .operation = [](const Store& s) { return s.keys().remove("k"); },
      .states = {"k=1!", ""},
  });
}

TEST(EveryPoint, CompareAndSetAgainstAnother) {
  try_every_key_point({
      .set_up = set_k,
      .operation = [](const Store& s) { return s.keys().compare_and_set("k", "1", "2"); },
      .states = {"k=1", "k=2"},
      .rival = [](Scene& s) { s.rival_won = s.keys.compare_and_set("k", "1", "3"); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(s.state() == (s.rival_won ? "k=3" : "k=2"), "it left: ", s.state());
          },
  });
}

TEST(EveryPoint, SetSeveralStrings) {
  try_every_key_point({
      .set_up = set_k,
      .operation =
          [](const Store& s) {
            return s.keys().set_all({{"k", "2"}, {"n", "3"}}, {.ttl = 1min});
          },
      .states = {"k=1", "k=2! n=3!"},
  });
}

TEST(EveryPoint, GetSeveralStringsThatAreSet) {
  try_every_key_point({
      .set_up =
          [](Scene& s) {
            s.keys.set_all({{"k", "1"}, {"n", "1"}});
          },
      .operation =
          [](const Store& s) {
            const auto values = s.keys().get_all(std::array<std::string_view, 2>{"k", "n"});
            return values[0] && values[0] == values[1];
          },
      .states = {"k=1 n=1"},
      .rival =
          [](Scene& s) {
            s.keys.set_all({{"k", "2"}, {"n", "2"}});
          },
      .holds = [](Scene& s) { require(s.victim_won != false, "it saw half of a step"); },
  });
}

TEST(EveryPoint, AppendAgainstAnother) {
  try_every_key_point({
      .set_up = set_mortal_k,
      .operation = [](const Store& s) { return s.keys().append("k", "a") > 1; },
      .states = {"k=1!", "k=1a!"},
      .rival = [](Scene& s) { s.keys.append("k", "b"); },
      .holds =
          [](Scene& s) {
            require(!s.victim_won || s.state() == "k=1ab!" || s.state() == "k=1ba!", s.state());
          },
  });
}

TEST(EveryPoint, IncrementAFloat) {
  try_every_key_point({
      .set_up = set_k,
      .operation = [](const Store& s) { return s.keys().increment_float("k", 0.5) == "1.5"; },
      .states = {"k=1", "k=1.5"},
  });
}

TEST(EveryPoint, GetAndExpire) {
  try_every_key_point({
      .set_up = set_k,
      .operation =
          [](const Store& s) {
            return s.keys().get_and_expire("k", s.keys().expiry("by:0").deadline) == "1";
          },
      .states = {"k=1", "k=1!"},
  });
}

TEST(EveryPoint, ViewWhileTheTablesChange) {
  try_every_key_point({
      .operation =
          [](const Store& s) {
            const PinnedString view = s.keys().view("by:1");
            return view.bytes() == "by:1";
          },
      .states = {""},
      .holds = [](Scene& s) { require(s.victim_won != false, "the read was wrong"); },
  });
}

// Its steps take the strings all the way to the next table. Its deletion earns them without the
// many instructions of a large write.
void compact_after_turns(int turns) {
  try_every_key_point({
      .set_up =
          [turns](Scene& s) {
            for (int turn = 0; turn < turns; ++turn) {
              s.keys.set("k", std::string(70 * kib, '1'));
              s.keys.remove("k");
            }
            s.keys.set("k", std::string(70 * kib, '1'));
          },
      .operation = [](const Store& s) { return s.keys().remove("k"); },
      .states = {"k=11111111", ""},
      .holds =
          [turns](Scene& s) {
            require(turns != 0 || !s.victim_won || tables_in(s.store.path()) != s.first_tables,
                    "there is no new table");
          },
  });
}

TEST(EveryPoint, CompactStringsIntoANewTable) { compact_after_turns(0); }

TEST(EveryPoint, CompactStringsIntoTheSpare) { compact_after_turns(2); }

// The namespace.

TEST(EveryPoint, SetIfAbsentAgainstAFirstAdd) {
  try_every_key_point({
      .operation = sets_if_absent,
      .states = {"", "k=1"},
      .rival = [](Scene& s) { s.rival_won = adds_to_stream(s.store); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(s.state() == (s.rival_won ? "k=stream(1)" : "k=1"), "the winner's key is lost");
          },
  });
}

TEST(EveryPoint, FirstAddAgainstSetIfAbsent) {
  try_every_key_point({
      .operation = adds_to_stream,
      .states = {"", "k=stream(0)", "k=stream(1)"},
      .rival = [](Scene& s) { s.rival_won = sets_if_absent(s.store); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(!s.rival_won || s.state() == "k=1", "the string is lost");
            require(s.victim_won != true || s.state() == "k=stream(1)", "the entry is lost");
          },
  });
}

TEST(EveryPoint, IncrementAgainstAPushToAnEmptiedList) {
  static std::optional<List> list;  // Keeps the empty list's file.
  try_every_key_point({
      .set_up =
          [](Scene& s) {
            list = s.store.list("k", {.capacity = mib});
            list->push(Side::left, "a");
            list->pop(Side::left);
          },
      .operation =
          [](const Store& s) { return unless_wrong_type([&] { s.keys().increment("k"); }); },
      .states = {"", "k=1"},
      .rival =
          [](Scene& s) { s.rival_won = unless_wrong_type([] { list->push(Side::left, "b"); }); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(s.state() == (s.rival_won ? "k=list(1)" : "k=1"), "the winner's key is lost");
          },
  });
  list.reset();
}

TEST(EveryPoint, SetOverAStream) {
  try_every_key_point({
      .set_up = make_mortal_stream,
      .operation =
          [](const Store& s) { return s.keys().set("k", "1", {.replace_any_type = true}); },
      .states = {"k=stream(1)!", "", "k=1"},
  });
}

TEST(EveryPoint, RemoveAStreamThatIsMadeAgain) {
  try_every_key_point({
      .set_up = make_mortal_stream,
      .operation = [](const Store& s) { return s.keys().remove("k"); },
      .states = {"k=stream(1)!", ""},
      .rival = [](Scene& s) { s.rival_won = !s.keys.exists("k"), make_stream(s); },
      .holds =
          [](Scene& s) {
            require(!s.rival_won || s.state() == "k=stream(1)", "the new one is lost");
          },
  });
}

TEST(EveryPoint, ClearKeys) {
  try_every_key_point({
      .has_bystanders = false,
      .set_up = [](Scene& s) { make_mortal_stream(s), s.keys.set("n", "1"); },
      .operation = [](const Store& s) { return s.keys().clear(), true; },
      .states = {"k=stream(1)! n=1", "n=1", ""},
  });
}

// Renaming.

bool renames_k_to_n(const Store& store) { return store.rename("k", "n"); }

TEST(EveryPoint, RenameAStringOverAString) {
  try_every_key_point({
      .set_up = [](Scene& s) { set_mortal_k(s), s.keys.set("n", "2"); },
      .operation = renames_k_to_n,
      .states = {"k=1! n=2", "n=1!"},
  });
}

TEST(EveryPoint, RenameAStringIfFreeAgainstSetIfAbsent) {
  try_every_key_point({
      .set_up = set_k,
      .operation =
          [](const Store& s) { return s.keys().rename_if_free("k", "n") == Renamed::done; },
      .states = {"k=1", "n=1"},
      .rival = [](Scene& s) { s.rival_won = s.keys.set("n", "2", {.only_if = SetIf::absent}); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(s.state() == (s.rival_won ? "k=1 n=2" : "n=1"), "it left: ", s.state());
          },
  });
}

TEST(EveryPoint, RenameAStreamOverAStringThatIsSet) {
  try_every_key_point({
      .set_up = [](Scene& s) { make_mortal_stream(s), s.keys.set("n", "2"); },
      .operation = renames_k_to_n,
      .states = {"k=stream(1)! n=2", "n=stream(1)!"},
      .rival = [](Scene& s) { unless_wrong_type([&] { s.keys.increment("n"); }); },
      .holds =
          [](Scene& s) {
            require(
                s.state() == "n=stream(1)!" || (!s.victim_won && s.state() == "k=stream(1)! n=3"),
                "it left: ", s.state());
          },
  });
}

TEST(EveryPoint, RenameAStreamOverAList) {
  try_every_key_point({
      .set_up = [](Scene& s) { make_mortal_stream(s), s.store.list("n").push(Side::left, "a"); },
      .operation = renames_k_to_n,
      .states = {"k=stream(1)! n=list(1)", "k=stream(1)!", "n=stream(1)!"},
  });
}

enum class RenameReached : bool { link, commit };

// Leaves the stream "k" as a process does that dies while it renames it to "n".
void abandon_rename(Scene& s, RenameReached reached) {
  make_stream(s);
  peers::Peer peer(s.store.path(), os::access_for({}));
  const auto log = catalog::open_log(peer, keys::key_logs(), "k");
  catalog::propose_name(*log, "n");
  catalog::link_proposed_name(*log);
  if (reached == RenameReached::commit)
    log->header().generation.store(format::generation_step, format::seq_cst);
}

// The helper finds a name that has come back to the same file, and must leave it alone.
TEST(EveryPoint, RenameAStreamThatIsRenamedBack) {
  try_every_key_point({
      .set_up = [](Scene& s) { abandon_rename(s, RenameReached::link); },
      .operation = [](const Store& s) { return s.keys().exists("n"); },
      .states = {"n=stream(1)"},
      .rival = [](Scene& s) { s.rival_won = s.store.rename("n", "k"), s.store.stream("n"); },
      .holds =
          [](Scene& s) {
            require(s.rival_won && s.state() == "k=stream(1) n=stream(0)", "it left: ", s.state());
          },
  });
}

// The victim has to map more of the file, and the name by which it came has gone.
TEST(EveryPoint, OpenTheOldNameOfAStreamThatGrows) {
  try_every_key_point({
      .set_up = [](Scene& s) { abandon_rename(s, RenameReached::commit); },
      .operation = [](const Store& s) { return s.keys().exists("k"); },
      .states = {"n=stream(1)"},
      .rival = [](Scene& s) { add_keyed(s.store.stream("n"), 0, 64 * kib); },
      .holds = [](Scene& s) { require(s.victim_won != true, "it found the old name"); },
  });
}

TEST(EveryPoint, RenameAStreamThatIsRemoved) {
  try_every_key_point({
      .set_up = make_stream,
      .operation = renames_k_to_n,
      .states = {"k=stream(1)", "n=stream(1)"},
      .rival = [](Scene& s) { s.rival_won = s.store.destroy_stream("k"); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "both won, or neither");
            require(s.state() == (s.rival_won ? "" : "n=stream(1)"), "it left: ", s.state());
          },
  });
}

TEST(EveryPoint, RemoveAStreamThatIsRenamed) {
  try_every_key_point({
      .set_up = make_stream,
      .operation = [](const Store& s) { return s.keys().remove("k"); },
      .states = {"k=stream(1)", ""},
      .rival = [](Scene& s) { s.rival_won = renames_k_to_n(s.store); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != true || !s.rival_won, "both won");
            require(s.state() == (s.rival_won ? "n=stream(1)" : ""), "it left: ", s.state());
          },
  });
}

TEST(EveryPoint, PushToAListThatIsRenamed) {
  static std::uint64_t taken = 0;
  try_every_key_point({
      .set_up = [](Scene& s) { s.store.list("k").push(Side::left, "a"); },
      .operation = [](const Store& s) { return s.list("k").push(Side::left, "b"), true; },
      .states = {"k=list(1)", "k=list(2)"},
      .rival = [](Scene& s) { renames_k_to_n(s.store), taken = s.store.list("n").length(); },
      .holds =
          [](Scene& s) {
            require(s.store.list("n").length() == taken, "a push has landed under the new name");
            require(!s.victim_won || s.store.list("k").length() + taken == 2, "a push is lost");
          },
  });
}

// Expiry.

TEST(EveryPoint, ExpireStream) {
  try_every_key_point({
      .set_up = make_stream,
      .operation = [](const Store& s) { return s.keys().expire("k", 1min); },
      .states = {"k=stream(1)", "k=stream(1)!"},
  });
}

// The rival finds a timer for a deadline that is not there yet.
TEST(EveryPoint, ExpireAStreamWhoseTimerIsReviewed) {
  try_every_key_point({
      .set_up = make_stream,
      .operation = [](const Store& s) { return s.keys().expire("k", 1min); },
      .states = {"k=stream(1)", "k=stream(1)!"},
      .rival = [](Scene& s) { s.keys.expire("k", 2min), s.keys.persist("k"); },
  });
}

void persist_against_the_deadline(const Step& set_up, const std::string& state) {
  try_every_key_point({
      .set_up = set_up,
      .operation = [](const Store& s) { return s.keys().persist("k"); },
      .states = {state + "!", state},
      .rival = [](Scene& s) { advance_wall_clock(2min), s.rival_won = !s.keys.exists("k"); },
      .holds =
          [](Scene& s) {
            require(s.victim_won != s.rival_won, "it both expired and persisted, or neither");
            require(s.keys.exists("k") != s.rival_won, "the key came back, or was lost");
          },
  });
}

TEST(EveryPoint, PersistString) { persist_against_the_deadline(set_mortal_k, "k=1"); }

TEST(EveryPoint, PersistStream) { persist_against_the_deadline(make_mortal_stream, "k=stream(1)"); }

TEST(EveryPoint, ReapWhileTheNamesAreReused) {
  try_every_key_point({
      .set_up = [](Scene& s) { make_mortal_stream(s), s.keys.set("n", "1", {.ttl = 1min}); },
      .time_passes = 2min,
      .operation = [](const Store& s) { return s.keys().exists("other"); },
      .states = {""},
      .rival = [](Scene& s) { make_stream(s), s.store.stream("n"); },
      .holds =
          [](Scene& s) { require(s.state() == "k=stream(1) n=stream(0)", "a new key is lost"); },
  });
}

}  // namespace
}  // namespace shmq::test
