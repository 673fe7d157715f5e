// A snapshot's records, which docs/internals/snapshot-format.md specifies. Nothing here may follow
// from the layout of a store, and a change to it is a new version that leaves the old ones
// readable.
//
// In the file a record is its index in `Record`, from 1, and then what its parts() names.
#pragma once

#include <cstdint>
#include <string_view>
#include <tuple>
#include <variant>

#include <shmq/id.hpp>
#include <shmq/options.hpp>

namespace shmq::snapshot {

using Number = std::uint64_t;
using Bytes = std::string_view;

inline constexpr Bytes magic = "\x89shmqsn\n";
inline constexpr std::uint32_t version = 2;

/// A block ends with the first record that takes it to this size.
inline constexpr std::uint32_t usual_block_bytes = 256U << 10;
inline constexpr std::uint32_t max_block_bytes = 33U << 20;

/// The limits of a time in milliseconds other than a deadline, and of a token's count.
inline constexpr Number max_ms = (Number{1} << 44) - 1;
inline constexpr Number max_token_count = (Number{1} << 39) - 1;

inline bool is_possible_token_window(Number seconds, Number tokens) {
  return seconds >= 1 && seconds <= static_cast<Number>(limits::token_lifetime.count()) &&
         tokens >= 1 && tokens <= limits::tokens_per_producer;
}

struct Opening {
  Number saved_ms = 0;
  Bytes events;
  static auto parts(auto& it) { return std::tie(it.saved_ms, it.events); }
};

/// Where a capacity or a policy came from.
struct Chosen {
  static constexpr Number by_default = 0;
  static constexpr Number by_opener = 1;
  static constexpr Number by_setter = 2;  // It prevails over what later openers ask for.
};

/// What streams and lists have in common.
struct LogKey {
  Bytes name;
  Number deadline = 0;
  Number capacity = 0;
  Number capacity_chosen = 0;
  static auto parts(auto& it) {
    return std::tie(it.name, it.deadline, it.capacity, it.capacity_chosen);
  }
};

struct StreamKey {
  LogKey key;
  Number policy = 0;
  Number policy_chosen = 0;
  Id last_id;
  Number entries_added = 0;
  Id max_removed_id;
  Number token_seconds = 0;
  Number tokens_per_producer = 0;
  Number tokens_added = 0;
  Number tokens_repeated = 0;
  static auto parts(auto& it) {
    return std::tie(it.key, it.policy, it.policy_chosen, it.last_id, it.entries_added,
                    it.max_removed_id, it.token_seconds, it.tokens_per_producer, it.tokens_added,
                    it.tokens_repeated);
  }
};

/// What ties a stream to the streams that have its scheduled entries and retried letters.
struct SavedCompanions {
  Number word = 0;  // As in format::Companions.
  static auto parts(auto& it) { return std::tie(it.word); }
};

struct SavedToken {
  Number producer_low = 0;
  Number producer_high = 0;
  Number token_low = 0;
  Number token_high = 0;
  Number count = 0;  // How many the producer had used, with this one.
  Number end_ms = 0;
  Id id;
  static auto parts(auto& it) {
    return std::tie(it.producer_low, it.producer_high, it.token_low, it.token_high, it.count,
                    it.end_ms, it.id);
  }
};

/// A stream's groups are numbered from 0 as they come, and so are a group's consumers.
struct SavedGroup {
  Bytes name;
  static auto parts(auto& it) { return std::tie(it.name); }
};

struct SavedConsumer {
  Number group = 0;
  Bytes name;
  Number is_held = 0;  // Whether it had a holder. Once loaded, the holder counts as dead.
  Number seen_ms = 0;
  Number active_ms = 0;
  static auto parts(auto& it) {
    return std::tie(it.group, it.name, it.is_held, it.seen_ms, it.active_ms);
  }
};

struct SavedEntry {
  static constexpr Number fields = 0;
  static constexpr Number raw = 1;
  static constexpr Number gone = 2;     // Trimmed or removed, but still pending.
  static constexpr Number aligned = 4;  // Times the format::RecordAlignment, is added to `kind`.

  Id id;
  Number kind = fields;
  Bytes body;
  [[nodiscard]] Number form() const noexcept { return kind % aligned; }
  [[nodiscard]] Number alignment_class() const noexcept { return kind / aligned; }
  static auto parts(auto& it) { return std::tie(it.id, it.kind, it.body); }
};

/// Says that the preceding entry is pending in a group.
struct SavedPending {
  static constexpr Number released = 0;
  static constexpr Number abandoned = 1;
  static constexpr Number failed = 2;
  static constexpr Number first_consumer = 3;
  static constexpr Number deferred = 4096;
  static_assert(deferred >= first_consumer + limits::consumers_per_group);

  Number group = 0;
  Number owner = released;
  Number time_ms = 0;
  Number deliveries = 0;
  static auto parts(auto& it) { return std::tie(it.group, it.owner, it.time_ms, it.deliveries); }
};

/// A group's position in its stream. A group without this record was destroyed during the save.
struct GroupPlace {
  Number group = 0;
  Number passed = 0;  // How many of the stream's SavedEntry records lie behind it.
  Id after;           // The group also skips the entries up to this ID.
  Id last_delivered_id;
  Number entries_read = 0;
  static auto parts(auto& it) {
    return std::tie(it.group, it.passed, it.after, it.last_delivered_id, it.entries_read);
  }
};

struct ListKey {
  LogKey key;
  static auto parts(auto& it) { return std::tie(it.key); }
};

struct SavedElement {
  Bytes bytes;
  static auto parts(auto& it) { return std::tie(it.bytes); }
};

struct StringKey {
  Bytes name;
  Number deadline = 0;
  Bytes value;
  static auto parts(auto& it) { return std::tie(it.name, it.deadline, it.value); }
};

struct Closing {
  Number keys = 0;
  static auto parts(auto& it) { return std::tie(it.keys); }
};

using Record = std::variant<Opening, StreamKey, SavedToken, SavedGroup, SavedConsumer, SavedEntry,
                            SavedPending, GroupPlace, ListKey, SavedElement, StringKey, Closing,
                            SavedCompanions>;

/// Thrown for data that breaks the format. It never reaches a caller.
struct Malformed {
  const char* fault;
};

inline void require(bool holds, const char* fault) {
  if (!holds) [[unlikely]]
    throw Malformed{fault};
}

}  // namespace shmq::snapshot
