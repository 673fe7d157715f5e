// The gateway on a store that is on a disk.
#include <shmq/observer.hpp>

#include "format/store_file.hpp"
#include "format/stream_file.hpp"
#include "gateway/fixture.hpp"
#include "support/files.hpp"

namespace shmq::test {
namespace {

class GatewayOnDisk : public Gateway {
 protected:
  ~GatewayOnDisk() override {
    gateway.reset();
    std::filesystem::remove_all(path);
  }

  void SetUp() override {
    path = std::filesystem::path(SHMQ_DISK_DIR) / scratch.path().filename();
    if (!attach().is_durable()) GTEST_SKIP() << "the build directory is in memory";
    serve();
  }

  // The store's own path may be too long for a socket.
  void serve() { start({"--socket", scratch.path() / "socket"}); }

  /// How many of the entries of "s" its file marks as being on the disk.
  [[nodiscard]] std::uint64_t synced_entries() const {
    return read_word<std::uint64_t>(path / "s.stream",
                                    offsetof(format::StreamHeader, durability.synced_end));
  }

  /// Kills the gateway, and makes the store look as if an earlier boot had left it.
  void reboot() {
    gateway.reset();
    write_word(path / "store", offsetof(format::StoreFile, durability), std::uint64_t{1});
  }
};

TEST_F(GatewayOnDisk, ConfirmsAWriteOnceThePolicyIsMet) {
  Wire wire = connect();
  EXPECT_EQ(figure("shmq_durable"), 1U);
  EXPECT_EQ(wire.ask("CONFIG GET append*"), "*4 $11 appendfsync $6 always $10 appendonly $3 yes");
  EXPECT_EQ(wire.ask("XADD s 1 f v"), "$3 1-0");
  EXPECT_EQ(synced_entries(), 1U);

  EXPECT_EQ(wire.ask("CONFIG SET appendfsync no"), "+OK");
  EXPECT_EQ(attach().sync_policy(), SyncPolicy::never());
  EXPECT_EQ(wire.ask("XADD s 2 f v"), "$3 2-0");
  EXPECT_EQ(synced_entries(), 1U);
}

TEST_F(GatewayOnDisk, WakesBlockedClientsForAnotherProcess) {
  Wire reader = blocked("XREAD BLOCK 0 STREAMS s $");
  Wire popper = blocked("BLPOP l 0");
  attach().stream("s").add({{"f", "v"}}, {.id = Id{1, 0}});
  attach().list("l").push(Side::left, "a");
  EXPECT_HAS(reader.receive(), "$3 1-0 *2 $1 f $1 v");
  EXPECT_EQ(popper.receive(), "*2 $1 l $1 a");
}

TEST_F(GatewayOnDisk, ServesWhatItConfirmedAfterAReboot) {
  Wire before = connect();
  before.send(repeat("XADD s 1-* f v\r\n", 40));
  for (int seq = 0; seq < 40; ++seq) EXPECT_HAS(before.receive(), " 1-" + std::to_string(seq));
  for (const char* line : {"XGROUP CREATE s g 0", "XREADGROUP GROUP g c COUNT 2 STREAMS s >",
                           "XACK s g 1-0", "RPUSH l a b", "LPOP l", "INCRBY n 7"}) {
    EXPECT_FALSE(before.ask(line).starts_with('-')) << line;
  }
  reboot();
  ASSERT_TRUE(Observer::open(path.native()).store().awaits_recovery);

  serve();
  Wire after = connect();
  EXPECT_EQ(after.ask("XLEN s"), ":40");
  EXPECT_EQ(after.ask("XPENDING s g"), "*4 :1 $3 1-1 $3 1-1 *1 *2 $1 c $1 1");
  EXPECT_HAS(after.ask("XREADGROUP GROUP g c COUNT 1 STREAMS s >"), "$3 1-2 ");
  EXPECT_EQ(after.ask("LRANGE l 0 -1"), "*1 $1 b");
  EXPECT_EQ(after.ask("INCR n"), ":8");
}

}  // namespace
}  // namespace shmq::test
