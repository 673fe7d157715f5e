// A stream's figures and settings: XINFO shows them, and XSETID and XCFGSET change them. Other
// processes may act between the reading of one figure and the next.
#include <algorithm>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "commands/deadlines.hpp"
#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/lookups.hpp"

namespace shmq::commands {
namespace {

Integer time_reply(Time time) { return time.time_since_epoch().count(); }

Integer age_reply(Time time) { return std::max<Integer>((time_now() - time).count(), 0); }

Reply first_of(const Batch& batch) {
  if (batch.empty()) return NullBulk{};
  return entry_reply(batch.front());
}

void add_progress(Map& map, const Group& group) {
  const GroupInfo info = group.info();
  map.add("last-delivered-id", id_reply(info.last_delivered_id));
  map.add("entries-read", info.is_fresh ? Reply(NullBulk{}) : count_reply(info.entries_read));
  map.add("lag", count_reply(info.lag));
}

// Leaves out a group that is destroyed meanwhile.
template <class Describe>
Array describe_groups(const Stream& stream, const Describe& describe) {
  Array groups;
  for (const std::string& name : stream.group_names()) {
    try {
      if (const auto group = stream.find_group(name)) groups.emplace_back(describe(*group));
    } catch (const Error& error) {
      if (error.code() != Errc::no_such_group) throw;
    }
  }
  return groups;
}

// How many rows there are, and the first few.
struct Listing {
  std::uint64_t total = 0;
  Array rows;
};

Map describe_in_full(const Group& group, std::size_t count) {
  Listing pending;
  std::uint64_t released = 0;
  std::map<std::string, Listing> by_consumer;
  for (const PendingEntry& entry : group.pending()) {
    const Integer time = time_reply(entry.delivered_at);
    const Integer deliveries = deliveries_reply(entry.deliveries);
    if (pending.total++ < count) {
      pending.rows.push_back(array_of(id_reply(entry.id), entry.consumer, time, deliveries));
    }
    if (entry.released) {
      ++released;
    } else if (Listing& own = by_consumer[entry.consumer]; own.total++ < count) {
      own.rows.push_back(array_of(id_reply(entry.id), time, deliveries));
    }
  }
  Array consumers;
  for (const ConsumerInfo& consumer : group.consumers()) {
    Listing& own = by_consumer[consumer.name];
    Map map;
    map.add("name", consumer.name);
    map.add("seen-time", time_reply(consumer.seen));
    map.add("active-time", consumer.active ? time_reply(*consumer.active) : -1);
    map.add("pel-count", count_reply(own.total));
    map.add("pending", std::move(own.rows));
    consumers.emplace_back(std::move(map));
  }
  Map map;
  map.add("name", group.name());
  add_progress(map, group);
  map.add("pel-count", count_reply(pending.total));
  map.add("nacked-count", count_reply(released));
  map.add("pending", std::move(pending.rows));
  map.add("consumers", std::move(consumers));
  return map;
}

// How long FULL's lists may be. Empty without FULL.
std::optional<std::size_t> take_full(Arguments& args, std::string_view subcommand) {
  constexpr std::size_t usual = 10;
  if (args.empty()) return std::nullopt;
  if (args.take_keyword("FULL")) {
    if (args.empty()) return usual;
    if (args.size() == 2 && args.take_keyword("COUNT")) {
      const std::int64_t count = parse_integer(args.take());
      if (count < 0) return usual;
      return count == 0 ? all : static_cast<std::size_t>(count);
    }
  }
  refuse_subcommand("XINFO", subcommand);
}

[[noreturn]] void refuse_last_id(std::string_view bound) {
  throw Refusal{"ERR The ID specified in XSETID is smaller than ", bound};
}

StreamCounters parse_counters(Arguments& args, Id last_id) {
  StreamCounters counters;
  while (!args.empty()) {
    if (args.take_keyword("ENTRIESADDED", 1)) {
      const std::int64_t added = parse_integer(args.take());
      if (added < 0) throw Refusal{"ERR entries_added must be positive"};
      counters.entries_added = added;
    } else if (args.take_keyword("MAXDELETEDID", 1)) {
      counters.max_removed_id = parse_id(args.take());
      if (last_id < counters.max_removed_id) refuse_last_id("the provided max_deleted_entry_id");
    } else {
      refuse_syntax();
    }
  }
  if (counters.max_removed_id == Id::min()) counters.max_removed_id.reset();
  return counters;
}

// False if the next argument is not that option of XCFGSET's.
bool take_setting(Arguments& args, std::string_view option, std::int64_t most,
                  std::string_view unit, std::optional<std::int64_t>& value) {
  if (!args.take_keyword(option, 1)) return false;
  if (value) throw Refusal{"ERR ", option, " specified multiple times"};
  value = parse_integer(args.take());
  if (value < 1 || value > most) {
    throw Refusal{"ERR ", option, " must be between 1 and ", std::to_string(most), " ", unit};
  }
  return true;
}

}  // namespace

Reply xinfo_stream(Call& call) {
  const std::string_view subcommand = call.args.taken();
  const Stream stream = existing_stream(call.keys, call.args.take());
  const std::optional<std::size_t> full = take_full(call.args, subcommand);
  const StreamInfo info = stream.info();
  const TokenInfo tokens = stream.token_info();
  const Batch oldest = stream.range({.count = 1});

  Map map;
  map.add("length", count_reply(info.length));
  // There is no such tree, but clients expect the names.
  map.add("radix-tree-keys", Integer{0});
  map.add("radix-tree-nodes", Integer{0});
  map.add("last-generated-id", id_reply(info.last_id));
  map.add("max-deleted-entry-id", id_reply(info.max_removed_id));
  map.add("entries-added", count_reply(info.entries_added));
  map.add("recorded-first-entry-id", id_reply(oldest.empty() ? Id::min() : oldest.front().id()));
  map.add("idmp-duration", Integer{tokens.window.lifetime.count()});
  map.add("idmp-maxsize", count_reply(tokens.window.per_producer));
  map.add("pids-tracked", count_reply(tokens.producers));
  map.add("iids-tracked", count_reply(tokens.tokens));
  map.add("iids-added", count_reply(tokens.added));
  map.add("iids-duplicates", count_reply(tokens.repeated));
  if (full) {
    map.add("entries", range_entries(stream, {.count = *full}, Order::oldest_first, call.budget));
    map.add("groups", describe_groups(stream, [&](const Group& group) {
              return describe_in_full(group, *full);
            }));
  } else {
    map.add("groups", count_reply(stream.group_names().size()));
    map.add("first-entry", first_of(oldest));
    map.add("last-entry", first_of(stream.reverse_range({.count = 1})));
  }
  return map;
}

Reply xinfo_groups(Call& call) {
  return describe_groups(existing_stream(call.keys, call.args.take()), [](const Group& group) {
    Map map;
    map.add("name", group.name());
    map.add("consumers", count_reply(group.consumer_names().size()));
    map.add("pending", count_reply(group.pending_summary().count));
    add_progress(map, group);
    return map;
  });
}

Reply xinfo_consumers(Call& call) {
  const std::string_view key = call.args.take();
  const std::shared_ptr<OpenGroup> open = existing_group(call.keys, key, call.args.take());
  Array consumers;
  for (const ConsumerInfo& consumer : open->group().consumers()) {
    Map map;
    map.add("name", consumer.name);
    map.add("pending", count_reply(consumer.pending));
    map.add("idle", age_reply(consumer.seen));
    map.add("inactive", consumer.active ? age_reply(*consumer.active) : -1);
    consumers.emplace_back(std::move(map));
  }
  return consumers;
}

Reply xsetid(Call& call) {
  const std::string_view key = call.args.take();
  const Id id = parse_id(call.args.take());
  const StreamCounters counters = parse_counters(call.args, id);
  const Stream stream = existing_stream(call.keys, key);
  const StreamInfo info = stream.info();
  if (id < info.max_removed_id) refuse_last_id("current max_deleted_entry_id");
  constexpr std::string_view top = "the target stream top item";
  if (const Batch newest = stream.reverse_range({.count = 1});
      !newest.empty() && id < newest.front().id()) {
    refuse_last_id(top);
  }
  if (counters.entries_added.value_or(info.length) < info.length) {
    throw Refusal{
        "ERR The entries_added specified in XSETID is smaller than the target stream length"};
  }
  try {
    stream.set_last_id(id, counters);
  } catch (const Error& error) {
    if (error.code() == Errc::id_too_small) refuse_last_id(top);
    throw;
  }
  return ok;
}

Reply xcfgset(Call& call) {
  Arguments& args = call.args;
  const Stream stream = existing_stream(call.keys, args.take());
  if (args.empty()) throw Refusal{"ERR At least one parameter must be specified"};
  std::optional<std::int64_t> seconds;
  std::optional<std::int64_t> size;
  while (take_setting(args, "IDMP-DURATION", limits::token_lifetime.count(), "seconds", seconds) ||
         take_setting(args, "IDMP-MAXSIZE", limits::tokens_per_producer, "entries", size)) {
  }
  if (!args.empty()) refuse_syntax();
  TokenWindow window = stream.token_info().window;
  if (seconds) window.lifetime = std::chrono::seconds(*seconds);
  if (size) window.per_producer = static_cast<std::uint32_t>(*size);
  stream.set_token_window(window);
  return ok;
}

}  // namespace shmq::commands
