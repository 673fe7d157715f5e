// Streams by name: one file each in the store's directory.
//
// Creation commits when the finished file is linked; dying before that leaves nothing. Deletion
// commits with a "destroyed" link, so that no add can succeed unseen; if the deleter then dies, the
// next to open or list the name unlinks the file.
#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include <shmq/options.hpp>

#include "log/log.hpp"

namespace shmq::log {

/// Null if there is no such stream.
std::unique_ptr<Log> open_log(peers::Peer& peer, const Holders& holders, std::string_view name);

/// Does nothing if the name is taken.
void create_log(peers::Peer& peer, std::string_view name, const StreamOptions& options);

/// Ordered.
std::vector<std::string> log_names(peers::Peer& peer, const Holders& holders);

/// Whether the stream's deletion has been committed.
bool is_destroyed(Log& log);

/// False if someone else was first.
bool destroy_log(Log& log);

/// Unlinks a stream's file without looking inside. False if there was none.
bool remove_log_file(peers::Peer& peer, std::string_view name);

}  // namespace shmq::log
