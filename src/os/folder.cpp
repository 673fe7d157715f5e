#include "os/folder.hpp"

#include <fcntl.h>
#include <pwd.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <map>
#include <sstream>

#include "os/failure.hpp"

namespace shmq::os {
namespace {

namespace fs = std::filesystem;

constexpr int no_follow_or_wait = O_NOFOLLOW | O_NONBLOCK;

[[noreturn]] void fail_access(int error, const char* action, const std::string& path) {
  if (error != EACCES && error != EPERM) fail_system(error, action, path);
  fail(Errc::permission_denied, "permission denied: uid " + std::to_string(::geteuid()) +
                                    " may not " + action + " " + quote(path) +
                                    "; run as its owner, or join its group");
}

File open_folder(const fs::path& path) {
  const int descriptor =
      open_at(AT_FDCWD, path.c_str(), O_RDONLY | O_DIRECTORY | no_follow_or_wait);
  if (descriptor >= 0) return {descriptor, path};
  const int error = errno;
  if (std::error_code ignored; fs::is_symlink(path, ignored)) {
    fail(Errc::untrusted, quote(path.native()) + " is a symbolic link; name its target instead");
  }
  if (error != ENOENT && error != ENOTDIR) fail_access(error, "read", path);
  fail(std::errc::no_such_file_or_directory, "there is no store " + quote(path.native()));
}

// The first of the main files, and then the drop-ins by name, of which /etc's hide the others.
std::vector<fs::path> logind_files() {
  std::vector<fs::path> files;
  std::map<fs::path, fs::path> drop_ins;
  for (const fs::path root : {"/etc", "/run", "/usr/local/lib", "/usr/lib"}) {
    std::error_code error;
    const fs::path main = root / "systemd/logind.conf";
    if (files.empty() && fs::exists(main, error)) files.push_back(main);
    for (fs::directory_iterator entry(main.native() + ".d", error), end; !error && entry != end;
         entry.increment(error)) {
      if (entry->path().extension() == ".conf") drop_ins.emplace(entry->path().filename(), *entry);
    }
  }
  for (const auto& drop_in : drop_ins) files.push_back(drop_in.second);
  return files;
}

bool has_lingering_enabled(unsigned user) {
  std::array<char, 16384> texts{};
  passwd entry{};
  passwd* found = nullptr;
  ::getpwuid_r(user, &entry, texts.data(), texts.size(), &found);
  return found != nullptr && path_exists(fs::path("/var/lib/systemd/linger") / found->pw_name);
}

}  // namespace

Folder::Folder(fs::path path)
    : path_(std::move(path)),
      file_(open_folder(path_)),
      is_in_memory_(file_system_of(file_).is_in_memory) {
  file_.keep();
}

std::vector<std::string> Folder::names() const {
  if (file_.status().links == 0) {
    fail(Errc::removed, "the store " + quote(path_.native()) + " was removed");
  }
  auto names = list_names(file_);
  if (!names) fail_access(errno, "list", path_);
  return std::move(*names);
}

std::optional<FileStatus> Folder::status(const std::string& name) const {
  const int descriptor = open_at(file_.descriptor(), name.c_str(), O_PATH | O_NOFOLLOW);
  if (descriptor >= 0) return File(descriptor, name).status();
  if (errno == ENOENT) return std::nullopt;
  fail_access(errno, "examine", path_ / name);
}

std::optional<File> Folder::open(const std::string& name, Use use) const {
  const std::string path = path_.native() + '/' + name;
  const int descriptor = open_at(file_.descriptor(), name.c_str(),
                                 (use == Use::read ? O_RDONLY : O_RDWR) | no_follow_or_wait);
  if (descriptor >= 0) {
    File file(descriptor, path);
    if (!is_in_memory_) file.read_at_random();
    if (S_ISREG(file.status().mode)) return file;
  } else if (errno == ENOENT) {
    return std::nullopt;
  } else if (errno != ELOOP && errno != ENXIO && errno != EISDIR) {
    fail_access(errno, use == Use::read ? "read" : "change", path);
  }
  fail(Errc::foreign_file, quote(path) + " is not a regular file, and so not shmq's; move it away");
}

std::optional<File> Folder::open_fifo(const std::string& name) const {
  const int descriptor = open_at(file_.descriptor(), name.c_str(), O_RDONLY | no_follow_or_wait);
  if (descriptor >= 0) return File(descriptor, path_ / name);
  if (errno == ENOENT) return std::nullopt;
  fail_access(errno, "change", path_ / name);
}

void Folder::unlink(const std::string& name) const {
  if (::unlinkat(file_.descriptor(), name.c_str(), 0) != 0 && errno != ENOENT) {
    fail_access(errno, "remove", path_ / name);
  }
}

void Folder::remove() const {
  // A mount point stays too.
  if (::rmdir(path_.c_str()) != 0 && errno != ENOENT && errno != ENOTEMPTY && errno != EBUSY) {
    fail_access(errno, "remove", path_);
  }
}

bool path_exists(const fs::path& path) noexcept {
  std::error_code ignored;
  return fs::exists(path, ignored);
}

// The kernel names any one lock in a range, so the parts to each side of it are asked about next.
std::vector<std::uint64_t> locked_bytes(const File& file, std::uint64_t from) {
  std::vector<std::uint64_t> found;
  std::vector<std::pair<std::uint64_t, std::uint64_t>> ranges{{from, INT64_MAX}};
  while (!ranges.empty()) {
    const auto [low, high] = ranges.back();
    ranges.pop_back();
    if (low >= high) continue;
    const std::optional<ByteRange> lock = file.find_lock(F_WRLCK, low, high - low);
    if (!lock) continue;
    found.push_back(lock->offset);
    ranges.emplace_back(low, lock->offset);
    if (lock->size != 0) ranges.emplace_back(lock->end(), high);
  }
  return found;
}

// A read lease is granted only if there is no writer. One that comes during it is announced by a
// signal, so that is made one which is ignored by default.
bool may_have_writers(const File& file) {
  if (::fcntl(file.descriptor(), F_SETSIG, SIGURG) != 0 ||
      ::fcntl(file.descriptor(), F_SETLEASE, F_RDLCK) != 0) {
    return true;
  }
  ::fcntl(file.descriptor(), F_SETLEASE, F_UNLCK);
  return false;
}

unsigned user_id() noexcept { return ::geteuid(); }

bool logout_removes_ipc(unsigned user) {
  constexpr unsigned first_ordinary_user = 1000;
  if (user < first_ordinary_user || !path_exists("/run/systemd/seats") ||
      has_lingering_enabled(user)) {
    return false;
  }
  constexpr std::string_view key = "RemoveIPC=";
  bool removes = true;
  for (const fs::path& path : logind_files()) {
    std::istringstream file(read_text(path).value_or(""));
    for (std::string line; std::getline(file, line);) {
      std::erase_if(line, [](unsigned char byte) { return std::isspace(byte) != 0; });
      if (!line.starts_with(key)) continue;
      const char* const value = line.c_str() + key.size();
      removes = std::strchr("0nNfF", *value) == nullptr && ::strcasecmp(value, "off") != 0;
    }
  }
  return removes;
}

}  // namespace shmq::os
