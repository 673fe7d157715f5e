// Whatever refuses adds or loses entries must show in every one of the inspector's commands.
#include <sys/mount.h>
#include <unistd.h>

#include <deque>
#include <fstream>
#include <map>

#include "inspect/fixture.hpp"
#include "surroundings/volume.hpp"

namespace shmq::test {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

class Health : public Inspector {
 protected:
  [[nodiscard]] Store in_memory() const { return Store::open(path); }
  [[nodiscard]] std::string command(const std::string& words) const {
    return "shmq --store " + path + ' ' + words;
  }
  [[nodiscard]] std::string shmq(const std::string& words) const { return output(command(words)); }
  /// What `doctor` prints when it finds a fault.
  [[nodiscard]] std::string diagnosis(const std::string& options = "") const {
    const cli_test::Outcome outcome = run(command("doctor " + options));
    EXPECT_EQ(outcome.status, 1) << outcome.out;
    return outcome.out;
  }

  /// The samples, by their names and labels.
  [[nodiscard]] std::map<std::string, std::uint64_t> scrape() const {
    std::map<std::string, std::uint64_t> samples;
    std::istringstream lines(shmq("metrics"));
    for (std::string line; std::getline(lines, line);) {
      const std::size_t space = line.rfind(' ');
      if (line[0] != '#') samples[line.substr(0, space)] = std::stoull(line.substr(space));
    }
    return samples;
  }
  /// The value of the one sample of this metric whose labels hold `label`.
  [[nodiscard]] std::uint64_t metric(const std::string& name,
                                     const std::string& label = "key=\"s\"") const {
    std::vector<std::uint64_t> values;
    for (const auto& [series, value] : scrape()) {
      if (series.starts_with(name + '{') && series.find(label) != std::string::npos)
        values.push_back(value);
    }
    EXPECT_EQ(values.size(), 1U) << name;
    return values.at(0);
  }

  /// Runs a worker whose handler always throws, until it has reported this many events.
  static void fail_entries(const Group& group, WorkerOptions options, int events) {
    std::stop_source stop;
    options.on_event = [&](const WorkerEvent&) {
      if (--events == 0) stop.request_stop();
    };
    Worker(
        group, [](const Entry&) { throw std::runtime_error("no"); }, options)
        .run(stop.get_token());
  }

  void in_16_mib(const std::function<void()>& body) const {
    EXPECT_TRUE(Child([&] {
                  ASSERT_TRUE(enter_private_mounts());
                  ASSERT_EQ(::mount("tmpfs", scratch.path().c_str(), "tmpfs", 0, "size=16m"), 0);
                  body();
                }).succeeds());
  }

