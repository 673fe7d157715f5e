#include "group/membership.hpp"

#include "group/pending_scan.hpp"
#include "group/progress.hpp"
#include "log/sync.hpp"
#include "log/wait_list.hpp"
#include "os/failure.hpp"

namespace shmq::group {
namespace {

using format::ConsumerState;
using format::FarewellCount;
using format::FarewellGeneration;

// The entry's word once the owner has gone. The new generation keeps the roster from reviving it.
std::uint64_t word_after(const View& group, Owner owner, ConsumerState state) {
  return group.entry_word(state, next_generation(owner));
}

void fail_reads_under_way(const View& group) {
  for (;;) {
    const Cursor cursor = group.cursor();
    close_grant(group, cursor);
    // With no grant the owner's bits are free to count, so the cursor never has a value twice.
    const Owner changes = cursor.granted == 0 ? cursor.owner + 1 : 0;
    if (group.replace_cursor(cursor, {cursor.next, 0, changes, cursor.epoch})) return;
  }
}

// Returns how many entries the owner had.
std::uint64_t fail_claims_under_way(const View& group, Owner owner, bool releases) {
  std::uint64_t count = 0;
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (auto found = scan.next()) {
    while (found) {
      Cell plain = found->cell;
      plain.state = CellState::pending;
      if (releases && plain.owner == owner) {
        plain.owner = group.nobody(format::Why::abandoned);
        plain.delivered_ms = std::min(plain.delivered_ms, os::wall_ms());
      } else if (found->cell.state == CellState::wanted) {
        ++plain.delivered_ms;  // So the cell is never what the claimer saw, even if wanted again.
      } else {
        break;
      }
      if (scan.ledger().replace(*found, plain)) break;
      found = scan.ledger().pending(found->index);
    }
    if (found && found->cell.owner == owner) ++count;
  }
  return count;
}

void finish_leaving(const View& group, Owner owner) {
  format::ConsumerEntry& entry = group.entry_of(owner);
  const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, owner);
  const format::Pair begun = entry.word.load();  // SYNC(consumer)
  if (begun.low != leaving) return group.check();
  const bool releases = (begun.high & format::leaving_releases) != 0;
  fail_reads_under_way(group);
  const std::uint64_t count = fail_claims_under_way(group, owner, releases);
  if (releases) group.block().releases.fetch_add(1, seq_cst);  // SYNC(release)

  log::sync_all(group.log());  // D5

  // The first to finish leaves its count for the deleter, whose own may be cut short by the commit.
  const std::uint64_t generation = format::OwnerGeneration::get(owner);
  const std::uint64_t old = entry.farewell.load(seq_cst);  // SYNC(consumer)
  if (FarewellGeneration::get(old) != generation && group.has_consumer(owner)) {
    entry.farewell.replace(old, FarewellGeneration::put(generation) | FarewellCount::put(count),
                           seq_cst);
  }
  // The commit. SYNC(consumer). The entry stays the deleter's until it has read the count.
  for (format::Pair seen = entry.word.glance(); seen.low == leaving; seen = entry.word.glance()) {
    entry.word.replace(seen, {word_after(group, owner, ConsumerState::claimed), seen.high});
  }
  log::announce_room(group.log());
}

// The deleter's hold on an entry that it has marked as leaving.
class Deletion {
 public:
  Deletion(const View& group, Owner owner, std::uint64_t deleter) noexcept
      : group_(group), owner_(owner), deleter_(deleter) {}
  Deletion(const Deletion&) = delete;
  Deletion& operator=(const Deletion&) = delete;
  ~Deletion() {
    format::SharedPair& word = group_.entry_of(owner_).word;  // SYNC(consumer)
    const std::uint64_t leaving = group_.entry_word(ConsumerState::leaving, owner_);
    // After an error it is left unfinished, as if we had died.
    const std::uint64_t dead = format::dead_peer | (deleter_ & format::leaving_releases);
    if (word.replace({leaving, deleter_}, {leaving, dead})) return;
    word.replace({word_after(group_, owner_, ConsumerState::claimed), deleter_},
                 {word_after(group_, owner_, ConsumerState::free), 0});
  }

