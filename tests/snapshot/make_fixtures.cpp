// Writes the fixtures that the present format versions lack: see docs/internals/snapshot-format.md.
#include <iostream>

#include "format/store_file.hpp"
#include "os/folder.hpp"
#include "snapshot/records.hpp"
#include "snapshot/sample.hpp"

namespace shmq::test {
namespace {

namespace fs = std::filesystem;

std::string make_store(const fs::path& path) {
  const Store store = Store::open(path.native());
  fill_sample(store);
  store.sync();
  return dump(store);
}

void make_snapshot_fixture(const fs::path& file) {
  const ScratchDirectory scratch;
  write_file(fs::path(file).replace_extension(".txt"), make_store(scratch.path()));
  save_snapshot(scratch.path().native(), file);
}

void make_store_fixture(const fs::path& file) {
  const ScratchDirectory in_memory;
  const DiskDirectory on_disk;
  const std::string text = make_store(in_memory.path());
  if (make_store(on_disk.path() / "disk") != text) throw std::runtime_error("the stores differ");
  const os::Folder folder(on_disk.path() / "disk");
  if (folder.is_in_memory()) throw std::runtime_error("the build tree must be on a disk");
  // So that it is recovered wherever it is opened, during this boot too.
  constexpr std::array<std::byte, 8> no_boot{};
  folder.open("store", os::Folder::Use::write)
      .value()
      .write_at(offsetof(format::StoreFile, durability.boot), no_boot);
  fs::copy(in_memory.path(), on_disk.path() / "memory");
  run_tar(on_disk.path(), {"cf", file, "--format=zip", "--mtime=2000-01-01", "disk", "memory"});
  write_file(fs::path(file).replace_extension(".txt"), text);
}

void make_if_absent(const std::string& name, void (*make)(const fs::path&)) {
  const fs::path file = fs::path(SHMQ_FIXTURES) / name;
  if (fs::exists(file)) return;
  make(file);
  std::cout << "Made " << file.native() << '\n';
}

}  // namespace
}  // namespace shmq::test

int main() {
  using namespace shmq;
  try {
    test::make_if_absent("snapshot-" + std::to_string(snapshot::version) + ".snap",
                         test::make_snapshot_fixture);
    test::make_if_absent("store-" + std::to_string(format::version) + ".zip",
                         test::make_store_fixture);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
