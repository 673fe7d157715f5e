// A list is one log. Its elements are the entries that are not marked as taken, in the order of
// their ranks: the left pushes from newest to oldest, then the right pushes from oldest to newest.
#pragma once

#include <cstdint>
#include <string_view>

#include <shmq/list.hpp>

#include "catalog/open.hpp"
#include "format/list.hpp"
#include "log/delivery_table.hpp"
#include "log/segment_table.hpp"

namespace shmq::list {

using Rank = std::int64_t;

constexpr Side opposite(Side side) noexcept {
  return side == Side::left ? Side::right : Side::left;
}
constexpr std::size_t index_of(Side side) noexcept { return side == Side::left ? 0 : 1; }

inline format::ListHeader& header_of(const Log& log) noexcept { return log.header().list; }

/// An entry of a pinned segment.
struct Element {
  Position position = 0;
  Side side = Side::left;
  std::string_view bytes;
  format::ElementState* state = nullptr;

  [[nodiscard]] Rank rank() const noexcept {
    const auto number = static_cast<Rank>(position);
    return side == Side::left ? -1 - number : number;
  }
  [[nodiscard]] bool is_taken() const noexcept {
    return state->taken.load(acquire) != 0;  // SYNC(removal)
  }
  [[nodiscard]] Entry entry() const noexcept {
    return {{}, Entry::Kind::raw, std::as_bytes(std::span(bytes.data(), bytes.size())), 0};
  }
};

/// Finds the element states of committed entries, in one pinned segment after another.
class States {
 public:
  [[gnu::always_inline]] format::ElementState& at(const log::Segment& segment,
                                                  std::uint32_t index) {
    if (segment.ref().sequence != sequence_ || index >= table_.size()) {
      table_ = log::DeliveryTable(segment, format::list_table);
      if (index >= table_.size()) [[unlikely]]
        table_ = log::preallocate_table(segment, format::list_table, index + 1);
      sequence_ = segment.ref().sequence;
    }
    return reinterpret_cast<format::ElementState&>(table_.at(index));
  }

  /// Null unless the state lies in the delivery table that at() has last looked up.
  [[nodiscard]] const format::ElementState* find(const log::Segment& segment,
                                                 std::uint32_t index) const noexcept {
    if (segment.ref().sequence != sequence_ || index >= table_.size()) return nullptr;
    return reinterpret_cast<const format::ElementState*>(&table_.at(index));
  }

  /// Sets `element` from the offset and size of a checked record.
  [[gnu::always_inline]] void fill(Element& element, const log::Segment& segment,
                                   std::uint32_t index, std::uint32_t offset, std::uint32_t size) {
    const format::RecordHeader& header = segment.record_header(offset);
    element.position = segment.first() + index;
    element.side = (header.size & format::record_is_left) != 0 ? Side::left : Side::right;
    element.bytes = {reinterpret_cast<const char*>(&header + 1), size};
    element.state = &at(segment, index);
  }
  Element element(const log::Segment& segment, std::uint32_t index, const log::Record& record) {
    Element found;
    fill(found, segment, index, record.offset, record.size);
    return found;
  }
  Element element(const log::Segment& segment, std::uint32_t index) {
    return element(segment, index, segment.record_at(index));
  }

 private:
  log::DeliveryTable table_;
  Sequence sequence_ = 0;
};

/// For opening other lists of the same store, and no streams.
inline catalog::Family lists_like(const Log& list) noexcept {
  return {FileKind::list, &list.retention()};
}

}  // namespace shmq::list
