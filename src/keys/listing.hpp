// The calls that go through many keys. shmq::Keys documents them.
//
// A scan goes through the logs and then the strings, so that it meets a log that is overwritten
// meanwhile as one or the other. The cursor's low 48 bits say how far it has come through the range
// of hashes. Among the logs it goes in order, and the cursor's other bits are zero.
//
// For the strings, the first page cuts that range into 2^n slices of a few strings each, and the
// other bits hold 1 + n. The slices are taken in the order of format::reverse_bits().
#pragma once

#include <shmq/keys.hpp>

#include "keys/keyspace.hpp"

namespace shmq::keys {

/// Visits the logs that are keys, in no order.
void for_each_key_log(Keyspace& keyspace, const std::function<void(Log&)>& visit);

ScanPage scan(Keyspace& keyspace, std::uint64_t cursor, const ScanOptions& options);
std::uint64_t count_keys(Keyspace& keyspace);
/// Gives `visit` each name's string, if it has one, all as they were at one moment.
void get_all(Keyspace& keyspace, std::span<const std::string_view> names,
             const std::function<void(std::optional<std::string_view>)>& visit);
/// Dying in it leaves some of the logs, and all of the strings or none.
void remove_all(Keyspace& keyspace);

inline KeyType type_of(const Log& log) noexcept {
  return log.kind() == FileKind::list ? KeyType::list : KeyType::stream;
}

}  // namespace shmq::keys
