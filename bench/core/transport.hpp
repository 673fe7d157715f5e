// The one shape that every system under test takes, and the checked ends that patterns drive.
#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

#include "core/payload.hpp"
#include "core/system.hpp"

namespace bench {

enum class Pattern : std::uint8_t {
  round_trip,  ///< One message there and one back.
  stream,      ///< One way, as fast as it goes.
  paced,       ///< One way at a fixed rate, timed from the intended send time.
  frame,       ///< Filled in place, and timed from the commit to the read.
};

enum class Wait : std::uint8_t { poll, sleep };

/// The state of the ring when timing starts.
enum class Ring : std::uint8_t { untouched, prefaulted, lapped };

/// The most messages that a receiver takes in one call, where it can choose.
inline constexpr std::size_t read_count = 64;

struct Setup {
  Pattern pattern = Pattern::round_trip;
  Wait wait = Wait::poll;
  std::size_t payload_bytes = small_bytes;
  std::size_t batch = 1;  ///< Messages in one send.
  Duration period{};      ///< Between paced messages.
  std::size_t ring_bytes = 0;
  Ring ring = Ring::lapped;
  Duration lap_limit{};  ///< The longest that lapping the ring may take.

  bool paces_reader = false;  ///< See ReaderPace.

  [[nodiscard]] std::size_t words() const { return payload_bytes / sizeof(Word); }
  [[nodiscard]] std::size_t slots() const { return ring_bytes / payload_bytes; }
};

/// Gives a peer's polling reader the pacing that shmq's has. Each look at an empty channel takes a
/// cache line from under the writer, so a reader that has just caught up with several messages
/// stays away for a moment.
class ReaderPace {
 public:
  explicit ReaderPace(const Setup& setup) : is_on_(setup.paces_reader) {}

  void found(std::size_t messages) { run_ += messages; }

  /// Call it before looking again, once the channel has been found empty.
  void rest() {
    if (std::exchange(run_, 0) < 2 || !is_on_) return relax();
    for (const Time end = Clock::now() + 4us; Clock::now() < end;) relax();
  }

  /// For readers that take one message with each look.
  template <class Look>
  void take_one(const Look& look) {
    while (!look()) rest();
    found(1);
  }

  /// For readers that take up to `most` messages with each look, and so know when they have caught
  /// up.
  template <class Look>
  void take_some(std::size_t most, const Look& look) {
    if (is_on_ && has_caught_up_ && run_ > 1) rest();
    if (has_caught_up_) run_ = 0;
    std::size_t count = 0;
    while ((count = look()) == 0) rest();
    found(count);
    has_caught_up_ = count < most;
  }

 private:
  bool is_on_;
  bool has_caught_up_ = false;
  std::size_t run_ = 0;
};

/// A lossless one-way channel. It is made before the fork, and each end in the process that uses
/// it. `send` takes `Setup::batch` payloads, end to end, and waits for room. `receive` waits for at
/// least one payload and shows each to the visitor, in place if the system allows. A sender's
/// constructor may wait for the receiver, but not the reverse. `has_ring` says whether there is
/// memory to warm by lapping it.
///
/// Optional: `Sender::send_in_place(filler)`, and `set_active(bool)` to pause a daemon.
template <class T>
concept Transport = std::constructible_from<T, const Setup&> &&
    std::constructible_from<typename T::Sender, T&, const Setup&> &&
    std::constructible_from<typename T::Receiver, T&, const Setup&> &&
    requires(typename T::Sender sender, typename T::Receiver receiver, void (*visitor)(Words)) {
  sender.send(Words{});
  receiver.receive(visitor);
  { T::has_ring } -> std::convertible_to<bool>;
};

/// A message's number, and in the lowest bit whether it ends the round.
constexpr Word tag_of(Word number, bool last) { return number * 2 + (last ? 1 : 0); }

/// Numbers and sends payloads. Preparing is a step of its own, to be done outside the timed path.
template <Transport T>
class Outlet {
 public:
  Outlet(T& channel, const Setup& setup)
      : sender_(channel, setup), words_(setup.words()), buffer_(words_ * setup.batch) {}

  void prepare(bool last) {
    for (std::span<Word> rest = buffer_; !rest.empty(); rest = rest.subspan(words_)) {
      fill(rest.first(words_), tag_of(number_++, last && rest.size() == words_));
    }
  }

  void send() { sender_.send(buffer_); }

  template <class BeforeCommit>
  void send_in_place(bool last, const BeforeCommit& before_commit) {
    sender_.send_in_place([&](std::span<Word> payload) {
      fill(payload, tag_of(number_++, last));
      before_commit();
    });
  }

 private:
  typename T::Sender sender_;
  std::size_t words_;
  std::vector<Word> buffer_;
  Word number_ = 0;
};

/// Receives payloads, and checks their order and every word.
template <Transport T>
class Inlet {
 public:
  Inlet(T& channel, const Setup& setup) : receiver_(channel, setup), words_(setup.words()) {}

  /// Calls `on_arrival` before it checks each payload. Returns whether the round has ended.
  template <class OnArrival>
  bool receive(const OnArrival& on_arrival) {
    bool last = false;
    receiver_.receive([&](Words payload) {
      on_arrival();
      last = !payload.empty() && (payload.front() & 1) != 0;
      check(payload, words_, tag_of(number_++, last));
    });
    return last;
  }

  bool receive() {
    return receive([] {});
  }

  /// Receives to the end of the round, and returns how many messages that was.
  std::uint64_t drain() {
    const Word first = number_;
    while (!receive()) {
    }
    return number_ - first;
  }

 private:
  typename T::Receiver receiver_;
  std::size_t words_;
  Word number_ = 0;
};

}  // namespace bench
