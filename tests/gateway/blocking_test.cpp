// Blocked clients: who is woken, by what, and what is left when one goes.
#include <sys/resource.h>
#include <sys/socket.h>

#include <thread>

#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

const std::string first_entry = "*1 *2 $1 s *1 *2 $3 1-0 *2 $1 f $1 v";

void add_entry(const Store& store, const std::string& key = "s", std::uint64_t ms = 1) {
  store.stream(key).add({{"f", "v"}}, {.id = Id{ms, 0}});
}

TEST_F(Gateway, ServesPoppersOldestFirstAndBeforeThePushersNextCommand) {
  Wire first = blocked("BLPOP other l l 0");
  Wire second = blocked("BLPOP l 0");
  Wire pusher = connect();
  pusher.send("LPUSH l a b c\r\nLRANGE l 0 -1\r\n");
  EXPECT_EQ(pusher.receive(), ":3");
  EXPECT_EQ(pusher.receive(), "*1 $1 a");
  EXPECT_EQ(first.receive(), "*2 $1 l $1 c");
  EXPECT_EQ(second.receive(), "*2 $1 l $1 b");
}

TEST_F(Gateway, WakesClientsForOtherProcessesWrites) {
  store.stream("s").group("g");
  Wire popper = blocked("BRPOP l 0\r\nECHO next");
  Wire mover = blocked("BLMOVE from l LEFT LEFT 0");
  Wire reader = blocked("XREAD BLOCK 0 STREAMS s $");
  Wire later = blocked("XREAD BLOCK 0 STREAMS s 1");
  Wire consumer = blocked("XREADGROUP GROUP g one BLOCK 0 STREAMS s >");
  Wire rival = blocked("XREADGROUP GROUP g two BLOCK 0 STREAMS s >");
  store.list("from").push(Side::left, "x");
  EXPECT_EQ(mover.receive(), "$1 x");
  EXPECT_EQ(popper.receive(), "*2 $1 l $1 x");
  EXPECT_EQ(popper.receive(), "$4 next");
  add_entry(store);
  EXPECT_EQ(reader.receive(), first_entry);
  EXPECT_EQ(consumer.receive(), first_entry);
  EXPECT_EQ(figure("blocked_clients"), 2U);
  add_entry(store, "s", 2);
  EXPECT_HAS(later.receive(), "*1 *2 $3 2-0");
  EXPECT_HAS(rival.receive(), "*1 *2 $3 2-0");
}

TEST_F(Gateway, WaitsForKeysThatComeAndGo) {
  Wire reader = blocked("XREAD BLOCK 0 STREAMS s $");
  add_entry(store);
  EXPECT_EQ(reader.receive(), first_entry);

  Wire again = blocked("XREAD BLOCK 0 STREAMS s $");
  Wire popper = blocked("BLPOP l 0");
  store.keys().set("s", "a string", {.replace_any_type = true});
  store.keys().set("l", "a string");
  EXPECT_EQ(figure("blocked_clients"), 2U);
  store.keys().clear();
  add_entry(store);  // Not above what `$` stood for.
  add_entry(store, "s", 2);
  store.list("l").push(Side::left, "x");
  EXPECT_EQ(again.receive(), "*1 *2 $1 s *1 *2 $3 2-0 *2 $1 f $1 v");
  EXPECT_EQ(popper.receive(), "*2 $1 l $1 x");
}

TEST_F(Gateway, WakesClientsForAKeyThatIsRenamedToTheirs) {
  Wire reader = blocked("XREAD BLOCK 0 STREAMS s $");
  Wire popper = blocked("BLPOP l 0");
  add_entry(store, "draft");
  EXPECT_TRUE(store.rename("draft", "s"));
  EXPECT_EQ(reader.receive(), first_entry);
  Wire wire = connect();
  EXPECT_EQ(wire.ask("RENAME draft l"), "-ERR no such key");
  wire.send("RPUSH draft a b\r\nRENAME draft l\r\nLLEN l\r\nLLEN draft\r\n");
  for (const char* reply : {":2", "+OK", ":1", ":0"}) EXPECT_EQ(wire.receive(), reply);
  EXPECT_EQ(popper.receive(), "*2 $1 l $1 a");
}

