// shmq_microbench: the two-process round trip beside the floors, and what each call costs within
// one process.
#include <array>
#include <iostream>
#include <random>
#include <string>

#include <benchmark/benchmark.h>
#include <shmq/shmq.h>

#include "measures/plan.hpp"
#include "peers/shmq.hpp"

namespace bench {
namespace {

Measure beside_floor(const std::string& name, const std::string& peer) {
  for (Measure& measure : plan({})) {
    std::erase_if(measure.entrants, [&](const Entrant& entrant) {
      return entrant.peer != "floor" && entrant.peer != peer;
    });
    if (measure.name == name) return measure;
  }
  throw std::logic_error("no measure is named " + name);
}

/// The time is shmq's median in the machine's commoner state. Counters give each state's figures.
void round_trip(benchmark::State& state, const char* measure, const char* peer) {
  std::array<Result, 1> results;
  for ([[maybe_unused]] auto iteration : state) {
    results = {run(beside_floor(measure, peer), [](std::size_t /*done*/) {})};
    summarise(results);
    const std::vector<Outcome>& outcomes = results[0].outcomes;
    for (const Outcome& outcome : outcomes) {
      if (outcome.status != Status::measured) return state.SkipWithError(outcome.reason.c_str());
    }

    Summary commonest;
    for (const Summary& own : outcomes.back().summaries) {
      if (own.rounds > commonest.rounds) commonest = own;
      const Summary* floor = outcomes.front().in(own.state);
      if (floor == nullptr) continue;
      const std::string prefix =
          own.state == State::any ? "" : name_of(own.state) + std::string("_");
      state.counters[prefix + "floor_ns"] = floor->value;
      state.counters[prefix + "ratio"] = own.value / floor->value;
      state.counters[prefix + "p99_ratio"] = own.tail->p99 / floor->tail->p99;
    }
    if (commonest.rounds == 0) return state.SkipWithError("the machine is too busy to measure");
    state.SetIterationTime(commonest.value / 1e9);
  }
}

void played_once(benchmark::internal::Benchmark* benchmark) {
  benchmark->Iterations(1)->UseManualTime();
}

BENCHMARK_CAPTURE(round_trip, polling, "round_trip", "shmq")->Apply(played_once);
BENCHMARK_CAPTURE(round_trip, polling_group, "round_trip", "shmq_group")->Apply(played_once);
BENCHMARK_CAPTURE(round_trip, sleeping, "round_trip_sleeping", "shmq")->Apply(played_once);
BENCHMARK_CAPTURE(round_trip, sleeping_group, "round_trip_sleeping", "shmq_group")
    ->Apply(played_once);

/// A prefaulted stream that drops its oldest entries.
struct Fixture {
  /// As many small entries as the stream is sure to hold.
  static constexpr std::size_t stock = 64 * kib;

  Scratch scratch;
  shmq::Stream stream = open_stream(scratch, {16 * mib, shmq::Policy::drop_oldest});
  std::vector<Word> payload;

  explicit Fixture(std::size_t payload_bytes = small_bytes)
      : payload(payload_bytes / sizeof(Word)) {
    throw_if_interrupted();
    fill(payload, 0);
    stream.prefault();
  }

