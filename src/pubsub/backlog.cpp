#include "pubsub/backlog.hpp"

#include "log/recycler.hpp"
#include "log/settings.hpp"
#include "pubsub/inbox.hpp"

namespace shmq::pubsub {

bool is_expiry_listener_behind(Registry& registry, std::uint64_t now_ms) {
  constexpr std::uint64_t longest_silence_ms = 2000;
  for (std::uint32_t slot = 0, limit = registry.limit(); slot < limit; ++slot) {
    // Only a hint.
    if (registry.shared().slots[slot].awaits_expiry_ms.load(relaxed) + longest_silence_ms < now_ms)
      continue;
    const Occupant occupant = registry.occupant(slot);
    if (occupant.state != format::SubscriberState::live || !registry.probe(occupant)) continue;
    const auto inbox = open_inbox(registry.peer(), registry.stem(occupant.ref));
    if (!inbox) continue;
    log::Pin pin(*inbox);
    const format::Usage usage = log::retire_trimmed(log::find_tail(pin));
    // A subscriber that has read everything may still have two segments.
    if (usage.segments > 2 && usage.kept_bytes > log::capacity(*inbox) / 2) return true;
  }
  return false;
}

}  // namespace shmq::pubsub
