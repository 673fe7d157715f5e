// The inspector's commands, as a user runs them. Those for a terminal run in tmux.
#include <csignal>
#include <fstream>

#include "format/stream_file.hpp"
#include "inspect/fixture.hpp"
#include "support/asleep.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;
using cli_test::Outcome;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

const std::string nasty = "a\x1b[2J\"\\\n\xff\xc2\x9b caf\xc3\xa9";

TEST_F(Inspector, LookingCreatesNoStore) {
  for (const char* command : {"ls", "inspect k", "tail k", "doctor", "doctor --repair", "metrics",
                              "configure", "rm", "sync", "snapshot save file"}) {
    EXPECT_THAT(refusal(std::string("shmq ") + command), HasSubstr("there is no store"));
  }
  EXPECT_THAT(refusal("shmq insepct k"), HasSubstr("Did you mean shmq inspect?"));
  EXPECT_THAT(refusal("shmq xrang k"), HasSubstr("Did you mean XRANGE?"));
  EXPECT_FALSE(fs::exists(sandbox.store()));
}

TEST_F(Inspector, ListsKeysAndStores) {
  make_stuck("orders");
  open().list("jobs").push(Side::left, "x");
  open().keys().set("stock", "100");
  std::ofstream(sandbox.store() + "/broken.stream") << "rubbish";
  EXPECT_THAT(output("shmq ls"), AllOf(ContainsRegex("broken.stream +unknown .* unreadable\n"),
                                       ContainsRegex("jobs +list +1 "),
                                       ContainsRegex("orders +stream .* 64 KiB +100% +- +full\n"),
                                       ContainsRegex("stock +string +3 ")));
  EXPECT_THAT(output("shmq ls --json"),
              HasSubstr(R"({"key":"stock","type":"string","state":"ok",)"));

  const ScratchDirectory in_memory;
  Store::open(in_memory.path().native()).stream("s");
  EXPECT_THAT(output("env -u SHMQ_STORE shmq ls"),
              ContainsRegex(in_memory.path().filename().native() + " +1 "));
}

TEST_F(Inspector, SaysWhatHoldsTheRoom) {
  make_stuck("orders");
  EXPECT_THAT(output("shmq inspect orders"),
              AllOf(ContainsRegex("w1 +billing +[0-9]+ +dead +10 "), HasSubstr("[#####"),
                    HasSubstr("It is full. The room is held by consumer \"w1\"")));
  EXPECT_THAT(output("shmq --json inspect orders"),
              HasSubstr(R"("room":{"cause":"pending","group":"billing")"));
  open().stream("orders").destroy_group("billing");
  EXPECT_THAT(output("shmq inspect orders"), HasSubstr("with no group"));
  EXPECT_THAT(refusal("shmq inspect other"), HasSubstr("there is no key"));
}

TEST_F(Inspector, AdvisesWhatFreesTheRoom) {
  make_stuck("orders");
  const auto advice = [&] { return output("shmq inspect orders | tr '\\n' ' '"); };
  EXPECT_THAT(advice(), HasSubstr("Start a worker, which takes over its entries, or XACK them."));
  const Group group = open().stream("orders").group("billing");
  Consumer living = group.consumer("living");
  static_cast<void>(living.claim_idle(std::chrono::milliseconds(0), all));
  EXPECT_THAT(advice(), HasSubstr("start a worker with a lease, or XACK its entries."));
  group.release(std::vector{group.pending({.count = 1}).at(0).id});
  EXPECT_THAT(advice(), HasSubstr("awaits a claim. Start a worker, or XACK it."));
}

TEST_F(Inspector, ALoadedConsumerHasNoProcess) {
  make_stuck("orders");
  output("shmq snapshot save saved");
  output("shmq DEL orders");
  output("shmq snapshot load saved");
  EXPECT_THAT(output("shmq inspect orders"), ContainsRegex("w1 +billing +- +dead +10 "));
}

