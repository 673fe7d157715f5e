// The steps that each kind of result claims of the Model. actor.hpp says the same in words.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "schedules/actor.hpp"

namespace shmq::test::claims {

using Keys = std::vector<Key>;
using Ids = std::map<Key, Id>;

// More entries than can go during one call in any scenario.
inline constexpr unsigned furthest_skip = 100;

/// `ids` is read when the run is over. It lacks only entries of a killed add that nobody saw.
inline Step appended(const Ids& ids, Key first, unsigned count) {
  return does([&ids, first, count](Model& model) {
    for (Key key = first; key < first + count; ++key) {
      const auto ours = ids.find(key);
      const auto last = model.items.empty() ? ids.end() : ids.find(model.items.back().key);
      if (ours != ids.end() && last != ids.end() && ours->second <= last->second) return false;
      model.items.push_back({.key = key});
    }
    return !model.destroyed;
  });
}

/// `result` is empty for a call that was killed.
inline Step appended_once(const Ids& ids, Key key, unsigned token, std::optional<Id> result) {
  return does([&ids, key, token, result](Model& model) {
    std::optional<Key>& first = model.tokens.at(token);
    if (!first && !appended(ids, first.emplace(key), 1).apply(model, 0)) return false;
    return !result || (ids.contains(*first) && ids.at(*first) == *result);
  });
}

/// The entry may go in another way between the look and the commit.
inline Chain removed(Key key) {
  return {sees([key](const Model& model) { return !model.any_gone({key}); }),
          does([key](Model& model) {
            const Position position = model.position_of(key);
            return position != model.end() && !std::exchange(model.items[position].removed, true);
          })};
}

inline Step none_gone(const Keys& keys) {
  return sees([keys](const Model& model) { return !model.any_gone(keys); });
}

inline Step finds_start(unsigned actor, From from) {
  return does([actor, from](Model& model) {
    model.actors[actor].noted = from == From::now ? model.end() : 0;
    return true;
  });
}

/// How many gone entries a start may pass over without counting them as missed, plus one.
inline unsigned silent_skips(From from) { return from == From::now ? furthest_skip : 1; }

/// Moves a place past any number of the gone entries in front of it.
template <class Place>
Step passes_gone(From from, Place place) {
  return {[place](Model& model, unsigned skipped) {
            Position& position = place(model);
            const Position present = model.first_present(position);
            position += skipped;
            return position <= present;
          },
          silent_skips(from)};
}

inline Chain reader_opened(unsigned actor, From from) {
  return {finds_start(actor, from), passes_gone(from, [actor](Model& model) -> Position& {
            return model.actors[actor].reader = model.actors[actor].noted;
          })};
}

inline Chain read(unsigned actor, const Keys& keys, std::uint64_t missed, bool is_short) {
  const auto covered = static_cast<Position>(keys.size() + missed);
  return {sees([=](const Model& model) {
            return !model.any_gone(keys) &&
                   (!is_short || model.end() <= model.actors[actor].reader + covered);
          }),
          sees([=](Model& model) {
            Position& reader = model.actors[actor].reader;
            if (!model.accounts_for(keys, reader, reader + covered)) return false;
            reader += covered;
            return true;
          })};
}

inline Chain whole_range(unsigned actor, const Keys& keys) {
  return {sees([=](Model& model) {
            if (model.any_gone(keys)) return false;
            model.actors[actor].noted = model.end();
            return true;
          }),
          sees([=](const Model& model) {
            const Position reached = keys.empty() ? 0 : model.position_of(keys.back()) + 1;
            return model.accounts_for(keys, 0, std::max(reached, model.actors[actor].noted));
          })};
}

/// Raises the head to the place noted. `removed` is empty for a call that was killed.
inline Step head_raised(unsigned actor, std::optional<std::uint64_t> removed, std::uint64_t slack) {
  return does([=](Model& model) {
    const Position head = model.actors[actor].noted;
    const std::uint64_t present = model.count_present(model.head, head);
    model.head = std::max(model.head, head);
    return !removed || (*removed >= present && *removed <= present + slack);
  });
}

inline Chain cursor_set(unsigned actor, unsigned group, From from, bool only_if_absent) {
  return {finds_start(actor, from),
          does([=](Model& model) {
            Model::Cursor& cursor = model.groups[group];
            const bool sets = !only_if_absent || !cursor.exists;
            if (sets) cursor = {true, model.actors[actor].noted};
            if (!sets) model.actors[actor].noted = UINT32_MAX;
            return true;
          }),
          // Only a cursor that this call set, and that is still where it was put, may move.
          {[=](Model& model, unsigned skipped) {
             Position& next = model.groups[group].next;
             if (skipped == 0) return true;
             if (next != model.actors[actor].noted) return false;
             const Position present = model.first_present(next);
             return (next += skipped) <= present;
           },
           silent_skips(from)}};
}

inline void deliver_next(Model& model, Who who, bool needs_ack) {
  const Position position = model.groups[who.group].next++;
  if (needs_ack) model.items[position].in_group[who.group] = {who.name, 1};
}

/// Each step passes over what is gone, or delivers one entry.
inline Chain killed_take(Who who, unsigned count, bool needs_ack) {
  const Step step{[=](Model& model, unsigned delivers) {
                    Position& next = model.groups[who.group].next;
                    next = model.first_present(next);
                    if (delivers == 0) return true;
                    if (next == model.end()) return false;
                    deliver_next(model, who, needs_ack);
                    return true;
                  },
                  2};
  Chain chain(count + 1, step);
  return chain;
}

/// `noted` counts down the entries that were reported as missed.
inline Chain taken(unsigned actor, Who who, const Keys& keys, std::uint64_t missed, bool needs_ack,
                   bool drained) {
  const auto pass_over = [=](Model& model, Position to) {
    Position& next = model.groups[who.group].next;
    std::uint32_t& left = model.actors[actor].noted;
    if (to < next || to - next > left || to > model.first_present(next)) return false;
    left -= to - next;
    next = to;
    return true;
  };
  Chain chain{sees([=](Model& model) {
    if (model.any_gone(keys)) return false;
    model.actors[actor].noted = static_cast<std::uint32_t>(missed);
    return true;
  })};
  for (const Key key : keys) {
    chain.push_back(does([=](Model& model) {
      const Position position = model.position_of(key);
      if (position == model.end() || !pass_over(model, position)) return false;
      deliver_next(model, who, needs_ack);
      return true;
    }));
  }
  chain.push_back(does([=](Model& model) {
    return pass_over(model, model.groups[who.group].next + model.actors[actor].noted) &&
           (!drained || model.groups[who.group].next == model.end());
  }));
  return chain;
}

/// A step on one entry's state in a group. An entry that has not been added is not pending.
template <class Act>
Step on_entry(Key key, unsigned group, unsigned choices, Act act) {
  return {[=](Model& model, unsigned choice) {
            const Position position = model.position_of(key);
            Model::Item absent;
            Model::Item& item = position == model.end() ? absent : model.items[position];
            return act(model, item, item.in_group[group], choice);
          },
          choices};
}

/// The steps of one ack share `noted` and `finished`, and the last checks the total. A pending
/// entry that is recycled during the call may count or not.
inline std::vector<Chain> acknowledged(unsigned actor, unsigned group, const Keys& keys,
                                       std::optional<std::size_t> count, bool saw_recycling) {
  std::vector<Chain> chains;
  const auto act = [=, size = keys.size()](Model& model, const Model::Item& item,
                                           Model::Delivery& delivery, unsigned counts) {
    const bool pending = delivery.owner != 0;
    if (counts == 1 ? !pending || (item.recycled && !saw_recycling) : pending && !item.recycled) {
      return false;
    }
    if (counts == 1) delivery = {};
    Model::Private& own = model.actors[actor];
    if (own.finished++ == 0) own.noted = 0;
    own.noted += counts;
    if (own.finished < size) return true;
    own.finished = 0;
    return !count || own.noted == *count;
  };
  for (const Key key : keys) chains.push_back({on_entry(key, group, 2, act)});
  return chains;
}

/// Fixes the order of independent steps where it is known, which spares the search their subsets.
inline Chain in_order(const std::vector<Chain>& chains) {
  Chain joined;
  for (const Chain& chain : chains) joined.insert(joined.end(), chain.begin(), chain.end());
  return joined;
}

/// Each step looks at one position. An entry may have gone between the look and the commit.
inline Chain killed_redelivery(Who who, Position positions) {
  Chain chain;
  for (Position at = 0; at < positions; ++at) {
    chain.push_back({[at, who](Model& model, unsigned delivers) {
                       if (at >= model.end()) return false;
                       Model::Delivery& delivery = model.items[at].in_group[who.group];
                       if (delivers == 0) return delivery.owner != who.name || model.is_gone(at);
                       ++delivery.count;
                       return delivery.owner == who.name;
                     },
                     2});
  }
  return chain;
}

/// A claim or a redelivery, whose count a killed call does not tell.
inline Step delivered_again(Key key, Who who, std::optional<unsigned> count, bool was_ours) {
  return on_entry(key, who.group, 1, [=](Model&, Model::Item&, Model::Delivery& was, unsigned) {
    if (was.owner == 0 || (was_ours && was.owner != who.name)) return false;
    was = {who.name, static_cast<std::uint8_t>(was.count + 1)};
    return !count || was.count == *count;
  });
}

/// A claim that finds a pending entry trimmed acknowledges it.
inline Step not_claimed(Key key, unsigned group) {
  return on_entry(key, group, 1, [key](Model& model, Model::Item&, Model::Delivery& was, unsigned) {
    if (was.owner != 0 && !model.is_gone(model.position_of(key))) return false;
    was = {};
    return true;
  });
}

inline Step not_redelivered(Key key, Who who) {
  return sees([key, who](const Model& model) {
    const Position position = model.position_of(key);
    return position == model.end() || model.is_gone(position) ||
           model.items[position].in_group[who.group].owner != who.name;
  });
}

/// `ids` is read when the run is over, by when the ID of every pending entry has been seen.
inline std::vector<Chain> listed(const Ids& ids, unsigned group,
                                 const std::vector<PendingEntry>& entries, Key key_count) {
  const auto list = std::make_shared<const std::vector<PendingEntry>>(entries);
  const auto row_of = [&ids, list](Key key) -> const PendingEntry* {
    if (!ids.contains(key)) return nullptr;
    const auto row = std::ranges::find(*list, ids.at(key), &PendingEntry::id);
    return row == list->end() ? nullptr : &*row;
  };
  std::vector<Chain> chains{{sees([list, row_of, key_count](const Model& model) {
    std::size_t rows = 0;
    for (Key key = 0; key < key_count; ++key) {
      const Position position = model.position_of(key);
      const bool recycled = position < model.end() && model.items[position].recycled;
      rows += row_of(key) != nullptr && !recycled ? 1U : 0U;
    }
    return rows == list->size() && std::ranges::is_sorted(*list, {}, &PendingEntry::id);
  })}};
  for (Key key = 0; key < key_count; ++key) {
    chains.push_back({sees([key, group, row_of](const Model& model) {
      const Position position = model.position_of(key);
      const PendingEntry* const row = row_of(key);
      if (position == model.end()) return row == nullptr;
      const auto [owner, count] = model.items[position].in_group[group];
      if (row == nullptr) return owner == 0 || model.items[position].recycled;
      return row->consumer == std::string(1, owner) && row->deliveries == count;
    })});
  }
  return chains;
}

inline Step consumer_deleted(Who who, std::uint64_t least, std::uint64_t most) {
  return does([=](Model& model) {
    std::uint64_t found = 0;
    for (Model::Item& item : model.items) {
      if (item.in_group[who.group].owner != who.name) continue;
      item.in_group[who.group] = {};
      found += item.recycled ? 0U : 1U;
    }
    return found >= least && found <= most;
  });
}

/// A handler gets an entry, and its worker then acknowledges it. The entries that it has passed
/// over are pending with some other worker. A worker whose entry another has taken meanwhile cannot
/// take its second step, so it must be dead.
inline Chain handled(char worker, Key key, unsigned deliveries) {
  constexpr char unknown = '?';
  return {does([=](Model& model) {
            const Position position = model.position_of(key);
            if (position == model.end()) return false;
            for (Position& next = model.groups[workers_group].next; next <= position; ++next) {
              model.items[next].in_group[workers_group] = {unknown, 0};
            }
            Model::Delivery& delivery = model.items[position].in_group[workers_group];
            const bool is_owed = delivery.owner != 0 && deliveries > delivery.count;
            delivery = {worker, static_cast<std::uint8_t>(deliveries)};
            return is_owed;
          }),
          on_entry(key, workers_group, 1,
                   [worker](Model&, Model::Item&, Model::Delivery& delivery, unsigned) {
                     return std::exchange(delivery, {}).owner == worker;
                   })};
}

}  // namespace shmq::test::claims
