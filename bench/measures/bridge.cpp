// The bridge against the most that its server can take, on a private Unix socket.
#include <memory>
#include <thread>

#include <shmq/shmq.hpp>

#include "bridge/bridge.hpp"
#include "bridge/connection.hpp"
#include "core/redis_command.hpp"
#include "measures/trials.hpp"

namespace bench {
namespace {

namespace bridge = shmq::bridge;

constexpr std::size_t window = 256;

class Server : Immovable {
 public:
  Server() {
    program_.await_ready([this] {
      try {
        connection_.emplace(address, waiter_);
      } catch (const bridge::Outage&) {
      }
      return connection_.has_value();
    });
  }

  void empty() {
    std::string command;
    bridge::encode(command, {"FLUSHALL", "SYNC"});
    connection_->send(command);
    receive(1);
  }

  /// The commands are encoded beforehand and two windows are in flight, so it never waits for us.
  void add(std::size_t entries) {
    std::string commands;
    for (std::size_t index = 0; index < window; ++index) {
      bridge::encode(commands, {"XADD", "bench", "*", "payload", std::string(small_bytes, 'x')});
    }
    connection_->send(commands);
    for (std::size_t sent = window; sent < entries; sent += window) {
      connection_->send(commands);
      receive(window);
    }
    receive(window);
  }

  Scratch scratch;
  const bridge::Address address{scratch / "socket"};

 private:
  void receive(std::size_t replies) {
    for (; replies > 0; --replies) {
      const bridge::Reply reply = connection_->receive();
      if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(reply->str);
    }
  }

  Program program_{redis_command(scratch), scratch / "log"};
  bridge::Waiter waiter_{{}};
  std::optional<bridge::Connection> connection_;
};

/// As many as take about `length` at a million a second.
std::size_t entries_for(Duration length) {
  return (static_cast<std::size_t>(length / 1us) / window + 1) * window;
}

/// From the bridge's start until `is_done`.
template <class Copy>
Duration time_bridge(Copy copy, const shmq::Store& store, const Server& server,
                     const std::function<bool()>& is_done) {
  const bridge::Server remote{server.address};
  const bridge::Job job{.stream = "bench",
                        .server = remote,
                        .key = "bench",
                        .group = "bridge",
                        .notify = [](const std::string& /*line*/) {}};
  const Time start = Clock::now();
  const Process process([&] { copy(store, job, {}); });
  await("the bridge", is_done);
  return Clock::now() - start;
}

}  // namespace

Trial pipelined_xadd_trial() {
  return [server = shared_service<Server>()](Duration length) {
    const std::size_t entries = entries_for(length);
    server->empty();
    const Time start = Clock::now();
    server->add(entries);
    return Round{million_per_second(entries, Clock::now() - start)};
  };
}

Trial push_trial() {
  return [server = shared_service<Server>()](Duration length) {
    const std::size_t entries = entries_for(length);
    server->empty();
    const shmq::Store store = shmq::Store::open(server->scratch / "store");
    store.destroy_stream("bench");
    const shmq::Stream stream = store.stream("bench");
    const std::string payload(small_bytes, 'x');
    for (std::size_t index = 0; index < entries; ++index) stream.add(shmq::Message::raw(payload));
    const shmq::Group group = stream.group("bridge");
    const auto is_done = [&] { return group.lag() == 0; };
    return Round{million_per_second(entries, time_bridge(bridge::push, store, *server, is_done))};
  };
}

Trial pull_trial() {
  return [server = shared_service<Server>()](Duration length) {
    const std::size_t entries = entries_for(length);
    server->empty();
    server->add(entries);
    const shmq::Store store = shmq::Store::open(server->scratch / "store");
    store.destroy_stream("bench");
    const shmq::Stream stream = store.stream("bench");
    const auto is_done = [&] { return stream.length() == entries; };
    return Round{million_per_second(entries, time_bridge(bridge::pull, store, *server, is_done))};
  };
}

}  // namespace bench
