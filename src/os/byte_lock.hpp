#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/directory.hpp"

namespace shmq::os {

/// An open-file-description lock on one byte, which the kernel frees when this process dies or
/// execs, and at no other time: not when it is stopped, and whatever children it has forked.
///
/// A child would share a descriptor and so keep the lock. Therefore the descriptor is closed, and
/// only a mapping that fork does not copy keeps the description open.
class ByteLock {
 public:
  enum class Failure : std::uint8_t { none, busy, file_gone };
  enum class Mode : std::uint8_t { sole, shared };
  struct Attempt {
    std::unique_ptr<ByteLock> lock;
    Failure failure = Failure::none;
  };

  /// Never waits.
  static Attempt try_take(const Directory& directory, const std::string& name, Inode inode,
                          std::uint64_t byte, Mode mode = Mode::sole);
  /// Waits for the lock. Null if the name no longer leads to this inode.
  static std::unique_ptr<ByteLock> take(const Directory& directory, const std::string& name,
                                        Inode inode, std::uint64_t byte);

  explicit ByteLock(const File& locked);
  ByteLock(const ByteLock&) = delete;
  ByteLock& operator=(const ByteLock&) = delete;
  ~ByteLock();

 private:
  void* mapping_;
  std::uint32_t incarnation_;
};

}  // namespace shmq::os
