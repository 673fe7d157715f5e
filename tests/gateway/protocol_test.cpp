// Requests, replies, transactions, subscriptions, and the commands about connections.
#include <sys/socket.h>

#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

TEST_F(Gateway, SharesKeysWithOtherProcesses) {
  Wire wire = connect();
  const std::string bytes("a\r\n\0\xff", 5);
  EXPECT_EQ(wire.call({"XADD", "s", "1-1", "f", bytes}), "$3 1-1");
  EXPECT_EQ(briefly(store.stream("s").range()).front()["f"], bytes);
  store.stream("s").add({{"g", "w"}}, {.id = Id{2, 0}});
  EXPECT_EQ(wire.ask("xrange s 2 +"), "*1 *2 $3 2-0 *2 $1 g $1 w");
  store.stream("s").destroy();
  EXPECT_EQ(wire.ask("XADD s 1-1 f v"), "$3 1-1");
  EXPECT_EQ(store.stream("s").length(), 1U);
  EXPECT_EQ(wire.ask("LPUSH s x"),
            "-WRONGTYPE Operation against a key holding the wrong kind of value");
  EXPECT_EQ(wire.ask("DBSIZE"), ":1");
  EXPECT_EQ(wire.ask("FLUSHDB"), "+OK");
  EXPECT_FALSE(store.keys().exists("s"));
}

TEST_F(Gateway, ReadsInlineCommandsAndRequestsInPieces) {
  Wire wire = connect();
  wire.send("\r\n\n*0\r\n*-1\r\nECHO \"a\\x41 b\"\nECHO ''\r\n");
  EXPECT_EQ(wire.receive(), "$4 aA b");
  EXPECT_EQ(wire.receive(), "$0 ");
  for (const char byte : encode({"ECHO", "slowly"})) {
    wire.send({byte});
    figure("connected_clients");  // A round trip, in which the gateway reads the byte.
  }
  EXPECT_EQ(wire.receive(), "$6 slowly");
  const std::string large = make_payload(1, 3 * mib);
  EXPECT_TRUE(wire.call({"ECHO", large}) == "$3145728 " + large);
}

TEST_F(Gateway, AnswersAPipelineThatIsWrittenBeforeAnythingIsRead) {
  Wire wire = connect();
  const std::string padding(1000, 'x');
  std::string requests;
  for (int index = 0; index < 5000; ++index) {
    requests += encode({"INCR", "n"}) + encode({"ECHO", padding});
  }
  ASSERT_TRUE(wire.send(requests));
  wire.shut_down(SHUT_WR);
  for (int index = 1; index <= 5000; ++index) {
    ASSERT_EQ(wire.receive(), ':' + std::to_string(index));
    ASSERT_EQ(wire.receive(), "$1000 " + padding);
  }
  EXPECT_EQ(wire.receive(), "closed");
}

// Each DBSIZE opens every key, so that the pipeline lasts for many turns.
TEST_F(Gateway, LetsOthersInDuringALongPipeline) {
  for (int index = 0; index < 50; ++index) store.stream(std::to_string(index));
  Wire hog = connect();
  Wire other = connect();
  ASSERT_TRUE(reaches("connected_clients", 3));
  gateway->process.pause();
  hog.send(repeat("DBSIZE\r\n", 1500) + "SET over 1\r\n");
  other.send("EXISTS over\r\n");
  gateway->process.resume();
  EXPECT_EQ(other.receive(), ":0");
}

TEST_F(Gateway, ClosesAfterAProtocolError) {
  for (const auto& [bytes, complaint] : std::vector<std::pair<std::string, std::string>>{
           {"*x\r\n", "invalid multibulk length"},
           {"*1\r\n$-1\r\n", "invalid bulk length"},
           {"*1\r\n$01\r\n", "invalid bulk length"},
           {"*1\r\n$99999999999999999999999\r\n", "invalid bulk length"},
           {"*1\r\n*1\r\n*1\r\n", "expected '$', got '*'"},
           {"*1\r\n$2\r\nPING\r\n", "a bulk string is longer than its length says"},
           {"ECHO \"open\r\n", "unbalanced quotes in request"}}) {
    Wire wire = connect();
    wire.send("PING\r\n" + bytes + "SET after 1\r\n");
    EXPECT_EQ(wire.receive(), "+PONG");
    EXPECT_EQ(wire.receive(), "-ERR Protocol error: " + complaint);
    EXPECT_EQ(wire.receive(), "closed");
  }
  EXPECT_FALSE(store.keys().exists("after"));
}

