// Kills and pauses a process at every instruction of publishing, subscribing, receiving and
// leaving.
//
// The victim has a subscriber on "v", and the survivors have two on "s", by name and by pattern.
// After the fault the survivors publish enough to lap every inbox, and subscribe and leave. They
// must lose nothing; the victim must receive or be told of all that was counted as delivered to it;
// and in the end no file of any subscriber may be left.

#include "faults/scenario.hpp"

namespace shmq::test {
namespace {

constexpr SubscriberOptions small{.capacity = 16 * kib};
constexpr std::uint64_t victims_key = 1'000'000;
constexpr std::uint64_t lap = 80;

std::uint64_t key_in(const Publication& message) {
  const auto key = key_of(std::as_bytes(std::span(message.payload)));
  require(key.has_value(), "a message is damaged");
  return *key;
}

/// What the survivors and the victim tell each other.
struct Notes {
  std::uint64_t delivered;  // To the victim's subscriber.
  std::uint64_t accounted;  // By it: received or missed.
  std::uint64_t answer;
};

struct Victim {
  Victim(const std::filesystem::path& path, Notes& shared)
      : store(Store::open(path.native())), notes(shared) {
    // At a fixed address, because memcpy's path depends on it.
    static std::array<char, usual_bytes> bytes;
    make_payload(victims_key, bytes.size()).copy(bytes.data(), bytes.size());
    payload = {bytes.data(), bytes.size()};
  }

  void join() { subscriber = store.subscriber(small); }
  void subscribe() {
    join();
    subscriber->subscribe("v");
  }
  void publish() { notes.answer = store.publish("s", payload); }

  void account() {
    std::uint64_t next = 0;
    do {
      for (const Publication message : messages) {
        require(key_in(message) >= next, "the victim's messages are out of order");
        next = key_in(message) + 1;
      }
      notes.accounted += messages.size() + messages.missed();
      messages = subscriber ? subscriber->receive() : Publications();
    } while (!messages.empty() || messages.missed() != 0);
  }

  Store store;
  Notes& notes;
  std::string_view payload;
  std::optional<Subscriber> subscriber;
  Publications messages;
};

class Bystanders {
 public:
  explicit Bystanders(const std::filesystem::path& path) : store(Store::open(path.native())) {
    subscribers_.emplace_back(store.subscriber(small)).subscribe("s");
    subscribers_.emplace_back(store.subscriber(small)).subscribe_pattern("s*");
  }

  std::size_t send_to_victim() {
    const std::size_t deliveries = store.publish("v", make_payload(next_key_++, usual_bytes));
    notes[0].delivered += deliveries;
    return deliveries;
  }

  void exchange(std::uint64_t messages) {
    for (; messages > 0; --messages, ++heartbeat) {
      // What a query has shown, even a publisher that was up to date before must act on.
      const bool was_seen =
          messages == 1 && Store::open(store.path().native()).subscriber_count("v");
      require(send_to_victim() == 1 || !was_seen, "a subscriber was listed and then passed by");
      const std::uint64_t key = next_key_++;
      require(store.publish("s", make_payload(key, usual_bytes)) == 2, "a survivor was passed by");
      for (std::size_t index = 0; index < 2; ++index) {
        require(receive(index) == std::vector{key}, "a survivor got the wrong messages");
      }
    }
    Subscriber passing = store.subscriber(small);
    passing.subscribe("p");
    require(store.publish("p", "") == 1 && passing.receive().size() == 1, "a newcomer got nothing");
  }

  /// Once the victim has ended either way.
  void conclude(bool victim_finished) {
    for (std::size_t index = 0; index < 2; ++index) {
      require(receive(index).empty(), "a survivor got a message twice");
      require(from_victim_.at(index) <= 1, "the victim's message came twice");
    }
    require(from_victim_[0] >= from_victim_[1], "the plain message did not come first");
    require(!victim_finished || notes[0].answer == from_victim_[0] + from_victim_[1],
            "the victim's publish returned ", notes[0].answer);
    require(store.channels() == std::vector<std::string>{"s"}, "the victim is still listed");
    exchange(lap);
    subscribers_.clear();
    require(Store::open(store.path().native()).publish("v", "") == 0, "the victim is counted");
    require(files_in(store.path()) == std::vector<std::string>{"store", "subscribers"},
            "a file is left");
  }

  Store store;
  SharedArray<Notes> notes{1};

 private:
  std::vector<std::uint64_t> receive(std::size_t index) {
    const Publications messages = subscribers_[index].receive();
    require(messages.missed() == 0, "a survivor missed messages");
    std::vector<std::uint64_t> keys;
    for (const Publication message : messages) {
      if (!message.payload.empty()) keys.push_back(key_in(message));  // Else it is a warm-up.
    }
    from_victim_.at(index) += std::erase(keys, victims_key);
    return keys;
  }

