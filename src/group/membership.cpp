#include "group/membership.hpp"

#include "group/pending_scan.hpp"
#include "log/wait_list.hpp"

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
    record_grant(group, cursor);
    // With no grant the owner's bits are free to count, so the cursor never has a value twice.
    const Owner changes = cursor.granted == 0 ? cursor.owner + 1 : 0;
    if (group.replace_cursor(cursor, {cursor.next, 0, changes, cursor.epoch})) return;
  }
}

// Returns how many entries the owner has.
std::uint64_t fail_claims_under_way(const View& group, Owner owner) {
  std::uint64_t count = 0;
  log::Pin pin(group.log());
  PendingScan scan(group, pin, Id::min());
  while (auto found = scan.next()) {
    while (found && found->cell.state == CellState::wanted) {
      // The millisecond keeps the cell from ever being what the claimer saw, even if wanted again.
      Cell plain = found->cell;
      plain.state = CellState::pending;
      ++plain.delivered_ms;
      if (scan.ledger().replace(*found, plain)) break;
      found = scan.ledger().pending(found->index);
    }
    if (found && found->cell.owner == owner) ++count;
  }
  return count;
}

void finish_leaving(const View& group, Owner owner) {
  fail_reads_under_way(group);
  const std::uint64_t count = fail_claims_under_way(group, owner);

  // The first to finish leaves its count for the deleter, whose own may be cut short by the commit.
  format::ConsumerEntry& entry = group.entry_of(owner);
  const std::uint64_t generation = format::OwnerGeneration::get(owner);
  const std::uint64_t old = entry.farewell.load(seq_cst);  // SYNC(consumer)
  if (FarewellGeneration::get(old) != generation && group.has_consumer(owner)) {
    entry.farewell.replace(old, FarewellGeneration::put(generation) | FarewellCount::put(count),
                           seq_cst);
  }
  // The commit. SYNC(consumer). The entry stays the deleter's until it has read the count.
  const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, owner);
  for (format::Pair seen = entry.word.glance(); seen.low == leaving; seen = entry.word.glance()) {
    entry.word.replace(seen, {word_after(group, owner, ConsumerState::claimed), seen.high});
  }
  log::announce_room(group.log());
}

// The deleter's hold on an entry that it has marked as leaving.
class Deletion {
 public:
  Deletion(const View& group, Owner owner, format::PeerId peer) noexcept
      : group_(group), owner_(owner), peer_(peer) {}
  Deletion(const Deletion&) = delete;
  Deletion& operator=(const Deletion&) = delete;
  ~Deletion() {
    format::SharedPair& word = group_.entry_of(owner_).word;  // SYNC(consumer)
    const std::uint64_t leaving = group_.entry_word(ConsumerState::leaving, owner_);
    // After an error it is left unfinished, as if we had died.
    if (word.replace({leaving, peer_}, {leaving, format::dead_peer})) return;
    word.replace({word_after(group_, owner_, ConsumerState::claimed), peer_},
                 {word_after(group_, owner_, ConsumerState::free), 0});
  }

 private:
  const View& group_;
  Owner owner_;
  format::PeerId peer_;
};

}  // namespace

Admission join(const View& group, std::string_view name) {
  for (;;) {
    const Admission admission = admit_consumer(group, name);
    if (admission.is_new || group.may_receive(admission.owner)) return admission;
    finish_leaving(group, admission.owner);
  }
}

std::uint64_t delete_consumer(const View& group, std::string_view name) {
  const auto owner = find_consumer(group, name);
  if (!owner) return 0;
  format::ConsumerEntry& entry = group.entry_of(*owner);
  const format::PeerId me = group.log().peer().id();
  // The deletion is ours if we begin it, or if whoever began it has died.
  const format::Pair seen = entry.word.load();  // SYNC(consumer)
  const std::uint64_t leaving = group.entry_word(ConsumerState::leaving, *owner);
  const bool unowned = seen.low == group.entry_word(ConsumerState::live, *owner) ||
                       (seen.low == leaving && !group.log().peer().is_alive(seen.high));
  if (!unowned || !entry.word.replace(seen, {leaving, me})) {
    finish_leaving(group, *owner);
    return 0;
  }
  const Deletion deletion(group, *owner, me);
  finish_leaving(group, *owner);
  const std::uint64_t count = FarewellCount::get(entry.farewell.load(seq_cst));  // SYNC(consumer)
  group.check();
  return count;
}

}  // namespace shmq::group
