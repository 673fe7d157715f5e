#include "measures/plan.hpp"

#include <algorithm>
#include <array>
#include <string>

#include "measures/growth.hpp"
#include "measures/trials.hpp"
#include "peers/peers.hpp"

namespace bench {
namespace {

using peers::aeron_exclusive, peers::aeron_shared, peers::iceoryx, peers::lockfree_queue,
    peers::message_queue, peers::redis, peers::shmq_group, peers::shmq_plain, peers::spsc_queue,
    peers::unix_socket;
using Peers = std::vector<Peer>;
using Entrants = std::vector<Entrant>;

/// Small enough for a level 3 cache.
constexpr std::size_t small_ring = 3 * mib;
constexpr const char* latency = "ns";
constexpr const char* rate = "million/s";

template <class T>
std::vector<T> operator+(std::vector<T> left, const std::vector<T>& right) {
  left.insert(left.end(), right.begin(), right.end());
  return left;
}

Peers polling_rivals() {
  return {spsc_queue, aeron_shared, aeron_exclusive, lockfree_queue, message_queue, iceoryx};
}

Peers pollers() { return Peers{shmq_plain, shmq_group} + polling_rivals(); }

Peers sleepers() { return {shmq_plain, shmq_group, message_queue, unix_socket, redis}; }

class Planner {
 public:
  explicit Planner(const Effort& effort) : effort_(effort) {}

  std::vector<Measure> all() && {
    round_trips();
    fixed_rates();
    latency_curve();
    streams();
    first_laps();
    frames();
    crowds();
    jobs();
    strings();
    flash_sales();
    histories();
    growths();
    observers();
    overheads();
    disks();
    bridges();
    gateways();
    return std::move(measures_);
  }

 private:
  [[nodiscard]] Entrants enter(const Peers& field, Setup setup,
                               const std::string& suffix = "") const {
    if (setup.ring_bytes == 0) setup.ring_bytes = effort_.ring_bytes;
    setup.ring_bytes = std::max(setup.ring_bytes, 8 * setup.payload_bytes);
    setup.lap_limit = effort_.lap_limit;
    Entrants entrants;
    for (const Peer& peer : field) {
      const std::string name(peer.name);
      entrants.push_back(
          {name + suffix, name, std::bind_front(peer.trial, setup), setup.ring != Ring::lapped});
    }
    return entrants;
  }

  /// Enters each peer twice: with its reader paced as shmq's is, and without.
  [[nodiscard]] Entrants enter_both_ways(const Peers& field, Setup setup,
                                         const std::string& suffix = "") const {
    const Entrants plain = enter(field, setup, suffix);
    setup.paces_reader = true;
    return plain + enter(field, setup, suffix + std::string(paced_suffix));
  }

  [[nodiscard]] Setup lapped_ring() const {
    return {.ring_bytes = effort_.ring_bytes, .lap_limit = effort_.lap_limit};
  }

  /// Rounds that are `stretch` times as long are half as many.
  void add(const std::string& name, const std::string& title, const char* unit, Entrants entrants,
           int stretch = 1) {
    const std::size_t rounds = stretch == 1 ? effort_.rounds : (effort_.rounds + 1) / 2;
    measures_.push_back(
        {name, title, unit, rounds, effort_.round_length * stretch, std::move(entrants)});
  }

  /// For counts, which need neither a warm-up nor a second round.
  void add_once(const std::string& name, const std::string& title, const char* unit,
                Entrants entrants, int stretch) {
    for (Entrant& entrant : entrants) entrant.fresh_each_round = true;
    add(name, title, unit, std::move(entrants), stretch);
    measures_.back().rounds = 1;
  }