TEST_F(Inspector, UsersBytesStayData) {
  const Stream stream = open().stream(nasty);
  stream.add({{nasty, nasty}});
  static_cast<void>(stream.group(nasty).consumer(nasty).read());
  std::ofstream(sandbox.path() / "name") << nasty;
  std::ofstream(sandbox.store() + "/" + nasty + ".stream") << "rubbish";
  for (const std::string command : {"ls", "ls --names", "inspect \"$(cat name)\"",
                                    "tail \"$(cat name)\"", "metrics", "doctor"}) {
    for (const std::string format : {"", "--json "}) {
      const std::string text = run("env LC_ALL=C.UTF-8 shmq " + format + command).out;
      EXPECT_EQ(text.find_first_of("\x1b\xff\x9b"), std::string::npos) << command;
      if (format.empty()) {
        EXPECT_THAT(text, HasSubstr("caf\xc3\xa9")) << command;
      } else {
        EXPECT_THAT(text, HasSubstr("{\"hex\":\"611b5b324a225c0affc29b20636166c3a9")) << command;
      }
    }
  }
}

TEST_F(Inspector, PromtoolAcceptsTheMetrics) {
  make_stuck("orders");
  make_stuck(nasty);
  open().stream("").group(nasty);
  open().list("jobs").push(Side::left, "x");
  const std::string metrics = output("shmq metrics");
  EXPECT_THAT(metrics, HasSubstr("shmq_group_pending_with_dead{store=\"" + sandbox.store() +
                                 "\",key=\"orders\",group=\"billing\"} 10\n"));
  const Outcome checked = run("\"${SHMQ_PROMTOOL:-promtool}\" check metrics", metrics);
  if (checked.status == 127 && std::getenv("SHMQ_PROMTOOL") == nullptr) {
    GTEST_SKIP() << "promtool is not on the PATH, and SHMQ_PROMTOOL does not name it";
  }
  EXPECT_EQ(checked.status, 0);
  EXPECT_EQ(checked.out + checked.err, "");
}

TEST_F(Inspector, PutAndTailMakeAPipeline) {
  output("shmq put text", "\xEF\xBB\xBFone\r\n\ntwo \xff\nlast");
  EXPECT_EQ(output("shmq tail --values text"), "one\n\ntwo \xff\nlast\n");
  EXPECT_THAT(output("shmq tail -n 2 text"),
              ContainsRegex("^[0-9]+-[0-9]+ payload=\"two \\\\xff\"\n"));

  const std::string printed = output("shmq --json tail --from 0 text");
  EXPECT_THAT(output("shmq --json put --keep-ids copy", printed),
              HasSubstr(R"({"added":4,"skipped":0,)"));
  EXPECT_EQ(output("shmq --json tail copy"), printed);

  output("shmq --json put objects",
         R"({"a":"\u00e9","a":1.10,"n":123456789012345678901,"o":{"k":[null,"\""]}})"
         "\n\n");
  EXPECT_EQ(output("shmq tail --values objects"),
            "\xc3\xa9\t1.10\t123456789012345678901\t{\"k\":[null,\"\\\"\"]}\n");

  open().list("list").push(Side::right, "first");
  output("shmq put list", "second\n");
  EXPECT_EQ(open().list("list").at(1), "second");
}

