// The list commands, as separate processes use them.
#include "commands_fixture.hpp"

namespace shmq::cli_test {
namespace {

using Lists = Commands;

TEST_F(Lists, WalkThroughAPlainQueue) {
  expect_apart({{"LPUSH jobs a b", "2"},
                {"RPOP jobs", R"("a")"},
                {"BRPOP jobs 0", R"(["jobs","b"])"},
                {"RPUSH jobs c d", "2"},
                {"LPOP jobs", R"("c")"},
                {"BLPOP jobs 0", R"(["jobs","d"])"},
                {"LPOP jobs", "null"}});
  expect_woken({"BRPOP jobs 0", R"(["jobs","e"])"}, {{"LPUSH jobs e", "1"}});
  expect_woken({"BLPOP urgent jobs 60", R"(["jobs","f"])"}, {{"RPUSH jobs f", "1"}});
  for (const auto& file : std::filesystem::directory_iterator(sandbox.store())) {
    EXPECT_NE(file.path().extension(), ".stream") << "an empty list has left " << file;
  }
}

TEST_F(Lists, BlmpopWakesForAnyOfItsLists) {
  expect_woken({"BLMPOP 60 2 urgent jobs RIGHT COUNT 2", R"(["jobs",["c","b"]])"},
               {{"RPUSH jobs a b c", "3"}});
}

TEST_F(Lists, LposFindsElementsFarFromBothEnds) {
  std::string push = "RPUSH q";
  for (int index = 0; index < 1000; ++index) push += index % 300 == 50 ? " x" : " y";
  expect({{push, "1000"},
          {"LPOS q x RANK 2", "350"},
          {"LPOS q x RANK -1", "950"},
          {"LPOS q x RANK -2 COUNT 0", "[650,350,50]"},
          {"LPOS q x COUNT 0 MAXLEN 351", "[50,350]"},
          {"LPOS q x RANK -1 COUNT 0 MAXLEN 349", "[950]"},
          {"LPOS q x RANK 5", "null"}});
}

TEST_F(Lists, EmptiedListsVanishWithTheirExpiry) {
  for (const char* const emptier : {"RPOP q 2", "LREM q 0 a", "LTRIM q 1 0"}) {
    expect({{"RPUSH q a", "1"},
            {"EXPIRE q 1000", "1"},
            {"RPUSH q a", "2"},
            {"EXPIRE q 1000 NX", "0"},
            {emptier, "*"},
            {"EXISTS q", "0"},
            {"TTL q", "-2"},
            {"RPUSHX q a", "0"},
            {"RPUSH q a", "1"},
            {"TTL q", "-1"},
            {"DEL q", "1"}});
  }
  expect({{"RPUSH q a", "1"},
          {"EXPIRE q 1000", "1"},
          {"LMOVE q q LEFT RIGHT", R"("a")"},
          {"EXPIRE q 1000 NX", "0"},
          {"RPOPLPUSH q r", R"("a")"},
          {"RPUSH q a", "1"},
          {"TTL q", "-1"},
          {"PEXPIRE q 1", "1"},
          {"BLPOP none 0.005", "null"},
          {"LPOP q", "null"},
          {"LPUSH q b", "1"}});
}

TEST_F(Lists, BlockingPopsTakeKeysLeftToRightAndFractionsOfASecond) {
  expect({{"RPUSH a 1", "1"},
          {"RPUSH b 2", "1"},
          {"LPOP a 0", "[]"},
          {"BLPOP none b a 0", R"(["b","2"])"},
          {"BLPOP none b a 0", R"(["a","1"])"},
          {"LPOP a 0", "null"},
          {"BLPOP a b 0.01", "null"},
          {"BLPOP a -1", error("ERR timeout is negative")},
          {"LSET a 0 x", error("ERR LSET is not supported by shmq")}});
}

TEST_F(Lists, PushCompletesBeforeItsWaitersAreServedOldestFirst) {
  Child first(sandbox, "shmq --json BLPOP q 0");
  first.await_sleep();
  Child second(sandbox, "shmq --json BLPOP q 0");
  second.await_sleep();
  expect_apart({{"LPUSH q a b c", "3"}});
  expect_end(first, {"BLPOP q 0", R"(["q","c"])"});
  expect_end(second, {"BLPOP q 0", R"(["q","b"])"});
}

TEST_F(Lists, APopWhoseReplyCannotBePrintedIsUndone) {
  expect({{"RPUSH q a b c", "3"}});
  for (const char* command :
       {"shmq LPOP q 2 > /dev/full", "shmq BRPOP none q 0 >&-", "shmq > /dev/full",
        // The pipe's reader closes its end, and only then lets the command start.
        "sh -c 'mkfifo go; (read x < go; shmq RPOP q) | (exec <&-; echo > go)'"}) {
    const Outcome outcome = run(sandbox, command, "RPOP q\nRPOP q\n");
    EXPECT_PRED_FORMAT2(testing::IsSubstring, "is back in its list", outcome.err);
    expect({{"LRANGE q 0 -1", R"(["a","b","c"])"}});
  }
}

TEST_F(Lists, BlockedMoveKeepsItsElementFromAWrongTarget) {
  expect_woken({"BLMOVE q done LEFT RIGHT 0", R"("a")"}, {{"RPUSH q a", "1"}});
  expect_woken({"BRPOPLPUSH q text 0", error("WRONGTYPE *")},
               {{"SET text x", ok}, {"RPUSH q b", "1"}});
  expect({{"LRANGE q 0 -1", R"(["b"])"}, {"LRANGE done 0 -1", R"(["a"])"}});
}

}  // namespace
}  // namespace shmq::cli_test
