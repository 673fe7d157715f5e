// Making the strings and the logs of a store on a disk agree after a reboot or a power loss. The
// commit is the store of a session, so whoever comes after a death starts again.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Strings and logs reach the disk separately. So once in a session, this gives every log with a
/// deadline its timer, and removes a string whose name an admitted log has: a log's deletion is
/// always synced, so that string is older. Takes the writer lock. Later openers retry a failure.
void reconcile(Keyspace& keyspace) noexcept;

}  // namespace shmq::keys
