// One stream and its groups as plain sequential data, with no segments, cursors in flight or hints.
#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <vector>

#include <shmq/options.hpp>

namespace shmq::test {

/// Names an entry: adds take the numbers from 0 up in the order in which they are called.
using Key = std::uint16_t;
using Position = std::uint32_t;

inline constexpr unsigned max_groups = 3;
/// The last group is served only by workers.
inline constexpr unsigned workers_group = max_groups - 1;
inline constexpr unsigned max_tokens = 3;
inline constexpr unsigned max_actors = 8;

struct Model {
  struct Delivery {
    char owner = 0;  // The consumer's one-letter name; zero unless pending.
    std::uint8_t count = 0;
  };
  struct Item {
    Key key = 0;
    bool recycled = false;
    bool removed = false;
    std::array<Delivery, max_groups> in_group{};
  };
  struct Cursor {
    bool exists = false;
    Position next = 0;
  };
  /// What one actor carries from step to step.
  struct Private {
    Position reader = 0;
    std::uint32_t noted = 0;
    std::uint32_t finished = 0;
  };

  std::vector<Item> items;  // All that were ever added.
  Position head = 0;
  Policy policy = Policy::recycle_consumed;
  bool destroyed = false;
  std::array<Cursor, max_groups> groups{};
  std::array<std::optional<Key>, max_tokens> tokens{};  // The entry that each has added.
  std::array<Private, max_actors> actors{};
  // For the scenarios of lists: two of them, and what is on its way out of each.
  std::array<std::vector<std::uint64_t>, 2> lists{};
  std::array<std::vector<std::uint64_t>, 2> leaving{};

  [[nodiscard]] Position end() const { return static_cast<Position>(items.size()); }

  /// end() if the entry has not been added.
  [[nodiscard]] Position position_of(Key key) const {
    return static_cast<Position>(std::ranges::find(items, key, &Item::key) - items.begin());
  }

  /// Trimmed, removed or recycled.
  [[nodiscard]] bool is_gone(Position position) const {
    return position < end() &&
           (position < head || items[position].recycled || items[position].removed);
  }
  [[nodiscard]] bool any_gone(const std::vector<Key>& keys) const {
    return std::ranges::any_of(keys, [this](Key key) { return is_gone(position_of(key)); });
  }
  [[nodiscard]] Position first_present(Position from) const {
    while (is_gone(from)) ++from;
    return from;
  }
  [[nodiscard]] std::uint64_t count_present(Position from, Position to) const {
    std::uint64_t count = 0;
    for (; from < to; ++from) count += is_gone(from) ? 0U : 1U;
    return count;
  }

  /// Whether `keys` are in order, lie from `from` up to `to`, and are all there but what is gone.
  [[nodiscard]] bool accounts_for(const std::vector<Key>& keys, Position from, Position to) const {
    if (to > end()) return false;
    auto key = keys.begin();
    for (Position position = from; position < to; ++position) {
      if (key != keys.end() && items[position].key == *key) {
        ++key;
      } else if (!is_gone(position)) {
        return false;
      }
    }
    return key == keys.end();
  }

  /// The lowest head that leaves at most `length` entries.
  [[nodiscard]] Position head_for_length(std::uint64_t length) const {
    Position position = head;
    while (count_present(position, end()) > length) ++position;
    return position;
  }

  /// Whether the entries from `from` up to `to` may give up their room.
  [[nodiscard]] bool may_recycle(Position from, Position to) const {
    if (to > end()) return false;
    if (count_present(from, to) == 0 || destroyed || policy == Policy::drop_oldest) return true;
    if (policy == Policy::keep_all) return false;
    for (unsigned group = 0; group < max_groups; ++group) {
      if (!groups[group].exists) continue;
      if (groups[group].next < to) return false;
      for (Position position = from; position < to; ++position) {
        if (items[position].in_group[group].owner != 0) return false;
      }
    }
    return std::ranges::any_of(groups, &Cursor::exists);
  }

  [[nodiscard]] std::uint64_t hash() const {
    std::uint64_t sum = 0;
    const auto mix = [&sum](auto... values) {
      ((sum = (sum ^ sum >> 29 ^ static_cast<std::uint64_t>(values)) * 0x9e3779b97f4a7c15 + 1),
       ...);
    };
    mix(head, policy, destroyed);
    for (const Item& item : items) {
      mix(item.key, item.recycled, item.removed);
      for (const Delivery& delivery : item.in_group) mix(delivery.owner, delivery.count);
    }
    for (const std::optional<Key>& token : tokens) mix(token.value_or(UINT16_MAX));
    for (const Cursor& group : groups) mix(group.exists, group.next);
    for (const Private& actor : actors) mix(actor.reader, actor.noted, actor.finished);
    for (const auto* pair : {&lists, &leaving}) {
      for (const auto& list : *pair) {
        mix(list.size());
        for (const std::uint64_t key : list) mix(key);
      }
    }
    return sum;
  }
};

}  // namespace shmq::test
