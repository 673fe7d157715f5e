// Calls on two lists as data, to be made on real ones and on plain sequences alike.
#pragma once

#include <algorithm>
#include <array>
#include <sstream>

#include "support/support.hpp"

namespace shmq::test {

using Keys64 = std::vector<std::uint64_t>;
using ListModel = std::array<Keys64, 2>;
/// The elements or the number that a call returned. Nothing if the list was full.
using Answer = std::optional<Keys64>;

struct ListCall {
  enum Kind : std::uint8_t {
    push,
    counted_push,
    push_existing,
    pop,
    move,
    remove,
    trim,
    range,
    length
  };

  Kind kind = length;
  std::size_t list = 0;
  Side side = Side::left;
  Keys64 keys{};          ///< To push, or the one to remove.
  std::size_t count = 1;  ///< To pop or remove.
  std::int64_t first = 0;
  std::int64_t last = -1;
  std::size_t target = 0;
  Side to = Side::left;
  Duration block{};

  [[nodiscard]] std::string text(const Answer& answer) const {
    static constexpr std::array names{"push",   "counted push", "push existing", "pop",   "move",
                                      "remove", "trim",         "range",         "length"};
    const auto name = [](Side one) { return one == Side::left ? " left" : " right"; };
    std::ostringstream out;
    out << "list " << list << ' ' << names.at(kind);
    if (kind <= remove) out << name(side);
    for (const std::uint64_t key : keys) out << ' ' << key;
    if (kind == pop || kind == remove) out << " count " << count;
    if (kind == trim || kind == range) out << ' ' << first << ' ' << last;
    if (kind == move) out << " to " << target << name(to);
    out << (answer ? " ->" : " -> full");
    for (const std::uint64_t key : answer.value_or(Keys64{})) out << ' ' << key;
    return out.str();
  }
};

inline void push_on(Keys64& list, Side side, const Keys64& keys) {
  for (const std::uint64_t key : keys)
    list.insert(side == Side::left ? list.begin() : list.end(), key);
}

/// Takes the first `count` from one side for which `wanted` holds.
template <class Wanted>
Keys64 take_from(Keys64& list, Side side, std::size_t count, Wanted wanted) {
  Keys64 taken;
  Keys64 left;
  if (side == Side::right) std::reverse(list.begin(), list.end());
  for (const std::uint64_t key : list)
    (taken.size() < count && wanted(key) ? taken : left).push_back(key);
  if (side == Side::right) std::reverse(left.begin(), left.end());
  list = std::move(left);
  return taken;
}

inline Keys64 pop_from(Keys64& list, Side side, std::size_t count) {
  return take_from(list, side, count, [](std::uint64_t) { return true; });
}

/// What Redis would answer.
inline Keys64 apply_to(ListModel& model, const ListCall& call) {
  Keys64& list = model.at(call.list);
  const auto size = static_cast<std::int64_t>(list.size());
  Keys64 keys;
  switch (call.kind) {
    case ListCall::push:
    case ListCall::counted_push:
    case ListCall::push_existing:
      if (call.kind != ListCall::push_existing || size != 0) push_on(list, call.side, call.keys);
      return call.kind == ListCall::push ? Keys64{} : Keys64{list.size()};
    case ListCall::pop:
      return pop_from(list, call.side, call.count);
    case ListCall::move:
      keys = pop_from(list, call.side, 1);
      push_on(model.at(call.target), call.to, keys);
      return keys;
    case ListCall::remove:
      return {take_from(list, call.side, call.count, [&](auto key) {
                return key == call.keys[0];
              }).size()};
    case ListCall::trim:
    case ListCall::range:
      for (std::int64_t index = 0; index < size; ++index) {
        if ((call.first < 0 ? index - size : index) >= call.first &&
            (call.last < 0 ? index - size : index) <= call.last) {
          keys.push_back(list[static_cast<std::size_t>(index)]);
        }
      }
      if (call.kind == ListCall::range) return keys;
      return {std::exchange(list, keys).size() - keys.size()};
    default:
      return {list.size()};
  }
}

/// Changes the model, and says whether the answer fits. "Full" fits any call that changes nothing.
inline bool explains(ListModel& model, const ListCall& call, const Answer& answer) {
  return !answer || apply_to(model, call) == *answer;
}

/// One call on real lists, in three steps, so that run() is little more than the library.
class RealCall {
 public:
  RealCall(ListCall call, std::size_t element_bytes) : call_(std::move(call)) {
    for (const std::uint64_t key : call_.keys)
      payloads_.push_back(make_payload(key, element_bytes));
    views_.assign(payloads_.begin(), payloads_.end());
  }

