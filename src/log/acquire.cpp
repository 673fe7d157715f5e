#include "log/acquire.hpp"

#include <algorithm>
#include <bit>

#include "format/sizing.hpp"
#include "log/cut.hpp"
#include "log/deletion.hpp"
#include "log/delivery_table.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "os/failure.hpp"

namespace shmq::log {
namespace {

using format::Pair;
using format::Slot;
using format::slot_state;
using format::slot_word;
using format::SlotState;

// Unless the caller has acquired the slot, its size is only a hint for choosing among slots.
std::uint32_t allocated_of(const Slot& slot) { return slot.allocated.load(relaxed); }
SlotState state_of(const Slot& slot) { return slot_state(slot.word.low.load(relaxed)); }

std::optional<PeerId> pinner_of(Log& log, Pair idle) {
  if (is_kept_for_saver(log, idle)) return idle.high;
  const Sequence last = format::SlotSequenceBits::get(idle.low);
  return last == 0 ? std::nullopt : find_pinner(log, last);
}

void take_back(Log& log, std::uint32_t index, Pair dead_owners_word) {
  // Now that the owner is dead its seal either has happened or never will. If it has, following it
  // makes the slot live, and our CAS fails.
  Pin pin(log);
  const Segment tail = pin_tail(pin);
  if (const End end = tail.find_end(); format::is_sealed(end.link)) follow_seal(tail, end.link);
  if (auto acquired = AcquiredSlot::take(log, index, dead_owners_word)) acquired->free_pages();
}

// The memory that living peers keep from being reused.
struct Held {
  std::uint64_t bytes = 0;
  PeerId by = 0;  // One of those peers.
};

// Takes back the slots of dead peers, and frees the pages of unpinned idle slots. It spares up to
// `budget` bytes of idle slots: those near the `planned` size, or any if that is zero.
Held sweep(Log& log, std::uint64_t budget = 0, std::uint64_t planned = 0) {
  Held held;
  const std::span<Slot> table = slots(log);
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    if (state_of(table[index]) == SlotState::live) continue;
    const Pair word = table[index].word.load();  // SYNC(acquire)
    const std::uint32_t allocated = allocated_of(table[index]);
    if (slot_state(word.low) == SlotState::acquired) {
      if (log.peer().is_alive(word.high)) {
        held = {held.bytes + allocated, held.by != 0 ? held.by : word.high};
      } else {
        take_back(log, index, word);
      }
    } else if (slot_state(word.low) == SlotState::idle && allocated != 0) {
      const bool is_useful = planned == 0 || (allocated >= planned / 2 && allocated <= 4 * planned);
      if (allocated <= budget && is_useful) {
        budget -= allocated;
      } else if (const auto pinner = pinner_of(log, word)) {
        held = {held.bytes + allocated, *pinner};
      } else if (auto acquired = AcquiredSlot::take(log, index, word)) {
        acquired->free_pages();
      }
    }
  }
  return held;
}

// A couple of idle segments stay, so that a pin or a lost race costs no system call.
std::uint64_t idle_budget(const Log& log, std::uint64_t in_use, std::uint64_t unless_prefaulted) {
  const std::uint64_t ceiling =
      capacity(log) + std::uint64_t{2} * format::full_segment_bytes(capacity(log));
  const std::uint64_t left = ceiling - std::min(ceiling, in_use);
  const bool prefaulted = log.header().prefaulted.load(relaxed) != 0;  // Only a preference.
  return prefaulted ? left : std::min(left, unless_prefaulted);
}

[[noreturn]] void fail_pinned(const Log& log, const Held& held) {
  os::fail(Errc::pinned, log.title() +
                             " has no spare segment: live batches and reservations hold " +
                             std::to_string(held.bytes) + " bytes beyond its entries, some in " +
                             peers::describe(held.by) +
                             "; destroy those that are finished with, or end that process");
}

// The idle slot without pages whose extent fits `bytes` best; else one that has no extent.
std::optional<std::uint32_t> find_empty(const Log& log, std::span<Slot> table,
                                        std::uint32_t bytes) {
  std::optional<std::uint32_t> best;
  std::uint64_t best_size = UINT64_MAX;
  for (std::uint32_t index = 0; index < table.size(); ++index) {
    const Slot& slot = table[index];
    if (slot.word.low.load(relaxed) != slot_word(SlotState::idle, 0) || allocated_of(slot) != 0)
      continue;
    const std::uint32_t extent = extent_of(log, slot).size;
    const std::uint64_t size = extent == 0 ? UINT32_MAX : extent;
    if (size >= bytes && size < best_size) {
      best = index;
      best_size = size;
    }
  }
  return best;
}

// For when every slot without pages has too small an extent, as after many small segments: drops
// the extent of one. Dying here leaves an acquired slot, and at worst some unused file offsets.
bool forget_small_extent(Log& log, std::span<Slot> table) {
  const auto index = find_empty(log, table, 0);
  if (!index) return false;
  const auto acquired = acquire_idle(log, *index);
  if (!acquired || allocated_of(table[*index]) != 0) return true;  // The caller looks again.
  for (auto& word : log.front().delivery_tables[*index].of_group) word.store(0, relaxed);
  sync_all(log);  // The old delivery tables must not reach the disk beside a larger extent.
  table[*index].extent.store(0, relaxed);
  return true;
}

std::optional<AcquiredSlot> reuse_segment(const Tail& tail, const Usage& usage,
                                          std::uint32_t planned, std::uint32_t needed) {
  Log& log = tail.segment.log();
  const auto suits = [&, limit = capacity(log)](std::uint32_t allocated) {
    return format::is_reusable(allocated, limit, usage, {planned, needed});
  };
  const std::span<Slot> table = slots(log);
  const std::uint32_t start = tail_ref(log).slot + 1;  // Slots tend to become idle in order.
  std::uint32_t passed_over = 0;
  for (std::uint32_t step = 0; step < table.size(); ++step) {
    const auto index = static_cast<std::uint32_t>((start + step) & (table.size() - 1));
    if (state_of(table[index]) != SlotState::idle || !suits(allocated_of(table[index]))) continue;
    auto acquired = acquire_idle(log, index);
    if (!acquired || !suits(allocated_of(table[index]))) {
      ++passed_over;
      continue;
    }
    // A sweep probes every pinner, so it comes less often when there are many.
    if (tail.segment.ref().sequence % (1 + passed_over / 4) == 0) {
      sweep(log, idle_budget(log, usage.live_bytes + planned, std::uint64_t{2} * planned), planned);
    }
    blank_tables(acquired->segment());
    blank_bitmap(acquired->segment());
    sync_all(log);  // D3 in sync.hpp: the blanks reach the disk before the reuse.
    return acquired;
  }
  return std::nullopt;
}

AcquiredSlot acquire_from_free_space(const Tail& tail, const Usage& usage, std::uint32_t planned,
                                     std::uint32_t needed) {
  Log& log = tail.segment.log();
  if (auto acquired = reuse_segment(tail, usage, planned, needed)) return std::move(*acquired);
  std::uint32_t bytes = planned;
  if (planned > format::full_segment_bytes(capacity(log))) {
    const std::uint64_t free = os::file_system_of(log.peer().directory().file()).free_bytes;
    bytes = format::fit_to_free_space(capacity(log), free, {planned, needed});
  }
  if (bytes < planned) {
    if (auto acquired = reuse_segment(tail, usage, bytes, needed)) return std::move(*acquired);
  }
  const Held held = sweep(log, idle_budget(log, usage.live_bytes + bytes, 0), bytes);
  if (held.bytes + bytes > format::pinned_limit(capacity(log)) && !take_back_from_saver(log)) {
    fail_pinned(log, held);
  }
  return acquire_fresh(log, bytes);
}

}  // namespace

