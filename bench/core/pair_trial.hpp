// Turns a transport and a pattern into a trial between two pinned processes.
#pragma once

#include <memory>
#include <optional>

#include "core/loops.hpp"
#include "core/team.hpp"

namespace bench {

template <Transport T>
class PairTrial : Immovable {
 public:
  explicit PairTrial(const Setup& setup) : setup_(setup), there_(setup) {
    if (setup.pattern == Pattern::round_trip) back_ = std::make_unique<T>(setup);
    team_ = std::make_unique<Team>(2, [this](std::size_t side, const Team::Serve& serve) {
      if (back_) return round_trip(side, serve);
      side == 0 ? send(serve) : receive(serve);
    });
    set_active(false);
  }

  Round play(Duration length) {
    set_active(true);
    Round round = team_->play(length);
    set_active(false);
    return round;
  }

 private:
  static constexpr bool fills_in_place =
      requires(typename T::Sender sender, void (*filler)(std::span<Word>)) {
    sender.send_in_place(filler);
  };

  void set_active([[maybe_unused]] bool active) {
    if constexpr (requires { there_.set_active(active); }) there_.set_active(active);
  }

  [[nodiscard]] Schedule schedule(const Turn& turn) const {
    const auto count = static_cast<std::size_t>(turn.length / setup_.period);
    return {turn.start + 200us, setup_.period, std::min(count, turn.samples.size())};
  }

  void round_trip(std::size_t side, const Team::Serve& serve) {
    Duplex<T> duplex(there_, *back_, setup_, side);
    serve([&](const Turn& turn) {
      if (side != 0) return duplex.echo();
      turn.sample_count = setup_.wait == Wait::poll
                              ? duplex.lead(turn.length, turn.samples)
                              : duplex.lead_after_rests(turn.length, turn.samples);
    });
  }

  void send(const Team::Serve& serve) {
    Outlet<T> out(there_, setup_);
    lap(out, setup_);
    // Half the slots stay within the first lap, whatever a system adds to each payload.
    const std::uint64_t limit = setup_.ring == Ring::lapped ? UINT64_MAX : setup_.slots() / 2;
    serve([&](const Turn& turn) {
      if (setup_.pattern == Pattern::stream) return flood(out, setup_, turn.deadline(), limit);
      if (setup_.pattern == Pattern::paced) return send_paced(out, schedule(turn));
      if constexpr (fills_in_place) {
        turn.sample_count = send_frames(out, *arrival_, turn.deadline(), overhead_, turn.samples);
      } else {
        throw std::logic_error("this transport cannot fill a payload in place");
      }
    });
  }

  void receive(const Team::Serve& serve) {
    Inlet<T> in(there_, setup_);
    lap(in, setup_);
    serve([&](const Turn& turn) {
      if (setup_.pattern == Pattern::stream) {
        const std::uint64_t count = in.drain();
        turn.value = million_per_second(count, Clock::now() - turn.start);
      } else if (setup_.pattern == Pattern::paced) {
        turn.sample_count = receive_paced(in, schedule(turn), overhead_, turn.samples);
      } else {
        receive_frames(in, *arrival_);
      }
    });
  }

  Setup setup_;
  Duration overhead_ = clock_cost();
  std::shared_ptr<Arrival> arrival_ = share<Arrival>();
  T there_;
  std::unique_ptr<T> back_;
  std::unique_ptr<Team> team_;
};

template <Transport T>
Trial pair_trial(const Setup& setup) {
  return std::bind_front(&PairTrial<T>::play, std::make_shared<PairTrial<T>>(setup));
}

}  // namespace bench
