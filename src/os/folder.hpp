// A store's directory as an outsider sees it: never created, and of any owner.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "os/file.hpp"
#include "os/file_system.hpp"

namespace shmq::os {

/// Symbolic links are never followed.
class Folder {
 public:
  /// Throws std::errc::no_such_file_or_directory if there is no directory.
  explicit Folder(std::filesystem::path path);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] const File& file() const noexcept { return file_; }
  [[nodiscard]] std::uint64_t free_bytes() const { return file_system_of(file_).free_bytes; }
  [[nodiscard]] bool is_in_memory() const noexcept { return is_in_memory_; }

  [[nodiscard]] std::vector<std::string> names() const;
  /// Empty if there is no such name.
  [[nodiscard]] std::optional<FileStatus> status(const std::string& name) const;
  enum class Use : std::uint8_t { read, write };
  /// Empty if there is no such name. Throws Errc::foreign_file for anything but a regular file.
  [[nodiscard]] std::optional<File> open(const std::string& name, Use use = Use::read) const;
  /// Opens a FIFO, only to change its mode.
  [[nodiscard]] std::optional<File> open_fifo(const std::string& name) const;

  void unlink(const std::string& name) const;
  /// Removes the directory, unless something is in it.
  void remove() const;

 private:
  std::filesystem::path path_;
  File file_;
  bool is_in_memory_;
};

/// Also false if the path cannot be examined.
bool path_exists(const std::filesystem::path& path) noexcept;

/// Where the locks on a file begin, from this byte up. In no order.
std::vector<std::uint64_t> locked_bytes(const File& file, std::uint64_t from);
/// Locks every byte, until the file is closed. False if any is locked.
inline bool try_lock_all(const File& file) { return file.try_lock(F_WRLCK, 0, 0); }
/// Whether any process has the file open or mapped for writing, or the kernel will not say. It must
/// be ours, and open for reading only.
bool may_have_writers(const File& file);

unsigned user_id() noexcept;
/// Whether systemd will delete this user's files in /dev/shm at their last logout.
bool logout_removes_ipc(unsigned user);

}  // namespace shmq::os
