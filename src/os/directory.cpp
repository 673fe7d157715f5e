#include "os/directory.hpp"

#include <fcntl.h>
#include <grp.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <cstdio>
#include <sstream>

#include "os/cgroup.hpp"

namespace shmq::os {
namespace {

constexpr unsigned group_access = S_IRGRP | S_IWGRP;
constexpr unsigned other_access = S_IROTH | S_IWOTH;

std::string describe(unsigned owner, unsigned group, unsigned mode) {
  std::ostringstream out;
  out << "owner uid " << owner << ", group gid " << group << ", mode 0" << std::oct
      << (mode & ALLPERMS);
  return out.str();
}

// Explains why `name` under the directory `base` could not be opened or changed.
[[noreturn]] void fail_on(int error, const char* action, int base, const char* name,
                          const std::string& path) {
  struct stat status {};
  if (::fstatat(base, name, &status, AT_SYMLINK_NOFOLLOW | AT_EMPTY_PATH) == 0) {
    if (S_ISLNK(status.st_mode)) {
      fail(Errc::untrusted, quote(path) +
                                " is a symbolic link, which anyone might have planted; remove it, "
                                "or name its target instead");
    }
    if (error == EACCES || error == EPERM) {
      fail(Errc::permission_denied,
           "permission denied: uid " + std::to_string(::geteuid()) + " may not " + action + " " +
               quote(path) + " (" + describe(status.st_uid, status.st_gid, status.st_mode) +
               "); run as its owner, or create the store with mode 0660 and a group of both users");
    }
    if (error == ENOTDIR || error == EISDIR || error == ENXIO) {
      fail(Errc::foreign_file,
           quote(path) + " is in the way and is not shmq's; move it, or choose another name");
    }
  }
  fail_system(error, action, path);
}

unsigned look_up_group(const std::string& name) {
  unsigned number = 0;
  const char* const end = name.data() + name.size();
  const auto [stop, error] = std::from_chars(name.data(), end, number);
  if (error == std::errc{} && stop == end) return number;

  std::vector<char> members(std::size_t{1} << 20);
  struct group entry {};
  struct group* found = nullptr;
  ::getgrnam_r(name.c_str(), &entry, members.data(), members.size(), &found);
  if (found == nullptr) fail(Errc::invalid_argument, "there is no Unix group " + quote(name));
  return found->gr_gid;
}

}  // namespace

std::filesystem::path store_path(std::string_view name) {
  if (name.empty() || name == "." || name == ".." || name.find('\0') != std::string_view::npos) {
    fail(Errc::invalid_argument,
         quote(name) + " cannot name a store; give a plain name, or a path with a slash");
  }
  if (name.find('/') == std::string_view::npos) return std::filesystem::path("/dev/shm") / name;
  // A trailing "/" or "/." would have the kernel follow a symbolic link in the store's place.
  std::filesystem::path path = std::filesystem::absolute(name);
  while (path.has_relative_path() && (!path.has_filename() || path.filename() == ".")) {
    path = path.parent_path();
  }
  return path;
}

unsigned directory_mode(unsigned file_mode) {
  const unsigned searchable = (file_mode & (S_IRUSR | S_IRGRP | S_IROTH)) >> 2;
  return file_mode | searchable | ((file_mode & group_access) != 0 ? S_ISGID : 0U);
}

Access access_for(const StoreOptions& options) {
  constexpr unsigned owner_access = S_IRUSR | S_IWUSR;
  if ((options.mode & ~unsigned{ACCESSPERMS}) != 0 ||
      (options.mode & owner_access) != owner_access) {
    fail(Errc::invalid_argument,
         "a store's mode must be octal permission bits that let its owner read and write, such as "
         "0600 or 0660");
  }
  Access access{options.mode & DEFFILEMODE, std::nullopt};
  if (options.group) access.group = look_up_group(*options.group);
  return access;
}

Access access_of(const FileStatus& status) noexcept {
  const unsigned mode = status.mode & DEFFILEMODE;
  return {mode, (mode & S_IRWXG) != 0 ? std::optional(status.group) : std::nullopt};
}

void apply_access(const File& file, const Access& access) {
  if (access.group && file.status().group != *access.group &&
      ::fchown(file.descriptor(), static_cast<uid_t>(-1), *access.group) != 0) {
    fail(Errc::permission_denied, "cannot give " + quote(file.path()) + " to group gid " +
                                      std::to_string(*access.group) + "; join that group first");
  }
  if (::fchmod(file.descriptor(), access.mode) != 0)
    fail_system(errno, "set the mode of", file.path());
}

struct Directory::Opened {
  File file;
  FileSystem file_system;
};

Directory::Opened Directory::open_or_create(const std::filesystem::path& path) {
  const bool is_new = ::mkdir(path.c_str(), S_IRWXU) == 0;
  if (!is_new && errno != EEXIST) {
    if (errno == ENOENT) {
      fail(std::errc::no_such_file_or_directory,
           "cannot create the store " + quote(path.native()) +
               ": its parent directory does not exist; create that first");
    }
    const std::filesystem::path parent = path.parent_path() / "";
    fail_on(errno, "create a store in", AT_FDCWD, parent.c_str(), parent);
  }
  const int descriptor = open_at(AT_FDCWD, path.c_str(), O_RDONLY | O_DIRECTORY | O_NOFOLLOW);
  if (descriptor < 0) fail_on(errno, "open", AT_FDCWD, path.c_str(), path);
  File directory(descriptor, path);
  const FileSystem file_system = file_system_of(directory);
  if (file_system.objection != nullptr) {
    if (is_new) ::rmdir(path.c_str());
    fail_unsupported(quote(path.native()) + ' ' + file_system.objection);
  }
  directory.keep();
  directory.lock_against_cleaners();
  return {std::move(directory), file_system};
}

Directory::Directory(const std::filesystem::path& path, const Access& access)
    : Directory(open_or_create(path), access) {}

Directory::Directory(Opened opened, const Access& access)
    : path_(opened.file.path()),
      mode_(access.mode),
      file_(std::move(opened.file)),
      file_system_(opened.file_system) {
  const FileStatus status = file_.status();
  check_owner(file_, status);
  // Done while the directory is empty and not just after mkdir, so that the next opener finishes
  // for a creator that died in between.
  const bool shared = access.group || (access.mode & (group_access | other_access)) != 0;
  if (shared && status.owner == ::geteuid() && names().empty()) {
    apply_access(file_, {directory_mode(access.mode), access.group});
  }
}

// Whoever owns a store's files can read and forge its entries, so another user's count only if the
// caller declared the store shared with a group that really links the two.
void Directory::check_owner(const File& file, const FileStatus& status) const {
  if (status.owner == ::geteuid() || status.owner == 0) return;
  if ((mode_ & other_access) != 0) return;
  const bool in_group =
      ::geteuid() == 0 || status.group == ::getegid() || ::group_member(status.group) != 0;
  if ((mode_ & group_access) != 0 && in_group) return;
  // One's own store, which one has opened to a group, may hold that group's files.
  if (&file != &file_ && (file_.status().mode & S_IWOTH) == 0) return;
  fail(Errc::untrusted,
       quote(file.path()) + " belongs to another user (" +
           describe(status.owner, status.group, status.mode) +
           "); to share it on purpose, be in its group and open the store with mode 0660");
}

std::uint64_t Directory::usable_bytes() const {
  const std::uint64_t total = file_system_of(file_).total_bytes;
  if (!file_system_.is_in_memory) return total;
  // Reading it takes a dozen system calls, and a new list should be cheap.
  if (memory_limit_.load(std::memory_order_relaxed) == 0) {
    memory_limit_.store(memory_limit().value_or(UINT64_MAX), std::memory_order_relaxed);
  }
  return std::min(total, memory_limit_.load(std::memory_order_relaxed));
}

std::optional<File> Directory::open(const std::string& name) const {
  const std::string path = path_ / name;
  const int descriptor =
      open_at(file_.descriptor(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK);
  if (descriptor < 0) {
    if (errno == ENOENT) return std::nullopt;
    fail_on(errno, "open", file_.descriptor(), name.c_str(), path);
  }
  File file(descriptor, path);
  const FileStatus status = file.status();
  check_owner(file, status);
  if (!S_ISREG(status.mode)) fail_on(ENXIO, "open", descriptor, "", path);
  if (!file_system_.is_in_memory) file.read_at_random();
  return file;
}

std::optional<File> Directory::reopen(const std::string& name, Inode inode) const {
  auto file = open(name);
  if (file && file->status().inode != inode) return std::nullopt;
  return file;
}

bool Directory::holds(const std::string& name, Inode inode) const {
  struct stat status {};
  const auto look_in = [&](int base) {
    return ::fstatat(base, name.c_str(), &status, AT_SYMLINK_NOFOLLOW) == 0;
  };
  const auto is_the_inode = [&] { return Inode{status.st_dev, status.st_ino} == inode; };
  // Every call on strings comes here, and checking the descriptor is a system call of its own.
  if (look_in(file_.unchecked_descriptor()) && is_the_inode()) return true;
  // A failure other than ENOENT, such as a permission since withdrawn, is no proof of removal.
  return look_in(file_.descriptor()) ? is_the_inode() : errno != ENOENT;
}

std::uint64_t Directory::memory_of(const std::string& name) const {
  struct stat status {};
  if (::fstatat(file_.descriptor(), name.c_str(), &status, AT_SYMLINK_NOFOLLOW) != 0) return 0;
  return static_cast<std::uint64_t>(status.st_blocks) * S_BLKSIZE;
}

std::vector<std::string> Directory::names() const {
  auto names = list_names(file_);
  if (!names) fail_change(errno, "list");
  return std::move(*names);
}

File Directory::create(const std::string& name, const Access& access) const {
  const int descriptor =
      open_at(file_.descriptor(), name.c_str(), O_CREAT | O_EXCL | O_RDWR, S_IRUSR | S_IWUSR);
  if (descriptor < 0) fail_change(errno, "create a file in");
  File file(descriptor, path_);
  apply_access(file, access);
  if (!file_system_.is_in_memory) file.read_at_random();
  if (file_system_.copies_on_write) overwrite_in_place(file);
  return file;
}

bool Directory::link(const std::string& from, const std::string& to) const {
  const int base = descriptor();
  if (::linkat(base, from.c_str(), base, to.c_str(), 0) == 0) return true;
  if (errno != ENOENT && errno != EEXIST) fail_change(errno, "create a file in");
  return false;
}

void Directory::rename(const std::string& from, const std::string& to) const {
  const int base = descriptor();
  if (::renameat(base, from.c_str(), base, to.c_str()) != 0) fail_change(errno, "rename a file in");
}

bool Directory::rename_if_free(const std::string& from, const std::string& to) const {
  const int base = descriptor();
  if (::renameat2(base, from.c_str(), base, to.c_str(), RENAME_NOREPLACE) == 0) return true;
  if (errno == EINVAL || errno == ENOSYS) {
    fail_unsupported("the file system of " + quote(path_.native()) +
                     " cannot rename a file without replacing another");
  }
  if (errno != ENOENT && errno != EEXIST) fail_change(errno, "rename a file in");
  return false;
}

void Directory::unlink(const std::string& name) const {
  if (::unlinkat(file_.descriptor(), name.c_str(), 0) != 0 && errno != ENOENT) {
    fail_change(errno, "remove a file from");
  }
}

void Directory::fail_change(int error, const char* action) const {
  if (file_.status().links == 0) fail(Errc::removed, label() + " was removed; open it again");
  fail_on(error, action, file_.descriptor(), "", path_);
}

}  // namespace shmq::os
