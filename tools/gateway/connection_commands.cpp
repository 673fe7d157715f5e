// The commands about a client's own connection, and about other clients'.
#include <algorithm>

#include "gateway/client.hpp"
#include "gateway/handlers.hpp"
#include "gateway/hub.hpp"

namespace shmq::gateway {
namespace {

using commands::Bulk;
using commands::Integer;
using commands::is_keyword;
using commands::ok;
using commands::Refusal;

// Its time depends on the guess's length alone.
bool is_password(std::string_view guess, std::string_view password) {
  std::size_t difference = guess.size() ^ password.size();
  for (std::size_t at = 0; at < guess.size(); ++at) {
    difference |= static_cast<unsigned char>(guess[at] ^ password[at % password.size()]);
  }
  return difference == 0;
}

void log_in(Client& client, std::string_view user, std::string_view guess) {
  const std::string& password = client.hub.settings.password;
  if (user != "default" || !(password.empty() || is_password(guess, password))) {
    throw Refusal{"WRONGPASS invalid username-password pair or user is disabled."};
  }
  client.preferences.has_logged_in = true;
}

// CLIENT LIST puts these between spaces.
std::string_view checked_label(std::string_view label, std::string_view what) {
  constexpr std::size_t longest = 1024;
  if (!std::ranges::all_of(label, [](char byte) { return byte >= '!' && byte <= '~'; })) {
    throw Refusal{"ERR ", what, " cannot contain spaces, newlines or special characters."};
  }
  if (label.size() > longest) {
    throw Refusal{"ERR ", what, " cannot be longer than ", std::to_string(longest), " bytes."};
  }
  return label;
}

std::string describe_client(const Client& client) {
  std::string flags;
  if (client.is_subscribed()) flags += 'P';
  if (client.transaction) flags += 'x';
  if (client.is_blocked()) flags += 'b';
  const auto age = (Clock::now() - client.connected_at) / std::chrono::seconds(1);
  return "id=" + std::to_string(client.id) + " addr=" + client.address +
         " name=" + client.preferences.name + " age=" + std::to_string(age) +
         " flags=" + (flags.empty() ? "N" : flags) + " db=0" +
         " multi=" + (client.transaction ? std::to_string(client.transaction->count) : "-1") +
         " omem=" + std::to_string(client.output_bytes()) +
         " tot-mem=" + std::to_string(client.counted_memory()) +
         " cmd=" + (client.last_command != nullptr ? client.last_command->full_name() : "NULL") +
         " user=default resp=" + std::to_string(static_cast<int>(client.preferences.protocol)) +
         " lib-name=" + client.library_name + " lib-ver=" + client.library_version + '\n';
}

/// Which clients CLIENT KILL means.
struct ClientFilter {
  std::optional<std::uint64_t> id{};
  std::optional<std::string_view> address{};
  std::optional<bool> is_subscribed{};
  bool spares_caller = true;

