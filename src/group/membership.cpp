#include "group/membership.hpp"

#include <algorithm>
#include <map>
#include <set>

#include "group/pending_scan.hpp"
#include "group/progress.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::group {
namespace {

using format::ConsumerState;
using format::DeletedCount;
using format::DeletedGeneration;

// The entry's word once the owner has gone. The new generation keeps finish_admission() off it.
std::uint64_t word_after(const View& group, Owner owner, ConsumerState state) {
  return group.entry_word(state, next_generation(owner));
}

void fail_reads_under_way(const View& group) {
  for (;;) {
    const Cursor cursor = group.cursor();
    close_last_delivery(group, cursor);
    // With no last delivery the owner's bits count changes, so the cursor never has a value twice.
    const Owner changes = cursor.last_count == 0 ? cursor.owner + 1 : 0;
    if (group.replace_cursor(cursor, {cursor.next, 0, changes, cursor.epoch})) return;
  }
}

struct Leaver {
  bool releases = false;    // Whether it is dismissed, and not deleted.
  std::uint64_t count = 0;  // How many pending entries its deletion gives up.
};
using Leavers = std::map<Owner, Leaver>;

// Changes every changing state, and releases or counts the entries of all the leavers, in one scan.
void fail_claims_under_way(const View& group, Leavers& leavers) {
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (auto found = scan.next()) {
    for (; found; found = scan.ledger().pending(found->index)) {
      const auto leaver = leavers.find(found->delivery.owner);
      DeliveryState plain = found->delivery;
      plain.status = DeliveryStatus::pending;
      if (leaver != leavers.end() && leaver->second.releases) {
        plain.owner = group.unowned(format::Why::abandoned);
        plain.delivered_ms = std::min(plain.delivered_ms, os::wall_ms());
      } else if (found->delivery.status == DeliveryStatus::changing) {
        ++plain.delivered_ms;  // So a claim's CAS fails, even if the state is changing again.
      }
      if (plain.encode() != found->delivery.encode() && !scan.ledger().replace(*found, plain))
        continue;
      if (leaver != leavers.end()) ++leaver->second.count;
      break;
    }
  }
}

// The first peer to finish the scan stores its count for the deleter, whose own scan may be cut
// short by the commit.
void store_deleted_count(const View& group, Owner owner, std::uint64_t count) {
  auto& deleted_pending = group.entry_of(owner).deleted_pending;
  const std::uint64_t generation = format::OwnerGeneration::get(owner);
  const std::uint64_t old = deleted_pending.load(seq_cst);  // SYNC(consumer)
  if (DeletedGeneration::get(old) != generation && group.has_consumer(owner)) {
    deleted_pending.replace(old, DeletedGeneration::put(generation) | DeletedCount::put(count),
                            seq_cst);
  }
}

// Steps 2 and 3 of a deletion (see the header), for those of `owners` that are leaving.
void finish_leaving(const View& group, std::span<const Owner> owners) {
  Leavers leavers;
  bool releases_any = false;
  for (const Owner owner : owners) {
    const format::Pair begun = group.entry_of(owner).word.load();  // SYNC(consumer)
    if (begun.low != group.entry_word(ConsumerState::leaving, owner)) continue;
    releases_any |= leavers[owner].releases = (begun.high & format::leaving_releases) != 0;
  }
  if (leavers.empty()) return group.check();
  fail_reads_under_way(group);
  fail_claims_under_way(group, leavers);
  if (releases_any) group.announce_release();
  log::sync_all(group.log());  // D5
  for (const auto& [owner, leaver] : leavers) {
    if (!leaver.releases) store_deleted_count(group, owner, leaver.count);
    format::SharedPair& word = group.entry_of(owner).word;
    const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, owner);
    const format::Pair freed{word_after(group, owner, ConsumerState::free), 0};
    const std::uint64_t acquired = word_after(group, owner, ConsumerState::acquired);
    // The commit. SYNC(consumer). The deleter keeps the entry until it has read the count.
    for (format::Pair seen = word.load_halves(); seen.low == leaving; seen = word.load_halves()) {
      word.replace(seen, leaver.releases ? freed : format::Pair{acquired, seen.high});
    }
  }
  log::announce_room(group.log());
}

