#include "commands/session.hpp"

#include <algorithm>
#include <utility>

#include "commands/entries.hpp"

namespace shmq::commands {
namespace {

// Each further attempt takes another process deleting the key in the middle of this command.
constexpr int max_attempts = 100;

std::string redis_text(const Error& error) {
  if (error.code() == Errc::id_too_small) {
    return "ERR The ID specified in XADD is equal or smaller than the target stream top item";
  }
  if (error.code() == Errc::ids_exhausted) {
    return "ERR The stream has exhausted the last possible ID, unable to add more items";
  }
  if (error.code() == Errc::not_an_integer) return "ERR value is not an integer or out of range";
  if (error.code() == Errc::overflow) return "ERR increment or decrement would overflow";
  if (error.code() == Errc::wrong_type) {
    return "WRONGTYPE Operation against a key holding the wrong kind of value";
  }
  if (error.code() == Errc::group_exists) return "BUSYGROUP Consumer Group name already exists";
  return std::string(error.code() == Errc::no_such_group ? "NOGROUP " : "ERR ") + error.what();
}

// The protocol ends an error at the first line break.
Failure one_line(std::string text) {
  std::replace(text.begin(), text.end(), '\r', ' ');
  std::replace(text.begin(), text.end(), '\n', ' ');
  return {std::move(text)};
}

}  // namespace

Reply run_command(const Command& command, const Call& call) {
  if (call.subscriptions.restricts_commands()) {
    command.check_allowed_while_subscribed();
    if (command.name == "PING") {
      return array_of(Bulk("pong"), Bulk(call.args.empty() ? "" : call.args.peek()));
    }
  }
  for (int attempt = 1;; ++attempt) {
    try {
      Call fresh = call;
      return command.run(fresh);
    } catch (const Error& error) {
      if (attempt == max_attempts || !is_gone(error)) throw;
    }
  }
}

Failure failure_of(const Refusal& refusal) { return one_line(refusal.text()); }
Failure failure_of(const Error& error) { return one_line(redis_text(error)); }

Session::Session(std::string store, StoreOptions options)
    : store_(std::move(store)),
      options_(std::move(options)),
      keys_(Store::open(store_, options_)) {}

Reply Session::execute(Words words, const std::stop_token& stop) {
  try {
    Reply reply = run(words, stop);
    copy_out_views(reply);
    return reply;
  } catch (const Refusal& refusal) {
    return failure_of(refusal);
  } catch (const Error& error) {
    return failure_of(error);
  }
}

Reply Session::run(Words words, const std::stop_token& stop) {
  Arguments arguments(words);
  const Command& command = take_command(arguments);
  for (int attempt = 1;; ++attempt) {
    try {
      return run_command(command, {keys_, arguments, stop, subscriptions_});
    } catch (const Error& error) {
      if (attempt == max_attempts || error.code() != Errc::removed) throw;
      keys_ = Keyspace(Store::open(store_, options_));
      if (auto failure = subscriptions_.end(error)) return std::move(*failure);
    }
  }
}

}  // namespace shmq::commands
