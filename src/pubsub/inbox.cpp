#include "pubsub/inbox.hpp"

#include <algorithm>
#include <array>

#include "catalog/create.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"
#include "writing/plain_append.hpp"

namespace shmq::pubsub {
namespace {

constexpr std::uint64_t default_inbox_bytes = std::uint64_t{8} << 20;

constexpr catalog::Family inboxes{FileKind::inbox, &log::no_retention};

}  // namespace

catalog::OpenLog create_inbox(peers::Peer& peer, const std::string& name,
                              const SubscriberOptions& options) {
  const std::uint64_t share = peer.directory().usable_bytes() / 16;
  const std::uint64_t capacity =
      options.capacity.value_or(std::clamp(share, limits::min_capacity, default_inbox_bytes));
  for (;;) {
    catalog::create_log(peer, inboxes.kind, name,
                        {.capacity = capacity, .policy = Policy::drop_oldest});
    if (auto inbox = open_inbox(peer, name)) return inbox;
  }
}

catalog::OpenLog open_inbox(peers::Peer& peer, const std::string& name) {
  return catalog::open_log(peer, inboxes, name);
}

void remove_inbox(peers::Peer& peer, const std::string& name) {
  peer.do_housekeeping([&] {
    // Idle publishers keep the file mapped, and should not keep its backlog.
    if (const auto inbox = open_inbox(peer, name)) {
      log::raise_head(*inbox, log::head_for_length(*inbox, 0));
      log::free_emptied(*inbox);
    }
  });
  peer.directory().unlink(format::log_file_name(inboxes.kind, name));
}

void deliver(Log& inbox, const Publication& message) {
  const std::array<Field, 2> fields{
      {{message.channel, message.payload}, {message.pattern.value_or(""), {}}}};
  const std::span<const Field> used(fields.data(), message.pattern ? 2 : 1);
  const Message entry(used);
  const std::uint64_t now_ms = os::wall_ms();
  inbox.check_usable(now_ms);
  if (writing::try_plain_append(inbox, entry, now_ms) != nullptr) [[likely]]
    return;
  const writing::Outcome outcome =
      writing::append(inbox, inbox, std::span<const Message, 1>(&entry, 1), {}, now_ms);
  if (!outcome.ok()) [[unlikely]]
    writing::fail_add(inbox, outcome);
}

void fail_corrupt_message() {
  os::fail(Errc::corrupt, "a message in a subscriber's buffer is corrupt; make a new subscriber");
}

}  // namespace shmq::pubsub
