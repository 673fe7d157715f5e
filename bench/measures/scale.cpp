// What a long stream costs: the time of operations that should not notice its length, and memory.
#include <array>
#include <cmath>
#include <random>

#include "measures/trials.hpp"
#include "peers/shmq.hpp"

namespace bench {
namespace {

/// Adds numbered entries until there are `limit` or the stream is full, and returns how many.
std::size_t add_entries(const shmq::Stream& stream, std::size_t limit) {
  std::array<Word, small_words> payload{};
  for (std::size_t count = 0; count < limit; ++count) {
    fill(payload, count);
    const std::error_code error = stream.try_add(message_of(payload)).error;
    if (error == shmq::Errc::full) return count;
    if (error == shmq::Errc::no_space) throw Unavailable("/dev/shm is too small");
    if (error) throw std::system_error(error);
  }
  return limit;
}

/// What a full stream's files take for each entry, over what they took when it was empty.
double bytes_per_entry(std::size_t capacity, bool with_group) {
  const Scratch scratch;
  const shmq::Stream stream = open_stream(scratch, {capacity, shmq::Policy::keep_all});
  std::optional<shmq::Consumer> consumer;
  if (with_group) consumer = stream.group("bench").consumer("bench");
  const std::uint64_t empty = scratch.bytes_used();
  const std::size_t entries = add_entries(stream, SIZE_MAX);
  while (consumer && !consumer->read().empty()) {
  }
  return static_cast<double>(scratch.bytes_used() - empty) / static_cast<double>(entries);
}

Round to_tenths(double bytes) { return {std::round(bytes * 10) / 10}; }

}  // namespace

/// Group "behind" has every entry pending. Group "done" has acknowledged all but a hundred, which
/// are spread evenly over the whole stream.
class History {
 public:
  static constexpr std::size_t left_pending = 100;

  struct Sample {
    shmq::Id id;
    Word tag = 0;
  };

  explicit History(std::size_t entries) : entries_(entries) {}

  const Scratch& store() {
    if (samples_.empty()) build();
    return *scratch_;
  }

  /// Mapped in full, so that page faults are no part of an operation's time.
  shmq::Stream stream() {
    shmq::Stream stream = open_stream(store());
    stream.prefault();
    return stream;
  }

  /// As many entries for any long stream, from all over it and in random order.
  [[nodiscard]] const std::vector<Sample>& samples() const { return samples_; }

 private:
  void build() {
    const std::size_t capacity = entries_ * (small_bytes + 64) + mib;
    if (std::filesystem::space("/dev/shm").available < capacity * 2) {
      throw Unavailable("/dev/shm needs " + std::to_string(capacity * 2 / mib) + " MiB free");
    }
    const shmq::Stream stream = open_stream(scratch_.emplace(), {capacity, shmq::Policy::keep_all});
    shmq::Consumer behind = stream.group("behind").consumer("bench");
    shmq::Consumer done = stream.group("done").consumer("bench");
    if (add_entries(stream, entries_) < entries_) throw std::runtime_error("the stream is full");
    while (!behind.read().empty()) throw_if_interrupted();

    const std::size_t sample_step = std::max<std::size_t>(entries_ / 200'000, 1);
    const std::size_t pending_step = std::max<std::size_t>(entries_ / left_pending, 1);
    std::vector<Sample> samples;
    for (Word tag = 0; tag < entries_;) {
      const shmq::Batch batch = done.read();
      if (batch.empty()) throw std::runtime_error("the group did not get every entry");
      for (const shmq::Entry& entry : batch) {
        if (tag % sample_step == 0) samples.push_back({entry.id(), tag});
        if (tag++ % pending_step != 0) done.ack(entry.id());
      }
    }
    std::shuffle(samples.begin(), samples.end(), std::minstd_rand());
    samples_ = std::move(samples);
  }

  std::size_t entries_;
  std::optional<Scratch> scratch_;
  std::vector<Sample> samples_;
};

std::shared_ptr<History> make_history(std::size_t entries) {
  return std::make_shared<History>(entries);
}

Trial seek_trial(History& history) {
  const auto reader = std::make_shared<shmq::Reader>(history.stream().reader());
  return timed(100, SIZE_MAX, [&history, reader, next = std::size_t{0}]() mutable {
    const History::Sample& sample = history.samples()[next++ % history.samples().size()];
    reader->seek(shmq::Start::after(*sample.id.previous()));
    const shmq::Batch batch = reader->read({.count = 1});
    check(batch.empty() ? Words{} : words_of(batch.front()), small_words, sample.tag);
  });
}

Trial ack_trial(History& history) {
  const shmq::Group group = history.stream().group("behind");
  // An entry can be acknowledged once, so each round takes a thousandth of the samples.
  const std::size_t share = history.samples().size() / 1000;
  return timed(share, 1, [&history, group, next = std::size_t{0}]() mutable {
    if (!group.ack(history.samples().at(next++).id)) throw std::runtime_error("it was not pending");
  });
}

Trial pending_summary_trial(History& history) {
  return timed(1, SIZE_MAX, [group = history.stream().group("done")] {
    if (group.pending_summary().count != History::left_pending) {
      throw std::runtime_error("the pending count is wrong");
    }
  });
}

Trial open_trial(History& history) {
  return timed(1, SIZE_MAX, [&store = history.store()] {
    const shmq::Consumer consumer = open_stream(store).group("done").consumer("bench");
  });
}

Trial listing_trial(std::size_t streams) {
  if (std::filesystem::space("/dev/shm").available < streams * 100 * kib) {
    throw Unavailable("/dev/shm needs " + std::to_string(streams * 100 * kib / mib) + " MiB free");
  }
  const auto scratch = std::make_shared<Scratch>();
  const shmq::Store store = shmq::Store::open(*scratch / "store");
  for (std::size_t number = 0; number < streams; ++number) {
    const shmq::Stream stream = store.stream(std::to_string(number));
    add_entries(stream, 3);
    static_cast<void>(stream.group("bench").consumer("bench").read({.count = 1}));
    throw_if_interrupted();
  }
  return [scratch, streams](Duration /*length*/) {
    const Time start = Clock::now();
    const auto keys = shmq::Observer::open(*scratch / "store").keys(shmq::Detail::groups);
    const Duration elapsed = Clock::now() - start;
    if (keys.size() != streams || keys.back().groups.at(0).pending != 1) {
      throw std::runtime_error("the listing is wrong");
    }
    return Round{seconds(elapsed) * 1000};
  };
}

Trial entry_memory_trial(std::size_t capacity) {
  return [capacity](Duration /*length*/) {
    return to_tenths(bytes_per_entry(capacity, false) - small_bytes);
  };
}

Trial group_memory_trial(std::size_t capacity) {
  return [capacity](Duration /*length*/) {
    return to_tenths(bytes_per_entry(capacity, true) - bytes_per_entry(capacity, false));
  };
}

}  // namespace bench
