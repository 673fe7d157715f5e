// Creating a log. The commit is the renaming of the finished file: see peers::PendingFile.
#pragma once

#include <string_view>

#include "peers/peer.hpp"

namespace shmq::catalog {

/// Does nothing if the name is taken.
void create_log(peers::Peer& peer, FileKind kind, std::string_view name,
                const StreamOptions& options);

}  // namespace shmq::catalog
