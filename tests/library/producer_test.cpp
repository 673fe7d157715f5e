#include <algorithm>
#include <fstream>
#include <random>
#include <thread>

#include "format/stream_file.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class ProducerTest : public StoreTest {
 protected:
  static Id produce(Producer& producer, std::uint64_t key, std::size_t size = 64,
                    const AddOptions& options = {}) {
    return producer.add(Message::raw(make_payload(key, size)), options);
  }

  // Enough for the producer to have reserved bytes ahead.
  static void produce_run(Producer& producer, std::uint64_t first, std::uint64_t count = 30) {
    for (const std::uint64_t key : run_of(first, count)) produce(producer, key);
  }

  [[nodiscard]] std::size_t kept_hazard_slots() const {
    std::vector<format::HazardSlot> slots(format::first_hazards);
    std::ifstream(path / "s.stream")
        .seekg(offsetof(format::StreamFront, hazards))
        .read(reinterpret_cast<char*>(slots.data()), format::page_bytes);
    return static_cast<std::size_t>(std::ranges::count_if(slots, [](const auto& slot) {
      return format::PeerPid::get(slot.owner.load(relaxed)) == static_cast<unsigned>(::getpid());
    }));
  }

  Stream stream = store.stream("s", {.capacity = 16 * mib});
};

TEST_F(ProducerTest, ProducersAndOtherWritersShareOneOrder) {
  std::array producers{stream.producer(), stream.producer(), attach().stream("s").producer()};
  std::minstd_rand random;
  std::vector<Id> returned;
  for (std::uint64_t key = 0; key < 20'000; ++key) {
    const std::size_t size = 16 + random() % (key % 50 == 0 ? 9000 : 200);
    const std::size_t writer = (key / 40 + (random() % 8 == 0 ? 1 : 0)) % 4;
    returned.push_back(writer == 3 ? add_keyed(stream, key, size)
                                   : produce(producers[writer], key, size));
  }
  const Batch batch = stream.range();
  EXPECT_EQ(keys(batch), run_of(0, 20'000));
  EXPECT_EQ(ids(batch), returned);
  EXPECT_EQ(std::ranges::adjacent_find(returned, std::greater_equal()), returned.end());
  for (const Finding& finding : Observer::open(path.native()).check()) {
    EXPECT_NE(finding.severity, Finding::Severity::fault) << finding.problem;
  }
}

TEST_F(ProducerTest, EveryFormOfAddWorksAsOnTheStream) {
  Producer producer = stream.producer();
  produce_run(producer, 0);
  const Id far{UINT64_MAX / 2, 5};
  EXPECT_EQ(produce(producer, 30, 64, {.id = far}), far);
  EXPECT_EQ(producer.try_add({{"a", "b"}}, {.id = far}).error, Errc::id_too_small);
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { produce(producer, 0, 9 * mib); }));

  const Id once = produce(producer, 31, 64, {.token = {"me", "1"}});
  EXPECT_EQ(produce(producer, 31, 64, {.token = {"me", "1"}}), once);
  const std::array payloads{make_payload(32, 64), make_payload(33, 500)};
  const std::array batch{Message::raw(payloads[0]), Message::raw(payloads[1])};
  EXPECT_EQ(producer.add_batch(batch), (Id{far.ms, 8}));
  Reservation room = producer.reserve(64);
  produce(producer, 34);
  std::ranges::copy(std::as_bytes(std::span<const char>(briefly(make_payload(35, 64)))),
                    room.bytes().begin());
  room.commit();
  EXPECT_EQ(keys(stream.range()), run_of(0, 36));

  produce(producer, 36, 64, {.max_length = 2});
  EXPECT_EQ(keys(stream.range()), run_of(35, 2));
}

TEST_F(ProducerTest, ProducersOneAfterAnotherWasteNoRoom) {
  const std::uint64_t expected = fill(store.stream("plain", {.capacity = mib}));
  const Stream small = store.stream("small", {.capacity = mib});
  Producer producer = small.producer();
  std::uint64_t added = 0;
  while (producer.try_add(Message::raw(make_payload(added, 64)))) {
    if (++added % 100 == 0) producer = small.producer();
  }
  EXPECT_EQ(added, expected);
  EXPECT_TRUE(fails_with(Errc::full, [&] { produce(producer, added); }));
  std::jthread trimmer([&] { small.trim_to_length(0); });
  produce(producer, added, 64, {.block = patience});
}

