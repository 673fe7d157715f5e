// Moving the strings from one table to the next, which frees waste and resizes the index. It goes
// in small steps, which any peer may take or repeat, so no call pays for all of it or waits for
// another.
//
//  1. The root gets a spare table, and its pages are allocated.
//  2. One peer pins the spare, sees that nobody else has, and prepares its header. It commits by a
//     CAS of the current table's last link to a seal. Dying before that leaves a spare.
//  3. Whoever meets the seal makes the spare current. New commits go there at once.
//  4. The parent's live records are copied in the order of its index. The parent no longer changes,
//     so every helper writes the same bytes to the same place, and a late one does no harm.
//  5. The parent becomes the spare. If it is pinned or has the wrong size, it is removed in time.
#pragma once

#include "keys/root.hpp"

namespace shmq::keys {

/// A writer takes one step for each so many bytes that it writes or frees.
inline constexpr std::uint64_t bytes_per_step = 4096;

/// Takes a step, if one is due, and returns whether more may be.
bool compact(Root& root);
/// Takes up to so many steps as housekeeping, and returns whether more may be due.
bool take_steps(Root& root, std::uint64_t most) noexcept;

/// The bytes that a table keeps allocated past its last commit, so that each record can be removed
/// on a full file system. The margin is for removals that lose a race, or whose writer dies.
constexpr std::uint64_t set_aside(const KeyTotals& live) noexcept {
  return live.removal_bytes + live.removal_bytes / 8 + page_bytes;
}

/// What a commit wants of a table.
struct Room {
  std::uint64_t bytes = 0;  // For itself, and for the later removal of its records.
  std::uint64_t names = 0;
};
/// How many names a table can take.
inline std::uint64_t most_names(const Table& table) noexcept {
  return table.layout().buckets / 8 * 7;
}
/// Whether more waste would take the space that the table's successor needs. It is a system call.
bool is_short_of_space(const Root& root, const Table& table, const KeyTotals& live);
/// For a commit that does not fit the current table, or finds none: takes as many steps as it
/// needs.
void make_room(Root& root, Room room);

/// For a full file system: finishes the copy, and removes every table but the current one that is
/// not pinned. False if there was none.
bool release_memory(Root& root);

/// Drops all records. It commits with a CAS of the root's word, and needs no memory. Calls that are
/// under way finish in the old table, and so count as having come first.
void drop_tables(Root& root);
/// Unlinks the tables in the directory that `keep` does not want.
void unlink_tables(const peers::Peer& peer, const std::function<bool(const std::string&)>& keep);

}  // namespace shmq::keys
