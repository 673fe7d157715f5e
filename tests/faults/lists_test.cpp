// Kills and pauses a process at every instruction of a call on a list, as scenario.hpp does for
// streams. The survivors work on meanwhile, and note each answer. In the end there must be one
// place in their history at which the victim's call explains them all; if it was killed, at most
// one.
#include "faults/audit.hpp"
#include "faults/scenario.hpp"
#include "support/files.hpp"
#include "support/list_model.hpp"

namespace shmq::test {
namespace {

using namespace calls;
constexpr Side left = Side::left;
constexpr Side right = Side::right;
constexpr std::array names{"source", "target"};

std::vector<List> open_lists(const Store& store) {
  std::vector<List> lists;
  lists.reserve(names.size());
  for (const char* name : names) lists.push_back(store.list(name, {limits::min_capacity}));
  return lists;
}

struct ListScenario {
  std::vector<ListCall> set_up{};
  std::optional<ListCall> prepare{};  ///< In the victim, untraced.
  /// Killed as soon as it has opened the source's state.
  std::optional<ListCall> casualty{};
  ListCall operation{};
  std::optional<ListCall> wake{};  ///< When the operation is about to sleep.
  bool then_leaves = false;        ///< The victim's dropping of its handles is traced too.
};

class Survivors {
 public:
  explicit Survivors(const std::filesystem::path& path)
      : store_(Store::open(path.native())), lists_(open_lists(store_)) {}

  Answer make(const ListCall& call) {
    ++heartbeat;
    return history_.emplace_back(call, make_call(lists_, call, usual_bytes)).second;
  }
  void victim_begins() { victim_start_ = history_.size(); }

  void interfere() {
    make(push(left, {next_key_++}));
    make(push(right, {next_key_++}));
    make(pop(left));
    make(push(left, {next_key_++}, 1));
    make(range());
  }

  /// The target first, and as far as its file's removal, so that a move's outcome is put at risk.
  void lap_both() {
    for (const std::size_t list : {1U, 0U}) {
      for (const Side side : {left, right}) lap(list, side);
      lists_[list] = List(lists_[list]);
    }
    make(push(right, {next_key_++, next_key_++}));
  }

  /// `answer` is null if the victim was killed.
  void conclude(const ListScenario& scenario, const Answer* answer) {
    make(range(0));
    make(range(1));
    // The last place stands for "never". A casualty's removal has committed; its move has not.
    const ListCall& call = scenario.operation;
    const bool moves = scenario.casualty && scenario.casualty->kind == ListCall::move;
    const std::size_t last = history_.size() - (answer == nullptr ? 0 : 1);
    bool explained = false;
    for (std::size_t dead = victim_start_; dead <= (moves ? history_.size() : victim_start_);
         ++dead) {
      for (std::size_t place = victim_start_; !explained && place <= last; ++place) {
        explained = replay(scenario, dead, answer, place);
      }
    }
    if (!explained) {
      std::string text = call.text(answer != nullptr ? *answer : Keys64{});
      for (const auto& [other, result] : history_) text += "\n  " + other.text(result);
      require(false, "nothing explains ", text);
    }
    require_no_leaks();
  }

 private:
  // Twice what the list holds at most, so that every segment is used again.
  void lap(std::size_t list, Side side) {
    make(pop(side, all, list));
    for (int round = 0; round < 4; ++round) {
      require(make(push(right, run_of(next_key_, segment), list)).has_value(),
              "a drained list is full");
      next_key_ += segment;
      make(pop(side, all, list));
    }
  }

  [[nodiscard]] bool replay(const ListScenario& scenario, std::size_t casualty_place,
                            const Answer* answer, std::size_t place) const {
    const ListCall& call = scenario.operation;
    ListModel model;
    for (std::size_t step = 0; step < history_.size(); ++step) {
      if (step == victim_start_ && scenario.prepare) apply_to(model, *scenario.prepare);
      if (step == casualty_place && scenario.casualty) apply_to(model, *scenario.casualty);
      if (step == place && answer == nullptr) apply_to(model, call);
      if (step == place && answer != nullptr && !explains(model, call, *answer)) return false;
      if (!explains(model, history_[step].first, history_[step].second)) return false;
    }
    return true;
  }

  void require_no_leaks() {
    for (const std::size_t list : {0U, 1U}) {
      lap(list, left);
      struct stat status {};
      ::stat((store_.path() / (std::string(names.at(list)) + ".stream")).c_str(), &status);
      require(status.st_blocks * 512 <= 96 * 1024, "a list takes ", status.st_blocks * 512,
              " bytes");
    }
    lists_.clear();
    static_cast<void>(store_.stream_names());  // A listing finishes a dead peer's unlinking.
    require(files_in(store_.path()) == std::vector<std::string>{"store"}, "a file is left");
  }

