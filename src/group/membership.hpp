// Joining and leaving a group.
//
// A consumer's entries are given up with it, so none may reach it afterwards, although it may be
// paused just short of the CAS of a read or a claim. A deletion therefore takes three steps:
//  1. Its table entry goes from live to leaving. From here on it starts no read or claim.
//  2. The cursor and every changing delivery state are changed, so reads and claims in flight fail.
//  3. The table entry gets a new generation: the commit. Its entries now count as acknowledged.
// If the deleter dies after step 1, the entries stay pending until the next use of the name, which
// does steps 2 and 3.
//
// A live consumer names its holder, and a peer becomes the holder before it receives anything.
// Workers dismiss a consumer whose holder has died: the same three steps, but step 2 also makes its
// entries unowned. Step 1 swaps the word that names the holder, so it fails if the name is back in
// use. When the table is full, a new name dismisses unused consumers that have nothing pending.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "group/consumer_table.hpp"
#include "group/last_delivery.hpp"
#include "log/walker.hpp"

namespace shmq::group {

/// A consumer's entry in the group's table, as it was at the consumer's last delivery.
struct Standing {
  format::ConsumerSlot* slot = nullptr;
  format::Pair word;              // Live, and held by this peer.
  std::uint32_t incarnation = 0;  // Of the process. Zero if the next read cannot rely on the last.
};

/// What a consumer remembers between calls. The fields from `to_read` on are only caches.
struct Member {
  std::string name;
  Owner owner = 0;
  bool is_worker = false;
  std::function<void()> on_created{};  // Called if joining has made the consumer.
  log::Place to_read{};
  log::Place to_acknowledge{};
  log::Hazard for_acks{};
  LastDelivery last_delivery{};
  Standing standing{};
};

/// The consumer of this name, made if absent. Throws Errc::limit_reached.
Admission join(const View& group, std::string_view name, bool held);
/// Joins under the member's name, and sets and returns its owner.
Owner join_as(const View& group, Member& member);

/// For a Consumer that is being destroyed: lets a full table reuse its entry.
void note_closed(const View& group, Owner owner) noexcept;

/// Whom a peer displaces as a consumer's holder. A living worker is never displaced.
enum class Displace : std::uint8_t { the_dead, anyone };

/// Creates the consumer again if it has been deleted, and holds it. False if it had been deleted.
bool rejoin(const View& group, Member& member, Displace displace);
/// The high word of the member's table entry while this peer holds it.
inline std::uint64_t holder_word(const View& group, const Member& member) {
  return group.log().peer().id() | (member.is_worker ? format::held_by_worker : 0);
}
[[gnu::always_inline]] inline bool stay_joined(const View& group, Member& member,
                                               Displace displace) {
  if (group.entry_of(member.owner).word.high.load(seq_cst) ==
          holder_word(group, member) &&  // SYNC(consumer)
      group.may_receive(member.owner)) [[likely]] {
    return true;
  }
  return rejoin(group, member, displace);
}

/// Only reports use this time. It is written only if it changes, since others read its cache line.
[[gnu::always_inline]] inline void note_seen(format::ConsumerSlot& slot,
                                             std::uint64_t now_ms) noexcept {
  if (slot.seen_ms.load(relaxed) != now_ms) [[unlikely]]
    slot.seen_ms.store(now_ms, relaxed);
}

/// Joins and holds as a worker. Throws Errc::name_in_use if a living worker has the name.
void join_as_worker(const View& group, Member& member);
/// For a worker that stops: dismisses its own consumer.
void leave(const View& group, Owner owner);
/// Dismisses the consumers whose holders have died, and finishes the deletions of others.
void dismiss_departed(const View& group);

/// Returns how many entries the consumer had pending, or nothing if this call has not deleted one.
std::optional<std::uint64_t> delete_consumer(const View& group, std::string_view name);

}  // namespace shmq::group
