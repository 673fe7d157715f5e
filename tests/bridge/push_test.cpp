// Pushing to real servers, and in places pulling the entries back.
#include <thread>

#include "bridge/fixture.hpp"
#include "support/asleep.hpp"

namespace shmq::test::bridging {
namespace {

using namespace std::string_literals;

void nap(int round) { std::this_thread::sleep_for(round % 10 * 300us); }

TEST_F(BridgeTest, CarriesEveryKindOfEntryThereAndBack) {
  stream.add({{"a", "1"}, {"", ""}, {"a", "\r\n\0$*"s}});
  stream.add(Message::raw(make_payload(1, 3 * mib)));
  stream.add(Message::raw(""));
  stream.add(std::vector<Field>(10'000, {"name", "value"}));
  const Bridge pusher(store, {"push", "s", server->port.url() + "/3", "--key", "far away"});
  const Bridge puller(store, {"pull", server->port.url() + "/3", "back", "--key", "far away"});
  const Bridge second(store, {"push", "s", "unix://" + server->socket});
  stream.add({{"last", "one"}}, {.id = Id::max()});

  const Stream back = store.stream("back");
  ASSERT_TRUE(eventually([&] { return back.last_id() == Id::max(); })) << puller.output();
  EXPECT_TRUE(same(content_of(back), content_of(stream)));
  EXPECT_TRUE(briefly(back.range())[1].is_raw());
  ASSERT_TRUE(remote_reaches(5));
  EXPECT_TRUE(is_copied());
  EXPECT_TRUE(pusher.stops_cleanly(SIGINT));
  EXPECT_TRUE(puller.stops_cleanly(SIGTERM));
  EXPECT_EQ(puller.output(), "");
}

TEST_F(BridgeTest, KilledBridgesLeaveNoGapOrDuplicate) {
  const Stream back = store.stream("back");
  for (int round = 0; round < rounds; ++round) {
    add(2000);
    const Id before = back.last_id();
    const Bridge pusher(store, push());
    const Bridge puller(store, {"pull", server->port.url(), "back", "--key", "s"});
    ASSERT_TRUE(eventually([&] { return back.last_id() > before; }))
        << pusher.output() << puller.output();
    nap(round);
  }
  const Bridge pusher(store, push());
  const Bridge puller(store, {"pull", server->port.url(), "back", "--key", "s"});
  ASSERT_TRUE(eventually([&] { return back.last_id() == stream.last_id(); }));
  EXPECT_TRUE(is_copied());
  EXPECT_TRUE(same(content_of(back), content_of(stream)));
}

TEST_F(BridgeTest, CommandsOfAKilledBridgeMayArriveLate) {
  for (const Strings& mode : {Strings{}, Strings{"--origin", "here"}}) {
    for (const bool successor_is_first : {true, false}) {
      server->call({"FLUSHALL"});
      stream.destroy();
      stream = store.stream("s");
      add(20);
      Relay relay(*server);
      Bridge first(store, Strings{"push", "s", relay.port.url(), "--name", "out"} + mode);
      ASSERT_TRUE(eventually([&] { return relay.has_caught("XADD"); }));
      first.kill();
      add(20);

      // The successor has looked at the server, and is about to send the same entries.
      Relay other(*server);
      Bridge second(store, Strings{"push", "s", other.port.url(), "--name", "out"} + mode);
      ASSERT_TRUE(eventually([&] { return other.has_caught("XADD"); }));
      second.kill();
      (successor_is_first ? other : relay).deliver_late();
      (successor_is_first ? relay : other).deliver_late();
      EXPECT_EQ(remote_length(), successor_is_first ? 40 : 20);

      const Bridge third(store, push(mode));
      ASSERT_TRUE(gets_sent()) << third.output();
      const Content remote = content_of(*server);
      EXPECT_TRUE(same(mode.empty() ? remote : from_origin(remote, "here"), content_of(stream)));
    }
  }
}

TEST_F(BridgeTest, UnsentEntriesHoldTheirRoomWhileTheServerIsAway) {
  stream.set_capacity(64 * kib);
  Consumer local = stream.group("local").consumer("c");
  server->kill();
  const Bridge pusher(store, push());
  ASSERT_TRUE(pusher.says("trying again"));
  added = fill(stream);
  local.read_no_ack({.count = all});
  EXPECT_EQ(fill(stream, added), 0);
  stream.destroy_group("local");

  server->start();
  for (const std::uint64_t end = added + 3000; added < end; ++added) {
    add_keyed(stream, added, 64, {.block = patience});
  }
  ASSERT_TRUE(gets_sent());
  const Content remote = content_of(*server);
  ASSERT_EQ(remote.size(), added);
  for (std::uint64_t key = 0; key < added; ++key) ASSERT_EQ(remote[key][2], make_payload(key, 64));
  EXPECT_TRUE(pusher.says("working again"));
  EXPECT_TRUE(pusher.stops_cleanly());
  EXPECT_LE(std::ranges::count(pusher.output(), '\n'), 5) << pusher.output();
}

TEST_F(BridgeTest, WhatARestartedServerHasLostIsSentAgain) {
  const Stream back = store.stream("back");
  const Bridge pusher(store, push());
  const Bridge shared(store, {"push", "s", server->port.url(), "--key", "all", "--origin", "a"});
  const Bridge puller(store, {"pull", server->port.url(), "back", "--key", "s"});
  for (int round = 0; round < rounds / 4; ++round) {
    if (round % 2 == 1) server->call({"SAVE"});
    add(3000);
    ASSERT_TRUE(remote_reaches(added - 2500)) << pusher.output();
    nap(round);
    server->restart();
  }
  ASSERT_TRUE(remote_reaches(added));
  EXPECT_TRUE(is_copied());
  ASSERT_TRUE(eventually([&] { return bridge::number(*server->call({"XLEN", "all"})) >= added; }));
  EXPECT_TRUE(same(from_origin(content_of(*server, "all"), "a"), content_of(stream)));
  ASSERT_TRUE(eventually([&] { return back.last_id() == stream.last_id(); })) << puller.output();
  EXPECT_TRUE(same(content_of(back), content_of(stream)));
}

TEST_F(BridgeTest, ALossThatCannotBeMadeGoodStopsThePushEveryTime) {
  add(10);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent());
  server->call({"SAVE"});
  add(10);
  ASSERT_TRUE(gets_sent());
  stream.trim_to_length(5);
  server->restart();
  EXPECT_TRUE(pusher.ends_with(1, "gap: the server has lost the entries after 10-0, up to 20-0"));
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "gap: "));
  EXPECT_EQ(remote_length(), 10);