  Store store_;
  std::vector<List> lists_;
  std::vector<std::pair<ListCall, Answer>> history_;
  std::size_t victim_start_ = 0;
  std::uint64_t next_key_ = 1000;
};

bool source_is_open(const std::filesystem::path& store) {
  const auto state =
      read_word<std::uint8_t>(store / "source.stream", offsetof(format::StreamHeader, list));
  return format::ListPhaseBits::get(state) > static_cast<std::uint8_t>(format::ListPhase::closed);
}

// The victim's answer, for the parent.
struct Report {
  bool full;
  std::size_t size;
  std::array<std::uint64_t, 64> keys;
};

class ListTrials {
 public:
  explicit ListTrials(const ListScenario& scenario) : scenario_(scenario) {}

  Trace record() {
    Trace trace;
    const auto step_through = [&](Survivors&, Tracee& victim) { trace = victim.record(); };
    return stage("recording", step_through) ? trace : Trace{};
  }

  bool try_point(const Trace& trace, std::size_t point, Fault fault) {
    return stage(title_of(fault, trace, point), [&](Survivors& survivors, Tracee& victim) {
      victim.run_to(trace, point);
      if (fault == Fault::kill) victim.kill();
      if (fault == Fault::short_pause) {
        survivors.interfere();
      } else {
        survivors.lap_both();
      }
      if (fault == Fault::kill) return survivors.conclude(scenario_, nullptr);

      if (scenario_.wake) survivors.make(*scenario_.wake);
      require(victim.finishes(), "the victim failed after it was resumed");
      const Report& report = report_[0];
      const Answer answer =
          report.full ? Answer() : Keys64(report.keys.data(), report.keys.data() + report.size);
      survivors.conclude(scenario_, &answer);
    });
  }

 private:
  bool stage(const std::string& title, const std::function<void(Survivors&, Tracee&)>& act) {
    const ScratchDirectory scratch;
    return run_watched(title, scratch, [&] {
      stay_on_this_processor();
      script_clocks();
      const std::filesystem::path path = scratch.path() / "store";
      Survivors survivors(path);
      for (const ListCall& call : scenario_.set_up) survivors.make(call);
      std::function<void()> wake;
      if (scenario_.wake) wake = [&] { survivors.make(*scenario_.wake); };
      Tracee victim([&] { play(path, scenario_.operation); }, wake);
      if (scenario_.casualty) kill_casualty(path);
      survivors.victim_begins();
      act(survivors, victim);
    });
  }

  void play(const std::filesystem::path& path, const ListCall& call) const {
    std::vector<List> lists = open_lists(Store::open(path.native()));
    if (scenario_.prepare) make_call(lists, *scenario_.prepare, usual_bytes);
    RealCall real(call, usual_bytes);
    traced([&] {
      real.run(lists);
      if (scenario_.then_leaves) lists.clear();
    });
    const Answer answer = real.answer();
    report_[0] = {!answer, answer ? answer->size() : 0, {}};
    if (answer) std::ranges::copy(*answer, report_[0].keys.begin());
  }

  void kill_casualty(const std::filesystem::path& path) {
    Tracee casualty([&] { play(path, *scenario_.casualty); }, {});
    if (casualty_trace_.empty()) {
      casualty_trace_ = casualty.record([&] { return source_is_open(path); });
    } else {
      casualty.run_to(casualty_trace_, casualty_trace_.size() - 1);
    }
    require(source_is_open(path), "the casualty never got where it should die");
  }

