// The store's choice of key events: a bit for each letter of Redis's notify-keyspace-events.
#pragma once

#include <cstdint>
#include <string_view>

namespace shmq::format {

/// Bit 0 first, in the order in which Redis writes them.
inline constexpr std::string_view event_letters = "g$lshzxetdanocKEmSTIV";

constexpr std::uint32_t event_bit(char letter) noexcept {
  return std::uint32_t{1} << event_letters.find(letter);
}

/// Those that mean something here. The rest are for types that shmq lacks.
enum class EventClass : std::uint32_t {
  generic = event_bit('g'),
  string = event_bit('$'),
  list = event_bit('l'),
  expired = event_bit('x'),
  stream = event_bit('t'),
  new_key = event_bit('n'),
  overwritten = event_bit('o'),
  type_changed = event_bit('c'),
  key_miss = event_bit('m'),
};

}  // namespace shmq::format
