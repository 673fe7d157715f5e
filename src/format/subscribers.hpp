// The table of a store's subscribers, and the journal in which each lists its subscriptions. These
// files and the inboxes mean nothing once every peer has gone.
#pragma once

#include <cstddef>
#include <cstdint>

#include <shmq/subscriber.hpp>

#include "format/identity.hpp"
#include "format/shared.hpp"

namespace shmq::format {

enum class SubscriberState : std::uint8_t {
  free = 0,
  live = 1,     // The peer in the high word subscribes.
  closing = 2,  // The peer in the high word is removing its files.
};
using SubscriberStateBits = Bits<0, 2>;
using SubscriberGeneration = Bits<2, 62>;

using MissCount = Bits<0, 40>;  // Wraps.
using MissGeneration = Bits<40, 24>;

/// All zeroes is free. Whoever closes it zeroes the three offsets.
struct alignas(64) SubscriberSlot {
  SharedPair word;                  // State and generation; owner. Any peer, by CAS.
  Shared<std::uint64_t> start;      // Of the part of the journal that counts. Set by the owner.
  Shared<std::uint64_t> end;        // Of the part of the journal that counts. Set by the owner.
  Shared<std::uint64_t> announced;  // An `end` that the versions cover. Set by the owner.
  Shared<std::uint64_t> misses;     // Messages that its inbox did not take. Publishers, by CAS.
  // When the owner last looked for messages, if it listens for expiry. Wall-clock milliseconds.
  Shared<std::uint64_t> awaits_expiry_ms;
  std::byte reserved[8];
};
SHMQ_ASSERT_LAYOUT(SubscriberSlot, 64, (start, 16), (end, 24), (announced, 32), (misses, 40),
                   (awaits_expiry_ms, 48));

/// The slots on one page share a version.
inline constexpr std::uint32_t subscribers_per_page = page_bytes / sizeof(SubscriberSlot);
inline constexpr std::uint32_t subscriber_pages =
    limits::subscribers_per_store / subscribers_per_page;

struct SubscribersFile {
  Identity identity;
  std::byte reserved[32];

  alignas(64) Shared<std::uint64_t> version;  // Follows each page's version. Any peer adds.
  Shared<std::uint32_t> limit;                // How many slots are allocated. Any peer raises it.

  alignas(64) Shared<std::uint32_t> sweep_from;  // Where to look for the dead next. A hint.

  // Each follows every change of a slot on its page. Any peer adds.
  alignas(1024) Shared<std::uint64_t> page_versions[subscriber_pages];

  alignas(page_bytes) SubscriberSlot slots[limits::subscribers_per_store];
};
SHMQ_ASSERT_LAYOUT(SubscribersFile, page_bytes*(1 + subscriber_pages), (version, 64), (limit, 72),
                   (sweep_from, 128), (page_versions, 1024), (slots, 4096));

/// A journal is an Identity and then records: one byte of these flags, and a name behind its LEB128
/// length. A slot's offsets count from the end of the Identity.
inline constexpr unsigned journal_pattern = 1;
inline constexpr unsigned journal_removal = 2;

}  // namespace shmq::format
