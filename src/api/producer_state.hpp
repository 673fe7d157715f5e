// What a Producer keeps between its adds.
#pragma once

#include "log/append.hpp"

namespace shmq::detail {

/// A hazard slot, the tail, and bytes reserved ahead.
class ProducerState : boost::noncopyable {
 public:
  explicit ProducerState(Log& stream) : pin_(stream), owner_(stream.peer().id()) { pin_.keep(); }
  /// Gives back the bytes that it has reserved ahead.
  ~ProducerState();

  /// The steps of append_in_tail() for the commonest case: one entry that fits the bytes reserved
  /// ahead, with an ID from the clock, and no other writer since the last. It prepares nothing, and
  /// if it returns false it has added nothing.
  [[gnu::always_inline]] bool try_append(const Message& message) noexcept {
    const Log& stream = pin_.log();
    if (!is_good_guess(tail_.end, tail_.spare.offset) || tail_.spare.count == 0) [[unlikely]]
      return false;
    const std::uint64_t now_ms = os::wall_ms();
    const std::uint64_t size = format::encoded_size(message);
    if (size == 0 || size + sizeof(format::RecordHeader) > tail_.spare.bytes) [[unlikely]]
      return false;
    if (!stream.was_checked_in(now_ms) || !pin_.is_kept() || !stream.peer().is_known_to_be(owner_))
        [[unlikely]]
      return false;

    const log::ReservedRange range{1, format::record_bytes(static_cast<std::uint32_t>(size)),
                                   tail_.spare.offset};
    pin_.resume();  // It still has the sequence of `tail_.segment`, if that is the tail.
    bool has_added = false;
    // SYNC(pin), SYNC(tail), SYNC(generation)
    if (stream.header().tail.load(seq_cst) == tail_.tail_word && !stream.is_deleted()) [[likely]] {
      log::write_records(tail_.segment, range, std::span<const Message, 1>(&message, 1), 0);
      has_added = commit_at_guess(tail_.segment, range, tail_.end, now_ms);
      if (has_added) [[likely]] {
        tail_.use_spare(range);
        tail_.prefetch_after(range);
      }
    }
    pin_.suspend_kept();
    return has_added;
  }
  [[nodiscard]] Id last_id() const noexcept { return {tail_.end.id.ms, tail_.end.id.seq}; }

  /// One call's use of the state.
  class Writer : boost::noncopyable {
   public:
    static constexpr log::Reserve reserves = log::Reserve::ahead;

    [[gnu::always_inline]] explicit Writer(ProducerState& state)
        : pin(state.resume()), tail(state.tail_), state_(state) {}
    [[gnu::always_inline]] ~Writer() { state_.pin_.suspend(); }

    log::Pin& pin;
    log::TailState& tail;

   private:
    ProducerState& state_;
  };

 private:
  [[gnu::always_inline]] log::Pin& resume() {
    if (!pin_.log().peer().is(owner_)) [[unlikely]]
      start_afresh();
    return pin_.resume();
  }
  void start_afresh();

  log::KeptPin pin_;
  log::TailState tail_;
  PeerId owner_;  // A forked child must use neither its parent's hazard slot nor its bytes.
};

}  // namespace shmq::detail
