// `shmq work`, with real programs and signals.
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <functional>
#include <sstream>
#include <string>

#include <shmq/shmq.hpp>

#include "commands_fixture.hpp"

namespace shmq::cli_test {
namespace {

using namespace std::chrono_literals;
namespace fs = std::filesystem;

std::string contents(const fs::path& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return text.str();
}

void await(const std::function<bool()>& condition) {
  const auto end = std::chrono::steady_clock::now() + 60s;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > end) throw std::runtime_error("waited in vain");
    usleep(2000);
  }
}

class Work : public Commands {
 protected:
  void write_program(const std::string& text) const {
    std::ofstream(sandbox.path() / "program") << text;
    fs::permissions(sandbox.path() / "program", fs::perms::owner_all);
  }
  void write_script(const std::string& body) const { write_program("#!/bin/sh\n" + body + "\n"); }

  /// A line that the program writes to a file.
  [[nodiscard]] std::string await_line(const std::string& file) const {
    await([&] { return contents(sandbox.path() / file).ends_with('\n'); });
    return contents(sandbox.path() / file);
  }

  void await_drained() {
    await([&] {
      const std::string info = session.ask("XINFO GROUPS s");
      return info.find(R"("pending":0)") != std::string::npos && info.ends_with(R"("lag":0}])");
    });
  }

  static Outcome stop(Child& worker, int signal = SIGTERM) {
    kill(worker.pid(), signal);
    Outcome outcome = worker.finish();
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    return outcome;
  }

  Outcome drain(const std::string& command) {
    Child worker(sandbox, command);
    await_drained();
    return stop(worker);
  }

  void expect_refusal(const std::string& words, int status, const std::string& message) const {
    const Outcome outcome = run(sandbox, "shmq work " + words);
    EXPECT_EQ(outcome.status, status) << words;
    EXPECT_NE(outcome.err.find(message), std::string::npos) << words << ": " << outcome.err;
  }
};

TEST_F(Work, EachEntryGoesToTheProgramAsALineOfJson) {
  Child worker(sandbox, "shmq work s g -- cat");
  await([&] { return session.ask("XINFO GROUPS s").starts_with("[{"); });
  expect({{R"(XADD s 1 a "caf\xc3\xa9\n" a 2 "\xff" "\xfe\x00")", R"("1-0")"}, add("s", 2)});
  await_drained();
  const Outcome outcome = stop(worker);
  EXPECT_EQ(outcome.out,
            R"({"stream":"s","group":"g","id":"1-0","deliveries":1,"fields":)"
            R"([["a","caf\u00e9\n"],["a","2"],[{"hex":"ff"},{"hex":"fe00"}]]})"
            "\n"
            R"({"stream":"s","group":"g","id":"2-0","deliveries":1,"fields":[["f","v"]]})"
            "\n");
  EXPECT_EQ(outcome.err, "");
  expect({{"XINFO CONSUMERS s g", "[]"}, {"XLEN s", "2"}});
}

TEST_F(Work, TheProgramGetsItsWordsUntouched) {
  expect({add("s", 1)});
  EXPECT_EQ(drain("env SHMQ_STORE=./other shmq --store ./store work -- s -g -- "
                  "printf '<%s>' '$HOME;*' '' '[a,b]' -- --help ++")
                .out,
            "<$HOME;*><><[a,b]><--><--help><++>");
  EXPECT_FALSE(fs::exists(sandbox.path() / "other"));
}

TEST_F(Work, AFailingEntryIsRetriedAndThenBecomesADeadLetter) {
  write_script(R"(case $(cat) in *'"1-0"'*) exit 3;; *'"2-0"'*) kill -KILL $$;; )"
               R"(*'"deliveries":1'*) exit 1;; esac)");
  expect({add("s", 1), add("s", 2), add("s", 3)});
  const Outcome outcome = drain("shmq work s g --max-deliveries 2 --retry-delay 1ms -- ./program");
  const auto letter = [](const std::string& id, const std::string& why) {
    return R"(*["dead.stream","s","dead.group","g","dead.id",")" + id +
           R"(","dead.deliveries","2","dead.error","the program )" + why + R"(","f","v"]*)";
  };
  expect({{"XLEN s:g:dead", "2"},
          {"XRANGE s:g:dead - +", letter("1-0", "exited with status 3")},
          {"XRANGE s:g:dead - +", letter("2-0", "was killed by signal 9 (Killed)")}});
  expect_reply({"events",
                "shmq work: 1-0 (delivery 1) failed and will be tried again: the program exited "
                "with status 3\n*shmq work: 1-0 (delivery 2) is now a dead letter: *"},
               outcome.err);
}

