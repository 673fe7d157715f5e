// The demo's "lost 0" means something only if a loss would show.
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <vector>

#include "demo/payload.hpp"
#include "demo/tally.hpp"

namespace shmq::demo {
namespace {

using namespace std::chrono_literals;

constexpr Clock::time_point sent{5s};

TEST(Payload, AnyFlippedBitOrOtherSizeIsNoticed) {
  const Payload payload(7, sent);
  std::vector<std::byte> bytes(payload.bytes().begin(), payload.bytes().end());
  EXPECT_TRUE(Payload::verify(bytes) == payload);
  for (std::size_t bit = 0; bit < bytes.size() * 8; ++bit) {
    bytes[bit / 8] ^= std::byte{1} << (bit % 8);
    EXPECT_FALSE(Payload::verify(bytes)) << "bit " << bit;
    bytes[bit / 8] ^= std::byte{1} << (bit % 8);
  }
  EXPECT_FALSE(Payload::verify(payload.bytes().first(bytes.size() - 1)));
  EXPECT_FALSE(Payload::verify(std::vector<std::byte>(bytes.size())));
}

// Entry 0 has been through; what happens to entry 1 is up to the test.
class TwoEntries : public testing::Test {
 protected:
  TwoEntries() {
    tally_.note_added(0);
    receive(0, true);
  }

  void receive(std::uint64_t number, bool acknowledged, Clock::duration delay = 1ms) {
    tally_.note_received(Payload(number, sent).bytes(), sent + delay, acknowledged);
  }

  Tally tally_{2};
};

TEST_F(TwoEntries, OnlyHeldEntriesMayComeTwice) {
  tally_.note_added(1);
  receive(1, false, 2ms);
  receive(1, true, 9ms);
  EXPECT_TRUE(tally_.count().are_right(2, 1));
  EXPECT_FALSE(tally_.count().are_right(2, 0));
  EXPECT_TRUE((tally_.delays() == std::vector<Clock::duration>{1ms, 2ms}));
}

TEST_F(TwoEntries, AnEntryIsLostUntilAcknowledged) {
  tally_.note_added(1);
  EXPECT_EQ(tally_.count().lost, 1U);
  receive(1, false);
  EXPECT_EQ(tally_.count().lost, 1U);
  EXPECT_FALSE(tally_.count().are_right(2, 0));
}

TEST_F(TwoEntries, ASecondAckIsADuplicate) {
  tally_.note_added(1);
  receive(1, true);
  receive(1, true);
  EXPECT_EQ(tally_.count().duplicated, 1U);
  EXPECT_FALSE(tally_.count().are_right(2, 1));
}

TEST_F(TwoEntries, WhatNobodyAddedIsDamage) {
  receive(1, true);
  receive(2, true);
  tally_.note_received({}, sent, true);
  EXPECT_EQ(tally_.count().damaged, 3U);
  tally_.note_added(1);
  EXPECT_FALSE(tally_.count().are_right(2, 0));
}

}  // namespace
}  // namespace shmq::demo
