// The values of options. Each throws std::invalid_argument, with the remedy, as Parameter::take
// may.
#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include <shmq/options.hpp>

namespace shmq::console {

/// A number and a unit, such as `250ms` or `1.5h`.
Duration parse_duration(const std::string& text);
/// Bytes, with a unit such as `MiB` or `g`, each a power of 1024.
std::uint64_t parse_size(const std::string& text);
std::uint64_t parse_number(const std::string& text, std::uint64_t least, std::uint64_t most);
/// Milliseconds since 1970 for an ISO 8601 time to the day, minute, second or millisecond. It is
/// local time, unless it has a zone. Empty if the text is none.
std::optional<std::int64_t> parse_date(const std::string& text);

}  // namespace shmq::console
