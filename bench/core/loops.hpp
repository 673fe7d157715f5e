// The timed loops, the same for every transport. Each is bounded by time.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <span>

#include "core/transport.hpp"

namespace bench {

/// Returns the time then.
inline Time spin_until(Time due) {
  Time now = Clock::now();
  while (now < due) now = Clock::now();
  return now;
}

/// Sends until `deadline` or until `limit` messages have gone, with few looks at the clock.
template <Transport T>
void flood(Outlet<T>& out, const Setup& setup, Time deadline, std::uint64_t limit) {
  const std::size_t burst = std::max<std::size_t>(64 * kib / setup.payload_bytes / setup.batch, 1);
  for (std::uint64_t sent = 0; sent < limit && Clock::now() < deadline;) {
    for (std::size_t count = 0; count < burst; ++count) {
      out.prepare(false);
      out.send();
    }
    sent += burst * setup.batch;
  }
  out.prepare(true);
  out.send();
}

/// The two halves of bringing a ring to its steady state.
template <Transport T>
void lap(Outlet<T>& out, const Setup& setup) {
  if (T::has_ring && setup.ring == Ring::lapped) {
    flood(out, setup, Clock::now() + setup.lap_limit, setup.slots());
  }
}

template <Transport T>
void lap(Inlet<T>& in, const Setup& setup) {
  if (T::has_ring && setup.ring == Ring::lapped) in.drain();
}

/// One of the two sides of a round trip. Side 0 leads and side 1 echoes.
template <Transport T>
class Duplex {
 public:
  Duplex(T& there, T& back, const Setup& setup, std::size_t side)
      : in_(side == 0 ? back : there, setup), out_(side == 0 ? there : back, setup) {
    if (side == 0) lap(out_, setup);
    lap(in_, setup);
    if (side != 0) lap(out_, setup);
  }

  /// Times round trips into `samples`, and returns how many. A sample runs from one send to the
  /// next. Reading the clock and preparing the next payload happen while the message is in flight,
  /// so they add nothing to it.
  std::size_t lead(Duration length, std::span<float> samples) {
    out_.prepare(false);
    out_.send();
    in_.receive();  // The other side is now running.
    out_.prepare(false);
    out_.send();
    Time before = Clock::now();
    const Time deadline = before + length;
    std::size_t count = 0;
    for (bool last = false; !last;) {
      last = before >= deadline || count + 1 == samples.size();
      out_.prepare(last);
      in_.receive();
      out_.send();
      const Time now = Clock::now();
      samples[count++] = nanoseconds(now - before);
      before = now;
    }
    in_.receive();
    return count;
  }

  /// For sides that sleep. Back to back, an answer can come before its receiver has lain down, and
  /// from then on neither sleeps at all. So each trip waits until the other side is surely asleep.
  std::size_t lead_after_rests(Duration length, std::span<float> samples) {
    const Time deadline = Clock::now() + length;
    std::size_t count = 0;
    for (bool last = false; !last;) {
      const Time rested = Clock::now() + 20us;
      last = rested >= deadline || count + 1 == samples.size();
      out_.prepare(last);
      const Time sent = spin_until(rested);
      out_.send();
      in_.receive();
      samples[count++] = nanoseconds(Clock::now() - sent);
    }
    return count;
  }

  void echo() {
    for (bool last = false; !last;) {
      out_.prepare(false);
      last = in_.receive();
      out_.send();
    }
  }

 private:
  Inlet<T> in_;
  Outlet<T> out_;
};

/// When each message of a paced round should be sent.
struct Schedule {
  Time first;
  Duration period;
  std::size_t count;

  [[nodiscard]] Time due(std::size_t index) const {
    return first + period * static_cast<Duration::rep>(index);
  }
};

/// A sender that is late still sends every message, unless it falls a whole second behind.
template <Transport T>
void send_paced(Outlet<T>& out, const Schedule& schedule) {
  Time now;
  bool last = false;
  for (std::size_t index = 0; !last; ++index) {
    const Time due = schedule.due(index);
    last = index + 1 >= schedule.count || now > due + 1s;
    out.prepare(last);
    now = spin_until(due);
    out.send();
  }
}

template <Transport T>
std::size_t receive_paced(Inlet<T>& in, const Schedule& schedule, Duration overhead,
                          std::span<float> samples) {
  std::size_t count = 0;
  const auto record = [&] {
    samples[count] = nanoseconds(Clock::now() - overhead - schedule.due(count));
    ++count;
  };
  while (!in.receive(record)) {
  }
  return count;
}

/// When the reader first saw the current frame. It is stored once the frame has been checked.
struct alignas(line_pair) Arrival {
  std::atomic<Time> time{};
};

template <Transport T>
std::size_t send_frames(Outlet<T>& out, Arrival& arrival, Time deadline, Duration overhead,
                        std::span<float> samples) {
  std::size_t count = 0;
  for (bool last = false; !last;) {
    last = Clock::now() >= deadline || count + 1 == samples.size();
    Time committed;
    out.send_in_place(last, [&] {
      // An exchange also waits for the filling stores, which are no part of the latency.
      arrival.time.exchange(Time{});
      committed = Clock::now();
    });
    while (arrival.time.load() == Time{}) {
    }
    samples[count++] = nanoseconds(arrival.time.load() - overhead - committed);
  }
  return count;
}

template <Transport T>
void receive_frames(Inlet<T>& in, Arrival& arrival) {
  for (bool last = false; !last;) {
    Time seen;
    last = in.receive([&] { seen = Clock::now(); });
    arrival.time.store(seen);
  }
}

}  // namespace bench
