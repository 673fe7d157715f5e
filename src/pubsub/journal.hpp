// A subscriber's subscriptions: a file of additions and removals that only it writes, and that each
// publisher follows. So a change costs everyone in proportion to itself.
//
// A record is written past the slot's `end`, where nobody looks, and commits when `end` is stored.
// When most records are outdated, the live subscriptions are appended once more, `start` moves up
// to them, and the rest is punched out. Readers check `start` after reading. A writer that dies
// takes its subscriptions with it, so nothing is ever repaired.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "pubsub/registry.hpp"

namespace shmq::pubsub {

/// What a subscription names.
enum class By : std::uint8_t { channel, pattern };

/// Throws Errc::too_large.
void check_name_size(std::string_view name);

/// The writer's side. One thread at a time.
class Journal {
 public:
  using Names = std::set<std::string, std::less<>>;

  /// Creates the journal's file.
  Journal(const Registry& registry, SubscriberRef ref);

  [[nodiscard]] const Names& names(By by) const noexcept { return names_[by == By::pattern]; }
  /// False if there was nothing to change.
  bool add(By by, std::string_view name);
  /// Needs no new pages, so it works on a full file system.
  bool remove(By by, std::string_view name);

 private:
  void append(std::string_view records, std::uint64_t live_bytes);
  void compact();
  [[nodiscard]] os::File open() const;

  const Registry& registry_;
  SubscriberRef ref_;
  Names names_[2];                // The live subscriptions: channels, then patterns.
  std::uint64_t live_bytes_ = 0;  // The size of their records.
  std::uint64_t start_ = 0;
  std::uint64_t end_ = 0;
  std::uint64_t allocated_ = 0;
};

struct Change {
  By by = By::channel;
  bool is_removal = false;
  std::string name;
};

/// What a reader has yet to apply.
struct Changes {
  bool from_scratch = false;  ///< Whether to forget the earlier changes first.
  bool damaged = false;       ///< Whether some could not be read.
  std::uint64_t end = 0;
  std::vector<Change> list;
};

/// The changes from offset `from` on. Empty if the subscriber has gone.
std::optional<Changes> read_journal(const Registry& registry, const Occupant& subscriber,
                                    std::uint64_t from);

}  // namespace shmq::pubsub
