// One group's part in the saving of its stream.
//
// The group is saved as its survey found it, but for the dead letters that it made between the
// survey and the cut. Those are in the other stream, so they must not be unread or pending here.
#pragma once

#include <map>

#include "group/ledger.hpp"
#include "snapshot/segments.hpp"
#include "snapshot/survey.hpp"
#include "snapshot/writer.hpp"

namespace shmq::snapshot {

class GroupSaver {
 public:
  /// Throws Errc::no_such_group; later calls put up with that.
  GroupSaver(const group::View& view, const GroupSurvey& survey, const Spill& spill);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Moves the group's place past the dead letters below `end` that it made before the cut.
  void pass_dead_letters(Segments& segments, format::Position end);
  /// Writes the group and its consumers.
  void begin(Number number, Writer& out);
  /// For each segment, which stays pinned until the next.
  void enter(const log::Segment& segment);
  /// For each of its entries. Returns whether that is pending.
  bool look_at(std::uint32_t index, Id id, bool is_present);
  /// Next, if that entry has been written.
  void follow_entry(Writer& out);
  /// Writes its place, unless it has been destroyed.
  void finish(Writer& out);

 private:
  std::optional<Number> number_of(format::Owner owner, Writer& out);
  std::optional<format::DeliveryState> pending_now(std::uint32_t index);
  std::optional<format::DeliveryState> pending_at_cut(std::uint32_t index, bool is_present);

  group::View view_;
  std::string name_;
  format::Cursor cursor_;  // The survey's.
  format::Position next_;  // The entries from here up are saved as unread.
  format::Position reach_;
  GroupPlace place_;
  Spill::Reader surveyed_;
  std::map<format::Owner, Number> by_owner_;
  std::map<std::string, Number> by_name_;

  std::optional<group::Ledger> ledger_;
  format::Position position_ = 0;
  std::optional<format::DeliveryState> pending_;
};

}  // namespace shmq::snapshot
