// Consumer groups, read by copying. group/ledger.hpp says what makes an entry pending.
#pragma once

#include <functional>
#include <map>

#include "observe/log_file.hpp"

namespace shmq::observe {

using format::DeliveryState;
using format::Owner;

/// Reads one group's delivery states, or a list's element states, beside one segment.
class StateTable {
 public:
  StateTable(const os::File& file, const Span& segment, std::uint32_t group);

  /// The states from this index up are blank.
  [[nodiscard]] std::uint32_t size() const noexcept { return size_; }
  [[nodiscard]] std::uint64_t offset() const noexcept { return offset_; }
  /// Treats the states that lie past the end of a file of this size as blank.
  void clip_to(std::uint64_t file_size) noexcept;
  [[nodiscard]] std::vector<format::Pair> read(std::uint32_t from, std::uint32_t to) const;

 private:
  const os::File& file_;
  std::uint64_t offset_ = 0;
  std::uint64_t first_state_ = 0;  // A file offset.
  std::uint32_t size_ = 0;
};

struct ConsumerImage {
  std::string name;
  PeerId holder = 0;
  std::uint64_t read_ms = 0;
  std::uint64_t seen_ms = 0;
  std::uint64_t active_ms = 0;  // Its last read or claim that got an entry.
};

struct GroupImage {
  std::uint32_t index = 0;
  std::uint64_t incarnation = 0;
  std::string name;
  format::Cursor cursor;
  Id after;
  Id delivered;  // The last ID delivered, not counting the last delivery.
  Position reach = 0;
  Position clear_until = 0;
  std::uint64_t missed = 0;
  std::uint64_t dropped = 0;
  std::uint64_t dead_lettered = 0;
  std::map<Owner, ConsumerImage> consumers;

  /// Whether a pending delivery state with this owner counts.
  [[nodiscard]] bool is_valid_owner(Owner owner) const {
    return format::is_unowned(owner) ? format::is_unowned_in(incarnation, owner)
                                     : consumers.contains(owner);
  }
};

/// Empty if no group has this index. A ring that is read afterwards covers its cursor.
std::optional<GroupImage> read_group(const LogFile& log, std::uint32_t index);

struct PendingDelivery {
  Position position = 0;
  DeliveryState delivery;
};

enum class Hints : std::uint8_t { trust, verify };

/// Hands `visit` the pending entries of each segment that has any, from `floor` up, and returns a
/// new floor. With Hints::trust it reads only the blocks of states not marked as finished.
Position scan_pending(const LogFile& log, const Ring& ring, const GroupImage& group, Position floor,
                      Hints hints,
                      const std::function<void(std::span<const PendingDelivery>)>& visit);

}  // namespace shmq::observe
