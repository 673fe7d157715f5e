#include "group/acknowledger.hpp"

#include <functional>

#include "group/ledger.hpp"
#include "log/wait_list.hpp"

namespace shmq::group {
namespace {

// The slow path, for any IDs. IDs in the stream's order need no search. `expected` is where the
// first one probably is, and advances with them.
template <class Item, class IdOf>
[[gnu::noinline]] std::size_t acknowledge_each(const View& group, log::Place& expected,
                                               std::span<const Item> items, IdOf id_of,
                                               const Owner* only = nullptr) {
  const Cursor cursor = group.cursor();
  log::Pin pin(group.log());
  log::Walker walker(pin);
  std::optional<Ledger> ledger;
  const auto steps_over = [&walker](Id id) {
    const auto record = walker.next();
    return record && record->id == id;
  };

  bool placed = expected.link != 0 && walker.try_resume(expected);
  std::size_t count = 0;
  for (const Item& item : items) {
    const Id id = std::invoke(id_of, item);
    if (!std::exchange(placed, true) || !steps_over(id)) {
      walker.seek(id);
      if (!steps_over(id)) continue;
    }
    walker.save(expected);
    if (!ledger || ledger->segment().ref() != walker.segment().ref()) {
      ledger.emplace(group, walker.segment(), cursor);
    }
    if (ledger->acknowledge(walker.index() - 1, only)) {
      ++count;
      after_acks(group, walker.segment(), walker.index() - 1, walker.index());
    }
  }
  return count;
}

}  // namespace

void mark_and_announce(const View& group, const log::Segment& segment, std::uint32_t from,
                       std::uint32_t to) noexcept {
  group.log().peer().after_commit([&] {
    Ledger(group, segment, group.raw_cursor()).mark_blocks(from, to);
    // SYNC(wake): of two consumers that finish a segment together, at least one sees it finished.
    if (log::has_waiters(group.log().front().for_room) &&
        segment.ref().sequence < log::tail_ref(group.log()).sequence &&
        has_consumed(group, segment)) {
      log::announce_room(group.log());
    }
  });
}

bool search_and_acknowledge(const View& group, Member& member, Id id) {
  const Owner* const only = member.is_worker ? &member.owner : nullptr;
  return acknowledge_each(group, member.to_acknowledge, std::span<const Id>(&id, 1),
                          std::identity(), only) == 1;
}

std::size_t acknowledge(const View& group, Member& member, std::span<const Entry> entries) {
  return acknowledge_each(group, member.to_acknowledge, entries, &Entry::id);
}

std::size_t acknowledge(const View& group, std::span<const Id> ids) {
  // A thread tends to acknowledge one stream's entries in their order.
  static constinit thread_local std::pair<std::uint64_t, log::Place>
      last{};  // With its log's serial.
  log::Place expected = last.first == group.log().serial() ? last.second : log::Place();
  const std::size_t count = acknowledge_each(group, expected, ids, std::identity());
  last = {group.log().serial(), expected};
  return count;
}

}  // namespace shmq::group