  const Bridge lenient(store, push({"--allow-gaps"}));
  ASSERT_TRUE(gets_sent());
  EXPECT_EQ(remote_length(), 15);
  EXPECT_TRUE(lenient.says("gap: "));
  EXPECT_TRUE(lenient.stops_cleanly());
  add(1);
  const Bridge strict(store, push());
  EXPECT_TRUE(remote_reaches(16)) << strict.output();
}

TEST_F(BridgeTest, ADeletedKeyIsRebuilt) {
  add(10);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent());
  server->call({"DEL", "s"});
  add(10);
  ASSERT_TRUE(remote_reaches(20));
  EXPECT_TRUE(is_copied());
  EXPECT_TRUE(pusher.says("sending them again"));
}

TEST_F(BridgeTest, EntriesTrimmedBeforeTheyAreSentStopThePush) {
  add(10);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent());
  pause_asleep(pusher.process().pid());
  add(10);
  stream.trim_to_length(3);
  pusher.process().resume();
  EXPECT_TRUE(pusher.ends_with(1, "gap: 's' lost 7 entries after 10-0"));
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "gap: 's' lost 7 entries after 10-0"));
  EXPECT_EQ(remote_length(), 10);
}

TEST_F(BridgeTest, AFirstPushSaysWhatHadGoneAndCopiesTheRest) {
  add(10);
  stream.trim_to_length(3);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent()) << pusher.output();
  EXPECT_TRUE(pusher.says("will lack 7 entries"));
  EXPECT_TRUE(is_copied());
  EXPECT_TRUE(pusher.stops_cleanly());
}

TEST_F(BridgeTest, EntriesRemovedLocallyOrTrimmedOnceSentAreNoGap) {
  add(10);
  stream.remove(Id{5, 0});
  {
    const Bridge pusher(store, push());
    ASSERT_TRUE(gets_sent()) << pusher.output();
    EXPECT_TRUE(is_copied());
    EXPECT_TRUE(pusher.says("to XDEL"));
  }
  add(5);
  stream.trim_to_length(5);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent()) << pusher.output();
  EXPECT_EQ(remote_length(), 14);
}

TEST_F(BridgeTest, ARemovalDoesNotHideATrimBeforeTheFirstDelivery) {
  server->kill();
  add(10);
  ASSERT_TRUE(Bridge(store, push()).says("trying again"));
  stream.trim_to_length(5);
  stream.remove(Id{8, 0});
  server->start();
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "gap: 's' lost 6 entries"));
}

