// Options, output formats, line mode and exit statuses.
#include <fcntl.h>
#include <termios.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <string>

#include <gtest/gtest.h>
#include <shmq/shmq.hpp>

#include "child.hpp"

namespace shmq::cli_test {
namespace {

class FrontEnd : public testing::Test {
 protected:
  /// The standard output of a command that must succeed.
  [[nodiscard]] std::string output(const std::string& command, std::string_view input = {}) const {
    const Outcome outcome = run(sandbox, command, input);
    EXPECT_EQ(outcome.status, 0) << command;
    EXPECT_EQ(outcome.err, "") << command;
    return outcome.out;
  }

  void expect_failure(const std::string& command, int status, const std::string& message) const {
    const Outcome outcome = run(sandbox, command, "PING\n");
    EXPECT_EQ(outcome.status, status) << command;
    EXPECT_EQ(outcome.out, "") << command;
    EXPECT_NE(outcome.err.find(message), std::string::npos) << command << ": " << outcome.err;
  }

  Sandbox sandbox;
};

TEST_F(FrontEnd, HelpAndVersionNeedNoStore) {
  EXPECT_NE(output("shmq --help").find("XGROUP CREATE key group"), std::string::npos);
  EXPECT_TRUE(output("shmq --version").starts_with("shmq "));
  EXPECT_FALSE(std::filesystem::exists(sandbox.store()));
}

TEST_F(FrontEnd, TheStoreOptionOverridesTheEnvironment) {
  EXPECT_EQ(output("shmq --store ./other XADD s 1 f v"), "\"1-0\"\n");
  EXPECT_EQ(output("shmq XLEN s"), "(integer) 0\n");
  EXPECT_EQ(output("env SHMQ_STORE=./other shmq XLEN s"), "(integer) 1\n");
}

TEST_F(FrontEnd, ModeAndGroupReachTheStore) {
  namespace fs = std::filesystem;
  EXPECT_EQ(output("shmq --mode 660 --group " + std::to_string(getgid()) + " PING"), "PONG\n");
  EXPECT_EQ(fs::status(sandbox.store()).permissions() & fs::perms::all, fs::perms{0770});
  expect_failure("shmq --store ./other --group no-such-group PING", 1, "no-such-group");
}

TEST_F(FrontEnd, EverythingAfterTheCommandIsData) {
  EXPECT_EQ(output("shmq XADD --json 1 --help -1 -- ++ '' '[a,b]' --store -"), "\"1-0\"\n");
  EXPECT_EQ(output("shmq --json -- XRANGE --json - +"),
            R"([["1-0",["--help","-1","--","++","","[a,b]","--store","-"]]])"
            "\n");
}

TEST_F(FrontEnd, FailuresGoToStandardError) {
  expect_failure("shmq XLEN", 1, "(error) ERR wrong number of arguments for 'xlen' command\n");
  expect_failure("shmq --json XPENDING s g", 1, R"({"error":"NOGROUP No such key)");
  expect_failure("shmq --json --store ./no/parent", 1, R"({"error":"ERR )");
  expect_failure("shmq --jsno PING", 2, "--jsno");
  expect_failure("shmq --mode 999 PING", 2, "octal");
  expect_failure("shmq --store", 2, "--store");
}

TEST_F(FrontEnd, UnusableStandardStreamsAreErrors) {
  expect_failure("shmq PING > /dev/full", 1, "cannot write");
  expect_failure("shmq --help > /dev/full", 1, "cannot write");
  expect_failure("shmq > /dev/full", 1, "cannot write");
  expect_failure("shmq PING >&-", 1, "cannot write");
  expect_failure("shmq <&-", 1, "cannot read");
  EXPECT_EQ(output("shmq PING"), "PONG\n");
}

TEST_F(FrontEnd, NothingTakesThePlaceOfAClosedStandardStream) {
  Child gateway(sandbox, "shmq serve <&- >&- 2>&-");
  while (!std::filesystem::exists(sandbox.store() + "/gateway.sock")) {
    ASSERT_NE(gateway.state(), 'Z');
    usleep(1000);
  }
  const std::string descriptors = "/proc/" + std::to_string(gateway.pid()) + "/fd/";
  for (const char* number : {"0", "1", "2"}) {
    EXPECT_EQ(std::filesystem::read_symlink(descriptors + number), "/dev/null");
  }
}

TEST_F(FrontEnd, TextLooksLikeRedisCli) {
  const std::string script = R"(XADD s 1 a 1 b 2 c 3 d 4 e "\x1b[0m\n\"\\é"
XRANGE s - +
XRANGE s 2 +
XREAD STREAMS s $
TYPE s
)";
  EXPECT_EQ(output("shmq", script), R"("1-0"
1) 1) "1-0"
   2)  1) "a"
       2) "1"
       3) "b"
       4) "2"
       5) "c"
       6) "3"
       7) "d"
       8) "4"
       9) "e"
      10) "\x1b[0m\n\"\\\xc3\xa9"
