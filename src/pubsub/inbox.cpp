#include "pubsub/inbox.hpp"

#include <algorithm>
#include <array>

#include "group/retention.hpp"
#include "log/append.hpp"
#include "log/catalogue.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"
#include "peers/background.hpp"

namespace shmq::pubsub {
namespace {

constexpr std::uint64_t default_inbox_bytes = std::uint64_t{8} << 20;

// An inbox has no groups, so nothing holds its segments.
constexpr log::Family inboxes{format::FileKind::inbox, [](format::FileKind) -> const log::Holders& {
                                return group::groups_as_holders();
                              }};

}  // namespace

std::unique_ptr<log::Log> create_inbox(const Registry& registry, SubscriberRef ref,
                                       const SubscriberOptions& options) {
  const std::uint64_t share = registry.peer().directory().room_bytes() / 16;
  const std::uint64_t capacity =
      options.capacity.value_or(std::clamp(share, limits::min_capacity, default_inbox_bytes));
  for (;;) {
    log::create_log(registry.peer(), inboxes.kind, registry.stem(ref),
                    {.capacity = capacity, .policy = Policy::drop_oldest});
    if (auto inbox = open_inbox(registry, ref)) return inbox;
  }
}

std::unique_ptr<log::Log> open_inbox(const Registry& registry, SubscriberRef ref) {
  return log::open_log(registry.peer(), inboxes, registry.stem(ref));
}

void remove_inbox(const Registry& registry, SubscriberRef ref) {
  peers::do_housekeeping(registry.peer(), [&] {
    // Idle publishers keep the file mapped, and should not keep its backlog.
    if (const auto inbox = open_inbox(registry, ref)) {
      log::raise_head(*inbox, log::head_for_length(*inbox, 0));
      log::free_emptied(*inbox);
    }
  });
  registry.peer().directory().unlink(registry.stem(ref) + ".inbox");
}

void deliver(log::Log& inbox, const Publication& message) {
  const std::array<Field, 2> fields{
      {{message.channel, message.payload}, {message.pattern.value_or(""), {}}}};
  const std::span<const Field> used(fields.data(), message.pattern ? 2 : 1);
  const log::Outcome outcome = log::append(inbox, Message(used), {});
  if (!outcome.ok()) [[unlikely]]
    log::fail_add(inbox, outcome);
}

void fail_corrupt_message() {
  os::fail(Errc::corrupt, "a message in a subscriber's buffer is corrupt; make a new subscriber");
}

}  // namespace shmq::pubsub
