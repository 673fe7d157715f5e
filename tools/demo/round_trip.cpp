#include "demo/round_trip.hpp"

#include <cstdint>
#include <optional>
#include <stdexcept>

#include <shmq/shmq.hpp>

#include "demo/children.hpp"
#include "demo/shared_array.hpp"

namespace shmq::demo {
namespace {

constexpr StreamOptions small_stream{.capacity = std::uint64_t{1} << 20};

/// One process's end of the conversation.
class Endpoint {
 public:
  Endpoint(const Store& store, const char* sends_on, const char* receives_on)
      : outbox_(store.stream(sends_on, small_stream)),
        inbox_(store.stream(receives_on, small_stream).group("listeners").consumer("only")) {}

  void send(const Payload& payload) {
    outbox_.add(Message::raw(payload.bytes()), {.block = patience});
  }

  Payload receive(std::uint64_t round) {
    const Batch batch = inbox_.read({.count = 1, .block = patience});
    if (batch.empty()) fail(round, "did not arrive");
    const std::optional<Payload> payload = Payload::verify(batch.front().payload());
    if (!payload || payload->number() != round) fail(round, "is not the one that was sent");
    if (!inbox_.ack(batch.front().id())) fail(round, "was not pending");
    return *payload;
  }

 private:
  [[noreturn]] static void fail(std::uint64_t round, const char* what) {
    throw std::runtime_error("the entry of round " + std::to_string(round) + " " + what);
  }

  Stream outbox_;
  Consumer inbox_;
};

}  // namespace

std::vector<Clock::duration> run_round_trips(const std::string& store, std::size_t rounds) {
  const SharedArray<Clock::duration> times(rounds + 1);
  Children children;
  children.start("echo", [&] {
    Endpoint endpoint(Store::open(store), "replies", "requests");
    for (std::size_t round = 0; round < times.size(); ++round) {
      endpoint.send(endpoint.receive(round));
    }
  });
  children.start("caller", [&] {
    Endpoint endpoint(Store::open(store), "requests", "replies");
    for (std::size_t round = 0; round < times.size(); ++round) {
      endpoint.send(Payload(round, Clock::now()));
      const Payload reply = endpoint.receive(round);
      times[round] = Clock::now() - reply.sent();
    }
  });
  children.wait_for_all();
  return {times.begin() + 1, times.end()};  // The first round waits for the other process to start.
}

}  // namespace shmq::demo