  void round_trips() {
    add("round_trip", "Round trip, polling, 64 B", latency,
        enter(Peers{peers::floor} + pollers(), {}));
    add("round_trip_list", "Round trip by lists, polling, 64 B", latency,
        enter({peers::floor, peers::shmq_list}, {}));
    add("round_trip_pubsub", "Round trip by pub/sub, polling, 64 B", latency,
        enter({peers::floor, peers::shmq_pubsub}, {}));
    add("round_trip_small_ring", "Round trip, polling, 64 B, 3 MiB rings", latency,
        enter({peers::floor, shmq_plain, shmq_group, spsc_queue}, {.ring_bytes = small_ring}));
    add("round_trip_sleeping", "Round trip, sleeping, 64 B", latency,
        enter(Peers{peers::floor} + sleepers(), {.wait = Wait::sleep}));
  }

  void fixed_rates() {
    for (const int kilohertz : {1, 100}) {
      const std::string name = "rate_" + std::to_string(kilohertz) + "khz";
      const std::string title = "One way at " + std::to_string(kilohertz) + " kHz, ";
      const int stretch = kilohertz == 1 ? 10 : 2;
      Setup setup{.pattern = Pattern::paced, .period = Duration(1ms) / kilohertz};
      add(name, title + "polling, 64 B", latency, enter(pollers(), setup), stretch);
      setup.wait = Wait::sleep;
      add(name + "_sleeping", title + "sleeping, 64 B", latency, enter(sleepers(), setup), stretch);
    }
  }

  void latency_curve() {
    for (const int millions : {1, 5, 10, 20}) {
      const Setup setup{.pattern = Pattern::paced, .period = Duration(1us) / millions};
      add("rate_" + std::to_string(millions) + "mhz",
          "One way at " + std::to_string(millions) + " million a second, polling, 64 B", latency,
          enter({shmq_plain, shmq_group}, setup) +
              enter_both_ways({spsc_queue, aeron_exclusive}, setup));
    }
  }

  void streams() {
    const auto of = [](std::size_t payload_bytes, std::size_t batch = 1, std::size_t ring = 0) {
      return Setup{Pattern::stream, Wait::poll, payload_bytes, batch, {}, ring};
    };
    const auto everyone = [this](const Setup& setup) {
      return enter({shmq_plain, shmq_group, peers::shmq_stream_add}, setup) +
             enter_both_ways(polling_rivals(), setup) + enter({unix_socket, redis}, setup);
    };
    const auto large = [this](const Peers& more, const Setup& setup) {
      return enter({shmq_plain, shmq_group, unix_socket}, setup) +
             enter_both_ways(Peers{message_queue, iceoryx} + more, setup);
    };
    add("stream_64b", "One add at a time, 64 B", rate, everyone(of(small_bytes)));
    add("stream_list", "One push at a time, 64 B; '_batch' pops up to 64", rate,
        enter({peers::shmq_list, peers::shmq_list_batch}, of(small_bytes)) +
            enter_both_ways({message_queue}, of(small_bytes)));
    add("stream_batches", "Batches of 64, 64 B; '_single' sends one at a time", rate,
        enter({shmq_group, shmq_plain, unix_socket, redis}, of(small_bytes, 64)) +
            enter_both_ways({spsc_queue}, of(small_bytes, 64)) +
            enter_both_ways({spsc_queue, aeron_shared}, of(small_bytes), "_single"));
    add("stream_4kib", "One add at a time, 4 KiB", rate, everyone(of(4 * kib)));
    add("stream_4kib_small_ring", "One add at a time, 4 KiB, 3 MiB rings", rate,
        enter({shmq_plain, shmq_group}, of(4 * kib, 1, small_ring)) +
            enter_both_ways({spsc_queue}, of(4 * kib, 1, small_ring)));
    add("stream_64kib", "One add at a time, 64 KiB", rate, large({aeron_shared}, of(64 * kib)), 2);
    add("stream_1mib", "One add at a time, 1 MiB", rate, large({aeron_shared}, of(mib)), 2);
    add("stream_16mib", "One add at a time, 16 MiB", rate, large({}, of(16 * mib)), 5);
  }