TEST_F(Gateway, FailsAConsumerWhoseGroupGoes) {
  store.stream("s").group("g");
  store.stream("s").group("h");
  Wire one = blocked("XREADGROUP GROUP g c BLOCK 0 STREAMS s >");
  Wire other = blocked("XREADGROUP GROUP h c BLOCK 0 STREAMS s >");
  store.stream("s").destroy_group("g");
  EXPECT_HAS(one.receive(), "-NOGROUP");
  EXPECT_EQ(connect().ask("FLUSHALL"), "+OK");
  EXPECT_HAS(other.receive(), "-NOGROUP");
}

TEST_F(Gateway, LetsABlockedConsumerClaim) {
  add_entry(store);
  EXPECT_EQ(store.stream("s").group("g").consumer("slow").read().size(), 1U);
  EXPECT_HAS(connect().ask("XREADGROUP GROUP g c BLOCK 0 CLAIM 200 STREAMS s >"), "*4 $3 1-0");
}

TEST_F(Gateway, ShowsWaitersOnlyTheEndOfATransaction) {
  Wire popper = blocked("BLPOP l 0");
  Wire wire = connect();
  for (const char* line :
       {"MULTI", "LPUSH l gone", "DEL l", "EXEC", "MULTI", "LPUSH l a", "LPUSH l b"}) {
    wire.ask(line);
  }
  EXPECT_EQ(wire.ask("EXEC"), "*2 :1 :2");
  EXPECT_EQ(popper.receive(), "*2 $1 l $1 b");
}

TEST_F(Gateway, EndsAWaitAtItsTimeoutOrOnRequest) {
  Wire wire = connect();
  const auto began = std::chrono::steady_clock::now();
  EXPECT_EQ(wire.ask("BLPOP l 0.05"), "*-1");
  EXPECT_EQ(wire.ask("XREAD BLOCK 50 STREAMS s $"), "*-1");
  EXPECT_GE(std::chrono::steady_clock::now() - began, 100ms);

  const std::string unblock = "CLIENT UNBLOCK " + wire.ask("CLIENT ID").substr(1);
  Wire other = connect();
  EXPECT_EQ(other.ask(unblock), ":0");
  wire.send("BLPOP l 0\r\nBLPOP l 1000\r\n");
  ASSERT_TRUE(reaches("blocked_clients", 1));
  EXPECT_EQ(other.ask(unblock), ":1");
  EXPECT_EQ(wire.receive(), "*-1");
  EXPECT_EQ(other.ask(unblock + " ERROR"), ":1");
  EXPECT_EQ(wire.receive(), "-UNBLOCKED client unblocked via CLIENT UNBLOCK");
}

// The gateway is paused, so that it learns of the elements before it learns that the clients left.
TEST_F(Gateway, TakesNothingForAClientThatLeftWhileBlocked) {
  for (const Words& options : {Words{}, Words{"--port", "0"}}) {
    start(options);
    store.keys().clear();
    const Group group = store.stream("s").group("g");
    std::vector<Wire> leavers;
    for (const char* line : {"BLPOP l 0", "BLMOVE l m LEFT LEFT 0",
                             "XREADGROUP GROUP g c NOACK BLOCK 0 STREAMS s >"}) {
      leavers.push_back(blocked(line));
    }
    Wire stayer = blocked("BLPOP l 0");
    gateway->process.pause();
    store.list("l").push(Side::left, "x");
    add_entry(store);
    leavers.clear();
    gateway->process.resume();
    EXPECT_EQ(stayer.receive(), "*2 $1 l $1 x");
    ASSERT_TRUE(reaches("blocked_clients", 0));
    EXPECT_EQ(group.lag(), 1U);
  }
}

