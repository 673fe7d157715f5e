#include "gateway/listeners.hpp"

#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <algorithm>
#include <stdexcept>

#include "common/descriptor.hpp"

namespace shmq::gateway {
namespace {

ino_t inode_at(const std::filesystem::path& path) noexcept {
  struct stat status {};
  return ::lstat(path.c_str(), &status) == 0 ? status.st_ino : 0;
}

}  // namespace

void clear_socket_path(const std::filesystem::path& path) {
  const auto refuse = [&](const std::string& why) {
    return std::runtime_error("cannot listen on '" + path.native() + "': " + why +
                              "; choose another path with --socket");
  };
  sockaddr_un address{AF_UNIX, {}};
  if (path.native().size() >= sizeof(address.sun_path)) {
    throw refuse("a socket's path may have " + std::to_string(sizeof(address.sun_path) - 1) +
                 " bytes");
  }
  struct stat status {};
  if (::lstat(path.c_str(), &status) != 0) return;
  if (!S_ISSOCK(status.st_mode)) throw refuse("something that is not a socket is there");
  std::ranges::copy(path.native(), address.sun_path);
  const common::Descriptor probe(::socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (::connect(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
      errno != ECONNREFUSED) {
    throw refuse("it is in use");
  }
  ::unlink(path.c_str());
}

SocketFile::SocketFile(std::filesystem::path path)
    : path_(std::move(path)), inode_(inode_at(path_)) {}

SocketFile::~SocketFile() {
  if (inode_at(path_) == inode_) ::unlink(path_.c_str());
}

void fit_clients_to_descriptors(Settings& settings) {
  constexpr rlim_t for_the_store = 48;
  rlimit limit{};
  if (::getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const rlimit raised{limit.rlim_max, limit.rlim_max};
  if (::setrlimit(RLIMIT_NOFILE, &raised) == 0) limit = raised;
  const std::size_t fitting = std::max(limit.rlim_cur, for_the_store + 1) - for_the_store;
  if (settings.limits.clients <= fitting) return;
  settings.limits.clients = fitting;
  settings.notify("taking at most " + std::to_string(fitting) +
                  " clients; raise `ulimit -n` for more");
}

}  // namespace shmq::gateway
