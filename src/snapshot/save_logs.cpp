#include "snapshot/save_logs.hpp"

#include "catalog/kept_files.hpp"
#include "catalog/open.hpp"
#include "dedup/token_table.hpp"
#include "dedup/tokens.hpp"
#include "list/helping.hpp"
#include "log/settings.hpp"
#include "snapshot/coding.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/save_group.hpp"
#include "snapshot/tokens.hpp"

namespace shmq::snapshot {
namespace {

using format::relaxed;

Number how_chosen(const log::Log& log, format::Setting setting) {
  if (log::is_configured(log, setting)) return Chosen::by_setter;
  const auto& word =
      setting == format::Setting::policy ? log.header().policy : log.header().capacity;
  const bool is_chosen =
      (word.load(relaxed) & format::setting_chosen) != 0;  // Guards no other data.
  return is_chosen ? Chosen::by_opener : Chosen::by_default;
}

// How many of the segment's entries lie below the cut.
std::uint32_t count_at_cut(const log::Segment& segment, const log::CutMark& mark) {
  const format::Position below = mark.end - std::min(mark.end, segment.first());
  return static_cast<std::uint32_t>(std::min<format::Position>(below, segment.find_end().count));
}

class StreamSaver {
 public:
  StreamSaver(log::Log& log, const log::CutMark& mark, Segments& segments, Writer& out)
      : log_(log), mark_(mark), segments_(segments), out_(out) {}

  void run(const LogKey& key, const StreamSurvey* survey, const Spill& spill) {
    if (survey != nullptr) removed_.emplace(spill, survey->removed);
    group::for_each_group(log_, [&](const group::View& view) { add_group(view, survey, spill); });
    out_.put(describe(key, survey));
    apply_tokens();
    save_tokens(log_, mark_.end, out_);
    for (Number number = 0; number < groups_.size(); ++number) {
      groups_[number].pass_dead_letters(segments_, mark_.end);
      groups_[number].begin(number, out_);
    }
    for (const format::SegmentRef ref : segments_.refs()) {
      if (const auto segment = segments_.pin(ref)) save_segment(*segment);
      segments_.release_below(ref.sequence + 1);
    }
    for (GroupSaver& group : groups_) group.finish(out_);
  }

 private:
  void add_group(const group::View& view, const StreamSurvey* stream, const Spill& spill) {
    const auto surveyed = [&] {
      for (const GroupSurvey& one :
           stream != nullptr ? std::span(stream->groups) : std::span<const GroupSurvey>()) {
        if (one.index == view.index() && one.incarnation == view.incarnation()) return one;
      }
      return survey_late_group(view);
    };
    GroupSaver group(view, surveyed(), spill);
    // A group of the same name has been destroyed since it was met.
    if (std::ranges::count(groups_, group.name(), &GroupSaver::name) == 0) {
      groups_.push_back(std::move(group));
    }
  }

  // The segment that was the tail at the cut is always kept.
  Id last_id() {
    for (const format::SegmentRef ref : segments_.newest_first()) {
      const auto segment = segments_.pin(ref);
      if (!segment || segment->first() > mark_.end) continue;
      const std::uint32_t count = count_at_cut(*segment, mark_);
      return count == 0 ? segment->header().base : segment->record_at(count - 1).id;
    }
    throw CutLost{};
  }

  [[nodiscard]] StreamKey describe(const LogKey& key, const StreamSurvey* survey) {
    const format::StreamHeader& header = log_.header();  // Its counts are only for show.
    const TokenWindow window = dedup::TokenTable(log_, 0).window();
    return {.key = key,
            .policy = static_cast<Number>(log::policy(log_)),
            .policy_chosen = how_chosen(log_, format::Setting::policy),
            .last_id = last_id(),
            .entries_added = mark_.end + header.added_offset.load(relaxed),
            .max_removed_id = survey != nullptr ? survey->max_removed_id
                                                : format::to_id(header.max_deleted.load()),
            .token_seconds = static_cast<Number>(window.lifetime.count()),
            .tokens_per_producer = window.per_producer,
            .tokens_added = header.tokens.added.load(relaxed),
            .tokens_repeated = header.tokens.repeated.load(relaxed)};
  }

  void apply_tokens() {
    for (const format::SegmentRef ref : segments_.refs()) {
      if (!dedup::may_have_tokens(log_, ref.sequence)) return;
      if (const auto segment = segments_.pin(ref)) {
        dedup::apply_tokens(*segment, count_at_cut(*segment, mark_));
      }
    }
  }

