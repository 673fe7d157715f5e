// Kills and pauses at every instruction of a rename, and of the calls that meet one.
#include "catalog/open.hpp"
#include "catalog/rename.hpp"
#include "faults/key_trials.hpp"
#include "keys/kinds.hpp"

namespace shmq::test::key_trials {
namespace {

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

}  // namespace
}  // namespace shmq::test::key_trials
