#include "os/user_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "os/disk.hpp"
#include "os/failure.hpp"
#include "os/folder.hpp"
#include "os/random.hpp"

namespace shmq::os {
namespace {

void check_user_path(const std::filesystem::path& path) {
  if (path.empty() || path.native().find('\0') != std::string::npos) {
    fail(Errc::invalid_argument, quote(path.native()) + " cannot name a file");
  }
}

[[noreturn]] void fail_irregular(const std::filesystem::path& path) {
  fail(Errc::invalid_argument,
       quote(path.native()) + " is a directory, a pipe or a device; name a regular file");
}

constexpr std::string_view partial_prefix = ".shmq-";
constexpr std::string_view partial_suffix = ".partial";

File open_parent(const std::filesystem::path& path) {
  return {open_at(AT_FDCWD, path.parent_path().c_str(), O_RDONLY | O_DIRECTORY), {}};
}

// A living writer has a lock on its file. Holding it here stops a writer about to take it.
void remove_abandoned_partials(const File& directory) {
  for (const std::string& name : list_names(directory).value_or(std::vector<std::string>())) {
    if (!name.starts_with(partial_prefix) || !name.ends_with(partial_suffix)) continue;
    const File file(open_at(directory.descriptor(), name.c_str(), O_RDWR | O_NOFOLLOW | O_NONBLOCK),
                    name);
    if (file.is_open() && file.status().owner == user_id() && try_lock_all(file)) {
      ::unlinkat(directory.descriptor(), name.c_str(), 0);
    }
  }
}

}  // namespace

File open_to_read(const std::filesystem::path& path) {
  check_user_path(path);
  const int descriptor = open_at(AT_FDCWD, path.c_str(), O_RDONLY | O_NONBLOCK);
  if (descriptor < 0) {
    const std::error_code code(errno, std::generic_category());
    throw Error(code, "cannot read " + quote(path.native()) + ": " + code.message());
  }
  File file(descriptor, path);
  if (!S_ISREG(file.status().mode)) fail_irregular(path);
  file.keep();
  return file;
}

NewFile::NewFile(const std::filesystem::path& path, IfTaken if_taken)
    : path_(path), if_taken_(if_taken) {
  check_user_path(path);
  if (struct stat status{}; ::stat(path.c_str(), &status) == 0) {
    if (!S_ISREG(status.st_mode)) fail_irregular(path);
    if (if_taken == IfTaken::refuse) fail_taken();
  } else if (errno != ENOENT || !path.has_filename()) {
    fail_to("create", errno);
  }
  path_ = std::filesystem::weakly_canonical(std::filesystem::absolute(path));
  best_effort([this] { remove_abandoned_partials(open_parent(path_)); });
  while (!create_partial()) {
  }
}

// False if another writer has taken the file for an abandoned one.
bool NewFile::create_partial() {
  partial_ =
      path_.parent_path() /
      std::string(partial_prefix).append(std::to_string(random_word())).append(partial_suffix);
  const int descriptor =
      open_at(AT_FDCWD, partial_.c_str(), O_CREAT | O_EXCL | O_RDWR, S_IRUSR | S_IWUSR);
  if (descriptor < 0) fail_to("create", errno);
  file_.emplace(descriptor, path_).keep();
  bool is_ours = true;  // Where files cannot be locked, nobody removes this one either.
  best_effort([&] { is_ours = try_lock_all(*file_); });
  return is_ours && file_->status().links != 0;
}

NewFile::~NewFile() { ::unlink(partial_.c_str()); }

void NewFile::write_at(std::uint64_t offset, std::string_view bytes) const {
  const auto write = [&] { file_->write_at(offset, std::as_bytes(std::span(bytes))); };
  if (throws(Errc::no_space, write)) fail_to("write", ENOSPC);
}

void NewFile::commit(std::uint64_t size) {
  if (::ftruncate(file_->descriptor(), static_cast<off_t>(size)) != 0) fail_to("write", errno);
  sync(*file_);

  if (if_taken_ == IfTaken::replace) {
    if (::rename(partial_.c_str(), path_.c_str()) != 0) fail_to("replace", errno);
  } else if (::renameat2(AT_FDCWD, partial_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) !=
                 0 &&  // Some file systems have no links, and some only links.
             ::link(partial_.c_str(), path_.c_str()) != 0) {
    if (errno == EEXIST) fail_taken();
    fail_to("create", errno);
  }

  // A directory that may only be passed through cannot be synced by itself.
  const File parent = open_parent(path_);
  const int result =
      parent.is_open() ? ::fsync(parent.descriptor()) : ::syncfs(file_->descriptor());
  if (result != 0) fail_to("sync the name of", errno);
}

void NewFile::fail_taken() const {
  fail(std::errc::file_exists, "the file " + quote(path_.native()) + " exists already");
}

// Not fail_system(), whose remedies are for stores.
void NewFile::fail_to(const char* action, int error) const {
  const std::error_code code(error, std::generic_category());
  throw Error(
      error == ENOSPC || error == EDQUOT ? make_error_code(Errc::no_space) : code,
      std::string("cannot ") + action + ' ' + quote(path_.native()) + ": " + code.message());
}

}  // namespace shmq::os