  std::vector<shmq::Id> restock() const {
    std::vector<shmq::Id> ids(stock);
    for (shmq::Id& id : ids) id = stream.add(message_of(payload));
    return ids;
  }
};

std::size_t argument(const benchmark::State& state) {
  return static_cast<std::size_t>(state.range(0));
}

/// Times `operation`, which handles `items` entries. `refill` runs untimed before each stock.
template <class Operation, class Refill>
void repeat(benchmark::State& state, std::size_t items, const Operation& operation,
            const Refill& refill) {
  std::size_t left = 0;
  for ([[maybe_unused]] auto iteration : state) {
    if (left == 0) {
      state.PauseTiming();
      refill();
      left = Fixture::stock / items;
      state.ResumeTiming();
    }
    --left;
    benchmark::DoNotOptimize(operation());
  }
  state.SetItemsProcessed(state.iterations() * static_cast<std::int64_t>(items));
}

template <class Operation>
void repeat(benchmark::State& state, std::size_t items, const Operation& operation) {
  repeat(state, items, operation, [] {});
}

const shmq::Batch& verified(const shmq::Batch& batch, std::size_t count) {
  if (batch.size() != count) throw std::runtime_error("a read came back short");
  for (const shmq::Entry& entry : batch) check(words_of(entry), small_words, 0);
  return batch;
}

void add(benchmark::State& state) {
  const Fixture fixture(argument(state));
  repeat(state, 1, [&] { return fixture.stream.add(message_of(fixture.payload)); });
}
BENCHMARK(add)->ArgName("bytes")->Arg(64)->Arg(4096);

void producer_add(benchmark::State& state) {
  const Fixture fixture(argument(state));
  shmq::Producer producer = fixture.stream.producer();
  repeat(state, 1, [&] { return producer.add(message_of(fixture.payload)); });
}
BENCHMARK(producer_add)->ArgName("bytes")->Arg(64)->Arg(4096);

/// The same adds through shmq.h, with a raw payload or with the fields of add_fields().
void c_add(benchmark::State& state, bool by_producer, bool has_fields, bool has_timeout) {
  const Fixture fixture;
  shmq_store* store = nullptr;
  shmq_stream* stream = nullptr;
  shmq_producer* producer = nullptr;
  if (shmq_store_open((fixture.scratch / "store").c_str(), nullptr, &store) != SHMQ_OK ||
      shmq_stream_open(store, fixture.stream.name().c_str(), nullptr, &stream) != SHMQ_OK ||
      shmq_producer_open(stream, &producer) != SHMQ_OK) {
    return state.SkipWithError(shmq_last_error());
  }
  const std::array<shmq_field, 2> fields{{{{"user", 4}, {"42", 2}}, {{"item", 4}, {"7", 1}}}};
  const shmq_message message{
      fields.data(), has_fields ? 2U : 0U, {fixture.payload.data(), has_fields ? 0 : small_bytes}};
  shmq_add_options waiting{};
  waiting.size = sizeof waiting;
  waiting.block_ns = 1'000'000;
  const shmq_add_options* const options = has_timeout ? &waiting : nullptr;
  shmq_id id{};
  if (by_producer) {
    repeat(state, 1, [&] { return shmq_producer_add(producer, &message, options, &id); });
  } else {
    repeat(state, 1, [&] { return shmq_stream_add(stream, &message, options, &id); });
  }
  if (fixture.stream.last_id() != shmq::Id{id.ms, id.seq}) state.SkipWithError("an add has failed");
  shmq_producer_free(producer);
  shmq_stream_free(stream);
  shmq_store_free(store);
}
BENCHMARK_CAPTURE(c_add, stream, false, false, false);
BENCHMARK_CAPTURE(c_add, producer, true, false, false);
BENCHMARK_CAPTURE(c_add, fields, false, true, false);
BENCHMARK_CAPTURE(c_add, timeout, false, false, true);

void add_fields(benchmark::State& state) {
  const Fixture fixture;
  repeat(state, 1, [&] { return fixture.stream.add({{"user", "42"}, {"item", "7"}}); });
}
BENCHMARK(add_fields);

void add_capped(benchmark::State& state) {
  const Fixture fixture;
  const shmq::AddOptions options{.max_length = 1000};
  repeat(state, 1, [&] { return fixture.stream.add(message_of(fixture.payload), options); });
}
BENCHMARK(add_capped);

void add_batch(benchmark::State& state) {
  const Fixture fixture;
  const std::vector<shmq::Message> messages(argument(state), message_of(fixture.payload));
  repeat(state, messages.size(), [&] { return fixture.stream.add_batch(messages); });
}
BENCHMARK(add_batch)->ArgName("count")->Arg(64);

void reserve_commit(benchmark::State& state) {
  const Fixture fixture;
  repeat(state, 1, [&] {
    shmq::Reservation reservation = fixture.stream.reserve(small_bytes);
    fill(as_writable_words(reservation.bytes().data(), small_bytes), 0);
    return reservation.commit();
  });
}
BENCHMARK(reserve_commit);

void plain_read(benchmark::State& state) {
  const Fixture fixture;
  shmq::Reader reader = fixture.stream.reader();
  const shmq::ReadOptions options{.count = argument(state)};
  repeat(
      state, options.count, [&] { return verified(reader.read(options), options.count).size(); },
      [&] { fixture.restock(); });
}
BENCHMARK(plain_read)->ArgName("count")->Arg(1)->Arg(64);

void empty_read(benchmark::State& state) {
  const Fixture fixture;
  shmq::Reader reader = fixture.stream.reader();
  repeat(state, 1, [&] { return reader.read().size(); });
}
BENCHMARK(empty_read);

void group_read(benchmark::State& state) {
  const Fixture fixture;
  shmq::Consumer consumer = fixture.stream.group("bench").consumer("bench");
  const shmq::ReadOptions options{.count = argument(state)};
  const bool acknowledge = state.range(1) != 0;
  const auto read = [&] {
    const shmq::Batch batch = consumer.read(options);
    verified(batch, options.count);
    return acknowledge ? consumer.ack(batch) : 0;
  };
  repeat(state, options.count, read, [&] { fixture.restock(); });
}
BENCHMARK(group_read)->ArgNames({"count", "ack"})->ArgsProduct({{1, 64}, {0, 1}});

/// In delivery order, but long after the read.
void ack_by_id(benchmark::State& state) {
  const Fixture fixture;
  shmq::Consumer consumer = fixture.stream.group("bench").consumer("bench");
  std::vector<shmq::Id> ids;
  std::size_t next = 0;
  const auto ack = [&] {
    if (!consumer.ack(ids[next++])) throw std::runtime_error("an entry was not pending");
    return next;
  };
  repeat(state, 1, ack, [&] {
    ids = fixture.restock();
    next = 0;
    while (!consumer.read().empty()) {
    }
  });
}
BENCHMARK(ack_by_id);

void seek_and_read(benchmark::State& state) {
  const Fixture fixture;
  std::vector<shmq::Id> ids = fixture.restock();
  ids.pop_back();
  shmq::Reader reader = fixture.stream.reader();
  std::minstd_rand random;
  repeat(state, 1, [&] {
    reader.seek(shmq::Start::after(ids[random() % ids.size()]));
    return verified(reader.read({.count = 1}), 1).size();
  });
}
BENCHMARK(seek_and_read);

void newest_64(benchmark::State& state) {
  const Fixture fixture;
  fixture.restock();
  repeat(state, 64,
         [&] { return verified(fixture.stream.reverse_range({.count = 64}), 64).size(); });
}
BENCHMARK(newest_64);

void length(benchmark::State& state) {
  const Fixture fixture;
  fixture.restock();
  repeat(state, 1, [&] { return fixture.stream.length(); });
}
BENCHMARK(length);

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  benchmark::Initialize(&argc, argv);
  if (benchmark::ReportUnrecognizedArguments(argc, argv)) return EXIT_FAILURE;
  bench::watch_for_interrupts();
  try {
    benchmark::RunSpecifiedBenchmarks();
  } catch (const std::exception& error) {
    std::cerr << "shmq_microbench: " << error.what() << '\n';
    return EXIT_FAILURE;
  }
  benchmark::Shutdown();
  return EXIT_SUCCESS;
}
