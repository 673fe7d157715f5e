// The calls that change one key. shmq::Keys documents them, and has checked the arguments.
//
// A string's change commits with its record. A log's deadline commits with a CAS in its header,
// after its timer: dying between the two leaves a timer that finds nothing to do.
//
// A deadline of zero means none, and format::deadline_passed deletes the key.
#pragma once

#include <shmq/keys.hpp>

#include "keys/keyspace.hpp"

namespace shmq::keys {

struct Assignment {
  std::string_view name;
  std::string_view value;
  SetIf only_if = SetIf::always;
  std::optional<DeadlineMs> deadline{};  // Empty keeps the key's own.
  bool wants_previous = false;
  bool replaces_any_type = true;
};

/// Replacing a stream or list takes two commits, and dying between them leaves no key.
Exchange assign(Keyspace& keyspace, const Assignment& request);
/// For bulk loads: assign() without its sync. The caller syncs at the end, whatever the policy.
Exchange assign_unsynced(Keyspace& keyspace, const Assignment& request);
std::optional<std::string> take(Keyspace& keyspace, std::string_view name);
std::int64_t increment(Keyspace& keyspace, std::string_view name, std::int64_t by);
bool remove(Keyspace& keyspace, std::string_view name);

bool set_deadline(Keyspace& keyspace, std::string_view name, DeadlineMs deadline, ExpireIf only_if);

/// Throws Errc::wrong_type if the name is a stream or a list.
void check_is_no_log(Keyspace& keyspace, std::string_view name);

}  // namespace shmq::keys
