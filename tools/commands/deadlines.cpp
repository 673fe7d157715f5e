// Expiry, for keys of any type.
#include "commands/deadlines.hpp"

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

using std::chrono::milliseconds;

ExpireIf take_conditions(Arguments& args) {
  ExpireIf only_if;
  while (!args.empty()) {
    if (args.take_keyword("NX")) {
      only_if.has_none = true;
    } else if (args.take_keyword("XX")) {
      only_if.has_one = true;
    } else if (args.take_keyword("GT")) {
      only_if.extends = true;
    } else if (args.take_keyword("LT")) {
      only_if.shortens = true;
    } else {
      // Redis quotes it up to a zero byte, less any line break at the end.
      const std::string_view word = args.peek().substr(0, args.peek().find('\0'));
      throw Refusal{"ERR Unsupported option ", word.substr(0, word.find_last_not_of("\r\n") + 1)};
    }
  }
  if (only_if.has_none && (only_if.has_one || only_if.extends || only_if.shortens)) {
    throw Refusal{"ERR NX and XX, GT or LT options at the same time are not compatible"};
  }
  if (only_if.extends && only_if.shortens) {
    throw Refusal{"ERR GT and LT options at the same time are not compatible"};
  }
  return only_if;
}

Reply set_expiry(Call& call, TimeUnit unit, bool is_absolute, std::string_view command) {
  const std::string_view key = call.args.take();
  const std::string_view text = call.args.take();
  const ExpireIf only_if = take_conditions(call.args);
  const milliseconds time = parse_time(text, unit, is_absolute, command);
  const Keys keys = call.keys.store().keys();
  return Integer{is_absolute ? keys.expire_at(key, shmq::Deadline(time), only_if)
                             : keys.expire(key, time, only_if)};
}

// To the nearest unit.
Reply report_expiry(Call& call, TimeUnit unit, bool is_absolute) {
  const Expiry expiry = call.keys.store().keys().expiry(call.args.take());
  if (!expiry.deadline) return Integer{expiry.exists ? -1 : -2};
  const milliseconds time = is_absolute ? expiry.deadline->time_since_epoch() : *expiry.ttl();
  const auto size = static_cast<std::uint64_t>(unit);
  return count_reply((static_cast<std::uint64_t>(time.count()) + size / 2) / size);
}

}  // namespace

milliseconds parse_time(std::string_view text, TimeUnit unit, bool is_absolute,
                        std::string_view command) {
  std::int64_t time = 0;
  if (__builtin_mul_overflow(parse_integer(text), static_cast<std::int64_t>(unit), &time) ||
      (!is_absolute && milliseconds(time) > Deadline::max() - time_now())) {
    refuse_expire_time(command);
  }
  return milliseconds(time);
}

void refuse_expire_time(std::string_view command) {
  throw Refusal{"ERR invalid expire time in '", command, "' command"};
}

Duration block_for(long double timeout_ms) {
  if (timeout_ms < 0) throw Refusal{"ERR timeout is negative"};
  if (timeout_ms > static_cast<long double>((Time::max() - time_now()).count())) {
    throw Refusal{"ERR timeout is out of range"};
  }
  const milliseconds block(static_cast<std::int64_t>(timeout_ms));
  const bool endless = block.count() == 0 || block > std::chrono::floor<milliseconds>(forever);
  return endless ? forever : Duration(block);
}

Reply expire(Call& call) { return set_expiry(call, TimeUnit::seconds, false, "expire"); }
Reply pexpire(Call& call) { return set_expiry(call, TimeUnit::milliseconds, false, "pexpire"); }
Reply expireat(Call& call) { return set_expiry(call, TimeUnit::seconds, true, "expireat"); }
Reply pexpireat(Call& call) { return set_expiry(call, TimeUnit::milliseconds, true, "pexpireat"); }

Reply ttl(Call& call) { return report_expiry(call, TimeUnit::seconds, false); }
Reply pttl(Call& call) { return report_expiry(call, TimeUnit::milliseconds, false); }
Reply expiretime(Call& call) { return report_expiry(call, TimeUnit::seconds, true); }
Reply pexpiretime(Call& call) { return report_expiry(call, TimeUnit::milliseconds, true); }

Reply persist(Call& call) { return Integer{call.keys.store().keys().persist(call.args.take())}; }

}  // namespace shmq::commands
