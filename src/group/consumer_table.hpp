// A group's consumers. A read can create one, so this takes no lock.
//
// To admit a consumer, a peer acquires an entry and writes the name there in private, checks that
// no live entry has that name, and swaps the group's `last_admitted` word to point at its entry.
// That CAS is the commit: it fails if another consumer was admitted since the check. Dying before
// it leaves an acquired entry, which is freed when the table runs out. After it, the next peer to
// read `last_admitted` makes the entry live.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "group/view.hpp"

namespace shmq::group {

std::optional<Owner> find_consumer(const View& group, std::string_view name);

/// The entry's next owner. It skips generation zero, which a new group's `last_admitted` has.
constexpr Owner next_generation(Owner owner) noexcept {
  using format::OwnerGeneration;
  return format::OwnerIndex::get(owner) |
         OwnerGeneration::put(OwnerGeneration::get(owner) % format::max_generation + 1);
}

struct Admission {
  Owner owner = 0;
  bool is_new = false;
};
/// Finds the consumer, which may be leaving, or creates it, with this peer as its holder if `held`.
/// Returns nothing if the table is full.
std::optional<Admission> admit_consumer(const View& group, std::string_view name, bool held);

/// The consumers that are live or leaving.
std::vector<Owner> all_consumers(const View& group);

/// Returns nothing if the consumer has been deleted.
std::optional<std::string> consumer_name(const View& group, Owner owner);

/// Returns the names in sorted order.
std::vector<std::string> consumer_names(const View& group);

}  // namespace shmq::group