(empty array)
(nil)
stream
)");
  EXPECT_EQ(run(sandbox, "shmq", R"("a\x1b\x00\nb")").out,
            "(error) ERR unknown command 'a\\x1b\\x00 b'\n");
}

TEST_F(FrontEnd, JsonKeepsEveryByte) {
  const std::string script = R"(PING "é\x00\n\x7f"
PING "\xff\x00"
PING "\xc0\x80"
PING "\xed\xa0\x80"
PING "a\xe4\xb8"
PING '{"hex":"ff00"}'
)";
  EXPECT_EQ(output("shmq --json", script), R"("\u00e9\u0000\n\u007f"
{"hex":"ff00"}
{"hex":"c080"}
{"hex":"eda080"}
{"hex":"61e4b8"}
"{\"hex\":\"ff00\"}"
)");
  EXPECT_EQ(run(sandbox, "shmq --json", "\xff").out,
            "{\"error\":\"ERR unknown command '\\ufffd'\"}\n");
}

TEST_F(FrontEnd, LinesAreReadAsPeopleTypeThem) {
  EXPECT_EQ(output("shmq", "\xEF\xBB\xBFping\r\n\r\n \t\n\tPING  a \r\nPING b"),
            "PONG\n\"a\"\n\"b\"\n");
  EXPECT_EQ(output("shmq --json", R"(PING ""
PING 'it\'s \n'
PING a"b c"
PING "\x41\'\\q"
quit
PING
)"),
            R"(""
"it's \\n"
"ab c"
"A'\\q"
)");
}

TEST_F(FrontEnd, LineModeCarriesOnAfterErrorsAndThenFails) {
  const Outcome outcome =
      run(sandbox, "shmq", "PING \"a\\\n\nPING 'a'b\nDEL a\rDEL b\nPING a b\nPING\n");
  EXPECT_EQ(outcome.out,
            "(error) ERR line 1: unbalanced quotes; close the quote, or write it inside the other "
            "kind\n"
            "(error) ERR line 3: text follows a closing quote; add a space, or escape the quote "
            "with a backslash\n"
            "(error) ERR line 4: a carriage return stands between two words; end lines with LF or "
            "CRLF\n"
            "(error) ERR wrong number of arguments for 'ping' command\n"
            "PONG\n");
  EXPECT_EQ(outcome.status, 1);
}

TEST_F(FrontEnd, TheLineLimitAdmitsTheLargestEntryFullyEscaped) {
  const std::size_t size = limits::entry_bytes - 64;
  std::string line = "XADD s 1 f \"";
  for (std::size_t i = 0; i < size; ++i) line += "\\xff";
  line += '"';
  const Stream stream = Store::open(sandbox.store()).stream("s", {.capacity = 8 * size});
  Child session(sandbox, "shmq");
  EXPECT_EQ(session.ask(line), "\"1-0\"");
  const Batch added = stream.range();
  EXPECT_TRUE(added.front()["f"] == std::string(size, '\xff'));

  line.resize((std::size_t{129} << 20) + 1, ' ');
  EXPECT_EQ(session.ask(line), "(error) ERR line 2: longer than 129 MiB; split the entry");
  EXPECT_EQ(session.ask("PING"), "PONG");
}

TEST_F(FrontEnd, ATerminalGetsAPrompt) {
  const File terminal(fdopen(posix_openpt(O_RDWR | O_NOCTTY | O_CLOEXEC), "r"));
  ASSERT_NE(terminal, nullptr);
  const int master = fileno(terminal.get());
  ASSERT_EQ(unlockpt(master), 0);
  const std::string device = ptsname(master);
  // The echo could land anywhere among the command's own output.
  termios settings{};
  ASSERT_EQ(tcgetattr(master, &settings), 0);
  settings.c_lflag &= ~tcflag_t{ECHO};
  ASSERT_EQ(tcsetattr(master, TCSANOW, &settings), 0);
  const std::string typed = "nope\nexit\n";
  ASSERT_EQ(write(master, typed.data(), typed.size()), std::ssize(typed));

  EXPECT_EQ(output("env SHMQ_HISTORY= TERM=dumb shmq < " + device + " > " + device), "");
  std::string screen(256, '\0');
  screen.resize(std::fread(screen.data(), 1, screen.size(), terminal.get()));
  EXPECT_EQ(screen, "shmq> (error) ERR unknown command 'nope'\r\nshmq> ");
}

