// Opening the companions that have a stream's scheduled entries and its groups' retried letters.
// Each has one group, which is made with the stream, so that nobody waits for a lock.
#pragma once

#include "api/state.hpp"

namespace shmq::detail {

using Companion = std::shared_ptr<const GroupState>;

/// These two return null if there is no such companion.
Companion find_tier(const StreamState& stream, std::size_t tier);
Companion find_retries(const GroupState& of);

/// These two create the companion if it is absent, and raise its capacity to the stream's.
Companion ensure_tier(const StreamState& stream, std::size_t tier);
Companion ensure_retries(const GroupState& of);

}  // namespace shmq::detail
