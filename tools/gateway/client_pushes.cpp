// What a client is sent unasked: the messages for its subscriptions.
#include "commands/session.hpp"
#include "gateway/client.hpp"

namespace shmq::gateway {
namespace {

bool is_message(const Reply& push) {
  const auto* const words = std::get_if<commands::Array>(&push);
  return words != nullptr && std::get<commands::Bulk>(words->front()).ends_with("message");
}

}  // namespace

void Client::confirm_subscriptions(const Reply& first) {
  if (first.failed()) {
    answer(first);
  } else {
    push(first);
  }
  forward_pushes();
  if (!is_subscribed()) return end_subscriptions();
  if (membership_) return;
  try {
    Subscriber& subscriber = *subscriptions_.subscriber();
    membership_ = {hub.room.add_subscriber(*this, subscriber), subscriber.number()};
    hub.subscribers.insert_or_assign(subscriber.number(), this);
  } catch (const Error& error) {
    close_with(commands::failure_of(error).text);
  }
}

void Client::take_pushes() {
  forward_pushes();
  enforce_buffer_limit();
  link_.schedule();
}

// The client's own messages go through its buffer, since they must follow the command's reply.
bool Client::take_message(const Publication& message) {
  if (is_performing_) return false;
  if (drained_in_ != hub.publishing_run) {
    if (forward_pushes()) return false;
    drained_in_ = hub.publishing_run;
  }
  if (!has_room_for_push()) return false;
  const std::size_t capacity = output_.capacity();
  commands::with_words_of(message,
                          [&](Words words) { write_push(output_, preferences.protocol, words); });
  if (output_.capacity() != capacity) enforce_buffer_limit();
  link_.schedule();
  return true;
}

// True if there may be more. The protocol cannot tell of a gap, so a subscriber that would have
// one is closed, as Redis closes one that falls behind.
bool Client::forward_pushes() {
  constexpr std::size_t batch = 1024;
  const commands::Pushes pushes = subscriptions_.take({.count = batch});
  if (pushes.missed != 0) {
    close_at_limit("ERR this subscriber has missed " + std::to_string(pushes.missed) + " messages");
  }
  for (const Reply& reply : pushes.replies) {
    if (reply.failed()) close_with(std::get<commands::Failure>(reply).text);
    if (!has_room_for_push()) return false;
    push(reply);
  }
  return pushes.replies.size() >= batch;
}

void Client::push(const Reply& reply) {
  if (after_exec_ && is_message(reply)) return after_exec_->push_back(reply);
  write_push(output_, preferences.protocol, reply);
}

// Closes the client if it has none.
bool Client::has_room_for_push() {
  if (output_.size() > output_limit()) {
    close_at_limit("ERR more than " + std::to_string(output_limit()) +
                   " bytes of messages are unread");
  }
  return !is_closing_;
}

void Client::end_subscriptions() {
  if (const auto membership = std::exchange(membership_, std::nullopt)) {
    hub.room.remove_member(membership->in_room);
    // A subscriber that has failed has freed its number already.
    const auto entry = hub.subscribers.find(membership->in_store);
    if (entry != hub.subscribers.end() && entry->second == this) hub.subscribers.erase(entry);
  }
  subscriptions_ = commands::Subscriptions(hub.subscriber_options);
  speak(preferences.protocol);
}

}  // namespace shmq::gateway
