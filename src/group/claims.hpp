// Changing who has a pending entry: reading one's own again, claiming others', and releasing. Each
// commits entry by entry, with the CAS on its cell. Dying part-way leaves every entry pending, with
// one consumer or with nobody.
#pragma once

#include <chrono>
#include <span>
#include <vector>

#include <shmq/group.hpp>

#include "group/acknowledger.hpp"
#include "group/counters.hpp"
#include "group/ledger.hpp"
#include "log/deletion.hpp"

namespace shmq::group {

// These append to `entries`, which `pin` then covers.
void redeliver(const View& group, Member& member, Id after, std::size_t count, log::Pin& pin,
               std::vector<Entry>& entries);
void claim(const View& group, Member& member, std::span<const Id> ids,
           std::chrono::milliseconds min_idle, const ClaimOptions& options, log::Pin& pin,
           std::vector<Entry>& entries);
/// Fills in the rest of `result` as it goes.
void auto_claim(const View& group, Member& member, const AutoClaimOptions& options, log::Pin& pin,
                std::vector<Entry>& entries, AutoClaim& result);
void claim_idle(const View& group, Member& member, std::chrono::milliseconds min_idle,
                std::size_t count, log::Pin& pin, std::vector<Entry>& entries,
                std::vector<PendingEntry>& before);

/// Dying after a commit leaves workers to find the entry within a second.
std::size_t release_entries(const View& group, std::span<const Id> ids,
                            const ReleaseOptions& options);

inline Cell delivered_again(Cell cell, std::uint64_t now_ms) noexcept {
  cell.delivered_ms = now_ms;
  cell.deliveries = std::min(cell.deliveries + 1, Entry::max_deliveries);
  return cell;
}

/// What became of one entry that a consumer tried to take.
struct Take {
  enum class Result : std::uint8_t { not_pending, refused, gone, taken };
  Result result = Result::not_pending;
  Cell before{};
  Cell after{};
};

/// Makes a pending entry the member's, with the time and count that `decide` gives for its cell,
/// unless it gives none. An entry that has been trimmed or deleted stops being pending instead.
template <class Decide>
Take take_pending(const View& group, Member& member, Ledger& ledger, std::uint32_t index,
                  Decide decide) {
  while (const auto found = ledger.pending(index)) {
    if (!log::is_present(ledger.segment(), index)) {
      if (!ledger.settle(*found)) continue;
      add_to(group, &format::GroupCounters::dropped, 1);
      after_settling(group, ledger.segment(), index);
      return {Take::Result::gone, found->cell};
    }
    std::optional<Cell> ours = decide(found->cell);
    if (!ours) return {Take::Result::refused, found->cell};
    if (found->cell.state != CellState::wanted) {
      // Announced before the check below, so that a deletion of this consumer can stop the claim.
      Cell wanted = found->cell;
      wanted.state = CellState::wanted;
      static_cast<void>(ledger.replace(*found, wanted));
    } else if (stay_joined(group, member, Displace::the_dead)) {
      ours->state = CellState::pending;
      ours->owner = member.owner;
      if (!ledger.replace(*found, *ours)) continue;
      group.entry_of(member.owner).claimed_ms.store(os::wall_ms(), relaxed);  // Only for show.
      return {Take::Result::taken, found->cell, *ours};
    }
  }
  return {};
}

}  // namespace shmq::group
