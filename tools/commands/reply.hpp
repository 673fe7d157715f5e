// The answer to a command, in the shapes of Redis's protocol.
#pragma once

#include <array>
#include <charconv>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <shmq/entry.hpp>
#include <shmq/id.hpp>
#include <shmq/keys.hpp>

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

/// An array of stream entries, the last of which still lie in shared memory, so that a front end
/// can encode them from there. It holds that memory, so it should not be kept.
struct Entries {
  Array copied;
  std::shared_ptr<const Batch> viewed{};

  [[nodiscard]] std::size_t size() const noexcept;
  [[nodiscard]] bool empty() const noexcept { return size() == 0; }
  /// Copies the batch that it has, and views this one.
  void append(Batch batch);
  void copy_out();
  [[nodiscard]] Array to_array() const;
};

/// A Bulk that still lies in shared memory, and likewise should not be kept.
struct ViewedBulk {
  std::shared_ptr<const PinnedString> string;

  [[nodiscard]] Bulk to_bulk() const { return Bulk(string->bytes()); }
};

struct Reply : std::variant<NullBulk, NullArray, Status, Failure, Integer, Bulk, Array, Map,
                            PairMap, Entries, ViewedBulk> {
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
/// As to_string(), with no allocation.
class IdText {
 public:
  explicit IdText(Id id) noexcept {
    char* const dash = std::to_chars(text_.data(), text_.data() + digits, id.ms).ptr;
    *dash = '-';
    size_ = static_cast<std::size_t>(std::to_chars(dash + 1, dash + 1 + digits, id.seq).ptr -
                                     text_.data());
  }
  [[nodiscard]] std::string_view view() const noexcept { return {text_.data(), size_}; }

 private:
  static constexpr std::size_t digits = 20;

  std::array<char, 2 * digits + 1> text_{};
  std::size_t size_;
};

inline Reply id_reply(Id id) { return Bulk(IdText(id).view()); }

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