// Here, ask("") only reads: a blank line gets no reply.
TEST_F(FrontEnd, SubscribersPrintTheConfirmationAndThenEachMessage) {
  EXPECT_EQ(output("shmq PUBLISH order.q early"), "(integer) 0\n");
  Child by_name(sandbox, "shmq SUBSCRIBE order.q");
  Child by_pattern(sandbox, "shmq --json PSUBSCRIBE 'order.*' 'h[ae]llo'");
  for (const char* line : {R"(1) "subscribe")", R"(2) "order.q")", "3) (integer) 1"}) {
    EXPECT_EQ(by_name.ask(""), line);
  }
  EXPECT_EQ(by_pattern.ask(""), R"(["psubscribe","order.*",1])");
  EXPECT_EQ(by_pattern.ask(""), R"(["psubscribe","h[ae]llo",2])");

  EXPECT_EQ(output("shmq PUBLISH order.q hello"), "(integer) 2\n");
  EXPECT_EQ(output("shmq --json", "PUBLISH hillo 1\nPUBLISH hallo 2\nPUBSUB CHANNELS\n"),
            "0\n1\n[\"order.q\"]\n");
  for (const char* line : {R"(1) "message")", R"(2) "order.q")", R"(3) "hello")"}) {
    EXPECT_EQ(by_name.ask(""), line);
  }
  EXPECT_EQ(by_pattern.ask(""), R"(["pmessage","order.*","order.q","hello"])");
  EXPECT_EQ(by_pattern.ask(""), R"(["pmessage","h[ae]llo","hallo","2"])");

  kill(by_name.pid(), SIGKILL);
  by_name.finish();
  EXPECT_EQ(output("shmq PUBLISH order.q again"), "(integer) 1\n");
  std::filesystem::remove_all(sandbox.store());
  const Outcome end = by_pattern.finish();
  EXPECT_EQ(end.status, 1);
  EXPECT_NE(end.out.find("ERR the subscriptions have ended"), std::string::npos) << end.out;
}

TEST_F(FrontEnd, LineModePrintsMessagesWhileItWaitsForCommands) {
  Child session(sandbox, "shmq --json");
  EXPECT_EQ(session.ask("PSUBSCRIBE a*"), R"(["psubscribe","a*",1])");
  EXPECT_EQ(session.ask("SUBSCRIBE a"), R"(["subscribe","a",2])");
  EXPECT_EQ(output("shmq PUBLISH a hi"), "(integer) 2\n");
  EXPECT_EQ(session.ask(""), R"(["message","a","hi"])");
  EXPECT_EQ(session.ask(""), R"(["pmessage","a*","a","hi"])");
  EXPECT_TRUE(session.ask("XLEN s").starts_with(R"({"error":"ERR Can't execute 'xlen')"));
  EXPECT_EQ(session.ask("PING"), R"(["pong",""])");
  EXPECT_EQ(session.ask("UNSUBSCRIBE"), R"(["unsubscribe","a",1])");
  EXPECT_EQ(session.ask("UNSUBSCRIBE"), R"(["unsubscribe",null,1])");
  EXPECT_EQ(session.ask("PUNSUBSCRIBE"), R"(["punsubscribe","a*",0])");
  EXPECT_EQ(session.ask("XLEN s"), "0");
  EXPECT_EQ(session.finish().out, "");
}

TEST_F(FrontEnd, AStoppedSubscriberSaysHowManyMessagesItMissed) {
  Child subscriber(sandbox, "shmq --json SUBSCRIBE a");
  EXPECT_EQ(subscriber.ask(""), R"(["subscribe","a",1])");
  subscriber.await_sleep();
  kill(subscriber.pid(), SIGSTOP);
  const Store store = Store::open(sandbox.store());
  const std::string payload(100'000, 'x');
  for (int message = 0; message < 200; ++message) store.publish("a", payload);
  store.publish("a", "last");
  kill(subscriber.pid(), SIGCONT);

  int received = 0;
  int missed = 0;
  for (std::string line; (line = subscriber.ask("")) != R"(["message","a","last"])";) {
    const std::string_view notice = R"(["missed",)";
    line.starts_with(notice) ? missed += std::stoi(line.substr(notice.size())) : ++received;
  }
  EXPECT_GT(missed, 100);
  EXPECT_EQ(missed + received, 200);
}

}  // namespace
}  // namespace shmq::cli_test
