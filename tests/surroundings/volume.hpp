// Real file systems for tests, mounted where no other process sees them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>

#include "support/support.hpp"

namespace shmq::test {

/// Whether `change` succeeds in a child process.
bool is_allowed(const std::function<bool()>& change);

/// Gives this process, which has one thread, mounts of its own.
bool enter_private_mounts();

/// Empty if a Volume of this type can be made here.
std::optional<std::string> why_not_mountable(const std::string& type);

/// A fresh file system, for a process that has entered private mounts. ext4, xfs and btrfs are on a
/// loop device whose image is in memory, and overlay has its layers on such an ext4.
class Volume {
 public:
  explicit Volume(std::string type);
  Volume(const Volume&) = delete;
  Volume& operator=(const Volume&) = delete;
  ~Volume();

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  /// The lower layer of an overlay. Remount after changing it.
  [[nodiscard]] std::filesystem::path lower_layer() const { return disk_ / "lower"; }

  /// Empties the page cache, and makes the mount a new one. No file on it may be open.
  void remount() const;
  /// Stops ext4 or XFS at once, as a pulled cable would: what is not on the disk stays off it.
  void cut_off() const;
  /// Zeroes these bytes wherever the disk has them, and leaves the page cache as it is.
  void lose_from_disk(std::string_view bytes) const;
  /// Has another file take all the room that it can get, or give it back.
  void fill() const;
  void free_room() const;

 private:
  void mount() const;

  std::string type_;
  ScratchDirectory scratch_;
  std::filesystem::path image_ = scratch_.path() / "image";
  std::filesystem::path disk_ = scratch_.path() / "disk";
  std::filesystem::path path_;
};

/// Runs a program that is on the PATH, and throws unless it succeeds.
void run_program(std::vector<std::string> arguments);

}  // namespace shmq::test
