// Store::rename. For a string it commits with a pair of records; for a log, see catalog/rename.hpp.
//
// Unless a string replaces a string, the key that is in the way goes first, by a commit of its own.
// Dying between the two leaves the source under its old name.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

bool rename(Keyspace& keyspace, std::string_view from, std::string_view to);

}  // namespace shmq::keys
