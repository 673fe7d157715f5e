// Mappings of sparse files, in a process that may lock its memory.
//
// mlockall() makes the kernel fault in every page of a mapping, which gives each hole of the file a
// page. So a mapping is kept out of that. Where the process may lock memory without limit, its
// pages are locked as they are touched instead.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "os/file.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// The machine's page size, which on aarch64 may be 16 or 64 KiB.
std::size_t page_size() noexcept;

/// A writable mapping of part of a file. It may reach past the end, and outlive the File.
class Mapping : boost::noncopyable {
 public:
  /// With `guarded`, the mapping begins with a page that cannot be touched. A later
  /// mlockall(MCL_CURRENT) stops at that page, and so fills no holes. It is the page before
  /// `offset`; for an offset of zero it is the file's first 4 KiB, which then need a mapping of
  /// their own. Kernels before 6.15 have no such pages.
  enum class Start : bool { plain, guarded };
  /// With `stay_private`, a write goes to a copy of its page. The other pages follow the file.
  enum class Writes : bool { reach_file, stay_private };

  Mapping(const File& file, std::uint64_t offset, std::size_t size, Start start = Start::plain,
          Writes writes = Writes::reach_file);
  ~Mapping();

  [[nodiscard]] std::byte* data() const noexcept { return data_; }
  [[nodiscard]] std::span<std::byte> bytes() const noexcept { return {data_, size_}; }
  [[nodiscard]] bool has_guard() const noexcept { return has_guard_; }

 private:
  std::byte* data_ = nullptr;
  std::size_t size_;
  std::size_t lead_;  // Bytes that are mapped before `data_`.
  bool has_guard_ = false;
};

/// Maps a file's first page with no access to it, and in a way that counts against no lock limit.
void* map_inaccessible(const File& file);

/// Widens part of a mapping downwards to the start of the machine's page.
std::span<std::byte> from_page_start(std::span<std::byte> bytes) noexcept;

// The next four functions take part of a mapping, and only speed depends on them.

/// Enters allocated pages into this process's page table for writing.
void populate(std::span<std::byte> bytes) noexcept;
/// Starts to read the pages from the disk, in folios of one page each.
void read_ahead(std::span<std::byte> bytes) noexcept;
/// Reads the pages, and enters them into this process's page table.
void populate_for_reading(std::span<std::byte> bytes) noexcept;
/// Takes the pages out of this process's page table. The file keeps all that was written.
void depopulate(std::span<std::byte> bytes) noexcept;

/// Zeroes mapped bytes without dirtying the pages that are zero already.
void clear_bytes(std::span<std::byte> bytes) noexcept;

}  // namespace shmq::os
