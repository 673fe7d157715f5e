// Stand-ins for a disk, which a store in /dev/shm can be made to take for real.
#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <vector>

namespace shmq::test {

/// While it lives, the library takes every directory for one on a disk, and its syncs come here
/// instead of going to the kernel. Forked children inherit it.
class PretendDisk {
 public:
  PretendDisk();
  PretendDisk(const PretendDisk&) = delete;
  PretendDisk& operator=(const PretendDisk&) = delete;
  ~PretendDisk();

  /// Called at the start of each sync. Returns the errno to fail with, or zero.
  std::function<int()> on_sync;
};

/// Makes a store that nobody has open look as if the machine had been rebooted.
void change_boot(const std::filesystem::path& store);

using Page = std::array<char, 4096>;

/// What one power loss has left of a directory.
struct Image {
  struct File {
    std::uint64_t size = 0;
    std::map<std::uint64_t, std::shared_ptr<const Page>> pages;  // By offset.
  };
  std::map<std::string, File> files;
  std::map<std::string, std::string> links;  // Further names of those files.

  /// Replaces whatever is at `path`, and changes the boot.
  void write_to(const std::filesystem::path& path) const;
};

/// Watches one directory on a PretendDisk. For each name, file size and page it keeps what was last
/// synced, and all that it has seen there since. One at a time, in one thread.
class Disk {
 public:
  /// Whatever the directory holds now counts as synced.
  explicit Disk(std::filesystem::path directory);
  Disk(const Disk&) = delete;
  Disk& operator=(const Disk&) = delete;
  ~Disk();

  /// Called when a sync of the directory or one of its files has begun and not finished.
  std::function<void()> during_sync;

  /// Notes how everything is now.
  void look();
  /// Each name, size and sector as at the last sync, or as at some look since.
  [[nodiscard]] Image lose_power(std::mt19937_64& random) const;

  // For the stand-ins of the system calls.
  void sync(int descriptor);
  void sync_pages(const void* address, std::size_t size);

 private:
  using Inode = std::uint64_t;  // Zero for none. tmpfs does not reuse them.
  template <class T>
  using Versions = std::vector<T>;  // The synced one first.
  struct File {
    int descriptor = -1;
    Versions<std::uint64_t> sizes{0};
    std::map<std::uint64_t, Versions<std::shared_ptr<const Page>>> pages;  // Null is zeroes.
  };

  Inode watch(const std::filesystem::path& path);
  static void look_at(File& file);
  void begin_sync();
  void sync_names();

  std::filesystem::path directory_;
  std::map<std::string, Versions<Inode>> names_;
  std::map<Inode, File> files_;
};

}  // namespace shmq::test