  std::vector<Subscriber> subscribers_;
  std::array<std::uint64_t, 2> from_victim_{};
  std::uint64_t next_key_ = 0;
};

using Deed = std::function<void(Victim&)>;

struct Case {
  Deed prepare{};                             ///< Untraced.
  std::function<void(Bystanders&)> set_up{};  ///< After that.
  Deed operation{};                           ///< Traced.
  std::size_t deliveries_after = 0;           ///< To "v", once the operation has returned.
};

// Calls `act` with the victim at its first point.
bool stage(const Case& test, const std::string& title,
           const std::function<void(Bystanders&, Tracee&)>& act) {
  const ScratchDirectory scratch;
  return run_watched(title, scratch, [&] {
    stay_on_this_processor();
    script_clocks();
    Bystanders survivors(scratch.path() / "s");
    const auto play = [&] {
      Victim victim(survivors.store.path(), survivors.notes[0]);
      if (test.prepare) test.prepare(victim);
      traced([&] { test.operation(victim); });
      victim.account();
      require(!victim.subscriber || victim.notes.accounted == victim.notes.delivered,
              "the victim knows of ", victim.notes.accounted, " of ", victim.notes.delivered);
      // The survivors' copy of the subscriptions, from before the operation.
      require(survivors.store.publish("v", "") == test.deliveries_after, "the change was not seen");
    };
    survivors.exchange(1);
    Tracee victim(play, [&] { survivors.send_to_victim(); });
    if (test.set_up) test.set_up(survivors);
    act(survivors, victim);
  });
}

void try_every_point_of(const Case& test) {
  if (const auto reason = why_tracing_is_impossible()) GTEST_SKIP() << *reason;
  Trace trace;
  if (!stage(test, "recording", [&](Bystanders&, Tracee& victim) { trace = victim.record(); }))
    return;
  // Half the usual sample, since these trials take longer.
  const std::vector<std::size_t> points = choose_points(trace.size(), 35);
  for (const std::size_t point : points) {
    for (const Fault fault : all_faults) {
      const bool kills = fault == Fault::kill;
      const auto trial = [&](Bystanders& survivors, Tracee& victim) {
        victim.run_to(trace, point);
        if (kills) victim.kill();
        survivors.exchange(fault == Fault::short_pause ? 1 : lap);
        require(kills || victim.finishes(), "the victim failed after it was resumed");
        survivors.conclude(!kills);
      };
      if (!stage(test, title_of(fault, trace, point), trial)) return;
    }
  }
  tally("points", points.size(), trace.size());
}

void warm_up(Victim& victim) { victim.store.publish("s", ""); }

TEST(EveryPoint, Publish) {
  try_every_point_of({.prepare = warm_up, .operation = &Victim::publish, .deliveries_after = 0});
}

TEST(EveryPoint, PublishThatClearsAwayTheDead) {
  const auto leave_corpse = [](Bystanders& survivors) {
    Child corpse([&] {
      Subscriber subscriber = survivors.store.subscriber(small);
      subscriber.subscribe("s");
      stop_here();
    });
    corpse.await_pause();
  };
  try_every_point_of(
      {.set_up = leave_corpse, .operation = &Victim::publish, .deliveries_after = 0});
}

TEST(EveryPoint, NewSubscriber) {
  try_every_point_of({.operation = &Victim::join, .deliveries_after = 0});
}

TEST(EveryPoint, Subscribe) {
  try_every_point_of({.prepare = &Victim::join,
                      .operation = [](Victim& victim) { victim.subscriber->subscribe("v"); },
                      .deliveries_after = 1});
}

TEST(EveryPoint, UnsubscribeAndCompact) {
  static const std::string long_name(5000, 'x');
  const auto prepare = [](Victim& victim) {
    victim.subscribe();
    victim.subscriber->subscribe(long_name);
  };
  try_every_point_of(
      {.prepare = prepare,
       .operation = [](Victim& victim) { victim.subscriber->unsubscribe(long_name); },
       .deliveries_after = 1});
}

TEST(EveryPoint, Unsubscribe) {
  try_every_point_of({.prepare = &Victim::subscribe,
                      .set_up = &Bystanders::send_to_victim,
                      .operation = [](Victim& victim) { victim.subscriber->unsubscribe("v"); },
                      .deliveries_after = 0});
}

TEST(EveryPoint, DestroySubscriber) {
  try_every_point_of({.prepare = &Victim::subscribe,
                      .set_up = [](Bystanders& survivors) { survivors.exchange(20); },
                      .operation = [](Victim& victim) { victim.subscriber.reset(); },
                      .deliveries_after = 0});
}

void receive(Victim& victim) {
  victim.messages = victim.subscriber->receive({.count = 20, .block = forever, .spin = {}});
}

TEST(EveryPoint, ReceiveAfterAnOverrun) {
  try_every_point_of({.prepare = &Victim::subscribe,
                      .set_up = [](Bystanders& survivors) { survivors.exchange(lap); },
                      .operation = receive,
                      .deliveries_after = 1});
}

TEST(EveryPoint, ReceiveAsleep) {
  try_every_point_of({.prepare = &Victim::subscribe, .operation = receive, .deliveries_after = 1});
}

}  // namespace
}  // namespace shmq::test
