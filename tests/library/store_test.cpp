// Stores, names, limits, and files that are not what they should be.
#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>

#include "support/support.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

void overwrite(const fs::path& file, std::streamoff offset, std::string_view bytes) {
  std::fstream out(file, std::ios::in | std::ios::out | std::ios::binary);
  ASSERT_TRUE(out.seekp(offset).write(bytes.data(), std::ssize(bytes)));
}

TEST_F(StoreTest, DataOutlivesItsWriter) {
  const std::string name = scratch.path() / "fresh";
  ASSERT_TRUE(Child([&] { add_keyed(Store::open(name).stream("s"), 5); }).succeeds());
  EXPECT_EQ(keys(Store::open(name + "/").stream("s").range()), run_of(5, 1));
}

TEST_F(StoreTest, ABareNameIsAFolderInDevShm) {
  EXPECT_EQ(Store::open(scratch.path().filename().native()).path(), scratch.path());
  for (const char* name : {"", ".", ".."}) {
    EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { Store::open(name); }));
  }
  EXPECT_THROW(Store::open((path / "no" / "parent").native()), Error);
}

TEST_F(StoreTest, FilesArePrivateUnlessAModeIsGiven) {
  store.stream("s");
  EXPECT_EQ(fs::status(path).permissions(), fs::perms(0700));
  EXPECT_EQ(fs::status(path / "s.stream").permissions(), fs::perms(0600));

  const fs::path shared = scratch.path() / "shared";
  Store::open(shared.native(), {.mode = 0660});
  Store::open(shared.native()).stream("s");
  EXPECT_EQ(fs::status(shared).permissions(), fs::perms(02770));
  EXPECT_EQ(fs::status(shared / "s.stream").permissions(), fs::perms(0660));
  EXPECT_TRUE(
      fails_with(Errc::invalid_argument, [&] { Store::open(shared.native(), {.mode = 660}); }));
}

TEST_F(StoreTest, StreamNamesAreAnyBytesAndStayInTheDirectory) {
  const std::string longest(limits::stream_name_bytes, 'x');
  std::vector<std::string> names{"",
                                 ".",
                                 "..",
                                 "../out",
                                 "a/b",
                                 "a%2Fb",
                                 "-rf",
                                 "store",
                                 "订单",
                                 longest,
                                 longest.substr(1),
                                 std::string("a\0b", 3)};
  std::ranges::sort(names);
  for (const std::string& name : names) store.stream(name).add({{"name", name}});
  EXPECT_EQ(attach().stream_names(), names);
  for (const std::string& name : names)
    EXPECT_EQ(briefly(attach().stream(name).range())[0]["name"], name);
  EXPECT_EQ(std::distance(fs::directory_iterator(scratch.path()), {}), 1);
  EXPECT_TRUE(fails_with(Errc::too_large, [&] { store.stream(longest + 'x'); }, {"2048"}));
}

TEST_F(StoreTest, AForeignFileIsNamedAndLeftAlone) {
  std::ofstream(path / "s.stream") << "precious";
  EXPECT_TRUE(
      fails_with(Errc::foreign_file, [&] { store.stream("s"); }, {path / "s.stream", "move"}));
  EXPECT_EQ(fs::file_size(path / "s.stream"), 8U);
  fs::create_directory(path / "d.stream");
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { store.stream("d"); }));
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { Store::open((path / "store").native()); }));

  Store::open((scratch.path() / "other").native()).stream("moved");
  fs::rename(scratch.path() / "other" / "moved.stream", path / "moved.stream");
  EXPECT_TRUE(fails_with(Errc::foreign_file, [&] { store.stream("moved"); }, {"another store"}));
}

