// Finding a companion's next scheduled entries, in time that does not grow with those that wait.
//
// A timetable lies in one process's memory, and is used by one thread at a time. For each segment
// it has the few earliest entries, and a bound that none of the others is before. It reads a
// segment only when that bound comes due, and takes its first bound from the segment's hint: see
// earliest_hint(). The delivery states stay the only truth, so it checks each entry that it
// returns.
#pragma once

#include <map>
#include <set>

#include "jobs/schedule.hpp"

namespace shmq::jobs {

class Timetable {
 public:
  /// Takes in the entries that have been filed since the last call. It starts afresh if this is
  /// another companion than the last. `schedule` must outlive the calls up to the next catch_up().
  void catch_up(const group::View& schedule);

  /// The first entry that waits, if that is due.
  std::optional<DueEntry> first_due(std::uint64_t now_ms);
  /// Goes past the entry that first_due() has just returned.
  void take();
  /// Call it with all the entries that have been taken, once they have been dealt with. Otherwise
  /// the timetable must be thrown away.
  void settle(std::span<const DueEntry> taken);

  /// No entry that it knows of is due before this.
  [[nodiscard]] std::uint64_t next_ms() const noexcept {
    return order_.empty() ? never_ms : order_.begin()->first;
  }

 private:
  struct Item {
    std::uint64_t due_ms = never_ms;
    std::uint32_t index = 0;

    friend auto operator<=>(const Item&, const Item&) = default;
  };
  /// The first `count` entries of a segment.
  struct Part {
    SegmentRef segment;
    std::uint32_t count = 0;
    bool is_whole = false;
    std::vector<Item> earliest{};  // All that wait before `rest`, the earliest last.
    Item rest{};
    std::size_t room = 32;  // In `earliest`. It doubles each time that the segment is read again.

    [[nodiscard]] std::uint64_t next_ms() const noexcept {
      return earliest.empty() ? rest.due_ms : earliest.back().due_ms;
    }
    void note(Item item);
  };

  static constexpr std::size_t most_room = 256;

  void extend(SegmentRef ref, bool is_sealed, Position end);
  void read(Part& part, group::Ledger& ledger, std::uint32_t from, Item floor) const;
  template <class Change>
  void change(Part& part, Change how);

  const group::View* schedule_ = nullptr;
  std::pair<std::uint64_t, format::Epoch> of_;  // The log's serial, and the group's epoch.
  Position end_ = 0;                            // The entries below it have been taken in.
  Sequence open_ = 0;                           // The segments below it have been, whole.
  std::map<Sequence, Part> parts_;
  std::set<std::pair<std::uint64_t, Sequence>> order_;  // Of the parts in which any entry waits.
};

}  // namespace shmq::jobs
