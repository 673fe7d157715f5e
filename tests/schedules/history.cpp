#include "schedules/history.hpp"

#include <algorithm>
#include <numeric>
#include <unordered_set>

namespace shmq::test {
namespace {

std::string describe(const Call& call) {
  return std::to_string(call.start) + ".." +
         (call.end == Call::never ? "" : std::to_string(call.end)) + "\t" + call.text;
}

// Wing and Gong's depth-first search, with Lowe's memory of the states that led nowhere.
class Search {
 public:
  explicit Search(const std::deque<Call>& calls) {
    for (const Call& call : calls) {
      for (const Chain& chain : call.chains) tracks_.push_back({&call, &chain});
    }
    std::ranges::stable_sort(tracks_, {}, [](const Track& track) { return track.call->end; });
  }

  bool explains(const Model& initial) { return visit({initial, Progress(tracks_.size()), 0}); }

  [[nodiscard]] const Call& obstacle() const { return *tracks_[furthest_].call; }

 private:
  struct Track {
    const Call* call;
    const Chain* chain;
  };
  using Progress = std::vector<std::uint16_t>;
  struct State {
    Model model;
    Progress progress;
    std::size_t due;  // The unfinished track that ended first. Only calls begun by then may step.
  };

  [[nodiscard]] const Step* next_step(const State& state, std::size_t index) const {
    const auto [call, chain] = tracks_[index];
    if (call->start > tracks_[state.due].call->end) return nullptr;
    return state.progress[index] < chain->size() ? &(*chain)[state.progress[index]] : nullptr;
  }

  // True if that finishes every call that ended.
  bool take_eager_steps(State& state) const {
    for (bool moved = true; moved;) {
      while (state.due < tracks_.size() &&
             state.progress[state.due] == tracks_[state.due].chain->size()) {
        ++state.due;
      }
      if (state.due == tracks_.size() || tracks_[state.due].call->end == Call::never) return true;
      moved = false;
      for (std::size_t index = state.due; index < tracks_.size(); ++index) {
        const Step* const step = next_step(state, index);
        if (step != nullptr && step->eager && step->apply(state.model, 0)) {
          ++state.progress[index];
          moved = true;
        }
      }
    }
    return false;
  }

  bool visit(State state) {
    if (take_eager_steps(state)) return true;
    furthest_ = std::max(furthest_, state.due);
    const std::uint64_t hash = std::accumulate(
        state.progress.begin(), state.progress.end(), state.model.hash(),
        [](std::uint64_t sum, std::uint16_t done) { return sum * 0x100000001b3 + done; });
    if (!seen_.insert(hash).second) return false;

    for (std::size_t index = state.due; index < tracks_.size(); ++index) {
      const Step* const step = next_step(state, index);
      if (step == nullptr || step->eager) continue;
      for (unsigned choice = 0; choice < step->choices; ++choice) {
        State after = state;
        ++after.progress[index];
        if (step->apply(after.model, choice) && visit(std::move(after))) return true;
      }
    }
    return false;
  }

  std::vector<Track> tracks_;
  std::unordered_set<std::uint64_t> seen_;
  std::size_t furthest_ = 0;
};

}  // namespace

std::optional<std::string> History::find_unexplained(const Model& initial) const {
  Search search(calls_);
  if (search.explains(initial)) return std::nullopt;
  return describe(search.obstacle());
}

std::string History::to_string() const {
  std::string text;
  for (const Call& call : calls_) text += describe(call) + '\n';
  return text;
}

}  // namespace shmq::test
