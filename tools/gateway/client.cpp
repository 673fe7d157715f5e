#include "gateway/client.hpp"

#include <algorithm>

#include "commands/session.hpp"

namespace shmq::gateway {
namespace {

using commands::Failure;
using commands::Refusal;

constexpr std::size_t read_bytes = std::size_t{16} << 10;
/// The limit on requests and on output before a client has given the password.
constexpr std::size_t unauthenticated_bytes = std::size_t{32} << 10;
/// With this much output unsent, further requests wait. But many clients write a whole pipeline
/// before they read, so once as much input has piled up they run all the same.
constexpr std::size_t backlog_bytes = std::size_t{1} << 20;
/// How long one client's pipeline may keep the others waiting, as when each write syncs a disk.
constexpr Duration longest_turn = std::chrono::milliseconds(5);
constexpr std::size_t commands_between_clock_readings = 8;

}  // namespace

Client::Client(Hub& shared, Clients& all, Link& link, std::string peer)
    : hub(shared),
      clients(all),
      id(++hub.statistics.connections),
      address(std::move(peer)),
      link_(link) {
  clients.emplace(id, this);
}

Client::~Client() {
  hub.room.leave(*this);
  end_subscriptions();
  put_back_unsent_pops();
  hub.buffer_bytes -= counted_memory_;
  clients.erase(id);
}

std::span<char> Client::input_room() {
  input_.trim();
  const std::span<char> room = input_.room(read_bytes);
  // A bounded read is a bounded turn, so that other clients get theirs.
  return room.first(std::min(room.size(), 16 * read_bytes));
}

// A closing client is still read, or one that writes before it reads would never see the error.
void Client::received(std::size_t bytes) {
  input_.commit(bytes);
  if (blocked_ && input_.size() > request_limit()) {
    close_at_limit("ERR more than " + std::to_string(request_limit()) +
                   " bytes of requests wait behind a blocked command");
  }
  if (is_closing_) input_.consume(input_.size());
}

void Client::input_ended() { input_has_ended_ = true; }

bool Client::run() {
  has_yielded_ = false;
  // A first write to a TCP peer that has left succeeds, and would count as delivery. A client
  // that did not have to wait may only have shut its sending side, and still wants its replies.
  if (bytes_sent_ < blocked_pops_end_ && link_.has_hung_up()) drop();
  Instant turn_ends = Instant::max();
  for (std::size_t count = 1; !is_closing_ && !blocked_; ++count) {
    if (output_.size() >= std::min(backlog_bytes, output_limit()) && !input_.empty()) {
      if (input_.size() < std::min(backlog_bytes, request_limit())) return true;
      if (output_.size() > output_limit()) {
        close_at_limit("ERR more than " + std::to_string(output_limit()) +
                       " bytes of replies are unread; no later command was run");
        break;
      }
    }
    if (!run_next()) break;
    hub.undelivered.retry_among(parser_.words());
    hub.room.serve_due();
    if (count % commands_between_clock_readings != 0 || input_.empty()) continue;
    const Instant now = Clock::now();
    turn_ends = std::min(turn_ends, now + longest_turn);
    if (now > turn_ends) {
      has_yielded_ = true;
      link_.schedule();
      return false;
    }
  }
  if (input_has_ended_) close();
  return false;
}

void Client::sent(std::size_t bytes) {
  output_.consume(bytes);
  output_.trim();
  bytes_sent_ += bytes;
  while (!unsent_pops_.empty() && unsent_pops_.front().reply_end <= bytes_sent_)
    unsent_pops_.pop_front();
}

// False if there is no whole request.
bool Client::run_next() {
  const std::string_view input = input_.bytes();
  switch (parser_.parse(input, request_limit())) {
    case RequestParser::Outcome::incomplete:
      return false;
    case RequestParser::Outcome::malformed:
      close_with(parser_.complaint());
      return false;
    case RequestParser::Outcome::http:
      hub.complain("dropped a connection that spoke HTTP, from " + address);
      drop();
      return false;
    case RequestParser::Outcome::request:
      break;
  }
  input_.consume(parser_.length());
  if (parser_.words().empty()) return true;
  if (preferences.replies == Replies::skip_next) preferences.replies = Replies::skip_this;
  dispatch(parser_.words(), input.substr(0, parser_.length()));
  if (preferences.replies == Replies::skip_this && !blocked_) preferences.replies = Replies::on;
  return true;
}

void Client::dispatch(Words words, std::string_view request) {
  // What was published before the command comes before its reply.
  if (subscriber_member_) {
    while (forward_pushes()) {
    }
    if (is_closing_) return;
  }
  Arguments args(words);
  const CommandSpec* spec = nullptr;
  try {
    spec = &hub.command_table.take(args);
    admit(*spec);
    const Role role = spec->role;
    if (role == Role::executes) return run_transaction();
    if (transaction && role != Role::transacts && role != Role::escapes) {
      return enqueue(*spec, request);
    }
  } catch (const Refusal& refusal) {
    if (transaction) transaction->is_doomed = true;
    return answer(commands::failure_of(refusal));
  }
  Reply reply = perform(*spec, args);
  if (suspension_) return block(*spec, args.rest());
  if (spec->role == Role::subscribes) return confirm_subscriptions(reply);
  answer(reply);
  track_pop(*spec, args.rest(), std::move(reply));
}

void Client::admit(const CommandSpec& spec) const {
  if (spec.role == Role::escapes) return;
  if (spec.role != Role::logs_in && !may_run_commands()) {
    throw Refusal{"NOAUTH Authentication required."};
  }
  if (subscriptions_.restricts_commands()) spec.command.check_allowed_while_subscribed();
}

void Client::enqueue(const CommandSpec& spec, std::string_view request) {
  // A subscription or CLIENT REPLY would leave EXEC's array with too many items, or too few.
  const bool is_client_reply = spec.command.name == "CLIENT" && spec.command.subcommand == "REPLY";
  if (spec.role == Role::subscribes || is_client_reply) {
    throw Refusal{"ERR Command not allowed inside a transaction"};
  }
  if (transaction->requests.size() + request.size() > request_limit()) {
    throw Refusal{"ERR a transaction may have ", std::to_string(request_limit()), " bytes"};
  }
  if (!transaction->is_doomed) transaction->requests += request;
  ++transaction->count;
  answer(commands::Status{"QUEUED"});
}

// Nothing else runs on this thread meanwhile, which is all that makes it atomic.
void Client::run_transaction() {
  if (!transaction) throw Refusal{"ERR EXEC without MULTI"};
  const Transaction queued = *std::exchange(transaction, std::nullopt);
  if (queued.is_doomed)
    throw Refusal{"EXECABORT Transaction discarded because of previous errors."};
  if (hears_replies()) write_array_header(output_, queued.count);
  const std::size_t output_before = output_.size();
  const std::size_t pops_before = unsent_pops_.size();
  RequestParser parser;
  for (std::string_view rest = queued.requests;
       parser.parse(rest, SIZE_MAX) == RequestParser::Outcome::request;
       rest.remove_prefix(parser.length())) {
    Arguments args(parser.words());
    const CommandSpec& spec = hub.command_table.take(args);
    if (output_.size() - output_before > output_limit()) {
      answer(Failure{"ERR not run: the transaction's replies have passed --max-output"});
      continue;
    }
    Reply reply = perform(spec, args);
    if (suspension_ && suspension_->kind == commands::Suspension::Kind::list &&
        !commands::side_popped_by(spec.command)) {
      reply = commands::NullBulk{};
    }
    answer(reply);
    track_pop(spec, args.rest(), std::move(reply));
  }
  // A client can use no part of the reply until it has all of it.
  for (std::size_t pop = pops_before; pop < unsent_pops_.size(); ++pop) {
    unsent_pops_[pop].reply_end = bytes_sent_ + output_.size();
  }
}

Reply Client::perform(const CommandSpec& spec, Arguments args) {
  suspension_.reset();
  last_command = &spec.command;
  if (!blocked_) ++hub.statistics.commands;
  try {
    if (spec.run != nullptr) return spec.run(*this, args);
    Reply reply = run_shared(spec.command, args);
    if (spec.role == Role::feeds && !suspension_ && hub.room.blocked_clients() != 0) {
      for (const std::string_view key : args.rest().first(std::min<std::size_t>(args.size(), 2))) {
        hub.room.touch(key);
      }
    }
    return reply;
  } catch (const Refusal& refusal) {
    return commands::failure_of(refusal);
  } catch (const Error& error) {
    // If only the key's file was removed, the next command finds the key missing.
    if (error.code() == Errc::removed) hub.keys.forget_all();
    return commands::failure_of(error);
  }
}

Reply Client::run_shared(const commands::Command& command, const Arguments& args) {
  const commands::ReplyBudget budget(hub.settings.limits.output);
  return commands::run_command(command, {hub.keys, args, {}, subscriptions_, &suspension_, budget});
}

void Client::block(const CommandSpec& spec, Words arguments) {
  const commands::Suspension& wait = *suspension_;
  constexpr std::size_t most_keys = 1024;  // Waiting for a list takes a file, even if it is empty.
  if (wait.keys.size() > most_keys) {
    return answer(
        Failure{"ERR a command may block on " + std::to_string(most_keys) + " keys at most"});
  }
  Blocked& blocked =
      blocked_.emplace(Blocked{&spec, {arguments.begin(), arguments.end()}, wait.kind, 0});
  std::ranges::transform(wait.after, blocked.arguments.end() - std::ssize(wait.after),
                         [](Id after) { return to_string(after); });
  for (const std::string& argument : blocked.arguments) {
    blocked.bytes += sizeof(std::string) + argument.size();
  }
  hub.room.join(*this, wait);
}

std::optional<Duration> Client::retry() {
  if (blocked_->kind != commands::Suspension::Kind::stream && link_.has_hung_up()) {
    close();
    return std::nullopt;
  }
  const std::vector<std::string_view> words(blocked_->arguments.begin(), blocked_->arguments.end());
  Reply reply = perform(*blocked_->spec, Arguments(words));
  if (suspension_) return suspension_->retry_after;
  answer(reply);
  if (track_pop(*blocked_->spec, words, std::move(reply)))
    blocked_pops_end_ = unsent_pops_.back().reply_end;
  end_wait();
  enforce_buffer_limit();
  return std::nullopt;
}

void Client::unblock(const Reply& reply) {
  answer(reply);
  end_wait();
}

void Client::end_wait() {
  hub.room.leave(*this);
  blocked_.reset();
  if (preferences.replies == Replies::skip_this) preferences.replies = Replies::on;
  link_.schedule();
}

void Client::answer(const Reply& reply) {
  if (hears_replies()) write_reply(output_, preferences.protocol, reply);
}

void Client::confirm_subscriptions(const Reply& first) {
  if (first.failed()) {
    answer(first);
  } else {
    write_push(output_, preferences.protocol, first);
  }
  forward_pushes();
  if (!is_subscribed()) return end_subscriptions();
  try {
    if (!subscriber_member_) {
      subscriber_member_ = hub.room.add_subscriber(*this, *subscriptions_.subscriber());
    }
  } catch (const Error& error) {
    close_with(commands::failure_of(error).text);
  }
}

void Client::take_pushes() {
  forward_pushes();
  enforce_buffer_limit();
  link_.schedule();
}

// True if there may be more. The protocol cannot tell of a gap, so a subscriber that would have
// one is closed, as Redis closes one that falls behind.
bool Client::forward_pushes() {
  constexpr std::size_t batch = 1024;
  const commands::Pushes pushes = subscriptions_.take({.count = batch});
  if (pushes.missed != 0) {
    close_at_limit("ERR this subscriber has missed " + std::to_string(pushes.missed) + " messages");
  }
  for (const Reply& push : pushes.replies) {
    if (push.failed()) close_with(std::get<Failure>(push).text);
    if (output_.size() > output_limit()) {
      close_at_limit("ERR more than " + std::to_string(output_limit()) +
                     " bytes of messages are unread");
    }
    if (is_closing_) return false;
    write_push(output_, preferences.protocol, push);
  }
  // Not while it is far behind, or a fast publisher could keep the thread here.
  return pushes.replies.size() >= batch && output_.size() < backlog_bytes;
}

void Client::end_subscriptions() {
  if (const auto member = std::exchange(subscriber_member_, std::nullopt)) {
    hub.room.remove_member(*member);
  }
  subscriptions_ = {};
  speak(preferences.protocol);
}

void Client::speak(Protocol protocol) noexcept {
  preferences.protocol = protocol;
  subscriptions_.allow_all_commands(protocol == Protocol::resp3);
}

void Client::close() {
  if (std::exchange(is_closing_, true)) return;
  hub.room.leave(*this);
  blocked_.reset();
  transaction.reset();
  end_subscriptions();
  link_.schedule();
}

void Client::close_with(const std::string& error) {
  if (!is_closing_) write_reply(output_, preferences.protocol, Failure{error});
  close();
}

void Client::close_at_limit(const std::string& error) {
  if (is_closing_) return;
  hub.complain("closed client " + std::to_string(id) + ": " + error);
  ++hub.statistics.closed_at_limit;
  close_with(error);
}

void Client::drop() {
  if (std::exchange(is_dropped_, true)) return;
  close();
  output_ = {};
  put_back_unsent_pops();
  hub.schedule_returns();
  recount_memory();
  link_.schedule();
}

void Client::drop_if_stalled() {
  if (is_closing_ && std::exchange(sent_at_last_look_, bytes_sent_) == bytes_sent_) drop();
}

// For a command whose reply has just been added to the output. False if it popped nothing.
bool Client::track_pop(const CommandSpec& spec, Words arguments, Reply&& answered) {
  auto popped = commands::Popped::from(spec.command, arguments, std::move(answered));
  if (!popped || !hears_replies()) return false;
  unsent_pops_.push_back({bytes_sent_ + output_.size(), *std::move(popped)});
  return true;
}

// The last first, so that they end up as they were.
void Client::put_back_unsent_pops() {
  for (; !unsent_pops_.empty(); unsent_pops_.pop_back())
    hub.undelivered.put_back(std::move(unsent_pops_.back().popped));
}

void Client::recount_memory() noexcept {
  // The popped elements are in the output too, so they take no more than that.
  const std::size_t popped =
      unsent_pops_.empty() ? 0 : unsent_pops_.size() * sizeof(UnsentPop) + output_.size();
  const std::size_t now = is_dropped_ ? 0
                                      : input_.capacity() + output_.capacity() + parser_.memory() +
                                            (transaction ? transaction->requests.capacity() : 0) +
                                            (blocked_ ? blocked_->bytes : 0) + popped;
  hub.buffer_bytes += now - std::exchange(counted_memory_, now);
}

void Client::enforce_buffer_limit() {
  recount_memory();
  while (hub.buffer_bytes > hub.settings.limits.buffers) {
    const auto by_memory = [](const auto& entry) { return entry.second->counted_memory(); };
    Client& largest = *std::ranges::max_element(clients, {}, by_memory)->second;
    hub.complain("dropped client " + std::to_string(largest.id) +
                 ", the largest when all clients' buffers passed --max-buffers");
    ++hub.statistics.closed_at_limit;
    largest.drop();
  }
}

bool Client::may_run_commands() const noexcept {
  return preferences.has_logged_in || hub.settings.password.empty();
}

std::size_t Client::request_limit() const noexcept {
  return may_run_commands() ? hub.settings.limits.request : unauthenticated_bytes;
}

std::size_t Client::output_limit() const noexcept {
  return may_run_commands() ? hub.settings.limits.output : unauthenticated_bytes;
}

}  // namespace shmq::gateway
