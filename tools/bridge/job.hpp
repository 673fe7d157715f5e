// What push and pull share: being the only one at a job, trying again, and telling the operator.
#pragma once

#include <array>
#include <chrono>
#include <cstdint>
#include <functional>
#include <string>

#include "bridge/bridge.hpp"
#include "bridge/link.hpp"
#include "common/text.hpp"

namespace shmq::bridge {

using Clock = std::chrono::steady_clock;

inline std::string count_entries(std::uint64_t count) {
  return common::counted(count, "entry", "entries");
}

/// The right to do one job in one store, which the kernel takes back from a process that dies.
class JobLock {
 public:
  /// Throws `refusal` if another process keeps the lock of this name.
  JobLock(const Store& store, const std::string& name, const std::string& refusal);

 private:
  common::Descriptor directory_;
};

enum class Topic : std::uint8_t { start, outage, gap, removal, rollback, full, count };

/// Passes on one line about each topic every half minute at most.
class Notices {
 public:
  explicit Notices(const Job& job) : job_(job) {}

  /// False if the line must wait. The newest of those that wait then stands for them all.
  bool say(Topic topic, std::string line);
  /// Passes on the lines about losses that have waited until `now`.
  void catch_up(Clock::time_point now);
  /// Throws, unless the job allows gaps.
  void gap(const std::string& what);

  void outage(const std::string& what);
  void recovery(const std::string& node);

 private:
  struct Record {
    Clock::time_point quiet_until;
    std::string line;
    std::uint64_t waiting = 0;
  };

  Record& record_of(Topic topic) { return records_.at(static_cast<std::size_t>(topic)); }
  bool pass_on(Record& record, Clock::time_point now);

  const Job& job_;
  std::array<Record, static_cast<std::size_t>(Topic::count)> records_{};
  bool owes_recovery_ = false;
};

/// Until a stop is requested: connects, calls `begin`, and then calls `step` over and over. After
/// an outage it does all of that again.
void keep_going(Link& link, const Waiter& waiter, Notices& notices,
                const std::function<void()>& begin, const std::function<void()>& step);

}  // namespace shmq::bridge
