// XREAD and XREADGROUP: reading several streams at once, and blocking on them.
#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <thread>
#include <vector>

#include "commands/deadlines.hpp"
#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

using std::chrono::milliseconds;

// Nothing announces a new stream, so a reader that waits for one looks this often.
constexpr Duration appearance_poll = milliseconds(10);

// Nothing announces that an entry has become idle or been released, so a read that claims polls.
// Each poll reads the pending entries that have changed, so a busy list is polled less often.
Duration claim_poll(Duration last_look) {
  constexpr int rest_per_look = 20;
  return std::clamp<Duration>(rest_per_look * last_look, milliseconds(10), milliseconds(1000));
}

enum class Via : std::uint8_t { reader, group };

struct ReadRequest {
  std::size_t count = all;  ///< For each stream.
  Duration block{};
  std::optional<std::string_view> group;
  std::string_view consumer;
  bool no_ack = false;
  std::optional<milliseconds> claim;  ///< The idle time from which pending entries come first.
  Words keys;
  Words ids;  ///< One for each key.
};

Duration parse_block(std::string_view text) {
  return block_for(static_cast<long double>(
      parse_integer(text, "ERR timeout is not an integer or out of range")));
}

bool take_group_option(Arguments& args, Via via, std::string_view option, std::size_t values) {
  if (!args.take_keyword(option, values)) return false;
  if (via == Via::group) return true;
  throw Refusal{"ERR The ", option,
                " option is only supported by XREADGROUP. You called XREAD instead."};
}

ReadRequest parse_request(Arguments& args, Via via) {
  ReadRequest request;
  while (!args.take_keyword("STREAMS", 1)) {
    if (args.take_keyword("COUNT", 1)) {
      const std::uint64_t count = parse_count(args.take());
      request.count = count == 0 ? all : count;
    } else if (args.take_keyword("BLOCK", 1)) {
      request.block = parse_block(args.take());
    } else if (take_group_option(args, via, "GROUP", 2)) {
      request.group = args.take();
      request.consumer = args.take();
    } else if (take_group_option(args, via, "NOACK", 0)) {
      request.no_ack = true;
    } else if (take_group_option(args, via, "CLAIM", 1)) {
      request.claim = milliseconds(
          parse_integer(args.take(), "ERR min-idle-time is not an integer or out of range"));
      if (request.claim->count() < 0) throw Refusal{"ERR min-idle-time must be a positive integer"};
    } else {
      refuse_syntax();
    }
  }
  if (args.size() % 2 != 0) {
    throw Refusal{"ERR Unbalanced '", via == Via::group ? "xreadgroup" : "xread",
                  "' list of streams: for each stream key an ID",
                  via == Via::group ? " or '>'" : ", '+', or '$'", " must be specified."};
  }
  request.keys = args.rest().first(args.size() / 2);
  request.ids = args.rest().last(args.size() / 2);
  return request;
}

/// One stream of an XREAD.
struct Cursor {
  std::string_view key;
  Id after;
  std::size_t count = all;
  /// Empty while the key is missing.
  std::optional<Stream> stream{};
};

Cursor resolve(Keyspace& keys, std::string_view key, std::string_view id, std::size_t count) {
  const std::optional<Stream> stream = keys.find_stream(key);
  if (id == ">") {
    throw Refusal{
        "ERR The > ID can be specified only when calling XREADGROUP using the GROUP <group> "
        "<consumer> option."};
  }
  if (id != "$" && id != "+") return {key, parse_id(id), count};
  if (!stream) return {key, Id::min(), count};
  if (id == "$") return {key, stream->last_id(), count};
  const Batch newest = stream->reverse_range({.count = 1});
  if (newest.empty()) return {key, Id::min(), count};
  return {key, newest.front().id().previous().value_or(Id::min()), 1};
}

// A read that is under way outwaits a key of another type.
std::optional<Stream> stream_if_any(Keyspace& keys, std::string_view key) {
  try {
    return keys.find_stream(key);
  } catch (const Error& error) {
    if (error.code() != Errc::wrong_type) throw;
    return std::nullopt;
  }
}

// One read may name a stream very many times, and a stream has only so many pins.
void add_stream(Array& streams, std::string_view key, Entries entries) {
  constexpr std::size_t most_viewed = 8;
  if (streams.size() >= most_viewed) entries.copy_out();
  streams.push_back(array_of(Bulk(key), std::move(entries)));
}

