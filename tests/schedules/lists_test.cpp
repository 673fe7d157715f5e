// Calls on two lists under the scheduler. Every call must be linearizable. A move between two lists
// takes its element and delivers it at two moments, between which the source can only be pushed to.
#include <unistd.h>

#include <deque>
#include <iostream>

#include "schedules/explore.hpp"
#include "support/list_model.hpp"

namespace shmq::test {
namespace {

using namespace calls;
using Calls = std::vector<ListCall>;
constexpr Side left = Side::left;
constexpr Side right = Side::right;

/// Not a call: the peer drops its handle of that list, which removes the file if it is empty.
ListCall leave(std::size_t list) { return {.kind = ListCall::length, .list = list, .count = 0}; }

// Without an answer, what a call may have done that never returned.
Chain steps_of(const ListCall& call, const std::optional<Answer>& answer) {
  if (answer && !*answer) return {};
  if (call.kind != ListCall::move || call.target == call.list) {
    return {does([call, answer](Model& model) {
      if (call.kind != ListCall::push && !model.leaving.at(call.list).empty()) return false;
      const Keys64 expected = apply_to(model.lists, call);
      return !answer || expected == *answer;
    })};
  }
  const Step take = does([call, answer](Model& model) {
    Keys64& leaving = model.leaving.at(call.list);
    if (!leaving.empty()) return false;
    leaving = pop_from(model.lists.at(call.list), call.side, 1);
    return answer ? leaving == *answer : !leaving.empty();
  });
  if (answer && (*answer)->empty()) return {take};
  return {take, does([call](Model& model) {
            push_on(model.lists.at(call.target), call.to,
                    std::exchange(model.leaving.at(call.list), {}));
            return true;
          })};
}

class ListPeer {
 public:
  ListPeer(History& history, const std::filesystem::path& path, unsigned number)
      : history_(history), number_(number) {
    const Store store = Store::open(path.native());
    for (const char* name : {"a", "b"}) lists_.push_back(store.list(name, {scenario_capacity}));
  }

  void play(const Calls& script) {
    for (const ListCall& call : script) {
      scheduler::offer_switch();
      scheduler::begin_call();
      if (call.count == 0) {
        lists_[call.list] = List(lists_[call.list]);
      } else {
        make(call);
      }
      scheduler::end_call();
    }
  }

 private:
  void make(ListCall call) {
    const std::string who = "peer " + std::to_string(number_) + ": ";
    if (call.block != Duration::zero()) call.block = 5s;  // So that a killed peer strands nobody.
    Call& record = history_.begin(who + call.text(Keys64{}), {steps_of(call, std::nullopt)});
    const Answer answer = make_call(lists_, call, usual_bytes);
    record.text = who + call.text(answer);
    history_.end(record, {steps_of(call, answer)});
    if (scheduler::trace().needed_tick && answer &&
        (call.kind == ListCall::push || !answer->empty())) {
      throw Violation("a lost wake-up");
    }
  }

