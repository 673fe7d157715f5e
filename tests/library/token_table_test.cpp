// The memory of a stream's token table, and tables that version 0.2 has filled.
#include "dedup/token_table.hpp"

#include "api/state.hpp"
#include "keys/keyspace.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class TokenTableTest : public StoreTest {
 protected:
  void add_producers(std::uint64_t from, std::uint64_t to) const {
    for (; from < to; ++from) {
      stream.add({{"k", "v"}}, {.token = {std::to_string(from), "token"}});
    }
  }

  const Stream stream = store.stream("s", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
};

TEST_F(TokenTableTest, MemoryKeepsInStepWithTheProducers) {
  stream.set_token_window({1h, 100});
  constexpr std::uint64_t step = 10'000;
  for (std::uint64_t producers = step; producers <= 200'000; producers += step) {
    add_producers(producers - step, producers);
    EXPECT_LT(stream.info().memory_bytes, 450 * producers) << producers;
  }
  const Id last = stream.last_id();
  add_producers(0, 200'000);
  EXPECT_EQ(stream.last_id(), last);
}

TEST_F(TokenTableTest, ExpiredProducersMakeRoomForNewOnes) {
  stream.set_token_window({1s, 100});
  constexpr std::uint64_t wave = 12'000;
  for (std::uint64_t first = 0; first < 3 * wave; first += wave) {
    ASSERT_TRUE(eventually([&] { return stream.token_info().producers == 0; }));
    add_producers(first, first + wave);
  }
  EXPECT_LT(stream.info().memory_bytes, 450 * wave);
}

// Version 0.2 preallocated whole levels, and searched eight rows from a key's place in each.
TEST_F(TokenTableTest, FindsKeysWhereVersion02PutThem) {
  add_producers(0, 50'000);
  detail::StoreState state(path, os::access_for({}));
  const auto log = keys::open_key_log(state.keyspace, "s");
  const dedup::TokenTable table(*log, 0);
  constexpr std::uint32_t level = 4;
  ASSERT_EQ(table.level(level).size(), format::level_rows(level));
  for (std::uint64_t number = 0; number < 100'000; ++number) {
    const format::Digest key = format::digest("origin", number);
    const auto row = static_cast<std::uint32_t>(format::RowLevel::put(level) |
                                                (key.low + level * key.high + number % 8) %
                                                    format::level_rows(level));
    const std::uint64_t origin_kind =
        format::RowKindBits::put(static_cast<std::uint8_t>(format::RowKind::origin));
    table.apply({.source = key, .expiry = origin_kind, .source_row = row}, 50'000 + number, {});
    ASSERT_EQ(table.find(key, format::RowKind::origin), row);
  }
}

}  // namespace
}  // namespace shmq::test
