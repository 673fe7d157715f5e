// One group's part in the saving of its stream: see save_logs.hpp.
#pragma once

#include <map>

#include "group/ledger.hpp"
#include "snapshot/writer.hpp"

namespace shmq::snapshot {

class GroupSaver {
 public:
  /// Takes the group's place. Throws Errc::no_such_group; later calls put up with that.
  explicit GroupSaver(const group::View& view);

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  /// Writes the group and its consumers.
  void begin(Number number, Writer& out);
  /// For each segment, which stays pinned until the next.
  void enter(const log::Segment& segment);
  /// For each of its entries. Returns whether that is pending.
  bool look_at(std::uint32_t index, Id id);
  /// Next, if that entry has been written.
  void follow_entry(Writer& out);
  /// Writes its place, unless it has been destroyed.
  void finish(Writer& out);

 private:
  std::optional<Number> number_of(format::Owner owner, Writer& out);
  void find_pending();

  group::View view_;
  std::string name_;
  format::Cursor cursor_;
  format::Position reach_ = 0;
  GroupPlace place_;
  std::map<format::Owner, Number> by_owner_;
  std::map<std::string, Number> by_name_;

  std::optional<group::Ledger> ledger_;
  std::uint32_t index_ = 0;
  std::optional<group::Pending> pending_;
};

}  // namespace shmq::snapshot
