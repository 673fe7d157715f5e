// Creating a log. The commit is the renaming of the finished file: see peers::PendingFile.
#pragma once

#include <functional>
#include <string_view>

#include "log/log.hpp"

namespace shmq::catalog {

/// For a log whose opener chooses none.
std::uint64_t default_capacity(const os::Directory& directory);

using Prepare = std::function<void(Log&)>;

/// Does nothing if the name is taken. `prepare`, if there is one, is given the log while nobody
/// else can see it.
void create_log(peers::Peer& peer, FileKind kind, std::string_view name,
                const StreamOptions& options, const Prepare& prepare = {});

}  // namespace shmq::catalog