TEST_F(Gateway, KeepsAClientsBytesOutOfTheProtocol) {
  Wire wire = connect();
  EXPECT_EQ(wire.call({"x\r\n+OK"}), "-ERR unknown command 'x  +OK'");
  EXPECT_HAS(wire.call({"CLIENT", "SETNAME", "a\nid=9"}), "-ERR Client names cannot contain");
  EXPECT_EQ(wire.ask("GET"), "-ERR wrong number of arguments for 'get' command");
}

TEST_F(Gateway, SpeaksResp3AfterHello) {
  Wire wire = connect();
  EXPECT_HAS(wire.ask("HELLO"), "*14 $6 server $5 redis");
  EXPECT_EQ(wire.ask("HELLO 4"), "-NOPROTO unsupported protocol version");
  EXPECT_EQ(wire.ask("HELLO 3 AUTH"), "-ERR Syntax error in HELLO option 'AUTH'");
  EXPECT_EQ(wire.ask("GET none"), "$-1");
  EXPECT_HAS(wire.ask("HELLO 3 SETNAME me"),
             "%7 $6 server $5 redis $7 version $5 8.8.0 $5 proto :3");
  EXPECT_EQ(wire.ask("CLIENT GETNAME"), "$2 me");
  EXPECT_EQ(wire.ask("GET none"), "_");
  EXPECT_EQ(wire.ask("XREAD STREAMS s 0"), "_");
  wire.ask("XADD s 1 f v");
  EXPECT_EQ(wire.ask("XREAD STREAMS s 0"), "%1 $1 s *1 *2 $3 1-0 *2 $1 f $1 v");
  EXPECT_EQ(wire.ask("RESET"), "+RESET");
  EXPECT_EQ(wire.ask("XREAD STREAMS s 0"), "*1 *2 $1 s *1 *2 $3 1-0 *2 $1 f $1 v");
  EXPECT_EQ(wire.ask("CLIENT GETNAME"), "$-1");
}

TEST_F(Gateway, AnswersWhatClientsAskOfAServer) {
  Wire wire = connect();
  EXPECT_EQ(wire.ask("SELECT 0"), "+OK");
  EXPECT_EQ(wire.ask("SELECT 1"), "-ERR DB index is out of range");
  EXPECT_EQ(wire.ask("FUNCTION FLUSH"), "+OK");
  EXPECT_EQ(wire.ask("CLIENT SETINFO lib-name mine"), "+OK");
  EXPECT_HAS(wire.ask("CLIENT LIST"), "cmd=client|list user=default resp=2 lib-name=mine");
  EXPECT_HAS(wire.ask("CLIENT MAINT_NOTIFICATIONS ON"), "-ERR unknown subcommand");
  EXPECT_HAS(wire.ask("INFO"), "\r\nloading:0\r\n");
  EXPECT_EQ(wire.ask("INFO cluster"), "$30 # Cluster\r\ncluster_enabled:0\r\n");
  EXPECT_EQ(wire.ask("CONFIG SET notify-keyspace-events EA"), "+OK");
  EXPECT_EQ(wire.ask("CONFIG GET notify-* DATABASES"),
            "*4 $22 notify-keyspace-events $2 AE $9 databases $1 1");
  EXPECT_HAS(wire.ask("CONFIG SET maxclients 5"), "can't set immutable config");
  EXPECT_EQ(wire.ask("COMMAND INFO BLPOP none"),
            "*2 *10 $5 blpop :-3 *1 +write :1 :-2 :1 *0 *0 *0 *0 $-1");
  EXPECT_HAS(wire.ask("COMMAND DOCS xgroup"), "xgroup|create *4 $7 summary");
  EXPECT_EQ(wire.ask("COMMAND").find('*' + wire.ask("COMMAND COUNT").substr(1) + ' '), 0U);
  wire.send("QUIT\r\nSET after 1\r\n");
  EXPECT_EQ(wire.receive(), "+OK");
  EXPECT_EQ(wire.receive(), "closed");
  EXPECT_FALSE(store.keys().exists("after"));
}

TEST_F(Gateway, LeavesOutRepliesOnRequest) {
  Wire wire = connect();
  wire.send(
      "CLIENT REPLY SKIP\r\nINCR n\r\nINCR n\r\nCLIENT REPLY OFF\r\nINCR n\r\nnonsense\r\n"
      "MULTI\r\nINCR n\r\nEXEC\r\nCLIENT REPLY ON\r\n");
  EXPECT_EQ(wire.receive(), ":2");
  EXPECT_EQ(wire.receive(), "+OK");
  EXPECT_EQ(wire.ask("GET n"), "$1 4");
}

