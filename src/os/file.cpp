#include "os/file.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>

#include "os/failure.hpp"

namespace shmq::os {

File::~File() {
  if (descriptor_ >= 0) ::close(descriptor_);
}

FileStatus File::status() const {
  struct stat status {};
  if (::fstat(descriptor_, &status) != 0) fail_system(errno, "examine", path_);
  constexpr std::uint64_t block_bytes = 512;
  return {.inode = {status.st_dev, status.st_ino},
          .size = static_cast<std::uint64_t>(status.st_size),
          .memory = static_cast<std::uint64_t>(status.st_blocks) * block_bytes,
          .links = status.st_nlink,
          .mode = status.st_mode,
          .owner = status.st_uid,
          .group = status.st_gid};
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> into) const {
  const ssize_t size = ::pread(descriptor_, into.data(), into.size(), static_cast<off_t>(offset));
  if (size < 0) fail_system(errno, "read", path_);
  return static_cast<std::size_t>(size);
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  while (!bytes.empty()) {
    const ssize_t size =
        ::pwrite(descriptor_, bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) fail_system(errno, "write", path_);
    offset += static_cast<std::uint64_t>(size);
    bytes = bytes.subspan(static_cast<std::size_t>(size));
  }
}

void File::back(std::uint64_t offset, std::uint64_t size) const {
  // Past this limit the kernel would answer with SIGXFSZ, which kills.
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && offset + size > limit.rlim_cur) {
    throw Error(std::make_error_code(std::errc::file_too_large),
                "cannot grow " + quote(path_) +
                    " past this process's file size limit; raise it with ulimit -f");
  }
  allocate(0, offset, size);
}

void File::punch(std::uint64_t offset, std::uint64_t size) const {
  allocate(FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, offset, size);
}

// Not posix_fallocate: where the kernel cannot do it, that writes zeroes over peers' stores.
void File::allocate(int mode, std::uint64_t offset, std::uint64_t size) const {
  while (::fallocate(descriptor_, mode, static_cast<off_t>(offset), static_cast<off_t>(size)) !=
         0) {
    if (errno != EINTR) fail_system(errno, "allocate memory in", path_);
  }
}

bool File::is_locked(std::uint64_t byte) const { return blocks(F_RDLCK, byte); }

bool File::has_any_lock(std::uint64_t byte) const { return blocks(F_WRLCK, byte); }

bool File::is_locked_from(std::uint64_t byte) const { return blocks(F_RDLCK, byte, 0); }

bool File::blocks(short lock_type, std::uint64_t byte, unsigned length) const {
  struct flock lock {};
  lock.l_type = lock_type;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = length;
  if (::fcntl(descriptor_, F_OFD_GETLK, &lock) != 0) fail_system(errno, "test a lock on", path_);
  return lock.l_type != F_UNLCK;
}

}  // namespace shmq::os
