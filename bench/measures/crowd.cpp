// Many processes on one stream: all at work, all asleep, or taking over from one another.
#include <unistd.h>

#include <array>
#include <csignal>
#include <future>
#include <list>
#include <random>
#include <string>
#include <thread>

#include "core/team.hpp"
#include "measures/trials.hpp"
#include "peers/shmq.hpp"

namespace bench {
namespace {

constexpr std::size_t most_members = 128;
constexpr int writer_shift = 56;

/// What one member wrote or read in a round.
struct alignas(line_pair) Tally {
  std::uint64_t count = 0;
  Word tag_sum = 0;
  Time finished{};

  void note(Word tag) {
    ++count;
    tag_sum += tag;
  }

  void merge(const Tally& other) {
    count += other.count;
    tag_sum += other.tag_sum;
    finished = std::max(finished, other.finished);
  }
};

class CrowdTrial : Immovable {
 public:
  CrowdTrial(const Crowd& crowd, const Setup& setup) : crowd_(crowd) {
    const std::size_t size = crowd.writers + crowd.consumers * crowd.groups;
    if (size > most_members) throw std::logic_error("the crowd is too large");
    create(setup);
    team_ = std::make_unique<Team>(size, [this](std::size_t index, const Team::Serve& serve) {
      const shmq::Stream stream = open_stream(scratch_);
      stream.prefault();
      index < crowd_.writers ? write(stream, index, serve) : consume(stream, index, serve);
    });

    const Time deadline = Clock::now() + setup.lap_limit;
    while (added_ < setup.slots() && Clock::now() < deadline) play(setup.lap_limit / 50);
  }

  Round play(Duration length) {
    board_->writers_left = crowd_.writers;
    std::future<void> look;
    if (crowd_.is_watched) look = std::async(std::launch::async, [&] { watch(length / 2); });
    Round round = team_->play(length);
    if (look.valid()) look.get();

    const Tally written = total(0, crowd_.writers);
    Time finished = written.finished;
    for (std::size_t group = 0; group < crowd_.groups; ++group) {
      const Tally read = total(crowd_.writers + group * crowd_.consumers, crowd_.consumers);
      if (read.count != written.count || read.tag_sum != written.tag_sum) {
        throw std::runtime_error("a group did not get each entry once");
      }
      finished = std::max(finished, read.finished);
    }
    added_ += written.count;
    round.value = million_per_second(written.count, finished - board_->start);
    return round;
  }

 private:
  struct Board {
    std::atomic<std::size_t> writers_left{0};
    Time start;
    std::array<Tally, most_members> tallies;
  };

  void watch(Duration delay) {
    if (!observer_) observer_ = shmq::Observer::open(scratch_ / "store");
    std::this_thread::sleep_for(delay);
    if (observer_->logs(shmq::Detail::groups).at(0).groups.size() != crowd_.groups ||
        observer_->store().peers.empty()) {
      throw std::runtime_error("the observer could not read the stream");
    }
  }

  void create(const Setup& setup) const {
    const shmq::Stream stream = open_stream(scratch_, {.capacity = setup.ring_bytes});
    for (std::size_t group = 0; group < crowd_.groups; ++group) stream.group(std::to_string(group));
  }

  [[nodiscard]] Tally total(std::size_t first, std::size_t count) const {
    Tally sum;
    for (const Tally& tally : std::span(board_->tallies).subspan(first, count)) sum.merge(tally);
    return sum;
  }

  void write(const shmq::Stream& stream, std::size_t index, const Team::Serve& serve) const {
    const shmq::AddOptions options{.block = shmq::forever};
    std::array<Word, small_words> payload{};
    Word tag = Word{index} << writer_shift;
    serve([&](const Turn& turn) {
      if (index == 0) board_->start = turn.start;
      Tally tally;
      do {
        for (int count = 0; count < 256; ++count) {
          fill(payload, ++tag);
          stream.add(message_of(payload), options);
          tally.note(tag);
        }
        tally.finished = Clock::now();
      } while (tally.finished < turn.deadline());
      board_->tallies.at(index) = tally;
      --board_->writers_left;
    });
  }

  void consume(const shmq::Stream& stream, std::size_t index, const Team::Serve& serve) const {
    const std::size_t group = (index - crowd_.writers) / crowd_.consumers;
    shmq::Consumer consumer = stream.group(std::to_string(group)).consumer(std::to_string(index));
    std::vector<Word> newest(crowd_.writers);
    serve([&](const Turn& /*turn*/) {
      Tally tally;
      for (;;) {
        const bool draining = board_->writers_left == 0;
        const shmq::Batch batch = consumer.read({read_count, draining ? 0ms : 10ms});
        if (batch.empty() && draining) break;
        for (const shmq::Entry& entry : batch) tally.note(verified_tag(words_of(entry), newest));
        consumer.ack(batch);
        if (!batch.empty() && board_->writers_left == 0) tally.finished = Clock::now();
      }
      board_->tallies.at(index) = tally;
    });
  }

  static Word verified_tag(Words payload, std::vector<Word>& newest_of_writer) {
    const Word tag = payload.empty() ? 0 : payload.front();
    check(payload, small_words, tag);
    if (std::exchange(newest_of_writer.at(tag >> writer_shift), tag) >= tag) {
      throw std::runtime_error("a writer's entries came out of order");
    }
    return tag;
  }