  History& history_;
  unsigned number_;
  std::vector<List> lists_;
};

Run run_of_lists(const Calls& prepare, const std::vector<Calls>& scripts) {
  return [=](const std::filesystem::path& store, const Plan& plan, scheduler::Totals& totals) {
    History history;
    const scheduler::Hooks hooks{[] {},
                                 [&](const std::string& why) {
                                   std::cout << history.to_string() << why << std::endl;
                                   ::_exit(1);
                                 }};
    std::deque<ListPeer> peers;
    std::vector<std::function<void()>> processes;
    for (const Calls& script : scripts) {
      const auto number = static_cast<unsigned>(peers.size());
      scheduler::attach(number, [&] { peers.emplace_back(history, store, number); });
      processes.emplace_back([&script, &peer = peers.back()] { peer.play(script); });
    }
    ListPeer outsider(history, store, max_actors - 1);
    const Calls audit{range(0), range(1), pop(left, all, 0), pop(right, all, 1), length()};
    scheduler::run({[&] { outsider.play(prepare); }}, {}, hooks);
    totals = scheduler::run(processes, plan, hooks);
    scheduler::run({[&] { outsider.play(audit); }}, {}, hooks);
    if (const auto call = history.find_unexplained({})) {
      hooks.fail("no order of the calls explains " + *call);
    }
    ::_exit(0);
  };
}

void race(const Calls& prepare, const std::vector<Calls>& scripts, std::size_t racer = 0) {
  explore_race(run_of_lists(prepare, scripts), racer);
}

// Three elements fill a segment, so this reuses them all.
Calls list_lap(std::size_t list, Side side) {
  Calls script;
  for (std::uint64_t key = 100; key < 115; key += 3) {
    script.push_back(push(right, run_of(key, 3), list));
    script.push_back(pop(side, 3, list));
  }
  return script;
}

TEST(ListRaces, PopThatSawNoLeftPushNeverTakesALaterRightOne) {
  race({}, {{pop(left)}, {push(left, {1}), push(right, {2})}});
}

TEST(ListRaces, PopThatAPushOvertakesIsNotSeenAfterIt) {
  race({push(right, {1, 2})}, {{pop(left)}, {push(left, {3}), range(), push(left, {4}), length()}});
}

TEST(ListRaces, PopsInARowFromAQueueNoticeAllThatComesBetween) {
  race({push(right, {1, 2, 3}), push(right, {4, 5})},
       {{pop(left), pop(left), pop(left), pop(left), pop(left)},
        {push(left, {6}), length(), pop(right), pop(left, 2)}});
}

TEST(ListRaces, TheLastElementGoesToOneEnd) {
  race({push(left, {1})}, {{pop(left), pop(left)}, {pop(right), push(right, {2}), pop(right)}});
}

TEST(ListRaces, PushIfExistsNeverRevivesAList) {
  race({push(left, {1})}, {{as(ListCall::push_existing, push(left, {2}))}, {pop(right), length()}});
}

TEST(ListRaces, ElementAtTheBottomOfAStackOutlivesLaps) {
  race({push(right, {1})}, {{pop(left)}, list_lap(0, right)});
}

TEST(ListRaces, RangeIsOfOneMomentWhilePopsGoOn) {
  const Calls churn{pop(left), pop(right), push(left, {9}), pop(left), pop(right), pop(left)};
  race({push(right, {1, 2, 3}), push(left, {4, 5, 6})}, {{range()}, churn, {remove(2, all, left)}});
}

TEST(ListRaces, ScansAcrossGapsMissNothingWhileSegmentsRetire) {
  for (const Side side : {left, right}) {
    Calls scatter;
    for (std::uint64_t key = 10; key < 19; key += 3) {
      scatter.push_back(push(side, run_of(key, 3)));
      scatter.push_back(pop(side, 2));
    }
    scatter.push_back(push(side, {7}));
    race(scatter,
         {{range(), remove(7, 1, left)},
          {remove(13, 1, right), remove(10, 1, left), push(side, run_of(20, 3)), range()}});
  }
}

TEST(ListRaces, MoveSurvivesTheReuseOfItsTarget) {
  Calls reuse = list_lap(1, left);
  reuse.push_back(range(0));
  race({push(right, {1, 2})}, {{move(left, 1, left)}, reuse});
}

TEST(ListRaces, MoveSurvivesTheRemovalOfItsTarget) {
  race({push(right, {1, 2})}, {{move(left, 1, left)}, {pop(left, 1, 1), leave(1), range(0)}});
}

TEST(ListRaces, OpposedMovesBothFinish) {
  race({push(right, {1}), push(right, {2}, 1)},
       {{move(left, 1, right)}, {move(left, 0, right, 1), move(right, 1, left)}});
}

TEST(ListRaces, RotationHappensAtOneMoment) {
  race({push(right, {1, 2})}, {{move(right, 0, left)}, {push(right, {3}), push(left, {4})}});
}

TEST(ListRaces, RemovingAnEmptyListsFileLosesNoPush) {
  race({}, {{leave(0)}, {push(left, {1}), length()}});
}

TEST(ListRaces, OnePushOfTwoWakesTwoPoppers) {
  race({}, {{waiting(pop(left))}, {waiting(move(left, 1, left))}, {push(left, {1, 2})}}, 1);
}

TEST(ListRaces, PopThatDrainsASegmentWakesAPusher) {
  Calls fill;
  for (std::uint64_t key = 0; key < 12; key += 3) fill.push_back(push(right, run_of(key, 3)));
  race(fill, {{waiting(push(right, {20}))}, {pop(left, 2), pop(left)}}, 1);
}

TEST(ListRaces, PopOfWhatWasTheLastElementWakesAPusher) {
  Calls fill;
  for (std::uint64_t key = 10; key < 22; key += 3)
    fill.push_back(waiting(push(right, run_of(key, 3))));
  race({push(right, {1, 2})}, {{pop(left), pop(left)}, fill});
}

TEST(ListRaces, RandomCallsAreLinearizable) {
  explore_runs(400, [](Random& random) {
    const auto script = [&](unsigned size) {
      Calls calls;
      while (calls.size() < size) {
        const auto below = [&](unsigned bound) { return random.below(bound); };
        calls.push_back(below(20) == 0 ? leave(below(2)) : random_list_call(below, 6));
      }
      return calls;
    };
    const Calls prepare = script(random.below(8));
    std::vector<Calls> scripts(2 + random.below(3));
    for (Calls& calls : scripts) calls = script(2 + random.below(4));
    return run_of_lists(prepare, scripts);
  });
}

}  // namespace
}  // namespace shmq::test
