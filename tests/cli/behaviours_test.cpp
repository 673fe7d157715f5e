// The corners of Redis 8.8's streams that are easy to get wrong, checked without a Redis. A comment
// marks each place where shmq differs on purpose.
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <string>

#include <shmq/shmq.hpp>

#include "commands_fixture.hpp"
#include "support/asleep.hpp"

namespace shmq::cli_test {
namespace {

class Behaviour : public Commands {
 protected:
  /// Stream `s` with the entries 1 to `length`, of which group `g` has given consumer `a` the first
  /// `delivered`.
  void prepare(int length, int delivered) {
    expect({{"XGROUP CREATE s g 0 MKSTREAM", ok}});
    for (int ms = 1; ms <= length; ++ms) {
      expect({add("s", ms)});
      if (ms <= delivered) expect({{"XREADGROUP GROUP g a STREAMS s >", from("s", {ms})}});
    }
  }

  /// Checks the owner and the count of one pending entry.
  static Step held(int ms, const std::string& consumer, const std::string& deliveries) {
    const std::string id = std::to_string(ms) + "-0";
    return {"XPENDING s g " + id + " " + id + " 1",
            R"([[")" + id + R"(",")" + consumer + R"(",*,)" + deliveries + "]]"};
  }

  const std::string waiting = "XREADGROUP GROUP g c BLOCK 0 STREAMS s '>'";
  const Step nothing_pending{"XPENDING s g", "[0,null,null,null]"};
  const Step nothing_old{"XPENDING s g IDLE 3600000 - + 9", "[]"};
};

TEST_F(Behaviour, AddChoosesIds) {
  expect({
      {"XADD s 0-0 f v", error("ERR The ID specified in XADD must be greater than 0-0")},
      {"EXISTS s", "0"},
      {"XRANGE s - + COUNT 0", "[]"},
      {"XADD s 0-* f v", R"("0-1")"},
      {"xadd s 5 b 1 a 2 b 3", R"("5-0")"},
      {"XRANGE s 5 5", R"([["5-0",["b","1","a","2","b","3"]]])"},
      {"XADD s 5-* f v", R"("5-1")"},
      {"XADD s 4-* f v", too_small},
      {"XADD s 6-* f v", R"("6-0")"},
      {"XADD s 99999999999999-7 f v", R"("99999999999999-7")"},
      {"XADD s * f v", R"("99999999999999-8")"},
      {"XADD s 6-1-* f v", invalid_id},
      {"XADD s 99999999999999-18446744073709551615 f v", R"("99999999999999-1844*")"},
      {"XADD s 99999999999999-* f v", too_small},
      {"XADD s * f v", R"("100000000000000-0")"},
      {"XADD s 18446744073709551615-18446744073709551615 f v", R"("1844*-1844*")"},
      {"XADD s * f v", error("ERR The stream has exhausted the last possible ID*")},
      {"XREVRANGE s + - COUNT 1", R"([["1844*",["f","v"]]])"},
  });
}

TEST_F(Behaviour, RangesAndReads) {
  expect({
      add("s", 1),
      add("s", 2),
      add("s", 3),
      add("t", 7),
      {"XRANGE s (1 (3-0", entries({2})},
      {"XRANGE s - (2", entries({1, 2})},
      {"XREVRANGE s 3 2 COUNT 5", entries({3, 2})},
      {"XRANGE s + -", "[]"},
      {"XADD u 1-1 f v", R"("1-1")"},
      {"XRANGE u (1 1", R"([["1-1",["f","v"]]])"},
      {"XREAD STREAMS s t 3 7", "null"},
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

TEST_F(Behaviour, AnEmptiedStreamRemembersItsLastIdAndOnlyDeletionIsRecorded) {
  prepare(4, 0);
  expect({
      {"XDEL s 4 4 9", "1"},
      {"XREAD STREAMS s +", from("s", {3})},
      {"XTRIM s MINID 2", "1"},
      {"XRANGE s - +", entries({2, 3})},
      {"XTRIM s MAXLEN 1 LIMIT 1", error("ERR syntax error, LIMIT cannot be used without *")},
      {"XTRIM s MAXLEN ~ 1", "1"},  // Redis would keep the whole node.
      add("s", 5),
      {"XTRIM s MAXLEN 0", "2"},
      {"XINFO STREAM s", R"({"length":0,*-id":"5-0","max-deleted-entry-id":"4-0",*)"},
      {"XADD s 5 f v", too_small},
      {"DEL s", "1"},
      add("s", 1),
  });
}

TEST_F(Behaviour, BlockedReadOutlastsDeletionAndKeepsItsId) {
  expect_apart({add("s", 5)});
  expect_woken({"XREAD BLOCK 0 STREAMS s '$'", from("s", {6})},
               {{"DEL s", "1"}, {"EXISTS s", "0"}, add("s", 1), add("s", 6)});
}

TEST_F(Behaviour, BlockedGroupReadWatchesEveryStreamAndFailsWithItsGroup) {
  expect_apart({{"XGROUP CREATE s g 0 MKSTREAM", ok}, {"XGROUP CREATE t g 0 MKSTREAM", ok}});
  const std::string both = "XREADGROUP GROUP g c BLOCK 0 STREAMS s t '>' '>'";
  expect_woken({both, from("t", {1})}, {add("t", 1)});
  expect_woken({both, error("NOGROUP No such key 't' *")}, {{"XGROUP DESTROY t g", "1"}});
  expect_woken({"XREADGROUP GROUP g c BLOCK 0 STREAMS s '>'", error("NOGROUP No such key 's' *")},
               {{"DEL s", "1"}});
}

TEST_F(Behaviour, BlockedGroupReadFailsWhenItsKeyExpiresOrIsFlushed) {
  const Keys keys = Store::open(sandbox.store()).keys();
  for (const bool expires : {true, false}) {
    prepare(0, 0);
    Child child(sandbox, "shmq --json " + waiting);
    child.await_sleep();
    if (expires) {
      EXPECT_TRUE(keys.expire("s", std::chrono::milliseconds(20)));
    } else {
      keys.clear();
    }
    expect_end(child, {waiting, error("NOGROUP No such key 's' *")});
  }
}

TEST_F(Behaviour, BlockedGroupReadOutlastsItsConsumerAndAMove) {
  prepare(1, 1);
  expect_woken({waiting, from("s", {2})},
               {{"XGROUP DELCONSUMER s g c", "0"}, {"XGROUP SETID s g '$'", ok}, add("s", 2)});
  // Redis would leave it waiting for the next add.
  expect_woken({waiting, from("s", {2})}, {{"XGROUP SETID s g 1", ok}});
}

TEST_F(Behaviour, AnEntryReachesEveryBlockedReaderAndOneConsumer) {
  prepare(0, 0);
  const Step read{"XREAD COUNT 1 BLOCK 0 STREAMS s '$'", from("s", {1})};
  const std::string consume = " COUNT 1 BLOCK 0 STREAMS s '>'";
  Child reader(sandbox, "shmq --json " + read.command);
  Child other_reader(sandbox, "shmq --json " + read.command);
  Child one(sandbox, "shmq --json XREADGROUP GROUP g one" + consume);
  Child two(sandbox, "shmq --json XREADGROUP GROUP g two" + consume);
  for (const Child* child : {&reader, &other_reader, &one, &two}) child->await_sleep();
  expect({add("s", 1)});
  expect_end(reader, read);
  expect_end(other_reader, read);
  expect({add("s", 2)});
  const auto [first, second] = std::minmax({one.finish().out, two.finish().out});
  EXPECT_EQ(first + second, from("s", {1}) + '\n' + from("s", {2}) + '\n');
}

// Sleepers also look for work by themselves now and then, so the other can win a round.
TEST_F(Behaviour, TheConsumerThatHasSleptLongestComesFirst) {
  constexpr int rounds = 9;
  prepare(0, 0);
  int in_order = 0;
  for (int round = 1; round <= rounds; ++round) {
    Child first(sandbox, "shmq --json " + waiting);
    first.await_sleep();
    Child second(sandbox, "shmq --json XREADGROUP GROUP g second BLOCK 0 STREAMS s '>'");
    second.await_sleep();
    expect({add("s", round)});
    while (first.state() != 'Z' && second.state() != 'Z') usleep(1000);
    in_order += first.state() == 'Z' ? 1 : 0;
  }
  EXPECT_GT(in_order, rounds / 2);
}

// The waiter is paused, since one that looked between the add and its trim would get the entry.
TEST_F(Behaviour, AnEntryTrimmedAtOnceEndsNoWait) {
  prepare(0, 0);
  int ms = 0;
  for (const std::string& command : {waiting, std::string("XREAD BLOCK 0 STREAMS s '$'")}) {
    Child child(sandbox, "shmq --json " + command);
    child.await_sleep();
    test::pause_asleep(child.pid());
    expect({{"XADD s MAXLEN 0 " + std::to_string(++ms) + " f v", R"("*-0")"}});
    kill(child.pid(), SIGCONT);
    child.await_sleep();
    expect({add("s", ++ms)});
    expect_end(child, {command, from("s", {ms})});
  }
}

TEST_F(Behaviour, BlockedClaimEndsWithANewAnIdleOrAReleasedEntry) {
  prepare(0, 0);
  const auto claim = [](const std::string& min_idle, const std::string& past) {
    return Step{"XREADGROUP GROUP g b CLAIM " + min_idle + " BLOCK 0 STREAMS s '>'",
                R"([["s",[["1-0",["f","v"],)" + past + "]]]]"};
  };
  expect_woken(claim("3600000", "0,0"), {add("s", 1)});
  expect_woken(claim("3600000", "*,1"), {{"XNACK s g FAIL IDS 1 1", "1"}});
  expect_woken(claim("3600000", "36?????,2"),
               {{"XCLAIM s g a 0 1 IDLE 3599900 JUSTID", R"(["1-0"])"}});
  expect_apart({claim("50", "*,3")});
  expect({held(1, "b", "4"), {"XREADGROUP GROUP g b CLAIM 3600000 BLOCK 30 STREAMS s >", "null"}});
}

TEST_F(Behaviour, PendingEntries) {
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
      {"XACK s h 2", "0"},
      {"XACK t g 2", "0"},
      {"XACK s g 2 bad", invalid_id},
      {"XACK s g 2 2", "1"},
      {"XLEN s", "3"},
      {"XTRIM s MINID 2", "1"},
      {"XREADGROUP GROUP g a STREAMS s 0", R"([["s",[["1-0",null]]]])"},
      {"XCLAIM s g b 0 1", "[]"},
      {"XGROUP SETID s g 2", ok},
      {"XREADGROUP GROUP g a STREAMS s >", from("s", {3})},
      {"XPENDING s g - + 9", R"([["3-0","a",*,1]])"},
      {"XGROUP SETID s h $", error("NOGROUP No such consumer group 'h' for key name 's'")},
  });
}

TEST_F(Behaviour, HistoryCountsAsADeliveryUnlessTheEntryIsGone) {
  prepare(2, 2);
  expect({
      {"XCLAIM s g a 0 1 IDLE 3600000 JUSTID", R"(["1-0"])"},
      {"XDEL s 2", "1"},
      {"XREADGROUP GROUP g a STREAMS s 0", R"([["s",[)" + entry(1) + R"(,["2-0",null]]]])"},
      held(1, "a", "2"),
      held(2, "a", "1"),
      nothing_old,
      {"XREADGROUP GROUP g b BLOCK 0 STREAMS s 0", from("s", {})},
  });
}

TEST_F(Behaviour, NoAckLeavesNothingPendingAndAnEmptyReadMakesItsConsumer) {
  prepare(1, 0);
  expect({
      {"XREADGROUP GROUP g a NOACK STREAMS s >", from("s", {1})},
      nothing_pending,
      {"XREADGROUP GROUP g b STREAMS s >", "null"},
      {"XGROUP CREATECONSUMER s g b", "0"},
  });
}

TEST_F(Behaviour, MovingBackKeepsPendingEntriesAndDeletingAConsumerDoesNot) {
  prepare(2, 2);
  expect({
      {"XCLAIM s g a 0 1", entries({1})},
      {"XGROUP SETID s g 0", ok},
      held(1, "a", "2"),
      {"XREADGROUP GROUP g b STREAMS s >", from("s", {1, 2})},
      held(1, "b", "1"),
      {"XGROUP DELCONSUMER s g b", "2"},
      nothing_pending,
      {"XREADGROUP GROUP g a CLAIM 0 STREAMS s >", "null"},
  });
}

TEST_F(Behaviour, ClaimOptions) {
  prepare(4, 1);
  expect({
      {"XCLAIM s g b 0 1 TIME 1000 JUSTID", R"(["1-0"])"},
      held(1, "b", "1"),
      {"XCLAIM s g c 3600000 1", entries({1})},
      held(1, "c", "2"),
      nothing_old,
      {"XCLAIM s g c 0 1 RETRYCOUNT 7 LASTID 3", entries({1})},
      held(1, "c", "7"),
      {"XCLAIM s g c 3600000 2 9 FORCE LASTID 1", entries({2})},
      held(2, "c", "2"),
      {"XCLAIM s g c 3600000 3 FORCE JUSTID", R"(["3-0"])"},
      held(3, "c", "1"),
      {"XREADGROUP GROUP g c STREAMS s >", from("s", {4})},
  });
}

TEST_F(Behaviour, ClaimsDropEntriesThatAreGoneAndAutoClaimBoundsItsScan) {
  prepare(15, 15);
  expect({
      {"XDEL s 1 2 3", "3"},
      {"XCLAIM s g b 3600000 1", "[]"},
      {"XAUTOCLAIM s g b 3600000 - COUNT 1", R"(["3-0",[],["2-0"]])"},
      {"XAUTOCLAIM s g b 0 - COUNT 2", R"(["5-0",)" + entries({4}) + R"(,["3-0"]])"},
      {"XAUTOCLAIM s g b 3600000 - COUNT 1", R"(["14-0",[],[]])"},
      {"XAUTOCLAIM s g b 0 (14 JUSTID", R"(["0-0",["15-0"],[]])"},
      held(15, "b", "1"),
      {"XPENDING s g", R"([12,"4-0","15-0",[["a","10"],["b","2"]]])"},
  });
}

// Redis answers null in the first, second and last of these.
TEST_F(Behaviour, LagIsAlwaysExact) {
  const auto lag = [](const std::string& figure) {
    return Step{"XINFO GROUPS s", R"([{"name":"g",*"lag":)" + figure + "}]"};
  };
  prepare(5, 1);
  expect({
      {"XDEL s 3", "1"},
      lag("3"),
      {"XGROUP DESTROY s g", "1"},
      {"XGROUP CREATE s g 2", ok},
      lag("2"),
      {"XTRIM s MAXLEN 1", "3"},
      lag("1"),
      {"XREADGROUP GROUP g a STREAMS s >", from("s", {5})},
      lag("0"),
      {"XGROUP SETID s g 7", ok},
      add("s", 6),
      add("s", 8),
      lag("1"),
  });
}

TEST_F(Behaviour, DeletionsAnswerForEachId) {
  prepare(5, 4);
  expect({
      {"XDELEX t IDS 2 1 2", "[-1,-1]"},
      {"XDELEX s ACKED IDS 2 1 5", "[2,2]"},
      {"XDELEX s IDS 2 1 1", "[1,-1]"},
      held(1, "a", "1"),
      {"XDELEX s DELREF IDS 1 2", "[1]"},
      {"XACKDEL s g ACKED IDS 3 2 3 5", "[-1,1,-1]"},
      {"XGROUP CREATE s h 0", ok},
      {"XACKDEL s g ACKED IDS 2 1 4", "[2,2]"},
      nothing_pending,
      {"XTRIM s MAXLEN 0 ACKED", "0"},
      {"XRANGE s - +", entries({4, 5})},
  });
}

TEST_F(Behaviour, ReleasedEntriesStayPendingWithNoOwner) {
  prepare(3, 3);
  expect({
      {"XNACK s g SILENT IDS 2 1 9", "1"},
      {"XNACK s g FAIL IDS 1 2", "1"},
      {"XNACK s g FATAL IDS 1 3", "1"},
      {"XPENDING s g - + 9",
       R"([["1-0","",-1,0],["2-0","",-1,1],["3-0","",-1,9223372036854775807]])"},
      {"XREADGROUP GROUP g b STREAMS s >", "null"},
      {"XREADGROUP GROUP g b CLAIM 3600000 STREAMS s >", R"([["s",[["1-0",*"2-0",*"3-0",*]]]])"},
      held(1, "b", "1"),
      held(3, "b", "9223372036854775807"),
  });
}

TEST_F(Behaviour, ASubscriberAloneMakesKeyEventsCome) {
  expect_apart({{"CONFIG SET notify-keyspace-events KEA", ok},
                {"CONFIG GET 'notify*'", R"({"notify-keyspace-events":"AKE"})"}});
  Child subscriber(sandbox,
                   "shmq --json PSUBSCRIBE '__keyevent@*__:expired' '__keyevent@*__:del' "
                   "'__keyspace@0__:order:*'");
  for (int pattern = 0; pattern < 3; ++pattern) subscriber.ask("");
  const auto expect_event = [&](const std::string& channel, const std::string& payload) {
    const std::string line = subscriber.ask("");
    EXPECT_TRUE(line.ends_with(channel + R"(",")" + payload + R"("])")) << line;
  };

  expect_apart({{"SET order:1234 a", ok}, {"DEL order:1234", "1"}});
  expect_event("__keyspace@0__:order:1234", "set");
  expect_event("__keyspace@0__:order:1234", "del");
  expect_event("__keyevent@0__:del", "order:1234");
  const auto before = std::chrono::system_clock::now();
  expect_apart({{"SET name x", ok}, {"EXPIRE name 1", "1"}});
  expect_event("__keyevent@0__:expired", "name");
  EXPECT_GE(std::chrono::system_clock::now() - before, std::chrono::seconds(1));
  expect_apart({{"TTL name", "-2"}});
}

TEST_F(Behaviour, ExpiryAndFlushingFailABlockedGroupRead) {
  for (const Step& ending : {Step{"PEXPIRE s 20", "1"}, Step{"FLUSHALL", ok}}) {
    expect({{"XGROUP CREATE s g $ MKSTREAM", ok}});
    expect_woken({"XREADGROUP GROUP g c BLOCK 0 STREAMS s '>'", error("NOGROUP *")}, {ending});
  }
}

TEST_F(Behaviour, OnlyACommandThatNeedsAWholeBacklogOfScheduledEntriesWaitsForIt) {
  expect({{"XGROUP CREATE s g $ MKSTREAM", ok}, {"XLEN s", "0"}});
  const Stream stream = Store::open(sandbox.store()).stream("s");
  for (int count = 0; count < 1000; ++count) stream.schedule({{"f", "v"}}, Time());
  const std::string one = R"([["*",["f","v"]]])";
  expect({{"XADD s * f v", "\"*\""},
          {"XRANGE s - 5", "[]"},
          {"XRANGE s - + COUNT 1", one},
          {"XREAD COUNT 1 BLOCK 0 STREAMS s 0", R"([["s",)" + one + "]]"},
          {"XREADGROUP GROUP g c COUNT 1 STREAMS s >", R"([["s",)" + one + "]]"}});
  EXPECT_GT(Observer::open(sandbox.store()).key("s").value().scheduled, 500U);
  expect({{"XLEN s", "1001"}});
}

TEST_F(Behaviour, ABlockedReadOutwaitsAString) {
  expect({add("s", 1)});
  expect_woken({"XREAD BLOCK 0 STREAMS s 1", from("s", {2})},
               {{"SET s v", ok}, {"XLEN s", error("WRONGTYPE *")}, {"DEL s", "1"}, add("s", 2)});
}

}  // namespace
}  // namespace shmq::cli_test