TEST_F(BridgeTest, EntriesTrimmedInFlightAreNoGapAndHideNone) {
  for (const std::uint64_t kept : {5U, 2U}) {
    server->call({"CLIENT", "PAUSE", "600000", "WRITE"});
    add(5);
    const Bridge pusher(store, push());
    ASSERT_TRUE(eventually([&] { return server->says({"INFO", "clients"}, "blocked_clients:1"); }));
    add(5);
    stream.trim_to_length(kept);
    server->call({"CLIENT", "UNPAUSE"});
    if (kept == 5) {
      ASSERT_TRUE(remote_reaches(10) && gets_sent()) << pusher.output();
      EXPECT_TRUE(pusher.stops_cleanly());
    } else {
      EXPECT_TRUE(pusher.ends_with(1, "gap: 's' lost 3 entries after 15-0"));
    }
  }
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "gap: 's' lost 3 entries after 15-0"));
  EXPECT_EQ(remote_length(), 15);
}

TEST_F(BridgeTest, AServerThatIsLoadingIsWaitedFor) {
  for (std::uint64_t key = 0; key < 600; ++key) {
    server->call({"SET", std::to_string(key), make_payload(key, 2 * kib)});
  }
  server->call({"CONFIG", "SET", "rdbcompression", "no", "key-load-delay", "100000",
                "loading-process-events-interval-bytes", "1024"});
  const Bridge pusher(store, push());
  const Bridge puller(store, {"pull", server->port.url(), "back", "--key", "s"});
  add(100);
  ASSERT_TRUE(gets_sent());
  server->post("DEBUG RELOAD");
  ASSERT_TRUE(eventually([&] { return server->says({"INFO", "persistence"}, "\nloading:1"); }));
  add(100);
  EXPECT_TRUE(pusher.says("LOADING"));
  server->call({"CONFIG", "SET", "key-load-delay", "0"});
  const Stream back = store.stream("back");
  ASSERT_TRUE(eventually([&] { return back.length() == added; })) << puller.output();
  EXPECT_TRUE(same(content_of(back), content_of(stream)));
}

TEST_F(BridgeTest, AServerThatRefusesWritesForAWhileGetsNoGap) {
  const Bridge pusher(store, push());
  for (int round = 0; round < rounds / 4; ++round) {
    const std::string memory = server->text({"INFO", "memory"});
    const auto used = std::stoull(memory.substr(memory.find("used_memory:") + 12));
    // It runs out in the middle of a parcel.
    server->call({"CONFIG", "SET", "maxmemory", std::to_string(used + 50 * kib)});
    server->call({"CONFIG", "RESETSTAT"});
    ASSERT_TRUE(eventually([&] {
      if (stream.group("out").lag() < 5000) add(5000);
      return server->says({"INFO", "errorstats"}, "OOM");
    }));
    server->call({"CONFIG", "SET", "maxmemory", "0"});
  }
  EXPECT_TRUE(pusher.says("OOM"));
  server->call({"CONFIG", "SET", "min-replicas-to-write", "1"});
  add(10);
  ASSERT_TRUE(eventually([&] { return server->says({"INFO", "errorstats"}, "NOREPLICAS"); }));
  server->call({"CONFIG", "SET", "min-replicas-to-write", "0"});
  ASSERT_TRUE(gets_sent());
  EXPECT_TRUE(is_copied());
}

TEST_F(BridgeTest, RemoteConsumersMayTrimAllTheWhile) {
  const Bridge pusher(store, push());
  Content seen;
  for (int round = 0; round < 10 * rounds || seen.size() < added; ++round) {
    if (round < 10 * rounds) add(50);
    ASSERT_TRUE(remote_reaches(1)) << pusher.output();
    for (const Strings& entry : content_of(*server)) seen.push_back(entry);
    server->call({"XTRIM", "s", "MINID", std::to_string(std::stoull(seen.back()[0]) + 1)});
    if (round % 50 == 0) server->call({"CLIENT", "KILL", "TYPE", "normal"});
  }
  EXPECT_TRUE(same(seen, content_of(stream)));
}

TEST_F(BridgeTest, AForeignWriterStopsThePushOnlyByTakingItsIds) {
  server->call({"XADD", "s", "0-1", "earlier", "history"});
  add(5);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent());
  server->call({"XADD", "s", "5-1", "in", "nobody's way"});
  add(5);
  ASSERT_TRUE(gets_sent());
  server->call({"XADD", "s", "12-1", "in", "the way"});
  add(5);
  EXPECT_TRUE(pusher.ends_with(1, "so entry 11-0 cannot keep its ID"));
  EXPECT_EQ(remote_length(), 13);
  server->call({"XTRIM", "s", "MAXLEN", "0"});
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "ID conflict"));
  EXPECT_EQ(stream.group("out").lag(), 5);
}

TEST_F(BridgeTest, AForeignEntryIsNotTakenForOursByItsId) {
  add(2);
  server->call({"XADD", "s", "1-0", "payload", "another"});
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "ID conflict"));
  EXPECT_TRUE(Bridge(store, pull()).ends_with(1, "ID conflict"));
  server->call({"SET", "s", "a string"});
  for (const Strings& job : {push(), push({"--origin", "a"}), pull()}) {
    EXPECT_TRUE(Bridge(store, job).ends_with(1, "WRONGTYPE"));
  }
}