void finish_leaving(const View& group, Owner owner) { finish_leaving(group, std::span(&owner, 1)); }

bool is_alive(const View& group, std::uint64_t high) {
  const PeerId peer = format::ConsumerPeer::get(high);
  return peer != 0 && group.log().peer().is_alive(peer);
}

// Makes this peer the holder, if `displace` allows. Returns false if the consumer is not live.
bool hold(const View& group, const Member& member, Displace displace) {
  format::SharedPair& word = group.entry_of(member.owner).word;
  const std::uint64_t ours = holder_word(group, member);
  for (;;) {
    const format::Pair seen = word.load();  // SYNC(consumer)
    if (seen.low != group.entry_word(ConsumerState::live, member.owner)) return false;
    const bool firm = (seen.high & format::held_by_worker) != 0 ||
                      (displace == Displace::the_dead && !member.is_worker);
    // Only the holder can set `holder_closed`, so only the holder clears it.
    const std::uint64_t reopened = seen.high & ~format::holder_closed;
    const std::uint64_t kept =
        group.log().peer().is(reopened & ~format::held_by_worker) ? reopened : seen.high;
    const std::uint64_t holder = firm && is_alive(group, seen.high) ? kept : ours;
    if (seen.high == holder || word.replace(seen, {seen.low, holder})) return true;
  }
}

// Step 1 of a dismissal. Does nothing unless the entry's word is still `seen`, which is live.
void begin_dismissal(const View& group, Owner owner, format::Pair seen) {
  const format::Pair leaving{group.entry_word(ConsumerState::leaving, owner),
                             group.log().peer().id() | format::leaving_releases};
  group.entry_of(owner).word.replace(seen, leaving);  // SYNC(consumer)
}

// A consumer's entry, as it was before the search for its pending entries.
struct Observed {
  std::uint64_t seen_ms = 0;
  Owner owner = 0;
  format::Pair word;
};

// Dismisses consumers that have nothing pending and no Consumer in a living process, the least
// recently used first. Returns false if there is none. One that comes back into use meanwhile
// changes its word, and so stays. If it is dismissed anyway, what it has just read is released.
bool dismiss_unused(const View& group) {
  // The search is long, so one serves many admissions.
  constexpr std::size_t most = limits::consumers_per_group / 8;
  std::vector<Observed> observed;
  for (const Owner owner : all_consumers(group)) {
    const format::ConsumerSlot& entry = group.entry_of(owner);
    observed.push_back({entry.seen_ms.load(relaxed), owner, entry.word.load()});  // SYNC(consumer)
  }
  std::ranges::stable_sort(observed, {}, &Observed::seen_ms);
  std::set<Owner> busy;
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (const auto found = scan.next()) busy.insert(found->delivery.owner);

  std::vector<Owner> going;
  for (const auto& [seen_ms, owner, word] : observed) {
    if (word.low == group.entry_word(ConsumerState::live, owner)) {
      if (busy.contains(owner) || group.entry_of(owner).seen_ms.load(relaxed) != seen_ms ||
          ((word.high & format::holder_closed) == 0 && is_alive(group, word.high))) {
        continue;
      }
      begin_dismissal(group, owner, word);
    }
    going.push_back(owner);
    if (going.size() == most) break;
  }
  finish_leaving(group, going);
  return !going.empty();
}

}  // namespace

Admission join(const View& group, std::string_view name, bool held) {
  // If nothing can be dismissed, it tries once more, since a rival may have made room meanwhile.
  for (bool may_have_room = true;;) {
    if (const auto admission = admit_consumer(group, name, held)) {
      if (admission->is_new || group.may_receive(admission->owner)) return *admission;
      finish_leaving(group, admission->owner);
    } else if (may_have_room) {
      may_have_room = dismiss_unused(group);
    } else {
      os::fail(Errc::limit_reached,
               "group " + os::quote(group.name()) + " of " + group.log().title() + " has " +
                   std::to_string(limits::consumers_per_group) +
                   " consumers, which is the limit, and each is in use or has entries pending; "
                   "claim the entries of those that have left, or delete them");
    }
  }
}

