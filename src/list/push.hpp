// Adding elements. None of these waits: where the list is full they say so, and have changed
// nothing.
//
// SYNC(watermark): a pusher raises its side's herald to the segment before it links there. A popper
// reads the herald after it has found an element of the other side.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "list/edit.hpp"

namespace shmq::list {

using Values = std::span<const std::string_view>;

/// An add to the log, and commits as one. False if the list is full.
bool push(Log& log, Side side, std::string_view value);
bool push(Log& log, Side side, Values values);

enum class Needs : std::uint8_t { nothing, elements };

/// Commits as link.hpp describes. The length just afterwards; zero if the list was empty and
/// needed elements; nothing if it is full.
std::optional<std::uint64_t> push_and_count(Log& log, Side side, Values values, Needs needs);

struct Move {
  std::optional<std::string> value;  // Empty if nothing has moved.
  bool emptied = false;              // It took the source's last element.
  bool target_is_full = false;
};

/// Commits as link.hpp describes. The two may be one list.
Move move(Log& source, ScanCache& cache, Side from, Log& target, Side to);

[[noreturn]] void fail_full(const Log& log);

}  // namespace shmq::list