 private:
  const View& group_;
  Owner owner_;
  std::uint64_t deleter_;  // The entry's high word.
};

bool is_alive(const View& group, std::uint64_t high) {
  const format::PeerId peer = format::ConsumerPeer::get(high);
  return peer != 0 && group.log().peer().is_alive(peer);
}

// False if the consumer is not live.
bool hold(const View& group, const Member& member, Displace displace) {
  format::SharedPair& word = group.entry_of(member.owner).word;
  const std::uint64_t ours =
      group.log().peer().id() | (member.is_worker ? format::held_by_worker : 0);
  for (;;) {
    const format::Pair seen = word.load();  // SYNC(consumer)
    if (seen.low != group.entry_word(ConsumerState::live, member.owner)) return false;
    const bool firm = (seen.high & format::held_by_worker) != 0 ||
                      (displace == Displace::the_dead && !member.is_worker);
    if (seen.high == ours || (firm && is_alive(group, seen.high))) return true;
    if (word.replace(seen, {seen.low, ours})) return true;
  }
}

// Does nothing unless the entry's word is still `seen`, which is live.
void dismiss(const View& group, Owner owner, format::Pair seen) {
  const std::uint64_t deleter = group.log().peer().id() | format::leaving_releases;
  const format::Pair leaving{group.entry_word(ConsumerState::leaving, owner), deleter};
  if (!group.entry_of(owner).word.replace(seen, leaving)) return;  // SYNC(consumer)
  const Deletion deletion(group, owner, deleter);
  finish_leaving(group, owner);
}

}  // namespace

Admission join(const View& group, std::string_view name, bool held) {
  for (;;) {
    const Admission admission = admit_consumer(group, name, held);
    if (admission.is_new || group.may_receive(admission.owner)) return admission;
    finish_leaving(group, admission.owner);
  }
}

bool rejoin(const View& group, Member& member, Displace displace) {
  const Owner before = member.owner;
  while (!hold(group, member, displace)) member.owner = join(group, member.name, true).owner;
  return member.owner == before;
}

Owner join_as_worker(const View& group, std::string_view name) {
  for (;;) {
    const Owner owner = join(group, name, true).owner;
    format::SharedPair& word = group.entry_of(owner).word;
    const format::Pair seen = word.load();  // SYNC(consumer)
    if (seen.low != group.entry_word(ConsumerState::live, owner)) continue;
    if ((seen.high & format::held_by_worker) != 0 && is_alive(group, seen.high)) {
      os::fail(Errc::name_in_use, "a worker in " + peers::describe(seen.high) + " is running as " +
                                      os::quote(name) + " in group " + os::quote(group.name()) +
                                      "; stop it, or give each worker its own name or none");
    }
    if (word.replace(seen, {seen.low, group.log().peer().id() | format::held_by_worker})) {
      return owner;
    }
  }
}

void leave(const View& group, Owner owner) {
  dismiss(group, owner,
          {group.entry_word(ConsumerState::live, owner),
           group.log().peer().id() | format::held_by_worker});
}

void dismiss_departed(const View& group) {
  for (const Owner owner : all_consumers(group)) {
    const format::Pair seen = group.entry_of(owner).word.load();  // SYNC(consumer)
    if (seen.low != group.entry_word(ConsumerState::live, owner)) {
      finish_leaving(group, owner);  // Whoever began may be paused.
    } else if (seen.high != 0 && !is_alive(group, seen.high)) {
      dismiss(group, owner, seen);
    }
  }
}

std::uint64_t delete_consumer(const View& group, std::string_view name) {
  const auto owner = find_consumer(group, name);
  if (!owner) return 0;
  format::ConsumerEntry& entry = group.entry_of(*owner);
  // The deletion is ours if we begin it, or if whoever began it has died and it is no dismissal.
  const format::PeerId me = group.log().peer().id();
  const format::Pair seen = entry.word.load();  // SYNC(consumer)
  const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, *owner);
  const bool unowned = seen.low == group.entry_word(ConsumerState::live, *owner) ||
                       (seen.low == leaving && (seen.high & format::leaving_releases) == 0 &&
                        !is_alive(group, seen.high));
  if (!unowned || !entry.word.replace(seen, {leaving, me})) {
    // It may only have changed its holder.
    if (group.may_receive(*owner)) return delete_consumer(group, name);
    finish_leaving(group, *owner);
    return 0;
  }
  const Deletion deletion(group, *owner, me);
  finish_leaving(group, *owner);
  const std::uint64_t count = FarewellCount::get(entry.farewell.load(seq_cst));  // SYNC(consumer)
  group.check();
  group.log().emit("xgroup-delconsumer");
  return count;
}

}  // namespace shmq::group
