// A subscriber's buffer: a log with the policy drop_oldest, to which publishers append. An entry's
// first field is the channel and the payload; a second field's name is the pattern that matched.
//
// An inbox is unlinked and never "destroyed": its name is not used again, and a late append harms
// nobody.
#pragma once

#include <shmq/subscriber.hpp>
#include "catalog/open.hpp"
#include "format/fields.hpp"

namespace shmq::pubsub {

catalog::OpenLog create_inbox(peers::Peer& peer, const std::string& name,
                              const SubscriberOptions& options);
/// Null if the inbox has been removed.
catalog::OpenLog open_inbox(peers::Peer& peer, const std::string& name);
void remove_inbox(peers::Peer& peer, const std::string& name);

/// Never waits. Throws whatever keeps the message out.
void deliver(Log& inbox, const Publication& message);

[[noreturn]] void fail_corrupt_message();

/// Decodes an entry's body. Entry's iterator would cost a seventh of a message's trip.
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
