// Pulling from real servers.
#include "bridge/fixture.hpp"

namespace shmq::test::bridging {
namespace {

TEST_F(BridgeTest, APullerThatIsOverrunSaysByHowMuch) {
  add_remote(10);
  server->call({"XTRIM", "s", "MAXLEN", "6"});
  server->call({"XDEL", "s", "7-0"});
  {
    const Bridge puller(store, pull());
    ASSERT_TRUE(gets_pulled());
    EXPECT_TRUE(is_copied());
  }
  add_remote(5);
  server->call({"XTRIM", "s", "MAXLEN", "5"});  // Up to the last that was copied.
  const Bridge puller(store, pull());
  ASSERT_TRUE(gets_pulled()) << puller.output();
  server->call({"MULTI"});
  add_remote(10);
  server->call({"XTRIM", "s", "MAXLEN", "3"});
  puller.process().pause();
  server->call({"CLIENT", "KILL", "TYPE", "normal"});
  server->call({"EXEC"});
  puller.process().resume();
  EXPECT_TRUE(puller.ends_with(1, "dropped 7 entries after 15-0"));
  EXPECT_TRUE(Bridge(store, pull()).ends_with(1, "dropped 7 entries after 15-0"));

  const Bridge lenient(store, pull({"--allow-gaps"}));
  ASSERT_TRUE(gets_pulled());
  EXPECT_EQ(stream.length(), 13);
  server->call({"MULTI"});
  add_remote(4);
  server->call({"XTRIM", "s", "MAXLEN", "2"});
  server->call({"EXEC"});
  ASSERT_TRUE(gets_pulled());
  EXPECT_EQ(stream.info().entries_added, added);
  EXPECT_TRUE(lenient.stops_cleanly());
  EXPECT_TRUE(lenient.says("dropped 7 entries after 15-0"));
  EXPECT_TRUE(lenient.says("dropped 2 entries after 25-0"));
}

TEST_F(BridgeTest, APullerWaitsForRoom) {
  stream.set_capacity(32 * kib);
  Consumer consumer = stream.group("g").consumer("c");
  add_remote(1000);
  {
    const Bridge puller(store, pull());
    EXPECT_TRUE(puller.says("'s' is full; waiting for room"));
    EXPECT_TRUE(puller.stops_cleanly());
  }
  const Bridge puller(store, pull());
  for (std::uint64_t next = 1; next <= added;) {
    const Batch batch = consumer.read_no_ack({.block = patience});
    ASSERT_FALSE(batch.empty());
    for (const Entry& entry : batch) ASSERT_EQ(entry.id(), (Id{next++, 0}));
  }
}

TEST_F(BridgeTest, APullerFollowsARecreatedKeyUnlessIdsAreReused) {
  add_remote(5);
  const Bridge puller(store, pull());
  ASSERT_TRUE(gets_pulled());
  server->call({"DEL", "s"});
  add_remote(2);
  ASSERT_TRUE(gets_pulled()) << puller.output();
  EXPECT_EQ(stream.length(), 7);
  server->call({"DEL", "s"});
  server->call({"XADD", "s", "1-0", "once", "more"});
  EXPECT_TRUE(puller.ends_with(1, "ID conflict: entry 1-0"));
}

TEST_F(BridgeTest, ALocalWriterInTheWayStopsThePull) {
  add_remote(5);
  const Bridge puller(store, pull());
  ASSERT_TRUE(gets_pulled());
  stream.add({{"in", "the way"}}, {.id = Id{7, 1}});
  add_remote(5);
  EXPECT_TRUE(puller.ends_with(1, "ID conflict: entry 6-0"));
  EXPECT_TRUE(Bridge(store, pull()).ends_with(1, "ID conflict"));
  EXPECT_EQ(stream.length(), 6);
}

}  // namespace
}  // namespace shmq::test::bridging
