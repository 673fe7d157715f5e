#include "os/disk.hpp"

#include <fcntl.h>
#include <linux/magic.h>
#include <sys/mman.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <cerrno>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

[[noreturn]] void fail_sync(int error, const std::string& path) {
  fail(Errc::sync_failed, "cannot write " + quote(path) +
                              " to its disk: " + std::generic_category().message(error) +
                              "; the latest changes may not survive a power loss");
}

// Pages may be larger than the format's.
int on_whole_pages(int (*call)(void*, std::size_t, int), std::span<std::byte> bytes, int flags) {
  const auto page = static_cast<std::uintptr_t>(::sysconf(_SC_PAGESIZE));
  const std::size_t before = reinterpret_cast<std::uintptr_t>(bytes.data()) % page;
  return call(bytes.data() - before, bytes.size() + before, flags);
}

}  // namespace

std::string boot_id() {
  constexpr const char* path = "/proc/sys/kernel/random/boot_id";
  const int descriptor = ::open(path, O_RDONLY | O_CLOEXEC);
  if (descriptor < 0) fail_system(errno, "open", path);
  const File file(descriptor, path);
  std::string id(64, '\0');
  id.resize(file.read_start(std::as_writable_bytes(std::span(id))));
  return id;
}

bool is_in_memory(const Directory& directory) {
  struct statfs status {};
  if (::fstatfs(directory.descriptor(), &status) != 0) {
    fail_system(errno, "examine", directory.path().native());
  }
  return status.f_type == TMPFS_MAGIC;
}

void sync(const File& file) {
  if (::fdatasync(file.descriptor()) != 0) fail_sync(errno, file.path());
}

void sync(const Directory& directory) {
  if (::fsync(directory.descriptor()) != 0) fail_sync(errno, directory.path());
}

void sync_parent(const Directory& directory) {
  const int descriptor = ::openat(directory.descriptor(), "..", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
  // A parent that may only be passed through cannot be synced by itself.
  const File parent(descriptor, directory.path().parent_path());
  if ((descriptor < 0 ? ::syncfs(directory.descriptor()) : ::fsync(descriptor)) != 0) {
    fail_sync(errno, parent.path());
  }
}

void sync_pages(std::span<std::byte> bytes, const std::string& path) {
  if (on_whole_pages(::msync, bytes, MS_SYNC) != 0) fail_sync(errno, path);
}

void read_ahead(std::span<std::byte> pages) noexcept {
  on_whole_pages(::madvise, pages, MADV_WILLNEED);
}

void populate_for_reading(std::span<std::byte> pages) noexcept {
  on_whole_pages(::madvise, pages, MADV_POPULATE_READ);
}

void depopulate(std::span<std::byte> pages) noexcept {
  on_whole_pages(::madvise, pages, MADV_DONTNEED);
}

}  // namespace shmq::os
