#include "os/user_file.hpp"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>

#include "os/disk.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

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

}  // namespace

File open_to_read(const std::filesystem::path& path) {
  check_user_path(path);
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) {
    const std::error_code code(errno, std::generic_category());
    throw Error(code, "cannot read " + quote(path.native()) + ": " + code.message());
  }
  File file(descriptor, path);
  if (!S_ISREG(file.status().mode)) fail_irregular(path);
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
  partial_ = path_.parent_path() / (".shmq-" + std::to_string(random_word()) + ".partial");

  constexpr unsigned mode = S_IRUSR | S_IWUSR;
  int descriptor = ::open(path_.parent_path().c_str(), O_TMPFILE | O_RDWR | O_CLOEXEC, mode);
  if (descriptor < 0 && errno == EOPNOTSUPP) {
    descriptor = ::open(partial_.c_str(), O_CREAT | O_EXCL | O_RDWR | O_CLOEXEC, mode);
    has_partial_name_ = true;
  }
  if (descriptor < 0) fail_to("create", errno);
  file_.emplace(descriptor, path_);
}

NewFile::~NewFile() {
  if (has_partial_name_) ::unlink(partial_.c_str());
}

void NewFile::write_at(std::uint64_t offset, std::string_view bytes) const {
  try {
    file_->write_at(offset, std::as_bytes(std::span(bytes)));
  } catch (const Error& error) {
    if (error.code() != Errc::no_space) throw;
    fail_to("write", ENOSPC);
  }
}

void NewFile::commit(std::uint64_t size) {
  if (::ftruncate(file_->descriptor(), static_cast<off_t>(size)) != 0) fail_to("write", errno);
  sync(*file_);

  const auto link_as = [&](const std::filesystem::path& name) {
    const std::string own = "/proc/self/fd/" + std::to_string(file_->descriptor());
    if (::linkat(AT_FDCWD, own.c_str(), AT_FDCWD, name.c_str(), AT_SYMLINK_FOLLOW) == 0) return;
    if (errno == EEXIST) fail_taken();
    fail_to("create", errno);
  };
  if (if_taken_ == IfTaken::replace) {
    if (!std::exchange(has_partial_name_, true)) link_as(partial_);
    if (::rename(partial_.c_str(), path_.c_str()) != 0) fail_to("replace", errno);
  } else if (!has_partial_name_ ||  // Some file systems have no links, and some only links.
             ::renameat2(AT_FDCWD, partial_.c_str(), AT_FDCWD, path_.c_str(), RENAME_NOREPLACE) !=
                 0) {
    link_as(path_);
  }

  // A directory that may only be passed through cannot be synced by itself.
  const File parent(::open(path_.parent_path().c_str(), O_RDONLY | O_DIRECTORY | O_CLOEXEC), {});
  if ((parent.descriptor() < 0 ? ::syncfs(file_->descriptor()) : ::fsync(parent.descriptor())) !=
      0) {
    fail_to("sync the name of", errno);
  }
}

void NewFile::fail_taken() const {
  throw Error(std::make_error_code(std::errc::file_exists),
              "the file " + quote(path_.native()) + " exists already");
}

// Not fail_system(), whose remedies are for stores.
void NewFile::fail_to(const char* action, int error) const {
  const std::error_code code(error, std::generic_category());
  throw Error(
      error == ENOSPC || error == EDQUOT ? make_error_code(Errc::no_space) : code,
      std::string("cannot ") + action + ' ' + quote(path_.native()) + ": " + code.message());
}

}  // namespace shmq::os
