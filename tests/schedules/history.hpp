// What the calls of one run returned, and the search for an order that explains it.
//
// A call is described as steps on the Model. The history is explained if each step can be given one
// moment between its call's start and end such that, done in that order, all of them hold. A call
// that is one step is thus linearizable in the usual sense.
#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <functional>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "schedules/model.hpp"

namespace shmq::test {

struct Step {
  /// Changes the model, and says whether the call's result allows that. Given each of `choices`.
  std::function<bool(Model&, unsigned choice)> apply;
  unsigned choices = 1;
  /// The step is best taken as early as it holds, so the search need not branch on it.
  bool eager = false;
};

/// A step that only looks, or on success writes to its own actor's private state.
template <class Test>
Step sees(Test test) {
  return {[test](Model& model, unsigned /*choice*/) { return test(model); }, 1, true};
}

template <class Change>
Step does(Change change) {
  return {[change](Model& model, unsigned /*choice*/) { return change(model); }};
}

/// Steps that happen in this order.
using Chain = std::vector<Step>;

struct Call {
  static constexpr std::uint64_t never = UINT64_MAX;

  std::string text;
  std::uint64_t start = 0;
  std::uint64_t end = never;  ///< A call that never ended may have got to any of its steps.
  std::vector<Chain> chains;  ///< They interleave in any way.
};

class History {
 public:
  /// The reference stays good.
  Call& begin(std::string text, std::vector<Chain> if_killed = {}) {
    return calls_.emplace_back(Call{std::move(text), ++clock_, Call::never, std::move(if_killed)});
  }
  void end(Call& call, std::vector<Chain> chains) {
    call.end = ++clock_;
    call.chains = std::move(chains);
  }

  [[nodiscard]] auto calls_under_way() const {
    return std::ranges::count(calls_, Call::never, &Call::end);
  }

  /// Empty if the history is explained; else the call that the best attempt could not get past.
  [[nodiscard]] std::optional<std::string> find_unexplained(const Model& initial) const;

  /// A line for each call.
  [[nodiscard]] std::string to_string() const;

 private:
  std::deque<Call> calls_;
  std::uint64_t clock_ = 0;
};

}  // namespace shmq::test
