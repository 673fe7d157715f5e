#include "group/consumer_table.hpp"

#include <algorithm>
#include <span>

#include "log/sync.hpp"

namespace shmq::group {
namespace {

using format::ConsumerGenerationBits;
using format::ConsumerSlot;
using format::ConsumerState;
using format::ConsumerStateBits;
using format::Pair;

std::span<ConsumerSlot> entries(const View& group) {
  return {group.block().consumers,
          group.log().limit(group.block().consumer_limit, limits::consumers_per_group)};
}

ConsumerState state_of(std::uint64_t word) {
  return static_cast<ConsumerState>(ConsumerStateBits::get(word));
}

std::uint64_t with_state(std::uint64_t word, ConsumerState state) {
  return (word & ~ConsumerStateBits::max) | static_cast<std::uint8_t>(state);
}

Owner owner_of(std::size_t index, std::uint64_t generation) {
  return format::OwnerIndex::put(index) | format::OwnerGeneration::put(generation);
}

// Helps finish the latest admission, and returns the group's `last_admitted` word.
std::uint64_t finish_admission(const View& group) {
  const std::uint64_t last_admitted = group.block().last_admitted.load(seq_cst);  // SYNC(admitted)
  const Owner owner = format::OwnerBits::get(last_admitted);
  format::SharedPair& word = group.entry_of(owner).word;
  const Pair seen = word.load_halves();
  if (state_of(seen.low) == ConsumerState::acquired &&
      ConsumerGenerationBits::get(seen.low) == format::OwnerGeneration::get(owner)) {
    const std::uint64_t holder = (seen.high & format::acquired_unheld) != 0 ? 0 : seen.high;
    word.replace(seen, {with_state(seen.low, ConsumerState::live), holder});  // SYNC(consumer)
  }
  return last_admitted;
}

template <class Visit>
void for_each_consumer(const View& group, Visit visit) {
  const std::span<ConsumerSlot> table = entries(group);
  for (std::size_t index = 0; index < table.size(); ++index) {
    const std::uint64_t word = table[index].word.low.load(seq_cst);  // SYNC(consumer)
    const Owner owner = owner_of(index, ConsumerGenerationBits::get(word));
    if (group.has_consumer(owner)) visit(owner);
  }
  group.check();
}

std::optional<Owner> search(const View& group, std::string_view name) {
  std::optional<Owner> found;
  for_each_consumer(group, [&](Owner owner) {
    if (has_name(group.entry_of(owner).name, name) && group.has_consumer(owner)) found = owner;
  });
  return found;
}

std::optional<Owner> acquire_free_entry(const View& group, std::span<ConsumerSlot> table,
                                        bool held) {
  for (std::size_t index = 0; index < table.size(); ++index) {
    const Pair seen = table[index].word.load_halves();
    // An entry of an older incarnation of the group is free. One of a newer is not ours to take.
    const bool outlived = state_of(seen.low) >= ConsumerState::live &&
                          format::ConsumerIncarnationBits::get(seen.low) < group.incarnation();
    if (state_of(seen.low) != ConsumerState::free && !outlived) continue;
    const Owner owner = next_generation(owner_of(index, ConsumerGenerationBits::get(seen.low)));
    const Pair ours{group.entry_word(ConsumerState::acquired, owner),
                    group.log().peer().id() | (held ? 0 : format::acquired_unheld)};
    if (table[index].word.replace(seen, ours)) return owner;  // SYNC(consumer)
  }
  return std::nullopt;
}

bool free_entries_of_the_dead(const View& group, std::span<ConsumerSlot> table) {
  bool changed = false;
  for (ConsumerSlot& entry : table) {
    const Pair seen = entry.word.load();
    if (state_of(seen.low) != ConsumerState::acquired ||
        group.log().peer().is_alive(format::ConsumerPeer::get(seen.high))) {
      continue;
    }
    finish_admission(group);  // If that peer died after its commit, the CAS below now fails.
    entry.word.replace(seen, {with_state(seen.low, ConsumerState::free), 0});  // SYNC(consumer)
    changed = true;
  }
  return changed;
}

// Returns nothing if the table is full and at its limit.
std::optional<Owner> acquire_entry(const View& group, bool held) {
  const auto preallocate = [&](std::size_t count) {
    const auto& block = group.log().header().groups[group.index()].block;  // Set once.
    group.log().preallocate(block.load(relaxed),
                            offsetof(format::GroupBlock, consumers) + count * sizeof(ConsumerSlot));
  };
  for (;;) {
    const std::span<ConsumerSlot> table = entries(group);
    if (const auto owner = acquire_free_entry(group, table, held)) return owner;
    group.check();
    if (!free_entries_of_the_dead(group, table) &&
        !format::grow_table(group.block().consumer_limit, table.size(), limits::consumers_per_group,
                            preallocate)) {
      return std::nullopt;
    }
  }
}

}  // namespace

std::optional<Owner> find_consumer(const View& group, std::string_view name) {
  finish_admission(group);
  return search(group, name);
}

std::optional<Admission> admit_consumer(const View& group, std::string_view name, bool held) {
  check_name("consumer", name, limits::consumer_name_bytes);
  std::optional<Owner> candidate;  // An entry that we have acquired.
  Pair acquired;
  const os::Finally free_unless_admitted{[&] {
    const Pair freed{with_state(acquired.low, ConsumerState::free), 0};
    if (candidate) group.entry_of(*candidate).word.replace(acquired, freed);  // SYNC(consumer)
  }};
  for (bool table_full = false;;) {
    const std::uint64_t last_admitted = finish_admission(group);
    if (const auto owner = search(group, name)) return Admission{*owner, false};
    if (table_full) return std::nullopt;
    if (!candidate) {
      candidate = acquire_entry(group, held);
      table_full = !candidate;
      if (table_full) continue;
      ConsumerSlot& entry = group.entry_of(*candidate);
      acquired = entry.word.load_halves();
      write_name(entry.name, name);  // SYNC(admitted) publishes the name and the times.
      entry.seen_ms.store(os::wall_ms(), relaxed);
      entry.read_ms.store(0, relaxed);
      entry.claimed_ms.store(0, relaxed);
      log::sync_all(group.log());  // D4
    }
    const std::uint64_t admitted =
        format::JoinVersion::put(format::JoinVersion::get(last_admitted) + 1) | *candidate;
    // The commit. SYNC(admitted).
    if (group.block().last_admitted.replace(last_admitted, admitted, seq_cst)) {
      finish_admission(group);
      return Admission{*candidate, true};
    }
  }
}

std::vector<Owner> all_consumers(const View& group) {
  finish_admission(group);
  std::vector<Owner> owners;
  for_each_consumer(group, [&](Owner owner) { owners.push_back(owner); });
  return owners;
}

std::optional<std::string> consumer_name(const View& group, Owner owner) {
  if (format::is_unowned(owner)) return std::nullopt;  // Its entry has no page.
  std::string name = read_name(group.entry_of(owner).name);
  if (!group.has_consumer(owner)) return std::nullopt;
  return name;
}

std::vector<std::string> consumer_names(const View& group) {
  std::vector<std::string> names;
  for (const Owner owner : all_consumers(group)) {
    if (auto name = consumer_name(group, owner)) names.push_back(std::move(*name));
  }
  std::ranges::sort(names);
  return names;
}

}  // namespace shmq::group
