// A gateway on a pretended disk, each of whose syncs ends only when the test lets it.
#include <sys/socket.h>

#include <atomic>

#include "durability/disk.hpp"
#include "gateway/fixture.hpp"
#include "gateway/gateway.hpp"

namespace shmq::test {
namespace {

class SharedSync : public ::testing::Test {
 protected:
  struct Gate {
    std::atomic<unsigned> begun;
    std::atomic<unsigned> allowed;
    std::atomic<int> error;
  };

  SharedSync() {
    // Creating things, and the first write to each file, sync at once.
    for (const char* name : {"s", "t"}) store.stream(name).add({{"f", "v"}}, {.id = Id{1, 0}});
    store.stream("s").group("g", Start::oldest()).create_consumer("c");
    list.push_batch(Side::right, std::array<std::string_view, 2>{"a", "b"});
    store.keys().set("k", "0");
    server.emplace([this] {
      disk.on_sync = [this] {
        const unsigned number = ++gate.begun;
        return eventually([&] { return gate.allowed >= number; }) ? gate.error.load() : ETIMEDOUT;
      };
      gateway::serve(Store::open(path.native()), {.socket = socket});
    });
    const auto connects = [this] {
      try {
        reader.emplace(socket);
      } catch (const std::system_error&) {
      }
      return reader.has_value();
    };
    if (!eventually(connects)) throw std::runtime_error("the gateway did not start");
  }

  /// A new client that has sent these lines.
  [[nodiscard]] Wire sender(const std::string& lines) const {
    Wire wire(socket);
    wire.send(lines);
    return wire;
  }
  /// Waits until the gateway is within this sync, and has written all that it will meanwhile.
  void await_sync(unsigned number) {
    ASSERT_TRUE(eventually([&] { return gate.begun == number; })) << gate.begun;
    for (int turn = 0; turn < 2; ++turn) ASSERT_EQ(reader->ask("PING"), "+PONG");
  }
  void await_reply(const std::string& line, const std::string& reply) {
    ASSERT_TRUE(eventually([&] { return reader->ask(line) == reply; })) << line;
  }

