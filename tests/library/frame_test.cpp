// Frames and structs: reservations with fields and an alignment, Message::of and Entry::as.
#include <algorithm>
#include <random>

#include "support/support.hpp"

namespace shmq::test {
namespace {

using Frames = StoreTest;

bool is_aligned(const void* address, std::size_t align) {
  return reinterpret_cast<std::uintptr_t>(address) % align == 0;
}

void fill_keyed(const Reservation& frame, std::uint64_t key) {
  const std::string payload = make_payload(key, frame.bytes().size());
  std::ranges::copy(std::as_bytes(std::span(payload)), frame.bytes().begin());
}

struct Tick {
  double price;
  std::uint32_t size;
};
struct alignas(64) Lanes {
  std::array<float, 16> values;
};

TEST_F(Frames, HaveTheirFieldsAndThenThePayload) {
  const Stream camera = store.stream("camera");
  Reservation frame = camera.reserve(300, {.fields = {{"width", "1920"}}, .align = 4096});
  EXPECT_TRUE(is_aligned(frame.bytes().data(), 4096));
  fill_keyed(frame, 7);
  frame.commit();

  const Batch batch = attach().stream("camera").range();
  const std::string payload = make_payload(7, 300);
  EXPECT_EQ(std::vector(batch[0].begin(), batch[0].end()),
            (std::vector<Field>{{"width", "1920"}, {"payload", payload}}));
  EXPECT_TRUE(is_aligned(batch[0].payload().data(), 4096));
}

TEST_F(Frames, StayAlignedAndWholeWhateverOtherWritersDo) {
  const Stream stream = store.stream("s", {.capacity = 4 * mib, .policy = Policy::drop_oldest});
  std::mt19937 random(1);  // NOLINT(cert-msc*)
  int moved = 0;
  for (std::uint64_t key = 0; key < 1500; ++key) {
    const std::string note(random() % 200, 'n');
    ReserveOptions options{.align = std::size_t{1} << random() % 13};
    if (key % 2 == 0) options.fields = {{"note", note}};
    Reservation frame = stream.reserve(16 + random() % 40'000, options);
    const std::byte* const place = frame.bytes().data();
    ASSERT_TRUE(is_aligned(place, options.align));
    if (key % 3 == 0) frame.shrink(16 + random() % (frame.bytes().size() - 15));
    fill_keyed(frame, key);
    for (auto others = random() % 6; others > 0; --others)
      add_keyed(stream, 0, 16 + random() % 50'000);
    const Id id = frame.commit();

    const Batch batch = stream.range({id, id});
    ASSERT_EQ(keys(batch), run_of(key, 1));
    ASSERT_TRUE(is_aligned(batch[0].payload().data(), options.align));
    ASSERT_EQ(batch[0].find("note"), key % 2 == 0 ? std::optional(note) : std::nullopt);
    moved += batch[0].payload().data() != place ? 1 : 0;
  }
  EXPECT_GT(moved, 100) << "this no longer tests a frame that is copied forward";
}

TEST_F(Frames, ALargeOneIsNeverCopied) {
  const Stream stream = store.stream("s", {.capacity = 64 * mib, .policy = Policy::drop_oldest});
  for (std::uint64_t key = 0; key < 20; ++key) {
    Reservation frame = stream.reserve(key % 2 == 0 ? 512 * kib : 6 * mib, {.align = 4096});
    const std::byte* const place = frame.bytes().data();
    fill_keyed(frame, key);
    for (int others = 0; others < 4; ++others) add_keyed(stream, 0, key % 4 < 2 ? 3 * mib : 99);
    const Id id = frame.commit();
    const Batch batch = stream.range({id, id});
    EXPECT_EQ(batch[0].payload().data(), place);
    EXPECT_EQ(keys(batch), run_of(key, 1));
  }
}

TEST_F(Frames, FillTheCapacityWhetherLargeOrShrunk) {
  const auto count = [&](const char* name, std::size_t kept) {
    const Stream stream = store.stream(name, {.capacity = 32 * mib, .policy = Policy::keep_all});
    for (int added = 0;; ++added) {
      Result<Reservation> frame = stream.try_reserve(mib, {.align = 4096});
      if (!frame) return added;
      frame.value.shrink(kept);
      frame.value.commit();
    }
  };
  EXPECT_GE(count("large", mib), 30);
  EXPECT_GE(count("shrunk", 60 * kib), 400);
}

TEST_F(Frames, KeepTheirAlignmentInASnapshot) {
  const Stream stream = store.stream("s");
  for (std::uint64_t key = 0; key < 26; ++key) {
    ReserveOptions options{.align = std::size_t{1} << key / 2};
    if (key % 2 == 0) options.fields = {{"a", "b"}};
    Reservation frame = stream.reserve(100 + key, options);
    fill_keyed(frame, key);
    frame.commit();
  }
  Store from = store;
  for (const std::string name : {"once", "twice"}) {
    const std::filesystem::path file = scratch.path() / (name + ".snap");
    save_snapshot(from.path().native(), file);
    from = Store::open((scratch.path() / name).native());
    load_snapshot(from.path().native(), file);
    const Batch batch = from.stream("s").range();
    ASSERT_EQ(keys(batch), run_of(0, 26));
    for (std::size_t key = 0; key < 26; ++key) {
      EXPECT_TRUE(is_aligned(batch[key].payload().data(), std::size_t{1} << key / 2)) << key;
      EXPECT_EQ(batch[key].is_raw(), key % 2 != 0);
    }
  }
}

TEST_F(Frames, KeepTheirAlignmentAsDeadLettersRetriesAndInATail) {
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  constexpr std::size_t count = 16;
  const auto align_of = [](std::uint64_t key) { return std::size_t{8} << 3 * (key / 2 % 4); };
  for (std::uint64_t key = 0; key < count; ++key) {
    ReserveOptions options{.align = align_of(key)};
    if (key % 2 == 0) options.fields = {{"a", "b"}};
    Reservation frame = stream.reserve(key + (key < 14 ? 100 : mib), options);
    fill_keyed(frame, key);
    frame.commit();
  }
  std::size_t checked = 0;
  const auto check = [&](const Entry& entry) {
    const std::size_t align = align_of(key_of(entry.payload()).value());
    EXPECT_EQ(entry.alignment(), align);
    EXPECT_TRUE(is_aligned(entry.payload().data(), align)) << align << " at check " << checked;
    ++checked;
  };
  for (int round = 0; round < 2; ++round) {  // The second is of the retried letters.
    const std::stop_source stop;
    Worker(group, [&](const Entry& entry, Job& job) {
      check(entry);
      job.reject("no");
      if (checked % count == 0) stop.request_stop();
    }).run(stop.get_token());
    for (const Entry& letter : DeadLetters(group).list()) check(letter);
    ASSERT_EQ(DeadLetters(group).retry(), count);
  }
  for (auto tail = Observer::open(store.path().native()).tail("s").value(); !tail.has_ended();)
    std::ranges::for_each(tail.read().entries, check);
  EXPECT_EQ(checked, 5 * count);
}

TEST_F(Frames, AWriteToAPrivateMappingReachesNobodyElse) {
  const Stream stream = store.stream("s");
  add_keyed(stream, 7, 10'000);
  const Batch batch = stream.range();
  const std::span<const std::byte> payload = batch[0].payload();
  const std::shared_ptr<std::byte> mapped = batch.map_private(payload);
  ASSERT_NE(mapped, nullptr);
  EXPECT_EQ(key_of(std::span(mapped.get(), payload.size())), 7U);
  std::fill_n(mapped.get(), payload.size(), std::byte{1});
  EXPECT_EQ(key_of(payload), 7U);
  EXPECT_EQ(batch.map_private(std::as_bytes(std::span("elsewhere"))), nullptr);
  stream.destroy();
  EXPECT_EQ(batch.map_private(payload), nullptr);
}

TEST_F(Frames, RefuseWhatCannotBe) {
  const Stream stream = store.stream("s", {.capacity = limits::min_capacity});
  const auto reserving = [&](std::size_t size, const ReserveOptions& options) {
    return [&stream, size, options] { stream.reserve(size, options).commit(); };
  };
  for (const std::size_t align : {0U, 48U, 8192U})
    EXPECT_TRUE(fails_with(Errc::invalid_argument, reserving(8, {.align = align}), {"power of"}));
  EXPECT_TRUE(fails_with(Errc::invalid_argument, reserving(8, {.fields = {{"payload", ""}}})));
  EXPECT_TRUE(fails_with(Errc::too_large, reserving(8 * kib, {.fields = {{"a", "b"}}})));
  EXPECT_TRUE(fails_with(Errc::too_large, reserving(SIZE_MAX, {.fields = {{"a", "b"}}})));
  EXPECT_EQ(stream.length(), 0U);
  reserving(8 * kib, {.align = 4096})();
}

TEST_F(Frames, CarryStructs) {
  const Stream ticks = store.stream("ticks");
  Producer out = ticks.producer();
  for (int round = 0; round < 8; ++round) {
    ticks.add(Message::of(Tick{1.5, 3}));
    out.add(Message::of(Lanes{{2}}));
    const Batch batch = ticks.reverse_range({.count = 2});
    const Tick& tick = batch[1].as<Tick>();
    EXPECT_EQ(static_cast<const void*>(&tick), batch[1].payload().data());
    EXPECT_EQ(tick.size, 3U);
    EXPECT_EQ(batch[0].as<Lanes>().values[0], 2);
    EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { static_cast<void>(batch[0].as<Tick>()); },
                           {"has 64 bytes", "has 16"}));
  }
  ticks.add({{"payload", "sixteen of bytes"}, {"last", ""}});
  const Batch batch = ticks.reverse_range({.count = 1});
  EXPECT_TRUE(fails_with(Errc::wrong_type, [&] { static_cast<void>(batch[0].as<Tick>()); },
                         {"not aligned"}));
}

// A request or a dead letter has fields of shmq's before its payload.
TEST_F(Frames, APayloadBehindFieldsIsAligned) {
  const Stream stream = store.stream("s");
  for (std::size_t size = 0; size < 300; ++size) {
    const std::string text(size, 'x');
    const std::string payload(size * 71, 'p');
    stream.add({{"a", text}, {"payload", payload}});
    const Batch batch = stream.reverse_range({.count = 1});
    ASSERT_TRUE(is_aligned(batch[0].payload().data(), payload_alignment));
    ASSERT_EQ(batch[0]["payload"], payload);
  }
  Requester requester = stream.requester();
  requester.send(Message::of(Tick{2.5, 1}));
  EXPECT_EQ(briefly(stream.reverse_range({.count = 1}))[0].as<Tick>().price, 2.5);
}

TEST_F(Frames, AnAlignedAddWhoseIdIsRefusedMakesNoRoom) {
  const std::vector<std::byte> bytes(mib);
  const AlignedPayload payload{bytes, 4096};
  for (const Policy policy : {Policy::drop_oldest, Policy::keep_all}) {
    const Stream stream = store.stream("s", {.capacity = 4 * mib, .policy = policy});
    for (int i = 0; i < 8; ++i) std::ignore = stream.try_add(payload);
    const auto length = stream.length();
    EXPECT_EQ(stream.try_add(payload, {.id = stream.last_id()}).error, Errc::id_too_small);
    EXPECT_EQ(stream.try_add(payload, {.if_last_id = Id{0, 1}}).error, Errc::conflict);
    EXPECT_EQ(stream.try_add(payload, {.id = Id::max(), .ms = 1}).error, Errc::invalid_argument);
    EXPECT_EQ(stream.length(), length);
    stream.destroy();
  }
}

TEST_F(Frames, AReaderCanStartAtATime) {
  const Stream stream = store.stream("s");
  for (const Id id : {Id{0, 1}, Id{999, 9}, Id{1000, 0}, Id{1001, 0}})
    stream.add({{"a", "b"}}, {.id = id});
  const auto count_from = [&](auto time) { return stream.reader(Start::at(time)).read().size(); };
  EXPECT_EQ(count_from(Time(1000ms)), 2U);
  EXPECT_EQ(count_from(std::chrono::system_clock::time_point(1'000'900us)), 2U);
  EXPECT_EQ(count_from(Time(-5ms)), 4U);
  EXPECT_EQ(count_from(std::chrono::system_clock::now()), 0U);
}

}  // namespace
}  // namespace shmq::test
