// Workers: their rate with and without order by key, requests, and scheduled entries.
#include <algorithm>
#include <random>
#include <string>
#include <thread>

#include "core/team.hpp"
#include "measures/trials.hpp"
#include "peers/shmq.hpp"

namespace bench {
namespace {

/// Runs a worker in this thread for `count` entries, and returns the nanoseconds for each.
double work_through(const shmq::Group& group, std::size_t count,
                    const shmq::WorkerOptions& options) {
  const std::stop_source stop;
  std::size_t left = count;
  const auto handle = [&](const shmq::Entry& /*entry*/) {
    if (--left == 0) stop.request_stop();
  };
  const Time start = Clock::now();
  shmq::Worker(group, handle, options).run(stop.get_token());
  return nanoseconds(Clock::now() - start) / static_cast<double>(count);
}

void add_job(const shmq::Stream& stream, std::size_t key) {
  stream.add({{"key", std::to_string(key)}, {"body", "forty bytes that a handler does not read"}});
}

shmq::WorkerOptions options_for(Ordering ordering) {
  return ordering == Ordering::by_key ? shmq::WorkerOptions{.order_by = "key"}
                                      : shmq::WorkerOptions{};
}

}  // namespace

Trial worker_trial(Ordering ordering, std::size_t workers) {
  return [=, scratch = std::make_shared<Scratch>(), random = std::minstd_rand()](Duration) mutable {
    constexpr std::size_t count = 50'000;
    const shmq::Stream stream = open_stream(*scratch, {.capacity = 16 * mib});
    const shmq::Group group = stream.group("bench");
    for (std::size_t added = 0; added < count; ++added) add_job(stream, random() % 1000);

    const std::stop_source stop;
    const shmq::Worker worker(
        group, [](const shmq::Entry& /*entry*/) {}, options_for(ordering));
    const Time start = Clock::now();
    std::vector<std::jthread> threads;
    while (threads.size() < workers) threads.emplace_back([&] { worker.run(stop.get_token()); });
    while (group.lag() != 0 || !group.pending({.count = 1}).empty())
      std::this_thread::sleep_for(100us);
    const Duration elapsed = Clock::now() - start;
    stop.request_stop();
    return Round{million_per_second(count, elapsed)};
  };
}

Trial hot_key_trial(std::size_t waiting) {
  return [=, scratch = std::make_shared<Scratch>()](Duration) {
    const shmq::Stream stream = open_stream(*scratch, {.capacity = 32 * mib});
    const shmq::Group group = stream.group("bench");
    shmq::Consumer holder = group.consumer("holder");
    // Behind an entry that another consumer holds, all of the key's are parked before a second
    // key's is handled.
    add_job(stream, 0);
    const shmq::Batch held = holder.read();
    for (std::size_t added = 0; added < waiting; ++added) add_job(stream, 0);
    add_job(stream, 1);
    const double parking = work_through(group, 1, options_for(Ordering::by_key));
    holder.ack(held);
    return Round{parking / static_cast<double>(waiting) +
                 work_through(group, waiting, options_for(Ordering::by_key))};
  };
}

Trial request_trial() {
  const auto scratch = std::make_shared<Scratch>();
  const auto body = [&](std::size_t index, const Team::Serve& serve) {
    const shmq::Stream stream = open_stream(*scratch, {.capacity = 48 * mib});
    const shmq::Group group = stream.group("bench");
    stream.prefault();
    const std::string payload(64, 'x');
    serve([&](const Turn& turn) {
      if (index == 1) {
        const std::stop_source stop;
        const auto echo = [&](const shmq::Entry& entry, shmq::Job& job) {
          job.reply(shmq::Message::raw(entry.payload()));
          if (entry.payload().empty()) stop.request_stop();
        };
        shmq::Worker(group, echo, {.spin = shmq::forever}).run(stop.get_token());
        return;
      }
      const auto ask = [&](std::string_view bytes) {
        const auto response = stream.request(shmq::Message::raw(bytes), {.spin = shmq::forever});
        if (!response || response->payload().size() != bytes.size())
          throw std::runtime_error("a request got no reply");
      };
      ask(payload);  // The worker is now running.
      for (Time before = Clock::now();
           turn.sample_count == 0 ||
           (before < turn.deadline() && turn.sample_count < turn.samples.size());) {
        ask(payload);
        const Time now = Clock::now();
        turn.samples[turn.sample_count++] = nanoseconds(now - std::exchange(before, now));
      }
      ask("");
    });
  };
  return [scratch, team = std::make_shared<Team>(2, body)](Duration length) {
    return team->play(length);
  };
}

Trial schedule_trial(std::size_t waiting) {
  struct Scene {
    Scratch scratch;
    shmq::Stream stream = open_stream(scratch);
    shmq::Reader reader = stream.reader();
  };
  const auto scene = std::make_shared<Scene>();
  std::minstd_rand random;
  for (std::size_t count = 0; count < waiting; ++count) {
    // None comes due during a run.
    scene->stream.schedule({{"to", "42"}}, 1h + std::chrono::seconds(random() % 600'000));
    throw_if_interrupted();
  }
  return [scene](Duration length) {
    Round round;
    for (const Time end = Clock::now() + length; round.samples.empty() || Clock::now() < end;) {
      const shmq::Time due =
          std::chrono::ceil<std::chrono::milliseconds>(std::chrono::system_clock::now() + 2ms);
      scene->stream.schedule({{"to", "42"}}, due);
      if (scene->reader.read({.block = 10s}).size() != 1)
        throw std::runtime_error("a scheduled entry did not come");
      round.samples.push_back(nanoseconds(std::chrono::system_clock::now() - due));
    }
    std::ranges::sort(round.samples);
    round.value = quantile(round.samples, 0.5);
    return round;
  };
}

Trial backlog_trial(std::size_t overdue, std::size_t spread_ms) {
  return [=, scratch = std::make_shared<Scratch>(), random = std::minstd_rand()](Duration) mutable {
    const shmq::Stream stream = open_stream(*scratch);
    shmq::Consumer consumer = stream.group("bench").consumer("reader");
    const shmq::Time first =
        std::chrono::floor<std::chrono::milliseconds>(std::chrono::system_clock::now() - 1h);
    for (std::size_t added = 0; added < overdue; ++added)
      stream.schedule({{"to", "42"}}, first + std::chrono::milliseconds(random() % spread_ms));
    const Time start = Clock::now();
    for (std::size_t read = 0; read < overdue;) {
      const std::size_t count = consumer.read_no_ack().size();
      if (count == 0) throw std::runtime_error("a scheduled entry did not come");
      read += count;
    }
    return Round{nanoseconds(Clock::now() - start) / static_cast<double>(overdue)};
  };
}

}  // namespace bench
