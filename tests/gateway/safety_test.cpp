// Defaults, passwords and limits.
#include <sys/stat.h>

#include <csignal>
#include <fstream>

#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

TEST_F(Gateway, ListensOnAPrivateSocketByDefault) {
  const mode_t mask = ::umask(0);
  start();
  ::umask(mask);
  EXPECT_EQ(gateway->output(),
            "shmq serve: listening on " + (path / "gateway.sock").native() + '\n');
  EXPECT_EQ(std::filesystem::status(place).permissions(), std::filesystem::perms{0600});
  EXPECT_HAS(refusal({}), "it is in use");
  Wire wire = blocked("BLPOP l 0");
  ::kill(gateway->process.pid(), SIGTERM);
  EXPECT_TRUE(gateway->process.succeeds());
  EXPECT_EQ(wire.receive(), "closed");
  EXPECT_FALSE(std::filesystem::exists(place));
}

TEST_F(Gateway, KeepsItsSocketPrivateInASharedStore) {
  start();
  for (const Words& command : {Words{SHMQ_CLI, "--store", path, "configure", "--mode", "660"},
                               Words{SHMQ_CLI, "--mode", "660", "doctor", path}}) {
    Program program(command);
    EXPECT_TRUE(program.process.succeeds()) << program.output();
  }
  EXPECT_EQ(std::filesystem::status(place).permissions(), std::filesystem::perms{0600});
}

TEST_F(Gateway, EndsWhenItsStoreIsRemoved) {
  start();
  std::filesystem::remove_all(path);
  ASSERT_TRUE(eventually([&] { return gateway->has_ended(); }));
  EXPECT_FALSE(gateway->process.succeeds());
  EXPECT_HAS(gateway->output(), "was removed");
}

TEST_F(Gateway, LeavesNoSocketInTheWayOfRemovingTheStore) {
  start();
  gateway->process.kill();
  Program remover({SHMQ_CLI, "rm", "--force", path});
  EXPECT_TRUE(remover.process.succeeds()) << remover.output();
  EXPECT_FALSE(std::filesystem::exists(path));
}

TEST_F(Gateway, RefusesBadOptionsAndHarmsNoFile) {
  const std::string file = scratch.path() / "file";
  std::ofstream(file) << "precious";
  EXPECT_HAS(refusal({"--socket", file}), "not a socket");
  EXPECT_EQ(std::filesystem::file_size(file), 8U);
  EXPECT_HAS(refusal({"--socket", scratch.path() / std::string(120, 'x')}), "may have 107 bytes");
  EXPECT_HAS(refusal({"--socket", scratch.path() / "no/folder"}), "No such file");
  EXPECT_HAS(refusal({"--port", "65536"}), "from 0 to 65535");
  EXPECT_HAS(refusal({"--bind", "127.0.0.1"}), "needs --port");
  EXPECT_HAS(refusal({"--port", "0", "--bind", "a.name"}), "takes an IP address");
  EXPECT_HAS(refusal({"--max-request", "1"}), "at least 64KiB");
  EXPECT_HAS(refusal({}, {"SHMQ_SERVE_PASSWORD="}), "is empty");
}

TEST_F(Gateway, NeedsAPasswordBeyondLoopback) {
  EXPECT_HAS(refusal({"--port", "0", "--bind", "0.0.0.0"}), "needs a password");
  EXPECT_HAS(refusal({"--port", "0", "--bind", "::"}), "needs a password");
  start({"--port", "0"});
  EXPECT_TRUE(place.starts_with("127.0.0.1:")) << place;
  EXPECT_EQ(connect().ask("PING"), "+PONG");
  EXPECT_FALSE(std::filesystem::exists(path / "gateway.sock"));
  EXPECT_HAS(refusal({"--port", place.substr(10)}), "already in use");
}

