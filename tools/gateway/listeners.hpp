// The Unix socket that a gateway listens on, and room for its clients' descriptors.
#pragma once

#include <sys/types.h>

#include <filesystem>

#include "gateway/gateway.hpp"

namespace shmq::gateway {

/// Makes way for a socket at this path: removes one that nobody listens on, which a killed gateway
/// leaves. Throws if anything else is there, or if the path is too long.
void clear_socket_path(const std::filesystem::path& path);

/// Removes a socket's file in the end, unless another has taken its place.
class SocketFile {
 public:
  explicit SocketFile(std::filesystem::path path);
  SocketFile(const SocketFile&) = delete;
  SocketFile& operator=(const SocketFile&) = delete;
  ~SocketFile();

 private:
  std::filesystem::path path_;
  ino_t inode_;
};

/// Raises the process's limit on descriptors, and lowers the one on clients if that is not enough.
void fit_clients_to_descriptors(Settings& settings);

}  // namespace shmq::gateway
