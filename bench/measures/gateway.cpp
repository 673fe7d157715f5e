// redis-benchmark against the gateway and against Redis, each on a private Unix socket.
#include <memory>
#include <optional>

#include "bridge/connection.hpp"
#include "core/redis_command.hpp"
#include "gateway/gateway.hpp"
#include "measures/trials.hpp"

namespace bench {
namespace {

using Arguments = std::vector<std::string>;

template <Served served>
class Host : Immovable {
 public:
  Host() {
    if constexpr (served == Served::by_redis) {
      redis_.emplace(redis_command(scratch_), scratch_ / "log");
    } else {
      gateway_.emplace([this] {
        shmq::gateway::serve(shmq::Store::open(scratch_ / "store"), {.socket = socket_});
      });
    }
    const auto connects = [this] {
      try {
        connection_.emplace(shmq::bridge::Address{socket_}, waiter_);
      } catch (const shmq::bridge::Outage&) {
      }
      return connection_.has_value();
    };
    redis_ ? redis_->await_ready(connects) : await("the gateway", connects);
  }

  /// Requests a second. It checks that they had their effect, so that errors cannot pass for speed.
  double measure(Request request, std::size_t count, std::size_t pipeline) {
    const std::string payload(small_bytes, 'x');
    ask("DEL");
    if (request == Request::rpop) run({"LPUSH", "bench", payload}, count, longest_pipeline);
    const double rate =
        run(request == Request::xadd    ? Arguments{"XADD", "bench", "*", "payload", payload}
            : request == Request::lpush ? Arguments{"LPUSH", "bench", payload}
                                        : Arguments{"RPOP", "bench"},
            count, pipeline);
    if (ask(request == Request::xadd ? "XLEN" : "LLEN") != (request == Request::rpop ? 0 : count)) {
      throw std::runtime_error("the key's length does not fit the requests");
    }
    return rate;
  }

  static constexpr std::size_t longest_pipeline = 64;

 private:
  std::size_t ask(std::string_view command) {
    std::string bytes;
    shmq::bridge::encode(bytes, {command, "bench"});
    connection_->send(bytes);
    const shmq::bridge::Reply reply = connection_->receive();
    if (reply->type == REDIS_REPLY_ERROR) throw std::runtime_error(reply->str);
    return static_cast<std::size_t>(reply->integer);
  }

  double run(const Arguments& request, std::size_t count, std::size_t pipeline) {
    Arguments command{
        "redis-benchmark",       "--csv", "-s", socket_, "-n", std::to_string(count), "-P",
        std::to_string(pipeline)};
    command.insert(command.end(), request.begin(), request.end());
    Program benchmark(command, scratch_ / "report");
    benchmark.finish();
    // The last line is "REQUEST","RATE",...
    const std::string report = benchmark.output();
    const std::size_t before_rate = report.find("\",\"", report.rfind("\n\""));
    if (before_rate == std::string::npos) throw std::runtime_error("no rate in: " + report);
    return std::stod(report.substr(before_rate + 3));
  }

  Scratch scratch_;
  const std::string socket_ = scratch_ / "socket";
  std::optional<Program> redis_;
  std::optional<Process> gateway_;
  shmq::bridge::Waiter waiter_{{}};
  std::optional<shmq::bridge::Connection> connection_;
};

template <Served served>
Trial trial_on(Request request, std::size_t pipeline) {
  return [=, host = shared_service<Host<served>>()](Duration length) {
    // About `length` of work, in whole pipelines, and no more than a key of the default size holds.
    constexpr std::size_t step = Host<served>::longest_pipeline;
    const auto wanted = static_cast<std::size_t>(length / (pipeline == 1 ? 5us : 1us));
    const std::size_t count = std::clamp<std::size_t>(wanted, 10'000, 1'000'000) / step * step;
    return Round{host->measure(request, count, pipeline) / 1e6};
  };
}

}  // namespace

Trial redis_benchmark_trial(Served served, Request request, std::size_t pipeline) {
  return served == Served::by_redis ? trial_on<Served::by_redis>(request, pipeline)
                                    : trial_on<Served::by_gateway>(request, pipeline);
}

}  // namespace bench
