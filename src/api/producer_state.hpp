// What a Producer keeps between its adds.
#pragma once

#include "writing/plain_append.hpp"

namespace shmq::detail {

/// A hazard slot, the tail, and bytes reserved ahead.
class ProducerState : boost::noncopyable {
 public:
  explicit ProducerState(Log& stream) : pin_(stream), owner_(stream.peer().id()) { pin_.keep(); }
  /// Gives back the bytes that it has reserved ahead.
  ~ProducerState();

  /// See writing/plain_append.hpp. Returns the ID, or null.
  [[gnu::always_inline]] const Id* try_plain_append(const Message& message,
                                                    std::uint64_t now_ms) noexcept {
    return writing::try_plain_append(pin_.log(), tail_, Pinner{pin_}, message, now_ms)
               ? &tail_.end.id
               : nullptr;
  }

  os::WallClock clock;

  /// One call's use of the state.
  class Writer : boost::noncopyable {
   public:
    static constexpr writing::Reserve reserves = writing::Reserve::ahead;

    [[gnu::always_inline]] explicit Writer(ProducerState& state)
        : pin(state.resume()), tail(state.tail_), state_(state) {}
    [[gnu::always_inline]] ~Writer() { state_.pin_.suspend(); }

    log::Pin& pin;
    writing::TailState& tail;

   private:
    ProducerState& state_;
  };

 private:
  struct Pinner {
    static constexpr writing::Reserve reserves = writing::Reserve::ahead;

    // The pin still has the sequence of `tail_.segment`, if that is the tail.
    [[nodiscard, gnu::always_inline]] bool try_pin(format::Sequence /*tail*/) const noexcept {
      return pin.try_resume();
    }
    [[gnu::always_inline]] void unpin() const noexcept { pin.suspend_kept(); }

    const log::KeptPin& pin;
  };

  [[gnu::always_inline]] log::Pin& resume() {
    if (!pin_.log().peer().is(owner_)) [[unlikely]]
      start_afresh();
    return pin_.resume();
  }
  void start_afresh();

  log::KeptPin pin_;
  writing::TailState tail_;
  PeerId owner_;  // A forked child must use neither its parent's hazard slot nor its bytes.
};

}  // namespace shmq::detail