TEST_F(Gateway, RunsNothingWithoutThePassword) {
  const std::string file = scratch.path() / "password";
  std::ofstream(file) << "sesame\r\n";
  start({"--port", "0", "--password-file", file});
  Wire wire = connect();
  for (const char* line : {"SET k v", "PING", "MULTI", "EXEC", "SUBSCRIBE c", "INFO", "HELLO 3"}) {
    EXPECT_HAS(wire.ask(line), "-NOAUTH");
  }
  for (const char* line : {"AUTH sesam", "AUTH sesamesesame", "AUTH ''", "AUTH other sesame",
                           "HELLO 3 AUTH default x"}) {
    EXPECT_HAS(wire.ask(line), "-WRONGPASS");
  }
  EXPECT_EQ(wire.ask("AUTH sesame"), "+OK");
  EXPECT_EQ(wire.ask("GET k"), "$-1");
  EXPECT_EQ((wire.ask("CONFIG GET *") + wire.ask("INFO all") + gateway->output()).find("sesame"),
            std::string::npos);
  EXPECT_EQ(wire.ask("RESET"), "+RESET");
  EXPECT_HAS(wire.ask("GET k"), "-NOAUTH");
  EXPECT_HAS(wire.ask("*2\r\n$4\r\nECHO\r\n$100000"), "invalid bulk length");

  start({}, {"SHMQ_SERVE_PASSWORD=sesame"});
  EXPECT_HAS(connect().ask("GET k"), "-NOAUTH");
  EXPECT_HAS(connect().ask("HELLO 3 AUTH default sesame"), "%7");
}

TEST_F(Gateway, DropsAConnectionThatSpeaksHttp) {
  start({"--port", "0"});
  for (const char* head :
       {"POST / HTTP/1.1", "GET /'a HTTP/1.1", "OPTIONS * HTTP/1.1", "host: localhost"}) {
    Wire wire = connect();
    wire.send(std::string(head) + "\r\n\r\nSET k v\r\n");
    EXPECT_EQ(wire.receive(), "closed");
  }
  EXPECT_FALSE(store.keys().exists("k"));
  EXPECT_HAS(gateway->output(), "spoke HTTP");
  EXPECT_EQ(connect().call({"SET", "GET / HTTP/1.1", "POST "}), "+OK");
}

