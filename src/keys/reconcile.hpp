// Making the strings and the logs of a store on a disk agree after a reboot or a power loss. The
// commit is the store of a session, so whoever comes after a death starts again.
#pragma once

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Strings and logs reach the disk separately. So once in a session, this gives every log with a
/// deadline its timer, and removes a string whose name an admitted log has: a log's deletion is
/// always synced, so that string is older. Every opener does it until one has finished.
void reconcile(Keyspace& keyspace) noexcept;

/// Does take_name() for every log.
void restore_names(Keyspace& keyspace, const std::function<bool()>& is_due);

}  // namespace shmq::keys