void note_closed(const View& group, Owner owner) noexcept {
  format::SharedPair& word = group.entry_of(owner).word;
  const std::uint64_t holder = word.high.load(seq_cst);  // SYNC(consumer)
  if (!group.log().peer().is(holder)) return;
  const std::uint64_t live = group.entry_word(ConsumerState::live, owner);
  word.replace({live, holder}, {live, holder | format::holder_closed});  // SYNC(consumer)
}

Owner join_as(const View& group, Member& member) {
  const Admission admission = join(group, member.name, true);
  if (admission.is_new && member.on_created) member.on_created();
  return member.owner = admission.owner;
}

bool rejoin(const View& group, Member& member, Displace displace) {
  const Owner before = member.owner;
  while (!hold(group, member, displace)) join_as(group, member);
  return member.owner == before;
}

void join_as_worker(const View& group, Member& member) {
  for (;;) {
    const Owner owner = join_as(group, member);
    format::SharedPair& word = group.entry_of(owner).word;
    const format::Pair seen = word.load();  // SYNC(consumer)
    if (seen.low != group.entry_word(ConsumerState::live, owner)) continue;
    if ((seen.high & format::held_by_worker) != 0 && is_alive(group, seen.high)) {
      os::fail(Errc::name_in_use, "a worker in " + peers::describe(seen.high) + " is running as " +
                                      os::quote(member.name) + " in group " +
                                      os::quote(group.name()) +
                                      "; stop it, or give each worker its own name or none");
    }
    if (word.replace(seen, {seen.low, group.log().peer().id() | format::held_by_worker})) return;
  }
}

void leave(const View& group, Owner owner) {
  begin_dismissal(group, owner,
                  {group.entry_word(ConsumerState::live, owner),
                   group.log().peer().id() | format::held_by_worker});
  finish_leaving(group, owner);
}

void dismiss_departed(const View& group) {
  const std::vector<Owner> owners = all_consumers(group);
  for (const Owner owner : owners) {
    const format::Pair seen = group.entry_of(owner).word.load();  // SYNC(consumer)
    if (seen.low == group.entry_word(ConsumerState::live, owner) && seen.high != 0 &&
        !is_alive(group, seen.high)) {
      begin_dismissal(group, owner, seen);
    }
  }
  finish_leaving(group, owners);  // Also helps the deletions of other peers, which may be paused.
}

std::optional<std::uint64_t> delete_consumer(const View& group, std::string_view name) {
  const auto owner = find_consumer(group, name);
  if (!owner) return std::nullopt;
  format::ConsumerSlot& entry = group.entry_of(*owner);
  // The deletion is ours if we begin it, or if whoever began it has died and it is no dismissal.
  const PeerId me = group.log().peer().id();
  const format::Pair seen = entry.word.load();  // SYNC(consumer)
  const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, *owner);
  const bool is_ours = seen.low == group.entry_word(ConsumerState::live, *owner) ||
                       (seen.low == leaving && (seen.high & format::leaving_releases) == 0 &&
                        !is_alive(group, seen.high));
  if (!is_ours || !entry.word.replace(seen, {leaving, me})) {
    // The CAS may have failed only because the holder has changed.
    if (group.may_receive(*owner)) return delete_consumer(group, name);
    finish_leaving(group, *owner);
    return std::nullopt;
  }
  const os::Finally release_entry{[&] {  // SYNC(consumer)
    // After an error the deletion is left unfinished, as if we had died.
    if (entry.word.replace({leaving, me}, {leaving, format::dead_peer})) return;
    entry.word.replace({word_after(group, *owner, ConsumerState::acquired), me},
                       {word_after(group, *owner, ConsumerState::free), 0});
  }};
  finish_leaving(group, *owner);
  const std::uint64_t count = entry.deleted_pending.load(seq_cst);  // SYNC(consumer)
  group.check();
  return DeletedCount::get(count);
}

}  // namespace shmq::group
