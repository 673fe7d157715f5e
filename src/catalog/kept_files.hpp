// Keeping a log's file and name for a snapshot that has yet to copy it: C4 in log/cut.hpp.
#pragma once

#include <string>

#include "log/cut.hpp"

namespace shmq::catalog {

/// Gives the file a further name, before it loses its own.
void keep_file_for_saver(Log& log) noexcept;

/// Unlinks a kept name, unless its saver's cut is in force.
void remove_if_not_kept(const peers::Peer& peer, const std::string& file_name);

/// Records the log's name for the saver. A renamer calls it before the log gets its next name.
void keep_name_for_saver(Log& log) noexcept;

/// The name that a log had at the cut, for a log that the saver has yet to copy.
std::string name_at_cut(const Log& log, PeerId saver);

}  // namespace shmq::catalog
