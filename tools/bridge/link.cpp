#include "bridge/link.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "common/text.hpp"

namespace shmq::bridge {
namespace {

using common::printable;

constexpr auto passing_errors = std::to_array<std::string_view>(
    {"BUSY ", "CLUSTERDOWN ", "LOADING ", "MASTERDOWN ", "MISCONF ", "NOREPLICAS ", "OOM ",
     "READONLY ", "TRYAGAIN ", "UNBLOCKED ", "ERR max number of clients"});

bool will_pass(std::string_view error) {
  return std::ranges::any_of(passing_errors, [&](auto start) { return error.starts_with(start); });
}

// A node that does not know its own name leaves it out.
Address address_of(std::string_view host, std::uint16_t port, const Address& teller) {
  return {host.empty() || host == "?" ? teller.host : std::string(host), port};
}

}  // namespace

std::string quote(std::string_view name) { return '\'' + printable(name) + '\''; }

Link::Link(const Server& server, const Waiter& waiter)
    : server_(server), waiter_(waiter), nodes_{server.address}, node_(server.address) {}

void Link::connect() {
  pipeline_.clear();
  asked_.clear();
  told_ = 0;
  is_in_transaction_ = false;
  connection_.emplace(detour_.value_or(node_), waiter_, server_.tls);
  if (!server_.password.empty()) log_in();
  if (server_.database != 0) check(*call({"SELECT", std::to_string(server_.database)}));
  learn_nodes();
}

void Link::move_on() {
  connection_.reset();
  const auto take_turn = [this] {
    std::rotate(nodes_.begin(), nodes_.begin() + 1, nodes_.end());
    return nodes_.back();
  };
  if (nodes_.front() == node_) take_turn();
  node_ = take_turn();
  detour_.reset();
}

void Link::confirm_route() {
  if (std::exchange(detour_, std::nullopt)) throw Redirection("the slot is being moved");
}

void Link::ask(Words command) {
  tell(command);
  asked_.push_back(std::exchange(told_, 0) - 1);
}

void Link::tell(Words command) {
  // ASKING holds for one command, or for a whole transaction.
  if (detour_ && !is_in_transaction_) {
    encode(pipeline_, {"ASKING"});
    ++told_;
  }
  encode(pipeline_, command);
  ++told_;
  const std::string_view name = *command.begin();
  if (name == "MULTI") is_in_transaction_ = true;
  if (name == "EXEC" || name == "DISCARD") is_in_transaction_ = false;
}

void Link::tell_encoded(std::string_view bytes, std::size_t commands) {
  told_ += commands;
  // A few entries are better copied, so that they share a packet with what follows.
  if (bytes.size() < 16384) {
    pipeline_ += bytes;
    return;
  }
  flush();
  connection_->send(bytes);
}

void Link::flush() {
  connection_->send(pipeline_);
  pipeline_.clear();
}

Reply Link::reply(Strings strings) {
  flush();
  for (std::size_t left = asked_.front(); left > 0; --left) check(*connection_->receive());
  asked_.pop_front();
  Reply reply = connection_->receive(strings);
  check(*reply);
  return reply;
}

void Link::check(const redisReply& reply) {
  if (reply.type != REDIS_REPLY_ERROR || text(reply) == "ERR no such key") return;
  std::string_view error = text(reply);
  constexpr std::string_view aborted = "EXECABORT Transaction discarded because of: ";
  if (error.starts_with(aborted)) error.remove_prefix(aborted.size());
  if (error.starts_with("MOVED ") || error.starts_with("ASK ")) redirect(error);
  if (will_pass(error)) throw Outage(printable(error));
  if (error.starts_with("NOAUTH ")) {
    throw std::runtime_error(node() + " needs a password; put it in " + password_variable +
                             " or --password-file");
  }
  if (error.starts_with("ERR Protocol error: invalid bulk length")) throw Hangup(printable(error));
  // The server names the user, and a URL's user is sometimes a misplaced password.
  if (const auto at = error.find(" has no permissions"); at != std::string_view::npos) {
    throw std::runtime_error(node() + " answered: NOPERM the user" + printable(error.substr(at)));
  }
  throw std::runtime_error(node() + " answered: " + printable(error));
}

std::string Link::node() const { return printable(to_string(detour_.value_or(node_))); }

// The answer to AUTH is never shown, since a server that lacks the command repeats its arguments.
void Link::log_in() {
  const Reply reply = server_.user.empty() ? call({"AUTH", server_.password})
                                           : call({"AUTH", server_.user, server_.password});
  if (reply->type != REDIS_REPLY_ERROR) return;
  const std::string_view error = text(*reply);
  if (will_pass(error)) throw Outage("the server is not ready for a login");
  const bool has_none = error.find("without any password configured") != std::string_view::npos;
  throw std::runtime_error(node() + (has_none ? " has no password, but one was given"
                                              : " refused the user name or the password"));
}

// A single server answers with an error, and so does a cluster to a user who may not ask.
void Link::learn_nodes() {
  const Reply slots = call({"CLUSTER", "SLOTS"});
  if (slots->type == REDIS_REPLY_ERROR) {
    if (will_pass(text(*slots)) || text(*slots).starts_with("DENIED ")) check(*slots);
    return;
  }
  std::vector<Address> found{server_.address};
  for (const redisReply* range : items(*slots)) {
    for (std::size_t index = 2; index < items(*range).size(); ++index) {
      const redisReply& owner = item(*range, index);
      const auto port = static_cast<std::uint16_t>(number(item(owner, 1)));
      if (port != 0) found.push_back(address_of(text(item(owner, 0)), port, node_));
    }
  }
  // Nodes that are known already keep their place in the order in which nodes are tried.
  std::erase_if(nodes_, [&](auto& known) { return std::ranges::count(found, known) == 0; });
  for (const Address& address : found) {
    if (std::ranges::count(nodes_, address) == 0) nodes_.push_back(address);
  }
}

// The error is "MOVED slot host:port", or the same with ASK.
void Link::redirect(std::string_view error) {
  const std::string_view target = error.substr(error.rfind(' ') + 1);
  const std::size_t colon = target.rfind(':');
  const auto port = parse_port(target.substr(colon + 1));
  if (!port) throw Outage(printable(error));
  const Address address = address_of(target.substr(0, colon), *port, node_);
  if (detour_) node_ = *std::exchange(detour_, std::nullopt);
  if (error.starts_with("ASK ")) {
    detour_ = address;
  } else {
    node_ = address;
  }
  throw Redirection(printable(error));
}

Reply Link::call(Words command) {
  encode(pipeline_, command);
  flush();
  return connection_->receive();
}

}  // namespace shmq::bridge