  // A stream that no survey has met is new, and its removals may have come after the cut.
  [[nodiscard]] bool was_removed(const log::Segment& segment, std::uint32_t index) {
    return segment.is_deleted(index) && (removed_ && removed_->find(segment.first() + index));
  }

  void save_segment(const log::Segment& segment) {
    for (GroupSaver& group : groups_) group.enter(segment);
    const std::uint32_t count = count_at_cut(segment, mark_);
    for (std::uint32_t index = 0; index < count; ++index) {
      const log::Record record = segment.record_at(index);
      const bool is_present =
          segment.first() + index >= mark_.start && !was_removed(segment, index);
      bool is_pending = false;
      for (GroupSaver& group : groups_) is_pending |= group.look_at(index, record.id, is_present);
      if (is_present || is_pending) {
        out_.put(is_present ? describe(segment, record)
                            : SavedEntry{record.id, SavedEntry::gone, {}});
        for (GroupSaver& group : groups_) group.follow_entry(out_);
      }
      footprint_.pass(log_, record.size + sizeof(format::Pair) * groups_.size());
    }
  }

  SavedEntry describe(const log::Segment& segment, const log::Record& record) {
    entry_.clear();
    segment.append_to(entry_, record);
    const Entry& entry = entry_.front();
    if (entry.is_raw()) return {record.id, SavedEntry::raw, entry.begin()->value};
    body_.clear();
    for (const Field& field : entry) {
      put_bytes(body_, field.name);
      put_bytes(body_, field.value);
    }
    return {record.id, SavedEntry::fields, body_};
  }

  log::Log& log_;
  const log::CutMark& mark_;
  Segments& segments_;
  Writer& out_;
  std::optional<Spill::Reader> removed_;
  std::vector<GroupSaver> groups_;
  Footprint footprint_;
  std::vector<Entry> entry_;
  std::string body_;
};

// An element was in the list at the cut unless its cell has a count of removals from before then.
class ListSaver {
 public:
  ListSaver(log::Log& log, const log::CutMark& mark, Segments& segments, Writer& out)
      : log_(log), mark_(mark), segments_(segments), out_(out) {}

  void run(const LogKey& key) {
    // A removal that was under way at the cut may have cells left to mark.
    log_.peer().do_housekeeping([&] { list::help_finish(log_); });
    out_.put(ListKey{key});
    for (const auto ref : segments_.newest_first()) save_side(ref, Side::left);
    for (const auto ref : segments_.refs()) save_side(ref, Side::right);
    if (saved_ + mark_.start >= mark_.end) return;
    if (log::saver_of(log_.peer()) != mark_.saver) throw CutLost{};
    log_.fail_corrupt("it has fewer elements than it counts");
  }

 private:
  void save_side(format::SegmentRef ref, Side side) {
    const auto& push_watermark = list::header_of(log_).push_watermark[list::index_of(side)];
    if (ref.sequence > push_watermark.load(format::seq_cst)) return;  // SYNC(watermark)
    const auto segment = segments_.pin(ref);
    const std::uint32_t count = segment ? count_at_cut(*segment, mark_) : 0;
    list::States states;
    for (std::uint32_t step = 0; step < count; ++step) {
      const std::uint32_t index = side == Side::left ? count - 1 - step : step;
      const std::uint64_t taken =
          states.at(*segment, index).taken.load(format::acquire);  // SYNC(removal)
      if (taken != 0 && format::TakenCount::get(taken) <= mark_.start) continue;
      const list::Element element = states.element(*segment, index);
      if (element.side != side) continue;
      out_.put(SavedElement{element.bytes});
      footprint_.pass(log_, element.bytes.size());
      ++saved_;
    }
  }

  log::Log& log_;
  const log::CutMark& mark_;
  Segments& segments_;
  Writer& out_;
  Footprint footprint_;
  std::uint64_t saved_ = 0;
};

}  // namespace

void save_log(log::Log& log, const log::CutMark& mark, const StreamSurvey* survey,
              const Spill& spill, Writer& out) {
  const std::string name = catalog::name_at_cut(log, mark.saver);
  // A rename that was paused across the cut has taken a name that another key had at the cut.
  if (out.has_log(name)) throw CutLost{};
  const LogKey key{.name = name,
                   .deadline = std::min<Number>(mark.deadline, INT64_MAX),
                   .capacity = log::capacity(log),
                   .capacity_chosen = how_chosen(log, format::Setting::capacity)};
  Segments segments(log, mark);
  if (log.kind() == format::FileKind::list) {
    ListSaver(log, mark, segments, out).run(key);
  } else {
    StreamSaver(log, mark, segments, out).run(key, survey, spill);
  }
  segments.release_all();
}

}  // namespace shmq::snapshot