TEST_F(Work, AProgramThatWaitsForTheTerminalFails) {
  write_script("kill -TTIN $$");
  expect({add("s", 1)});
  drain("shmq work s g --max-deliveries 1 -- ./program");
  expect({{"XRANGE s:g:dead - +", "*waited for the terminal*"}});
}

TEST_F(Work, EventsAreJsonOnRequest) {
  expect({add("s", 1)});
  EXPECT_EQ(drain("shmq work --json --max-deliveries=1 --dead-letter-stream d s g -- false").err,
            R"({"event":"dead-lettered","id":"1-0","deliveries":1,)"
            R"("reason":"the program exited with status 1"})"
            "\n");
  expect({{"XLEN d", "1"}});
}

TEST_F(Work, SaysHowManyEntriesItsGroupMissed) {
  expect({add("s", 1), add("s", 2), add("s", 3), {"XTRIM s MAXLEN 1", "2"}});
  EXPECT_EQ(drain("shmq work s g -- true").err,
            "shmq work: entries overwritten, trimmed or deleted before the group could read them: "
            "2\n");
  expect({add("s", 4), add("s", 5), {"XTRIM s MAXLEN 1", "2"}});
  EXPECT_EQ(drain("shmq work --json s g -- true").err, "{\"event\":\"missed\",\"count\":1}\n");
}

TEST_F(Work, EventsEscapeWhatTheyQuote) {
  const std::string name = "d\x1b[2J\xff";
  Store::open(sandbox.store()).stream(name).add({{"f", "v"}}, {.id = Id::max()});
  expect({add("s", 1)});
  Child worker(sandbox, "shmq work s g --max-deliveries 1 --dead-letter-stream '" + name +
                            "' -- false 2> events");
  const std::string events = await_line("events");
  stop(worker);
  EXPECT_NE(events.find("stays pending"), std::string::npos) << events;
  EXPECT_EQ(events.find_first_of("\x1b\xff"), std::string::npos) << events;
}

TEST_F(Work, ASignalFinishesTheEntryInHandAndTakesNoOther) {
  // Like a terminal, the program signals the worker's whole process group.
  expect({add("s", 1), add("s", 2), add("s", 3)});
  for (const std::string signal : {"INT", "TERM"}) {
    write_script("kill -s " + signal + " -- -$PPID; sleep 0.2; echo done");
    const Outcome outcome = run(sandbox, "setsid shmq work s g -- ./program");
    EXPECT_EQ(outcome.status, 0) << outcome.err;
    EXPECT_EQ(outcome.out, "done\n");
  }
  expect({{"XINFO GROUPS s", R"(*"consumers":0,"pending":0,*"lag":1}])"}});
}

TEST_F(Work, TheProgramAndItsChildrenDieWithTheWorkerAndAnotherTakesOver) {
  write_script("sleep 600 & echo $$ > started; wait");
  for (const int signal : {SIGKILL, SIGINT}) {
    fs::remove(sandbox.path() / "started");
    session.ask("XADD s * f v");
    Child worker(sandbox, "shmq work s g -- ./program");
    EXPECT_GT(std::stoi(await_line("started")), 0);
    // It takes a second SIGINT, a while after the first.
    await([&] { return kill(worker.pid(), signal) == 0 && worker.state() == 'Z'; });
    // Its output ends only when the last process that shares it has gone.
    EXPECT_EQ(worker.finish().status, 128 + signal);
    expect_reply({"cat", R"({*"deliveries":2,*)"}, drain("shmq work s g -- cat").out);
  }
}