format::Extent extent_of(const Log& log, const Slot& slot) {
  format::Extent extent;
  log.check(format::decode_extent(slot, extent));
  return extent;
}

std::optional<AcquiredSlot> AcquiredSlot::take(Log& log, std::uint32_t slot, Pair seen) {
  if (slot_state(seen.low) == SlotState::idle && seen.low != 0) {
    sync_front(log, slot);  // D2
    check_syncs(log);
  }
  const Pair ours{slot_word(SlotState::acquired, 0), log.peer().id()};
  // SYNC(acquire): follows everything that the slot's last owner did.
  if (!log.front().slots[slot].word.replace(seen, ours)) return std::nullopt;
  mark_stranded(log.front().slots[slot], false);
  return AcquiredSlot(log, slot, ours);
}

// SYNC(acquire): releases the slot to its next owner.
AcquiredSlot::~AcquiredSlot() {
  if (log_ == nullptr || !is_ours()) return;
  log_->front().slots[slot_].word.replace(word_, {slot_word(SlotState::idle, 0), 0});
}

void AcquiredSlot::offer_as(Sequence sequence) {
  const Pair offered{slot_word(SlotState::acquired, sequence), word_.high};
  if (!log_->front().slots[slot_].word.replace(word_, offered)) {
    log_->fail_corrupt("a segment was taken from its living owner");
  }
  word_ = offered;
}