TEST_F(ProducerTest, AnyNumberOfIdleProducersHoldNoMemoryAndStopNoAdd) {
  stream.set_policy(Policy::drop_oldest);
  std::vector<Producer> idle;
  for (std::uint64_t key = 0; key < limits::pins_per_stream + 100; ++key) {
    produce(idle.emplace_back(stream.producer()), key, key < 400 ? 200 * kib : 64);
  }
  EXPECT_LT(stream.info().memory_bytes, 18 * mib);
  stream.trim_to_length(0);
  EXPECT_LT(stream.info().memory_bytes, 2 * mib);
  EXPECT_TRUE(Observer::open(path.native()).key("s")->pinners.empty());

  for (std::uint64_t key = 0; key < 100; ++key) produce(idle[key], key);
  EXPECT_EQ(keys(stream.range()), run_of(0, 100));
}

TEST_F(ProducerTest, AForkedChildWritesInNoneOfItsParentsBytes) {
  Producer producer = stream.producer();
  produce_run(producer, 0);
  EXPECT_TRUE(Child([&] { produce_run(producer, 30); }).succeeds());
  EXPECT_TRUE(Child([&] { const Producer unused = std::move(producer); }).succeeds());
  produce_run(producer, 60);
  EXPECT_EQ(keys(stream.range()), run_of(0, 90));
  EXPECT_EQ(kept_hazard_slots(), 1U);
}

TEST_F(ProducerTest, TheSlotsOfKilledProducersAreKeptByNewOnes) {
  Child killed([&] {
    std::vector<Producer> many;
    while (many.size() < format::first_hazards) many.push_back(stream.producer());
    stop_here();
  });
  killed.await_pause();
  Producer without_a_slot = stream.producer();
  produce_run(without_a_slot, 0);
  EXPECT_EQ(kept_hazard_slots(), 0U);
  killed.kill();
  const Producer with_a_slot = stream.producer();
  EXPECT_EQ(kept_hazard_slots(), 1U);
}

TEST_F(ProducerTest, AProducerFailsOnceItsStreamIsDeletedRenamedOrExpired) {
  const std::array<std::function<void()>, 3> endings{[&] { attach().destroy_stream("s"); },
                                                     [&] { attach().rename("s", "other"); },
                                                     [&] {
                                                       attach().keys().expire("s", 1ms);
                                                       std::this_thread::sleep_for(5ms);
                                                     }};
  for (const auto& end : endings) {
    Producer producer = store.stream("s").producer();
    produce_run(producer, 0);
    end();
    EXPECT_TRUE(fails_with(Errc::stream_deleted, [&] { produce(producer, 30); }));
  }
  EXPECT_EQ(keys(store.stream("other").range()), run_of(0, 30));
}

// The rivals are often preempted, so the recycler meets kept pins both idle and in mid-add.
TEST_F(ProducerTest, RivalProducersOnASmallRingDamageNothing) {
  constexpr std::uint64_t each = 150'000;
  const Stream ring = store.stream("ring", {.capacity = 64 * kib});
  Consumer consumer = ring.group("g").consumer("c");
  std::vector<Child> rivals;
  for (std::uint64_t number = 0; number < 3; ++number) {
    rivals.emplace_back([&] {
      Producer producer = ring.producer();
      for (const std::uint64_t key : run_of(number * each, each))
        produce(producer, key, 64, {.block = patience});
    });
  }
  std::array<std::uint64_t, 3> next{0, each, 2 * each};
  for (std::uint64_t kept = 3 * each; kept != 0;) {
    const Batch batch = consumer.read({.block = patience});
    ASSERT_FALSE(batch.empty());
    for (const std::uint64_t key : keys(batch)) ASSERT_EQ(key, next.at(key / each)++);
    kept -= consumer.ack(batch);
  }
}

}  // namespace
}  // namespace shmq::test
