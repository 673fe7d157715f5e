// Making the strings and the logs of a store on a disk agree after a reboot or a power loss. The
// commit is the store of a session, so whoever comes after a death starts again.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// The strings and each log reach the disk apart. Once in a session, this gives every log with a
/// deadline its timer, and removes a string whose name an admitted log has: a log's deletion is
/// always synced, so that string is the older. Takes a turn. If it fails, the next opener tries.
void reconcile(Keyspace& keyspace) noexcept;

}  // namespace shmq::keys
