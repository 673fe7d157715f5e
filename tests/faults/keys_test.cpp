// Kills and pauses at every instruction of calls on strings, the namespace and deadlines.
#include "faults/key_trials.hpp"

namespace shmq::test::key_trials {
namespace {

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

// "k" is gone only once "n" has changed. The other names put more points between the lookups and
// the reading of the clock.
TEST(EveryPoint, GetSeveralStringsOfWhichOneExpires) {
  try_every_key_point({
      .set_up = [](Scene& s) { set_mortal_k(s), s.keys.set("n", "1"); },
      .operation =
          [](const Store& s) {
            std::vector<std::string_view> names{"k", "n"};
            for (const char& letter : std::string_view("ABCDEFGH")) names.emplace_back(&letter, 1);
            const auto values = s.keys().get_all(names);
            return values[0] || values[1] != "1";
          },
      .states = {"k=1! n=1"},
      .rival = [](Scene& s) { s.keys.set("n", "2"), advance_wall_clock(2min); },
      .holds = [](Scene& s) { require(s.victim_won != false, "it saw what never held"); },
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
}  // namespace shmq::test::key_trials
