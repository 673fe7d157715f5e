#include "group/membership.hpp"

#include "group/pending_scan.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {
namespace {

using format::ConsumerState;
using format::FarewellCount;
using format::FarewellGeneration;

bool change_state(const View& group, Owner owner, ConsumerState from, ConsumerState to) {
  format::SharedPair& word = group.entry_of(owner).word;
  return word.replace({group.entry_word(from, owner), word.high.load(seq_cst)},  // SYNC(consumer)
                      {group.entry_word(to, owner), 0});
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

std::uint64_t finish_leaving(const View& group, Owner owner) {
  fail_reads_under_way(group);
  std::uint64_t count = fail_claims_under_way(group, owner);

  // The first to finish leaves its count for the deleter, whose own may be cut short by the commit.
  const std::uint64_t generation = format::OwnerGeneration::get(owner);
  auto& farewell = group.entry_of(owner).farewell;
  std::uint64_t word = farewell.load(seq_cst);  // SYNC(consumer)
  if (FarewellGeneration::get(word) != generation && group.has_consumer(owner)) {
    farewell.replace(word, FarewellGeneration::put(generation) | FarewellCount::put(count),
                     seq_cst);
  }
  word = farewell.load(seq_cst);
  if (FarewellGeneration::get(word) == generation) count = FarewellCount::get(word);

  change_state(group, owner, ConsumerState::leaving, ConsumerState::free);  // The commit.
  log::announce_room(group.log());
  return count;
}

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
  const bool first = change_state(group, *owner, ConsumerState::live, ConsumerState::leaving);
  const std::uint64_t count = finish_leaving(group, *owner);
  return first ? count : 0;
}

}  // namespace shmq::group