  [[nodiscard]] bool matches(const Client& client) const {
    return id.value_or(client.id) == client.id &&
           address.value_or(client.address) == client.address &&
           is_subscribed.value_or(client.is_subscribed()) == client.is_subscribed();
  }
};

ClientFilter parse_filter(Arguments& args) {
  const auto take_choice = [&](std::string_view if_true, std::string_view if_false) {
    if (args.take_keyword(if_true)) return true;
    if (!args.take_keyword(if_false)) commands::refuse_syntax();
    return false;
  };
  ClientFilter filter;
  while (!args.empty()) {
    if (args.take_keyword("ID", 1)) {
      filter.id = commands::parse_integer(args.take(), "ERR client-id should be greater than 0");
    } else if (args.take_keyword("ADDR", 1)) {
      filter.address = args.take();
    } else if (args.take_keyword("TYPE", 1)) {
      filter.is_subscribed = take_choice("PUBSUB", "NORMAL");
    } else if (args.take_keyword("SKIPME", 1)) {
      filter.spares_caller = take_choice("YES", "NO");
    } else {
      args.reject_unsupported({"LADDR", "USER", "MAXAGE"});
      commands::refuse_syntax();
    }
  }
  return filter;
}

}  // namespace

Reply auth(Client& client, Arguments& args) {
  if (args.size() > 2) commands::refuse_syntax();
  if (args.size() == 1 && client.hub.settings.password.empty()) {
    throw Refusal{
        "ERR AUTH <password> called without any password configured for the default user. Are you "
        "sure your configuration is correct?"};
  }
  const std::string_view user = args.size() == 2 ? args.take() : "default";
  log_in(client, user, args.take());
  return ok;
}

Reply hello(Client& client, Arguments& args) {
  Protocol protocol = client.preferences.protocol;
  if (!args.empty()) {
    const Integer version = commands::parse_integer(
        args.take(), "ERR Protocol version is not an integer or out of range");
    if (version != 2 && version != 3) throw Refusal{"NOPROTO unsupported protocol version"};
    protocol = static_cast<Protocol>(version);
  }
  std::optional<std::pair<std::string_view, std::string_view>> credentials;
  std::optional<std::string_view> name;
  while (!args.empty()) {
    if (args.take_keyword("AUTH", 2)) {
      credentials = std::pair{args.take(), args.take()};
    } else if (args.take_keyword("SETNAME", 1)) {
      name = checked_label(args.take(), "Client names");
    } else {
      throw Refusal{"ERR Syntax error in HELLO option '", args.peek().substr(0, 128), "'"};
    }
  }
  if (credentials) log_in(client, credentials->first, credentials->second);
  if (!client.may_run_commands()) {
    throw Refusal{
        "NOAUTH HELLO must be called with the client already authenticated, otherwise the HELLO "
        "<proto> AUTH <user> <pass> option can be used to authenticate the client and select the "
        "RESP protocol version at the same time"};
  }
  if (name) client.preferences.name = *name;
  client.speak(protocol);
  commands::Map map;
  map.add("server", Bulk("redis"));
  map.add("version", Bulk(redis_version));
  map.add("proto", static_cast<Integer>(protocol));
  map.add("id", commands::count_reply(client.id));
  map.add("mode", Bulk("standalone"));
  map.add("role", Bulk("master"));
  map.add("modules", commands::Array{});
  return map;
}

Reply quit(Client& client, Arguments& /*args*/) {
  client.close();
  return ok;
}

Reply reset(Client& client, Arguments& /*args*/) {
  client.transaction.reset();
  client.preferences = {};
  client.end_subscriptions();
  return commands::Status{"RESET"};
}

Reply echo(Client& /*client*/, Arguments& args) { return Bulk(args.take()); }

Reply select_database(Client& /*client*/, Arguments& args) {
  if (commands::parse_integer(args.take()) != 0) throw Refusal{"ERR DB index is out of range"};
  return ok;
}

Reply multi(Client& client, Arguments& /*args*/) {
  if (client.transaction) throw Refusal{"ERR MULTI calls can not be nested"};
  client.transaction.emplace();
  return ok;
}

Reply discard(Client& client, Arguments& /*args*/) {
  if (!client.transaction) throw Refusal{"ERR DISCARD without MULTI"};
  client.transaction.reset();
  return ok;
}

Reply watch(Client& /*client*/, Arguments& /*args*/) {
  throw Refusal{"ERR WATCH is not supported by shmq, since other processes write to keys unseen"};
}

// Connection pools send it to clean up.
Reply unwatch(Client& /*client*/, Arguments& /*args*/) { return ok; }

Reply client_id(Client& client, Arguments& /*args*/) { return commands::count_reply(client.id); }

Reply client_setname(Client& client, Arguments& args) {
  client.preferences.name = checked_label(args.take(), "Client names");
  return ok;
}

Reply client_getname(Client& client, Arguments& /*args*/) {
  if (client.preferences.name.empty()) return commands::NullBulk{};
  return client.preferences.name;
}

Reply client_setinfo(Client& client, Arguments& args) {
  const std::string_view attribute = args.take();
  const bool is_name = is_keyword(attribute, "LIB-NAME");
  if (!is_name && !is_keyword(attribute, "LIB-VER")) {
    throw Refusal{"ERR Unrecognized option '", attribute.substr(0, 128), "'"};
  }
  (is_name ? client.library_name : client.library_version) = checked_label(args.take(), attribute);
  return ok;
}

Reply client_info(Client& client, Arguments& /*args*/) { return describe_client(client); }

Reply client_list(Client& client, Arguments& /*args*/) {
  Bulk lines;
  for (const auto& [id, other] : client.clients) lines += describe_client(*other);
  return lines;
}

Reply client_kill(Client& client, Arguments& args) {
  const bool is_by_address = args.size() == 1;
  const ClientFilter filter = is_by_address
                                  ? ClientFilter{.address = args.take(), .spares_caller = false}
                                  : parse_filter(args);
  Integer killed = 0;
  for (const auto& [id, other] : client.clients) {
    const bool is_caller = other == &client;
    if (other->is_dropped() || (is_caller && filter.spares_caller) || !filter.matches(*other))
      continue;
    is_caller ? other->close() : other->drop();
    ++killed;
  }
  if (!is_by_address) return killed;
  if (killed == 0) throw Refusal{"ERR No such client"};
  return ok;
}

Reply client_unblock(Client& client, Arguments& args) {
  const std::string_view id = args.take();
  const bool fails = args.take_keyword("ERROR");
  if (!args.empty() && !args.take_keyword("TIMEOUT")) {
    throw Refusal{"ERR CLIENT UNBLOCK reason should be TIMEOUT or ERROR"};
  }
  const auto found = client.clients.find(static_cast<std::uint64_t>(commands::parse_integer(id)));
  if (found == client.clients.end() || !found->second->is_blocked()) return Integer{0};
  if (fails) {
    found->second->unblock(commands::Failure{"UNBLOCKED client unblocked via CLIENT UNBLOCK"});
  } else {
    found->second->time_out();
  }
  return Integer{1};
}

Reply client_reply(Client& client, Arguments& args) {
  Replies& replies = client.preferences.replies;
  if (args.take_keyword("ON")) {
    replies = Replies::on;
  } else if (args.take_keyword("OFF")) {
    replies = Replies::off;
  } else if (!args.take_keyword("SKIP")) {
    commands::refuse_syntax();
  } else if (replies != Replies::off) {
    replies = Replies::skip_next;
  }
  return ok;
}

}  // namespace shmq::gateway