  void first_laps() {
    const auto laps = [this](Setup setup) {
      Entrants entrants = enter({shmq_plain, shmq_group}, setup, "_steady");
      setup.ring = Ring::prefaulted;
      entrants = entrants + enter({shmq_plain, shmq_group}, setup, "_prefaulted");
      setup.ring = Ring::untouched;
      return entrants + enter({shmq_plain, shmq_group, spsc_queue}, setup);
    };
    add("first_lap_100khz", "A new ring, one way at 100 kHz, polling, 64 B", latency,
        laps({.pattern = Pattern::paced, .period = 10us}), 2);
    add("first_lap_stream", "A new ring, one add at a time, 64 B", rate,
        laps({.pattern = Pattern::stream}), 2);
  }

  void frames() {
    const auto of = [](std::size_t bytes) { return Setup{Pattern::frame, Wait::poll, bytes}; };
    add("frame", "Commit to read of a frame filled in place, polling", latency,
        enter({shmq_plain}, of(small_bytes), "_64b") + enter({shmq_plain}, of(64 * kib), "_64kib") +
            enter({shmq_plain}, of(mib), "_1mib") +
            enter({shmq_plain, iceoryx}, of(16 * mib), "_16mib"),
        5);
  }

  void crowds() {
    constexpr std::array<Crowd, 9> crowds{{{1, 1, 1},
                                           {2, 2, 1},
                                           {4, 4, 1},
                                           {8, 8, 1},
                                           {8, 1, 1},
                                           {1, 8, 1},
                                           {1, 1, 2},
                                           {1, 1, 4},
                                           {1, 1, 8}}};
    Entrants entrants;
    for (const Crowd& crowd : crowds) {
      const std::string name = std::to_string(crowd.writers) + "w_" +
                               std::to_string(crowd.consumers) + "c_" +
                               std::to_string(crowd.groups) + "g";
      entrants.push_back({name, "shmq_group", std::bind_front(crowd_trial, crowd, lapped_ring())});
    }
    add("crowd", "Writers, consumers a group and groups on two cores, 64 B", rate, entrants, 8);
    add("wake", "Processes woken by one add with 64 consumers asleep", "processes",
        {{"shmq_group", "shmq_group", [] { return wake_trial(64); }}});
    add_once("idle", "CPU used by 50 idle readers in all", "% of a core",
             {{"shmq", "shmq", [] { return idle_trial(50); }}}, 400);
    add_once("takeover", "From a worker's kill until another has its entry, at worst", "ms",
             {{"shmq_group", "shmq_group", takeover_trial}}, 400);
  }

