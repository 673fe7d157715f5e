// Files at a path that the user chose, outside any store. Symbolic links are followed.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "os/file.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// Throws Errc::invalid_argument for anything but a regular file.
File open_to_read(const std::filesystem::path& path);

/// A file for its owner alone, that appears whole or not at all. Dying leaves a hidden `.partial`
/// file, which the same user's next NewFile in that directory removes.
class NewFile : boost::noncopyable {
 public:
  enum class IfTaken : bool { refuse, replace };

  /// With IfTaken::refuse, both this and commit() may throw std::errc::file_exists.
  NewFile(const std::filesystem::path& path, IfTaken if_taken);
  ~NewFile();

  [[nodiscard]] const File& file() const noexcept { return *file_; }
  void write_at(std::uint64_t offset, std::string_view bytes) const;
  /// Cuts the file to `size` and syncs it; names it, which is the commit; and syncs the name.
  void commit(std::uint64_t size);

 private:
  [[nodiscard]] bool create_partial();
  [[noreturn]] void fail_taken() const;
  [[noreturn]] void fail_to(const char* action, int error) const;

  std::filesystem::path path_;
  std::filesystem::path partial_;
  IfTaken if_taken_;
  std::optional<File> file_;
};

}  // namespace shmq::os