TEST_F(Gateway, PutsBackAnElementWhoseReplyCannotBeSent) {
  List list = store.list("l");
  Wire wire = blocked("BLPOP l 0");
  const std::string large = make_payload(1, 4 * mib);  // More than the socket takes.
  list.push_batch(Side::right, std::vector<std::string_view>{large, "b"});
  ASSERT_TRUE(reaches("blocked_clients", 0));
  EXPECT_EQ(list.length(), 1U);
  wire.close();
  ASSERT_TRUE(eventually([&] { return list.length() == 2; }));
  EXPECT_TRUE(list.pop(Side::left) == large);
}

TEST_F(Gateway, LosesNothingThatItConfirmedWhenKilled) {
  std::vector<std::string> confirmed;
  std::uint64_t pushed = 0;
  for (std::size_t round = 1; round <= 5; ++round) {
    start();  // On the socket that the last one left.
    Wire wire = connect();
    wire.send(repeat("XADD s * f v\r\nRPUSH l x\r\n", 3000));
    for (std::size_t count = 0;; ++count) {
      if (count == 150 * round) gateway->process.kill();
      const std::string reply = wire.receive();
      if (reply.starts_with("closed")) break;
      if (reply[0] == '$') confirmed.push_back(reply.substr(reply.find(' ') + 1));
      if (reply[0] == ':') pushed = std::stoull(reply.substr(1));
    }
    ASSERT_GE(store.list("l").length(), pushed);
  }
  ASSERT_GE(confirmed.size(), 1000U);
  const Stream stream = store.stream("s");
  for (const std::string& text : confirmed) {
    const Id id = Id::parse(text).value();
    ASSERT_EQ(stream.range({id, id}).size(), 1U) << text;
  }
}

TEST_F(Gateway, LeavesNoFilesForClientsThatWaitedInVain) {
  EXPECT_EQ(connect().ask("BLPOP a b c 0.01"), "*-1");
  EXPECT_TRUE(eventually([&] { return !std::filesystem::exists(path / "a.stream"); }));
}

TEST_F(Gateway, HoldsAThousandBlockedClientsWithoutWakingForThem) {
  constexpr std::size_t each = 250;
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  if (files.rlim_max < 5 * each) GTEST_SKIP() << "too few file descriptors are allowed";
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
  store.stream("s").group("g");
  std::vector<Wire> wires;
  for (std::size_t index = 0; index < each; ++index) {
    const std::string name = std::to_string(index);
    for (const std::string& line :
         {"BLPOP l" + name + " 0", "XREAD BLOCK 0 STREAMS missing" + name + " $",
          std::string("XREAD BLOCK 1000000 STREAMS s $"),
          "XREADGROUP GROUP g c" + name + " COUNT 1 BLOCK 0 STREAMS s >"}) {
      wires.emplace_back(connect()).send(line + "\r\n");
    }
  }
  ASSERT_TRUE(reaches("blocked_clients", 4 * each));
  EXPECT_EQ(kernel_figure("Threads"), 1U);

  // The store's check once a second, the tidying, and the last few looks for missing keys.
  const auto began = std::chrono::steady_clock::now();
  const std::uint64_t before = kernel_figure("voluntary_ctxt_switches");
  std::this_thread::sleep_for(1500ms);
  const std::uint64_t wake_ups = kernel_figure("voluntary_ctxt_switches") - before;
  const auto seconds = static_cast<std::uint64_t>((std::chrono::steady_clock::now() - began) / 1s);
  EXPECT_LE(wake_ups, 12 + 2 * seconds);

  for (std::size_t index = 0; index < each; ++index) {
    store.list('l' + std::to_string(index)).push(Side::left, "x");
    add_entry(store, "missing" + std::to_string(index));
    add_entry(store, "s", index + 1);
  }
  for (Wire& wire : wires) ASSERT_NE(wire.receive().find("$1 "), std::string::npos);
  EXPECT_EQ(store.stream("s").group("g").pending_summary().consumers.size(), each);
}

}  // namespace
}  // namespace shmq::test
