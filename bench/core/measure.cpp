#include "core/measure.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <random>

namespace bench {
namespace {

/// The probes of one state lie within this factor of its level.
constexpr double state_spread = 1.4;
/// A slower probe, in nanoseconds, shows that another program had the CPU, and not a state.
constexpr double slowest_probe = 20'000;

void play(const Entrant& entrant, Duration length, Trial& trial, Outcome& outcome) {
  if (outcome.status != Status::measured) return;
  try {
    if (!trial) {
      trial = entrant.set_up();
      if (!entrant.fresh_each_round) trial(length);  // To warm up.
    }
    outcome.rounds.push_back(trial(length));
  } catch (const Interrupted&) {
    throw;
  } catch (const std::exception& error) {
    const bool unavailable = dynamic_cast<const Unavailable*>(&error) != nullptr;
    outcome = {entrant.name, unavailable ? Status::skipped : Status::failed, error.what()};
  }
  if (entrant.fresh_each_round || outcome.status != Status::measured) trial = nullptr;
}

bool within(double probe, double level, double factor) {
  return probe <= level * factor && probe >= level / factor;
}

/// The median of the fullest narrow band of the sorted `probes`, and how many it holds.
std::pair<double, std::size_t> densest(const std::vector<double>& probes) {
  std::span<const double> best;
  for (auto low = probes.begin(); low != probes.end(); ++low) {
    const std::span<const double> band(low,
                                       std::upper_bound(low, probes.end(), *low * state_spread));
    if (band.size() > best.size()) best = band;
  }
  return {best.empty() ? 0 : quantile(best, 0.5), best.size()};
}

std::vector<Level> find_levels(std::vector<double> probes) {
  std::erase_if(probes, [](double ns) { return ns > slowest_probe; });
  if (probes.empty()) return {};
  std::ranges::sort(probes);
  const std::size_t total = probes.size();
  const double usual = densest(probes).first;
  std::erase_if(probes, [&](double ns) { return within(ns, usual, state_spread * state_spread); });
  const auto [other, count] = densest(probes);
  if (count < std::max<std::size_t>(total / 50, 2)) return {{State::any, usual}};
  return {{State::near, std::min(usual, other)}, {State::far, std::max(usual, other)}};
}

std::optional<State> state_of(const Round& round, std::span<const Level> levels) {
  if (!round.probes) return State::any;
  for (const Level& level : levels) {
    if (within(round.probes->before, level.probe_nanoseconds, state_spread) &&
        within(round.probes->after, level.probe_nanoseconds, state_spread)) {
      return level.state;
    }
  }
  return std::nullopt;
}

Tail tail_of(std::vector<float> samples, double p99) {
  std::ranges::sort(samples);
  Tail tail{samples.size(), p99, quantile(samples, 0.999), samples.back()};
  // Eight points for each further nine, as far as the samples reach.
  const auto points = static_cast<int>(8 * std::log10(static_cast<double>(samples.size())));
  for (int point = 0; point <= points; ++point) {
    const double fraction = 1 - std::pow(10, -point / 8.0);
    tail.curve.push_back({fraction, quantile(samples, fraction)});
  }
  return tail;
}

void summarise(Outcome& outcome, State state, std::span<const Level> levels) {
  std::vector<double> values;
  std::vector<double> p99s;
  std::vector<float> samples;
  for (const Round& round : outcome.rounds) {
    if (state_of(round, levels) != state) continue;
    values.push_back(round.value);
    if (!round.samples.empty()) p99s.push_back(quantile(round.samples, 0.99));
    samples.insert(samples.end(), round.samples.begin(), round.samples.end());
  }
  if (values.size() < std::max<std::size_t>(outcome.rounds.size() / 8, 1)) return;
  Summary& summary = outcome.summaries.emplace_back(Summary{state, values.size(), median(values)});
  if (!samples.empty()) summary.tail = tail_of(std::move(samples), median(p99s));
}

}  // namespace

const char* name_of(State state) {
  return std::array{"any", "near", "far"}.at(static_cast<std::size_t>(state));
}

const char* name_of(Status status) {
  return std::array{"measured", "skipped", "failed"}.at(static_cast<std::size_t>(status));
}

const Summary* Outcome::in(State state) const {
  const auto found = std::find_if(summaries.begin(), summaries.end(),
                                  [state](const Summary& one) { return one.state == state; });
  return found == summaries.end() ? nullptr : &*found;
}

std::optional<double> Result::ratio(const Summary& summary) const {
  const Summary* first = outcomes.front().in(summary.state);
  if (first == nullptr || first->value <= 0) return std::nullopt;
  return summary.value / first->value;
}

Result run(const Measure& measure, const std::function<void(std::size_t)>& progress) {
  Result result{measure.name, measure.title, measure.unit};
  for (const Entrant& entrant : measure.entrants) result.outcomes.push_back({entrant.name});

  std::vector<Trial> trials(measure.entrants.size());
  std::vector<std::size_t> order(trials.size());
  std::iota(order.begin(), order.end(), 0);
  std::minstd_rand random;
  for (std::size_t round = 0; round < measure.rounds; ++round) {
    progress(round);
    for (const std::size_t index : order) {
      throw_if_interrupted();
      play(measure.entrants[index], measure.round_length, trials[index], result.outcomes[index]);
    }
    std::shuffle(order.begin(), order.end(), random);  // Nobody always follows the same rival.
  }
  progress(measure.rounds);
  return result;
}

std::vector<Level> summarise(std::span<Result> results) {
  std::vector<Outcome*> outcomes;
  for (Result& result : results) {
    for (Outcome& outcome : result.outcomes) outcomes.push_back(&outcome);
  }
  std::vector<double> probes;
  for (const Outcome* outcome : outcomes) {
    for (const Round& round : outcome->rounds) {
      if (round.probes) probes.insert(probes.end(), {round.probes->before, round.probes->after});
    }
  }
  std::vector<Level> levels = find_levels(std::move(probes));
  for (Outcome* outcome : outcomes) {
    for (const State state : {State::any, State::near, State::far}) {
      summarise(*outcome, state, levels);
    }
  }
  return levels;
}

}  // namespace bench