Entries read_cursor(Call& call, Cursor& cursor) {
  Entries entries;
  cursor.stream = stream_if_any(call.keys, cursor.key);
  const bool alive = unless_gone([&] {
    const std::optional<Id> first = cursor.after.next();
    if (!cursor.stream || !first) return;
    entries = range_entries(*cursor.stream, {*first, Id::max(), cursor.count}, Order::oldest_first,
                            call.budget);
  });
  if (!alive) cursor.stream.reset();
  return entries;
}

// Returns when a stream has grown, gone or appeared, or when the wait is over.
void await_change(Call& call, const std::vector<Cursor>& cursors, const Countdown& countdown) {
  Selector selector;
  std::vector<Reader> readers;
  std::vector<std::string_view> missing;
  for (const Cursor& cursor : cursors) {
    if (cursor.stream) {
      // From the last ID, or else entries that have gone would make it ready for ever.
      const Id last = cursor.stream->last_id();
      if (last > cursor.after && !cursor.stream->range({*cursor.after.next(), last, 1}).empty())
        return;
      const Start start = Start::after(std::max(cursor.after, last));
      selector.add(readers.emplace_back(cursor.stream->reader(start)));
    } else {
      missing.push_back(cursor.key);
    }
  }
  const Duration slice = missing.empty() ? forever : appearance_poll;
  const auto appeared = [&](std::string_view key) {
    return stream_if_any(call.keys, key).has_value();
  };
  while (!countdown.is_over() && !call.stop.stop_requested()) {
    const Duration block = std::min(slice, countdown.left());
    if (readers.empty()) {
      std::this_thread::sleep_for(block);
    } else if (!selector.wait({.block = block, .stop = call.stop, .spin = {}}).empty()) {
      return;
    }
    if (std::any_of(missing.begin(), missing.end(), appeared)) return;
  }
}

/// One stream of an XREADGROUP.
struct Source {
  std::string_view key;
  std::shared_ptr<OpenGroup> open;
  /// Where to begin among the consumer's pending entries. Empty to read new ones.
  std::optional<Id> history;
  bool claims = false;
};

[[noreturn]] void refuse_no_group(std::string_view key, std::string_view group) {
  throw Refusal{"NOGROUP No such key '", key, "' or consumer group '", group,
                "' in XREADGROUP with GROUP option"};
}

Source open_source(Keyspace& keys, std::string_view key, std::string_view group,
                   std::string_view id) {
  Source source{key, keys.find_group(key, group), {}};
  if (!source.open) refuse_no_group(key, group);
  if (id == "$" || id == "+") {
    constexpr std::string_view reason =
        " ID is meaningless in the context of XREADGROUP: you want to read the history of this "
        "consumer by specifying a proper ID, or use the > ID to get new messages. The ";
    throw Refusal{"ERR The ", id, reason, id, " ID would just return an empty result set."};
  }
  // To Redis the largest ID is another spelling of `>`.
  if (id != ">" && parse_id(id) != Id::max()) source.history = parse_id(id);
  return source;
}

// With CLAIM, each entry is followed by its idle time and its deliveries, as they stood before.
Reply with_past(const Entry& entry, milliseconds idle, std::uint32_t deliveries) {
  Array reply = entry_reply(entry);
  reply.emplace_back(Integer{idle.count()});
  reply.emplace_back(deliveries_reply(deliveries));
  return reply;
}

void claim_idle(Consumer& consumer, const ReadRequest& request, Array& entries,
                ReplyBudget& budget) {
  const milliseconds since_1970 = time_now().time_since_epoch();  // A released entry's idle time.
  if (*request.claim > since_1970) return;
  const IdleClaim claim = consumer.claim_idle(*request.claim, request.count);
  for (std::size_t i = 0; i < claim.before.size() && !budget.is_spent(); ++i) {
    spend_on(claim.entries[i], budget);
    const PendingEntry& before = claim.before[i];
    entries.push_back(
        with_past(claim.entries[i], std::min(before.idle, since_1970), before.deliveries));
  }
}

