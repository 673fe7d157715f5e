// Renaming a key. For a string it is one transaction; for a log, see catalog/rename.hpp.
//
// A log that is in the way goes first, by a commit of its own, and dying between the two leaves the
// source under its old name. Renames that involve a log take a lock, which no other call waits for.
#pragma once

#include <shmq/keys.hpp>

#include "keys/keyspace.hpp"

namespace shmq::keys {

enum class IfTaken : bool { replace, refuse };

Renamed rename(Keyspace& keyspace, std::string_view from, std::string_view to, IfTaken if_taken);

}  // namespace shmq::keys
