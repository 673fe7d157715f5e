// Elements that were popped for a client who left before the reply could be written.
#include <sys/socket.h>

#include "gateway/fixture.hpp"

namespace shmq::test {
namespace {

class Undelivered : public Gateway {
 protected:
  /// A client for which `large` has been popped from the left, and which reads nothing.
  Wire borrower(const std::string& key) {
    List list = store.list(key, {10 * mib});
    Wire wire = connect();
    wire.send(encode({"BLPOP", key, "0"}));
    EXPECT_TRUE(reaches("blocked_clients", 1));
    list.push(Side::left, large);
    EXPECT_TRUE(reaches("blocked_clients", 0));
    return wire;
  }

  /// Returns once the gateway has tried to put the client's element back.
  void leave(Wire& wire) {
    wire.close();
    EXPECT_TRUE(reaches("connected_clients", 1));
  }

  const std::string large = make_payload(1, 4 * mib);  // More than the socket takes.
};

TEST_F(Undelivered, ReturnsToAListThatHadFilledOnceThereIsRoom) {
  Wire wire = borrower("l");
  List list = store.list("l", {10 * mib});
  std::size_t fillers = 0;
  while (!list.try_push(Side::right, make_payload(2, 64 * kib))) ++fillers;
  leave(wire);
  EXPECT_EQ(list.length(), fillers);
  EXPECT_HAS(gateway->output(), "waits in 'shmq:undelivered:left:l'");
  EXPECT_EQ(list.trim(0, 0), fillers - 1);
  ASSERT_TRUE(eventually([&] { return list.length() == 2; }));
  EXPECT_TRUE(list.pop(Side::left) == large);
  EXPECT_EQ(store.keys().names(), Words{"l"});
}

TEST_F(Undelivered, WhatLmpopTookReturnsToItsSideInOrder) {
  List list = store.list("l", {32 * mib});
  for (const std::string& element : Words{"stays", large, "last"}) list.push(Side::right, element);
  Wire wire = connect();
  wire.send(encode({"BLMPOP", "0", "2", "left", "l", "RIGHT", "COUNT", "2"}));
  ASSERT_TRUE(eventually([&] { return list.length() == 1; }));
  leave(wire);
  EXPECT_EQ(list.pop(Side::left), "stays");
  EXPECT_TRUE(list.pop(Side::left) == large);
  EXPECT_EQ(list.pop(Side::left), "last");
}

TEST_F(Undelivered, OutlivesTheGatewayWhileItsKeyIsOfAnotherType) {
  Wire wire = borrower("l");
  store.keys().set("l", "a string");
  leave(wire);
  gateway->process.kill();
  start();
  Wire next = connect();
  next.send("DEL l\r\nLLEN l\r\n");
  EXPECT_EQ(next.receive(), ":1");
  EXPECT_EQ(next.receive(), ":1");
  EXPECT_TRUE(store.list("l").pop(Side::left) == large);
  EXPECT_EQ(store.keys().size(), 0U);
}

TEST_F(Undelivered, WaitsInTheGatewayIfItCannotBeSetAside) {
  Wire wire = borrower("l");
  store.keys().set("l", "a string");
  store.keys().set("shmq:undelivered:left:l", "in the way");
  leave(wire);
  store.keys().remove("l");
  EXPECT_TRUE(store.list("l").pop(Side::left, {.block = patience}) == large);
}

TEST_F(Undelivered, PopsThatDidNotWaitAreUndoneToo) {
  List list = store.list("l");
  for (const char* element : {"a", "b", "c", "d", "e", "f"}) list.push(Side::right, element);
  Wire wire = connect();
  ASSERT_EQ(wire.ask("PING"), "+PONG");
  wire.shut_down(SHUT_RD);
  wire.send("LPOP l\r\nLPOP l 2\r\nMULTI\r\nRPOP l\r\nEXEC\r\nBRPOP l 0\r\nSET ran 1\r\n");
  ASSERT_TRUE(eventually([&] { return store.keys().exists("ran"); }));
  EXPECT_EQ(connect().ask("LRANGE l 0 -1"), "*6 $1 a $1 b $1 c $1 d $1 e $1 f");
}

}  // namespace
}  // namespace shmq::test
