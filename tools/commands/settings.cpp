// CONFIG, for the settings that a store keeps, and TIME.
#include "commands/settings.hpp"

#include <fnmatch.h>

#include <algorithm>
#include <array>
#include <chrono>

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"

namespace shmq::commands {
namespace {

constexpr std::string_view events_setting = "notify-keyspace-events";
constexpr std::string_view sync_setting = "appendfsync";
constexpr SyncPolicy every_second = SyncPolicy::every(std::chrono::seconds(1));

// How Redis lays its values out in memory, which programs and test harnesses tune as they start.
constexpr auto layout_settings = std::to_array<std::string_view>(
    {"list-max-listpack-size", "list-max-ziplist-size", "list-compress-depth",
     "stream-node-max-bytes", "stream-node-max-entries", "hash-max-listpack-entries",
     "hash-max-listpack-value", "hash-max-ziplist-entries", "hash-max-ziplist-value",
     "set-max-intset-entries", "set-max-listpack-entries", "set-max-listpack-value",
     "zset-max-listpack-entries", "zset-max-listpack-value", "zset-max-ziplist-entries",
     "zset-max-ziplist-value", "hll-sparse-max-bytes"});

// Takes a setting and its value if choosing that changes nothing here.
bool take_meaningless(Arguments& args) {
  if (args.take_keyword("save")) {
    if (args.take().empty()) return true;
    refuse_setting("save", "shmq takes no periodic snapshots; use a store on a disk");
  }
  const auto takes = [&](std::string_view name) { return args.take_keyword(name); };
  if (std::ranges::none_of(layout_settings, takes)) return false;
  args.take();
  return true;
}

// How CONFIG GET spells the setting if one of its words asks for it.
std::optional<std::string_view> asked_for(std::span<const std::string_view> words,
                                          std::string_view setting) {
  for (const std::string_view word : words) {
    if (is_keyword(word, setting)) return word;
    if (matches_setting(word, setting)) return setting;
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

bool matches_setting(std::string_view pattern, std::string_view setting) {
  return pattern.find('\0') == std::string_view::npos &&
         ::fnmatch(std::string(pattern).c_str(), std::string(setting).c_str(), FNM_CASEFOLD) == 0;
}

void refuse_setting(std::string_view name, std::string_view why) {
  throw Refusal{"ERR CONFIG SET failed (possibly related to argument '", name, "') - ", why};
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
    if (take_meaningless(call.args)) continue;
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

Reply server_time(Call& /*call*/) {
  using namespace std::chrono_literals;
  const auto now = std::chrono::system_clock::now().time_since_epoch();
  return array_of(std::to_string(now / 1s), std::to_string(now % 1s / 1us));
}

}  // namespace shmq::commands
