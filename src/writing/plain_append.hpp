// The commonest append, as one flat function: one small entry, with an ID from the clock, to a log
// in memory whose tail is the one that the writer used last. It takes the steps of tail.hpp, as
// append.hpp does, but it prepares nothing and leaves every other case to that file.
#pragma once

#include "writing/append.hpp"

namespace shmq::writing {

/// For a written range whose writer has no good guess of the end. On failure nothing is added.
bool commit_behind_others(TailState& tail, std::uint32_t offset, std::uint32_t bytes,
                          std::uint32_t count_before, std::uint64_t now_ms) noexcept;

/// Pins with a hazard slot that it takes for the call.
struct PinForCall {
  static constexpr Reserve reserves = Reserve::exactly;

  [[nodiscard, gnu::always_inline]] bool try_pin(Sequence sequence) const noexcept {
    if (!hazard.is_certainly_ours() || !hazard.try_take()) [[unlikely]]
      return false;
    hazard.anchor_at(sequence);
    return true;
  }
  [[gnu::always_inline]] void unpin() const noexcept { hazard.release(); }

  const Hazard& hazard;
};

/// Returns whether it has added the entry, whose ID is then `tail.end.id`.
template <class Pinner>
[[gnu::always_inline]] inline bool try_plain_append(const Log& log, TailState& tail, Pinner pinner,
                                                    const Message& message,
                                                    std::uint64_t now_ms) noexcept {
  const std::uint64_t size = format::encoded_size(message);
  if (size == 0 || size > limits::min_capacity / 2 || log.is_durable() ||
      !pinner.try_pin(tail.segment.ref().sequence)) [[unlikely]] {
    return false;
  }
  ReservedRange range{1, format::record_bytes(static_cast<std::uint32_t>(size))};
  const format::StreamHeader& header = log.header();
  bool has_added = false;
  // SYNC(pin), SYNC(tail), SYNC(generation)
  if (header.tail.load(seq_cst) == tail.tail_word &&
      header.generation.load(seq_cst) == log.generation() && tail.reserve<Pinner::reserves>(range))
      [[likely]] {
    write_message(tail.segment, range, range.offset, 0, message, static_cast<std::uint32_t>(size),
                  0);
    has_added = (is_good_guess(tail.end, range.offset) &&
                 commit_at_guess(tail.segment, range, tail.end, now_ms)) ||
                commit_behind_others(tail, range.offset, range.bytes, range.count_before, now_ms);
    if (has_added) [[likely]]
      prefetch_after(tail.segment, range.offset + range.bytes, range.bytes);
  }
  pinner.unpin();
  return has_added;
}

/// The same for a writer that has no state of its own. Returns the ID, or null.
[[gnu::always_inline]] inline const Id* try_plain_append(const Log& log, const Message& message,
                                                         std::uint64_t now_ms) noexcept {
  ThreadState& thread = thread_state(log);
  return try_plain_append(log, thread.tail, PinForCall{thread.hazard}, message, now_ms)
             ? &thread.tail.end.id
             : nullptr;
}

}  // namespace shmq::writing
