// A store's directory: who may be trusted with it, and the names in it.
#pragma once

#include <atomic>
#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "os/failure.hpp"
#include "os/file.hpp"
#include "os/file_system.hpp"

namespace shmq::os {

/// The permission bits and group that a new file gets.
struct Access {
  unsigned mode = 0;
  std::optional<unsigned> group;
};

/// Checks the options and looks the group up.
Access access_for(const StoreOptions& options);

/// For a new file that is to be like this one. The group counts only if it has any rights.
Access access_of(const FileStatus& status) noexcept;

/// The directory that a store's name stands for. Throws Errc::invalid_argument.
std::filesystem::path store_path(std::string_view name);

/// The permission bits for a directory whose files have these.
unsigned directory_mode(unsigned file_mode);

/// Gives a new file its permission bits and group.
void apply_access(const File& file, const Access& access);

/// Names are resolved against the open directory, and symbolic links are never followed.
class Directory {
 public:
  /// Opens the directory, creating it if absent. Refuses another user's unless `access` shares it.
  Directory(const std::filesystem::path& path, const Access& access);

  [[nodiscard]] const std::filesystem::path& path() const noexcept { return path_; }
  [[nodiscard]] const File& file() const noexcept { return file_; }
  [[nodiscard]] int descriptor() const { return file_.descriptor(); }
  /// For messages: "the store" and its quoted path.
  [[nodiscard]] std::string label() const { return "the store " + quote(path_.native()); }
  /// As it was when the directory was opened.
  [[nodiscard]] const FileSystem& file_system() const noexcept { return file_system_; }
  /// The size of the file system or, if that is in memory, the cgroup's limit if that is less.
  [[nodiscard]] std::uint64_t usable_bytes() const;

  /// For reading and writing. Empty if there is no such name.
  [[nodiscard]] std::optional<File> open(const std::string& name) const;
  /// Empty unless the name still leads to this inode.
  [[nodiscard]] std::optional<File> reopen(const std::string& name, Inode inode) const;
  [[nodiscard]] bool holds(const std::string& name, Inode inode) const;
  /// The bytes that the file system has given the file. Zero if there is no such name.
  [[nodiscard]] std::uint64_t memory_of(const std::string& name) const;
  [[nodiscard]] std::vector<std::string> names() const;

  /// An empty file, under a name that must be free. After a failure the name may exist.
  [[nodiscard]] File create(const std::string& name, const Access& access) const;
  /// Gives a file a further name. False if `from` is missing or `to` is taken.
  bool link(const std::string& from, const std::string& to) const;
  /// Replaces whatever has the name `to`.
  void rename(const std::string& from, const std::string& to) const;
  /// False if `from` is missing or `to` is taken.
  bool rename_if_free(const std::string& from, const std::string& to) const;
  void unlink(const std::string& name) const;

  /// Reports a system call on the directory that has failed.
  [[noreturn]] void fail_change(int error, const char* action) const;

 private:
  struct Opened;

  Directory(Opened opened, const Access& access);
  static Opened open_or_create(const std::filesystem::path& path);
  void check_owner(const File& file, const FileStatus& status) const;

  std::filesystem::path path_;
  unsigned mode_;
  File file_;
  FileSystem file_system_;
  mutable std::atomic<std::uint64_t> memory_limit_{0};  // Zero until it has been read.
};

}  // namespace shmq::os
