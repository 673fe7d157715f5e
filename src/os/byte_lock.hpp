#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "os/directory.hpp"
#include "os/process.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// An open-file-description lock on one byte, which the kernel frees when this process dies or
/// execs: not when it is stopped, and whatever children it has forked.
///
/// A child would share a descriptor and so keep the lock, and the host may close a descriptor and
/// so lose it. Therefore the descriptor of a sole lock is closed, and only a mapping that fork does
/// not copy keeps the description open. Where a mapping cannot do that, the descriptor stays, and
/// each forked child closes its copy. A shared lock lasts a few system calls and keeps nobody out,
/// so it simply keeps its descriptor.
class ByteLock : boost::noncopyable {
 public:
  enum class Failure : std::uint8_t { none, busy, file_gone };
  enum class Mode : std::uint8_t { sole, shared };
  struct Attempt {
    std::unique_ptr<ByteLock> lock;
    Failure failure = Failure::none;
  };

  /// Never waits for another process. For a sole lock it lets a fork() in another thread finish,
  /// and throws Errc::unsupported unless a second descriptor then sees the lock.
  static Attempt try_take(const Directory& directory, const std::string& name, Inode inode,
                          std::uint64_t byte, Mode mode = Mode::sole);
  /// Waits for the lock, unless a WaitHook ends the wait. Null if the name no longer leads to this
  /// inode.
  static std::unique_ptr<ByteLock> take(const Directory& directory, const std::string& name,
                                        Inode inode, std::uint64_t byte);

  explicit ByteLock(std::uint64_t byte) noexcept : byte_(byte) {}
  ~ByteLock();

  /// Whether the host can make this process lose it, by closing a descriptor.
  [[nodiscard]] bool rests_on_descriptor() const noexcept { return file_.has_value(); }
  /// False in a forked child, and once that descriptor is closed, which takes a system call to see.
  [[nodiscard]] bool is_held() const noexcept {
    return incarnation_ == incarnation() && (!file_ || file_->is_open());
  }

 private:
  [[nodiscard]] bool open(const Directory& directory, const std::string& name, Inode inode,
                          Mode mode, bool by_mapping);

  std::uint64_t byte_;
  std::uint32_t incarnation_ = incarnation();
  std::optional<CloseOnFork> close_on_fork_;  // Before the file, which it must outlive.
  std::optional<File> file_;
  void* mapping_ = nullptr;
};

}  // namespace shmq::os