  void run(std::span<List> lists) {
    try {
      dispatch(lists[call_.list], lists[call_.target]);
    } catch (const Error& error) {
      if (error.code() != Errc::full) throw;
      full_ = true;
    }
  }

  [[nodiscard]] Answer answer() const {
    if (full_) return std::nullopt;
    if (number_) return Keys64{*number_};
    Keys64 found;
    const auto add = [&](std::span<const std::byte> bytes) {
      const auto key = key_of(bytes);
      if (!key) throw std::runtime_error("an element is torn or overwritten");
      found.push_back(*key);
    };
    if (moved_) add(std::as_bytes(std::span(*moved_)));
    for (const Entry& entry : batch_) add(entry.payload());
    return found;
  }

 private:
  void dispatch(List& list, List& target) {
    const Side side = call_.side;
    const Duration block = call_.block;
    // clang-format off
    switch (call_.kind) {
      case ListCall::push:
        if (views_.size() == 1) return list.push(side, views_[0], {block});
        return list.push_batch(side, views_, {block});
      case ListCall::counted_push: number_ = list.push_and_count(side, views_, {block}); return;
      case ListCall::push_existing: number_ = list.push_if_exists(side, views_, {block}); return;
      case ListCall::pop: batch_ = list.pop_batch(side, {call_.count, block, {}, {}}); return;
      case ListCall::move: moved_ = list.move_to(target, side, call_.to, {block, {}, {}}); return;
      case ListCall::remove: number_ = list.remove(views_[0], call_.count, side); return;
      case ListCall::trim: number_ = list.trim(call_.first, call_.last); return;
      case ListCall::range: batch_ = list.range(call_.first, call_.last); return;
      case ListCall::length: number_ = list.length(); return;
    }
    // clang-format on
  }

  ListCall call_;
  std::vector<std::string> payloads_;
  std::vector<std::string_view> views_;
  bool full_ = false;
  std::optional<std::uint64_t> number_;
  std::optional<std::string> moved_;
  Batch batch_;
};

inline Answer make_call(std::span<List> lists, const ListCall& call, std::size_t element_bytes) {
  RealCall real(call, element_bytes);
  real.run(lists);
  return real.answer();
}

/// `below(n)` draws a number under n. Keys repeat, so that removal by value finds several.
template <class Below>
ListCall random_list_call(Below below, unsigned distinct_keys) {
  using enum ListCall::Kind;
  static constexpr std::array kinds{push,          push,   push, push,  counted_push,
                                    push_existing, pop,    pop,  pop,   move,
                                    move,          remove, trim, range, length};
  const auto side = [&] { return below(2U) == 0 ? Side::left : Side::right; };
  const auto index = [&] { return static_cast<std::int64_t>(below(4U)); };
  ListCall call{.kind = kinds.at(below(static_cast<unsigned>(kinds.size()))),
                .list = below(4U) / 3,
                .side = side()};
  if (call.kind <= push_existing || call.kind == remove) {
    const unsigned count = call.kind == remove || below(2U) == 0 ? 1 : 1 + below(3U);
    while (call.keys.size() < count) call.keys.push_back(below(distinct_keys));
  }
  if (call.kind == pop || call.kind == remove) call.count = below(2U) == 0 ? 1 : 1 + below(3U);
  call.first = below(8U) == 0 ? -1 - 9 * index() : index() / 2;
  call.last = below(8U) == 0 ? 9 * index() : -1 - index() / 2;
  call.target = below(2U);
  call.to = side();
  return call;
}

/// Builders for scripted tests. Unless they say otherwise, they mean list 0.
namespace calls {
inline ListCall push(Side side, Keys64 keys, std::size_t list = 0) {
  return {.kind = ListCall::push, .list = list, .side = side, .keys = std::move(keys)};
}
inline ListCall pop(Side side, std::size_t count = 1, std::size_t list = 0) {
  return {.kind = ListCall::pop, .list = list, .side = side, .count = count};
}
inline ListCall move(Side from, std::size_t target, Side to, std::size_t list = 0) {
  return {.kind = ListCall::move, .list = list, .side = from, .target = target, .to = to};
}
inline ListCall remove(std::uint64_t key, std::size_t count, Side from) {
  return {.kind = ListCall::remove, .side = from, .keys = {key}, .count = count};
}
inline ListCall trim(std::int64_t first, std::int64_t last) {
  return {.kind = ListCall::trim, .first = first, .last = last};
}
inline ListCall range(std::size_t list = 0) { return {.kind = ListCall::range, .list = list}; }
inline ListCall length() { return {.kind = ListCall::length}; }
inline ListCall as(ListCall::Kind kind, ListCall call) {
  call.kind = kind;
  return call;
}
inline ListCall waiting(ListCall call) {
  call.block = forever;
  return call;
}
}  // namespace calls

}  // namespace shmq::test
