// Changing who owns a pending entry: reading one's own again, claiming others', and releasing. Each
// commits entry by entry, with the CAS on the delivery state. Dying part-way leaves every entry
// pending, either with one consumer or unowned.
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

// The next four functions append to `entries`, and make `pin` cover them.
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

inline DeliveryState delivered_again(DeliveryState delivery, std::uint64_t now_ms) noexcept {
  delivery.delivered_ms = now_ms;
  delivery.deliveries = std::min(delivery.deliveries + 1, Entry::max_deliveries);
  return delivery;
}

/// Records the time of a claim, which only reports use.
inline void note_claim(const View& group, const Member& member) {
  group.entry_of(member.owner).claimed_ms.store(os::wall_ms(), relaxed);
}

/// What became of one entry that a consumer tried to take.
struct Take {
  enum class Result : std::uint8_t { not_pending, refused, gone, taken };
  Result result = Result::not_pending;
  DeliveryState before{};
  DeliveryState after{};
};

/// Makes `member` own a pending entry, with the time and count that `decide` derives from its
/// state, unless `decide` refuses. A trimmed or deleted entry stops being pending instead.
template <class Decide>
Take take_pending(const View& group, Member& member, Ledger& ledger, std::uint32_t index,
                  Decide decide) {
  while (const auto found = ledger.pending(index)) {
    if (!log::is_present(ledger.segment(), index)) {
      if (!ledger.acknowledge(*found)) continue;
      add_to(group, &format::GroupCounters::dropped, 1);
      after_ack(group, ledger.segment(), index);
      return {Take::Result::gone, found->delivery};
    }
    std::optional<DeliveryState> ours = decide(found->delivery);
    if (!ours) return {Take::Result::refused, found->delivery};
    if (found->delivery.status != DeliveryStatus::changing) {
      // Announced before the check below, so that a deletion of this consumer can stop the claim.
      DeliveryState changing = found->delivery;
      changing.status = DeliveryStatus::changing;
      static_cast<void>(ledger.replace(*found, changing));
    } else if (stay_joined(group, member, Displace::the_dead)) {
      ours->status = DeliveryStatus::pending;
      ours->owner = member.owner;
      if (!ledger.replace(*found, *ours)) continue;
      note_claim(group, member);
      return {Take::Result::taken, found->delivery, *ours};
    }
  }
  return {};
}

}  // namespace shmq::group
