// What the tests of a store on a pretended disk share.
#pragma once

#include <atomic>
#include <filesystem>
#include <functional>
#include <optional>

#include "durability/disk.hpp"
#include "support/support.hpp"

namespace shmq::test {

/// Counts the syncs of this process and its children, until a test sets another `on_sync`.
class DiskFixture : public ::testing::Test {
 protected:
  DiskFixture() {
    disk->on_sync = [this] {
      ++syncs[0];
      return 0;
    };
  }

  [[nodiscard]] Store open(const StoreOptions& options = {}) const {
    return Store::open(path.native(), options);
  }

  std::optional<PretendDisk> disk{std::in_place};
  ScratchDirectory scratch;
  std::filesystem::path path = scratch.path() / "s";
  SharedArray<std::atomic<unsigned>> syncs{1};
};

/// Each part is given the store's path.
struct DiskScenario {
  using Path = std::filesystem::path;

  std::function<Image(const Path&)> lose_power;
  std::function<void(const Path&)> victim;  ///< Opens the store, and calls traced().
  std::function<void(const Path&)> rival;
  std::function<void(const Path&, bool victim_died)> holds;
  /// As it does for a recovery. If not, it must finish while the victim is paused.
  bool rival_may_wait = true;
};

/// After the power loss, kills and pauses the victim at every point, and starts the rival there.
/// Neither may undo the other's write.
void try_every_point_on_disk(const DiskScenario& scenario);

}  // namespace shmq::test
