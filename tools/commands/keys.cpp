// Commands that are not about one type of key.
#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <charconv>

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

// In the order of KeyType.
constexpr auto type_names = std::to_array<std::string_view>({"none", "string", "stream", "list"});

constexpr std::string_view events_setting = "notify-keyspace-events";
constexpr std::string_view sync_setting = "appendfsync";
constexpr SyncPolicy every_second = SyncPolicy::every(std::chrono::seconds(1));

// A type that shmq lacks is that of no key.
KeyType parse_type(std::string_view word) {
  const auto* const found = std::ranges::find_if(
      type_names, [&](std::string_view name) { return is_keyword(word, name); });
  return found == type_names.end() ? KeyType::none
                                   : static_cast<KeyType>(found - type_names.begin());
}

std::uint64_t parse_cursor(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  if (text == "-0") return 0;
  std::uint64_t cursor = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), cursor);
  if (error != std::errc{} || end != text.data() + text.size()) throw Refusal{"ERR invalid cursor"};
  return cursor;
}

Array bulks(std::vector<std::string> names, ReplyBudget& budget) {
  for (const std::string& name : names) {
    budget.check();
    budget.spend(name.size());
  }
  return {std::make_move_iterator(names.begin()), std::make_move_iterator(names.end())};
}

[[noreturn]] void refuse_setting(std::string_view name, std::string_view why) {
  throw Refusal{"ERR CONFIG SET failed (possibly related to argument '", name, "') - ", why};
}

// How CONFIG GET spells the setting if one of its words asks for it.
std::optional<std::string_view> asked_for(std::span<const std::string_view> words,
                                          std::string_view setting) {
  for (const std::string_view word : words) {
    if (is_keyword(word, setting)) return word;
    if (word.find('\0') == std::string_view::npos &&
        ::fnmatch(std::string(word).c_str(), std::string(setting).c_str(), FNM_CASEFOLD) == 0) {
      return setting;
    }
  }
  return std::nullopt;
}

std::string appendfsync_of(const SyncPolicy& policy) {
  if (policy == SyncPolicy::always()) return "always";
  if (policy == SyncPolicy::never()) return "no";
  return policy == every_second ? "everysec" : std::to_string(policy.interval.count()) + "ms";
}

SyncPolicy parse_appendfsync(std::string_view word, const Store& store) {
  for (const SyncPolicy& policy : {SyncPolicy::always(), every_second, SyncPolicy::never()}) {
    if (!is_keyword(word, appendfsync_of(policy))) continue;
    if (store.is_durable() || policy == SyncPolicy::never()) return policy;
    refuse_setting(sync_setting, "the store is in memory; only one on a disk can sync");
  }
  refuse_setting(sync_setting, "argument(s) must be one of the following: everysec, always, no");
}

}  // namespace

Reply del(Call& call) {
  Integer removed = 0;
  for (const std::string_view key : call.args.rest()) removed += call.keys.remove(key) ? 1 : 0;
  return removed;
}

Reply exists(Call& call) {
  const Keys keys = call.keys.store().keys();
  return Integer{std::ranges::count_if(call.args.rest(),
                                       [&](std::string_view key) { return keys.exists(key); })};
}

Reply rename_key(Call& call) {
  const std::string_view from = call.args.take();
  const std::string_view to = call.args.take();
  if (!call.keys.store().rename(from, to)) throw Refusal{"ERR no such key"};
  call.keys.forget(from);
  call.keys.forget(to);
  return ok;
}

Reply ping(Call& call) {
  if (call.args.empty()) return Status{"PONG"};
  return Bulk(call.args.take());
}

Reply type(Call& call) {
  const KeyType found = call.keys.store().keys().type(call.args.take());
  return Status{type_names.at(static_cast<std::size_t>(found))};
}

Reply matching_keys(Call& call) {
  return bulks(call.keys.store().keys().names(call.args.take()), call.budget);
}

Reply scan(Call& call) {
  const std::uint64_t cursor = parse_cursor(call.args.take());
  ScanOptions options;
  while (!call.args.empty()) {
    if (call.args.take_keyword("MATCH", 1)) {
      options.pattern = call.args.take();
    } else if (call.args.take_keyword("TYPE", 1)) {
      options.type = parse_type(call.args.take());
    } else if (call.args.take_keyword("COUNT", 1)) {
      options.count = parse_count(call.args.take());
      if (options.count == 0) refuse_syntax();
    } else {
      refuse_syntax();
    }
  }
  ScanPage page = call.keys.store().keys().scan(cursor, options);
  return array_of(std::to_string(page.cursor), bulks(std::move(page.names), call.budget));
}

Reply dbsize(Call& call) { return count_reply(call.keys.store().keys().size()); }

Reply flushall(Call& call) {
  if (!call.args.take_keyword("SYNC")) call.args.take_keyword("ASYNC");
  if (!call.args.empty()) refuse_syntax();
  call.keys.store().keys().clear();
  call.keys.forget_all();  // Its handles keep the deleted files mapped.
  return ok;
}

Reply config_get(Call& call) {
  const auto words = call.args.rest();
  Map settings;
  if (const auto name = asked_for(words, events_setting)) {
    std::string letters = call.keys.store().keys().events();
    // Redis leaves these out after an A, although they are in force.
    if (letters.starts_with('A')) {
      std::erase_if(letters, [](char one) { return one == 'n' || one == 'o' || one == 'c'; });
    }
    settings.add(*name, letters);
  }
  if (const auto name = asked_for(words, sync_setting)) {
    settings.add(*name, appendfsync_of(call.keys.store().sync_policy()));
  }
  return settings;
}

Reply config_set(Call& call) {
  if (call.args.size() % 2 != 0) refuse_syntax();
  std::optional<std::string_view> letters;
  std::optional<std::string_view> when;
  while (!call.args.empty()) {
    const std::string_view name = call.args.take();
    if (!is_keyword(name, events_setting) && !is_keyword(name, sync_setting)) {
      throw Refusal{"ERR Unknown option or number of arguments for CONFIG SET - '", name, "'"};
    }
    std::optional<std::string_view>& value = is_keyword(name, sync_setting) ? when : letters;
    if (value) refuse_setting(name, "duplicate parameter");
    value = call.args.take();
  }
  const Store& store = call.keys.store();
  const SyncPolicy policy = when ? parse_appendfsync(*when, store) : SyncPolicy();
  try {
    if (letters) store.keys().set_events(*letters);
  } catch (const Error& error) {
    if (error.code() != Errc::invalid_argument) throw;
    refuse_setting(events_setting, "Invalid event class character. Use 'Ag$lshzxeKEtmdnocaSTIV'.");
  }
  if (when) store.set_sync_policy(policy);
  return ok;
}

}  // namespace shmq::commands
