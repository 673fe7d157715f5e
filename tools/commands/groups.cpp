// Managing consumer groups and their pending entries.
#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

[[noreturn]] void refuse_options(const Arguments& args, std::string_view subcommand) {
  args.reject_unsupported({"ENTRIESREAD"});
  throw Refusal{"ERR unknown subcommand or wrong number of arguments for '", subcommand,
                "'. Try XGROUP HELP."};
}

// The next two are XGROUP's lookups, whose errors tell a missing key from a missing group.
Stream existing_stream(Keyspace& keys, std::string_view key) {
  if (std::optional<Stream> stream = keys.find_stream(key)) return *std::move(stream);
  throw Refusal{
      "ERR The XGROUP subcommand requires the key to exist. Note that for CREATE you may want to "
      "use the MKSTREAM option to create an empty stream automatically."};
}

Group existing_group(Keyspace& keys, std::string_view key, std::string_view name) {
  if (const std::shared_ptr<OpenGroup> open = keys.find_group(key, name)) return open->group();
  existing_stream(keys, key);
  throw Refusal{"NOGROUP No such consumer group '", name, "' for key name '", key, "'"};
}

Group take_group(Call& call) {
  const std::string_view key = call.args.take();
  return existing_group(call.keys, key, call.args.take());
}

std::shared_ptr<OpenGroup> open_group(Keyspace& keys, std::string_view key, std::string_view name) {
  if (std::shared_ptr<OpenGroup> open = keys.find_group(key, name)) return open;
  throw Refusal{"NOGROUP No such key '", key, "' or consumer group '", name, "'"};
}

std::chrono::milliseconds idle_time(std::int64_t ms) {
  return std::chrono::milliseconds(std::max<std::int64_t>(ms, 0));
}

Reply summary_reply(const PendingSummary& summary) {
  if (summary.count == 0) return array_of(Integer{0}, NullBulk{}, NullBulk{}, NullArray{});
  Array consumers;
  for (const PendingSummary::Share& share : summary.consumers) {
    consumers.push_back(array_of(share.consumer, std::to_string(share.count)));
  }
  return array_of(count_reply(summary.count), id_reply(summary.first), id_reply(summary.last),
                  std::move(consumers));
}

PendingQuery parse_pending_query(Arguments& args) {
  if (args.size() < 3 || args.size() > 6) refuse_syntax();
  PendingQuery query;
  if (args.take_keyword("IDLE")) query.min_idle = idle_time(parse_integer(args.take()));
  const std::string_view start = args.take();
  const std::string_view end = args.take();
  query.count = parse_count(args.take());
  query.first = parse_range_start(start);
  query.last = parse_range_end(end);
  if (!args.empty()) query.consumer = args.take();
  if (!args.empty()) refuse_syntax();
  return query;
}

}  // namespace

Reply xgroup_create(Call& call) {
  const std::string_view subcommand = call.args.taken();
  const std::string_view key = call.args.take();
  const std::string_view name = call.args.take();
  const std::string_view id = call.args.take();
  bool create = false;
  while (call.args.take_keyword("MKSTREAM")) create = true;
  if (!call.args.empty()) refuse_options(call.args, subcommand);

  // Whatever can be refused is refused before the stream is created.
  std::optional<Stream> stream;
  if (!create) stream = existing_stream(call.keys, key);
  const Start start = id == "$" ? Start::now() : Start::after(parse_id(id));
  if (name.size() > limits::group_name_bytes) {
    throw Refusal{"ERR a group's name takes at most ", std::to_string(limits::group_name_bytes),
                  " bytes; choose a shorter one"};
  }
  (stream ? *stream : call.keys.stream(key)).create_group(name, start);
  return ok;
}

Reply xgroup_setid(Call& call) {
  const std::string_view subcommand = call.args.taken();
  const std::string_view key = call.args.take();
  const std::string_view name = call.args.take();
  const std::string_view id = call.args.take();
  if (!call.args.empty()) refuse_options(call.args, subcommand);
  const Group group = existing_group(call.keys, key, name);
  group.seek(id == "$" ? Start::now() : Start::after(parse_bound(id)));
  return ok;
}

Reply xgroup_destroy(Call& call) {
  const Stream stream = existing_stream(call.keys, call.args.take());
  return count_reply(stream.destroy_group(call.args.take()) ? 1 : 0);
}

Reply xgroup_createconsumer(Call& call) {
  const Group group = take_group(call);
  return count_reply(group.create_consumer(call.args.take()) ? 1 : 0);
}

Reply xgroup_delconsumer(Call& call) {
  const Group group = take_group(call);
  return count_reply(group.delete_consumer(call.args.take()));
}

Reply xack(Call& call) {
  const std::string_view key = call.args.take();
  const std::shared_ptr<OpenGroup> open = call.keys.find_group(key, call.args.take());
  if (!open) return Integer{0};
  std::vector<Id> ids;
  while (!call.args.empty()) ids.push_back(parse_id(call.args.take()));
  return count_reply(open->group().ack(ids));
}

Reply xpending(Call& call) {
  const std::string_view key = call.args.take();
  const std::string_view name = call.args.take();
  if (call.args.empty()) {
    return summary_reply(open_group(call.keys, key, name)->group().pending_summary());
  }
  const PendingQuery query = parse_pending_query(call.args);
  Array entries;
  for (const PendingEntry& entry : open_group(call.keys, key, name)->group().pending(query)) {
    entries.push_back(array_of(id_reply(entry.id), entry.consumer, Integer{entry.idle.count()},
                               Integer{entry.deliveries}));
  }
  return entries;
}

Reply xclaim(Call& call) {
  Arguments& args = call.args;
  const std::string_view key = args.take();
  const std::shared_ptr<OpenGroup> open = open_group(call.keys, key, args.take());
  const std::string_view consumer = args.take();
  const std::chrono::milliseconds min_idle =
      idle_time(parse_integer(args.take(), "ERR Invalid min-idle-time argument for XCLAIM"));
  std::vector<Id> ids;
  while (!args.empty()) {
    args.reject_unsupported({"IDLE", "TIME", "RETRYCOUNT", "FORCE", "JUSTID", "LASTID"});
    const std::string_view word = args.take();
    const std::optional<Id> id = Id::parse(word);
    if (!id) throw Refusal{"ERR Unrecognized XCLAIM option '", word, "'"};
    ids.push_back(*id);
  }
  // As in Redis, claiming nothing also makes the consumer, which a cached handle would not do.
  open->group().create_consumer(consumer);
  Array entries;
  append_entries(entries, open->consumer(consumer).claim(ids, min_idle));
  return entries;
}

}  // namespace shmq::commands
