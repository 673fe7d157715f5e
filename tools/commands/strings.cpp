// Strings and counters.
#include <limits>

#include "commands/deadlines.hpp"
#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

void set_lifetime(SetOptions& options, std::string_view text, TimeUnit unit, bool is_absolute,
                  std::string_view command) {
  if (parse_integer(text) <= 0) refuse_expire_time(command);
  const std::chrono::milliseconds time = parse_time(text, unit, is_absolute, command);
  if (is_absolute) {
    options.deadline = shmq::Deadline(time);
  } else {
    options.ttl = time;
  }
}

Reply set_with_ttl(Call& call, TimeUnit unit, std::string_view command) {
  const std::string_view key = call.args.take();
  SetOptions options{.replace_any_type = true};
  set_lifetime(options, call.args.take(), unit, false, command);
  call.keys.store().keys().set(key, call.args.take(), options);
  return ok;
}

// An option may be repeated, but not joined by another of its set.
template <class Choice>
void choose(Choice& chosen, Choice choice) {
  if (chosen != Choice{} && chosen != choice) refuse_syntax();
  chosen = choice;
}

}  // namespace

Reply set(Call& call) {
  const std::string_view key = call.args.take();
  const std::string_view value = call.args.take();
  SetOptions options{.replace_any_type = true};
  bool wants_previous = false;
  std::string_view lifetime;
  std::string_view time;
  while (!call.args.empty()) {
    call.args.reject_unsupported({"IFEQ", "IFNE", "IFDEQ", "IFDNE"});
    if (call.args.take_keyword("NX")) {
      choose(options.only_if, SetIf::absent);
    } else if (call.args.take_keyword("XX")) {
      choose(options.only_if, SetIf::present);
    } else if (call.args.take_keyword("GET")) {
      wants_previous = true;
    } else if (call.args.take_keyword("KEEPTTL")) {
      choose<std::string_view>(lifetime, "KEEPTTL");
      options.keep_deadline = true;
    } else {
      const std::string_view word = call.args.take();
      std::string_view known;
      for (const std::string_view option : {"EX", "PX", "EXAT", "PXAT"}) {
        if (is_keyword(word, option)) known = option;
      }
      if (known.empty()) refuse_syntax();
      choose(lifetime, known);
      time = call.args.take();
    }
  }
  if (!lifetime.empty() && !options.keep_deadline) {
    set_lifetime(options, time, lifetime[0] == 'E' ? TimeUnit::seconds : TimeUnit::milliseconds,
                 lifetime.ends_with("AT"), "set");
  }
  if (wants_previous)
    return bulk_or_null(call.keys.store().keys().exchange(key, value, options).previous);
  return call.keys.store().keys().set(key, value, options) ? Reply(ok) : Reply(NullBulk{});
}

Reply setnx(Call& call) {
  const std::string_view key = call.args.take();
  return Integer{call.keys.store().keys().set(key, call.args.take(), {.only_if = SetIf::absent})};
}

Reply setex(Call& call) { return set_with_ttl(call, TimeUnit::seconds, "setex"); }

Reply psetex(Call& call) { return set_with_ttl(call, TimeUnit::milliseconds, "psetex"); }

Reply get(Call& call) { return bulk_or_null(call.keys.store().keys().get(call.args.take())); }

Reply getset(Call& call) {
  const std::string_view key = call.args.take();
  return bulk_or_null(call.keys.store().keys().exchange(key, call.args.take()).previous);
}

Reply getdel(Call& call) { return bulk_or_null(call.keys.store().keys().take(call.args.take())); }

Reply mget(Call& call) {
  Array values;
  for (const std::string_view key : call.args.rest()) {
    call.budget.check();
    try {
      std::optional<std::string> value = call.keys.store().keys().get(key);
      call.budget.spend(value ? value->size() : 0);
      values.push_back(bulk_or_null(std::move(value)));
    } catch (const Error& error) {
      if (error.code() != Errc::wrong_type) throw;
      values.emplace_back(NullBulk{});
    }
  }
  return values;
}

Reply string_length(Call& call) {
  return count_reply(call.keys.store().keys().get(call.args.take()).value_or("").size());
}

Reply incr(Call& call) { return call.keys.store().keys().increment(call.args.take(), 1); }

Reply decr(Call& call) { return call.keys.store().keys().increment(call.args.take(), -1); }

Reply incrby(Call& call) {
  const std::string_view key = call.args.take();
  return call.keys.store().keys().increment(key, parse_integer(call.args.take()));
}

Reply decrby(Call& call) {
  const std::string_view key = call.args.take();
  const Integer amount = parse_integer(call.args.take());
  if (amount == std::numeric_limits<Integer>::min()) throw Refusal{"ERR decrement would overflow"};
  return call.keys.store().keys().increment(key, -amount);
}

}  // namespace shmq::commands
