// The second stream of the job queue's scenarios, "jobs", and what they all do with it.
#pragma once

#include "faults/scenario.hpp"
#include "format/companions.hpp"
#include "format/stream_file.hpp"
#include "support/files.hpp"

namespace shmq::test {

inline Stream jobs_in(const Store& store) { return store.stream("jobs", {.capacity = mib}); }
inline Group job_group(const Store& store) { return jobs_in(store).group("g"); }

/// For what leaves other files than streams, which the World's own store must not have.
inline Store side_store(const Store& main) {
  return Store::open((main.path().parent_path() / "side").native());
}

/// A traced operation must take the same path every time, so its companions get no random names.
inline void create_jobs_with_fixed_tag(const Store& store) {
  jobs_in(store);
  write_word(store.path() / "jobs.stream", offsetof(format::StreamHeader, companions),
             format::Companions::TagBits::put(0x123abc));
}

inline void open_jobs(Actor& actor) { actor.other_stream = jobs_in(actor.store); }

inline void add_job(const Store& store, const char* key, const char* name) {
  jobs_in(store).add({{"key", key}, {"name", name}});
}

inline std::string names_of(const Batch& batch) {
  std::string names;
  for (const Entry& entry : batch) names += entry["name"];
  return names;
}

/// Makes dead letters of two jobs, "a" and "b".
inline void bury_two(World& world) {
  create_jobs_with_fixed_tag(world.store);
  for (const char* name : {"a", "b"}) add_job(world.store, "k", name);
  const std::stop_source stop;
  const auto reject = [&](const Entry& entry, Job& job) {
    job.reject("no");
    if (entry["name"] == "b") stop.request_stop();
  };
  Worker(job_group(world.store), reject, {.name = "first"}).run(stop.get_token());
}

}  // namespace shmq::test
