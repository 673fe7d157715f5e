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

}  // namespace shmq::os