// Appends as it goes, so that the caller has what was delivered even if a later read throws.
void deliver(const Source& source, const ReadRequest& request, Entries& entries,
             ReplyBudget& budget) {
  Consumer& consumer = source.open->consumer(request.consumer);
  if (source.claims) claim_idle(consumer, request, entries.copied, budget);
  std::optional<Id> last;  // So that writers cannot keep it going.
  Id reached = source.history.value_or(Id::min());
  while (entries.size() < request.count && !budget.is_spent()) {
    const ReadOptions page{.count = std::min(request.count - entries.size(), page_entries)};
    Batch batch = source.history   ? consumer.read_pending(reached, page.count)
                  : request.no_ack ? consumer.read_no_ack(page)
                                   : consumer.read(page);
    if (batch.empty() && batch.missed() == 0) return;
    if (batch.empty()) continue;
    for (const Entry& entry : batch) {
      if (source.claims) entries.copied.push_back(with_past(entry, {}, 0));
      spend_on(entry, budget);
    }
    reached = batch.back().id();
    if (!source.claims) entries.append(std::move(batch));
    if (entries.size() == request.count) return;
    if (!last) last = source.open->stream().last_id();
    if (reached >= *last) return;
  }
}

Array deliver_all(const std::vector<Source>& sources, const ReadRequest& request,
                  ReplyBudget& budget) {
  Array streams;
  for (const Source& source : sources) {
    if (budget.is_spent()) break;
    Entries entries;
    try {
      deliver(source, request, entries, budget);
    } catch (const Error& error) {
      // What was delivered must reach the caller. The next command meets the error again.
      if (streams.empty() && entries.empty()) {
        if (is_gone(error)) refuse_no_group(source.key, source.open->group().name());
        throw;
      }
    }
    if (source.history || !entries.empty()) add_stream(streams, source.key, std::move(entries));
  }
  return streams;
}

}  // namespace

Reply xread(Call& call) {
  const ReadRequest request = parse_request(call.args, Via::reader);
  std::vector<Cursor> cursors;
  for (std::size_t i = 0; i < request.keys.size(); ++i) {
    cursors.push_back(resolve(call.keys, request.keys[i], request.ids[i], request.count));
  }
  const Countdown countdown(request.block);
  while (true) {
    Array streams;
    for (Cursor& cursor : cursors) {
      Entries entries = read_cursor(call, cursor);
      if (!entries.empty()) add_stream(streams, cursor.key, std::move(entries));
    }
    if (!streams.empty()) return PairMap{std::move(streams)};
    if (countdown.is_over() || call.stop.stop_requested()) return NullArray{};
    if (call.suspension != nullptr) {
      Suspension& wait = call.suspension->emplace(
          Suspension{Suspension::Kind::stream, request.keys, request.block});
      for (const Cursor& cursor : cursors) wait.after.push_back(cursor.after);
      return NullArray{};
    }
    unless_gone([&] { await_change(call, cursors, countdown); });
  }
}

Reply xreadgroup(Call& call) {
  const ReadRequest request = parse_request(call.args, Via::group);
  if (!request.group) throw Refusal{"ERR Missing GROUP option for XREADGROUP"};
  std::vector<Source> sources;
  bool claims = request.claim.has_value();
  for (std::size_t i = 0; i < request.keys.size(); ++i) {
    sources.push_back(open_source(call.keys, request.keys[i], *request.group, request.ids[i]));
    // As in Redis, an explicit ID turns CLAIM off for the streams that follow as well.
    claims = claims && !sources.back().history;
    sources.back().claims = claims;
  }
  const Countdown countdown(request.block);
  while (true) {
    const auto began = std::chrono::steady_clock::now();
    Array streams = deliver_all(sources, request, call.budget);
    if (!streams.empty()) return PairMap{std::move(streams)};
    if (countdown.is_over() || call.stop.stop_requested()) return NullArray{};
    const Duration slice =
        request.claim ? claim_poll(std::chrono::steady_clock::now() - began) : forever;
    if (call.suspension != nullptr) {
      *call.suspension = Suspension{.kind = Suspension::Kind::group,
                                    .keys = request.keys,
                                    .block = request.block,
                                    .group = *request.group,
                                    .consumer = request.consumer,
                                    .retry_after = slice};
      return NullArray{};
    }
    unless_gone([&] {
      Selector selector;
      for (const Source& source : sources) selector.add(source.open->consumer(request.consumer));
      selector.wait({.block = std::min(slice, countdown.left()), .stop = call.stop});
    });
  }
}

}  // namespace shmq::commands
