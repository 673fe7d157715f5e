// Opening and listing logs. Each has one file in the store's directory. A key has the same file
// name whether it is a stream or a list, so taking the name decides between them.
//
// Opening a log first finishes any recovery, rename or deletion that others have left half done.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "log/log.hpp"

namespace shmq::catalog {

/// The kinds of log that an opener accepts, and the Retention of each. A log of another kind counts
/// as absent, since only its own Retention can recover it.
struct Family {
  FileKind kind;
  const log::Retention* retention;
  const log::Retention* for_lists = nullptr;  // If `kind` is "stream" and lists are accepted too.
};

struct CloseLog {
  /// Syncs what the interval policy has left unsynced.
  void operator()(Log* log) const noexcept;
};
using OpenLog = std::unique_ptr<Log, CloseLog>;

/// Null if there is no such log.
OpenLog open_log(peers::Peer& peer, const Family& family, std::string_view name);

/// The file names of all streams and lists, in no order. Also unlinks what dead peers have left.
std::vector<std::string> log_files(peers::Peer& peer);
/// Opens a file that log_files() has listed. Null if it has gone.
OpenLog open_log_file(peers::Peer& peer, const Family& family, const std::string& file_name);
/// Only maps such a file: the log may be deleted, unrecovered, or in the middle of a rename.
OpenLog map_log_file(peers::Peer& peer, const Family& family, const std::string& file_name);
/// Opens each log in turn, in no order.
void for_each_log(peers::Peer& peer, const Family& family, const std::function<void(Log&)>& visit);

/// The log whose file has this identity, under whatever name a rename has given it; or null. Unless
/// nothing in the store was ever renamed, it looks into every key's file.
OpenLog open_renamed(peers::Peer& peer, const Family& family, std::uint64_t identity);

}  // namespace shmq::catalog
