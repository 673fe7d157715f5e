// Open files, in a table of descriptors that belongs to the host program.
//
// The host may run with its standard streams closed. A file that got one of their numbers would
// receive whatever the host prints, so no descriptor of the library's ever has one.
#pragma once

#include <fcntl.h>

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <boost/core/noncopyable.hpp>

namespace shmq::os {

/// While it lives, the kernel gives none of the numbers 0, 1 and 2 to a new descriptor. Each that
/// is free gets a placeholder, on which reads and writes fail as they do on a closed descriptor.
///
/// In a process with one thread, the placeholders are closed again at the end. In any other they
/// stay, because another thread may be relying on them to open a file of its own.
class StandardNumbersReserved : boost::noncopyable {
 public:
  StandardNumbersReserved() noexcept;
  /// Leaves errno as it is.
  ~StandardNumbersReserved();

 private:
  unsigned placeholders_ = 0;  // A bit for each number.
};

/// openat(2) with O_CLOEXEC and O_NOCTTY, which never returns a standard stream's number.
int open_at(int base, const char* name, int flags, unsigned mode = 0) noexcept;

/// Tells a descriptor from whatever the host may later put under its number. The library reads and
/// writes only at explicit offsets, so the tag is kept as the descriptor's file position.
/// It is never zero, and is below 2^31.
using DescriptorTag = std::uint32_t;

/// Changes nothing about the descriptor, whoever owns it. Safe in a forked child.
[[nodiscard]] bool has_tag(int descriptor, DescriptorTag tag) noexcept;

/// Tells one file from another that has taken its name.
struct Inode {
  std::uint64_t device = 0;
  std::uint64_t number = 0;

  friend bool operator==(const Inode&, const Inode&) = default;
};

struct ByteRange {
  std::uint64_t offset = 0;
  std::uint64_t size = 0;

  [[nodiscard]] std::uint64_t end() const noexcept { return offset + size; }
  friend auto operator<=>(const ByteRange&, const ByteRange&) = default;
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
      : descriptor_(other.descriptor_.exchange(-1, std::memory_order_relaxed)),
        path_(std::move(other.path_)),
        kept_(other.kept_),
        is_read_at_random_(other.is_read_at_random_) {}
  File& operator=(File&&) = delete;
  ~File();

  /// Call it for a file that stays open while the host's own code runs, since the host may close
  /// the descriptor and reuse its number. Each use then checks the descriptor, and opens the path
  /// again if it has been lost. Returns the descriptor's tag.
  DescriptorTag keep();
  /// False once the host has closed the descriptor of a file that is kept.
  [[nodiscard]] bool is_open() const noexcept;
  /// Forgets the descriptor without closing it.
  void abandon() noexcept { descriptor_.store(-1, std::memory_order_relaxed); }

  /// Throws if the descriptor was lost and the path no longer leads to the file.
  [[nodiscard]] int descriptor() const;
  /// The number may be the host's by now. Only for a call that changes nothing, and whose answer
  /// shows whether it was ours.
  [[nodiscard]] int unchecked_descriptor() const noexcept {
    return descriptor_.load(std::memory_order_relaxed);
  }
  [[nodiscard]] const std::string& path() const noexcept { return path_; }
  [[nodiscard]] FileStatus status() const;

  /// Turns off read-ahead for this descriptor, and for the mappings that are made from it. On a
  /// disk, read-ahead joins pages into large folios, holes included. A write to any page of such a
  /// folio needs blocks for all of it, and raises SIGBUS if the disk is full.
  void read_at_random() noexcept;
  [[nodiscard]] bool is_read_at_random() const noexcept { return is_read_at_random_; }

  /// Reads from the start of the file; returns how many bytes it had.
  std::size_t read_start(std::span<std::byte> into) const { return read_at(0, into); }
  std::size_t read_at(std::uint64_t offset, std::span<std::byte> into) const;
  /// For a range that has been preallocated.
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes) const;
  /// Throws if this process may not write up to `end`, where the kernel would send SIGXFSZ.
  void check_size_limit(std::uint64_t end) const;

  /// Sets an open-file-description lock, or with F_UNLCK removes one. False if another lock is in
  /// the way. A length of zero has no end, here and in find_lock().
  bool try_lock(short type, std::uint64_t from, std::uint64_t length) const;
  /// Any one lock that would be in the way of try_lock().
  [[nodiscard]] std::optional<ByteRange> find_lock(short type, std::uint64_t from,
                                                   std::uint64_t length) const;
  /// Takes a shared lock that lasts as long as the description, and so passes to forked children.
  void lock_shared(std::uint64_t byte) const;
  /// For a directory that is kept. systemd-tmpfiles ages no file below a locked directory. It would
  /// take a busy store's files for old, since writes through a mapping need not change their times.
  void lock_against_cleaners() noexcept;

  /// Whether a sole ByteLock on this byte is held, by this process or another.
  [[nodiscard]] bool is_locked(std::uint64_t byte) const { return !!find_lock(F_RDLCK, byte, 1); }
  /// Whether a sole ByteLock is held on this byte or on any above it.
  [[nodiscard]] bool is_locked_from(std::uint64_t at) const { return !!find_lock(F_RDLCK, at, 0); }
  /// Whether any ByteLock on this byte is held, sole or shared.
  [[nodiscard]] bool has_any_lock(std::uint64_t at) const { return !!find_lock(F_WRLCK, at, 1); }

 private:
  struct Kept {
    DescriptorTag tag = 0;  // Zero unless the file is kept.
    int flags = 0;
    Inode inode;
    bool bars_cleaners = false;
  };

  [[nodiscard]] int open_again(int lost) const;

  mutable std::atomic<int> descriptor_;  // Relaxed: the number publishes no memory.
  std::string path_;
  Kept kept_;
  bool is_read_at_random_ = false;
};

/// The content of a small file of the system's, such as one in /proc. Empty if it cannot be read.
std::optional<std::string> read_text(const std::string& path);

/// The names in an open directory, in no order. On failure it is empty, and errno says why.
std::optional<std::vector<std::string>> list_names(const File& directory);

}  // namespace shmq::os
