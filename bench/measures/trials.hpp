// The trials that are not a transport between two processes, for which see peers/peers.hpp.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

#include "core/transport.hpp"
#include "core/trial.hpp"

namespace bench {

struct Crowd {
  std::size_t writers = 1;
  std::size_t consumers = 1;  ///< In each group.
  std::size_t groups = 1;
  bool is_watched = false;  ///< By an observer, which looks once in the middle of each round.
};

/// Millions of entries a second that every group reads and acknowledges, with default waiting.
Trial crowd_trial(const Crowd& crowd, const Setup& setup);

/// How many of `consumers` sleeping processes run after one add.
Trial wake_trial(std::size_t consumers);
/// The percentage of a core that `readers` blocked processes use in all.
Trial idle_trial(std::size_t readers);

/// Milliseconds from the kill of a worker until an idle one has its entry: the worst of a round.
Trial takeover_trial();

enum class Ordering : std::uint8_t { none, by_key };
/// Millions of entries a second that this many threads work off, from a backlog with 1,000 keys.
Trial worker_trial(Ordering ordering, std::size_t workers);
/// The nanoseconds to park and later to handle each of this many entries that wait behind one with
/// their key.
Trial hot_key_trial(std::size_t waiting);
/// The nanoseconds from a request to its reply, with both sides polling.
Trial request_trial();
/// How many nanoseconds after its time a sleeping reader has a scheduled entry, while others wait.
Trial schedule_trial(std::size_t waiting);
/// The nanoseconds for each of these overdue entries that a group reads, whose times are spread at
/// random over so many milliseconds.
Trial backlog_trial(std::size_t overdue, std::size_t spread_ms);

enum class StringCall : std::uint8_t { get, view, set, increment };
/// Each gives the nanoseconds of one call: `Stream::add`, or one on any of this many strings.
Trial warm_add_trial();
Trial string_trial(StringCall call, std::size_t count);

struct Rush {
  std::size_t items;
  std::size_t attempts;  ///< Each by another buyer.
};
/// Each gives millions of attempts a second, over one whole sale.
Trial sale_trial(const Rush& rush);
Trial lua_sale_trial(const Rush& rush, std::size_t pipeline);

enum class Cost : std::uint8_t { system_calls, allocations };
/// How many of these one side of a polling round trip makes, per million round trips.
Trial plain_cost_trial(Cost cost, const Setup& setup);
Trial group_cost_trial(Cost cost, const Setup& setup);
Trial list_cost_trial(Cost cost, const Setup& setup);
Trial pubsub_cost_trial(Cost cost, const Setup& setup);

/// A long stream, built on first use and shared by the trials below.
class History;
std::shared_ptr<History> make_history(std::size_t entries);

/// Each gives the nanoseconds of one operation.
Trial seek_trial(History& history);
Trial ack_trial(History& history);
Trial pending_summary_trial(History& history);
Trial open_trial(History& history);

/// The milliseconds that it takes to list a store of this many streams, as `shmq ls` does.
Trial listing_trial(std::size_t streams);

/// The bytes that each entry of a full stream takes beyond its payload.
Trial entry_memory_trial(std::size_t capacity);
/// The bytes for each entry that one group adds to that.
Trial group_memory_trial(std::size_t capacity);

enum class Syncing : std::uint8_t { always, every_second };
/// Each gives thousands of adds a second: to a store on a disk, or to Redis's append-only file.
Trial durable_add_trial(Syncing syncing, std::size_t writers);
Trial durable_xadd_trial(Syncing syncing, std::size_t writers);
/// Each gives milliseconds, for a stream of this many bytes that is only on the disk.
Trial cold_read_trial(std::size_t bytes);
Trial recovery_trial(std::size_t bytes);

/// Each gives millions of entries a second, to or from one private Redis server.
Trial pipelined_xadd_trial();
Trial push_trial();
Trial pull_trial();

enum class Served : std::uint8_t { by_redis, by_gateway };
enum class Request : std::uint8_t {
  xadd,
  group,  ///< XREADGROUP and XACK, which count as one.
  xrange,
  lpush,
  rpop,
  blpop,  ///< With the RPUSH that ends it.
  publish_to_1,
  publish_to_100,
  set,
  get,
};
struct Load {
  Request request;
  std::size_t bytes;
  std::size_t clients;
  std::size_t pipeline;
  bool is_on_disk;  ///< With every write synced.
};
/// Thousands of requests a second.
Trial served_trial(Served served, const Load& load);

}  // namespace bench
