// The list commands.
#include <algorithm>
#include <cmath>
#include <vector>

#include "commands/deadlines.hpp"
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

// Fractional seconds, rounded up to the millisecond. Zero is for ever.
Duration parse_timeout(std::string_view word) {
  if (word == "0") return forever;
  const std::optional<long double> seconds = parse_float(word);
  if (!seconds) throw Refusal{"ERR timeout is not a float or out of range"};
  return block_for(std::ceil(*seconds * 1000));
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

// Answers with the name of the first list for which `take` returns something, and with that.
template <class Take>
Reply pop_first(Call& call, Words keys, Duration block, Take take) {
  for (const std::string_view key : keys) {
    if (auto taken = take(*call.keys.list(key))) return array_of(Bulk(key), *std::move(taken));
  }
  if (block == Duration::zero()) return NullArray{};
  if (call.suspension != nullptr) {
    *call.suspension = Suspension{Suspension::Kind::list, keys, block};
    return NullArray{};
  }
  const Countdown countdown(block);
  std::vector<std::shared_ptr<List>> lists;
  Selector selector;
  for (const std::string_view key : keys) selector.add(*lists.emplace_back(call.keys.list(key)));
  for (;;) {
    if (countdown.is_over() || call.stop.stop_requested()) return NullArray{};
    selector.wait({.block = countdown.left(), .stop = call.stop});
    for (const auto& list : lists) {
      if (auto taken = take(*list)) return array_of(list->name(), *std::move(taken));
    }
  }
}

Reply blocking_pop(Call& call, Side side) {
  const Duration block = parse_timeout(call.args.rest().back());
  return pop_first(call, call.args.rest().first(call.args.size() - 1), block,
                   [side](List& list) { return list.pop(side); });
}

// As in Redis, a bad timeout is the last thing to be refused.
Reply multiple_pop(Call& call, std::optional<std::string_view> timeout) {
  const Words keys =
      call.args.take_counted("ERR numkeys should be greater than 0", "ERR syntax error");
  const Side side = take_side(call.args);
  std::int64_t count = 1;
  if (call.args.take_keyword("COUNT", 1)) {
    constexpr std::string_view complaint = "ERR count should be greater than 0";
    count = parse_integer(call.args.take(), complaint);
    if (count <= 0) throw Refusal{complaint};
  }
  if (!call.args.empty()) refuse_syntax();
  return pop_first(
      call, keys, timeout ? parse_timeout(*timeout) : Duration::zero(), [&](List& list) {
        Array elements = pop_within(list, side, static_cast<std::size_t>(count), call.budget);
        return elements.empty() ? std::nullopt : std::optional(std::move(elements));
      });
}

// For a number that is about to be negated.
std::int64_t parse_symmetric(std::string_view text) {
  const std::int64_t number = parse_integer(text);
  if (number != INT64_MIN) return number;
  throw Refusal{
      "ERR value is out of range, value must between -9223372036854775807 and "
      "9223372036854775807"};
}

/// The options of LPOS.
struct Search {
  std::int64_t rank = 1;
  std::optional<std::size_t> count;
  std::size_t reach = all;
};

Search parse_search(Arguments& args) {
  const auto take_limit = [&](std::string_view complaint) {
    const std::int64_t limit = parse_integer(args.take(), complaint);
    if (limit < 0) throw Refusal{complaint};
    return limit == 0 ? all : static_cast<std::size_t>(limit);
  };
  Search search;
  while (!args.empty()) {
    if (args.take_keyword("RANK", 1)) {
      search.rank = parse_symmetric(args.take());
      if (search.rank == 0) {
        throw Refusal{
            "ERR RANK can't be zero: use 1 to start from the first match, 2 from the second ... or "
            "use negative to start from the end of the list"};
      }
    } else if (args.take_keyword("COUNT", 1)) {
      search.count = take_limit("ERR COUNT can't be negative");
    } else if (args.take_keyword("MAXLEN", 1)) {
      search.reach = take_limit("ERR MAXLEN can't be negative");
    } else {
      refuse_syntax();
    }
  }
  return search;
}

// It looks at ever longer ranges from one end. So an early match costs little, and the answer comes
// from one range, whatever other processes do meanwhile.
Array find_positions(List& list, std::string_view element, const Search& search,
                     ReplyBudget& budget) {
  const bool from_left = search.rank > 0;
  const std::size_t wanted = search.count.value_or(1);
  for (std::size_t window = 32;; window *= 8) {
    const auto span = static_cast<std::int64_t>(std::min(window, search.reach));
    const Batch batch = from_left ? list.range(0, span - 1) : list.range(-span, -1);
    const bool is_whole = std::ssize(batch) < span;
    const std::size_t outside =
        from_left || is_whole ? 0 : std::max(list.length(), batch.size()) - batch.size();
    std::vector<std::size_t> found;
    std::int64_t to_skip = std::abs(search.rank) - 1;
    for (std::size_t step = 0; step < batch.size() && found.size() < wanted; ++step) {
      const std::size_t at = from_left ? step : batch.size() - 1 - step;
      if (batch[at][payload_field] == element && to_skip-- <= 0) found.push_back(outside + at);
    }
    if (found.size() < wanted && !is_whole && window < search.reach) continue;
    budget.spend(0, found.size());
    budget.check();
    Array positions;
    std::ranges::transform(found, std::back_inserter(positions), count_reply);
    return positions;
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
Reply lmpop(Call& call) { return multiple_pop(call, std::nullopt); }
Reply blmpop(Call& call) { return multiple_pop(call, call.args.take()); }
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

Reply lpos(Call& call) {
  const auto list = call.keys.list(call.args.take());
  const std::string_view element = call.args.take();
  const Search search = parse_search(call.args);
  Array positions = find_positions(*list, element, search, call.budget);
  if (search.count) return positions;
  return positions.empty() ? Reply(NullBulk{}) : positions.front();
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
  const std::int64_t count = parse_symmetric(call.args.take());
  const std::size_t most = count == 0 ? all : static_cast<std::size_t>(std::abs(count));
  return count_reply(list->remove(call.args.take(), most, count < 0 ? Side::right : Side::left));
}

}  // namespace shmq::commands