  void jobs() {
    Entrants workers;
    for (const std::size_t count : {1U, 2U}) {
      const std::string suffix = '_' + std::to_string(count);
      workers.push_back(
          {"unordered" + suffix, "shmq", std::bind_front(worker_trial, Ordering::none, count)});
      workers.push_back(
          {"ordered" + suffix, "shmq", std::bind_front(worker_trial, Ordering::by_key, count)});
    }
    add("jobs_order", "One and two workers on a backlog with 1,000 keys", rate, std::move(workers),
        2);
    const std::size_t many = 100'000 / effort_.growth_divisor;
    add("jobs_hot_key",
        "Each of 100 (few) and " + std::to_string(many) +
            " (many) entries that wait behind one key",
        latency,
        {{"few", "shmq", std::bind_front(hot_key_trial, 100)},
         {"many", "shmq", std::bind_front(hot_key_trial, many)}},
        2);
    add("jobs_request", "Request and reply, polling, 64 B", latency,
        enter({shmq_group}, {}) + Entrants{{"request", "shmq", request_trial}});
    add("jobs_schedule",
        "Lateness of a scheduled entry, alone and among " + std::to_string(10 * many), latency,
        {{"alone", "shmq", std::bind_front(schedule_trial, 0)},
         {"among_many", "shmq", std::bind_front(schedule_trial, 10 * many)}},
        5);
    add("jobs_backlog",
        "Reading each of " + std::to_string(many) +
            " overdue entries, of one time or of scattered times",
        latency,
        {{"one_time", "shmq", std::bind_front(backlog_trial, many, 1)},
         {"scattered", "shmq", std::bind_front(backlog_trial, many, 100'000)}},
        2);
  }

  void strings() {
    const auto compare = [this](const char* name, std::size_t count) {
      const auto entrant = [count](const char* title, StringCall call) {
        return Entrant{title, "shmq", std::bind_front(string_trial, call, count)};
      };
      add(name, "A call on any of " + std::to_string(count) + " strings, and a warm add", latency,
          {{"add", "shmq", warm_add_trial},
           entrant("get", StringCall::get),
           entrant("view", StringCall::view),
           entrant("set", StringCall::set),
           entrant("increment", StringCall::increment)},
          4);
    };
    compare("strings_few", 1000);
    compare("strings_many", 1'000'000 / effort_.growth_divisor);
  }

  void flash_sales() {
#ifdef SHMQ_BENCH_TOOLS
    const std::size_t attempts = 32'000 / effort_.growth_divisor;
    for (const Rush rush : {Rush{attempts / 100, attempts}, Rush{attempts, attempts}}) {
      add(rush.items == attempts ? "flash_sale_accepted" : "flash_sale_rush",
          std::to_string(attempts) + " attempts at " + std::to_string(rush.items) + " items", rate,
          {{"redis", "redis", std::bind_front(lua_sale_trial, rush, 1)},
           {"redis_pipelined", "redis", std::bind_front(lua_sale_trial, rush, 16)},
           {"shmq", "shmq", std::bind_front(sale_trial, rush)}},
          2);
    }
#endif
  }

  void histories() {
    const std::size_t entries = effort_.history_entries;
    const auto short_history = make_history(entries / 10);
    const auto long_history = make_history(entries);
    const std::string lengths = " in " + std::to_string(entries / 10) + " entries (short) and " +
                                std::to_string(entries) + " (long)";
    const auto compare = [&](const char* name, const char* title, Trial (*trial)(History&)) {
      add(name, title + lengths, latency,
          {{"short", "shmq", [=] { return trial(*short_history); }},
           {"long", "shmq", [=] { return trial(*long_history); }}});
    };
    compare("scale_seek", "Seek to a random ID and read", seek_trial);
    compare("scale_ack", "Ack of a random pending ID", ack_trial);
    compare("scale_pending", "Summary of 100 scattered pending entries", pending_summary_trial);
    compare("scale_open", "Open and close store, stream, group and consumer", open_trial);
  }

  void growths() {
    for (const Growth* growth : Growth::all()) {
      const std::size_t large = growth->large_size / effort_.growth_divisor;
      add(std::string(growth_prefix) + growth->name,
          std::string(growth->title) + ", " + std::to_string(large) + " / " +
              std::to_string(large / 10) + ' ' + growth->noun,
          latency,
          {{"small", "shmq", std::bind_front(growth->set_up, large / 10)},
           {"large", "shmq", std::bind_front(growth->set_up, large)}});
    }
  }

  void observers() {
    const std::size_t streams = effort_.history_entries / 1000;
    add("ls", "Listing " + std::to_string(streams) + " streams", "ms",
        {{"shmq", "shmq", std::bind_front(listing_trial, streams)}}, 2);
    const auto pair = [this](const char* name, bool is_watched) {
      return Entrant{name, "shmq_group",
                     std::bind_front(crowd_trial, Crowd{.is_watched = is_watched}, lapped_ring())};
    };
    add("top", "A writer and a consumer, with an observer and without, 64 B", rate,
        {pair("watched", true), pair("alone", false)}, 10);
  }

  void overheads() {
    add_once("memory", "Shared memory for each 64 B entry beyond its bytes", "B",
             {{"entry", "shmq", std::bind_front(entry_memory_trial, effort_.ring_bytes)},
              {"group", "shmq_group", std::bind_front(group_memory_trial, effort_.ring_bytes)}},
             1);
    const auto count = [this](const char* name, const std::string& what, Cost cost) {
      add_once(
          name, what + " on one side of a polling round trip", "per million",
          {{"shmq", "shmq", std::bind_front(plain_cost_trial, cost, lapped_ring())},
           {"shmq_group", "shmq_group", std::bind_front(group_cost_trial, cost, lapped_ring())},
           {"shmq_list", "shmq_list", std::bind_front(list_cost_trial, cost, lapped_ring())},
           {"shmq_pubsub", "shmq_pubsub", std::bind_front(pubsub_cost_trial, cost, lapped_ring())}},
          100);
    };
    count("hot_path_syscalls", "System calls", Cost::system_calls);
    count("hot_path_allocations", "Allocations", Cost::allocations);
  }

  void disks() {
#ifdef SHMQ_BENCH_TOOLS
    const auto adds = [this](const char* name, const char* title, Syncing syncing,
                             std::size_t writers, int stretch) {
      add(name, title, "thousand/s",
          {{"redis", "redis", std::bind_front(durable_xadd_trial, syncing, writers)},
           {"shmq", "shmq", std::bind_front(durable_add_trial, syncing, writers)}},
          stretch);
    };
    adds("disk_always", "Synced adds, one writer, 64 B", Syncing::always, 1, 20);
    adds("disk_always_8", "Synced adds, eight writers, 64 B", Syncing::always, 8, 20);
    // Each round is long enough to have a sync in it.
    adds("disk_interval", "Adds synced every second, 64 B", Syncing::every_second, 1, 120);
    measures_.back().rounds = (effort_.rounds + 5) / 6;
    const std::size_t bytes = effort_.recovered_bytes;
    add("disk_recovery", "Reading and recovering " + std::to_string(bytes / mib) + " MiB", "ms",
        {{"read", "floor", std::bind_front(cold_read_trial, bytes)},
         {"shmq", "shmq", std::bind_front(recovery_trial, bytes)}});
    measures_.back().rounds = (effort_.rounds + 5) / 6;
#endif
  }

  void bridges() {
#ifdef SHMQ_BENCH_TOOLS
    add("bridge", "The bridge with a backlog, and its server's own pipelined XADD, 64 B", rate,
        {{"redis", "redis", pipelined_xadd_trial},
         {"push", "redis", push_trial},
         {"pull", "redis", pull_trial}},
        20);
#endif
  }

  void gateways() {
#ifdef SHMQ_BENCH_TOOLS
    const auto compare = [this](const std::string& name, const std::string& title, Load load) {
      for (const std::size_t pipeline : {1U, 16U}) {
        load.pipeline = pipeline;
        add("gateway_" + name + (pipeline == 1 ? "_single" : "_pipelined"),
            title + (pipeline == 1 ? "" : ", pipelined"), "thousand/s",
            {{"redis", "redis", std::bind_front(served_trial, Served::by_redis, load)},
             {"gateway", "redis", std::bind_front(served_trial, Served::by_gateway, load)}},
            5);
        measures_.back().rounds = (effort_.rounds + 3) / 4;
      }
    };
    using enum Request;
    for (const auto& [name, request] :
         std::initializer_list<std::pair<std::string, Request>>{{"xadd", xadd},
                                                                {"group", group},
                                                                {"xrange", xrange},
                                                                {"lpush", lpush},
                                                                {"rpop", rpop},
                                                                {"blpop", blpop},
                                                                {"publish1", publish_to_1},
                                                                {"publish100", publish_to_100},
                                                                {"set", set},
                                                                {"get", get}}) {
      compare("64b_" + name, "Served " + name + ", 64 B", {request, small_bytes, 50, 1, false});
      compare("64k_" + name, "Served " + name + ", 64 KiB", {request, 64 * kib, 8, 1, false});
      if (request == xadd || request == group || request == lpush || request == set) {
        compare("disk_" + name, "Served " + name + ", synced, 64 B",
                {request, small_bytes, 50, 1, true});
      }
    }
#endif
  }

  Effort effort_;
  std::vector<Measure> measures_;
};

}  // namespace

std::vector<Measure> plan(const Effort& effort) { return Planner(effort).all(); }

}  // namespace bench
