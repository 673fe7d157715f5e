// Kills and pauses a process at every instruction of a call on keys.
//
// At each point the survivors must find one of the states that the call passes through, and must be
// able to use a stream, write strings and set a deadline, all without waiting. Unless the pause is
// short, their writes go through several tables. Then the victim is resumed. Last, every key with a
// deadline must expire, no `expired` event may come twice, and no file may be left.
#pragma once

#include <set>

#include <shmq/observer.hpp>

#include "faults/scenario.hpp"
#include "support/files.hpp"

namespace shmq::test::key_trials {

using Names = std::vector<std::string>;

inline constexpr int bystanders = 3;

struct Scene {
  explicit Scene(const std::filesystem::path& directory)
      : store(Store::open((directory / "store").native())) {}

  /// The keys as text, such as `k=v! s=stream(2)`, where `!` is a deadline. Bystanders are
  /// checked and left out.
  [[nodiscard]] std::string state() const {
    std::string text;
    int others = 0;
    const Names names = keys.names();
    for (const std::string& name : names) {
      if (name.starts_with("by:")) {
        others += keys.get(name) == name ? 1 : 0;
        continue;
      }
      text += (text.empty() ? "" : " ") + name + "=" + content(name);
      if (keys.expiry(name).deadline) text += "!";
    }
    require(others == (has_bystanders ? bystanders : 0), "a bystander is harmed");
    require(keys.size() >= names.size(), "keys are missing from the count");
    return text;
  }

  [[nodiscard]] std::string content(const std::string& name) const {
    if (keys.type(name) == KeyType::string) return keys.get(name).value().substr(0, 8);
    if (keys.type(name) == KeyType::list) {
      return "list(" + std::to_string(store.list(name).length()) + ")";
    }
    return "stream(" + std::to_string(store.find_stream(name).value().length()) + ")";
  }

  void go_on(bool at_length) const {
    store.stream("passing").add({{"a", "b"}});
    require(keys.expire("passing", 1h) && store.destroy_stream("passing"), "a stream was lost");
    for (int times = 0; at_length && times < 12; ++times)
      keys.set("probe", std::string(40 * kib, 'x'));
    keys.remove("probe");
    require(keys.increment("probe") == 1 && keys.remove("probe"), "writes fail");
  }

  Store store;
  Keys keys = store.keys();
  bool has_bystanders = true;
  std::vector<std::filesystem::path> first_tables;
  std::optional<bool> victim_won;  ///< What its call returned, if it finished.
  bool rival_won = false;
};

using Step = std::function<void(Scene&)>;

struct KeyScenario {
  bool has_bystanders = true;
  Step set_up{};
  std::chrono::milliseconds time_passes{};  ///< After the victim has attached.
  std::function<bool(const Store&)> operation{};
  Names states{};  ///< From the one before the call to the one after.
  Step rival{};    ///< With the victim dead or paused. It voids the last of those states.
  Step holds{};
};

class KeyTrials {
 public:
  explicit KeyTrials(const KeyScenario& scenario) : scenario_(scenario) {}

  Trace record() {
    Trace trace;
    return stage("recording", [&](Scene& /*scene*/, Tracee& victim) { trace = victim.record(); })
               ? trace
               : Trace{};
  }

  bool try_point(const Trace& trace, std::size_t point, Fault fault) {
    const bool kills = fault == Fault::kill;
    return stage(title_of(fault, trace, point), [&](Scene& scene, Tracee& victim) {
      victim.run_to(trace, point);
      if (kills) victim.kill();
      const std::string met = scene.state();
      require(std::ranges::count(scenario_.states, met) != 0, "the keys are: ", met);
      require(point + 1 < trace.size() || met == scenario_.states.back(), "it left: ", met);
      if (scenario_.rival) scenario_.rival(scene);
      scene.go_on(fault != Fault::short_pause);

      const std::string expected =
          kills || scenario_.rival ? scene.state() : scenario_.states.back();
      if (!kills) {
        victim.catch_up_wall_clock();
        require(victim.finishes(), "the victim failed after it was resumed");
        scene.victim_won = result_[0];
      }
      scene.go_on(false);
      const std::string left = scene.state();
      require(left == expected || (scenario_.rival && !kills), expected, " became ", left);
      if (scenario_.holds) scenario_.holds(scene);
      conclude(scene);
    });
  }

