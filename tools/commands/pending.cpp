// A group's pending entries: listing, acknowledging, claiming and releasing them.
#include <algorithm>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "commands/deadlines.hpp"
#include "commands/entries.hpp"
#include "commands/handlers.hpp"
#include "commands/lookups.hpp"

namespace shmq::commands {
namespace {

using std::chrono::milliseconds;

milliseconds idle_time(std::int64_t ms) { return milliseconds(std::max<std::int64_t>(ms, 0)); }

// Empty for a negative number.
std::optional<std::uint32_t> delivery_count(std::int64_t number) {
  if (number < 0) return std::nullopt;
  return static_cast<std::uint32_t>(std::min<std::int64_t>(number, Entry::max_deliveries));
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

// The options that follow XCLAIM's IDs.
struct ClaimRequest {
  ClaimOptions options;
  Id last_id;
};

ClaimRequest parse_claim_options(Arguments& args) {
  ClaimRequest request;
  ClaimOptions& options = request.options;
  const auto take_number = [&](const std::string& option) {
    return parse_integer(args.take(), "ERR Invalid " + option + " option argument for XCLAIM");
  };
  while (!args.empty()) {
    if (args.take_keyword("FORCE")) {
      options.force = true;
    } else if (args.take_keyword("JUSTID")) {
      options.counts = false;
    } else if (args.take_keyword("IDLE", 1)) {
      options.delivered_at = time_now() - idle_time(take_number("IDLE"));
    } else if (args.take_keyword("TIME", 1)) {
      options.delivered_at = Time(milliseconds(take_number("TIME")));
    } else if (args.take_keyword("RETRYCOUNT", 1)) {
      options.deliveries = delivery_count(take_number("RETRYCOUNT"));
    } else if (args.take_keyword("LASTID", 1)) {
      request.last_id = parse_id(args.take());
    } else {
      throw Refusal{"ERR Unrecognized XCLAIM option '", args.peek(), "'"};
    }
  }
  return request;
}

// JUSTID has two effects: the claim does not count, and the reply leaves out the fields.
Array claimed_reply(const Batch& batch, bool counted, ReplyBudget& budget) {
  Array entries;
  if (counted) {
    append_entries(entries, batch, budget);
  } else {
    for (const Entry& entry : batch) entries.push_back(id_reply(entry.id()));
  }
  return entries;
}

Blame take_blame(Arguments& args) {
  if (args.take_keyword("SILENT")) return Blame::none;
  if (args.take_keyword("FAIL")) return Blame::failed;
  if (args.take_keyword("FATAL")) return Blame::fatal;
  throw Refusal{"ERR mode must be SILENT, FAIL, or FATAL"};
}

}  // namespace

Reply xack(Call& call) {
  const std::string_view key = call.args.take();
  const std::shared_ptr<OpenGroup> open = call.keys.find_group(key, call.args.take());
  return count_reply(open ? open->group().ack(parse_ids(call.args.rest())) : 0);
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
    call.budget.check();
    call.budget.spend(entry.consumer.size(), 5);
    entries.push_back(array_of(id_reply(entry.id), entry.consumer,
                               Integer{entry.released ? -1 : entry.idle.count()},
                               deliveries_reply(entry.deliveries)));
  }
  return entries;
}

Reply xclaim(Call& call) {
  Arguments& args = call.args;
  const std::string_view key = args.take();
  const std::shared_ptr<OpenGroup> open = open_group(call.keys, key, args.take());
  const std::string_view name = args.take();
  const milliseconds min_idle =
      idle_time(parse_integer(args.take(), "ERR Invalid min-idle-time argument for XCLAIM"));
  std::vector<Id> ids;
  while (!args.empty() && Id::parse(args.peek())) ids.push_back(parse_id(args.take()));
  const auto [options, last_id] = parse_claim_options(args);

  Consumer& consumer = open->consumer(name);  // Its name may be refused, so this comes first.
  if (last_id != Id::min()) open->group().advance_to(last_id);
  return claimed_reply(consumer.claim(ids, min_idle, options), options.counts, call.budget);
}

Reply xautoclaim(Call& call) {
  constexpr std::int64_t largest_count = INT64_MAX / 16;  // Redis's.
  constexpr std::string_view bad_count = "ERR COUNT must be > 0";
  Arguments& args = call.args;
  const std::string_view key = args.take();
  const std::string_view group = args.take();
  const std::string_view consumer = args.take();
  AutoClaimOptions options;
  options.min_idle =
      idle_time(parse_integer(args.take(), "ERR Invalid min-idle-time argument for XAUTOCLAIM"));
  options.first = parse_range_start(args.take());
  while (!args.empty()) {
    if (args.take_keyword("COUNT", 1)) {
      const std::int64_t count = parse_integer(args.take(), bad_count);
      if (count < 1 || count > largest_count) throw Refusal{bad_count};
      options.count = static_cast<std::size_t>(count);
    } else if (args.take_keyword("JUSTID")) {
      options.counts = false;
    } else {
      refuse_syntax();
    }
  }

  const AutoClaim claim = open_group(call.keys, key, group)->consumer(consumer).auto_claim(options);
  Array gone;
  for (const Id id : claim.gone) gone.push_back(id_reply(id));
  return array_of(id_reply(claim.next.value_or(Id::min())),
                  claimed_reply(claim.entries, options.counts, call.budget), std::move(gone));
}

Reply xnack(Call& call) {
  Arguments& args = call.args;
  const std::string_view key = args.take();
  const std::shared_ptr<OpenGroup> open = open_group(call.keys, key, args.take());
  ReleaseOptions options{.blame = take_blame(args)};
  Words ids;
  while (!args.empty()) {
    if (args.take_keyword("IDS", 1)) {
      ids = args.take_counted("ERR numids must be a positive integer",
                              "ERR number of IDs doesn't match numids", INT32_MAX);
    } else if (args.take_keyword("FORCE")) {
      options.force = true;
    } else if (args.take_keyword("RETRYCOUNT", 1)) {
      options.deliveries = delivery_count(parse_integer(args.take()));
      if (!options.deliveries) throw Refusal{"ERR Invalid RETRYCOUNT value, must be >= 0"};
    } else {
      throw Refusal{"ERR Unrecognized XNACK option '", args.peek(), "'"};
    }
  }
  if (ids.empty()) throw Refusal{"ERR syntax error, expected IDS keyword"};
  return count_reply(open->group().release(parse_ids(ids), options));
}

}  // namespace shmq::commands
