// A small store with one of everything, and a way to compare stores.
#pragma once

#include <filesystem>
#include <string>

#include <shmq/snapshot.hpp>
#include <shmq/store.hpp>

#include "support/support.hpp"

namespace shmq::test {

void fill_sample(const Store& store);

/// All that a snapshot keeps and that does not change with time, by the public API. Fixtures hold
/// such texts, so its wording must stay.
std::string dump(const Store& store);

std::string read_file(const std::filesystem::path& path);
void write_file(const std::filesystem::path& path, std::string_view bytes);

/// Runs `cmake -E tar` in a directory.
void run_tar(const std::filesystem::path& directory, const std::vector<std::string>& words);

/// As ScratchDirectory, but in the build tree.
class DiskDirectory {
 public:
  DiskDirectory();
  DiskDirectory(const DiskDirectory&) = delete;
  DiskDirectory& operator=(const DiskDirectory&) = delete;
  ~DiskDirectory();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }

 private:
  std::filesystem::path path_;
};

class SnapshotTest : public StoreTest {
 protected:
  SnapshotSummary save(const SnapshotOptions& options = {}) const {
    return save_snapshot(path.native(), file, options);
  }
  SnapshotSummary load(const SnapshotOptions& options = {}) const {
    return load_snapshot(copy_path.native(), file, options);
  }
  [[nodiscard]] Store copy() const { return Store::open(copy_path.native()); }

  std::filesystem::path file = scratch.path() / "saved";
  std::filesystem::path copy_path = scratch.path() / "copy";
};

}  // namespace shmq::test
