// The same clients against the gateway and against Redis, each on a private Unix socket.
#include <future>
#include <memory>
#include <optional>

#include "bridge/connection.hpp"
#include "core/redis_command.hpp"
#include "core/resp_load.hpp"
#include "gateway/gateway.hpp"
#include "measures/trials.hpp"

namespace bench {
namespace {

std::string encoded(shmq::bridge::Words words, std::size_t times = 1) {
  std::string bytes;
  for (; times > 0; --times) shmq::bridge::encode(bytes, words);
  return bytes;
}

template <Served served, bool is_on_disk>
class Host : Immovable {
 public:
  Host() {
    const shmq::Store store = shmq::Store::open(scratch_ / "probe");
    if (store.is_durable() != is_on_disk) throw Unavailable("/var/tmp is not on a disk");
    if constexpr (served == Served::by_redis) {
      redis_.emplace(
          redis_command(scratch_, {"--appendonly", is_on_disk ? "yes" : "no", "--appendfsync",
                                   "always", "--auto-aof-rewrite-percentage", "0",
                                   "--server-cpulist", std::to_string(two_cpus()[1])}),
          scratch_ / "log");
    } else {
      gateway_.emplace([this] {
        pin_to_side(1);
        shmq::gateway::serve(shmq::Store::open(scratch_ / "store"), {.socket = socket()});
      });
    }
    const auto connects = [this] {
      try {
        RespClient(socket()).run(encoded({"PING"}), 1);
        return true;
      } catch (const std::runtime_error&) {
        return false;
      }
    };
    redis_ ? redis_->await_ready(connects) : await("the gateway", connects);
  }

  [[nodiscard]] std::string socket() const { return scratch_ / "socket"; }

 private:
  Scratch scratch_{is_on_disk ? "/var/tmp" : "/dev/shm"};
  std::optional<Program> redis_;
  std::optional<Process> gateway_;
};

/// One round of a load: a number of pipelines, which the parties share out as they finish.
class Session : Immovable {
 public:
  /// How many pipelines warm the keys, the connections and their buffers up.
  static std::size_t warm_up(const Load& load) {
    return load.request == Request::publish_to_100 ? 2 : 2 * load.clients;
  }

  Session(const std::string& socket, const Load& load, std::size_t pipelines)
      : socket_(socket),
        load_(load),
        pipelines_(pipelines),
        requests_((warm_up(load) + pipelines) * load.pipeline) {
    prepare();
    const std::size_t parties = load.request == Request::publish_to_100 ? 1 : load.clients;
    for (std::size_t index = 0; index < parties; ++index) add_party("k" + std::to_string(index));
  }

  /// Millions of requests a second. It checks their effect, so that errors cannot pass for speed.
  double measure() {
    // On a thread, so that only the clients are pinned, and no later measure.
    const double rate =
        std::async(std::launch::async, [this] {
          pin_to_side(0);
          left_ = warm_up(load_);
          play_all(parties_);
          left_ = pipelines_;
          const Time start = Clock::now();
          play_all(parties_);
          return million_per_second(pipelines_ * load_.pipeline, Clock::now() - start);
        }).get();
    if (load_.request == Request::xadd) expect({"XLEN", "bench"}, requests_ + 1);
    if (load_.request == Request::lpush) expect({"LLEN", "bench"}, requests_);
    if (load_.request == Request::rpop) expect({"LLEN", "bench"}, 0);
    if (load_.request == Request::group && acknowledged_ != requests_) {
      throw std::runtime_error("not every entry was acknowledged");
    }
    admin_.run(encoded({"FLUSHALL"}), 1);
    return rate;
  }

 private:
  [[nodiscard]] std::string range_count() const { return load_.bytes == small_bytes ? "100" : "4"; }

  void fill(shmq::bridge::Words command, std::size_t count) {
    for (std::size_t step = 0; count > 0; count -= step) {
      step = std::min<std::size_t>(count, 256);
      admin_.run(encoded(command, step), step);
    }
  }

  void prepare() {
    const shmq::bridge::Words add{"XADD", "bench", "*", "payload", payload_};
    if (load_.request == Request::xadd) fill(add, 1);
    if (load_.request == Request::xrange) fill(add, 200);
    if (load_.request == Request::rpop) fill({"LPUSH", "bench", payload_}, requests_);
    if (load_.request != Request::group) return;
    fill(add, requests_);
    fill({"XGROUP", "CREATE", "bench", "g", "0"}, 1);
  }

  void expect(shmq::bridge::Words question, std::size_t answer) {
    admin_.run(encoded(question), 1);
    if (std::cmp_not_equal(admin_.last_integer, answer)) {
      throw std::runtime_error("the key's length does not fit the requests");
    }
  }

