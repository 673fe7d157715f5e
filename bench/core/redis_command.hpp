// How every measure starts its Redis server.
#pragma once

#include <string>
#include <vector>

#include "core/system.hpp"

namespace bench {

/// With no TCP port and no snapshots. Its files and its socket, "socket", are in `scratch`.
inline std::vector<std::string> redis_command(const Scratch& scratch,
                                              const std::vector<std::string>& options = {}) {
  std::vector<std::string> command{"redis-server", "--port", "0", "--save", ""};
  command.insert(command.end(), {"--unixsocket", scratch / "socket", "--dir", scratch / "."});
  command.insert(command.end(), options.begin(), options.end());
  return command;
}

}  // namespace bench
