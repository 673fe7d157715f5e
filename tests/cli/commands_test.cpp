// What each command answers. The expected replies are those of Redis 8.8, except where shmq trims
// exactly or says that it lacks something.
#include <fnmatch.h>

#include <array>
#include <fstream>
#include <initializer_list>
#include <set>
#include <stop_token>
#include <string>
#include <thread>

#include <gtest/gtest.h>
#include <shmq/shmq.hpp>

#include "child.hpp"
#include "commands/session.hpp"

namespace shmq::cli_test {
namespace {

struct Step {
  std::string command;
  std::string reply;  ///< As JSON, where `*` stands for any text.
};

class Commands : public testing::Test {
 protected:
  static void expect_reply(const Step& step, const std::string& reply) {
    std::string pattern;
    for (const char byte : step.reply) {
      if (byte == '[' || byte == '\\') pattern += '\\';
      pattern += byte;
    }
    EXPECT_EQ(fnmatch(pattern.c_str(), reply.c_str(), 0), 0)
        << step.command << "\n  gave " << reply << "\n  not  " << step.reply;
  }

  /// Runs the steps in one long-lived process.
  void expect(std::initializer_list<Step> steps) {
    for (const Step& step : steps) expect_reply(step, session.ask(step.command));
  }

  /// Runs each step in a process of its own, through the shell.
  void expect_apart(std::initializer_list<Step> steps) const {
    for (const Step& step : steps) {
      Child child(sandbox, "shmq --json " + step.command);
      expect_end(child, step);
    }
  }

  /// Lets `blocked` fall asleep, runs `steps` elsewhere, and checks what it wakes up with.
  void expect_woken(const Step& blocked, std::initializer_list<Step> steps) const {
    Child child(sandbox, "shmq --json " + blocked.command);
    child.await_sleep();
    expect_apart(steps);
    expect_end(child, blocked);
  }

  static void expect_end(Child& child, const Step& step) {
    const Outcome outcome = child.finish();
    const bool fails = step.reply.starts_with(R"({"error")");
    EXPECT_EQ(outcome.status, fails ? 1 : 0) << step.command;
    expect_reply({step.command, step.reply + "\n"}, fails ? outcome.err : outcome.out);
  }

