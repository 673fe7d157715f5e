// What the observer says of a key's next add is compared with what that add then does.
#include <unistd.h>

#include <deque>

#include "support/support.hpp"

namespace shmq::test {
namespace {

class Forecast : public StoreTest {
 protected:
  /// As `ls` sees it, which must be as `inspect` does.
  [[nodiscard]] KeyView seen() const {
    KeyView view = observer.logs(Detail::groups).at(0);
    const KeyView detailed = observer.key(view.name).value();
    EXPECT_EQ(std::tie(view.refusal, view.held_bytes, view.stranded_allowance, view.pinned_bytes),
              std::tie(detailed.refusal, detailed.held_bytes, detailed.stranded_allowance,
                       detailed.pinned_bytes));
    return view;
  }

  void expect_pinned_by_this_process(std::uint64_t pins) const {
    const KeyView view = seen();
    EXPECT_EQ(view.refusal, Refusal::pinned);
    EXPECT_TRUE(view.is_full);
    ASSERT_EQ(view.pinners.size(), 1U);
    EXPECT_EQ(view.pinners[0].process, static_cast<ProcessId>(::getpid()));
    EXPECT_EQ(view.pinners[0].pins, pins);
    EXPECT_EQ(view.pinners[0].bytes, view.pinned_bytes);
  }

  Observer observer = Observer::open(path.native());
};

TEST_F(Forecast, IsFullExactlyWhenTheNextAddFails) {
  for (const std::size_t size : {16UL, 100UL, 3000UL, 20'000UL, 70'000UL}) {
    const Stream stream = store.stream("s", {.capacity = 256 * kib});
    add_keyed(stream, 0, size);
    for (bool added = true; added;) {
      const Refusal refusal = seen().refusal;
      added = static_cast<bool>(stream.try_add(Message::raw(make_payload(0, size))));
      ASSERT_EQ(refusal, added ? Refusal::none : Refusal::full) << size << ' ' << stream.length();
    }
    EXPECT_EQ(seen().refused, 1U);
    stream.destroy();
  }
}

TEST_F(Forecast, IsFullOnceABatchIsRefusedAlthoughOneEntryWouldFit) {
  const Stream stream = store.stream("s", {.capacity = 256 * kib});
  const std::string payload(64, 'x');
  while (stream.try_add_batch(std::vector<Message>(70, Message::raw(payload)))) {
  }
  EXPECT_EQ(seen().refusal, Refusal::full);
  EXPECT_TRUE(stream.try_add(Message::raw(payload)));
}

TEST_F(Forecast, CountsTheAllowanceForStrandedSegmentsBeforeAnyWriterHasMarkedThem) {
  const Stream stream = store.stream("s", {.capacity = 4 * mib});
  Consumer consumer = stream.group("g").consumer("c");
  std::uint64_t added = fill(stream);
  for (int round = 0; round < 100 && added != 0; ++round) {
    EXPECT_EQ(seen().refusal, Refusal::full);
    // Every 40th stays, so that small segments have survivors too.
    const std::size_t run = round == 0 ? 999 : 39;
    while (!consumer.read({.count = 1}).empty()) consumer.ack(consumer.read({.count = run}));
    const KeyView before = seen();
    added = fill(stream);
    EXPECT_EQ(before.refusal, added == 0 ? Refusal::full : Refusal::none) << round;
    EXPECT_EQ(before.stranded_allowance, 2 * mib);
  }
  EXPECT_EQ(added, 0U);
  EXPECT_GT(seen().used_bytes, 5 * mib);
}

TEST_F(Forecast, SeesAListFillAndDrainAndCountsItsRefusals) {
  List list = store.list("l", {.capacity = 256 * kib});
  const std::string element(100, 'x');
  while (!list.try_push(Side::right, element)) {
  }
  EXPECT_EQ(seen().refusal, Refusal::full);
  EXPECT_TRUE(fails_with(Errc::full, [&] { list.push(Side::left, element, {.block = 2ms}); }));
  List source = store.list("source");
  source.push(Side::left, element);
  EXPECT_TRUE(fails_with(Errc::full, [&] { source.move_to(list, Side::left, Side::left); }));
  EXPECT_EQ(seen().refused, 3U);

  static_cast<void>(list.pop_batch(Side::left, {.count = list.length() / 2}));
  EXPECT_EQ(seen().refusal, Refusal::none);
  EXPECT_LT(seen().held_bytes, 160 * kib);
}

TEST_F(Forecast, NamesTheProcessWhoseLeakedBatchesMakeAddsFail) {
  const Stream stream = store.stream("s", {.capacity = 8 * mib, .policy = Policy::drop_oldest});
  Reader reader = stream.reader();
  const std::string frame(mib, 'x');
  std::vector<Batch> leaked;
  for (Refusal refusal = Refusal::none; stream.try_add(Message::raw(frame));
       refusal = seen().refusal) {
    ASSERT_EQ(refusal, Refusal::none) << leaked.size();
    leaked.push_back(reader.read());
  }
  expect_pinned_by_this_process(leaked.size());
  EXPECT_GT(seen().pinned_bytes, 512 * mib);
  EXPECT_EQ(seen().refused, 1U);
  leaked.clear();
  EXPECT_EQ(seen().refusal, Refusal::none);
  EXPECT_EQ(seen().pinned_bytes, 0U);
}

TEST_F(Forecast, ShowsAnEmptyListWhosePoppedBatchesMakePushesFail) {
  List list = store.list("l", {.capacity = 8 * mib});
  const std::string frame(mib, 'x');
  std::vector<Batch> leaked;
  while (!list.try_push(Side::right, frame)) leaked.push_back(list.pop_batch(Side::left));
  expect_pinned_by_this_process(leaked.size());
  EXPECT_EQ(seen().refused, 1U);
}

TEST_F(Forecast, SeesReservationsTakeAllTheMemoryOrAllTheSlots) {
  for (const std::size_t size : {8 * mib, 15 * kib}) {
    const Stream stream = store.stream("s", {.capacity = 64 * mib});
    std::deque<Reservation> held;
    EXPECT_TRUE(fails_with(Errc::pinned, [&] {
      for (;;) held.push_back(stream.reserve(size));
    }));
    const KeyView view = seen();
    EXPECT_EQ(view.refusal, Refusal::pinned) << size;
    EXPECT_EQ(view.pinners.at(0).process, static_cast<ProcessId>(::getpid()));
    held.clear();
    EXPECT_EQ(seen().refusal, Refusal::none);
    stream.destroy();
  }
}

TEST_F(Forecast, SeesBatchesTakeEveryPinUntilTheirProcessDies) {
  const Stream stream = store.stream("s");
  add_keyed(stream, 0);
  Child leaker([&] {
    std::deque<Batch> leaked;
    while (leaked.size() < limits::pins_per_stream) leaked.push_back(stream.range());
    stop_here();
  });
  leaker.await_pause();
  EXPECT_TRUE(fails_with(Errc::limit_reached, [&] { add_keyed(stream, 1); }));
  const KeyView view = seen();
  EXPECT_EQ(view.refusal, Refusal::pinned);
  EXPECT_EQ(view.pinners.at(0).process, static_cast<ProcessId>(leaker.pid()));
  EXPECT_EQ(view.pinners.at(0).pins, limits::pins_per_stream);
  leaker.kill();
  EXPECT_EQ(seen().refusal, Refusal::none);
}

}  // namespace
}  // namespace shmq::test