TEST_F(StoreTest, ACutFileIsRefusedAndCanBeDeleted) {
  for (const double part : {0.0, 1e-6, 0.001, 0.5, 0.999}) {
    fill(store.stream("s", {.capacity = 1 * mib}));
    const auto size = static_cast<double>(fs::file_size(path / "s.stream"));
    fs::resize_file(path / "s.stream", static_cast<std::uintmax_t>(size * part));
    EXPECT_TRUE(fails_with(Errc::corrupt, [&] { store.stream("s"); }, {"cut short", "delete"}));
    EXPECT_TRUE(store.destroy_stream("s"));
  }
  fs::resize_file(path / "store", 100);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(attach()); }, {"cut short"}));
}

TEST_F(StoreTest, AStrayBitInASlotIsReportedAndNotRetriedForEver) {
  fill(store.stream("s", {.capacity = 64 * kib}));
  overwrite(path / "s.stream", 0x1007, "\x80");
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { static_cast<void>(store.stream("s").range()); }));
}

TEST_F(StoreTest, ATailWithSequenceZeroIsReported) {
  store.stream("s");
  overwrite(path / "s.stream", 64, std::string(8, '\0'));
  overwrite(path / "s.stream", 0x1000, "\x02");
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { store.stream("s").reader().read(); }));
}

TEST_F(StoreTest, AnotherFormatVersionIsRefusedAndKept) {
  store.stream("s");
  overwrite(path / "s.stream", 8, "c");
  EXPECT_TRUE(fails_with(Errc::version_mismatch, [&] { store.stream("s"); }, {"version 99"}));
  EXPECT_TRUE(fails_with(Errc::version_mismatch, [&] { store.destroy_stream("s"); }));
  overwrite(path / "store", 8, "c");
  EXPECT_TRUE(fails_with(Errc::version_mismatch, [&] { static_cast<void>(attach()); }));
}

TEST_F(StoreTest, AFileSizeLimitIsAnErrorAndNotASignal) {
  const Stream stream = store.stream("s");
  for (std::uint64_t key = 0; key < 1000; ++key) add_keyed(stream, key);
  stream.group("has consumed it all", Start::now());
  Child writer([&] {
    const rlimit limit{8 * mib, 8 * mib};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    EXPECT_EQ(stream.try_reserve(4 * mib).error, std::errc::file_too_large);
  });
  EXPECT_TRUE(writer.succeeds());
  EXPECT_EQ(stream.length(), 1000U) << "history was given up for an add that could not succeed";
}

class LimitTest : public StoreTest {};

TEST_F(LimitTest, TenThousandStreamsAreOpenAtOnceWithFewDescriptors) {
  Child user([&] {
    const rlimit limit{64, 64};
    ASSERT_EQ(::setrlimit(RLIMIT_NOFILE, &limit), 0);
    std::vector<Stream> streams;
    for (std::uint64_t key = 0; key < 10'000; ++key) {
      add_keyed(streams.emplace_back(store.stream(std::to_string(key))), key);
    }
    for (std::uint64_t key = 0; key < 10'000; ++key) {
      ASSERT_EQ(keys(streams[key].range()), run_of(key, 1));
    }
  });
  EXPECT_TRUE(user.succeeds());
  EXPECT_EQ(store.stream_names().size(), 10'000U);
}

TEST_F(LimitTest, OverAThousandProcessesAreAttachedAndAsleepAtOnce) {
  constexpr std::size_t count = 1100;
  const Stream stream = store.stream("s");
  const Group group = stream.group("g");
  std::vector<Child> workers;
  workers.reserve(count);
  for (std::size_t number = 0; number < count; ++number) {
    workers.emplace_back([&] {
      Consumer me = attach().stream("s").group("g").consumer(std::to_string(number));
      EXPECT_EQ(me.read({.count = 1, .block = forever}).size(), 1U);
    });
  }
  for (const Child& worker : workers) worker.await_sleep();
  for (std::size_t key = 0; key < count; ++key) add_keyed(stream, key);
  for (Child& worker : workers) ASSERT_TRUE(worker.succeeds());
  EXPECT_EQ(group.pending_summary().consumers.size(), count);
}

}  // namespace
}  // namespace shmq::test
