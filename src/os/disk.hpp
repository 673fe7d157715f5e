// Syncing files, names and mapped pages to a disk.
#pragma once

#include <cstddef>
#include <span>
#include <string>

#include "os/directory.hpp"

namespace shmq::os {

// Each sync returns once the disk has the data, or throws Errc::sync_failed.
void sync(const File& file);
/// Syncs the names in the directory.
void sync(const Directory& directory);
/// Syncs the directory's own name.
void sync_parent(const Directory& directory);
/// Syncs part of a mapping of the file at `path`.
void sync_pages(std::span<std::byte> bytes, const std::string& path);

/// Pages whose write has failed stay in the cache as if they were on the disk. After this, those
/// that nobody has mapped read as the disk has them.
void forget_failed_writes(const File& file);

}  // namespace shmq::os
