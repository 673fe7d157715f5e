// Jobs that move between keys, and a count of where a store has them. A job is a text that begins
// with "job": a list's element, a string's value, or the field "job" of an entry.
#pragma once

#include <algorithm>
#include <set>
#include <stop_token>
#include <string>

#include "format/stream_file.hpp"
#include "support/files.hpp"
#include "support/support.hpp"

namespace shmq::test {

using Jobs = std::multiset<std::string>;

inline std::string job(std::uint64_t number) { return "job " + std::to_string(number); }

inline Jobs jobs_below(std::uint64_t end) {
  Jobs jobs;
  for (std::uint64_t number = 0; number < end; ++number) jobs.insert(job(number));
  return jobs;
}

/// A stream with a group "g" has the jobs that are unread or pending there, which this takes.
inline Jobs take_jobs(const Store& store) {
  Jobs jobs;
  const auto add = [&](std::string_view text) {
    if (text.starts_with("job")) jobs.emplace(text);
  };
  const auto add_entries = [&](const Batch& batch, std::string_view field) {
    for (const Entry& entry : batch) add(entry.find(field).value_or(""));
  };
  for (const std::string& name : store.keys().names()) {
    const auto type = store.keys().type(name);
    if (type == KeyType::string) {
      add(store.keys().get(name).value());
    } else if (type == KeyType::list) {
      add_entries(store.list(name).range(), payload_field);
    } else if (const auto group = store.stream(name).find_group("g")) {
      Consumer heir = group->consumer("heir");
      add_entries(heir.claim_idle(0ms).entries, "job");
      for (std::uint64_t lag = group->lag(); lag != 0; lag = group->lag()) {
        add_entries(heir.read({.count = lag}), "job");
      }
    } else {
      add_entries(store.stream(name).range(), "job");
    }
  }
  return jobs;
}

/// Whether `found` has all of `wanted`, and at most so many more.
inline ::testing::AssertionResult has_each(const Jobs& found, const Jobs& wanted,
                                           std::size_t most_doubles) {
  for (const std::string& one : wanted) {
    if (!found.contains(one)) return ::testing::AssertionFailure() << one << " is lost";
  }
  if (found.size() <= wanted.size() + most_doubles) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure() << found.size() - wanted.size() << " jobs are doubled";
}

/// Makes a dead letter of the group's next entry.
inline void reject_next(const Group& group) {
  const std::stop_source stop;
  const auto refuse = [](const Entry&) { throw std::runtime_error("refused"); };
  const auto on_event = [&](const WorkerEvent&) { stop.request_stop(); };
  Worker(group, refuse, {.max_deliveries = 1, .on_event = on_event}).run(stop.get_token());
}

/// A list that is saved first, and within which a save first reports its progress.
inline void add_first_key(const Store& store) {
  store.list("0").push(Side::right, std::string(256 * kib, '-'));
  store.list("0").push(Side::right, "-");
}

/// A saver marks every log before it first reports. This takes the mark back from one that has not
/// changed since, which leaves it as it is before the saver gets there.
inline void unmark(const Store& store, const std::string& name) {
  write_word(store.path() / (name + ".stream"), offsetof(format::StreamHeader, cut),
             std::array<std::byte, sizeof(format::LogCut)>{});
}

}  // namespace shmq::test