TEST_F(Work, ALeaseTakesAnEntryFromALivingWorker) {
  write_script("echo > started; until [ -e go ]; do sleep 0.02; done");
  expect({add("s", 1)});
  Child slow(sandbox, "shmq work s g --name slow -- ./program");
  EXPECT_EQ(await_line("started"), "\n");
  expect({{"XPENDING s g", R"([1,"1-0","1-0",[["slow","1"]]])"}});
  expect_refusal("s g --name slow -- true", 1, "slow");
  drain("shmq work s g --lease '0.05 s' -- true");
  std::ofstream(sandbox.path() / "go") << '\n';
  EXPECT_NE(stop(slow).err.find("1-0 (delivery 1) was no longer this worker's"), std::string::npos);
}

TEST_F(Work, ALargeEntryMayBeReadOrIgnored) {
  const Stream stream = Store::open(sandbox.store()).stream("s");
  const std::string value(2 << 20, 'x');
  stream.add({{"f", value}}, {.id = Id{1, 0}});
  EXPECT_EQ(drain("shmq work s g -- true").err, "");
  stream.add({{"f", value}}, {.id = Id{2, 0}});
  EXPECT_EQ(drain("shmq work s g -- cat > copy").err, "");
  EXPECT_TRUE(contents(sandbox.path() / "copy").ends_with('"' + value + "\"]]}\n"));
}

TEST_F(Work, TheProgramInheritsNothingOfTheWorkers) {
  const std::string descriptors = "ls /proc/self/fd";
  expect({add("s", 1)});
  EXPECT_EQ(drain("shmq work s g -- " + descriptors).out, run(sandbox, descriptors).out);
  // Leaves out the real-time signals, two of which are the C library's.
  const std::string signals = R"(sed -nE 's/^(Sig(Blk|Ign)).*(.{7})$/\1 \3/p' /proc/self/status)";
  expect({add("s", 2)});
  EXPECT_EQ(drain("shmq work s g -- " + signals).out, run(sandbox, signals).out);
}

TEST_F(Work, AProgramThatCannotStartEndsTheCommandAndBlamesNoEntry) {
  expect_refusal("s g -- no-such-program", 1, "cannot start 'no-such-program' from PATH");
  expect_refusal("s g -- ./input", 1, "cannot start './input': Permission denied");
  expect_refusal("s g -- /", 1, "Is a directory");
  expect({{"EXISTS s", "0"}, add("s", 1), add("s", 2)});
  for (const char* text : {"exit 0\n", "#!/bin/sh\r\nexit 0\r\n"}) {
    write_program(text);
    expect_refusal("s g --max-deliveries 1 -- ./program", 1, "a script must begin with #!");
    expect({{"XPENDING s g - + 9", R"([["1-0","",-1,0]])"}, {"EXISTS s:g:dead", "0"}});
  }
  expect_reply({"cat", R"(*"1-0","deliveries":1,*"2-0","deliveries":1,*)"},
               drain("shmq work s g --max-deliveries 1 -- cat").out);
}

TEST_F(Work, ATimeoutEndsAProgramAndWhatItHasStarted) {
  session.ask("XADD s 1-1 n 1");
  write_script("(trap '' TERM; exec sleep 600) &\necho $! >child\nwait");
  const Outcome outcome = drain("shmq work --timeout 300ms --max-deliveries 1 s g -- ./program");
  EXPECT_NE(outcome.err.find("ran past --timeout"), std::string::npos) << outcome.err;
  const std::string status = "/proc/" + std::to_string(std::stoi(await_line("child"))) + "/cmdline";
  await([&] { return contents(status).empty(); });
}

TEST_F(Work, StoppingAWholeServiceBlamesNoEntry) {
  session.ask("XADD s 1-1 n 1");
  write_script("echo $$ >pid\nexec sleep 600");
  Child worker(sandbox, "shmq work --max-deliveries 1 s g -- ./program");
  const pid_t program = std::stoi(await_line("pid"));
  kill(worker.pid(), SIGTERM);
  kill(program, SIGTERM);
  EXPECT_NE(worker.finish().err.find("does not count"), std::string::npos);
  EXPECT_EQ(session.ask("XLEN s:g:dead"), "0");
}