 private:
  bool stage(const std::string& title, const std::function<void(Scene&, Tracee&)>& act) {
    const ScratchDirectory scratch;
    return run_watched(title, scratch, [&] {
      stay_on_this_processor();
      script_clocks();
      Scene scene(scratch.path());
      scene.has_bystanders = scenario_.has_bystanders;
      for (int number = 0; scene.has_bystanders && number < bystanders; ++number) {
        const std::string name = "by:" + std::to_string(number);
        scene.keys.set(name, name, {.ttl = 24h});
      }
      if (scenario_.set_up) scenario_.set_up(scene);
      scene.first_tables = tables_in(scene.store.path());
      Tracee victim(
          [&] {
            const Store own = Store::open(scene.store.path().native());
            if (scenario_.has_bystanders) static_cast<void>(own.keys().get("by:0"));  // Maps them.
            advance_wall_clock(scenario_.time_passes);
            traced([&] { result_[0] = scenario_.operation(own); });
          },
          {});
      advance_wall_clock(scenario_.time_passes);
      act(scene, victim);
    });
  }

  static void conclude(Scene& scene) {
    std::multiset<std::string> mortal;
    std::vector<std::string> files{"store"};
    for (const std::string& name : scene.keys.names()) {
      if (scene.keys.expiry(name).deadline) {
        mortal.insert(name);
      } else if (scene.keys.type(name) != KeyType::string) {
        files.push_back(name + ".stream");
      }
    }
    {
      scene.keys.set_events("Ex");
      Subscriber subscriber = scene.store.subscriber();
      subscriber.subscribe("__keyevent@0__:expired");
      advance_wall_clock(48h);
      static_cast<void>(scene.keys.size());
      std::multiset<std::string> expired;
      for (const Publication event : subscriber.receive()) expired.emplace(event.payload);
      require(expired == mortal, expired.size(), " keys expired, not ", mortal.size());
    }
    for (int steps = 0; steps < 8; ++steps) {
      advance_wall_clock(1s);
      static_cast<void>(scene.keys.exists("k"));
    }
    const auto tables = tables_in(scene.store.path());
    require(tables.size() <= 2, tables.size(), " tables are left");
    for (const std::filesystem::path& table : tables) files.push_back(table.filename());
    files.insert(files.end(), {"subscribers", "strings"});
    for (const Finding& finding : Observer::open(scene.store.path().native()).check())
      require(finding.severity != Finding::Severity::fault, finding.file, ": ", finding.problem);
    require(std::ranges::is_permutation(files, files_in(scene.store.path())), "a file is left");
    require(scene.keys.size() == scene.keys.names().size(), "the keys are miscounted");
  }

  const KeyScenario& scenario_;
  SharedArray<bool> result_{1};
};

inline void try_every_key_point(const KeyScenario& scenario) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  KeyTrials trials(scenario);
  const Trace trace = trials.record();
  if (trace.empty()) return;
  const std::vector<std::size_t> points = choose_points(trace.size(), 24);
  for (const std::size_t point : points) {
    for (const Fault fault : all_faults) {
      if (!trials.try_point(trace, point, fault)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

inline void set_k(Scene& scene) { scene.keys.set("k", "1"); }
inline void set_mortal_k(Scene& scene) { scene.keys.set("k", "1", {.ttl = 1min}); }
inline void make_stream(Scene& scene) { scene.store.stream("k").add({{"a", "b"}}); }
inline void make_mortal_stream(Scene& scene) { make_stream(scene), scene.keys.expire("k", 1min); }

inline bool unless_wrong_type(const std::function<void()>& call) {
  try {
    call();
    return true;
  } catch (const Error& error) {
    if (error.code() != Errc::wrong_type) throw;
    return false;
  }
}

inline bool adds_to_stream(const Store& store) {
  return unless_wrong_type([&] { store.stream("k").add({{"a", "b"}}); });
}

inline bool sets_if_absent(const Store& store) {
  return store.keys().set("k", "1", {.only_if = SetIf::absent});
}

}  // namespace shmq::test::key_trials
