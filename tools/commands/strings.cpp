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
    options.deadline = Deadline(time);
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

// The options that say how long a string lasts. Their time is judged after all the syntax.
class Lifetime {
 public:
  /// `plain` is the command's one such option that has no time.
  Lifetime(std::string_view plain, std::string_view command) : plain_(plain), command_(command) {}

  void take(Arguments& args) {
    const std::string_view word = args.take();
    std::string_view known;
    for (const std::string_view option : {plain_, {"EX"}, {"PX"}, {"EXAT"}, {"PXAT"}}) {
      if (is_keyword(word, option)) known = option;
    }
    if (known.empty()) refuse_syntax();
    choose(chosen_, known);
    if (!is_plain()) time_ = args.take();
  }
  [[nodiscard]] bool is_plain() const noexcept { return chosen_ == plain_; }
  void apply(SetOptions& options) const {
    if (chosen_.empty() || is_plain()) return;
    set_lifetime(options, time_, chosen_[0] == 'E' ? TimeUnit::seconds : TimeUnit::milliseconds,
                 chosen_.ends_with("AT"), command_);
  }

 private:
  std::string_view plain_;
  std::string_view command_;
  std::string_view chosen_;
  std::string_view time_;
};

bool take_comparison(Arguments& args, SetOptions& options) {
  args.reject_unsupported({"IFDEQ", "IFDNE"});
  const bool is_equal = args.take_keyword("IFEQ", 1);
  if (!is_equal && !args.take_keyword("IFNE", 1)) return false;
  choose(options.only_if, is_equal ? SetIf::equal : SetIf::different);
  options.expected = args.take();
  return true;
}

bool set_pairs(Call& call, SetIf only_if, std::string_view command) {
  if (call.args.size() % 2 != 0) refuse_arity(command);
  std::vector<Field> strings;
  while (!call.args.empty()) strings.push_back({call.args.take(), call.args.take()});
  return call.keys.store().keys().set_all(strings, {.only_if = only_if, .replace_any_type = true});
}

}  // namespace

Reply set(Call& call) {
  const std::string_view key = call.args.take();
  const std::string_view value = call.args.take();
  SetOptions options{.replace_any_type = true};
  bool wants_previous = false;
  Lifetime lifetime("KEEPTTL", "set");
  while (!call.args.empty()) {
    if (call.args.take_keyword("NX")) {
      choose(options.only_if, SetIf::absent);
    } else if (call.args.take_keyword("XX")) {
      choose(options.only_if, SetIf::present);
    } else if (call.args.take_keyword("GET")) {
      wants_previous = true;
    } else if (!take_comparison(call.args, options)) {
      lifetime.take(call.args);
    }
  }
  lifetime.apply(options);
  options.keep_deadline = lifetime.is_plain();
  if (wants_previous)
    return bulk_or_null(call.keys.store().keys().exchange(key, value, options).previous);
  return call.keys.store().keys().set(key, value, options) ? Reply(ok) : Reply(NullBulk{});
}

Reply mset(Call& call) {
  set_pairs(call, SetIf::always, "mset");
  return ok;
}

Reply msetnx(Call& call) { return Integer{set_pairs(call, SetIf::absent, "msetnx")}; }

// Redis looks at the key before it judges the time.
Reply getex(Call& call) {
  const std::string_view key = call.args.take();
  const Keys keys = call.keys.store().keys();
  if (call.args.empty()) return bulk_or_null(keys.get(key));
  Lifetime lifetime("PERSIST", "getex");
  while (!call.args.empty()) lifetime.take(call.args);
  if (!keys.view(key)) return NullBulk{};
  SetOptions options;
  lifetime.apply(options);
  if (options.ttl) options.deadline = time_now() + *options.ttl;
  return bulk_or_null(keys.get_and_expire(key, options.deadline));
}

// Redis looks at the key before it judges the condition.
Reply delex(Call& call) {
  const std::string_view key = call.args.take();
  if (call.args.empty()) return Integer{call.keys.remove(key)};
  if (call.args.size() != 2) refuse_arity("delex");
  const Keys keys = call.keys.store().keys();
  const KeyType type = keys.type(key);
  if (type == KeyType::none) return Integer{0};
  if (type != KeyType::string)
    throw Refusal{"ERR Key should be of string type if conditions are specified"};
  SetOptions options{.deadline = Deadline()};
  if (!take_comparison(call.args, options))
    throw Refusal{"ERR Invalid condition. Use IFEQ, IFNE, IFDEQ, or IFDNE"};
  const Exchange removal = keys.exchange(key, "", options);
  return Integer{removal.stored && removal.previous};
}

Reply append(Call& call) {
  const std::string_view key = call.args.take();
  return count_reply(call.keys.store().keys().append(key, call.args.take()));
}

Reply incrbyfloat(Call& call) {
  const std::string_view key = call.args.take();
  const Keys keys = call.keys.store().keys();
  const std::optional<long double> amount = parse_float(call.args.take());
  try {
    if (amount) return Bulk(keys.increment_float(key, *amount));
    static_cast<void>(keys.view(key));  // A wrong type is reported first.
  } catch (const Error& error) {
    if (error.code() == Errc::overflow)
      throw Refusal{"ERR increment would produce NaN or Infinity"};
    if (error.code() != Errc::not_a_float) throw;
  }
  throw Refusal{"ERR value is not a valid float"};
}

Reply setnx(Call& call) {
  const std::string_view key = call.args.take();
  return Integer{call.keys.store().keys().set(key, call.args.take(), {.only_if = SetIf::absent})};
}

Reply setex(Call& call) { return set_with_ttl(call, TimeUnit::seconds, "setex"); }

Reply psetex(Call& call) { return set_with_ttl(call, TimeUnit::milliseconds, "psetex"); }

Reply get(Call& call) {
  const Keys keys = call.keys.store().keys();
  if (!call.views_strings) return bulk_or_null(keys.get(call.args.take()));
  PinnedString value = keys.view(call.args.take());
  if (!value) return NullBulk{};
  return ViewedBulk{std::make_shared<const PinnedString>(std::move(value))};
}

Reply getset(Call& call) {
  const std::string_view key = call.args.take();
  return bulk_or_null(call.keys.store().keys().exchange(key, call.args.take()).previous);
}

Reply getdel(Call& call) { return bulk_or_null(call.keys.store().keys().take(call.args.take())); }

Reply mget(Call& call) {
  Array values;
  call.keys.store().keys().get_all(call.args.rest(), [&](std::optional<std::string_view> value) {
    call.budget.check();
    call.budget.spend(value.value_or("").size());
    values.push_back(value ? Reply(Bulk(*value)) : Reply(NullBulk{}));
  });
  return values;
}

Reply string_length(Call& call) {
  const PinnedString value = call.keys.store().keys().view(call.args.take());
  return count_reply(value.bytes().size());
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
