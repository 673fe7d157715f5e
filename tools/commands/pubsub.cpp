// Publishing and subscribing.
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"
#include "commands/subscriptions.hpp"

namespace shmq::commands {

using Kind = Subscriptions::Kind;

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

Reply publish(Call& call) {
  const std::string_view channel = call.args.take();
  return count_reply(call.keys.store().publish(channel, call.args.take()));
}

Reply pubsub_channels(Call& call) {
  if (call.args.size() > 1) refuse_subcommand("PUBSUB", call.args.taken());
  const auto pattern = call.args.empty() ? std::nullopt : std::optional(call.args.take());
  Array names;
  for (std::string& name : call.keys.store().channels(pattern)) names.emplace_back(std::move(name));
  return names;
}

Reply pubsub_numsub(Call& call) {
  Array counts;
  for (const std::string_view channel : call.args.rest()) {
    counts.emplace_back(Bulk(channel));
    counts.push_back(count_reply(call.keys.store().subscriber_count(channel)));
  }
  return counts;
}

Reply pubsub_numpat(Call& call) { return count_reply(call.keys.store().pattern_count()); }

}  // namespace shmq::commands
