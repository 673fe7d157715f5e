// The commands with which clients learn about the server: INFO, CONFIG and COMMAND.
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <cmath>

#include "commands/settings.hpp"
#include "common/text.hpp"
#include "gateway/client.hpp"
#include "gateway/handlers.hpp"
#include "gateway/hub.hpp"

namespace shmq::gateway {
namespace {

using commands::Array;
using commands::Bulk;
using commands::Integer;
using commands::is_keyword;
using commands::Refusal;
using commands::Status;
using common::lower_case;
using std::to_string;

using Figures = std::vector<std::pair<std::string_view, std::string>>;

// No command may make a reply much longer than a list of all there is.
constexpr std::size_t most_names = 1024;

Figures server_figures(const Client& client) {
  const auto uptime = (Clock::now() - client.hub.started) / std::chrono::seconds(1);
  return {{"redis_version", std::string(redis_version)},
          {"shmq_version", SHMQ_VERSION},
          {"redis_mode", "standalone"},
          {"arch_bits", to_string(CHAR_BIT * sizeof(void*))},
          {"process_id", to_string(::getpid())},
          {"tcp_port", to_string(client.hub.settings.port.value_or(0))},
          {"uptime_in_seconds", to_string(uptime)}};
}

Figures client_figures(const Client& client) {
  const auto subscribers = std::ranges::count_if(
      client.clients, [](const auto& entry) { return entry.second->is_subscribed(); });
  return {{"connected_clients", to_string(client.clients.size())},
          {"maxclients", to_string(client.hub.settings.limits.clients)},
          {"blocked_clients", to_string(client.hub.room.blocked_clients())},
          {"total_blocking_keys", to_string(client.hub.room.awaited_keys(false))},
          {"total_blocking_keys_on_nokey", to_string(client.hub.room.awaited_keys(true))},
          {"pubsub_clients", to_string(subscribers)}};
}

Figures memory_figures(const Client& client) {
  return {{"mem_clients_normal", to_string(client.hub.buffer_bytes)},
          {"maxmemory", "0"},
          {"maxmemory_policy", "noeviction"}};
}

Figures activity_figures(const Client& client) {
  return {{"total_connections_received", to_string(client.hub.statistics.connections)},
          {"total_commands_processed", to_string(client.hub.statistics.commands)},
          {"rejected_connections", to_string(client.hub.statistics.rejected_connections)},
          {"evicted_clients", to_string(client.hub.statistics.closed_at_limit)}};
}

Figures persistence_figures(const Client& client) {
  return {{"loading", "0"}, {"shmq_durable", client.hub.keys.store().is_durable() ? "1" : "0"}};
}

Figures replication_figures(const Client& /*client*/) {
  return {{"role", "master"}, {"connected_slaves", "0"}};
}

Figures cluster_figures(const Client& /*client*/) { return {{"cluster_enabled", "0"}}; }

// Every stream and list is looked at, but a sample of the strings stands for them all.
Figures keyspace_figures(const Client& client) {
  constexpr std::size_t sampled_strings = 1000;
  const Keys keys = client.hub.keys.store().keys();
  const std::uint64_t size = keys.size();
  if (size == 0) return {};
  double expiring = 0;
  double total_ms = 0;
  const auto add = [&](const std::vector<std::string>& names, std::uint64_t stand_for) {
    for (const std::string& name : names) {
      if (const auto left = keys.expiry(name).ttl()) {
        const double weight = static_cast<double>(stand_for) / static_cast<double>(names.size());
        expiring += weight;
        total_ms += weight * static_cast<double>(left->count());
      }
    }
  };
  std::uint64_t strings = size;
  for (const KeyType type : {KeyType::stream, KeyType::list}) {
    const std::vector<std::string> logs = keys.scan(0, {.type = type, .count = all}).names;
    add(logs, logs.size());
    strings -= std::min<std::uint64_t>(strings, logs.size());
  }
  add(keys.scan(0, {.type = KeyType::string, .count = sampled_strings}).names, strings);
  const auto mean_ms = static_cast<std::uint64_t>(total_ms / std::max(expiring, 1.0));
  return {{"db0", "keys=" + to_string(size) + ",expires=" + to_string(std::llround(expiring)) +
                      ",avg_ttl=" + to_string(mean_ms)}};
}

struct Section {
  std::string_view name;
  Figures (*figures)(const Client&);
  bool is_default = true;
};

constexpr auto sections = std::to_array<Section>({
    {"Server", server_figures},
    {"Clients", client_figures},
    {"Memory", memory_figures},
    {"Persistence", persistence_figures},
    {"Stats", activity_figures},
    {"Replication", replication_figures},
    {"Cluster", cluster_figures},
    {"Keyspace", keyspace_figures, false},  // It opens every log, and ioredis asks at each connect.
});

// The settings that the command line fixes, and those that say what this server does not do.
Figures fixed_settings(const Hub& hub) {
  const Settings& settings = hub.settings;
  return {{"databases", "1"},
          {"appendonly", hub.keys.store().is_durable() ? "yes" : "no"},
          {"timeout", "0"},
          {"maxmemory", "0"},
          {"maxmemory-policy", "noeviction"},
          {"maxmemory-clients", to_string(settings.limits.buffers)},
          {"maxclients", to_string(settings.limits.clients)},
          {"proto-max-bulk-len", to_string(settings.limits.request)},
          {"port", to_string(settings.port.value_or(0))},
          {"bind", settings.port ? settings.address : ""},
          {"unixsocket", settings.socket.value_or("").native()}};
}

Reply run_shared_config(Client& client, std::string_view subcommand, const Arguments& args) {
  const auto is_it = [&](const commands::Command& command) {
    return command.name == "CONFIG" && command.subcommand == subcommand;
  };
  return client.run_shared(*std::ranges::find_if(commands::command_table(), is_it), args);
}

// Redis's count of words, negative for "at least".
Integer arity_of(const commands::Command& command) {
  const auto least =
      static_cast<Integer>(command.min_arguments) + (command.subcommand.empty() ? 1 : 2);
  return command.min_arguments == command.max_arguments ? least : -least;
}

// The positions of the first key and the last, and the step between keys.
std::array<Integer, 3> key_positions(const commands::Command& command) {
  const Integer first = command.subcommand.empty() ? 1 : 2;
  if (command.syntax == "key...") return {first, -1, 1};
  if (command.syntax.starts_with("key... ")) return {first, -2, 1};
  if (command.syntax.starts_with("key")) return {first, first, 1};
  if (command.syntax.starts_with("source target")) return {first, first + 1, 1};
  return {};
}

Array flags_of(const CommandSpec& spec) {
  Array flags;
  if (spec.role == Role::reads) flags.emplace_back(Status{"readonly"});
  if (spec.role == Role::writes || spec.role == Role::feeds) flags.emplace_back(Status{"write"});
  if (spec.role == Role::subscribes || spec.role == Role::publishes)
    flags.emplace_back(Status{"pubsub"});
  if (spec.role == Role::logs_in || spec.role == Role::escapes) {
    flags.emplace_back(Status{"no_auth"});
  }
  if (spec.command.syntax.find("STREAMS") != std::string_view::npos ||
      spec.command.syntax.find("numkeys") != std::string_view::npos) {
    flags.emplace_back(Status{"movablekeys"});
  }
  return flags;
}

/// A command, or all the subcommands of one.
using Family = std::vector<const CommandSpec*>;
using Families = std::map<std::string, Family>;

Reply command_info(const CommandSpec& spec) {
  const auto [first, last, step] = key_positions(spec.command);
  return commands::array_of(spec.command.full_name(), arity_of(spec.command), flags_of(spec), first,
                            last, step, Array{}, Array{}, Array{}, Array{});
}

Reply family_info(const std::string& name, const Family& family) {
  if (family.front()->command.subcommand.empty()) return command_info(*family.front());
  Array subcommands;
  for (const CommandSpec* spec : family) subcommands.push_back(command_info(*spec));
  return commands::array_of(name, Integer{-2}, Array{}, Integer{0}, Integer{0}, Integer{0}, Array{},
                            Array{}, Array{}, std::move(subcommands));
}

commands::Map command_docs(std::string summary) {
  commands::Map docs;
  docs.add("summary", std::move(summary));
  docs.add("group", Bulk("shmq"));
  return docs;
}

Reply family_docs(const Family& family) {
  const commands::Command& first = family.front()->command;
  if (first.subcommand.empty()) return command_docs(first.usage());
  commands::Map subcommands;
  for (const CommandSpec* spec : family) {
    subcommands.add(spec->command.full_name(), command_docs(spec->command.usage()));
  }
  commands::Map docs = command_docs(std::string(first.name) + " subcommand");
  docs.add("subcommands", std::move(subcommands));
  return docs;
}

// The command names in `args`, or all of them if `args` is empty.
std::vector<std::string> chosen_names(const Families& families, const Arguments& args) {
  if (args.size() > most_names) throw Refusal{"ERR at most ", to_string(most_names), " names"};
  std::vector<std::string> names;
  for (const std::string_view name : args.rest()) names.push_back(lower_case(name));
  if (names.empty()) {
    for (const auto& [name, family] : families) names.push_back(name);
  }
  return names;
}

}  // namespace

Reply info(Client& client, Arguments& args) {
  const auto asks_for = [&](std::string_view name) {
    return std::ranges::any_of(args.rest(), [&](auto word) { return is_keyword(word, name); });
  };
  const bool wants_all = asks_for("all") || asks_for("everything");
  const bool wants_default = args.empty() || asks_for("default");
  Bulk text;
  for (const Section& section : sections) {
    if (!wants_all && !(wants_default && section.is_default) && !asks_for(section.name)) continue;
    text.append(text.empty() ? "# " : "\r\n# ").append(section.name).append("\r\n");
    for (const auto& [name, value] : section.figures(client)) {
      text.append(name).append(":").append(value).append("\r\n");
    }
  }
  return text;
}

Reply get_settings(Client& client, Arguments& args) {
  Reply reply = run_shared_config(client, "GET", args);
  Figures settings = fixed_settings(client.hub);
  settings.emplace_back("save", "");
  for (auto& [name, value] : settings) {
    const auto matches = [setting = name](std::string_view pattern) {
      return commands::matches_setting(pattern, setting);
    };
    if (std::ranges::any_of(args.rest(), matches)) {
      std::get<commands::Map>(reply).add(name, std::move(value));
    }
  }
  return reply;
}

Reply set_settings(Client& client, Arguments& args) {
  for (const auto& [name, value] : fixed_settings(client.hub)) {
    for (std::size_t at = 0; at < args.size(); at += 2) {
      if (!is_keyword(args.rest()[at], name)) continue;
      commands::refuse_setting(name, "can't set immutable config");
    }
  }
  return run_shared_config(client, "SET", args);
}

Reply reset_statistics(Client& client, Arguments& /*args*/) {
  client.hub.statistics = {};
  return commands::ok;
}

// There are no functions, so none are left. Test harnesses send it between tests.
Reply function_flush(Client& /*client*/, Arguments& args) {
  if (!args.empty() && !args.take_keyword("SYNC") && !args.take_keyword("ASYNC")) {
    throw Refusal{"ERR FUNCTION FLUSH only supports SYNC|ASYNC option"};
  }
  return commands::ok;
}

Reply describe_commands(Client& client, Arguments& args) {
  Families families;
  for (const CommandSpec& spec : client.hub.command_table.specs()) {
    families[lower_case(spec.command.name)].push_back(&spec);
  }
  if (args.empty() || args.take_keyword("INFO")) {
    Array infos;
    for (const std::string& name : chosen_names(families, args)) {
      const auto found = families.find(name);
      infos.push_back(found == families.end() ? Reply() : family_info(name, found->second));
    }
    return infos;
  }
  if (args.take_keyword("DOCS")) {
    commands::Map docs;
    for (const std::string& name : chosen_names(families, args)) {
      if (families.contains(name)) docs.add(name, family_docs(families.at(name)));
    }
    return docs;
  }
  if (args.size() == 1 && args.take_keyword("COUNT")) return commands::count_reply(families.size());
  if (args.size() == 1 && args.take_keyword("LIST")) {
    const std::vector<std::string> names = chosen_names(families, args);
    return Array(names.begin(), names.end());
  }
  if (args.size() == 1 && args.take_keyword("HELP")) {
    return commands::array_of(families.at("command").front()->command.usage());
  }
  commands::refuse_subcommand("COMMAND", args.peek().substr(0, 128));
}

}  // namespace shmq::gateway