TEST_F(Gateway, RefusesALargeRequestBeforeItHasCome) {
  start({"--max-request", "1MiB"});
  EXPECT_HAS(connect().ask("*2\r\n$4\r\nECHO\r\n$1048576"), "a request may have 1048576 bytes");
  EXPECT_HAS(connect().ask("*1048577"), "a request may have 1048576 words");
  Wire wire = connect();
  wire.send(std::string(70'000, 'x'));
  EXPECT_EQ(wire.receive(), "-ERR Protocol error: too big inline request");

  Wire queuer = connect();
  const Words set{"SET", "k", std::string(600 * kib, 'x')};
  queuer.ask("MULTI");
  EXPECT_EQ(queuer.call(set), "+QUEUED");
  EXPECT_EQ(queuer.call(set), "-ERR a transaction may have 1048576 bytes");
  EXPECT_HAS(queuer.ask("EXEC"), "-EXECABORT");

  Wire waiter = blocked("BLPOP l 0");
  waiter.send(repeat(encode(set), 2));
  EXPECT_HAS(waiter.receive(), "wait behind a blocked command");
  EXPECT_FALSE(store.keys().exists("k"));
}

TEST_F(Gateway, TellsAClientThatIsStillWritingWhyItIsRefused) {
  start({"--port", "0", "--max-request", "1MiB"});
  Wire wire = connect();
  EXPECT_TRUE(wire.send(encode({"ECHO", std::string(20 * mib, 'x')})));
  EXPECT_HAS(wire.receive(), "a request may have 1048576 bytes");
  EXPECT_EQ(wire.receive(), "closed");
  EXPECT_LT(figure("mem_clients_normal"), mib);
}

TEST_F(Gateway, RefusesClientsPastTheLimit) {
  start({"--max-clients", "2"});
  ASSERT_TRUE(reaches("connected_clients", 1));
  Wire second = connect();
  EXPECT_EQ(connect().receive(), "-ERR max number of clients reached");
  second.close();
  ASSERT_TRUE(reaches("connected_clients", 1));
  EXPECT_EQ(connect().ask("PING"), "+PONG");
}

TEST_F(Gateway, RefusesALargeReply) {
  start({"--max-output", "1MiB"});
  const std::string value(400 * kib, 'x');
  store.keys().set("k", value);
  for (int index = 0; index < 5; ++index) {
    store.stream("s").add({{"f", value}});
    store.list("l").push(Side::left, value);
  }
  Wire wire = connect();
  for (const char* line : {"XRANGE s - +", "XREAD STREAMS s 0", "LRANGE l 0 -1", "MGET k k k k"}) {
    EXPECT_HAS(wire.ask(line).substr(0, 99), "-ERR the reply would take more than 1048576 bytes");
  }
  EXPECT_TRUE(wire.ask("XRANGE s - + COUNT 2").starts_with("*2 "));
  for (const char* line : {"MULTI", "LPOP l", "LPOP l", "LPOP l", "LPOP l"}) wire.ask(line);
  EXPECT_TRUE(wire.ask("EXEC").ends_with("have passed --max-output"));
  EXPECT_EQ(store.list("l").length(), 2U);
}

TEST_F(Gateway, PopsNoMoreThanItMaySend) {
  start({"--max-output", "1MiB"});
  for (int index = 0; index < 100; ++index) {
    store.list("l").push(Side::left, std::string(60 * kib, 'x'));
    store.keys().set(std::to_string(index) + std::string(999, 'k'), "");
  }
  Wire wire = connect();
  EXPECT_TRUE(wire.ask("RPOP l 100000000").starts_with("*18 "));
  EXPECT_EQ(store.list("l").length(), 82U);
  EXPECT_HAS(wire.ask("BLPOP" + repeat(" none", 1025) + " 0"), "1024 keys at most");

  start({"--max-output", "64KiB"});
  EXPECT_HAS(connect().ask("KEYS *").substr(0, 99), "-ERR the reply would take more");
}

TEST_F(Gateway, MakesASlowReaderWaitInBoundedMemory) {
  store.keys().set("k", std::string(mib, 'x'));
  Wire wire = connect();
  wire.send(repeat("GET k\r\n", 100));
  ASSERT_TRUE(eventually([&] { return figure("mem_clients_normal") > mib; }));
  for (int index = 0; index < 100; ++index) {
    ASSERT_LT(figure("mem_clients_normal"), 8 * mib);
    ASSERT_EQ(wire.receive().size(), mib + 9);
  }
}

TEST_F(Gateway, ClosesAClientThatNeverReadsAndStillSendsWhatItRan) {
  start({"--max-output", "1MiB"});
  Wire wire = connect();
  const std::string padding(10 * kib, 'x');
  ASSERT_TRUE(wire.send(repeat(encode({"ECHO", padding}) + "INCR n\r\n", 4000)));
  EXPECT_LT(figure("mem_clients_normal"), 8 * mib);
  std::string count;
  std::string reply;
  while (!(reply = wire.receive()).starts_with('-')) {
    ASSERT_FALSE(reply.starts_with("closed"));
    if (reply[0] == ':') count = reply.substr(1);
  }
  EXPECT_HAS(reply, "replies are unread");
  EXPECT_EQ(store.keys().get("n"), count);
}

TEST_F(Gateway, ClosesASubscriberRatherThanLeaveAGap) {
  for (const bool is_overrun : {false, true}) {
    start({"--max-output", "1MiB"});
    Wire wire = connect();
    wire.ask("SUBSCRIBE c");
    if (is_overrun) gateway->process.pause();
    const std::string padding(100 * kib, 'x');
    // Even the smaller burst is more than the limit and the socket take together.
    for (int index = 100; index < (is_overrun ? 300 : 150); ++index) {
      store.publish("c", padding + std::to_string(index));
    }
    gateway->process.resume();
    ASSERT_TRUE(reaches("evicted_clients", 1));
    std::string reply;
    for (int index = 100; !(reply = wire.receive()).starts_with('-'); ++index) {
      ASSERT_TRUE(reply.ends_with(std::to_string(index)));
    }
    EXPECT_HAS(reply, is_overrun ? "has missed" : "messages are unread");
    EXPECT_EQ(wire.receive(), "closed");
  }
}

TEST_F(Gateway, DropsTheLargestClientWhenAllTogetherTakeTooMuch) {
  start({"--max-buffers", "4MiB"});
  Wire modest = connect();
  Wire greedy = connect();
  greedy.send("*2\r\n$4\r\nECHO\r\n$30000000\r\n" + std::string(8 * mib, 'x'));
  EXPECT_EQ(greedy.receive(), "closed");
  EXPECT_EQ(modest.ask("PING"), "+PONG");
  EXPECT_LT(figure("mem_clients_normal"), mib);
}

}  // namespace
}  // namespace shmq::test
