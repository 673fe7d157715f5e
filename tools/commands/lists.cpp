// The list commands.
#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstdlib>
#include <vector>

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

// Fractional seconds, rounded up to the millisecond. Zero is for ever.
Duration parse_timeout(std::string_view word) {
  using std::chrono::milliseconds;
  const std::string text(word);
  char* end = nullptr;
  errno = 0;
  const long double seconds = std::strtold(text.c_str(), &end);
  if (text.empty() || std::isspace(static_cast<unsigned char>(text[0])) != 0 ||
      end != text.c_str() + text.size() || std::isnan(seconds) ||
      (errno == ERANGE && (std::isinf(seconds) || seconds == 0))) {
    throw Refusal{"ERR timeout is not a float or out of range"};
  }
  const long double ms = std::ceil(seconds * 1000);
  if (ms < 0) throw Refusal{"ERR timeout is negative"};
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  if (ms > static_cast<long double>(INT64_MAX - std::chrono::floor<milliseconds>(now).count())) {
    throw Refusal{"ERR timeout is out of range"};
  }
  const milliseconds block(static_cast<std::int64_t>(ms));
  const bool endless = block.count() == 0 || block > std::chrono::floor<milliseconds>(forever);
  return endless ? forever : Duration(block);
}

Side take_side(Arguments& args) {
  if (args.take_keyword("LEFT")) return Side::left;
  if (!args.take_keyword("RIGHT")) refuse_syntax();
  return Side::right;
}

Array elements_of(const Batch& batch) {
  Array elements;
  elements.reserve(batch.size());
  for (const Entry& entry : batch) elements.emplace_back(Bulk(entry[payload_field]));
  return elements;
}

Reply push(Call& call, Side side) {
  const auto list = call.keys.list(call.args.take());
  return count_reply(list->push_and_count(side, call.args.rest()));
}

Reply push_existing(Call& call, Side side) {
  const auto list = call.keys.list(call.args.take());
  return count_reply(list->push_if_exists(side, call.args.rest()));
}

// In one step, unless so many large elements could overspend the budget.
Array pop_within(List& list, Side side, std::size_t count, ReplyBudget& budget) {
  Array elements;
  for (std::size_t largest = std::size_t{64} << 10; elements.size() < count;) {
    const std::size_t wanted = std::min(count - elements.size(), budget.room_for(largest));
    if (wanted == 0) break;
    Batch batch;
    try {
      batch = list.pop_batch(side, {.count = wanted});
    } catch (const Error&) {
      if (elements.empty()) throw;  // Else those that have left the list must reach the client.
    }
    for (const Entry& entry : batch) {
      largest = std::max(largest, entry.payload().size());
      budget.spend(entry.payload().size());
      elements.emplace_back(Bulk(entry[payload_field]));
    }
    if (batch.size() < wanted) break;
  }
  return elements;
}

Reply pop(Call& call, Side side) {
  const auto list = call.keys.list(call.args.take());
  if (call.args.empty()) return bulk_or_null(list->pop(side));
  constexpr std::string_view complaint = "ERR value is out of range, must be positive";
  const std::int64_t count = parse_integer(call.args.take(), complaint);
  if (count < 0) throw Refusal{complaint};
  if (count == 0) return list->length() == 0 ? Reply(NullArray{}) : Reply(Array{});
  Array elements = pop_within(*list, side, static_cast<std::size_t>(count), call.budget);
  if (elements.empty()) return NullArray{};
  return elements;
}

