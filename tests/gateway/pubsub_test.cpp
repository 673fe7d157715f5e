// Messages that reach a subscriber from the gateway's other clients, and from the store.
#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

class GatewayPubSub : public Gateway {
 protected:
  Wire subscriber(const std::string& line) {
    Wire wire = connect();
    EXPECT_HAS(wire.ask(line), "subscribe");
    return wire;
  }
};

TEST_F(GatewayPubSub, DeliversATransactionThatIsLargerThanTheSubscribersBuffer) {
  start({"--max-output", "12MiB"});
  Wire listener = subscriber("SUBSCRIBE c");
  constexpr std::size_t count = 10'000;
  const std::string padding(1000, 'x');
  std::string requests = "MULTI\r\n";
  for (std::size_t at = 0; at < count; ++at) {
    requests += encode({"PUBLISH", "c", padding + std::to_string(at)});
  }
  Wire publisher = connect();
  publisher.send(requests + "EXEC\r\n");
  for (std::size_t at = 0; at < count; ++at) {
    ASSERT_TRUE(listener.receive().ends_with('x' + std::to_string(at))) << at;
  }
  for (std::size_t at = 0; at <= count; ++at) publisher.receive();
  EXPECT_TRUE(publisher.receive() == "*10000" + repeat(" :1", count));
}

TEST_F(GatewayPubSub, DeliversLargeMessagesFromClientsAndFromOtherProcesses) {
  Wire listener = subscriber("SUBSCRIBE c");
  const std::string large = make_payload(1, 16 * mib);
  EXPECT_EQ(connect().call({"PUBLISH", "c", large}), ":1");
  EXPECT_TRUE(listener.receive().ends_with(large));
  if (std::filesystem::space(path).capacity < 1024 * mib) GTEST_SKIP() << "/dev/shm is small";
  ASSERT_EQ(store.publish("c", large), 1U);
  EXPECT_TRUE(listener.receive().ends_with(large));
}

TEST_F(GatewayPubSub, KeepsTheOrderOfMessagesThatComeByDifferentWays) {
  store.keys().set_events("E$");
  Wire listener = subscriber("PSUBSCRIBE *");
  Subscriber outside = store.subscriber();
  outside.subscribe("c");
  Wire publisher = connect();
  EXPECT_EQ(publisher.ask("PUBLISH c first"), ":2");
  gateway->process.pause();
  publisher.send("PUBLISH c after\r\nSET k v\r\nPUBLISH c last\r\n");
  for (int at = 0; at < 3000; ++at) store.publish("backlog", std::to_string(at));
  gateway->process.resume();
  EXPECT_TRUE(listener.receive().ends_with("first"));
  for (int at = 0; at < 3000; ++at) ASSERT_TRUE(listener.receive().ends_with(std::to_string(at)));
  for (const char* end : {"after", "set $1 k", "last"}) EXPECT_HAS(listener.receive(), end);
  EXPECT_EQ(briefly(outside.receive()).size(), 3U);
}

TEST_F(GatewayPubSub, ClosesASubscriberThatClientsPublishTooMuchTo) {
  start({"--max-output", "1MiB"});
  Wire listener = subscriber("SUBSCRIBE c");
  Wire publisher = connect();
  const Words publish{"PUBLISH", "c", std::string(100 * kib, 'x')};
  std::size_t counted = 0;
  while (counted < 100 && publisher.call(publish) == ":1") ++counted;
  std::string reply;
  for (; !(reply = listener.receive()).starts_with('-'); --counted) ASSERT_NE(reply, "closed");
  EXPECT_HAS(reply, "messages are unread");
  EXPECT_EQ(counted, 0U);
}

TEST_F(GatewayPubSub, ATransactionMayChangeSubscriptionsAndItsOwnMessagesFollowIt) {
  Wire wire = connect();
  wire.ask("HELLO 3");
  wire.ask("SUBSCRIBE a");
  for (const char* line : {"MULTI", "SUBSCRIBE b", "PUBLISH a x", "UNSUBSCRIBE a", "PUBLISH a y"}) {
    EXPECT_EQ(wire.ask(line).front(), '+');
  }
  EXPECT_EQ(wire.ask("EXEC"), "*4 >3 $9 subscribe $1 b :2 :1 >3 $11 unsubscribe $1 a :1 :0");
  EXPECT_EQ(wire.receive(), ">3 $7 message $1 a $1 x");
  EXPECT_EQ(connect().ask("PUBLISH b z"), ":1");
  EXPECT_EQ(wire.receive(), ">3 $7 message $1 b $1 z");
}

TEST_F(GatewayPubSub, ShardChannelsAreApartFromTheOthersAndOpenToOtherProcesses) {
  Wire sharded = subscriber("SSUBSCRIBE c");
  const Wire by_name = subscriber("SUBSCRIBE c");
  const Wire by_pattern = subscriber("PSUBSCRIBE *");
  Wire publisher = connect();
  EXPECT_EQ(publisher.ask("SPUBLISH c x"), ":1");
  EXPECT_EQ(store.publish(std::string(shard_channel_prefix) + 'c', "y"), 1U);
  EXPECT_EQ(sharded.receive(), "*3 $8 smessage $1 c $1 x");
  EXPECT_EQ(sharded.receive(), "*3 $8 smessage $1 c $1 y");
  EXPECT_HAS(publisher.ask("SUBSCRIBE shmq:shard:c"), "use SSUBSCRIBE");
}

}  // namespace
}  // namespace shmq::test
