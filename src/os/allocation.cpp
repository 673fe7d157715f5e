#include "os/allocation.hpp"

#include <fcntl.h>
#include <linux/fiemap.h>
#include <linux/fs.h>
#include <sys/ioctl.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "os/failure.hpp"
#include "os/file_system.hpp"
#include "os/mapping.hpp"

namespace shmq::os {
namespace {

ByteRange round_outwards(ByteRange range) {
  const std::uint64_t start = range.offset / page_size() * page_size();
  return {start, (range.end() - start + page_size() - 1) / page_size() * page_size()};
}

// Not posix_fallocate: where the kernel cannot allocate, that writes zeroes over peers' stores.
// Returns zero or an errno value.
int try_fallocate(const File& file, int mode, ByteRange range) {
  while (::fallocate(file.descriptor(), mode, static_cast<off_t>(range.offset),
                     static_cast<off_t>(range.size)) != 0) {
    if (errno != EINTR) return errno;
  }
  return 0;
}

void check_allocation(const File& file, int error) {
  if (error == EOPNOTSUPP) {
    fail_unsupported("the file system of " + quote(file.path()) +
                     " cannot allocate pages and punch holes with fallocate");
  }
  if (error != 0) fail_system(error, "allocate memory in", file.path());
}

bool is_lack_of_space(int error) noexcept { return error == ENOSPC || error == EDQUOT; }

struct DiskExtent {
  ByteRange range;
  bool is_shared = false;
};

// The extents that meet a range, in order. Empty where the file system does not tell, as on tmpfs.
std::optional<std::vector<DiskExtent>> extents_in(const File& file, ByteRange range) {
  constexpr std::uint32_t most = 64;
  alignas(fiemap) std::array<std::byte, sizeof(fiemap) + most * sizeof(fiemap_extent)> buffer{};
  auto& request = *reinterpret_cast<fiemap*>(buffer.data());
  std::vector<DiskExtent> extents;
  for (std::uint64_t from = range.offset; from < range.end(); from = extents.back().range.end()) {
    request.fm_start = from;
    request.fm_length = range.end() - from;
    request.fm_extent_count = most;
    if (::ioctl(file.descriptor(), FS_IOC_FIEMAP, &request) != 0) return std::nullopt;
    for (const fiemap_extent& one : std::span(&request.fm_extents[0], request.fm_mapped_extents)) {
      extents.push_back(
          {{one.fe_logical, one.fe_length}, (one.fe_flags & FIEMAP_EXTENT_SHARED) != 0});
    }
    if (request.fm_mapped_extents < most) break;
  }
  return extents;
}

void add_holes(const std::vector<DiskExtent>& extents, ByteRange range,
               std::vector<ByteRange>& holes) {
  std::uint64_t at = range.offset;
  auto next = std::ranges::partition_point(
      extents, [at](const DiskExtent& one) { return one.range.end() <= at; });
  for (; next != extents.end() && next->range.offset < range.end(); ++next) {
    if (next->range.offset > at) holes.push_back({at, next->range.offset - at});
    at = next->range.end();
  }
  if (at < range.end()) holes.push_back({at, range.end() - at});
}

// Btrfs cannot unshare blocks, and would need space at each write fault in any case.
void unshare(const File& file, const std::vector<DiskExtent>& extents) {
  std::uint64_t bytes = 0;
  for (const DiskExtent& extent : extents) bytes += extent.is_shared ? extent.range.size : 0;
  if (bytes == 0) return;
  const FileSystem disk = file_system_of(file);
  if (disk.copies_on_write) return;
  if (bytes > disk.free_bytes) {  // Trying would take the last space from everyone else.
    fail(Errc::no_space, quote(file.path()) + " shares " + std::to_string(bytes) +
                             " bytes with a copy, and its disk has no room for writing to them; "
                             "remove the copy, or free that much");
  }
  for (const DiskExtent& extent : extents) {
    if (!extent.is_shared) continue;
    const int error =
        try_fallocate(file, FALLOC_FL_UNSHARE_RANGE | FALLOC_FL_KEEP_SIZE, extent.range);
    if (error != EOPNOTSUPP) check_allocation(file, error);
  }
}

void write_zeroes(const File& file, ByteRange range) {
  std::vector<std::byte> bytes(range.size);
  if (range.size != 0) bytes.resize(file.read_at(range.offset, bytes));
  // Bytes that are zero already may lie in a hole, which writing would fill.
  if (std::ranges::all_of(bytes, [](std::byte one) { return one == std::byte(); })) return;
  std::ranges::fill(bytes, std::byte());
  file.write_at(range.offset, bytes);
}

}  // namespace

void preallocate(const File& file, std::uint64_t offset, std::uint64_t size) {
  // A write fault needs space for the whole of the machine's page. Files are laid out for 4 KiB.
  const ByteRange range =
      page_size() > 4096 ? round_outwards({offset, size}) : ByteRange{offset, size};
  file.check_size_limit(range.end());
  const int error = try_fallocate(file, 0, range);
  // XFS wants free space for the whole range, however much of it is allocated already.
  const auto extents = is_lack_of_space(error) ? extents_in(file, range) : std::nullopt;
  if (!extents) return check_allocation(file, error);
  std::vector<ByteRange> holes;
  add_holes(*extents, range, holes);
  if (file.status().size < range.end()) holes.push_back({range.end() - 1, 1});
  for (const ByteRange hole : holes) check_allocation(file, try_fallocate(file, 0, hole));
}

// The machine's pages at the range's two ends may hold other data too, so they stay allocated.
void punch(const File& file, std::uint64_t offset, std::uint64_t size) {
  const std::uint64_t end = offset + size;
  const std::uint64_t from = std::min(end, round_outwards({0, offset}).size);
  const std::uint64_t to = std::max(from, end / page_size() * page_size());
  write_zeroes(file, {offset, from - offset});
  write_zeroes(file, {to, end - to});
  if (from == to) return;
  const ByteRange range{from, to - from};
  const int error = try_fallocate(file, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, range);
  if (!is_lack_of_space(error) || may_have_pages(file, range)) check_allocation(file, error);
}

bool may_have_pages(const File& file, ByteRange range) {
  const auto extents = extents_in(file, range);
  return !extents || !extents->empty();
}

void restore_allocation(const File& file,
                        const std::function<std::vector<ByteRange>()>& list_allocated) {
  const std::vector<ByteRange> listed = list_allocated();
  const FileStatus status = file.status();
  const auto extents = extents_in(file, {0, status.size});
  std::vector<ByteRange> missing;
  std::uint64_t needed = 0;
  for (ByteRange range : listed) {
    // What lies beyond the file's end is damage, and is reported by whoever needs it.
    if (range.offset >= status.size || range.size == 0) continue;
    range.size = std::min(range.size, status.size - range.offset);
    needed += range.size;
    if (extents) {
      add_holes(*extents, range, missing);
    } else {
      missing.push_back(range);
    }
  }
  if (extents) {
    unshare(file, *extents);
  } else if (status.memory >= needed) {
    return;
  }
  // If the ranges have changed, another process is using the file, and so has restored it. The
  // holes are then ones that it has punched on purpose.
  if (missing.empty() || list_allocated() != listed) return;
  for (const ByteRange range : missing) preallocate(file, range.offset, range.size);
}

void drop_cached_pages(const File& file) {
  ::posix_fadvise(file.descriptor(), 0, 0, POSIX_FADV_DONTNEED);
}

}  // namespace shmq::os
