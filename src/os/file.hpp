#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

namespace shmq::os {

/// Tells one file from another that has taken its name.
struct Inode {
  std::uint64_t device = 0;
  std::uint64_t number = 0;

  friend bool operator==(const Inode&, const Inode&) = default;
};

struct FileStatus {
  Inode inode;
  std::uint64_t size = 0;
  std::uint64_t memory = 0;  ///< Bytes that the file system has given it.
  std::uint64_t links = 0;
  unsigned mode = 0;  ///< Type and permissions.
  unsigned owner = 0;
  unsigned group = 0;
};

/// An open descriptor, with the path that errors name.
class File {
 public:
  File(int descriptor, std::string path) noexcept
      : descriptor_(descriptor), path_(std::move(path)) {}
  File(File&& other) noexcept
      : descriptor_(std::exchange(other.descriptor_, -1)), path_(std::move(other.path_)) {}
  File& operator=(File&&) = delete;
  File(const File&) = delete;
  File& operator=(const File&) = delete;
  ~File();

  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] FileStatus status() const;

  /// Reads from the start of the file; returns how many bytes it had.
  std::size_t read_start(std::span<std::byte> into) const { return read_at(0, into); }
  std::size_t read_at(std::uint64_t offset, std::span<std::byte> into) const;
  /// For a range that has been backed.
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;

  /// Gives a range real pages, so that touching it can never raise SIGBUS. Keeps its content.
  void back(std::uint64_t offset, std::uint64_t size) const;
  /// Returns a range's pages to the file system. It then reads as zeroes.
  void punch(std::uint64_t offset, std::uint64_t size) const;

  /// Whether a sole ByteLock on this byte is held, by this process or another.
  [[nodiscard]] bool is_locked(std::uint64_t byte) const;
  /// The same for this byte or any above.
  [[nodiscard]] bool is_locked_from(std::uint64_t byte) const;
  /// Whether any ByteLock on this byte is held, sole or shared.
  [[nodiscard]] bool has_any_lock(std::uint64_t byte) const;

 private:
  [[nodiscard]] bool blocks(short lock_type, std::uint64_t byte, unsigned length = 1) const;
  void allocate(int mode, std::uint64_t offset, std::uint64_t size) const;

  int descriptor_;
  std::string path_;
};

}  // namespace shmq::os
