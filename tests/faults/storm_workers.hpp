// The processes of a storm, and the evidence that they leave outside the store.
//
// Evidence is written just after the call that it attests, so a kill can make it say too little and
// never too much. Only `handled` comes first: an entry is handled, then acknowledged.
#pragma once

#include <array>
#include <csignal>
#include <cstring>

#include "faults/campaign.hpp"

namespace shmq::test {

inline constexpr std::array<const char*, 2> storm_groups{"first", "second"};

/// What is known of the entry with one key.
struct Evidence {
  struct InGroup {
    std::atomic<std::uint8_t> reads;  ///< As a new entry.
    std::atomic<std::uint8_t> acks;   ///< That counted.
    std::atomic<bool> handled;
  };

  std::atomic<std::uint64_t> id;  ///< Packed; from the first to learn it, writer or reader.
  std::atomic<bool> follows;      ///< It is in one batch with the key before.
  std::array<InGroup, storm_groups.size()> groups;
};

/// All that the processes of a storm share besides the store. Keys count up for the whole storm,
/// and evidence is kept for those of the current round.
class Board {
 public:
  static constexpr std::size_t keys_per_round = std::size_t{1} << 20;

  struct State {
    std::atomic<std::uint64_t> first_key;
    std::atomic<std::uint64_t> next_key;
    std::atomic<bool> calm;                    ///< Tells workers to finish.
    std::array<std::atomic<bool>, 8> resumed;  ///< Tells each that its pause is over.
  };

  [[nodiscard]] State& state() const { return state_[0]; }

  [[nodiscard]] std::span<Evidence> round() const {
    return evidence_.items().first(state().next_key - state().first_key);
  }

  /// Checks that the entry is whole, and that everyone agrees on its ID. Null if it is from an
  /// earlier round.
  Evidence* examine(const Entry& entry) const {
    const auto key = key_of(entry.payload());
    require(key && *key < state().next_key, entry.id(), " is torn");
    return *key < state().first_key ? nullptr : &attest(*key, entry.id());
  }

  Evidence& attest(std::uint64_t key, Id id) const {
    const std::uint64_t packed = id.ms << 20 | id.seq;
    const std::uint64_t known = at(key).id.exchange(packed);
    require(known == 0 || known == packed, id, " repeats an entry that has another ID");
    return at(key);
  }

  [[nodiscard]] Evidence& at(std::uint64_t key) const {
    require(key - state().first_key < keys_per_round, "the round has run out of keys");
    return evidence_[key - state().first_key];
  }

 private:
  SharedArray<State> state_{1};
  SharedArray<Evidence> evidence_{keys_per_round};
};

/// One attachment to the storm's stream, which can play any role one turn at a time.
class StormPeer {
 public:
  StormPeer(const Board& board, Stream stream, std::uint64_t seed)
      : board_(board), stream_(std::move(stream)), random_(seed) {}

  /// Adds one entry, a batch, or an entry in place. Returns how many went in.
  std::size_t write(Duration block) {
    const std::size_t count = one_in(5) ? 2 + random_() % 5 : 1;
    const std::uint64_t first = board_.state().next_key.fetch_add(count);
    std::vector<std::string> payloads;
    for (std::uint64_t key = first; key < first + count; ++key) {
      board_.at(key).follows = key != first;
      payloads.push_back(make_payload(key, random_() % (count == 1 && one_in(20) ? 6000 : 400)));
    }
    const Result<Id> added = count == 1 && one_in(3) ? add_in_place(payloads[0], {.block = block})
                                                     : add(payloads, {.block = block});
    if (added.error == Errc::full) return 0;
    if (!added) throw std::system_error(added.error, "add");
    require(added.value > std::exchange(last_added_, added.value), "a writer's IDs do not rise");
    board_.attest(first + count - 1, added.value);
    return count;
  }

  /// Reads on, and checks that the batch held since the last turn is still intact.
  void read(Duration block) {
    if (!reader_) reader_ = stream_.reader();
    Batch batch = reader_->read(read_options(block));
    for (const Entry& entry : held_) board_.examine(entry);
    for (const Entry& entry : batch) {
      require(entry.id() > std::exchange(last_read_, entry.id()), "a reader's IDs do not rise");
      board_.examine(entry);
    }
    held_ = std::move(batch);
  }

