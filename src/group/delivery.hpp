// Handing new entries to a consumer.
//
// The consumer reads the cursor, gathers the entries behind it, and swaps the cursor past them with
// its own name in it. That CAS is the commit. Dying before it leaves them undelivered; dying after
// it leaves them pending with that consumer.
#pragma once

#include <vector>

#include "group/membership.hpp"

namespace shmq::group {

struct Request {
  std::size_t count = 0;
  bool needs_ack = true;
  std::uint64_t now_ms = 0;
  bool polls = false;  // Whether to poll briefly for the first entry.
};

/// Fills `entries`, which must be empty, and leaves them pinned by `walker`. Returns how many
/// entries the group has missed.
std::uint64_t deliver(const View& group, Member& member, const Request& request,
                      log::Walker& walker, std::vector<Entry>& entries);

/// Whether deliver() would find an entry or a gap.
bool has_work(const View& group, const Member& member);

/// For a consumer that has slept: wakes the next one if work is left.
void pass_on_wake(const View& group, const Member& member) noexcept;

}  // namespace shmq::group
