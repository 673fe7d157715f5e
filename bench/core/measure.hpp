// Runs the entrants of a measure in interleaved rounds, and sums them up by state of the machine.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "core/trial.hpp"

namespace bench {

/// Ends the name of an entrant whose reader the harness paces.
inline constexpr std::string_view paced_suffix = "_paced";

struct Entrant {
  std::string name;
  std::string peer;
  std::function<Trial()> set_up;
  bool fresh_each_round = false;
};

struct Measure {
  std::string name;
  std::string title;
  std::string unit;
  std::size_t rounds = 1;
  Duration round_length{};
  /// Ratios are to the first.
  std::vector<Entrant> entrants{};
};

/// A virtual machine's two CPUs can be moved near to each other or far apart at any moment, which
/// changes every figure severalfold. `any` is for a machine that showed one state only, and for
/// rounds in one process.
enum class State : std::uint8_t { any, near, far };
const char* name_of(State state);

struct CurvePoint {
  double fraction = 0;
  double nanoseconds = 0;
};

struct Tail {
  std::size_t samples = 0;
  double p99 = 0;  ///< The median of the rounds' own. The rest is of all samples together.
  double p999 = 0;
  double max = 0;
  std::vector<CurvePoint> curve{};
};

/// An entrant's rounds in one state.
struct Summary {
  State state = State::any;
  std::size_t rounds = 0;
  double value = 0;  ///< The median of the rounds' values.
  std::optional<Tail> tail{};
};

enum class Status : std::uint8_t { measured, skipped, failed };
const char* name_of(Status status);

struct Outcome {
  std::string entrant;
  Status status = Status::measured;
  std::string reason{};
  std::vector<Round> rounds{};
  std::vector<Summary> summaries{};

  /// Null if too few rounds fell in that state.
  [[nodiscard]] const Summary* in(State state) const;
};

struct Result {
  std::string name;
  std::string title;
  std::string unit;
  std::vector<Outcome> outcomes{};

  /// The first entrant's value divided into that of `summary`, in the same state.
  [[nodiscard]] std::optional<double> ratio(const Summary& summary) const;
};

/// A state, and the floor's usual round trip in it.
struct Level {
  State state = State::any;
  double probe_nanoseconds = 0;
};

/// Calls `progress` with the number of rounds done. An entrant that fails leaves the others
/// running.
Result run(const Measure& measure, const std::function<void(std::size_t)>& progress);

/// Finds the machine's states in all the probes, and fills in every outcome's summaries. Rounds
/// whose two probes disagree count in none.
std::vector<Level> summarise(std::span<Result> results);

}  // namespace bench
