#include "os/file.hpp"

#include <dirent.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <memory>

#include "os/failure.hpp"
#include "os/random.hpp"

namespace shmq::os {
namespace {

constexpr int first_ordinary_number = STDERR_FILENO + 1;

// A placeholder of StandardNumbersReserved also counts as closed.
bool is_a_standard_stream_closed() noexcept {
  std::array<pollfd, first_ordinary_number> streams{{{0, 0, 0}, {1, 0, 0}, {2, 0, 0}}};
  return ::poll(streams.data(), streams.size(), 0) < 0 ||
         std::ranges::any_of(streams, [](pollfd one) { return (one.revents & POLLNVAL) != 0; });
}

struct flock lock_request(short type, std::uint64_t from, std::uint64_t length) noexcept {
  struct flock lock {};
  lock.l_type = type;
  lock.l_start = static_cast<off_t>(from);
  lock.l_len = static_cast<off_t>(length);
  return lock;
}

void set_tag(const File& file, DescriptorTag tag) {
  if (::lseek(file.descriptor(), tag, SEEK_SET) != tag) fail_system(errno, "seek in", file.path());
}

}  // namespace

StandardNumbersReserved::StandardNumbersReserved() noexcept {
  if (!is_a_standard_stream_closed()) return;
  for (;;) {
    const int number = ::open("/", O_PATH | O_CLOEXEC);
    if (number >= first_ordinary_number) ::close(number);
    if (number < 0 || number >= first_ordinary_number) return;
    placeholders_ |= 1U << number;
  }
}

StandardNumbersReserved::~StandardNumbersReserved() {
  if (__libc_single_threaded == 0) return;
  const int error = errno;
  for (int number = 0; number < first_ordinary_number; ++number) {
    if ((placeholders_ >> number & 1) != 0) ::close(number);
  }
  errno = error;
}

int open_at(int base, const char* name, int flags, unsigned mode) noexcept {
  const StandardNumbersReserved reserved;
  const int descriptor = ::openat(base, name, flags | O_CLOEXEC | O_NOCTTY, mode);
  if (descriptor < 0 || descriptor >= first_ordinary_number) return descriptor;
  // Another thread has closed a standard stream since the numbers were reserved.
  const int moved = ::fcntl(descriptor, F_DUPFD_CLOEXEC, first_ordinary_number);
  ::close(descriptor);
  return moved;
}

bool has_tag(int descriptor, DescriptorTag tag) noexcept {
  return ::lseek(descriptor, 0, SEEK_CUR) == off_t{tag};
}

File::~File() {
  if (is_open()) ::close(unchecked_descriptor());
}

DescriptorTag File::keep() {
  constexpr DescriptorTag lowest = 1U << 30;  // Far beyond the usual positions of the host's.
  const auto tag = lowest + static_cast<DescriptorTag>(random_word() % (lowest - 1));
  const Kept kept{tag, ::fcntl(descriptor(), F_GETFL), status().inode};
  set_tag(*this, tag);
  kept_ = kept;
  return tag;
}

bool File::is_open() const noexcept {
  const int number = unchecked_descriptor();
  return number >= 0 && (kept_.tag == 0 || has_tag(number, kept_.tag));
}

int File::descriptor() const {
  const int number = unchecked_descriptor();
  return kept_.tag == 0 || has_tag(number, kept_.tag) ? number : open_again(number);
}

int File::open_again(int lost) const {
  const int number = open_at(AT_FDCWD, path_.c_str(), kept_.flags);
  if (number < 0 && errno != ENOENT && errno != ENOTDIR) fail_system(errno, "open again", path_);
  File fresh(number, path_);
  if (number < 0 || fresh.status().inode != kept_.inode) {
    fail(Errc::removed, "this program has closed shmq's descriptor of " + quote(path_) +
                            ", and that path no longer leads to the file; open the store again");
  }
  if (is_read_at_random_) fresh.read_at_random();
  if (kept_.bars_cleaners) fresh.lock_against_cleaners();
  set_tag(fresh, kept_.tag);
  // Of threads that do this at once, the first to finish provides the descriptor.
  if (!descriptor_.compare_exchange_strong(lost, number, std::memory_order_relaxed) &&
      lost != number) {
    return lost;
  }
  fresh.abandon();
  return number;
}

FileStatus File::status() const {
  struct stat status {};
  if (::fstat(descriptor(), &status) != 0) fail_system(errno, "examine", path_);
  return {.inode = {status.st_dev, status.st_ino},
          .size = static_cast<std::uint64_t>(status.st_size),
          .memory = static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE,
          .links = status.st_nlink,
          .mode = status.st_mode,
          .owner = status.st_uid,
          .group = status.st_gid};
}

void File::read_at_random() noexcept {
  ::posix_fadvise(unchecked_descriptor(), 0, 0, POSIX_FADV_RANDOM);
  is_read_at_random_ = true;
}

std::size_t File::read_at(std::uint64_t offset, std::span<std::byte> into) const {
  const ssize_t size = ::pread(descriptor(), into.data(), into.size(), static_cast<off_t>(offset));
  if (size < 0) fail_system(errno, "read", path_);
  return static_cast<std::size_t>(size);
}

void File::write_at(std::uint64_t offset, std::span<const std::byte> bytes) const {
  check_size_limit(offset + bytes.size());
  while (!bytes.empty()) {
    const ssize_t size =
        ::pwrite(descriptor(), bytes.data(), bytes.size(), static_cast<off_t>(offset));
    if (size < 0 && errno == EINTR) continue;
    if (size < 0) fail_system(errno, "write", path_);
    offset += static_cast<std::uint64_t>(size);
    bytes = bytes.subspan(static_cast<std::size_t>(size));
  }
}

void File::check_size_limit(std::uint64_t end) const {
  rlimit limit{};
  if (::getrlimit(RLIMIT_FSIZE, &limit) == 0 && end > limit.rlim_cur) {
    fail(std::errc::file_too_large,
         "cannot grow " + quote(path_) +
             " past this process's file size limit; raise it with ulimit -f");
  }
}

bool File::try_lock(short type, std::uint64_t from, std::uint64_t length) const {
  struct flock lock = lock_request(type, from, length);
  if (::fcntl(descriptor(), F_OFD_SETLK, &lock) == 0) return true;
  if (errno != EAGAIN && errno != EACCES) fail_system(errno, "lock", path_);
  return false;
}

void File::lock_shared(std::uint64_t byte) const {
  if (!try_lock(F_RDLCK, byte, 1)) fail_system(errno, "lock", path_);
}

void File::lock_against_cleaners() noexcept {
  ::flock(unchecked_descriptor(), LOCK_SH | LOCK_NB);
  kept_.bars_cleaners = true;
}

std::optional<ByteRange> File::find_lock(short type, std::uint64_t from,
                                         std::uint64_t length) const {
  struct flock lock = lock_request(type, from, length);
  if (::fcntl(descriptor(), F_OFD_GETLK, &lock) != 0) fail_system(errno, "test a lock on", path_);
  if (lock.l_type == F_UNLCK) return std::nullopt;
  return ByteRange{static_cast<std::uint64_t>(lock.l_start),
                   static_cast<std::uint64_t>(lock.l_len)};
}

std::optional<std::string> read_text(const std::string& path) {
  const File file(open_at(AT_FDCWD, path.c_str(), O_RDONLY), path);
  std::string text;
  std::array<char, 1024> piece{};
  for (;;) {
    const ssize_t size = ::read(file.descriptor(), piece.data(), piece.size());
    if (size < 0) return std::nullopt;
    if (size == 0) return text;
    text.append(piece.data(), static_cast<std::size_t>(size));
  }
}

// It reads through a descriptor of its own, because a listing moves the file position.
std::optional<std::vector<std::string>> list_names(const File& directory) {
  const int descriptor = open_at(directory.descriptor(), ".", O_RDONLY | O_DIRECTORY);
  if (descriptor < 0) return std::nullopt;
  const std::unique_ptr<DIR, int (*)(DIR*)> stream(::fdopendir(descriptor), ::closedir);
  if (!stream) {
    ::close(descriptor);
    return std::nullopt;
  }
  std::vector<std::string> names;
  for (;;) {
    errno = 0;
    const dirent* const entry = ::readdir(stream.get());  // NOLINT(concurrency-mt-unsafe): ours.
    if (entry == nullptr) return errno == 0 ? std::optional(std::move(names)) : std::nullopt;
    const std::string_view name = entry->d_name;
    if (name != "." && name != "..") names.emplace_back(name);
  }
}

}  // namespace shmq::os
