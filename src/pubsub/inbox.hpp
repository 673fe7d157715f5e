// A subscriber's buffer: a log with the policy drop_oldest, to which publishers append. An entry's
// first field is the channel and the payload; a second field's name is the pattern that matched.
//
// An inbox is unlinked and never "destroyed": its name is not used again, and a late append harms
// nobody.
#pragma once

#include <memory>

#include "format/fields.hpp"
#include "log/log.hpp"
#include "pubsub/registry.hpp"

namespace shmq::pubsub {

std::unique_ptr<log::Log> create_inbox(const Registry& registry, SubscriberRef ref,
                                       const SubscriberOptions& options);
/// Null if it is gone.
std::unique_ptr<log::Log> open_inbox(const Registry& registry, SubscriberRef ref);
void remove_inbox(const Registry& registry, SubscriberRef ref);

/// Never waits. Throws whatever keeps the message out.
void deliver(log::Log& inbox, const Publication& message);

[[noreturn]] void fail_corrupt_message();

/// Takes an entry's body. Going through Entry's iterator would cost a seventh of a message's trip.
[[gnu::always_inline]] inline Publication decode(std::string_view body) {
  const auto take = [&] {
    const auto text = format::decode(body);
    if (!text) [[unlikely]]
      fail_corrupt_message();
    return *text;
  };
  const std::string_view channel = take();
  const std::string_view payload = take();
  if (body.empty()) return {channel, payload};
  return {channel, payload, take()};
}

}  // namespace shmq::pubsub