TEST_F(BridgeTest, ALossIsFoundEvenIfAnotherWriterHasGoneOn) {
  add(5);
  const Bridge pusher(store, push());
  ASSERT_TRUE(gets_sent());
  pusher.process().pause();
  server->restart();
  server->call({"XADD", "s", "5-1", "after", "the restart"});
  pusher.process().resume();
  EXPECT_TRUE(pusher.ends_with(1, "ID conflict"));
  stream.trim_to_length(0);
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "ID conflict"));
}

TEST_F(BridgeTest, ASecondBridgeForTheSameJobIsRefused) {
  add(1);
  const Strings pulling{"pull", server->port.url(), "back", "--key", "s"};
  const Bridge pusher(store, push());
  const Bridge puller(store, pulling);
  ASSERT_TRUE(eventually([&] { return store.stream("back").length() == 1; }));
  const Bridge second_puller(store, pulling);
  EXPECT_TRUE(Bridge(store, push()).ends_with(1, "another bridge is pushing 's'"));
  EXPECT_TRUE(second_puller.ends_with(1, "another bridge is pulling into 'back'"));
  stream.group("workers").create_consumer("w");
  EXPECT_TRUE(Bridge(store, {"push", "s", server->port.url(), "--name", "workers"})
                  .ends_with(1, "has consumers of its own"));
}

TEST_F(BridgeTest, SeveralOriginsShareAStreamThroughKills) {
  const Store other_host = Store::open((scratch.path() / "other").native());
  const Stream other = other_host.stream("s");
  for (int round = 0; round <= rounds; ++round) {
    const std::uint64_t before = remote_length();
    add(1000);
    for (std::uint64_t key = 0; key < 1000; ++key) add_keyed(other, key);
    const Bridge first(store, push({"--origin", "a"}));
    const Bridge second(other_host, push({"--origin", "b"}));
    ASSERT_TRUE(remote_reaches(before + 1));
    nap(round);
    ASSERT_TRUE(round < rounds || eventually([&] { return is_sent(stream) && is_sent(other); }));
  }
  const Content shared = content_of(*server);
  EXPECT_TRUE(same(from_origin(shared, "a"), content_of(stream)));
  EXPECT_TRUE(same(from_origin(shared, "b"), content_of(other)));
}

TEST_F(BridgeTest, ANewJobTakesAnOriginOverAndTheOldOneStops) {
  add(10);
  const Bridge old(store, push({"--origin", "a"}));
  ASSERT_TRUE(gets_sent());
  const Store rebooted = Store::open((scratch.path() / "other").native());
  rebooted.stream("s").add({{"low", "ID"}}, {.id = Id{1, 0}});
  const Bridge young(rebooted, push({"--origin", "a"}));
  EXPECT_TRUE(old.ends_with(1, "give each its own --origin"));
  EXPECT_EQ(remote_length(), 11);
}

TEST_F(BridgeTest, EntriesThatFailInsideATransactionAreNotCountedAsSent) {
  add(5);
  const Bridge pusher(store, push({"--origin", "a"}));
  ASSERT_TRUE(gets_sent());
  server->call({"RENAME", "s", "aside"});
  server->call({"SET", "s", "a string"});
  add(5);
  EXPECT_TRUE(pusher.ends_with(1, "WRONGTYPE"));
  server->call({"RENAME", "aside", "s"});
  const Bridge again(store, push({"--origin", "a"}));
  ASSERT_TRUE(gets_sent());
  EXPECT_TRUE(same(from_origin(content_of(*server), "a"), content_of(stream)));
}

TEST_F(BridgeTest, AnEntryThatIsTooLargeStopsTheBridge) {
  server->call({"XADD", "large", "7-0", "n", std::string(64 * kib, 'x')});
  store.stream("small", {.capacity = 64 * kib});
  EXPECT_TRUE(Bridge(store, {"pull", server->port.url(), "small", "--key", "large"})
                  .ends_with(1, "cannot copy entry 7-0"));
  add(3);
  add_keyed(stream, 0, 3 * mib, {.id = Id{4, 0}});
  for (const char* const limit : {"proto-max-bulk-len", "client-query-buffer-limit"}) {
    server->call({"CONFIG", "SET", limit, "1mb"});
    EXPECT_TRUE(Bridge(store, push()).ends_with(1, "each time it is sent entry 4-0"));
    EXPECT_EQ(remote_length(), 3);
    server->call({"CONFIG", "SET", limit, "512mb"});
  }
}

}  // namespace
}  // namespace shmq::test::bridging