  Sandbox sandbox;
  Child session{sandbox, "shmq --json"};
};

std::string error(const std::string& text) { return R"({"error":")" + text + R"("})"; }

/// An entry as the tests below add them: `XADD key <ms> f v`.
std::string entry(int ms) { return R"([")" + std::to_string(ms) + R"(-0",["f","v"]])"; }

std::string entries(std::initializer_list<int> all) {
  std::string text;
  for (const int ms : all) text += (text.empty() ? "" : ",") + entry(ms);
  return "[" + text + "]";
}

/// What XREAD and XREADGROUP answer for one stream.
std::string from(const std::string& key, std::initializer_list<int> all) {
  return R"([[")" + key + R"(",)" + entries(all) + "]]";
}

Step add(const std::string& key, int ms) {
  return {"XADD " + key + " " + std::to_string(ms) + " f v", '"' + std::to_string(ms) + R"(-0")"};
}

constexpr const char* ok = R"("OK")";
constexpr const char* too_small = R"({"error":"ERR The ID specified in XADD is equal or smaller*)";
constexpr const char* invalid_id =
    R"({"error":"ERR Invalid stream ID specified as stream command argument"})";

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

TEST_F(Commands, AddChoosesIds) {
  expect({
      {"XADD s 0-* f v", R"("0-1")"},
      {"xadd s 5 b 1 a 2 b 3", R"("5-0")"},
      {"XRANGE s 5 5", R"([["5-0",["b","1","a","2","b","3"]]])"},
      {"XADD s 5-* f v", R"("5-1")"},
      {"XADD s 4-* f v", too_small},
      {"XADD s 6-1-* f v", invalid_id},
      {"XADD s 99999999999999-18446744073709551615 f v", R"("99999999999999-1844*")"},
      {"XADD s 99999999999999-* f v", too_small},
      {"XADD s * f v", R"("100000000000000-0")"},
      {"XADD s 18446744073709551615-18446744073709551615 f v", R"("1844*-1844*")"},
      {"XADD s * f v", error("ERR The stream has exhausted the last possible ID*")},
      {"XREVRANGE s + - COUNT 1", R"([["1844*",["f","v"]]])"},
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

TEST_F(Commands, RangesAndReads) {
  expect({
      add("s", 1),
      add("s", 2),
      add("s", 3),
      add("t", 7),
      {"XRANGE s (1 (3-0", entries({2})},
      {"XRANGE s - (2", entries({1, 2})},
      {"XREVRANGE s 3 2 COUNT 5", entries({3, 2})},
      {"XRANGE s + -", "[]"},
      {"XRANGE s - + COUNT 0", "null"},
      {"XRANGE s (- +", invalid_id},
      {"XRANGE s - (0-0", error("ERR invalid end ID for the interval")},
      {"XRANGE s - + COUNT", error("ERR syntax error")},
      {"XREAD COUNT 0 STREAMS s 1", from("s", {2, 3})},
      {"XREAD STREAMS s t + 7", from("s", {3})},
      {"XREAD COUNT 1 STREAMS s t 0 0",
       R"([["s",[)" + entry(1) + R"(]],["t",[)" + entry(7) + "]]]"},
      {"XREAD STREAMS s t 0", error("ERR Unbalanced 'xread' list of streams*")},
      {"XREAD BLOCK -1 STREAMS s 0", error("ERR timeout is negative")},
      {"XREAD STREAMS s >", error("ERR The > ID can be specified only*")},
      {"XREAD NOACK STREAMS s 0", error("ERR The NOACK option is only supported by XREADGROUP*")},
  });
}

TEST_F(Commands, ReadsWithoutACountReturnEverything) {
  constexpr std::uint64_t total = 5000;
  const Stream stream = Store::open(sandbox.store()).stream("s");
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

TEST_F(Commands, PendingEntries) {
  expect({
      add("s", 1),
      add("s", 2),
      add("s", 3),
      {"XGROUP CREATE s g 0", ok},
      {"XGROUP CREATE s g 0", error("BUSYGROUP Consumer Group name already exists")},
      {"XREADGROUP GROUP g a STREAMS s t > >", error("NOGROUP No such key 't' or consumer *")},
      {"XPENDING s g", "[0,null,null,null]"},
      {"XREADGROUP GROUP g a STREAMS s >", from("s", {1, 2, 3})},
      {"XREADGROUP GROUP g a COUNT 1 BLOCK 0 STREAMS s 1", from("s", {2})},
      {"XCLAIM s g b 3600000 3", "[]"},
      {"XCLAIM s g b 0 3 4", entries({3})},
      {"XPENDING s g", R"([3,"1-0","3-0",[["a","2"],["b","1"]]])"},
      {"XPENDING s g (1 + 9", R"([["2-0","a",*,2],["3-0","b",*,2]])"},
      {"XPENDING s g IDLE 0 - + 9 b", R"([["3-0","b",*,2]])"},
      {"XPENDING s g IDLE 3600000 - + 9", "[]"},
      {"XPENDING s g - + 0", "[]"},
      {"XACK s g 2 bad", invalid_id},
      {"XACK s g 2 2", "1"},
      {"XTRIM s MINID 2", "1"},
      {"XREADGROUP GROUP g a STREAMS s 0", R"([["s",[["1-0",null]]]])"},
      {"XCLAIM s g b 0 1", "[]"},
      {"XGROUP SETID s g 2", ok},
      {"XREADGROUP GROUP g a STREAMS s >", from("s", {3})},
      {"XPENDING s g - + 9", R"([["3-0","a",*,1]])"},
      {"XGROUP SETID s h $", error("NOGROUP No such consumer group 'h' for key name 's'")},
  });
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
      {"spublish c m", error("ERR SPUBLISH is not supported by shmq")},
  });
}

TEST_F(Commands, BlockedReadOutlastsDeletionAndKeepsItsId) {
  expect_apart({add("s", 5)});
  expect_woken({"XREAD BLOCK 0 STREAMS s '$'", from("s", {6})},
               {{"DEL s", "1"}, {"EXISTS s", "0"}, add("s", 1), add("s", 6)});
}

TEST_F(Commands, BlockedGroupReadWatchesEveryStreamAndFailsWithItsGroup) {
  expect_apart({{"XGROUP CREATE s g 0 MKSTREAM", ok}, {"XGROUP CREATE t g 0 MKSTREAM", ok}});
  const std::string both = "XREADGROUP GROUP g c BLOCK 0 STREAMS s t '>' '>'";
  expect_woken({both, from("t", {1})}, {add("t", 1)});
  expect_woken({both, error("NOGROUP No such key 't' *")}, {{"XGROUP DESTROY t g", "1"}});
  expect_woken({"XREADGROUP GROUP g c BLOCK 0 STREAMS s '>'", error("NOGROUP No such key 's' *")},
               {{"DEL s", "1"}});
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
