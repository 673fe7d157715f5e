// Finding the stream or group that a command needs, with each of Redis's errors for its absence.
#pragma once

#include <memory>
#include <optional>
#include <string_view>

#include "commands/arguments.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {

inline Stream existing_stream(Keyspace& keys, std::string_view key,
                              std::string_view complaint = "ERR no such key") {
  if (std::optional<Stream> stream = keys.find_stream(key)) return *std::move(stream);
  throw Refusal{complaint};
}

/// Tells a missing key from a missing group.
inline std::shared_ptr<OpenGroup> existing_group(Keyspace& keys, std::string_view key,
                                                 std::string_view name,
                                                 std::string_view no_key = "ERR no such key") {
  if (std::shared_ptr<OpenGroup> open = keys.find_group(key, name)) return open;
  existing_stream(keys, key, no_key);
  throw Refusal{"NOGROUP No such consumer group '", name, "' for key name '", key, "'"};
}

/// Has one error for both.
inline std::shared_ptr<OpenGroup> open_group(Keyspace& keys, std::string_view key,
                                             std::string_view name) {
  if (std::shared_ptr<OpenGroup> open = keys.find_group(key, name)) return open;
  throw Refusal{"NOGROUP No such key '", key, "' or consumer group '", name, "'"};
}

}  // namespace shmq::commands