  /// Joins a group, and finishes what the last of that name left pending.
  void join(std::size_t group, std::string_view name) {
    group_index_ = group;
    group_ = stream_.group(storm_groups.at(group));
    consumer_ = group_->consumer(name);
    finish(consumer_->read_pending());
  }

  /// Returns how many new entries it read or was told that the group had missed.
  std::uint64_t consume(Duration block) {
    const Batch batch = consumer_->read(read_options(block));
    for (const Entry& entry : batch) {
      require(entry.id() > std::exchange(last_read_, entry.id()), "a consumer's IDs do not rise");
      require(++evidence_of(entry).reads == 1, entry.id(), " was delivered as new twice");
    }
    finish(batch);
    return batch.size() + batch.missed();
  }

  /// Takes over what is pending with others, be they dead, paused or at work.
  void rescue(std::size_t count) {
    std::vector<Id> pending;
    for (const PendingEntry& entry : group_->pending({.count = count})) {
      require(pending.empty() || pending.back() < entry.id, entry.id, " is pending twice");
      pending.push_back(entry.id);
    }
    finish(consumer_->claim(pending));
  }

  bool one_in(std::uint64_t chances) { return random_() % chances == 0; }

 private:
  Result<Id> add(const std::vector<std::string>& payloads, const AddOptions& options) const {
    std::vector<Message> messages;
    messages.reserve(payloads.size());
    for (const std::string& payload : payloads) messages.push_back(Message::raw(payload));
    return stream_.try_add_batch(messages, options);
  }

  Result<Id> add_in_place(const std::string& payload, const AddOptions& options) const {
    Result<Reservation> room = stream_.try_reserve(payload.size() + 40, options);
    if (!room) return {{}, room.error};
    std::memcpy(room.value.bytes().data(), payload.data(), payload.size());
    room.value.shrink(payload.size());
    return room.value.try_commit(options);
  }

  ReadOptions read_options(Duration block) {
    return {.count = 1 + random_() % 20, .block = block, .spin = one_in(2) ? 0us : 2us};
  }

  [[nodiscard]] Evidence::InGroup& evidence_of(const Entry& entry) const {
    Evidence* const evidence = board_.examine(entry);
    require(evidence != nullptr, entry.id(),
            " is delivered again a round after it was acknowledged");
    return evidence->groups.at(group_index_);
  }

  void finish(const Batch& batch) {
    for (const Entry& entry : batch) {
      Evidence::InGroup& evidence = evidence_of(entry);
      evidence.handled = true;
      if (!consumer_->ack(entry.id())) continue;
      require(++evidence.acks == 1, entry.id(), " was acknowledged twice");
    }
  }

  const Board& board_;
  Stream stream_;
  std::mt19937_64 random_;
  Id last_added_;
  Id last_read_;
  std::optional<Reader> reader_;
  Batch held_;
  std::size_t group_index_ = 0;
  std::optional<Group> group_;
  std::optional<Consumer> consumer_;
};

/// Has the kernel kill or pause this process a moment from now. A timer's interrupt lands on any
/// instruction, whereas a signal from outside would mostly find the process waiting for a processor
/// at one of its system calls.
class Fuse {
 public:
  explicit Fuse(std::uint64_t seed)
      : random_(seed), kill_(make_timer(SIGKILL)), pause_(make_timer(SIGSTOP)) {}

  /// It is lit a random number of turns from now, so that the process gets up to speed first.
  void lay() { turns_left_ = 1 + random_() % 24; }

  void count_turn() {
    if (turns_left_ != 0 && --turns_left_ == 0) light(random_() % 4 == 0 ? 300us : 20us);
  }

  void light(Duration longest) {
    const auto delay = 1 + random_() % static_cast<std::uint64_t>(longest.count());
    const itimerspec once{{}, {0, static_cast<long>(delay)}};
    require(::timer_settime(random_() % 2 == 0 ? kill_ : pause_, 0, &once, nullptr) == 0,
            "timer_settime failed");
  }

 private:
  static timer_t make_timer(int signal) {
    sigevent event{};
    event.sigev_notify = SIGEV_SIGNAL;
    event.sigev_signo = signal;
    timer_t timer{};
    require(::timer_create(CLOCK_MONOTONIC, &event, &timer) == 0, "timer_create failed");
    return timer;
  }

  std::mt19937_64 random_;
  timer_t kill_;
  timer_t pause_;
  std::uint64_t turns_left_ = 0;
};

}  // namespace shmq::test