TEST_F(Gateway, RunsATransactionAtExec) {
  Wire wire = connect();
  EXPECT_EQ(wire.ask("EXEC"), "-ERR EXEC without MULTI");
  EXPECT_EQ(wire.ask("DISCARD"), "-ERR DISCARD without MULTI");
  EXPECT_HAS(wire.ask("WATCH k"), "not supported");
  EXPECT_EQ(wire.ask("MULTI"), "+OK");
  EXPECT_EQ(wire.ask("MULTI"), "-ERR MULTI calls can not be nested");
  for (const char* line :
       {"SET k v", "INCR k", "BLPOP l 0", "BLMOVE l m LEFT LEFT 0", "XREAD BLOCK 0 STREAMS s $"}) {
    EXPECT_EQ(wire.ask(line), "+QUEUED");
  }
  EXPECT_EQ(wire.call({"GET", "k"}), "+QUEUED");
  EXPECT_FALSE(store.keys().exists("k"));
  EXPECT_EQ(wire.ask("EXEC"),
            "*6 +OK -ERR value is not an integer or out of range *-1 $-1 *-1 $1 v");
}

TEST_F(Gateway, TellsMonitorsOfKeysDeadlinesAndTheTime) {
  Wire wire = connect();
  EXPECT_EQ(figure("arch_bits"), 8 * sizeof(void*));
  for (const char* line : {"SET a v", "SET b v EX 1000", "XADD s * f v", "EXPIRE s 3000"})
    wire.ask(line);
  const std::string keyspace = wire.ask("INFO keyspace");
  const std::string start = "db0:keys=3,expires=2,avg_ttl=";
  ASSERT_NE(keyspace.find(start), std::string::npos) << keyspace;
  EXPECT_NEAR(std::stod(keyspace.substr(keyspace.find(start) + start.size())), 1'970'000, 30'000);

  const auto seconds = [] { return std::chrono::system_clock::now().time_since_epoch() / 1s; };
  const auto before = seconds();
  const auto told = std::stoll(wire.ask("TIME").substr(std::string("*2 $10 ").size()));
  EXPECT_TRUE(before <= told && told <= seconds()) << told;
}

// With names this long, the gateway's own memory shows whether it has listed them all.
TEST_F(Gateway, EstimatesTheDeadlinesOfManyStringsFromASample) {
  for (int name = 0; name < 20'000; ++name) {
    store.keys().set(std::string(2000, 'n') + std::to_string(name), "",
                     {.ttl = name % 4 == 0 ? std::optional(1h) : std::nullopt});
  }
  Wire wire = connect();
  const std::uint64_t peak_before = kernel_figure("VmHWM");
  const std::string keyspace = wire.ask("INFO keyspace");
  const std::string start = "db0:keys=20000,expires=";
  ASSERT_NE(keyspace.find(start), std::string::npos) << keyspace;
  EXPECT_NEAR(std::stod(keyspace.substr(keyspace.find(start) + start.size())), 5000, 2000);
  EXPECT_LT(kernel_figure("VmHWM") - kernel_figure("RssShmem"), peak_before + 20'000) << "KiB";
}

TEST_F(Gateway, AcceptsSettingsThatMeanNothingAndDoesNotClaimToHaveThem) {
  Wire wire = connect();
  EXPECT_EQ(wire.call({"CONFIG", "SET", "save", "", "Stream-Node-Max-Entries", "1"}), "+OK");
  EXPECT_EQ(wire.ask("CONFIG GET stream-node-max-entries"), "*0");
  EXPECT_HAS(wire.call({"CONFIG", "SET", "save", "60 1"}), "no periodic snapshots");
  EXPECT_EQ(wire.ask("CONFIG GET save"), "*2 $4 save $0 ");
}

TEST_F(Gateway, CountsTheKeysThatClientsWaitFor) {
  store.stream("s").group("g");
  const std::array waiting{blocked("BLPOP a b 0"), blocked("XREAD BLOCK 0 STREAMS s $"),
                           blocked("XREADGROUP GROUP g c BLOCK 0 STREAMS s >")};
  EXPECT_EQ(figure("total_blocking_keys"), 3U);
  EXPECT_EQ(figure("total_blocking_keys_on_nokey"), 1U);
}

TEST_F(Gateway, KillsOnlyTheClientsThatAFilterMeans) {
  Wire admin = connect();
  Wire subscriber = connect();
  Wire other = connect();
  const std::string id = other.ask("CLIENT ID").substr(1);
  subscriber.ask("SUBSCRIBE c");
  EXPECT_EQ(admin.ask("CLIENT KILL TYPE pubsub ID " + id), ":0");
  EXPECT_EQ(admin.ask("CLIENT KILL TYPE pubsub"), ":1");
  EXPECT_EQ(subscriber.receive(), "closed");
  EXPECT_EQ(admin.ask("CLIENT KILL 127.0.0.1:1"), "-ERR No such client");
  EXPECT_EQ(other.ask("CONFIG RESETSTAT"), "+OK");
  EXPECT_HAS(other.ask("INFO stats"), "total_connections_received:0");
  EXPECT_EQ(admin.ask("CLIENT KILL TYPE normal"), ":1");
  EXPECT_EQ(other.receive(), "closed");
  EXPECT_GT(std::stoi(connect().ask("CLIENT ID").substr(1)), std::stoi(id));
  EXPECT_NE(admin.ask("CLIENT KILL SKIPME no"), ":0");
  EXPECT_EQ(admin.receive(), "closed");
}

TEST_F(Gateway, RunsNothingOfABrokenTransaction) {
  Wire wire = connect();
  for (const char* line : {"nonsense", "GET", "CLIENT REPLY OFF"}) {
    wire.ask("MULTI");
    wire.ask("SET k v");
    EXPECT_HAS(wire.ask(line), "-ERR");
    EXPECT_EQ(wire.ask("EXEC"), "-EXECABORT Transaction discarded because of previous errors.");
  }
  for (const char* line : {"DISCARD", "RESET", "QUIT"}) {
    wire.ask("MULTI");
    EXPECT_EQ(wire.ask("SET k v"), "+QUEUED");
    EXPECT_EQ(wire.ask(line).front(), '+');
  }
  EXPECT_FALSE(store.keys().exists("k"));
}

TEST_F(Gateway, ShowsOtherClientsOnlyWholeTransactions) {
  Wire reader = connect();
  Child writer([&] {
    Wire wire = connect();
    for (int round = 0; round < 300; ++round) {
      for (const char* line : {"MULTI", "INCR a", "INCR b", "EXEC"}) wire.ask(line);
    }
  });
  for (std::string both; both != "*2 $3 300 $3 300";) {
    both = reader.ask("MGET a b");
    const std::size_t half = (both.size() - 2) / 2;
    ASSERT_EQ(both.substr(2, half), both.substr(2 + half));
  }
  EXPECT_TRUE(writer.succeeds());
}

TEST_F(Gateway, RestrictsAResp2Subscriber) {
  Wire wire = connect();
  EXPECT_EQ(wire.ask("UNSUBSCRIBE"), "*3 $11 unsubscribe $-1 :0");
  EXPECT_EQ(wire.ask("SUBSCRIBE a b"), "*3 $9 subscribe $1 a :1");
  EXPECT_EQ(wire.receive(), "*3 $9 subscribe $1 b :2");
  EXPECT_EQ(wire.ask("PSUBSCRIBE a*"), "*3 $10 psubscribe $2 a* :3");
  EXPECT_EQ(store.publish("a", "x"), 2U);
  EXPECT_EQ(wire.receive(), "*3 $7 message $1 a $1 x");
  EXPECT_EQ(wire.receive(), "*4 $8 pmessage $2 a* $1 a $1 x");
  EXPECT_HAS(wire.ask("GET k"), "-ERR Can't execute 'get'");
  EXPECT_HAS(wire.ask("MULTI"), "-ERR Can't execute 'multi'");
  EXPECT_EQ(wire.ask("PING"), "*2 $4 pong $0 ");
  EXPECT_EQ(wire.ask("RESET"), "+RESET");
  EXPECT_EQ(store.publish("a", "x"), 0U);
  EXPECT_EQ(wire.ask("PING"), "+PONG");
}

TEST_F(Gateway, PushesToAResp3SubscriberWhateverItIsDoing) {
  Wire wire = connect();
  wire.ask("HELLO 3");
  EXPECT_EQ(wire.ask("SUBSCRIBE a"), ">3 $9 subscribe $1 a :1");
  EXPECT_EQ(wire.ask("GET k"), "_");
  wire.send("BLPOP l 0\r\n");
  ASSERT_TRUE(reaches("blocked_clients", 1));
  EXPECT_EQ(connect().ask("PUBLISH a x"), ":1");
  EXPECT_EQ(wire.receive(), ">3 $7 message $1 a $1 x");
  wire.close();
  EXPECT_TRUE(eventually([&] { return store.subscriber_count("a") == 0; }));
}

}  // namespace
}  // namespace shmq::test