  PretendDisk disk;
  ScratchDirectory scratch;
  std::filesystem::path path = scratch.path() / "s";
  std::string socket = scratch.path() / "socket";
  Store store = Store::open(path.native());
  List list = store.list("l");
  SharedArray<Gate> gates{1};
  Gate& gate = gates[0];
  std::optional<Child> server;
  std::optional<Wire> reader;
};

TEST_F(SharedSync, NoKindOfWriteIsAnsweredBeforeItsSyncHasEnded) {
  for (const char* line : {"XADD s 2 f v", "XREADGROUP GROUP g c COUNT 1 STREAMS s >",
                           "XCLAIM s g c 0 1", "XACK s g 1", "XTRIM s MAXLEN 1", "RPUSH l c",
                           "LPOP l", "LMPOP 1 l LEFT", "SET k 1", "INCR k"}) {
    const unsigned number = gate.allowed + 1;
    Wire wire = sender(line + std::string("\r\n"));
    await_sync(number);
    EXPECT_TRUE(wire.is_silent()) << line;
    gate.allowed = number;
    EXPECT_FALSE(wire.receive().starts_with('-')) << line;
  }
}

TEST_F(SharedSync, WritesThatComeDuringASyncWaitForTheNextAndShareIt) {
  Wire first = sender("XADD s * f v\r\n");
  await_sync(1);
  std::vector<Wire> later;
  for (int client = 0; client < 20; ++client)
    later.push_back(sender(repeat("XADD s * f v\r\n", 2)));
  await_reply("XLEN s", ":42");
  gate.allowed = 1;
  EXPECT_EQ(first.receive().front(), '$');
  await_sync(2);
  for (const Wire& wire : later) EXPECT_TRUE(wire.is_silent());
  gate.allowed = 2;
  for (Wire& wire : later) {
    for (int reply = 0; reply < 2; ++reply) EXPECT_EQ(wire.receive().front(), '$');
  }
  EXPECT_EQ(gate.begun, 2U);
}

TEST_F(SharedSync, OnlyTheRepliesBeforeAWriteGoEarlyEvenToAClientThatHasFinished) {
  Wire wire = sender("XLEN s\r\nXADD s 2 f v\r\nXLEN s\r\n");
  wire.shut_down(SHUT_WR);
  await_sync(1);
  EXPECT_EQ(wire.receive(), ":1");
  EXPECT_TRUE(wire.is_silent());
  gate.allowed = 1;
  EXPECT_EQ(wire.receive(), "$3 2-0");
  EXPECT_EQ(wire.receive(), ":2");
  EXPECT_EQ(wire.receive(), "closed");
}

TEST_F(SharedSync, ABlockedClientIsServedOnlyAfterTheSyncOfWhatItTook) {
  Wire blocked =
      sender("XREADGROUP GROUP g c STREAMS s >\r\nXREADGROUP GROUP g c BLOCK 0 STREAMS s >\r\n");
  gate.allowed = 1;
  EXPECT_HAS(blocked.receive(), "1-0");
  store.stream("s").add({{"f", "v"}}, {.id = Id{2, 0}});
  await_sync(2);
  EXPECT_TRUE(blocked.is_silent());
  gate.allowed = 2;
  EXPECT_HAS(blocked.receive(), "2-0");
}

TEST_F(SharedSync, ARemovalRunsOnlyOnceTheClientsEarlierAddIsOnTheDisk) {
  Wire wire = sender("XADD t 2 f v\r\nLPOP l\r\n");
  wire.shut_down(SHUT_WR);
  await_sync(1);
  EXPECT_EQ(list.length(), 2U);
  gate.allowed = 2;
  EXPECT_EQ(wire.receive(), "$3 2-0");
  EXPECT_EQ(wire.receive(), "$1 a");
}

TEST_F(SharedSync, ATransactionKeepsThatOrderAndIsAnsweredAfterItsLastSync) {
  Wire wire = sender("MULTI\r\nXADD t 2 f v\r\nXADD t 3 f v\r\nLPOP l\r\nEXEC\r\n");
  ASSERT_TRUE(eventually([&] { return gate.begun == 1; }));
  EXPECT_EQ(store.stream("t").length(), 3U);
  EXPECT_EQ(list.length(), 2U);
  gate.allowed = 1;
  await_sync(2);
  for (const char* reply : {"+OK", "+QUEUED", "+QUEUED", "+QUEUED"})
    EXPECT_EQ(wire.receive(), reply);
  EXPECT_TRUE(wire.is_silent());
  gate.allowed = 2;
  EXPECT_EQ(wire.receive(), "*3 $3 2-0 $3 3-0 $1 a");
}

TEST_F(SharedSync, AFailedSyncConfirmsNothingAndSparesOtherKeys) {
  Wire wire = sender("PING\r\nXADD s 2 f v\r\n");
  await_sync(1);
  wire.send("XADD s 3 f v\r\nQUIT\r\n");
  await_reply("XLEN s", ":3");
  gate.error = EIO;
  gate.allowed = 1;
  EXPECT_EQ(wire.receive(), "+PONG");
  EXPECT_HAS(wire.receive(), "Input/output error");
  EXPECT_EQ(wire.receive(), "closed");

  gate.error = 0;
  gate.allowed = 100;
  EXPECT_HAS(reader->ask("XADD s 4 f v"), "has failed");
  EXPECT_EQ(reader->ask("XADD t 2 f v"), "$3 2-0");
}

TEST_F(SharedSync, AFailedSyncEndsATransactionBeforeItsRemoval) {
  gate.error = EIO;
  gate.allowed = 1;
  Wire wire = sender("MULTI\r\nXADD t 2 f v\r\nLPOP l\r\nEXEC\r\n");
  for (const char* reply : {"+OK", "+QUEUED", "+QUEUED"}) EXPECT_EQ(wire.receive(), reply);
  EXPECT_TRUE(wire.receive().starts_with("-ERR"));
  EXPECT_EQ(wire.receive(), "closed");
  EXPECT_EQ(list.length(), 2U);
}

TEST_F(SharedSync, AnElementReturnsIfItsClientLeavesDuringTheSync) {
  Wire wire = sender("LPOP l\r\n");
  await_sync(1);
  wire.close();
  gate.allowed = 100;
  await_reply("LRANGE l 0 -1", "*2 $1 a $1 b");
}

}  // namespace
}  // namespace shmq::test
