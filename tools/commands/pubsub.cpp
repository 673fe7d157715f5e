// Publishing and subscribing.
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"
#include "commands/subscriptions.hpp"

namespace shmq::commands {
namespace {

using Kind = Subscriptions::Kind;

Reply publish_on(Call& call, std::string_view channel) {
  const Store& store = call.keys.store();
  const std::string_view message = call.args.take();
  return count_reply(call.hand_over != nullptr ? store.publish(channel, message, *call.hand_over)
                                               : store.publish(channel, message));
}

Reply list_channels(Call& call, Kind kind) {
  if (call.args.size() > 1) refuse_subcommand("PUBSUB", call.args.taken());
  std::optional<std::string> pattern;
  if (!call.args.empty()) pattern = stored_name(kind, call.args.take());
  // Redis matches an empty name only with an empty pattern, which the prefix would hide.
  const bool skips_empty = pattern && !call.args.taken().empty();
  Array names;
  for (const std::string& stored : call.keys.store().channels(pattern)) {
    const auto [its_kind, name] = as_shown(stored);
    if (its_kind == kind && !(skips_empty && name.empty())) names.emplace_back(Bulk(name));
  }
  return names;
}

Reply count_subscribers(Call& call, Kind kind) {
  Array counts;
  for (const std::string_view channel : call.args.rest()) {
    counts.emplace_back(Bulk(channel));
    counts.push_back(count_reply(call.keys.store().subscriber_count(stored_name(kind, channel))));
  }
  return counts;
}

}  // namespace

Reply subscribe(Call& call) {
  return call.subscriptions.subscribe(call.keys.store(), Kind::channel, call.args.rest());
}

Reply psubscribe(Call& call) {
  return call.subscriptions.subscribe(call.keys.store(), Kind::pattern, call.args.rest());
}

Reply unsubscribe(Call& call) {
  return call.subscriptions.unsubscribe(Kind::channel, call.args.rest());
}

Reply punsubscribe(Call& call) {
  return call.subscriptions.unsubscribe(Kind::pattern, call.args.rest());
}

Reply ssubscribe(Call& call) {
  return call.subscriptions.subscribe(call.keys.store(), Kind::shard, call.args.rest());
}

Reply sunsubscribe(Call& call) {
  return call.subscriptions.unsubscribe(Kind::shard, call.args.rest());
}

Reply publish(Call& call) { return publish_on(call, call.args.take()); }
Reply spublish(Call& call) { return publish_on(call, stored_name(Kind::shard, call.args.take())); }

Reply pubsub_channels(Call& call) { return list_channels(call, Kind::channel); }
Reply pubsub_shardchannels(Call& call) { return list_channels(call, Kind::shard); }
Reply pubsub_numsub(Call& call) { return count_subscribers(call, Kind::channel); }
Reply pubsub_shardnumsub(Call& call) { return count_subscribers(call, Kind::shard); }
Reply pubsub_numpat(Call& call) { return count_reply(call.keys.store().pattern_count()); }

}  // namespace shmq::commands
