// Preallocating and punching a file's pages. A store to a mapped page that has no space of its own
// raises SIGBUS once the file system is full, so every page is preallocated before it is touched.
#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "os/file.hpp"

namespace shmq::os {

/// Gives a range real pages, and keeps its content. For a range that has them it needs no space.
void preallocate(const File& file, std::uint64_t offset, std::uint64_t size);

/// Returns a range's pages to the file system. It then reads as zeroes.
void punch(const File& file, std::uint64_t offset, std::uint64_t size);

/// False only if the file system says that the whole range is a hole.
bool may_have_pages(const File& file, ByteRange range);

/// Undoes what copying does to a file, and is called before the file is touched through a mapping.
/// A copy lacks the pages that held only zeroes, and on XFS both the copy and the original share
/// their blocks until these are written. Throws Errc::no_space.
///
/// `list_allocated` returns the ranges that must have pages, which do not overlap. It may be called
/// twice, and other processes may be changing the file meanwhile.
void restore_allocation(const File& file,
                        const std::function<std::vector<ByteRange>()>& list_allocated);

/// Drops the file's clean, unmapped pages from the page cache. Other programs that read the file
/// leave large folios there, which are unsafe on a full disk: see File::read_at_random().
void drop_cached_pages(const File& file);

}  // namespace shmq::os
