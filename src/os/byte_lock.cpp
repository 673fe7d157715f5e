#include "os/byte_lock.hpp"

#include <fcntl.h>
#include <sys/mman.h>

#include <algorithm>
#include <cerrno>

#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/mapping.hpp"
#include "os/wait_hook.hpp"

namespace shmq::os {

ByteLock::Attempt ByteLock::try_take(const Directory& directory, const std::string& name,
                                     Inode inode, std::uint64_t byte, Mode mode) {
  const auto witness = mode == Mode::sole ? directory.reopen(name, inode) : std::nullopt;
  if (mode == Mode::sole && !witness) return {nullptr, Failure::file_gone};
  for (bool by_mapping = witness && directory.file_system().mappings_keep_locks;;
       by_mapping = false) {
    auto lock = std::make_unique<ByteLock>(byte);
    if (!lock->open(directory, name, inode, mode, by_mapping)) return {nullptr, Failure::file_gone};
    if (!lock->file_->try_lock(mode == Mode::sole ? F_WRLCK : F_RDLCK, byte, 1)) {
      return {nullptr, Failure::busy};
    }
    if (by_mapping) {
      lock->file_.reset();
      lock->close_on_fork_.reset();
    }
    if (!witness || witness->is_locked(byte)) return {std::move(lock)};
    if (!by_mapping) {
      fail_unsupported("a lock on " + quote(witness->path()) +
                       " does not hold, so living processes would be taken for dead");
    }
  }
}

// Polls, because a description that waited in the kernel could not be checked for a lost name.
std::unique_ptr<ByteLock> ByteLock::take(const Directory& directory, const std::string& name,
                                         Inode inode, std::uint64_t byte) {
  using std::chrono::microseconds;
  for (microseconds pause(50);; pause = std::min(2 * pause, microseconds(10'000))) {
    Attempt attempt = try_take(directory, name, inode, byte);
    // The last holder may have unlinked the file between our open and our lock.
    if (attempt.lock && !directory.holds(name, inode)) return nullptr;
    if (attempt.failure != Failure::busy) return std::move(attempt.lock);
    sleep_for(std::chrono::ceil<microseconds>(std::min<Duration>(pause, ask_wait_hook())));
  }
}

// A description that a child may have inherited, by descriptor or by mapping, is given up before it
// is locked, so the child holds nothing.
bool ByteLock::open(const Directory& directory, const std::string& name, Inode inode, Mode mode,
                    bool by_mapping) {
  // After ten seconds, the fork is probably waiting for a mutex that our caller holds.
  for (const Instant deadline = now() + std::chrono::seconds(10);;) {
    close_on_fork_.emplace();
    auto file = directory.reopen(name, inode);
    if (!file) return false;
    if (by_mapping) {
      mapping_ = map_inaccessible(*file);
      if (::madvise(mapping_, 1, MADV_DONTFORK) != 0) fail_system(errno, "map", file->path());
    }
    if (mode == Mode::shared || close_on_fork_->cover(file->descriptor(), file->keep())) {
      file_.emplace(std::move(*file));
      return true;
    }
    if (by_mapping) ::munmap(std::exchange(mapping_, nullptr), 1);
    if (now() > deadline) {
      fail(std::errc::resource_deadlock_would_occur,
           "cannot lock " + quote(file->path()) +
               " while another thread stays inside fork(); do not call shmq while holding "
               "a mutex that a pthread_atfork handler takes");
    }
    sleep_for(std::chrono::microseconds(50));
  }
}

ByteLock::~ByteLock() {
  // In a child the address is free, or by now something else's.
  if (mapping_ != nullptr && incarnation_ == incarnation()) ::munmap(mapping_, 1);
  // Closing would not be enough while a child that is being started has a copy of the descriptor.
  if (file_ && is_held()) best_effort([this] { file_->try_lock(F_UNLCK, byte_, 1); });
}

}  // namespace shmq::os
