// Adding elements. No call here waits: if the list is full it says so, and has changed nothing.
//
// SYNC(watermark): a pusher raises its side's push watermark to a segment before it links there. A
// popper reads its own side's watermark after it has found an element of the other side.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "list/edit.hpp"

namespace shmq::list {

using Values = std::span<const std::string_view>;

/// Commits as any add to a log does. False if the list is full.
bool push(Log& log, Side side, std::string_view value);
bool push(Log& log, Side side, Values values);

enum class Needs : std::uint8_t { nothing, elements };

/// Commits as link.hpp describes. Returns the new length; zero if the list was empty and needed
/// elements; nothing if it is full.
std::optional<std::uint64_t> push_and_count(Log& log, Side side, Values values, Needs needs);

struct Move {
  std::optional<std::string> value;  // Empty if nothing has moved.
  bool emptied = false;              // It took the source's last element.
  bool target_is_full = false;
};

/// Commits as link.hpp describes. The source may be the target.
Move move(Log& source, ScanCache& cache, Side from, Log& target, Side to);

[[noreturn]] void fail_full(const Log& log);

}  // namespace shmq::list
