#include "os/disk.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>

#include "os/allocation.hpp"
#include "os/failure.hpp"
#include "os/mapping.hpp"

namespace shmq::os {
namespace {

[[noreturn]] void fail_sync(int error, const std::string& path) {
  if (error == EBADF) fail_system(error, "sync", path);  // The host's doing, and not the disk's.
  fail(Errc::sync_failed, "cannot write " + quote(path) +
                              " to its disk: " + std::generic_category().message(error) +
                              "; the latest changes may not survive a power loss");
}

}  // namespace

void sync(const File& file) {
  if (::fdatasync(file.descriptor()) != 0) fail_sync(errno, file.path());
}

void sync(const Directory& directory) {
  if (::fsync(directory.descriptor()) != 0) fail_sync(errno, directory.path());
}

void sync_parent(const Directory& directory) {
  const int descriptor = open_at(directory.descriptor(), "..", O_RDONLY | O_DIRECTORY);
  // A parent that may only be passed through cannot be synced by itself.
  const File parent(descriptor, directory.path().parent_path());
  if ((descriptor < 0 ? ::syncfs(directory.descriptor()) : ::fsync(descriptor)) != 0) {
    fail_sync(errno, parent.path());
  }
}

void forget_failed_writes(const File& file) {
  sync(file);
  drop_cached_pages(file);
}

void sync_pages(std::span<std::byte> bytes, const std::string& path) {
  const std::span<std::byte> pages = from_page_start(bytes);
  if (::msync(pages.data(), pages.size(), MS_SYNC) != 0) fail_sync(errno, path);
}

}  // namespace shmq::os
