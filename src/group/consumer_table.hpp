// A group's consumers. A read can create one, so this takes no lock.
//
// To be admitted, a process claims an entry and writes the name there in private, checks that no
// live entry has that name, and swaps the group's roster word to point at its own. That CAS is the
// commit: it fails if anyone else was admitted since the check. Dying before it leaves a claimed
// entry, taken back when the table runs out; dying after it leaves an entry that the next to read
// the roster makes live.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "group/view.hpp"

namespace shmq::group {

std::optional<Owner> find_consumer(const View& group, std::string_view name);

/// The entry's next owner. Generation zero is skipped, so that none looks like a new group's
/// roster.
constexpr Owner next_generation(Owner owner) noexcept {
  using format::OwnerGeneration;
  return format::OwnerIndex::get(owner) |
         OwnerGeneration::put(OwnerGeneration::get(owner) % format::max_generation + 1);
}

struct Admission {
  Owner owner = 0;
  bool is_new = false;
};
/// The consumer that it finds may be leaving. One that it makes is `held` by this peer, or by none.
/// Empty if the table is full.
std::optional<Admission> admit_consumer(const View& group, std::string_view name, bool held);

/// Those that are live or leaving.
std::vector<Owner> all_consumers(const View& group);

/// Empty if it has been deleted.
std::optional<std::string> consumer_name(const View& group, Owner owner);

/// Ordered.
std::vector<std::string> consumer_names(const View& group);

}  // namespace shmq::group