  ScratchDirectory scratch;
  std::string path = scratch.path() / "s";
};

TEST_F(Health, APinnedStreamIsNotOk) {
  const Stream stream =
      in_memory().stream("s", {.capacity = 8 * mib, .policy = Policy::drop_oldest});
  Reader reader = stream.reader();
  const std::string frame(mib, 'x');
  std::vector<Batch> leaked;
  while (stream.try_add(Message::raw(frame))) leaked.push_back(reader.read());

  const std::string process = std::to_string(::getpid());
  const std::string holder =
      "Process " + process + " has " + std::to_string(leaked.size()) + " batches";
  EXPECT_THAT(shmq("ls"), HasSubstr(" pinned\n"));
  EXPECT_THAT(shmq("ls --json"),
              AllOf(HasSubstr(R"("state":"pinned")"), HasSubstr(R"("refused":1)")));
  EXPECT_THAT(shmq("inspect s"), AllOf(ContainsRegex("Refused +1 add\n"), HasSubstr(holder)));
  EXPECT_THAT(shmq("inspect s --json"), HasSubstr(R"("pinners":[{"process":)" + process));
  EXPECT_THAT(diagnosis(), AllOf(HasSubstr("fault: s.stream: "), HasSubstr(holder)));
  EXPECT_THAT(diagnosis("--json"), AllOf(HasSubstr("unhealthy"), HasSubstr(holder)));
  EXPECT_EQ(metric("shmq_key_full"), 1U);
  EXPECT_EQ(metric("shmq_key_refusing", "cause=\"pinned\""), 1U);
  EXPECT_EQ(metric("shmq_key_refusing", "cause=\"full\""), 0U);
  EXPECT_GT(metric("shmq_key_pinned_bytes"), 512 * mib);

  leaked.clear();
  EXPECT_THAT(shmq("ls"), HasSubstr(" ok\n"));
  EXPECT_THAT(shmq("doctor"), HasSubstr("has refused 1 add"));
  EXPECT_EQ(metric("shmq_key_refused_total"), 1U);
}

TEST_F(Health, DoctorNamesWhoHoldsAFullStream) {
  make_stuck("orders");
  EXPECT_THAT(output("shmq doctor"),
              ContainsRegex("warning: .* refuses adds.*\n  remedy: .* consumer \"w1\""));
}

TEST_F(Health, AFullFileSystemShowsUntilHistoryCanGiveWay) {
  if (const auto reason = why_not_mountable("tmpfs")) GTEST_SKIP() << *reason;
  in_16_mib([&] {
    const Stream small = in_memory().stream("s", {.capacity = 64 * mib});
    const Stream hog = in_memory().stream("hog", {.capacity = 64 * mib});
    Consumer consumer = hog.group("g").consumer("c");
    const std::string payload(1000, 'x');
    for (const Stream& stream : {hog, small}) {
      while (stream.try_add(Message::raw(payload))) {
      }
    }
    EXPECT_THAT(shmq("ls"), ContainsRegex("\nhog [^\n]* no_space\ns [^\n]* no_space\n"));
    EXPECT_THAT(shmq("inspect s --json"),
                AllOf(HasSubstr(R"("state":"no_space")"), HasSubstr(R"("largest_key":"hog")")));
    EXPECT_THAT(diagnosis(), ContainsRegex("fault: s.stream: [^\n]*key \"hog\" has the most"));
    EXPECT_EQ(metric("shmq_key_refusing", "key=\"s\",type=\"stream\",cause=\"no_space\""), 1U);

    while (consumer.ack(consumer.read({.count = 255})) != 0) {
    }
    EXPECT_LT(metric("shmq_store_free_bytes", ""), 256 * kib);
    EXPECT_GT(metric("shmq_key_reclaimable_bytes", "key=\"hog\""), 14 * mib);
    EXPECT_THAT(shmq("ls") + shmq("inspect s"), Not(HasSubstr("no_space")));
    EXPECT_THAT(shmq("doctor"), ContainsRegex("room for 15 MiB, counting 15 MiB of consumed"));
    small.add(Message::raw(payload));
  });
}

TEST_F(Health, FramesFindNoSpaceWhileMegabytesAreFree) {
  if (const auto reason = why_not_mountable("tmpfs")) GTEST_SKIP() << *reason;
  in_16_mib([&] {
    const Stream stream = in_memory().stream("s", {.capacity = 64 * mib});
    const std::string frame(3 * mib, 'x');
    stream.add(Message::raw(frame));
    EXPECT_THAT(shmq("ls"), HasSubstr(" ok\n"));
    std::ofstream(scratch.path() / "ballast")
        << std::string(std::filesystem::space(path).available - 2 * mib, 'x');
    EXPECT_THAT(shmq("ls"), HasSubstr(" no_space\n"));
    EXPECT_THAT(diagnosis(), HasSubstr("Remove some of the other files"));
    EXPECT_TRUE(fails_with(Errc::no_space, [&] { stream.add(Message::raw(frame)); }));
  });
}

TEST_F(Health, AFirstFrameThatFindsNoSpaceShowsUntilAnAddSucceeds) {
  if (const auto reason = why_not_mountable("tmpfs")) GTEST_SKIP() << *reason;
  in_16_mib([&] {
    const Stream stream = in_memory().stream("s", {.capacity = 64 * mib});
    EXPECT_TRUE(fails_with(Errc::no_space, [&] { add_keyed(stream, 0, 20 * mib); }));
    EXPECT_THAT(shmq("ls"), HasSubstr(" no_space\n"));
    EXPECT_THAT(diagnosis(), HasSubstr("its next segment needs 20"));
    add_keyed(stream, 1);
    EXPECT_THAT(shmq("ls"), HasSubstr(" ok\n"));
  });
}

TEST_F(Health, AnEntryThatWaitsForARetryKeepsItsAge) {
  const Stream stream = in_memory().stream("s");
  const std::uint64_t now_ms = in_memory().stream("clock").add({{"a", "b"}}).ms;
  stream.add({{"a", "b"}}, {.id = Id{now_ms - 600'000, 0}});
  stream.add({{"a", "b"}});
  fail_entries(stream.group("g"), {.retry_delay = 1h, .max_retry_delay = 1h}, 2);

  EXPECT_EQ(metric("shmq_group_retrying"), 2U);
  for (const char* age :
       {"shmq_group_oldest_pending_age_seconds", "shmq_group_oldest_pending_entry_age_seconds"}) {
    EXPECT_THAT(metric(age), AllOf(testing::Ge(600U), testing::Lt(900U)));
  }
  EXPECT_THAT(shmq("inspect s"), AllOf(ContainsRegex("\ng +0 +2 +1[0-4]m"),
                                       ContainsRegex("DEAD-LETTERED\ng +2 +0 +0 +0\n"),
                                       HasSubstr("has failed 1 time")));
  EXPECT_THAT(shmq("inspect s --json"), ContainsRegex(R"("retrying":2.*"retry_at_ms":[0-9])"));

  // A new delivery restarts one age, and not the other.
  stream.group("g").consumer("c").claim(std::array{Id{now_ms - 600'000, 0}}, {});
  EXPECT_LT(metric("shmq_group_oldest_pending_age_seconds"), 300U);
  EXPECT_GE(metric("shmq_group_oldest_pending_entry_age_seconds"), 600U);
  EXPECT_EQ(metric("shmq_group_retrying"), 1U);
}

TEST_F(Health, LossesShowBeforeAndAfterTheGroupReadsAgain) {
  const Stream stream =
      in_memory().stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  const Group group = stream.group("g");
  for (std::uint64_t key = 0; key < 5; ++key) add_keyed(stream, key);
  fail_entries(group, {.max_deliveries = 1}, 2);
  Consumer consumer = group.consumer("c");
  ASSERT_EQ(consumer.read().size(), 3U);
  for (std::uint64_t key = 0; key < 5000; ++key) add_keyed(stream, key);
  const std::uint64_t gone = 5000 - stream.length();
  const std::string row = "DEAD-LETTERED\ng +0 +" + std::to_string(gone) + " +3 +2\n";

  EXPECT_THAT(shmq("ls"), HasSubstr(" overrun\n"));
  EXPECT_EQ(metric("shmq_group_overrun"), gone);
  EXPECT_THAT(shmq("inspect s"), ContainsRegex(row));
  EXPECT_THAT(shmq("doctor"),
              HasSubstr("warning: s.stream: group \"g\" of stream \"s\" has missed " +
                        std::to_string(gone) +
                        " entries, had 3 entries dropped while pending, dead-lettered 2 entries"));

  EXPECT_EQ(consumer.read().missed(), gone);
  EXPECT_THAT(shmq("ls"), Not(HasSubstr("overrun")));
  EXPECT_THAT(shmq("inspect s"), ContainsRegex(row));
  EXPECT_THAT(shmq("ls --json"),
              HasSubstr(R"("overrun":0,"retrying":0,"missed":)" + std::to_string(gone) +
                        R"(,"dropped":3,"dead_lettered":2)"));
  EXPECT_EQ(metric("shmq_group_missed_total"), gone);
  EXPECT_EQ(metric("shmq_group_dropped_total"), 3U);
  EXPECT_EQ(metric("shmq_group_dead_lettered_total"), 2U);
}

TEST_F(Health, CountersNeverFall) {
  const Stream stream =
      in_memory().stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  Consumer consumer = stream.group("g").consumer("c");
  for (std::uint64_t key = 0; key < 2000; ++key) {
    add_keyed(stream, key, 64, {.id = Id{key + 1, 0}});
    if (key % 900 == 0) static_cast<void>(consumer.read());
  }
  auto before = scrape();
  for (const char* change :
       {"XGROUP SETID s g 1700", "XREADGROUP GROUP g c COUNT 5 STREAMS s '>'", "XGROUP SETID s g 0",
        "XREADGROUP GROUP g c STREAMS s '>'", "XGROUP SETID s g 1900 ENTRIESREAD 1",
        "XGROUP DELCONSUMER s g c", "XDEL s 1999", "XTRIM s MAXLEN 3",
        "XSETID s 9000 ENTRIESADDED 3", "XADD s '*' a b"}) {
    static_cast<void>(shmq(change));
    const auto after = scrape();
    for (const auto& [series, value] : before) {
      if (series.find("_total{") == std::string::npos) continue;
      EXPECT_GE(after.at(series), value) << series << " after " << change;
    }
    before = after;
  }
  EXPECT_EQ(metric("shmq_group_read_total"), 2000U);

  // A new group of the same name counts from zero, which Prometheus takes for a restart.
  stream.destroy_group("g");
  stream.group("g");
  for (const std::string total : {"read", "missed", "dropped", "dead_lettered"})
    EXPECT_EQ(metric("shmq_group_" + total + "_total"), 0U) << total;
}

TEST_F(Health, ThousandsOfSegmentsFitOnAPage) {
  const Stream stream = in_memory().stream("s", {.capacity = 64 * mib});
  Consumer consumer = stream.group("g").consumer("c");
  const std::string filler(64, 'x');
  const std::vector<Message> messages(30, Message::raw(filler));
  for (std::uint64_t run = 0; stream.try_add_batch(messages); ++run) {
    if (run % (run < 10'000 ? 100 : 3) == 0) static_cast<void>(consumer.read({.count = 1}));
    consumer.ack(consumer.read());
  }
  const std::string page = shmq("inspect s");
  EXPECT_THAT(page,
              AllOf(ContainsRegex("State +full\n"), ContainsRegex("pending [0-9]{4} "),
                    HasSubstr("more for stranded segments"), Not(ContainsRegex("[^\n]{81}"))));
  EXPECT_LE(std::ranges::count(page, '\n'), 24);
}

TEST_F(InTerminal, TopShowsRefusedAddsAndLosses) {
  const Stream stream = open().stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  stream.group("billing");
  for (std::uint64_t key = 0; key < 700; ++key) add_keyed(stream, key);
  const Stream pinned = open().stream("pinned");
  add_keyed(pinned, 0);
  std::deque<Batch> leaked;
  while (leaked.size() < limits::pins_per_stream) leaked.push_back(pinned.range());
  start("shmq top --interval 200ms");
  await("\ns [^\n]* overrun [^\n]*\npinned [^\n]* pinned");
  tmux("send-keys Enter");
  const std::string loss = "has missed " + std::to_string(700 - stream.length()) + " entries";
  await(loss + ".\nGROUP [^\n]* RETRY +OUT TREND\nbilling ");
  tmux("send-keys Enter");
  await(loss + ".\nCONSUMER");
}

}  // namespace
}  // namespace shmq::test