  bool take_pipeline() { return left_ != 0 && left_-- != 0; }

  // The party's first client sends the command, and each of its clients gets a reply for that.
  void repeat(Party& party, shmq::bridge::Words command) {
    party.play = [this, &party, bytes = encoded(command, load_.pipeline)]() -> std::size_t {
      if (!take_pipeline()) return 0;
      party.clients.front().send(bytes);
      return load_.pipeline * party.clients.size();
    };
  }

  void publish(Party& party, const std::string& channel, std::size_t subscribers) {
    for (; subscribers > 0; --subscribers) {
      party.clients.emplace_back(socket_).run(encoded({"SUBSCRIBE", channel}), 1);
    }
    repeat(party, {"PUBLISH", channel, payload_});
  }

  // One client blocks on an empty list, and then another pushes to it.
  void hand_over(Party& party, const std::string& key) {
    party.clients.emplace_back(socket_);
    repeat(party, {"RPUSH", key, payload_});
    party.play = [this, &party, push = party.play,
                  pops = encoded({"BLPOP", key, "0"}, load_.pipeline)] {
      if (left_ != 0) party.clients.back().send(pops);
      return push();
    };
  }

  // A pipeline of reads of one entry each, and then one of their acks.
  void read_and_ack(Party& party, const std::string& consumer) {
    fill({"XGROUP", "CREATECONSUMER", "bench", "g", consumer}, 1);
    RespClient& client = party.clients.front();
    client.ids = &ids_.emplace_back();
    repeat(party, {"XREADGROUP", "GROUP", "g", consumer, "COUNT", "1", "STREAMS", "bench", ">"});
    party.play = [this, &client, read = party.play] {
      if (client.ids->empty()) return read();
      std::string acks;
      for (const std::string& id : *client.ids)
        shmq::bridge::encode(acks, {"XACK", "bench", "g", id});
      client.send(acks);
      acknowledged_ += client.ids->size();
      client.ids->clear();
      return load_.pipeline;
    };
  }

  void add_party(const std::string& name) {
    Party& party = parties_.emplace_back();
    party.clients.emplace_back(socket_);
    switch (load_.request) {
      case Request::xadd:
        return repeat(party, {"XADD", "bench", "*", "payload", payload_});
      case Request::group:
        return read_and_ack(party, name);
      case Request::xrange:
        return repeat(party, {"XRANGE", "bench", "-", "+", "COUNT", range_count()});
      case Request::lpush:
        return repeat(party, {"LPUSH", "bench", payload_});
      case Request::rpop:
        return repeat(party, {"RPOP", "bench"});
      case Request::blpop:
        return hand_over(party, name);
      case Request::publish_to_1:
        return publish(party, name, 1);
      case Request::publish_to_100:
        return publish(party, name, 100);
      case Request::set:
        return repeat(party, {"SET", name, payload_});
      case Request::get:
        fill({"SET", name, payload_}, 1);
        return repeat(party, {"GET", name});
    }
  }

  std::string socket_;
  Load load_;
  std::size_t pipelines_;
  std::size_t requests_;  // With the warm-up's.
  std::size_t left_ = 0;
  std::size_t acknowledged_ = 0;
  std::string payload_ = std::string(load_.bytes, 'x');
  RespClient admin_{socket_};
  std::deque<std::vector<std::string>> ids_;
  std::deque<Party> parties_;
};

template <Served served, bool is_on_disk>
Trial trial_on(const Load& load) {
  const auto host = shared_service<Host<served, is_on_disk>>();
  // Each round's rate sizes the next.
  const std::size_t least = Session::warm_up(load);
  double rate = Session(host->socket(), load, least).measure();
  return [=](Duration length) mutable {
    // No more than a key of the default size holds.
    const std::size_t most = 128 * mib / (load.bytes + 64) / load.pipeline;
    const auto wanted = static_cast<std::size_t>(1e6 * rate * seconds(length)) / load.pipeline;
    rate =
        Session(host->socket(), load, std::clamp(wanted, least, std::max(least, most))).measure();
    return Round{1000 * rate};
  };
}

}  // namespace

Trial served_trial(Served served, const Load& load) {
  if (served == Served::by_redis) {
    return load.is_on_disk ? trial_on<Served::by_redis, true>(load)
                           : trial_on<Served::by_redis, false>(load);
  }
  return load.is_on_disk ? trial_on<Served::by_gateway, true>(load)
                         : trial_on<Served::by_gateway, false>(load);
}

}  // namespace bench
