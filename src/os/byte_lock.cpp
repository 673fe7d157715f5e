#include "os/byte_lock.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq::os {

ByteLock::Attempt ByteLock::try_take(const Directory& directory, const std::string& name,
                                     Inode inode, std::uint64_t byte, Mode mode) {
  const auto no_fork = exclude_fork();
  const auto file = directory.reopen(name, inode);
  if (!file) return {nullptr, Failure::file_gone};

  struct flock lock {};
  lock.l_type = mode == Mode::sole ? F_WRLCK : F_RDLCK;
  lock.l_start = static_cast<off_t>(byte);
  lock.l_len = 1;
  if (::fcntl(file->descriptor(), F_OFD_SETLK, &lock) != 0) {
    if (errno == EAGAIN || errno == EACCES) return {nullptr, Failure::busy};
    fail_system(errno, "lock", file->path());
  }
  Attempt taken;
  taken.lock = std::make_unique<ByteLock>(*file);
  return taken;
}

// Polls, because waiting in the kernel would leave the descriptor open to a fork for that long.
std::unique_ptr<ByteLock> ByteLock::take(const Directory& directory, const std::string& name,
                                         Inode inode, std::uint64_t byte) {
  using std::chrono::microseconds;
  for (microseconds pause(50);; pause = std::min(2 * pause, microseconds(10'000))) {
    Attempt attempt = try_take(directory, name, inode, byte);
    // The last holder may have unlinked the file between our open and our lock.
    if (attempt.lock && !directory.holds(name, inode)) return nullptr;
    if (attempt.failure != Failure::busy) return std::move(attempt.lock);
    sleep_for(pause);
  }
}

ByteLock::ByteLock(const File& locked)
    : mapping_(::mmap(nullptr, 1, PROT_NONE, MAP_SHARED, locked.descriptor(), 0)),
      incarnation_(incarnation()) {
  if (mapping_ == MAP_FAILED) fail_system(errno, "map", locked.path());
  if (::madvise(mapping_, 1, MADV_DONTFORK) != 0) {
    const int error = errno;
    ::munmap(mapping_, 1);
    fail_system(error, "map", locked.path());
  }
}

ByteLock::~ByteLock() {
  // In a child the address is free, or by now something else's.
  if (incarnation_ == incarnation()) ::munmap(mapping_, 1);
}

}  // namespace shmq::os