Reply blocking_pop(Call& call, Side side) {
  const Duration block = parse_timeout(call.args.rest().back());
  const auto start = std::chrono::steady_clock::now();
  std::vector<std::shared_ptr<List>> lists;
  const Words keys = call.args.rest().first(call.args.size() - 1);
  for (const std::string_view key : keys) lists.push_back(call.keys.list(key));
  for (std::optional<Selector> selector;;) {
    for (const auto& list : lists) {
      if (auto element = list->pop(side)) return array_of(list->name(), *std::move(element));
    }
    if (call.suspension != nullptr) {
      *call.suspension = Suspension{Suspension::Kind::list, keys, block};
      return NullArray{};
    }
    const Duration spent = std::chrono::steady_clock::now() - start;
    if (spent >= block || call.stop.stop_requested()) return NullArray{};
    if (!selector) {
      selector.emplace();
      for (const auto& list : lists) selector->add(*list);
    }
    selector->wait({.block = block == forever ? forever : block - spent, .stop = call.stop});
  }
}

enum class Waits : std::uint8_t { no, yes };

// Takes the two sides from the arguments, unless it is given them.
Reply move(Call& call, Waits waits, std::optional<std::pair<Side, Side>> sides = std::nullopt) {
  const Words source_key = call.args.rest().first(1);
  const auto source = call.keys.list(call.args.take());
  const auto target = call.keys.list(call.args.take());
  const Side from = sides ? sides->first : take_side(call.args);
  const Side to = sides ? sides->second : take_side(call.args);
  const Duration block = waits == Waits::yes ? parse_timeout(call.args.take()) : Duration::zero();
  const bool suspends = call.suspension != nullptr;
  auto element = source->move_to(*target, from, to,
                                 {.block = suspends ? Duration::zero() : block, .stop = call.stop});
  if (element || waits == Waits::no) return bulk_or_null(std::move(element));
  if (suspends) *call.suspension = Suspension{Suspension::Kind::list, source_key, block};
  return NullArray{};
}

constexpr std::pair right_to_left{Side::right, Side::left};

}  // namespace

Reply lpush(Call& call) { return push(call, Side::left); }
Reply rpush(Call& call) { return push(call, Side::right); }
Reply lpushx(Call& call) { return push_existing(call, Side::left); }
Reply rpushx(Call& call) { return push_existing(call, Side::right); }
Reply lpop(Call& call) { return pop(call, Side::left); }
Reply rpop(Call& call) { return pop(call, Side::right); }
Reply blpop(Call& call) { return blocking_pop(call, Side::left); }
Reply brpop(Call& call) { return blocking_pop(call, Side::right); }
Reply lmove(Call& call) { return move(call, Waits::no); }
Reply blmove(Call& call) { return move(call, Waits::yes); }
Reply rpoplpush(Call& call) { return move(call, Waits::no, right_to_left); }
Reply brpoplpush(Call& call) { return move(call, Waits::yes, right_to_left); }

Reply llen(Call& call) { return count_reply(call.keys.list(call.args.take())->length()); }

Reply lindex(Call& call) {
  const auto list = call.keys.list(call.args.take());
  if (list->length() == 0) return NullBulk{};  // Redis reads the index only after this.
  return bulk_or_null(list->at(parse_integer(call.args.take())));
}

Reply lrange(Call& call) {
  const auto list = call.keys.list(call.args.take());
  const std::int64_t first = parse_integer(call.args.take());
  const Batch batch = list->range(first, parse_integer(call.args.take()));
  for (const Entry& entry : batch) {
    call.budget.check();
    call.budget.spend(entry.payload().size());
  }
  return elements_of(batch);
}

Reply ltrim(Call& call) {
  const auto list = call.keys.list(call.args.take());
  const std::int64_t first = parse_integer(call.args.take());
  list->trim(first, parse_integer(call.args.take()));
  return ok;
}

Reply lrem(Call& call) {
  const auto list = call.keys.list(call.args.take());
  const std::int64_t count = parse_integer(call.args.take());
  if (count == INT64_MIN) {
    throw Refusal{
        "ERR value is out of range, value must between -9223372036854775807 and "
        "9223372036854775807"};
  }
  const std::size_t most = count == 0 ? all : static_cast<std::size_t>(std::abs(count));
  return count_reply(list->remove(call.args.take(), most, count < 0 ? Side::right : Side::left));
}

}  // namespace shmq::commands