// Only the slot's owner writes its fields. `allocated` never counts more bytes than have pages. It
// may count fewer if the owner dies, which is why free_pages() punches the whole extent.
void AcquiredSlot::preallocate(std::uint32_t bytes) {
  Slot& slot = log_->front().slots[slot_];
  if (extent_of(*log_, slot).size == 0) {
    const std::uint32_t size = std::bit_ceil(bytes);
    slot.extent.store(format::encode_extent({log_->allocate_extent(size), size}), relaxed);
  }
  if (allocated_of(slot) >= bytes) return;
  try {
    log_->preallocate_from_free_space(extent_of(*log_, slot).offset, bytes);
  } catch (const Error& error) {
    if (error.code() == Errc::no_space) free_pages();  // Some file systems keep what they got.
    throw;
  }
  slot.allocated.store(bytes, relaxed);
  if (log_->is_durable()) os::read_ahead({segment().data(), bytes});
  os::populate({segment().data(), bytes});
}

void AcquiredSlot::free_pages() {
  Slot& slot = log_->front().slots[slot_];
  const format::Extent extent = extent_of(*log_, slot);
  try {
    if (extent.size != 0) {
      free_tables(*log_, slot_, extent.size);
      log_->punch(extent.offset, extent.size);
    }
    slot.deletions.store(0, relaxed);
    slot.allocated.store(0, relaxed);
  } catch (const std::exception&) {
    slot.word.replace(word_, {word_.low, format::dead_peer});  // SYNC(acquire). Not fit for reuse.
    log_ = nullptr;
  }
}

std::optional<AcquiredSlot> acquire_idle(Log& log, std::uint32_t slot) {
  // A pin taken after the retirement finds the segment gone, so none can appear before the CAS.
  const Pair word = log.front().slots[slot].word.load_halves();  // SYNC(pin)
  if (slot_state(word.low) != SlotState::idle || pinner_of(log, word)) return std::nullopt;
  return AcquiredSlot::take(log, slot, word);
}

AcquiredSlot acquire_fresh(Log& log, std::uint32_t bytes) {
  const auto preallocate_slots = [&log](std::size_t count) {
    log.preallocate(log.front().slots, count * sizeof(Slot));
    log.preallocate(log.front().delivery_tables, count * sizeof(format::SlotTables));
  };
  for (;;) {
    const std::span<Slot> table = slots(log);
    const auto index = find_empty(log, table, bytes);
    if (!index) {
      auto& limit = log.header().slot_limit;
      if (format::grow_table(limit, table.size(), format::max_slots, preallocate_slots)) continue;
      const Held held = sweep(log);
      if (find_empty(log, table, bytes) || forget_small_extent(log, table)) continue;
      if (take_back_from_saver(log)) continue;
      if (held.by != 0) fail_pinned(log, held);
      os::fail(
          Errc::limit_reached,
          log.title() + " has used all of its segment slots; copy its entries to a new stream");
    } else if (auto acquired = acquire_idle(log, *index)) {
      const std::uint32_t extent = extent_of(log, table[*index]).size;
      if (allocated_of(table[*index]) != 0 || (extent != 0 && extent < bytes)) continue;  // Raced.
      if (bytes >= format::least_worth_sealing) log.peer().keep_reserve();
      acquired->preallocate(bytes);
      if (extent != 0) sync_all(log);  // D3: the hole that was punched there.
      return std::move(*acquired);
    }
  }
}

AcquiredSlot acquire_segment(const Tail& tail, const Usage& usage, std::uint32_t planned,
                             std::uint32_t needed) {
  // The log's own history goes first, since its pages can be reused as they are.
  return tail.segment.log().peer().with_space([&] {
    for (;;) {
      try {
        return acquire_from_free_space(tail, usage, planned, needed);
      } catch (const Error& error) {
        if (error.code() != Errc::no_space || !retire_for_space(tail)) throw;
      }
    }
  });
}

void free_all_idle_slots(Log& log) { sweep(log); }

void free_idle_slots(Log& log, std::uint64_t live_bytes) {
  sweep(log, idle_budget(log, live_bytes, 0));
}

}  // namespace shmq::log
