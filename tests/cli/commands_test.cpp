// What commands answer, and what a session keeps from one to the next. The expected replies are
// those of Redis 8.8, except where docs/commands.md says otherwise.
#include <array>
#include <fstream>
#include <set>
#include <stop_token>
#include <string>
#include <thread>

#include <gtest/gtest.h>
#include <shmq/shmq.hpp>

#include "commands/session.hpp"
#include "commands_fixture.hpp"

namespace shmq::cli_test {
namespace {

TEST_F(Commands, WalkThroughALogWithHistory) {
  const std::string adam = R"(["*-0",["name","Adam","age","18"]])";
  const std::string amy = R"(["99999999999999-0",["name","Amy","age","19"]])";
  const Step read{"XREAD COUNT 2 STREAMS people 0", R"([["people",[)" + adam + "," + amy + "]]]"};
  expect_apart({
      {"XADD people '*' name Adam age 18", R"("*-0")"},
      {"XADD people 99999999999999-0 name Amy age 19", R"("99999999999999-0")"},
      {"XADD people 5-0 name Eve", too_small},
      {"XLEN people", "2"},
      {"XRANGE people - +", "[" + adam + "," + amy + "]"},
      {"XRANGE people 99999999999999 + COUNT 1", "[" + amy + "]"},
      {"XREVRANGE people + -", "[" + amy + "," + adam + "]"},
      read,
      read,
      {"XREAD BLOCK 100 STREAMS people '$'", "null"},
      {"XREAD BLOCK 100 STREAMS people pets '$' '$'", "null"},
      {"EXISTS pets", "0"},
  });
  expect_woken({"XREAD BLOCK 0 STREAMS people '$'", R"([["people",[["99999999999999-1",*]]]])"},
               {{"XADD people '*' name Bo", R"("99999999999999-1")"}});
  expect_woken({"XREAD BLOCK 0 STREAMS people pets '$' '$'", from("pets", {1})},
               {{"EXISTS pets", "0"}, add("pets", 1)});
}

TEST_F(Commands, WalkThroughSharingWork) {
  expect_apart({{"XGROUP CREATE orders billing '$' MKSTREAM", ok}});
  expect_woken(
      {"XREADGROUP GROUP billing w1 COUNT 1 BLOCK 0 STREAMS orders '>'", from("orders", {1})},
      {add("orders", 1)});
  expect_apart({
      add("orders", 2),
      {"XREADGROUP GROUP billing w1 STREAMS orders 0", from("orders", {1})},
      {"XREADGROUP GROUP billing w2 NOACK STREAMS orders '>'", from("orders", {2})},
      {"XPENDING orders billing", R"([1,"1-0","1-0",[["w1","1"]]])"},
      {"XACK orders billing 1-0", "1"},
      {"XREADGROUP GROUP billing w1 STREAMS orders 0", from("orders", {})},
      {"XREADGROUP GROUP billing w1 BLOCK 20 STREAMS orders '>'", "null"},
      {"XGROUP CREATE orders audit 0", ok},
      {"XREADGROUP GROUP audit a STREAMS orders '>'", from("orders", {1, 2})},
      {"XGROUP CREATECONSUMER orders billing w1", "0"},
      {"XGROUP CREATECONSUMER orders billing w3", "1"},
      {"XGROUP DELCONSUMER orders audit a", "2"},
      {"XGROUP DESTROY orders billing", "1"},
      {"XGROUP DESTROY orders billing", "0"},
  });
}

TEST_F(Commands, NothingButASuccessfulWriteCreatesAKey) {
  expect({
      {"XADD s 0-0 f v", error("ERR The ID specified in XADD must be greater than 0-0")},
      {"XADD s * f v odd", error("ERR wrong number of arguments for 'xadd' command")},
      {"XADD s MAXLEN -1 * f v", error("ERR The MAXLEN argument must be >= 0.")},
      {"XADD s MAXLEN 01 * f v", error("ERR value is not an integer or out of range")},
      {"XADD s MAXLEN 1 LIMIT 1 * f v", error("ERR syntax error, LIMIT * special ~ option")},
      {"XADD s MAXLEN 1 MINID 1 * f v", error("ERR syntax error, MAXLEN and MINID *")},
      {"XADD s * f " + std::string(limits::entry_bytes - 1, 'x'), error("ERR *limit*")},
      {"XADD s NOMKSTREAM * f v", "null"},
      {"XGROUP CREATE s g $", error("ERR The XGROUP subcommand requires the key to exist.*")},
      {"XGROUP CREATE s g bad MKSTREAM", invalid_id},
      {"XGROUP CREATE s " + std::string(256, 'g') + " $ MKSTREAM", error("ERR *255 bytes*")},
      {"XLEN s", "0"},
      {"XRANGE s - + COUNT 0", "[]"},
      {"XTRIM s MAXLEN 0", "0"},
      {"XACK s g 1", "0"},
      {"XREAD STREAMS s +", "null"},
      {"XPENDING s g", error("NOGROUP No such key 's' or consumer group 'g'")},
      {"TYPE s", R"("none")"},
      {"DEL s", "0"},
  });
}

TEST_F(Commands, ReadsWithoutACountReturnEverything) {
  constexpr std::uint64_t total = 5000;
  const Stream stream = Store::open(sandbox.store(), {.sync = SyncPolicy::never()}).stream("s");
  stream.group("g");
  std::string forward;
  for (std::uint64_t ms = 1; ms <= total; ++ms) {
    stream.add({{"f", "v"}}, {.id = Id{ms, 0}});
    forward += (ms == 1 ? "" : ",") + entry(static_cast<int>(ms));
  }
  std::string backward = entry(total);
  for (int ms = total - 1; ms > 1000; --ms) backward += "," + entry(ms);
  const std::string read = R"([["s",[)" + forward + "]]]";
  expect({
      {"XRANGE s - +", "[" + forward + "]"},
      {"XREVRANGE s + - COUNT 4000", "[" + backward + "]"},
      {"XREAD STREAMS s 0", read},
      {"XREADGROUP GROUP g c STREAMS s >", read},
      {"XREADGROUP GROUP g c STREAMS s 0", read},
  });
}

TEST_F(Commands, Trimming) {
  for (int ms = 1; ms <= 9; ++ms) expect({add("s", ms)});
  expect({
      {"XTRIM s MAXLEN ~ 0 LIMIT 2", "2"},
      {"XTRIM s MINID ~ 9 LIMIT 1", "1"},
      {"XTRIM s MINID ~ 5 LIMIT 3", "1"},
      {"XTRIM s MAXLEN = 4", "1"},
      {"XADD s MAXLEN ~ 1 LIMIT 2 10 f v", R"("10-0")"},
      {"XADD s MINID 9 11 f v", R"("11-0")"},
      {"XRANGE s - +", entries({9, 10, 11})},
      {"XADD s MAXLEN 0 12 f v", R"("12-0")"},
      {"XLEN s", "0"},
      {"XADD s 12 f v", too_small},
      {"XTRIM s LIMIT 0", error("ERR syntax error, XTRIM must be called with a trimming strategy")},
      {"TYPE s", R"("stream")"},
      {"EXISTS s s t", "2"},
      {"DEL s s t", "1"},
      add("s", 1),
  });
}

TEST_F(Commands, ATokenAddsOnceEvenFromAnotherProcess) {
  const std::string first = session.ask("XADD s IDMP p m * f v");
  expect_apart({{"XADD s IDMP p m MAXLEN '~' 0 LIMIT 5 '*' f other", first}});
  const std::string second = session.ask("XADD s IDMPAUTO p * a 1 b 2");
  expect({
      {"XADD s IDMPAUTO p MAXLEN 0 * b 2 a 1", second},
      {"XLEN s", "2"},
      {"XADD s IDMP p m 5 f v", error("ERR syntax error, IDMP/IDMPAUTO can be used only with *")},
      {"XINFO STREAM s",
       R"(*"pids-tracked":1,"iids-tracked":2,"iids-added":2,"iids-duplicates":2*)"},
      {"XCFGSET s IDMP-MAXSIZE 0", error("ERR IDMP-MAXSIZE must be between 1 and 10000 entries")},
      {"XCFGSET s IDMP-DURATION 7", ok},
      {"XINFO STREAM s", R"(*"idmp-duration":7,"idmp-maxsize":100,"pids-tracked":0,*)"},
  });
  EXPECT_NE(session.ask("XADD s IDMP p m * f v"), first);
}

TEST_F(Commands, SettingTheLastId) {
  expect({
      {"XSETID s 1", error("ERR no such key")},
      add("s", 5),
      add("s", 6),
      {"XSETID s 4", error("ERR The ID specified in XSETID is smaller than the target *")},
      {"XSETID s 9 ENTRIESADDED 1", error("ERR The entries_added specified in XSETID *")},
      {"XDEL s 6", "1"},
      {"XSETID s 9 ENTRIESADDED 40 MAXDELETEDID 2", ok},
      {"XINFO STREAM s", R"(*-id":"9-0","max-deleted-entry-id":"2-0","entries-added":40,*)"},
      {"XADD s 8 f v", too_small},
      // From here on Redis differs.
      {"XSETID s 5", error("ERR The ID specified in XSETID is smaller than the target *")},
      {"XGROUP CREATE s g 0", ok},
      {"XREADGROUP GROUP g c STREAMS s >", from("s", {5})},
      {"XTRIM s MAXLEN 0", "1"},
      {"XSETID s 2", ok},
      {"XPENDING s g", "[0,null,null,null]"},
      add("s", 3),
      {"XREADGROUP GROUP g c STREAMS s >", from("s", {3})},
  });
}

TEST_F(Commands, InfoIsAnObjectInJsonAndAListInText) {
  expect({
      add("s", 1),
      {"XGROUP CREATE s g 0", ok},
      {"XREADGROUP GROUP g c STREAMS s >", from("s", {1})},
      {"XINFO CONSUMERS s g", R"([{"name":"c","pending":1,"idle":*,"inactive":*}])"},
      {"XINFO STREAM s FULL",
       R"({"length":1,*,"entries":)" + entries({1}) +
           R"(,"groups":[{"name":"g","last-delivered-id":"1-0","entries-read":1,"lag":0,)"
           R"("pel-count":1,"nacked-count":0,"pending":[["1-0","c",*,1]],"consumers":[{"name":"c",)"
           R"("seen-time":*,"active-time":*,"pel-count":1,"pending":[["1-0",*,1]]}]}]})"},
  });
  EXPECT_TRUE(run(sandbox, "shmq XINFO GROUPS s").out.starts_with("1)  1) \"name\"\n    2) \"g\""));
}

TEST_F(Commands, WhatIsMissingIsRefusedByName) {
  expect({
      {"XGROUP CREATE s g 0 MKSTREAM", ok},
      {"nope a b", error("ERR unknown command 'nope', with args beginning with: 'a' 'b' ")},
      {"XGROUP nope", error("ERR unknown subcommand 'nope'. Try XGROUP HELP.")},
      {"XGROUP DESTROY s", error("ERR wrong number of arguments for 'xgroup|destroy' command")},
      {"XGROUP setid s g 0 x", error("ERR unknown subcommand or * for 'setid'. Try XGROUP HELP.")},
      {"XGROUP HELP", R"(["XGROUP CREATE key *"])"},
      {"XINFO HELP", R"(["XINFO STREAM key *"])"},
      {"lset l 0 x", error("ERR LSET is not supported by shmq")},
  });
}

TEST_F(Commands, ASessionFollowsWhatOthersDeleteAndRecreate) {
  const Step read{"XREADGROUP GROUP g c STREAMS s >", from("s", {1})};
  const Step create{"XGROUP CREATE s g 0", ok};
  expect({add("s", 1), create, read});
  expect_apart({{"XGROUP DESTROY s g", "1"}, create});
  expect({read});
  expect_apart({{"XGROUP DELCONSUMER s g c", "1"}, {"XGROUP SETID s g 0", ok}});
  expect({read});
  expect_apart({{"XGROUP DELCONSUMER s g c", "1"}});
  expect({{"XCLAIM s g c 0 9", "[]"}, {"XGROUP CREATECONSUMER s g c", "0"}});
  expect_apart({{"DEL s", "1"}, add("s", 1), create});
  expect({read});
  expect_apart({{"DEL s", "1"}});
  expect({{"EXISTS s", "0"}, {read.command, error("NOGROUP *")}, add("s", 1)});
}

TEST_F(Commands, ASessionFollowsAStoreThatIsRemovedAndMadeAgain) {
  expect({add("s", 1), {"XLEN s", "1"}});
  std::filesystem::remove_all(sandbox.store());
  expect_apart({add("t", 2)});
  expect({{"XREAD BLOCK 30000 STREAMS s t 1 0", from("t", {2})}});
}

TEST_F(Commands, ASessionKeepsOnlySomeStreamsMapped) {
  for (int i = 0; i < 400; ++i) {
    const std::string key = "s" + std::to_string(i);
    expect({add(key, 1),
            {"XGROUP CREATE " + key + " g 0", ok},
            {"XREADGROUP GROUP g c STREAMS " + key + " >", from(key, {1})}});
  }
  expect({{"XACK s0 g 1", "1"}});

  std::set<std::string> files;
  std::ifstream maps("/proc/" + std::to_string(session.pid()) + "/maps");
  for (std::string line; std::getline(maps, line);) {
    const std::size_t path = line.find(sandbox.store());
    if (path != std::string::npos) files.insert(line.substr(path));
  }
  EXPECT_FALSE(files.empty());
  EXPECT_LT(files.size(), 300U);
}

TEST_F(Commands, AStopTokenEndsABlockedCommand) {
  expect({{"XGROUP CREATE s g 0 MKSTREAM", ok}});
  commands::Session direct(sandbox.store(), {});
  const std::array<std::vector<std::string_view>, 3> blocking{{
      {"XREAD", "BLOCK", "0", "STREAMS", "s", "$"},
      {"XREAD", "BLOCK", "0", "STREAMS", "missing", "$"},
      {"XREADGROUP", "GROUP", "g", "c", "BLOCK", "0", "STREAMS", "s", ">"},
  }};
  for (const std::vector<std::string_view>& words : blocking) {
    commands::Reply reply;
    {
      const std::jthread caller(
          [&](const std::stop_token& stop) { reply = direct.execute(words, stop); });
      expect({{"XREAD BLOCK 20 STREAMS s $", "null"}});  // Lets it get as far as sleeping.
    }
    EXPECT_TRUE(std::holds_alternative<commands::NullArray>(reply));
  }
}

}  // namespace
}  // namespace shmq::cli_test