  Crowd crowd_;
  std::optional<shmq::Observer> observer_;
  Scratch scratch_;
  std::shared_ptr<Board> board_ = share<Board>();
  std::unique_ptr<Team> team_;
  std::uint64_t added_ = 0;
};

/// Processes blocked on an empty stream, watched through their CPU clocks.
class Sleepers : Immovable {
 public:
  Sleepers(std::size_t count, Reading reading) {
    for (std::size_t index = 0; index < count; ++index) {
      processes_.emplace_back([&] { sleep(reading, std::to_string(index)); });
    }
    await("the sleepers to start", [&] { return counts_->started == count; });
    settle();
  }

  /// How many processes have run by the time that one added entry is acknowledged and all is quiet.
  [[nodiscard]] double woken_by_one_add() const {
    const shmq::Stream stream = open_stream(scratch_);
    std::array<Word, small_words> payload{};
    fill(payload, 0);
    const std::size_t acknowledged = counts_->acknowledged;
    const std::vector<Duration> before = cpu_times();
    stream.add(message_of(payload));
    await("a sleeper to wake", [&] { return counts_->acknowledged > acknowledged; });
    const std::vector<Duration> after = settle();
    double woken = 0;
    for (std::size_t index = 0; index < after.size(); ++index) {
      if (after[index] != before[index]) ++woken;
    }
    return woken;
  }

  [[nodiscard]] double percent_of_a_core(Duration length) const {
    const Time start = Clock::now();
    Duration used{};
    for (const Duration time : cpu_times()) used -= time;
    std::this_thread::sleep_for(length);
    for (const Duration time : cpu_times()) used += time;
    return 100 * seconds(used) / seconds(Clock::now() - start);
  }

 private:
  struct Counts {
    std::atomic<std::size_t> started{0};
    std::atomic<std::size_t> acknowledged{0};
  };

  void sleep(Reading reading, const std::string& name) const {
    const shmq::Stream stream = open_stream(scratch_);
    const shmq::ReadOptions options{.block = shmq::forever};
    if (reading == Reading::plain) {
      shmq::Reader reader = stream.reader();
      ++counts_->started;
      for (;;) reader.read(options);
    }
    shmq::Consumer consumer = stream.group("bench").consumer(name);
    ++counts_->started;
    for (;;) {
      const shmq::Batch batch = consumer.read(options);
      for (const shmq::Entry& entry : batch) check(words_of(entry), small_words, 0);
      counts_->acknowledged += consumer.ack(batch);
    }
  }

  [[nodiscard]] std::vector<Duration> cpu_times() const {
    std::vector<Duration> times;
    for (const Process& process : processes_) times.push_back(process.cpu_time());
    return times;
  }

  /// Waits until nobody has run for a moment, and returns the CPU times then.
  std::vector<Duration> settle() const {
    std::vector<Duration> times;
    await("the sleepers to sleep", [&] {
      times = cpu_times();
      std::this_thread::sleep_for(1ms);
      return times == cpu_times();
    });
    return times;
  }

  Scratch scratch_;
  std::shared_ptr<Counts> counts_ = share<Counts>();
  std::list<Process> processes_;
};

/// A worker that waits, and one after another that take an entry and are killed over it.
class Takeovers : Immovable {
 public:
  double longest_in(Duration length) {
    const Time end = Clock::now() + length;
    Duration longest{};
    do {
      longest = std::max(longest, take_over());
    } while (Clock::now() < end);
    return 1000 * seconds(longest);
  }

 private:
  struct Board {
    std::atomic<bool> held{false};
    std::atomic<Time> taken{};
  };

  Duration take_over() {
    board_->held = false;
    board_->taken = Time();
    open_stream(scratch_).add({{"job", "1"}});
    const Process doomed([&] { work([&] { board_->held = true, ::pause(); }); });
    await("a worker to take the entry", [&] { return board_->held.load(); });
    const Process heir([&] { work([&] { board_->taken = Clock::now(); }); });
    const shmq::Group group = open_stream(scratch_).group("bench");
    await("the heir to join", [&] { return group.consumer_names().size() == 2; });
    // Deaths fall anywhere between two patrols.
    std::this_thread::sleep_for(std::chrono::microseconds(5000 + random_() % 50'000));

    const Time death = Clock::now();
    doomed.signal(SIGKILL);
    await("the takeover", [&] { return group.pending().empty(); });
    return board_->taken.load() - death;
  }

  void work(const std::function<void()>& handle) const {
    shmq::Worker(open_stream(scratch_).group("bench"), [&](const shmq::Entry&) { handle(); }).run();
  }

  Scratch scratch_;
  std::shared_ptr<Board> board_ = share<Board>();
  std::minstd_rand random_;
};

}  // namespace

Trial crowd_trial(const Crowd& crowd, const Setup& setup) {
  return std::bind_front(&CrowdTrial::play, std::make_shared<CrowdTrial>(crowd, setup));
}

Trial wake_trial(std::size_t consumers) {
  return [sleepers = std::make_shared<Sleepers>(consumers, Reading::group)](Duration pause) {
    std::this_thread::sleep_for(pause);
    return Round{sleepers->woken_by_one_add()};
  };
}

Trial idle_trial(std::size_t readers) {
  return [sleepers = std::make_shared<Sleepers>(readers, Reading::plain)](Duration length) {
    return Round{sleepers->percent_of_a_core(length)};
  };
}

Trial takeover_trial() {
  return [takeovers = std::make_shared<Takeovers>()](Duration length) {
    return Round{takeovers->longest_in(length)};
  };
}

}  // namespace bench
