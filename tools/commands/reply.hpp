// The answer to a command, in the shapes of Redis's protocol.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <shmq/id.hpp>

namespace shmq::commands {

struct Reply;

/// A short fixed word, such as `OK`.
struct Status {
  std::string_view text;
};
/// `CODE text`, on one line. It may quote the caller's bytes.
struct Failure {
  std::string text;
};
using Integer = std::int64_t;
/// Arbitrary bytes.
using Bulk = std::string;
struct NullBulk {};
using Array = std::vector<Reply>;
struct NullArray {};

/// Values under names of shmq's own. A map in RESP3; in RESP2, `items` as one flat array.
struct Map {
  Array items;  ///< A Bulk with the name, then its value, and so on.

  void add(std::string_view name, Reply value);
};
/// Values under the caller's keys. A map in RESP3; in RESP2, `pairs` as it is.
struct PairMap {
  Array pairs;  ///< Each is an Array of the key and its value.
};

struct Reply
    : std::variant<NullBulk, NullArray, Status, Failure, Integer, Bulk, Array, Map, PairMap> {
  using variant::variant;

  /// For std::visit, which in some standard libraries refuses a derived class.
  [[nodiscard]] const variant& shape() const noexcept { return *this; }
  [[nodiscard]] bool failed() const noexcept { return std::holds_alternative<Failure>(*this); }
};

inline void Map::add(std::string_view name, Reply value) {
  items.emplace_back(Bulk(name));
  items.push_back(std::move(value));
}

inline constexpr Status ok{"OK"};

inline Reply count_reply(std::uint64_t count) { return static_cast<Integer>(count); }
/// As to_string(), with one allocation at most.
inline Reply id_reply(Id id) {
  constexpr std::size_t digits = 20;
  std::array<char, 2 * digits + 1> text{};
  char* const dash = std::to_chars(text.data(), text.data() + digits, id.ms).ptr;
  *dash = '-';
  return Bulk(text.data(), std::to_chars(dash + 1, dash + 1 + digits, id.seq).ptr);
}

/// Moves its items in, where a braced list would copy them.
template <class... Items>
Reply array_of(Items&&... items) {
  Array array;
  array.reserve(sizeof...(items));
  (array.emplace_back(std::forward<Items>(items)), ...);
  return array;
}

inline Reply bulk_or_null(std::optional<std::string> value) {
  return value ? Reply(std::move(*value)) : Reply(NullBulk{});
}

}  // namespace shmq::commands
