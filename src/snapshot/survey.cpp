#include "snapshot/survey.hpp"

#include "group/ledger.hpp"
#include "group/progress.hpp"
#include "os/failure.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/segments.hpp"

namespace shmq::snapshot {
namespace {

constexpr std::size_t rows_in_memory = 1U << 15;
constexpr std::uint64_t rows_per_read = 1U << 10;

// The result is valid only if the group is still in the cursor's epoch afterwards.
GroupSurvey take_place(const group::View& view, const format::Cursor& cursor, Id last_delivered) {
  const std::uint64_t offset = group::read_offset(view, cursor.epoch);
  return {.index = view.index(),
          .incarnation = view.incarnation(),
          .cursor = cursor,
          .place = {.after = view.after(cursor.epoch),
                    .last_delivered_id = last_delivered,
                    .entries_read = cursor.next + offset},
          .pending = {}};
}

GroupSurvey take_present_place(const group::View& view) {
  for (;;) {
    const format::Epoch epoch = view.cursor().epoch;
    const Id last_delivered = group::last_delivered(view);
    const GroupSurvey survey = take_place(view, view.cursor(), last_delivered);
    if (view.is_in_epoch(epoch)) return survey;
  }
}

class Surveyor {
 public:
  Surveyor(Log& log, Spill& spill) : log_(log), spill_(spill) {}

  StreamSurvey run() {
    StreamSurvey survey;
    group::for_each_group(log_, [&](const group::View& view) {
      GroupSurvey group = take_present_place(view);
      group.pending = spill_each(
          [&](const log::Segment& segment) { note_pending(view, group.cursor, segment); });
      survey.groups.push_back(group);
    });
    survey.removed = spill_each([&](const log::Segment& segment) { note_removed(segment); });
    survey.max_removed_id = format::to_id(log_.header().max_deleted.load());  // Only for show.
    if (!survey.groups.empty() && first_needed_ != UINT64_MAX) {
      log_.header().cut.consumed.store({log_.peer().id(), first_needed_});  // SYNC(cut)
    }
    return survey;
  }

 private:
  template <class Note>
  Spill::Run spill_each(Note note) {
    const std::uint64_t from = spill_.size();
    Segments segments(log_);
    for (const SegmentRef ref : segments.refs()) {
      if (const auto segment = segments.pin(ref)) note(*segment);
    }
    return {from, spill_.size()};
  }

  void note_pending(const group::View& view, const format::Cursor& cursor,
                    const log::Segment& segment) {
    const log::End end = segment.find_end();
    bool is_needed = !format::is_sealed(end.link) || segment.first() + end.count > cursor.next;
    group::Ledger ledger(view, segment, cursor);
    for (auto found = ledger.next_pending(0); found;
         found = ledger.next_pending(found->index + 1)) {
      spill_.add({segment.first() + found->index, found->delivery.encode()});
      footprint_.pass(log_, 0);
      is_needed = true;
    }
    if (is_needed) first_needed_ = std::min(first_needed_, segment.ref().sequence);
  }

  void note_removed(const log::Segment& segment) {
    if (!segment.may_have_deletions()) return;
    const std::uint32_t count = segment.find_end().count;
    for (std::uint32_t index = 0; index < count; ++index) {
      if (segment.is_deleted(index)) spill_.add({segment.first() + index, {}});
    }
  }

  Log& log_;
  Spill& spill_;
  Footprint footprint_;
  Sequence first_needed_ = UINT64_MAX;  // The oldest segment that a group needs.
};

}  // namespace

void Spill::add(const Row& row) {
  if (newest_.size() == rows_in_memory) {
    if (!file_) file_.emplace(snapshot_, os::NewFile::IfTaken::replace);
    file_->write_at(written_ * sizeof(Row),
                    {reinterpret_cast<const char*>(newest_.data()), rows_in_memory * sizeof(Row)});
    written_ += rows_in_memory;
    newest_.clear();
  }
  newest_.push_back(row);
}

void Spill::read(Run run, std::vector<Row>& rows) const {
  const std::uint64_t count = std::min(run.to - run.from, rows_per_read);
  if (run.from >= written_) {
    const auto wanted = std::span(newest_).subspan(run.from - written_, count);
    return rows.assign(wanted.begin(), wanted.end());
  }
  rows.resize(std::min(count, written_ - run.from));
  const auto bytes = std::as_writable_bytes(std::span(rows));
  if (file_->file().read_at(run.from * sizeof(Row), bytes) != bytes.size()) {
    os::fail(Errc::corrupt,
             "a temporary file beside " + os::quote(snapshot_.native()) + " was cut short");
  }
}

std::optional<format::Pair> Spill::Reader::find(Position position) {
  for (;; ++next_) {
    if (next_ == rows_.size()) {
      if (unread_.from == unread_.to) return std::nullopt;
      spill_->read(unread_, rows_);
      unread_.from += rows_.size();
      next_ = 0;
    }
    if (rows_[next_].position == position) return rows_[next_].value;
    if (rows_[next_].position > position) return std::nullopt;
  }
}

StreamSurvey survey_stream(Log& log, Spill& spill) { return Surveyor(log, spill).run(); }

GroupSurvey survey_late_group(const group::View& view) {
  for (;;) {
    const format::Cursor now = view.raw_cursor();
    const Position origin = view.block().origin[now.epoch & 1].load().low;  // SYNC(cursor)
    const format::Cursor cursor{.next = std::min(origin, now.next), .epoch = now.epoch};
    const GroupSurvey survey = take_place(view, cursor, view.after(now.epoch));
    if (view.is_in_epoch(now.epoch)) return survey;
  }
}

}  // namespace shmq::snapshot