  const ListScenario& scenario_;
  SharedArray<Report> report_{1};
  Trace casualty_trace_;
};

void try_list_call(const ListScenario& scenario) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  ListTrials trials(scenario);
  const Trace trace = trials.record();
  if (trace.empty()) return;
  // A third of the usual sample, since these trials take longer.
  const std::vector<std::size_t> points = choose_points(trace.size(), 24);
  for (const std::size_t point : points) {
    for (const Fault fault : all_faults) {
      if (!trials.try_point(trace, point, fault)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

// Elements of both sides, with equals, in two segments.
std::vector<ListCall> mixed() {
  return {push(right, run_of(0, segment - 3)), push(left, {20, 7}), push(right, {7, 21}),
          push(left, {7, 22})};
}

std::vector<ListCall> filled(std::size_t list) {
  std::vector<ListCall> script = list == 0 ? std::vector<ListCall>() : mixed();
  for (std::uint64_t key = 100; key < 100 + 4 * segment; ++key)
    script.push_back(push(right, {key}, list));
  return script;
}

TEST(EveryListPoint, Push) { try_list_call({.set_up = mixed(), .operation = push(left, {50})}); }

TEST(EveryListPoint, PushIntoANewSegment) {
  try_list_call({.set_up = {push(right, run_of(0, segment))}, .operation = push(left, {50, 51})});
}

TEST(EveryListPoint, PushIfItExists) {
  try_list_call(
      {.set_up = mixed(), .operation = as(ListCall::push_existing, push(right, {50, 51}))});
}

TEST(EveryListPoint, PushThatWaitsForRoom) {
  try_list_call({.set_up = filled(0),
                 .operation = waiting(push(right, {50})),
                 .wake = pop(left, 2 * segment)});
}

TEST(EveryListPoint, PopFromAQueue) {
  try_list_call({.set_up = {push(right, {1, 2, 3})}, .prepare = pop(left), .operation = pop(left)});
}

TEST(EveryListPoint, PopSeveralOfBothSides) {
  try_list_call({.set_up = mixed(), .operation = pop(left, 6)});
}

TEST(EveryListPoint, MoveTheLastAndRemoveTheFile) {
  try_list_call(
      {.set_up = {push(right, {1})}, .operation = move(left, 1, right), .then_leaves = true});
}

TEST(EveryListPoint, BlockingPop) {
  try_list_call({.operation = waiting(pop(right)), .wake = push(left, {1})});
}

TEST(EveryListPoint, Remove) {
  try_list_call({.set_up = mixed(), .operation = remove(7, 3, right)});
}

TEST(EveryListPoint, Trim) { try_list_call({.set_up = mixed(), .operation = trim(2, -4)}); }

TEST(EveryListPoint, Range) { try_list_call({.set_up = mixed(), .operation = range()}); }

// One element in each of four segments, so that a scan leaves skips and lists the segments.
TEST(EveryListPoint, RemoveAcrossGaps) {
  std::vector<ListCall> set_up;
  for (std::uint64_t key = 1; key <= 3; ++key) {
    set_up.push_back(push(right, run_of(100 * key, segment)));
    set_up.push_back(pop(right, segment - 1));
  }
  set_up.push_back(push(right, {7}));
  try_list_call({.set_up = set_up, .operation = remove(7, 1, left)});
}

TEST(EveryListPoint, Rotate) {
  try_list_call({.set_up = mixed(), .operation = move(right, 0, left)});
}

TEST(EveryListPoint, MoveToAFullList) {
  try_list_call({.set_up = filled(1), .operation = move(left, 1, left)});
}

// Any push can undo a move between the seal of its segment and its link. So a move that did long
// work there would never get a large element into a busy list.
TEST(ListSteps, AMoveNoLongerReadsItsElementOnceItHasSealedASegmentForIt) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const ScratchDirectory scratch;
  const Store store = Store::open((scratch.path() / "store").native());
  std::vector<List> lists = open_lists(store);
  const std::string element = make_payload(1, 5000);
  lists[0].push(right, element);
  const auto tail = [&] {
    const auto word = read_word<std::uint64_t>(store.path() / "target.stream",
                                               offsetof(format::StreamHeader, tail));
    return format::SegmentRef::decode(word).sequence;
  };
  Tracee mover(
      [&] {
        std::optional<std::string> moved;
        traced([&] { moved = lists[0].move_to(lists[1], left, right); });
        require(moved == element, "the element was read after the seal");
      },
      {});
  mover.record([&] { return tail() > 1; });
  ASSERT_EQ(lists[1].length(), 0U);

  damage_in_file(store.path() / "source.stream", element);
  EXPECT_TRUE(mover.finishes());
  EXPECT_EQ(lists[1].pop(left), element);
}

// Counts instructions, which unlike time are the same on every run.
TEST(ListSteps, TenTimesTheHistoryCostsAtMostTwice) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  const auto steps_with = [](int gap) {
    const ScratchDirectory scratch;
    List list = Store::open((scratch.path() / "store").native()).list("q");
    for (int number = 0; number < 8 * gap; ++number) {
      list.push(right, "job");
      if (number % gap != 0) list.pop(right);
    }
    const auto calls = [&] {
      list.remove("none");
      require(list.range().size() == 8, "the list has lost an element");
    };
    Tracee caller(
        [&] {
          calls();
          traced(calls);
        },
        {});
    return caller.record().size();
  };
  EXPECT_LE(steps_with(300), 2 * steps_with(30));
}

TEST(EveryListPoint, FinishADeadPeersMove) {
  try_list_call({.set_up = mixed(), .casualty = move(left, 1, right), .operation = pop(left)});
}

TEST(EveryListPoint, FinishADeadPeersTrim) {
  try_list_call({.set_up = mixed(), .casualty = trim(1, -3), .operation = length()});
}

TEST(EveryListPoint, FinishADeadPeersRemoval) {
  try_list_call({.set_up = mixed(), .casualty = remove(7, all, left), .operation = length()});
}

}  // namespace
}  // namespace shmq::test
