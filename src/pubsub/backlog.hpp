// Lets whoever removes expired keys keep pace with the subscribers that listen for them.
#pragma once

#include "pubsub/registry.hpp"

namespace shmq::pubsub {

/// Whether a subscriber that listens for expiry, and has looked for messages in the last two
/// seconds, has its inbox half full.
bool is_expiry_listener_behind(Registry& registry, std::uint64_t now_ms);

}  // namespace shmq::pubsub
