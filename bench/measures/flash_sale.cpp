// The flash sale of tools/examples, beside the same sale as a Lua script in Redis.
#include <atomic>
#include <future>
#include <string>

#include "bridge/connection.hpp"
#include "core/redis_command.hpp"
#include "core/resp_load.hpp"
#include "examples/flash_sale/sale.hpp"
#include "measures/trials.hpp"

namespace bench {
namespace {

constexpr std::string_view sale_script = R"(#!lua name=sale
redis.register_function('attempt', function(_, args)
  if redis.call('SISMEMBER', 'buyers', args[1]) == 1 then return 1 end
  if redis.call('GET', 'stock') == '0' then return 3 end
  redis.call('DECR', 'stock')
  redis.call('SADD', 'buyers', args[1])
  redis.call('XADD', 'orders', '*', 'buyer', args[1])
  return 0
end))";

std::string buyer_name(std::size_t number) { return "buyer-" + std::to_string(number); }

std::string one_command(shmq::bridge::Words words) {
  std::string bytes;
  shmq::bridge::encode(bytes, words);
  return bytes;
}

void check_sold(std::size_t sold, const Rush& rush) {
  if (sold != rush.items) throw std::runtime_error("the sale has not sold exactly its stock");
}

}  // namespace

Trial sale_trial(const Rush& rush) {
  std::vector<std::string> buyers;
  while (buyers.size() < rush.attempts) buyers.push_back(buyer_name(buyers.size()));
  return [rush, buyers](Duration) {
    const Scratch scratch;
    const auto open_sale = [&] { return flash_sale::Sale(shmq::Store::open(scratch / "store")); };
    std::array sales{open_sale(), open_sale()};
    sales[0].open(static_cast<std::int64_t>(rush.items));
    const auto serve = [&](std::size_t front) {
      std::size_t sold = 0;
      for (std::size_t next = front; next < buyers.size(); next += sales.size())
        sold += sales.at(front).attempt(buyers[next]) == flash_sale::Answer::accepted ? 1U : 0U;
      return sold;
    };
    const Time start = Clock::now();
    std::array fronts{std::async(std::launch::async, [&] { return pin_to_side(0), serve(0); }),
                      std::async(std::launch::async, [&] { return pin_to_side(1), serve(1); })};
    check_sold(fronts[0].get() + fronts[1].get(), rush);
    return Round{million_per_second(rush.attempts, Clock::now() - start)};
  };
}

Trial lua_sale_trial(const Rush& rush, std::size_t pipeline) {
  const auto scratch = std::make_shared<Scratch>();
  const auto server = std::make_shared<Program>(redis_command(*scratch), *scratch / "log");
  server->await_ready([&] {
    try {
      RespClient(*scratch / "socket").run(one_command({"FUNCTION", "LOAD", sale_script}), 1);
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  });
  std::vector<std::string> pipelines(rush.attempts / pipeline);
  for (std::size_t number = 0; number < pipelines.size() * pipeline; ++number)
    pipelines[number / pipeline] += one_command({"FCALL", "attempt", "0", buyer_name(number)});
  return [scratch, server, rush, pipeline, pipelines](Duration) {
    RespClient control(*scratch / "socket");
    control.run(one_command({"FLUSHALL", "SYNC"}) +
                    one_command({"SET", "stock", std::to_string(rush.items)}),
                2);
    std::size_t sent = 0;
    std::deque<Party> parties(50);
    for (Party& party : parties) {
      party.play = [&, &client = party.clients.emplace_back(*scratch / "socket")]() -> std::size_t {
        if (sent == pipelines.size()) return 0;
        client.send(pipelines[sent++]);
        return pipeline;
      };
    }
    const Time start = Clock::now();
    play_all(parties);
    const Duration elapsed = Clock::now() - start;
    control.run(one_command({"XLEN", "orders"}), 1);
    check_sold(static_cast<std::size_t>(control.last_integer), rush);
    return Round{million_per_second(rush.attempts, elapsed), {}, {}};
  };
}

}  // namespace bench