TEST_F(Inspector, PutNamesABadLine) {
  const std::string lines =
      "{\"n\":1}\n\n{\"n\":\n[1]\n{}\n{\"n\":2}\n" + ("{\"n\":" + std::string(100'000, '['));
  EXPECT_THAT(refusal("shmq --json put a", lines),
              AllOf(HasSubstr("line 3: not JSON"), HasSubstr("1 line was added")));
  EXPECT_EQ(open().stream("a").length(), 1U);
  EXPECT_THAT(refusal("shmq --json put --keep-going b", lines),
              ContainsRegex("line 3.*line 4.*line 5.*line 7"));
  EXPECT_EQ(output("shmq tail --values b"), "1\n2\n");
  EXPECT_THAT(refusal("shmq put c", std::string("\xFF\xFEx\0\n\0", 6)), HasSubstr("iconv"));

  output("shmq create small --capacity 16k");
  EXPECT_THAT(refusal("shmq put small", "x\n" + std::string(9000, 'x')), HasSubstr("line 2: "));
  make_stuck("full");
  EXPECT_THAT(refusal("shmq put full --timeout 10ms", std::string(100, 'x')),
              ContainsRegex("line 1: .* is full"));
}

TEST_F(Inspector, PutWaitsForRoom) {
  make_stuck("full");
  std::ofstream(sandbox.path() / "line") << std::string(100, 'x');
  cli_test::Child put(sandbox, "shmq put full < line");
  ASSERT_TRUE(eventually(
      [&] { return output("shmq inspect full").find("blocked on it") != std::string::npos; }));
  open().stream("full").trim_to_length(0);
  EXPECT_EQ(put.finish().status, 0);
  EXPECT_EQ(open().stream("full").length(), 1U);
}

TEST_F(Inspector, PutCountsNoRefusalWhileItsBatchWaits) {
  make_stuck("full");
  const auto view = [&] { return Observer::open(sandbox.store()).key("full").value(); };
  const std::uint64_t refused = view().refused;
  std::ofstream(sandbox.path() / "lines") << std::string(50, 'x') << "\ny\n";
  const auto start = std::chrono::steady_clock::now();
  cli_test::Child put(sandbox, "shmq put full < lines");
  ASSERT_TRUE(eventually([&] { return view().blocked_writers.size() == 1; }));
  // It does count once it has waited for a second, as it may have on a busy machine.
  EXPECT_TRUE(view().refused == refused || std::chrono::steady_clock::now() - start >= 1s);
  open().stream("full").trim_to_length(0);
  EXPECT_EQ(put.finish().status, 0);
}

TEST_F(Inspector, TailBeginsAtAnIdOrATime) {
  const Stream stream = open().stream("s");
  constexpr std::uint64_t noon = 946'728'000'000;  // 2000-01-01T12:00Z
  stream.add({{"n", "a"}}, {.id = Id{noon - 1, 0}});
  stream.add({{"n", "b"}}, {.id = Id{noon, 0}});
  stream.add({{"n", "c"}});
  for (const char* start :
       {"--from 946728000000", "--since 2000-01-01T12:00Z",
        "--since '2000-01-01 14:00:00.000+02:00'", "--since 2000-01-01T07:00", "-n 2"}) {
    EXPECT_EQ(output(std::string("env TZ=EST5 shmq tail --values s ") + start), "b\nc\n") << start;
  }
  EXPECT_EQ(output("shmq tail --values --since 1h s"), "c\n");
  for (const char* time : {"01/02/2000", "2000-02-30", "2000-01-01T25:00", "5"}) {
    EXPECT_THAT(refusal(std::string("shmq tail s --since ") + time, {}, 2),
                HasSubstr("expected an age"));
  }
}

TEST_F(Inspector, TailSaysWhenItWasOverrun) {
  const Stream stream = open().stream("s");
  stream.add({{"n", "first"}});
  cli_test::Child tail(sandbox, "shmq tail -f --values s");
  EXPECT_EQ(tail.ask(""), "first");
  pause_asleep(tail.pid());
  for (const char* value : {"lost", "lost", "kept"}) stream.add({{"n", value}}, {.max_length = 1});
  ::kill(tail.pid(), SIGCONT);
  EXPECT_EQ(tail.ask(""), "kept");
  stream.destroy();
  const Outcome outcome = tail.finish();
  EXPECT_EQ(outcome.status, 1);
  EXPECT_THAT(outcome.err, AllOf(HasSubstr("overrun: 2 entries"), HasSubstr("was deleted")));
}

TEST_F(Inspector, CreatesAndConfigures) {
  EXPECT_THAT(output("shmq create s --capacity 64MiB --policy drop-oldest --mode 640"),
              AllOf(HasSubstr("mode 640"), HasSubstr("capacity 64 MiB, policy drop_oldest")));
  output("shmq create s --capacity '65536 kb'");
  EXPECT_THAT(refusal("shmq create s --capacity 1g"), HasSubstr("shmq configure"));
  EXPECT_THAT(output("shmq --json configure s --capacity 1.5g --policy KEEP_ALL"),
              HasSubstr(R"("capacity":1610612736,"policy":"keep_all")"));
  for (const char* size : {"64", "1,5g", "-1", "1e99g", "g", "0x10m", "1g1", "nan", "200g"}) {
    EXPECT_THAT(refusal(std::string("shmq configure s --capacity=") + size, {}, 2),
                HasSubstr("expected"))
        << size;
  }
  EXPECT_THAT(refusal("shmq configure other --capacity 1m"), HasSubstr("there is no key"));

  output("shmq configure --mode 600 --sync 250ms");
  EXPECT_EQ(fs::status(sandbox.store()).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(sandbox.store() + "/s.stream").permissions(), fs::perms(0600));
  const Store store = Store::open(sandbox.store());
  EXPECT_EQ(store.sync_policy(),
            store.is_durable() ? SyncPolicy::every(250ms) : SyncPolicy::never());
}

TEST_F(Inspector, SyncsAndChoosesWhen) {
  const Store store = open();
  if (!store.is_durable()) GTEST_SKIP() << "the temporary directory is in memory";
  store.stream("s").add({{"f", "v"}});
  const auto synced_entries = [&] {
    std::uint64_t position = 0;
    std::ifstream(store.path() / "s.stream")
        .seekg(offsetof(format::StreamHeader, durability.synced_end))
        .read(reinterpret_cast<char*>(&position), sizeof position);
    return position;
  };
  EXPECT_EQ(output("shmq sync --show"), "never\n");
  EXPECT_EQ(synced_entries(), 0U);
  EXPECT_EQ(output("shmq sync"), "");
  EXPECT_EQ(synced_entries(), 1U);

  output("shmq sync --set 50ms");
  EXPECT_THAT(refusal("shmq create --sync never"), HasSubstr("50ms"));
  EXPECT_EQ(store.sync_policy(), SyncPolicy::every(50ms));
  EXPECT_EQ(output("shmq sync --show --json"), R"({"sync":"50ms"})"
                                               "\n");
  EXPECT_EQ(output("shmq --json CONFIG GET 'append*'"), R"({"appendfsync":"50ms"})"
                                                        "\n");
  for (const auto& [word, policy] : {std::pair{"everysec", SyncPolicy::every(1s)},
                                     {"no", SyncPolicy::never()},
                                     {"always", SyncPolicy::always()}}) {
    output(std::string("shmq CONFIG SET AppendFsync ") + word);
    EXPECT_EQ(store.sync_policy(), policy);
    EXPECT_THAT(output("shmq CONFIG GET appendfsync"), HasSubstr(word));
  }

  EXPECT_THAT(refusal("shmq sync --set 50", {}, 2), HasSubstr("from 1ms to 1d"));
  EXPECT_THAT(refusal("shmq sync --set never --show", {}, 2), HasSubstr("choose one"));
  EXPECT_THAT(refusal("shmq CONFIG SET notify-keyspace-events KEA appendfsync often"),
              HasSubstr("everysec, always, no"));
  EXPECT_THAT(refusal("shmq CONFIG SET appendfsync no notify-keyspace-events '?'"),
              HasSubstr("Invalid event class"));
  EXPECT_EQ(store.sync_policy(), SyncPolicy::always());
  EXPECT_EQ(store.keys().events(), "");
}

TEST_F(Inspector, PromisesNoSyncInMemory) {
  const ScratchDirectory in_memory;
  const std::string shmq = "shmq --store " + in_memory.path().native();
  EXPECT_EQ(output(shmq + " CONFIG SET appendfsync no"), "OK\n");
  EXPECT_EQ(output(shmq + " sync --show"), "in memory\n");
  for (const char* command : {" sync", " sync --set always", " CONFIG SET appendfsync always"}) {
    EXPECT_THAT(refusal(shmq + command), HasSubstr("is in memory"));
  }
}

TEST_F(Inspector, SavesAndLoadsSnapshots) {
  make_stuck("orders");
  open().list("jobs").push(Side::left, "x");
  const Outcome saved = run("shmq snapshot save 'my file'");
  EXPECT_THAT(saved.out, ContainsRegex("^Saved 1 stream .*, 1 list .1 element. and 0 strings"));
  EXPECT_EQ(saved.err, "");  // It is no terminal.
  EXPECT_THAT(refusal("shmq snapshot save 'my file'"), HasSubstr("add --replace"));
  output("shmq snapshot SAVE 'my file' --replace");
  EXPECT_THAT(output("shmq snapshot check 'my file'"), HasSubstr("intact"));

  EXPECT_THAT(output("shmq snapshot load 'my file' --store ./copy --json"),
              HasSubstr(R"("lists":1,"elements":1,"strings":0,"expired":0})"));
  EXPECT_EQ(output("shmq --store ./copy XPENDING orders billing"),
            output("shmq XPENDING orders billing"));
  output("shmq LPUSH jobs y");
  EXPECT_THAT(refusal("shmq snapshot load 'my file'"),
              AllOf(HasSubstr("nothing was loaded"), HasSubstr("add --replace")));
  EXPECT_EQ(open().list("jobs").length(), 2U);
  output("shmq snapshot --replace -- load 'my file'");
  EXPECT_EQ(open().list("jobs").length(), 1U);

  EXPECT_THAT(refusal("shmq snapshot load input", "REDIS0012"), HasSubstr("is not a snapshot"));
  EXPECT_THAT(refusal("shmq snapshot load missing"), HasSubstr("No such file"));
  EXPECT_THAT(refusal("shmq snapshot restore x", {}, 2), HasSubstr("save, load or check"));
  EXPECT_THAT(refusal("shmq snapshot save", {}, 2), HasSubstr("FILE is missing"));
  EXPECT_THAT(refusal("shmq snapshot save -", {}, 2), HasSubstr("not a pipe"));
}

TEST_F(Inspector, DoctorAsksBeforeALoss) {
  make_stuck("orders");
  EXPECT_THAT(output("shmq doctor"), HasSubstr("is healthy"));
  const fs::path file = sandbox.store() + "/orders.stream";
  fs::permissions(file, fs::perms(0666));
  EXPECT_THAT(run("shmq doctor").out, HasSubstr("it has mode 666"));
  output("shmq doctor --repair");

  const auto size = fs::file_size(file);
  fs::resize_file(file, size / 1000 * 500);
  for (const char* command : {"shmq doctor", "shmq doctor --repair"}) {
    const Outcome outcome = run(command, "y\n");
    EXPECT_EQ(outcome.status, 1);
    EXPECT_THAT(outcome.out,
                AllOf(HasSubstr("cut short"), HasSubstr("remedy: "), HasSubstr("would lose: ")));
    EXPECT_FALSE(fs::exists(file.native() + ".damaged"));
  }
  EXPECT_THAT(output("shmq --json doctor --repair --yes"),
              ContainsRegex("\"unhealthy\".*\n.*\"healthy\""));
  output("shmq XADD orders '*' a b");
}

// In a mount namespace of its own, with a small /dev/shm and a made-up systemd.
TEST_F(Inspector, DoctorLooksAtTheSurroundings) {
  const std::string prepare =
      "mount -t tmpfs -o size=2m none /dev/shm && mount -t tmpfs none /run && "
      "mkdir -p /run/systemd/seats /run/systemd/logind.conf.d && export SHMQ_STORE=s && "
      "echo entry | shmq put k && chown -R 54321 /dev/shm/s || exit 9\n";
  if (run("unshare --mount sh", prepare).status != 0) GTEST_SKIP() << "this user cannot mount";
  const auto doctor_after = [&](const std::string& setting, const std::string& more) {
    return run("unshare --mount sh", prepare + "echo 'RemoveIPC = " + setting +
                                         "' > /run/systemd/logind.conf.d/zz.conf; " + more +
                                         "shmq doctor");
  };
  const Outcome warned = doctor_after("yes", "");
  EXPECT_EQ(warned.status, 0);
  EXPECT_THAT(warned.out, HasSubstr("when uid 54321 logs out"));
  const Outcome full = doctor_after("no", "cat /dev/zero > /dev/shm/ballast; shmq tail k; ");
  EXPECT_EQ(full.status, 1);
  EXPECT_THAT(full.out, AllOf(HasSubstr("payload=entry"), HasSubstr("the file system is full"),
                              Not(HasSubstr("logs out"))));
}

TEST_F(Inspector, RemovesOnlyAFinishedStoreAndOnlyItsOwnFiles) {
  make_stuck("orders");
  EXPECT_THAT(refusal("shmq rm"), AllOf(HasSubstr("10 pending"), HasSubstr("--force")));
  {
    const Store attached = open();
    attached.destroy_stream("orders");
    EXPECT_THAT(refusal("shmq rm"), HasSubstr("in use by process " + std::to_string(::getpid())));
  }
  EXPECT_THAT(refusal("env -u SHMQ_STORE shmq --store ./store rm orders", {}, 2), HasSubstr("DEL"));
  output("shmq rm");
  EXPECT_FALSE(fs::exists(sandbox.store()));

  make_stuck("orders");
  for (const char* name : {"/notes.txt", "/video.stream"})
    std::ofstream(sandbox.store() + name) << "mine";
  fs::create_symlink("../elsewhere", sandbox.store() + "/link.stream");
  EXPECT_THAT(output("shmq --json rm --force"),
              HasSubstr(R"("left":["link.stream","notes.txt","video.stream"])"));
  std::ofstream(sandbox.store() + "/store") << "mine";
  EXPECT_THAT(refusal("shmq rm --force"), HasSubstr("is not a store"));
  EXPECT_EQ(std::distance(fs::directory_iterator(sandbox.store()), {}), 4);
}

TEST_F(Inspector, EveryCommandHasHelp) {
  std::istringstream names(output("shmq help --names"));
  int count = 0;
  for (std::string name; std::getline(names, name); ++count) {
    EXPECT_THAT(output("shmq help " + name), ContainsRegex("Usage: (shmq )?" + name));
  }
  EXPECT_GT(count, 40);
  EXPECT_EQ(output("shmq xadd --help"), output("shmq help XADD"));
}

TEST_F(Inspector, BashCompletesWithoutRunningNames) {
  for (const char* name : {"orders", "order:1", "o$(touch ran)"}) open().stream(name);
  const auto complete = [&](const std::string& words) {
    return output(
        "bash",
        "source " SHMQ_COMPLETION "; COMP_WORDBREAKS=' :='; COMP_WORDS=(shmq " + words +
            "); COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); _shmq shmq; echo \"${COMPREPLY[*]}\"");
  };
  EXPECT_EQ(complete("ins"), "inspect\n");
  EXPECT_EQ(complete("xreadg"), "XREADGROUP\n");
  EXPECT_EQ(complete("tail --f"), "--follow --from\n");
  EXPECT_EQ(complete("create k --policy d"), "drop_oldest\n");
  EXPECT_EQ(complete("inspect o"), "o\\$\\(touch\\ ran\\) order:1 orders\n");
  EXPECT_EQ(complete("snapshot l"), "load\n");
  EXPECT_EQ(complete("snapshot load o"), "\n");  // Left to bash, which offers files.
  EXPECT_EQ(complete("inspect order :"), "1\n");
  EXPECT_FALSE(fs::exists(sandbox.path() / "ran"));
}

TEST_F(InTerminal, SnapshotsShowProgressAndWipeIt) {
  for (std::uint64_t key = 0; key < 40; ++key) add_keyed(open().stream("s"), key, 64 * kib);
  start("tmux pipe-pane \"cat > typed\"; shmq snapshot save f; shmq snapshot load f --replace");
  await("^Saved 1 stream [^\n]*\nLoaded 1 stream [^%]*restored 0");
  std::string typed;
  ASSERT_TRUE(
      eventually([&] { return (typed = output("cat typed")).find("restored") != typed.npos; }));
  for (const std::string verb : {"Saving", "Checking", "Loading"}) {
    EXPECT_THAT(typed, ContainsRegex(verb + " \\[#+\\.+\\] [0-9]+%.*" + verb + " \\[#+\\] 100%"));
  }
}

TEST_F(InTerminal, TopSortsDrillsDownResizesAndRestores) {
  const ScratchDirectory in_memory;
  const std::string path = in_memory.path() / "s";
  const Store store = Store::open(path);
  for (int number = 0; number < 1000; ++number) store.stream("stream-" + std::to_string(number));
  const Stream busy = store.stream("busy", {.capacity = 64 * kib});
  fill(busy);
  const Consumer consumer = busy.group("billing").consumer("w1");
  start("shmq top --interval 500ms " + path);
  EXPECT_THAT(await("1001 keys.*TREND\nbusy .*full.* 1/1001"), HasSubstr("\x1b[31m"));
  tmux("send-keys End");
  await("stream-999 [^\n]*\nq quit.* 1001/1001");
  tmux("send-keys r");
  await("TREND\nstream-999 ");
  tmux("send-keys / b u s Enter Enter");
  await("It is full.*\nbilling ");
  tmux("send-keys Enter");
  await("\nw1 +" + std::to_string(::getpid()) + " +alive");
  tmux("resize-window -x 3 -y 2");
  tmux("resize-window -x 120 -y 40");
  await("\nq quit[^\n]{105,}1/1");
  tmux("send-keys q");
  EXPECT_THAT(await("restored 0"), Not(HasSubstr("shmq top")));
}

TEST_F(InTerminal, TopRespectsNoColorAndRestoresAfterASignal) {
  make_stuck("orders");
  EXPECT_THAT(refusal("shmq top"), HasSubstr("for a terminal"));
  start("trap : INT; NO_COLOR=1 shmq top");
  EXPECT_THAT(await("orders .*full"), Not(ContainsRegex("\x1b\\[3[0-8]")));
  tmux("send-keys C-c");
  await("restored 0");
}

TEST_F(InTerminal, ThePromptEditsAndRemembers) {
  start("shmq; echo again; shmq");
  await("shmq>");
  tmux("send-keys 'ING caf\xc3\xa9' C-a P Enter");
  await("\"caf.xc3.xa9\"\nshmq>");
  tmux("send-keys 'xlne k' Enter");
  await("Did you mean XLEN.\nshmq>");
  tmux("send-keys C-d");
  await("again\nshmq>");
  tmux("send-keys Up Up BSpace Enter");
  await("\"caf\"\nshmq>");
  EXPECT_EQ(fs::status(sandbox.path() / "history").permissions(), fs::perms(0600));
  tmux("send-keys xreadg Tab");
  await("shmq> XREADGROUP");
}

}  // namespace
}  // namespace shmq::test
