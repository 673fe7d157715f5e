// The strings file of store format 2, which is read only to be upgraded, observed or repaired.
#pragma once

#include <cstdint>
#include <functional>

#include "format/strings_file.hpp"
#include "os/file.hpp"

namespace shmq::format {

inline bool is_strings_v2(const Identity& identity) noexcept { return identity.version == 2; }

/// Where the file has its count of strings.
inline constexpr std::uint64_t strings_v2_count_offset = 88;

struct StringsV2Damage {
  Fault fault = nullptr;  // The first that was found.
  std::uint64_t lost_bytes = 0;
};

enum class IfDamaged : bool { visit_nothing, visit_the_rest };

/// Visits the strings and timers that count, expired or not. `session` is
/// the store's, or zero in memory: a file from another session may end where a power loss cut it.
StringsV2Damage read_strings_v2(const os::File& file, Session session, IfDamaged if_damaged,
                                const std::function<void(const KeyContent&)>& visit);

}  // namespace shmq::format
