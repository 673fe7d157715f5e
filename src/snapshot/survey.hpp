// What a saver must learn about a stream before the cut.
//
// Acks and removals by ID do not look for a cut, and leave no trace of when they happened. So the
// saver first notes each group's place and pending entries, and which entries have been removed.
// An entry that it finds gone had gone before the cut, so whatever its consumer did with it is in
// the snapshot. One that goes between the survey and the cut is saved although it has gone.
#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "group/view.hpp"
#include "os/user_file.hpp"
#include "snapshot/records.hpp"

namespace shmq::snapshot {

/// Rows about entries, which a saver writes before the cut and reads after it. They are in memory
/// while they are few, and otherwise in a temporary file beside the snapshot.
class Spill {
 public:
  struct Row {
    Position position = 0;
    format::Pair value;
  };
  /// Consecutive rows, whose positions rise.
  struct Run {
    std::uint64_t from = 0;
    std::uint64_t to = 0;
  };

  class Reader {
   public:
    Reader(const Spill& spill, Run run) noexcept : spill_(&spill), unread_(run) {}
    /// Returns the value at this position. Positions must not fall from one call to the next.
    std::optional<format::Pair> find(Position position);

   private:
    const Spill* spill_;
    Run unread_;
    std::vector<Row> rows_;
    std::size_t next_ = 0;
  };

  explicit Spill(std::filesystem::path snapshot) : snapshot_(std::move(snapshot)) {}

  [[nodiscard]] std::uint64_t size() const noexcept { return written_ + newest_.size(); }
  void add(const Row& row);

 private:
  /// Fills `rows` with one or more rows from the start of `run`, which must not be empty.
  void read(Run run, std::vector<Row>& rows) const;

  std::filesystem::path snapshot_;
  std::optional<os::NewFile> file_;  // Never committed.
  std::uint64_t written_ = 0;
  std::vector<Row> newest_;
};

struct GroupSurvey {
  log::GroupIndex index = 0;
  std::uint64_t incarnation = 0;
  format::Cursor cursor;
  GroupPlace place;    // The saver fills in `group` and `passed`.
  Spill::Run pending;  // The values are encoded delivery states.
};

struct StreamSurvey {
  std::vector<GroupSurvey> groups;
  Spill::Run removed;
  Id max_removed_id;
};

/// May throw Errc::stream_deleted.
StreamSurvey survey_stream(Log& log, Spill& spill);

/// Describes a group that was created after the survey. The group is saved at the place to which
/// it was last set. Throws Errc::no_such_group.
GroupSurvey survey_late_group(const group::View& view);

}  // namespace shmq::snapshot
