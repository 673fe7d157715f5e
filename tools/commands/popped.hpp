// The reply to a pop is the only copy of its elements. A front end that cannot send that reply puts
// them back. One that its list will not take, being full or of another type by then, is set aside
// in a list of the store whose name says where it belongs.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "commands/handlers.hpp"
#include "commands/keyspace.hpp"
#include "commands/table.hpp"

namespace shmq::commands {

inline constexpr std::string_view undelivered_prefix = "shmq:undelivered:";

/// What precedes a key in the name of the list for its elements that were popped from this side.
inline std::string aside_prefix(Side side) {
  return std::string(undelivered_prefix).append(side == Side::left ? "left:" : "right:");
}

inline bool is_pop(const Command& command) noexcept {
  const auto run = command.run;
  return run == lpop || run == rpop || run == blpop || run == brpop || run == lmpop ||
         run == blmpop;
}

/// For a pop that has accepted these arguments.
inline Side side_popped_by(const Command& command, Words arguments) {
  if (command.run != lmpop && command.run != blmpop) {
    return command.run == lpop || command.run == blpop ? Side::left : Side::right;
  }
  Arguments args(arguments.subspan(command.run == blmpop ? 1 : 0));
  args.take_counted({}, {});
  return args.take_keyword("LEFT") ? Side::left : Side::right;
}

struct Popped {
  /// Takes the elements out of the reply to a command. Empty if that has popped none.
  static std::optional<Popped> from(const Command& command, Words arguments, Reply&& reply) {
    auto* const items = std::get_if<Array>(&reply);
    if (!is_pop(command) ||
        (items != nullptr ? items->empty() : !std::holds_alternative<Bulk>(reply))) {
      return std::nullopt;
    }
    const Side side = side_popped_by(command, arguments);
    if (command.run == lpop || command.run == rpop) {
      return Popped{std::string(arguments.front()), side, std::move(reply)};
    }
    return Popped{std::get<Bulk>(std::move(items->front())), side, std::move(items->back())};
  }

  /// Pushes the elements back, the last first, so that they end up as they were. Throws if one can
  /// be stored neither there nor aside, and a later call goes on with that one.
  void put_back(Keyspace& keys) {
    if (std::holds_alternative<Bulk>(elements)) elements = array_of(std::move(elements));
    for (auto& rest = std::get<Array>(elements); !rest.empty(); rest.pop_back()) {
      const Bulk& element = std::get<Bulk>(rest.back());
      if (!keys.list(key)->try_push(side, element)) continue;
      keys.list(aside())->push(side, element);
      has_set_aside = true;
    }
  }

  [[nodiscard]] std::string aside() const { return aside_prefix(side) + key; }

  std::string key;
  Side side;
  Reply elements;  ///< One Bulk, or an Array of them in the order of their popping.
  bool has_set_aside = false;
};

}  // namespace shmq::commands
