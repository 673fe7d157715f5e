// What a store on a disk needs of the system: syncs, and knowing one boot from the next.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

#include "os/directory.hpp"

namespace shmq::os {

/// The same throughout one boot of the machine, unless a container shows its own.
std::string boot_id();
/// Whether its files end with the boot, as in /dev/shm.
bool is_in_memory(const Directory& directory);

// These return once the disk has it, and throw Errc::sync_failed.
void sync(const File& file);
/// The names in it.
void sync(const Directory& directory);
/// Its own name.
void sync_parent(const Directory& directory);
/// Part of a mapping of the file at `path`.
void sync_pages(std::span<std::byte> bytes, const std::string& path);

/// Starts to read part of a mapping from the disk. Only speed depends on it.
void read_ahead(std::span<std::byte> pages) noexcept;
/// Reads it, and enters it into this process's page table. Likewise.
void populate_for_reading(std::span<std::byte> pages) noexcept;
/// Takes it out of that table again. The file keeps all that was written.
void depopulate(std::span<std::byte> pages) noexcept;

}  // namespace shmq::os
