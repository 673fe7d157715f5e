// The figures that shmq should reach.
#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

#include "core/measure.hpp"

namespace bench {

enum class Bound : std::uint8_t { at_most, at_least };
enum class Statistic : std::uint8_t { median, p99, p999 };

/// Bounds `entrant`'s figure, or its ratio to that of `against` in the same state of the machine.
struct Target {
  std::string_view title;
  /// A pattern with `*` sets the target for each measure that it matches.
  std::string_view measure;
  std::string_view entrant;
  /// The better of that peer's paced and unpaced figures counts. A final `*` stands for any ending.
  std::string_view against;
  Bound bound;
  double limit;
  Statistic statistic = Statistic::median;
  std::optional<State> only_in{};  ///< A machine that shows just one state is judged in that.
};

inline constexpr auto targets = std::to_array<Target>({
    {"Group round trip / Aeron exclusive, far", "round_trip", "shmq_group", "aeron_exclusive",
     Bound::at_most, 1, Statistic::median, State::far},
    {"Group round trip / Aeron exclusive, near", "round_trip", "shmq_group", "aeron_exclusive",
     Bound::at_most, 1.3, Statistic::median, State::near},
    {"Group round trip p99 / Aeron exclusive's, far", "round_trip", "shmq_group", "aeron_exclusive",
     Bound::at_most, 1.25, Statistic::p99, State::far},
    {"Group round trip p99.9 / Aeron exclusive's", "round_trip", "shmq_group", "aeron_exclusive",
     Bound::at_most, 1, Statistic::p999},
    {"Group one way at 100 kHz / Aeron", "rate_100khz", "shmq_group", "aeron*", Bound::at_most,
     1.15},
    {"Group single adds / Aeron", "stream_64b", "shmq_group", "aeron*", Bound::at_least, 1},
    {"Group single adds / Aeron shared, far", "stream_64b", "shmq_group", "aeron_shared",
     Bound::at_least, 2, Statistic::median, State::far},
    {"Group 4 KiB / Aeron", "stream_4kib", "shmq_group", "aeron*", Bound::at_least, 2},
    {"First lap: steady rate / its rate", "first_lap_stream", "shmq_group_steady", "shmq_group",
     Bound::at_most, 2},
    {"Round trip / floor", "round_trip", "shmq", "floor", Bound::at_most, 1.5},
    {"Round trip / spsc_queue", "round_trip", "shmq", "spsc_queue", Bound::at_most, 1},
    {"Round trip / spsc_queue, small rings", "round_trip_small_ring", "shmq", "spsc_queue",
     Bound::at_most, 1},
    {"Group round trip / floor", "round_trip", "shmq_group", "floor", Bound::at_most, 1.8},
    {"List round trip / floor", "round_trip_list", "shmq_list", "floor", Bound::at_most, 2.5},
    {"Pub/sub round trip / floor", "round_trip_pubsub", "shmq_pubsub", "floor", Bound::at_most,
     2.5},
    {"Round trip p99 / floor's", "round_trip", "shmq", "floor", Bound::at_most, 2, Statistic::p99},
    {"Group round trip p99 / floor's", "round_trip", "shmq_group", "floor", Bound::at_most, 2,
     Statistic::p99},
    {"Sleeping round trip / futex", "round_trip_sleeping", "shmq", "floor", Bound::at_most, 1.1},
    {"Sleeping group round trip / futex", "round_trip_sleeping", "shmq_group", "floor",
     Bound::at_most, 1.1},
    {"Single adds / Lockfree queue", "stream_64b", "shmq", "lockfree_queue", Bound::at_least, 2},
    {"List / message_queue", "stream_list", "shmq_list", "message_queue", Bound::at_least, 2},
    {"Group batches / spsc_queue, single pushes", "stream_batches", "shmq_group",
     "spsc_queue_single", Bound::at_least, 1},
    {"Group batches / spsc_queue, bulk pushes", "stream_batches", "shmq_group", "spsc_queue",
     Bound::at_least, 0.9},
    {"Group batches / Aeron shared", "stream_batches", "shmq_group", "aeron_shared_single",
     Bound::at_least, 1},
    {"Group batches / pipelined Redis", "stream_batches", "shmq_group", "redis", Bound::at_least,
     100},
    {"4 KiB / spsc_queue", "stream_4kib", "shmq", "spsc_queue", Bound::at_least, 0.9},
    {"4 KiB / spsc_queue, small rings", "stream_4kib_small_ring", "shmq", "spsc_queue",
     Bound::at_least, 0.9},
    {"Commit to read, 16 MiB / 64 B", "frame", "shmq_16mib", "shmq_64b", Bound::at_most, 2},
    {"8 writers and 8 consumers / one to one", "crowd", "8w_8c_1g", "1w_1c_1g", Bound::at_least,
     0.5},
    {"Woken by one add, of 64 consumers", "wake", "shmq_group", "", Bound::at_most, 1},
    {"50 idle readers, % of a core", "idle", "shmq", "", Bound::at_most, 0.1},
    {"Takeover from a killed worker, ms", "takeover", "shmq_group", "", Bound::at_most, 100},
    {"Ordered / unordered, one worker", "jobs_order", "ordered_1", "unordered_1", Bound::at_least,
     0.5},
    {"Ordered / unordered, two workers", "jobs_order", "ordered_2", "unordered_2", Bound::at_least,
     0.5},
    {"A hot key's entry, many waiting / few", "jobs_hot_key", "many", "few", Bound::at_most, 1},
    {"Request and reply / group round trip", "jobs_request", "request", "shmq_group",
     Bound::at_most, 1.5},
    {"Lateness of a scheduled entry, p99, ns", "jobs_schedule", "among_many", "", Bound::at_most,
     5e6, Statistic::p99},
    {"Get / add", "strings_*", "get", "add", Bound::at_most, 4},
    {"Set / add", "strings_*", "set", "add", Bound::at_most, 10},
    {"Increment / add", "strings_*", "increment", "add", Bound::at_most, 10},
    {"Flash sale / Lua in Redis", "flash_sale_*", "shmq", "redis", Bound::at_least, 20},
    {"Seek, ten times the entries", "scale_seek", "long", "short", Bound::at_most, 1.5},
    {"Ack, ten times the entries", "scale_ack", "long", "short", Bound::at_most, 1.5},
    {"Pending summary, ten times the entries", "scale_pending", "long", "short", Bound::at_most,
     1.5},
    {"Open, ten times the entries", "scale_open", "long", "short", Bound::at_most, 1.5},
    {"Listing 10,000 streams, ms", "ls", "shmq", "", Bound::at_most, 1000},
    {"Rate under top / alone", "top", "watched", "alone", Bound::at_least, 0.97},
    {"Bytes for each entry beyond its own", "memory", "entry", "", Bound::at_most, 48},
    {"Bytes for each entry and group", "memory", "group", "", Bound::at_most, 16},
    {"System calls, plain reader", "hot_path_syscalls", "shmq", "", Bound::at_most, 0},
    {"System calls, group", "hot_path_syscalls", "shmq_group", "", Bound::at_most, 0},
    {"System calls, list", "hot_path_syscalls", "shmq_list", "", Bound::at_most, 0},
    {"Allocations, list", "hot_path_allocations", "shmq_list", "", Bound::at_most, 0},
    {"System calls, pub/sub", "hot_path_syscalls", "shmq_pubsub", "", Bound::at_most, 0},
    {"Allocations, pub/sub", "hot_path_allocations", "shmq_pubsub", "", Bound::at_most, 0},
    {"Allocations, plain reader", "hot_path_allocations", "shmq", "", Bound::at_most, 0},
    {"Allocations, group", "hot_path_allocations", "shmq_group", "", Bound::at_most, 0},
    {"Synced adds / Redis", "disk_always", "shmq", "redis", Bound::at_least, 1.5},
    {"Synced adds / Redis, eight writers", "disk_always_8", "shmq", "redis", Bound::at_least, 1.5},
    {"Adds synced every second / Redis", "disk_interval", "shmq", "redis", Bound::at_least, 20},
    {"Recovery / reading", "disk_recovery", "shmq", "read", Bound::at_most, 2},
    {"Bridge push / pipelined XADD", "bridge", "push", "redis", Bound::at_least, 0.8},
    {"Gateway / Redis", "gateway_*_single", "gateway", "redis", Bound::at_least, 1},
    {"Gateway / Redis", "gateway_64k_*_pipelined", "gateway", "redis", Bound::at_least, 1},
    {"Gateway / Redis", "gateway_disk_*_pipelined", "gateway", "redis", Bound::at_least, 1},
    {"Gateway / Redis", "gateway_64b_*_pipelined", "gateway", "redis", Bound::at_least, 2},
});

}  // namespace bench
