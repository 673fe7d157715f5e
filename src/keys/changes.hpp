// The calls that change strings and deadlines. shmq::Keys documents them, and has checked the
// arguments.
//
// A string's change commits with its transaction. A log's deadline commits with a CAS in its
// header, after a pending timer: dying between the two leaves a timer that finds nothing to do.
//
// A deadline of zero means none, and format::deadline_passed deletes the key.
#pragma once

#include <shmq/keys.hpp>

#include "keys/keyspace.hpp"

namespace shmq::keys {

struct Assignment {
  SetIf only_if = SetIf::always;
  std::string_view expected{};
  std::optional<DeadlineMs> deadline{};  // Empty keeps the key's own.
  bool wants_previous = false;
  bool replaces_any_type = true;
  bool is_synced_by_policy = true;  // If not, the caller syncs at the end of a bulk load.
};

/// Replacing a stream or list takes two commits, and dying between them leaves no key.
Exchange assign(Keyspace& keyspace, const Field& string, const Assignment& request);
bool assign_all(Keyspace& keyspace, std::span<const Field> strings, const Assignment& request);
std::int64_t increment(Keyspace& keyspace, std::string_view name, std::int64_t by);
std::string increment_float(Keyspace& keyspace, std::string_view name, long double by);
std::size_t append(Keyspace& keyspace, std::string_view name, std::string_view tail);
bool remove(Keyspace& keyspace, std::string_view name);

bool set_deadline(Keyspace& keyspace, std::string_view name, DeadlineMs deadline, ExpireIf only_if);
/// For strings alone.
std::optional<std::string> get_and_set_deadline(Keyspace& keyspace, std::string_view name,
                                                DeadlineMs deadline);

/// Throws Errc::wrong_type if the name is a stream or a list.
void check_is_no_log(Keyspace& keyspace, std::string_view name);
/// Throws Errc::too_large.
void check_size(const char* what, std::size_t size, std::size_t limit);

}  // namespace shmq::keys
