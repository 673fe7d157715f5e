// Syncing files, names and mapped pages to a disk.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "os/directory.hpp"

namespace shmq::os {

// These return once the disk has it, and throw Errc::sync_failed.
void sync(const File& file);
/// The names in it.
void sync(const Directory& directory);
/// Its own name.
void sync_parent(const Directory& directory);
/// Part of a mapping of the file at `path`.
void sync_pages(std::span<std::byte> bytes, const std::string& path);

/// Pages whose write has failed stay in the cache as if they were on the disk. After this, those
/// that nobody has mapped read as the disk has them.
void forget_failed_writes(const File& file);

}  // namespace shmq::os
