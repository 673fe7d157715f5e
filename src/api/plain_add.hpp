// The add of writing/plain_append.hpp, for the C++ and the C interface to inline.
#pragma once

#include <shmq/stream.hpp>

#include "api/producer_state.hpp"
#include "api/state.hpp"

namespace shmq::detail {

/// For an add with no chosen ID, token or trim. `attempt` returns false if a full add must do it.
struct PlainAdd {
  [[gnu::always_inline]] static bool attempt(const Stream& to, const Message& message, Id& id) {
    const StreamState& stream = *to.state_;
    const std::uint64_t now_ms = os::wall_ms();
    stream.check_usable(now_ms);
    return finish(stream, writing::try_plain_append(*stream.log, message, now_ms), id);
  }

  [[gnu::always_inline]] static bool attempt(Producer& by, const Message& message, Id& id) {
    const StreamState& stream = *by.stream_.state_;
    ProducerState& producer = *by.state_;
    const std::uint64_t now_ms = producer.clock.ms();
    stream.check_usable(now_ms);
    return finish(stream, producer.try_plain_append(message, now_ms), id);
  }

 private:
  // The key event is an add too, which may reuse the state that `added` points into.
  [[gnu::always_inline]] static bool finish(const StreamState& stream, const Id* added,
                                            Id& id) noexcept {
    if (added == nullptr) [[unlikely]]
      return false;
    id.ms = added->ms;
    id.seq = added->seq;
    stream.emit("xadd");
    return true;
  }
};

}  // namespace shmq::detail
