// AddOptions::if_last_id.
#include "support/support.hpp"

namespace shmq::test {
namespace {

class ConditionalAddTest : public StoreTest {
 protected:
  Stream stream = store.stream("s");
};

TEST_F(ConditionalAddTest, EveryFormOfAddChecksTheLastId) {
  const Message entry = Message::raw(std::string_view("x"));
  const std::vector<Message> pair(2, entry);
  Producer producer = stream.producer();
  int tokens = 0;
  const std::vector<std::function<Result<Id>(Id)>> forms = {
      [&](Id seen) { return stream.try_add(entry, {.if_last_id = seen}); },
      [&](Id seen) { return stream.try_add_batch(pair, {.if_last_id = seen}); },
      [&](Id seen) { return producer.try_add(entry, {.if_last_id = seen}); },
      [&](Id seen) { return stream.reserve(8).try_commit({.if_last_id = seen}); },
      [&](Id seen) {
        return stream.try_add(entry,
                              {.if_last_id = seen, .token = {"p", std::to_string(++tokens)}});
      }};
  Id last = Id::min();
  for (int round = 0; round < 1000; ++round) {  // Enough to open several segments.
    for (const auto& add_after : forms) {
      const Result<Id> added = add_after(last);
      ASSERT_TRUE(added);
      ASSERT_EQ(add_after(last).error, Errc::conflict);
      last = added.value;
    }
  }
  EXPECT_EQ(stream.length(), 6000U);
  EXPECT_TRUE(fails_with(Errc::conflict, [&] { stream.add(entry, {.if_last_id = Id::max()}); },
                         {to_string(last)}));
}

TEST_F(ConditionalAddTest, AConflictDropsNothingFromAFullStream) {
  const Stream ring = store.stream("ring", {.capacity = 64 * kib, .policy = Policy::drop_oldest});
  for (std::uint64_t key = 0; key < 100; ++key) add_keyed(ring, key, kib);
  const std::uint64_t length = ring.length();
  EXPECT_TRUE(fails_with(Errc::conflict, [&] {
    add_keyed(ring, 0, 30 * kib, {.if_last_id = Id::min(), .max_length = 1});
  }));
  EXPECT_EQ(ring.length(), length);
}

TEST_F(ConditionalAddTest, RivalsThatEachExtendWhatTheySawMakeOneChain) {
  constexpr std::uint64_t length = 20'000;
  const auto extend = [&] {
    const Stream own = attach().stream("s");
    Reader reader = own.reader(Start::oldest());
    Id last = Id::min();
    for (std::uint64_t seen = 0; seen < length;) {
      const std::string payload = make_payload(seen, 32);
      static_cast<void>(own.try_add(Message::raw(payload), {.if_last_id = last}));
      for (const Entry& one : reader.read({.count = all})) {
        last = one.id();
        ++seen;
      }
    }
  };
  Child one(extend);
  Child other(extend);
  ASSERT_TRUE(one.succeeds() && other.succeeds());
  EXPECT_EQ(keys(stream.range()), run_of(0, length));
}

}  // namespace
}  // namespace shmq::test
