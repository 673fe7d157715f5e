// What kind of file system a store is on, and how much space that has.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "os/file.hpp"

namespace shmq::os {

struct FileSystem {
  bool is_in_memory = false;  ///< Its files end with the boot, as in /dev/shm.
  /// A mapping keeps its descriptor's locks after the descriptor is closed. That is not so on a
  /// file system that stacks on another and maps that one's file, as overlayfs does.
  bool mappings_keep_locks = false;
  bool copies_on_write = false;     ///< Except for files under overwrite_in_place().
  const char* objection = nullptr;  ///< Why no store can live there, if that is so.
  std::uint64_t total_bytes = 0;
  std::uint64_t free_bytes = 0;
};

FileSystem file_system_of(const File& file);

/// Marks an empty file on a copy-on-write file system to be overwritten in place, so that the space
/// which is allocated for a page serves every write to it.
void overwrite_in_place(const File& file);

/// Stays the same for as long as the kernel is sure to have kept all that was written to a file
/// system, synced or not. It changes with a reboot, and when the volume is mounted anew.
struct MountIdentity {
  std::string text;
  /// False if the system does not tell enough, so that the text may be the same after such a loss.
  bool is_unique = false;
};

/// Empty where the system hides it.
std::optional<std::string> boot_id();

MountIdentity identify_mount(const File& directory);

}  // namespace shmq::os
