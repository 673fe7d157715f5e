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
/// before they read, so once `piled_up_bytes` of input wait they run all the same.
constexpr std::size_t backlog_bytes = std::size_t{128} << 10;
constexpr std::size_t piled_up_bytes = std::size_t{1} << 20;
/// How long one client's pipeline may keep the others waiting.
constexpr Duration longest_turn = std::chrono::milliseconds(5);
constexpr std::size_t commands_between_clock_readings = 16;

}  // namespace

Client::Client(Hub& shared, Clients& all, Link& link, std::string peer)
    : hub(shared),
      clients(all),
      id(++hub.last_client_id),
      address(std::move(peer)),
      link_(link),
      subscriptions_(hub.subscriber_options) {
  clients.emplace(id, this);
  ++hub.statistics.connections;
}

Client::~Client() {
  hub.room.leave(*this);
  end_subscriptions();
  put_back_pops_after(0);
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
  ++hub.publishing_run;
  // A first write to a TCP peer that has left succeeds, and would count as delivery. A client
  // that did not have to wait may only have shut its sending side, and still wants its replies.
  if (bytes_sent_ < blocked_pops_end_ && link_.is_tcp() && link_.has_hung_up()) drop();
  Instant turn_ends = Instant::max();
  for (std::size_t count = 1; !is_closing_ && !blocked_; ++count) {
    if (output_.size() >= std::min(backlog_bytes, output_limit()) && !input_.empty()) {
      has_yielded_ = !holds_.empty();  // It is not the client that is slow.
      if (has_yielded_) return false;
      if (input_.size() < std::min(piled_up_bytes, request_limit())) return true;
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
  if (input_has_ended_ && !has_yielded_) close();
  return false;
}

void Client::sent(std::size_t bytes) {
  output_.consume(bytes);
  output_.trim();
  bytes_sent_ += bytes;
  while (!unsent_pops_.empty() && unsent_pops_.front().reply_end <= bytes_sent_)
    unsent_pops_.pop_front();
}

// False if there is no whole request, or if it must wait for a sync.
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
  if (!parser_.words().empty()) {
    if (preferences.replies == Replies::skip_next) preferences.replies = Replies::skip_this;
    has_yielded_ = !dispatch(parser_.words(), input.substr(0, parser_.length()));
    if (has_yielded_) return false;
    if (preferences.replies == Replies::skip_this && !blocked_) preferences.replies = Replies::on;
  }
  input_.consume(parser_.length());
  return true;
}

// False if the command may not run until this client's earlier writes have been synced.
bool Client::dispatch(Words words, std::string_view request) {
  // What was published before the command comes before its reply. But not while the client is far
  // behind, or a fast publisher could keep the thread here.
  if (membership_) {
    while (forward_pushes() && output_.size() < piled_up_bytes) {
    }
    if (is_closing_) return true;
  }
  reply_start_ = output_end();
  Arguments args(words);
  try {
    const CommandSpec& spec = hub.command_table.take(args);
    admit(spec);
    const Role role = spec.role;
    if (role == Role::executes) {
      if (!holds_.empty()) return false;
      run_transaction();
    } else if (transaction && role != Role::transacts && role != Role::escapes) {
      enqueue(spec, request);
    } else if (may_overtake(spec.write, unsynced_)) {
      run_alone(spec, args);
    } else {
      return false;
    }
  } catch (const Refusal& refusal) {
    if (transaction) transaction->is_doomed = true;
    answer(commands::failure_of(refusal));
  }
  return true;
}

void Client::run_alone(const CommandSpec& spec, const Arguments& args) {
  Reply reply = perform(spec, args);
  if (suspension_) return block(spec, args.rest());
  if (spec.role == Role::subscribes) return confirm_subscriptions(reply);
  answer(reply);
  track_pop(spec, args.rest(), std::move(reply));
}

void Client::admit(const CommandSpec& spec) const {
  if (spec.role == Role::escapes) return;
  if (spec.role != Role::logs_in && !may_run_commands()) {
    throw Refusal{"NOAUTH Authentication required."};
  }
  if (subscriptions_.restricts_commands()) spec.command.check_allowed_while_subscribed();
}

void Client::enqueue(const CommandSpec& spec, std::string_view request) {
  // It would leave EXEC's array with too few items.
  if (spec.command.name == "CLIENT" && spec.command.subcommand == "REPLY") {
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
  const std::size_t pops_before = unsent_pops_.size();
  after_exec_.emplace();
  run_queued(queued.requests);
  // A client can use no part of the reply until it has all of it.
  for (std::size_t pop = pops_before; pop < unsent_pops_.size(); ++pop) {
    unsent_pops_[pop].reply_end = output_end();
  }
  const commands::Array messages = *std::exchange(after_exec_, std::nullopt);
  for (const Reply& message : messages) write_push(output_, preferences.protocol, message);
  speak(preferences.protocol);
}

void Client::run_queued(std::string_view requests) {
  const std::size_t output_before = output_.size();
  RequestParser parser;
  for (; !is_dropped_ && parser.parse(requests, SIZE_MAX) == RequestParser::Outcome::request;
       requests.remove_prefix(parser.length())) {
    Arguments args(parser.words());
    const CommandSpec& spec = hub.command_table.take(args);
    if (output_.size() - output_before > output_limit()) {
      answer(Failure{"ERR not run: the transaction's replies have passed --max-output"});
      continue;
    }
    if (!may_overtake(spec.write, unsynced_)) {
      if (!hub.syncer.sync_now()) return;  // on_synced() replaces the whole reply.
      unsynced_ = Write::nothing;
    }
    subscriptions_.allow_all_commands(true);
    Reply reply = perform(spec, args);
    if (spec.role == Role::subscribes) {
      confirm_subscriptions(reply);
      continue;
    }
    if (suspension_ && suspension_->kind == commands::Suspension::Kind::list &&
        !commands::is_pop(spec.command)) {
      reply = commands::NullBulk{};
    }
    answer(reply);
    track_pop(spec, args.rest(), std::move(reply));
  }
}

Reply Client::perform(const CommandSpec& spec, Arguments args) {
  suspension_.reset();
  last_command = &spec.command;
  if (!blocked_) ++hub.statistics.commands;
  if (spec.role != Role::publishes) ++hub.publishing_run;
  const std::uint64_t writes_before = hub.syncer.writes();
  is_performing_ = true;
  Reply reply = hub.syncer.run([&] { return attempt(spec, args); });
  is_performing_ = false;
  if (hub.syncer.writes() != writes_before) hold_reply(spec.write);
  return reply;
}

void Client::hold_reply(Write write) {
  if (write != Write::nothing) unsynced_ = write;
  const std::uint64_t round = hub.syncer.next_round();
  if (!holds_.empty() && holds_.back().round == round) return;
  holds_.push_back({std::min(reply_start_, output_end()), round});
  hub.syncer.join({link_.owner(), this});
}

// After a failure nobody can tell which of the round's writes are on the disk. The replies that say
// they are have been encoded already, so one error takes the place of all, and is the last.
void Client::on_synced(const std::optional<Failure>& failure) {
  const std::uint64_t from = holds_.front().from;
  holds_.erase(holds_.begin());
  if (holds_.empty()) unsynced_ = Write::nothing;
  link_.schedule();
  if (!failure || is_dropped_ || std::exchange(has_failed_sync_, true)) return;
  hub.complain("closed client " + std::to_string(id) + ": " + failure->text);
  output_.truncate(from - bytes_sent_);
  put_back_pops_after(from);
  hub.schedule_returns();
  write_reply(output_, preferences.protocol, *failure);
  for (Hold& hold : holds_) hold.from = output_end();
  close();
}

Reply Client::attempt(const CommandSpec& spec, Arguments& args) {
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
  return commands::run_command(command, {hub.keys,
                                         args,
                                         {},
                                         subscriptions_,
                                         &suspension_,
                                         budget,
                                         &hub.hand_over,
                                         !hub.keys.store().is_durable()});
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
  reply_start_ = output_end();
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
  try {
    if (hears_replies()) write_reply(output_, preferences.protocol, reply);
  } catch (const Error& error) {
    hub.complain("dropped client " + std::to_string(id) + " within a reply: " + error.what());
    drop();
  }
}

void Client::speak(Protocol protocol) noexcept {
  preferences.protocol = protocol;
  subscriptions_.allow_all_commands(protocol == Protocol::resp3);
}

void Client::close() {
  if (std::exchange(is_closing_, true)) return;
  has_yielded_ = false;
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
  put_back_pops_after(0);
  hub.schedule_returns();
  recount_memory();
  link_.schedule();
}

void Client::drop_if_stalled() {
  if (!holds_.empty()) return;
  if (is_closing_ && std::exchange(sent_at_last_look_, bytes_sent_) == bytes_sent_) drop();
}

// For a command whose reply has just been added to the output. False if it popped nothing.
bool Client::track_pop(const CommandSpec& spec, Words arguments, Reply&& answered) {
  if (spec.write != Write::removal) return false;
  auto popped = commands::Popped::from(spec.command, arguments, std::move(answered));
  if (!popped || !hears_replies()) return false;
  unsent_pops_.push_back({output_end(), *std::move(popped)});
  return true;
}

// The last first, so that they end up as they were.
void Client::put_back_pops_after(std::uint64_t offset) {
  for (; !unsent_pops_.empty() && unsent_pops_.back().reply_end > offset; unsent_pops_.pop_back())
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
