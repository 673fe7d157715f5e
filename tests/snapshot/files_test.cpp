// Files that are damaged, foreign or in the way.
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "snapshot/file.hpp"
#include "snapshot/sample.hpp"

namespace shmq::test {
namespace {

class Files : public SnapshotTest {
 protected:
  void expect_refused(std::string_view bytes, Errc code) const {
    write_file(file, bytes);
    ASSERT_TRUE(fails_with(code, [&] { load({.replace = true}); }, {file}));
    ASSERT_FALSE(std::filesystem::exists(copy_path));
  }
};

TEST_F(Files, EveryChangedByteAndEveryCutIsRefused) {
  fill_sample(store);
  save();
  const std::string whole = read_file(file);
  for (std::size_t at = 0; at < whole.size() && !HasFailure(); ++at) {
    SCOPED_TRACE(at);
    std::string changed = whole;
    changed[at] = static_cast<char>(changed[at] ^ (1 << at % 8));
    const Errc if_changed = at < 12 ? Errc::version_mismatch : Errc::corrupt;
    expect_refused(changed, at < 8 ? Errc::foreign_file : if_changed);
    expect_refused(whole.substr(0, at), at < 8 ? Errc::foreign_file : Errc::corrupt);
  }
  expect_refused(whole + '\0', Errc::corrupt);
  expect_refused(whole + whole, Errc::corrupt);
}

TEST_F(Files, WholeBlocksCannotBeLostOrSwapped) {
  List list = store.list("l");
  for (std::uint64_t key = 0; key < 5; ++key) list.push(Side::right, make_payload(key, 300 * kib));
  save();
  std::vector<std::size_t> ends;
  check_snapshot(file, {.progress = [&](const SnapshotProgress& at) { ends.push_back(at.done); }});
  ASSERT_EQ(ends.size(), 6U);
  const std::string whole = read_file(file);
  const auto block = [&](std::size_t n) {
    return whole.substr(ends[n - 1], ends[n] - ends[n - 1]);
  };
  const std::string first = whole.substr(0, ends[0]);
  expect_refused(whole.substr(0, ends[4]), Errc::corrupt);
  expect_refused(first + whole.substr(ends[1]), Errc::corrupt);
  expect_refused(first + block(2) + block(1) + whole.substr(ends[2]), Errc::corrupt);
}

TEST_F(Files, TwoStringsOfOneNameAreRefused) {
  const auto write_strings = [&](std::initializer_list<std::string_view> names) {
    os::NewFile fresh(file, os::NewFile::IfTaken::replace);
    snapshot::Writer out(fresh, [] {});
    out.put(snapshot::Opening{});
    for (const std::string_view name : names) out.put(snapshot::StringKey{name, 0, "value"});
    out.finish();
  };
  write_strings({"a", "b", "c"});
  EXPECT_EQ(check_snapshot(file).strings, 3U);
  write_strings({"a", "b", "a"});
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { check_snapshot(file); }, {"two keys have one name"}));
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { load(); }));
  expect_refused(read_file(file), Errc::corrupt);
}

TEST_F(Files, OnlyRegularFilesAreReadOrReplaced) {
  const std::filesystem::path pipe = scratch.path() / "pipe";
  ASSERT_EQ(::mkfifo(pipe.c_str(), 0600), 0);
  for (const std::filesystem::path& other : {pipe, scratch.path(), std::filesystem::path()}) {
    file = other;
    EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { save({.replace = true}); }));
    EXPECT_TRUE(fails_with(Errc::invalid_argument, [&] { load(); }));
  }
  file = scratch.path() / "missing" / "file";
  EXPECT_THROW(save(), Error);
  EXPECT_THROW(load(), Error);
  EXPECT_THROW(save_snapshot(copy_path.native(), scratch.path() / "file"), Error);
  EXPECT_FALSE(std::filesystem::exists(copy_path));
}

TEST_F(Files, ALinkIsKeptAndItsFileIsPrivate) {
  write_file(scratch.path() / "target", "old");
  std::filesystem::create_symlink("target", file);
  save({.replace = true});
  EXPECT_TRUE(std::filesystem::is_symlink(file));
  EXPECT_EQ(check_snapshot(scratch.path() / "target").streams, 0U);
  EXPECT_EQ(std::filesystem::status(file).permissions(), std::filesystem::perms(0600));
}

TEST_F(Files, ADamagedKeyFailsTheSave) {
  fill_sample(store);
  std::filesystem::resize_file(path / "orders.stream", 4096);
  EXPECT_TRUE(fails_with(Errc::corrupt, [&] { save(); }, {"orders"}));
  EXPECT_FALSE(std::filesystem::exists(file));
}

TEST_F(Files, RunningOutOfRoomLosesNothing) {
  fill_sample(store);
  for (std::uint64_t key = 0; key < 16; ++key) add_keyed(store.stream("wide"), key, mib);
  save();
  const std::string before = read_file(file);
  copy().keys().set("orders", "mine");
  Child cramped([&] {
    const rlimit limit{12 * mib, 12 * mib};
    ASSERT_EQ(::setrlimit(RLIMIT_FSIZE, &limit), 0);
    std::signal(SIGXFSZ, SIG_IGN);
    EXPECT_THROW(save({.replace = true}), Error);
    EXPECT_THROW(load({.replace = true}), Error);
  });
  EXPECT_TRUE(cramped.succeeds());
  EXPECT_TRUE(read_file(file) == before);
  EXPECT_EQ(dump(copy()), "events \"\"\nkey \"orders\"\n  string \"mine\"\n");
  EXPECT_FALSE(std::filesystem::exists(copy_path / "workshop.tmp"));
}

}  // namespace
}  // namespace shmq::test
