// Any number of lists, readers, consumers and subscribers, watched by the event loop.
//
// A Selector looks at all its members whenever it is woken or gains one. So the members are spread
// over many small selectors, and the event loop tells which of them has woken. An event then costs
// the same however many others wait.
#pragma once

#include <algorithm>
#include <cstddef>
#include <deque>
#include <functional>
#include <vector>

#include <shmq/shmq.hpp>

#include "gateway/event_loop.hpp"

namespace shmq::gateway {

class Selectors {
 public:
  static constexpr std::size_t members_each = 128;
  /// A selector has three descriptors, and the event loop makes a copy of one.
  static constexpr std::size_t descriptors_each = 4;

  /// The loop calls `on_wake` with the number of a selector, which is for ready().
  Selectors(EventLoop& loop, std::function<void(std::size_t)> on_wake)
      : loop_(loop), on_wake_(std::move(on_wake)) {}

  /// Returns the member's number. Throws as Selector::add() and Selector::descriptor() do.
  template <class Source>
  std::size_t add(Source& source) {
    const auto has_room = [](const Part& part) { return part.members < members_each; };
    const auto index =
        static_cast<std::size_t>(std::ranges::find_if(parts_, has_room) - parts_.begin());
    Part& part = index < parts_.size() ? parts_[index] : parts_.emplace_back();
    const std::size_t number = part.selector.add(source);
    try {
      if (!part.is_watched)
        loop_.watch(part.selector.descriptor(), std::bind_front(on_wake_, index));
    } catch (...) {
      part.selector.remove(number);
      throw;
    }
    part.is_watched = true;
    ++part.members;
    return index * members_each + number;
  }

  void remove(std::size_t member) {
    Part& part = parts_.at(member / members_each);
    part.selector.remove(member % members_each);
    --part.members;
  }

  /// The members of one selector that have something to read. Throws as Selector::wait() does.
  std::vector<std::size_t> ready(std::size_t selector) {
    std::vector<std::size_t> members;
    for (const std::size_t number : parts_.at(selector).selector.wait({})) {
      members.push_back(selector * members_each + number);
    }
    return members;
  }

 private:
  struct Part {
    Selector selector;
    std::size_t members = 0;
    bool is_watched = false;
  };

  EventLoop& loop_;
  std::function<void(std::size_t)> on_wake_;
  std::deque<Part> parts_;
};

}  // namespace shmq::gateway