TEST_F(Work, EntriesOfOneKeyRunInOrderOnSeveralWorkers) {
  session.ask("XADD s 1-1 key a step first");
  session.ask("XADD s 1-2 key a step second");
  write_script("if grep -q first; then sleep 0.3; echo 1; else echo 2; fi >>order");
  const std::string command = "shmq work --order-by key s g -- ./program";
  Child other(sandbox, command);
  drain(command);
  stop(other);
  EXPECT_EQ(contents(sandbox.path() / "order"), "1\n2\n");
}

TEST_F(Work, DeadLettersAreListedRetriedAndDropped) {
  for (const char* id : {"1-1", "1-2", "1-3"}) session.ask(std::string("XADD s ") + id + " n x");
  drain("shmq work --max-deliveries 1 s g -- false");
  EXPECT_EQ(run(sandbox, "shmq dead list s g 1-2").out,
            "1-2 (delivery 1: \"the program exited with status 1\") n=x\n");

  const Outcome mistaken = run(sandbox, "shmq dead drop s g 1-1 9-9");
  EXPECT_EQ(mistaken.status, 1);
  EXPECT_NE(mistaken.err.find("9-9"), std::string::npos) << mistaken.err;
  EXPECT_EQ(run(sandbox, "shmq dead retry s g 1-1 1-3").out, "Handed back 2 dead letters\n");
  EXPECT_EQ(run(sandbox, "shmq --json dead drop s g").out, "{\"dropped\":1}\n");
  EXPECT_EQ(run(sandbox, "shmq dead list s g").out, "");

  Child worker(sandbox, "shmq work s g -- sh -c 'cat >>got'");
  await(
      [&] { return contents(sandbox.path() / "got").find(R"("id":"1-3")") != std::string::npos; });
  stop(worker);
  EXPECT_NE(run(sandbox, "shmq dead list s nobody").err.find("no group"), std::string::npos);
  EXPECT_EQ(run(sandbox, "shmq dead bury s g").status, 2);
}

TEST_F(Work, PutSchedulesItsLinesAndInspectCountsThem) {
  EXPECT_EQ(run(sandbox, "printf 'a\\nb\\n' | shmq put s --delay 1h").status, 0);
  EXPECT_EQ(run(sandbox, "echo c | shmq put s --at 2001-01-01").status, 0);
  EXPECT_EQ(session.ask("XLEN s"), "1");
  EXPECT_NE(run(sandbox, "shmq inspect s").out.find("2 entries; the next in "), std::string::npos);
  EXPECT_EQ(run(sandbox, "echo d | shmq put s --at 5m").status, 2);
  EXPECT_NE(run(sandbox, "echo d | shmq put s --at 2030-01-01 --delay 1s").err.find("not both"),
            std::string::npos);
}

TEST_F(Work, WrongWordsAreRefusedByName) {
  EXPECT_NE(run(sandbox, "shmq --help").out.find("\n  work "), std::string::npos);
  EXPECT_NE(run(sandbox, "shmq work --help").out.find("--lease TIME"), std::string::npos);
  expect_refusal("", 2, "STREAM is missing");
  expect_refusal("s -- cat x", 2, "GROUP is missing");
  expect_refusal("-- cat x y", 2, "too few operands");
  expect_refusal("s g", 2, "the program is missing");
  expect_refusal("s g cat", 2, "unexpected 'cat'");
  expect_refusal("s g --leash 1s -- cat", 2, "unexpected '--leash'");
  expect_refusal("s g --max-deliveries 0 -- cat", 2, "from 1 to 1048575");
  expect_refusal("s g --lease 0 -- cat", 2, "above zero");
  expect_refusal("s g --lease 1e9d -- cat", 2, "at most 100 years");
  for (const std::string time : {"5", "s", "-1s", "1,5s", "1m30s", "infs", "5x"}) {
    expect_refusal("s g --retry-delay=" + time + " -- cat", 2, "one number and its unit");
  }
  expect({{"EXISTS s", "0"}});
}

}  // namespace
}  // namespace shmq::cli_test
