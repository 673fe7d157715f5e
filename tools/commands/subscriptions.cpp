#include "commands/subscriptions.hpp"

#include <iterator>
#include <utility>

namespace shmq::commands {
namespace {

// As in "psubscribe".
std::string letter_of(Subscriptions::Kind kind) {
  if (kind == Subscriptions::Kind::channel) return "";
  return kind == Subscriptions::Kind::pattern ? "p" : "s";
}

}  // namespace

std::string stored_name(Subscriptions::Kind kind, std::string_view name) {
  return std::string(kind == Subscriptions::Kind::shard ? shard_channel_prefix : "").append(name);
}

std::pair<Subscriptions::Kind, std::string_view> as_shown(std::string_view channel) noexcept {
  if (!channel.starts_with(shard_channel_prefix)) return {Subscriptions::Kind::channel, channel};
  return {Subscriptions::Kind::shard, channel.substr(shard_channel_prefix.size())};
}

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
    with_words_of(message, [&](Words words) {
      Array push;
      push.reserve(words.size());
      for (const std::string_view word : words) push.emplace_back(Bulk(word));
      due_.emplace_back(std::move(push));
    });
  }
}

Reply Subscriptions::subscribe(const Store& store, Kind kind, Words names) {
  const std::size_t longest = limits::channel_bytes - stored_name(kind, "").size();
  for (const std::string_view name : names) {
    if (name.size() > longest) {
      throw Refusal{"ERR a channel or pattern may have ", std::to_string(longest), " bytes, not ",
                    std::to_string(name.size()), "; shorten it"};
    }
    if (kind == Kind::channel && as_shown(name).first == Kind::shard) {
      throw Refusal{"ERR a name that begins with ", shard_channel_prefix,
                    " is a shard channel's; use SSUBSCRIBE with the rest of it"};
    }
  }
  if (!subscriber_) subscriber_ = store.subscriber(options_);
  for (const std::string_view name : names) {
    if (kind == Kind::pattern) {
      subscriber_->subscribe_pattern(name);
    } else if (subscriber_->subscribe(stored_name(kind, name)) && kind == Kind::shard) {
      ++shard_count_;
    }
    due_.push_back(
        array_of(letter_of(kind) + "subscribe", Bulk(name), count_reply(count_with(kind))));
  }
  return first_due();
}

std::vector<std::string> Subscriptions::names_of(Kind kind) const {
  if (!subscriber_) return {};
  if (kind == Kind::pattern) return subscriber_->patterns();
  std::vector<std::string> names;
  for (const std::string& stored : subscriber_->channels()) {
    if (const auto [its_kind, name] = as_shown(stored); its_kind == kind) names.emplace_back(name);
  }
  return names;
}

Reply Subscriptions::unsubscribe(Kind kind, Words names) {
  const auto confirm = [&](Reply name) {
    due_.push_back(
        array_of(letter_of(kind) + "unsubscribe", std::move(name), count_reply(count_with(kind))));
  };
  const auto remove = [&](std::string_view name) {
    if (kind == Kind::pattern) return subscriber_->unsubscribe_pattern(name);
    const std::string stored = stored_name(kind, name);
    return as_shown(stored).first == kind && subscriber_->unsubscribe(stored);
  };
  std::vector<std::string> chosen(names.begin(), names.end());
  if (chosen.empty()) chosen = names_of(kind);
  if (chosen.empty()) confirm(NullBulk{});
  for (std::string& name : chosen) {
    if (subscriber_ && remove(name)) {
      if (kind == Kind::shard) --shard_count_;
      receive({.count = all}, true);  // PUBLISH has counted these, so they go out first.
    }
    confirm(std::move(name));
  }
  return first_due();
}

std::optional<Failure> Subscriptions::end(const Error& cause) {
  const bool had_any = any();
  subscriber_.reset();
  shard_count_ = 0;
  if (!had_any) return std::nullopt;
  return Failure{std::string("ERR the subscriptions have ended: ") + cause.what()};
}

Reply Subscriptions::first_due() {
  Reply first = std::move(due_.front());
  due_.pop_front();
  return first;
}

}  // namespace shmq::commands
