// What a group's calls cost as its pending list, its dead consumers or its stuck dead letters grow.
#include <ctime>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

#include <shmq/shmq.hpp>

#include "measures/growth.hpp"

namespace bench {
namespace {

using namespace std::chrono_literals;

/// A stream of small entries, and a group that has read none of them.
struct Jobs {
  explicit Jobs(std::size_t count) {
    for (; count > 0; --count) ids.push_back(stream.add({{"k", "v"}}));
    throw_if_interrupted();
  }

  static void expect(bool is_right) {
    if (!is_right) throw std::runtime_error("the group gave a wrong answer");
  }

  Scratch scratch;
  shmq::Store store = shmq::Store::open(scratch / "store");
  shmq::Stream stream = store.stream("jobs");
  shmq::Group group = stream.group("g");
  std::vector<shmq::Id> ids;
};

/// One consumer has all the entries pending, and another has none.
struct HeldJobs : Jobs {
  explicit HeldJobs(std::size_t count) : Jobs(count) {
    while (!busy.read({.count = 1000}).empty()) {
    }
  }

  shmq::Consumer busy = group.consumer("busy");
  shmq::Consumer idle = group.consumer("idle");
};

/// The first call builds the thread's index of the pending entries, and is left out.
template <void (*call)(HeldJobs&)>
Trial pending_trial(std::size_t count) {
  const auto jobs = std::make_shared<HeldJobs>(count);
  call(*jobs);
  return timed(10, 100, [jobs] { call(*jobs); });
}

void summarise(HeldJobs& jobs) {
  Jobs::expect(jobs.group.pending_summary().count == jobs.ids.size());
}

void describe(HeldJobs& jobs) {
  summarise(jobs);
  Jobs::expect(jobs.group.consumer_names().size() == 2 && jobs.group.info().lag == 0);
}

void change_and_summarise(HeldJobs& jobs) {
  Jobs::expect(jobs.busy.claim({&jobs.ids[jobs.ids.size() / 2], 1}).size() == 1);
  summarise(jobs);
}

void read_own(HeldJobs& jobs) { Jobs::expect(jobs.idle.read_pending({}, 10).empty()); }

void claim_ten(HeldJobs& jobs) { Jobs::expect(jobs.idle.claim_idle(0ms, 10).entries.size() == 10); }

/// The time until a new worker's first job, for each dead consumer that it takes over from.
Trial dead_consumers_trial(std::size_t consumers) {
  constexpr std::size_t each = 100;
  return [consumers, jobs = std::make_shared<Jobs>(consumers * each)](Duration /*length*/) {
    jobs->stream.destroy_group("g");
    for (std::size_t number = 0; number < consumers; ++number) {
      const shmq::Group group =
          shmq::Store::open(jobs->scratch / "store").stream("jobs").group("g");
      Jobs::expect(group.consumer(std::to_string(number)).read({.count = each}).size() == each);
    }
    std::stop_source stop;
    const Time start = Clock::now();
    Duration waited{};
    const auto handle = [&](const shmq::Entry& /*entry*/) {
      waited = Clock::now() - start;
      stop.request_stop();
    };
    shmq::Worker(jobs->stream.group("g"), handle).run(stop.get_token());
    return Round{nanoseconds(waited) / static_cast<double>(consumers)};
  };
}

Duration thread_time() {
  timespec time{};
  ::clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
}

/// A worker's processor time in the second after the dead-letter stream first refuses it.
Trial stuck_letters_trial(std::size_t count) {
  const auto jobs = std::make_shared<HeldJobs>(count);
  jobs->group.release(jobs->ids, {.blame = shmq::Blame::fatal});
  const shmq::Stream dead = jobs->store.stream("dead", {.capacity = shmq::limits::min_capacity});
  while (dead.try_add({{"k", "v"}})) {
  }
  return [jobs](Duration /*length*/) {
    std::stop_source stop;
    std::optional<Time> start;
    Duration used{};
    const auto note = [&](const shmq::WorkerEvent& /*event*/) {
      if (!start) {
        start = Clock::now();
        used = -thread_time();
      } else if (Clock::now() - *start > 900ms && stop.request_stop()) {
        used += thread_time();
      }
    };
    shmq::Worker(jobs->group, [](const shmq::Entry& /*entry*/) { Jobs::expect(false); },
                 {.dead_letter_stream = "dead", .on_event = note})
        .run(stop.get_token());
    return Round{nanoseconds(used)};
  };
}

constexpr const char* pending = "pending entries";
constexpr std::size_t most_pending = 1'000'000;

const Growth summary("summary", "The pending summary", pending, most_pending,
                     pending_trial<summarise>);
const Growth summary_changed("summary_changed", "A claim and the pending summary", pending,
                             most_pending, pending_trial<change_and_summarise>);
const Growth xinfo_groups("xinfo_groups", "The calls of XINFO GROUPS", pending, most_pending,
                          pending_trial<describe>);
const Growth own_pending("own_pending", "An idle consumer's pending list", pending, most_pending,
                         pending_trial<read_own>);
const Growth claim("claim", "CLAIM of ten", pending, most_pending, pending_trial<claim_ten>);
const Growth dead_consumers("takeover", "Takeover, for each consumer", "dead consumers", 2000,
                            dead_consumers_trial);
const Growth stuck("stuck", "A second of a worker whose dead-letter stream is full",
                   "stuck entries", 100'000, stuck_letters_trial);

}  // namespace
}  // namespace bench
