#include "commands/subscriptions.hpp"

#include <iterator>
#include <utility>

namespace shmq::commands {

Pushes Subscriptions::take(const ReadOptions& options) {
  try {
    // A publish that overlapped an unsubscribe may still arrive, and the client no longer expects
    // it.
    if (subscriber_ && due_.empty() && missed_ == 0) receive(options, false);
  } catch (const Error& error) {
    if (auto failure = end(error)) due_.emplace_back(std::move(*failure));
  }
  Pushes pushes{{std::make_move_iterator(due_.begin()), std::make_move_iterator(due_.end())},
                std::exchange(missed_, 0)};
  due_.clear();
  return pushes;
}

void Subscriptions::receive(const ReadOptions& options, bool unwanted_too) {
  const Publications messages = subscriber_->receive(options);
  missed_ += messages.missed();
  for (const Publication message : messages) {
    if (!unwanted_too && !subscriber_->still_wants(message)) continue;
    Bulk channel(message.channel);
    Bulk payload(message.payload);
    due_.push_back(message.pattern
                       ? array_of(Bulk("pmessage"), Bulk(*message.pattern), std::move(channel),
                                  std::move(payload))
                       : array_of(Bulk("message"), std::move(channel), std::move(payload)));
  }
}

Reply Subscriptions::subscribe(const Store& store, Kind kind, Words names) {
  for (const std::string_view name : names) {
    if (name.size() <= limits::channel_bytes) continue;
    throw Refusal{"ERR a channel or pattern may have ", std::to_string(limits::channel_bytes),
                  " bytes, not ", std::to_string(name.size()), "; shorten it"};
  }
  if (!subscriber_) subscriber_ = store.subscriber();
  for (const std::string_view name : names) {
    if (kind == Kind::channel) {
      subscriber_->subscribe(name);
    } else {
      subscriber_->subscribe_pattern(name);
    }
    due_.push_back(array_of(Bulk(kind == Kind::channel ? "subscribe" : "psubscribe"), Bulk(name),
                            count_reply(count())));
  }
  return first_due();
}

Reply Subscriptions::unsubscribe(Kind kind, Words names) {
  const bool by_channel = kind == Kind::channel;
  const auto confirm = [&](Reply name) {
    due_.push_back(array_of(Bulk(by_channel ? "unsubscribe" : "punsubscribe"), std::move(name),
                            count_reply(count())));
  };
  std::vector<std::string> chosen(names.begin(), names.end());
  if (chosen.empty() && subscriber_) {
    chosen = by_channel ? subscriber_->channels() : subscriber_->patterns();
  }
  if (chosen.empty()) confirm(NullBulk{});
  for (std::string& name : chosen) {
    if (subscriber_ &&
        (by_channel ? subscriber_->unsubscribe(name) : subscriber_->unsubscribe_pattern(name))) {
      receive({.count = all}, true);  // PUBLISH has counted these, so they go out first.
    }
    confirm(std::move(name));
  }
  return first_due();
}

std::optional<Failure> Subscriptions::end(const Error& cause) {
  const bool had_any = any();
  subscriber_.reset();
  if (!had_any) return std::nullopt;
  return Failure{std::string("ERR the subscriptions have ended: ") + cause.what()};
}

Reply Subscriptions::first_due() {
  Reply first = std::move(due_.front());
  due_.pop_front();
  return first;
}

}  // namespace shmq::commands
