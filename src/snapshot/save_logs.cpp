#include "snapshot/save_logs.hpp"

#include <map>

#include "catalog/companions.hpp"
#include "catalog/kept_files.hpp"
#include "catalog/open.hpp"
#include "dedup/token_table.hpp"
#include "dedup/tokens.hpp"
#include "group/consumer_table.hpp"
#include "group/ledger.hpp"
#include "list/helping.hpp"
#include "log/settings.hpp"
#include "os/failure.hpp"
#include "snapshot/coding.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/segments.hpp"

namespace shmq::snapshot {
namespace {

// How many of the segment's entries lie below the cut.
std::uint32_t count_at_cut(const log::Segment& segment, const log::CutMark& mark) {
  const Position below = mark.end - std::min(mark.end, segment.first());
  return static_cast<std::uint32_t>(std::min<Position>(below, segment.find_end().count));
}

// Whether the entry had arrived in another stream before this saver's cut, as a dead letter or at
// its scheduled time. Another epoch means an earlier delivery.
bool moved_before_cut(const log::DeliveryTable& table, std::uint32_t index, format::Epoch epoch,
                      PeerId saver) {
  if (index >= table.size()) return false;
  const auto delivery = format::DeliveryState::decode(table.at(index).load());  // SYNC(delivery)
  return delivery.epoch == epoch && format::has_moved_before_cut(delivery, saver);
}

// Returns the row's token, unless an intent from `end` up has written any of its fields. The others
// still hold what they did at `end`: see T2 in dedup/tokens.hpp.
std::optional<SavedToken> token_before(const dedup::TokenTable& table, const format::TokenRow& row,
                                       Position end) {
  if (table.kind_of(row) != format::RowKind::token) return std::nullopt;
  bool is_later = false;
  const auto read = [&](const format::SharedPair& field) {
    const format::Pair pair = field.load();  // SYNC(token)
    is_later = is_later || pair.high > end;
    return pair.low;
  };
  const std::uint64_t tally = read(row.tally);
  const format::TokenRow& producer = table.at(format::TallyProducer::get32(tally));
  const SavedToken token{.producer_low = read(producer.key_low),
                         .producer_high = read(producer.key_high),
                         .token_low = read(row.key_low),
                         .token_high = read(row.key_high),
                         .count = format::TallyCount::get(tally),
                         .end_ms = format::ExpiryMs::get(read(row.expiry)),
                         .id = {read(row.first), read(row.second)}};
  return is_later ? std::nullopt : std::optional(token);
}

// Saves the tokens of the entries below `end`, whose intents must have been applied. A token
// without its entry would make the loaded stream drop that entry when its producer sends it again.
// The tokens of dead letters are not saved, since they name positions in another file.
void save_tokens(Log& log, Position end, Writer& out) {
  const dedup::TokenTable table(log, os::wall_ms());
  for (std::uint32_t level = 0; level < format::token_levels; ++level) {
    for (const format::TokenRow& row : table.level(level)) {
      if (const auto token = token_before(table, row, end)) out.put(*token);
    }
  }
}

// Saves a group as its survey found it, except for the dead letters that it made between the survey
// and the cut. Those are in the other stream, so they must not be unread or pending in this one.
class GroupSaver {
 public:
  // Throws Errc::no_such_group. The other functions tolerate a group that has been destroyed.
  GroupSaver(const group::View& view, const GroupSurvey& survey, const Spill& spill, PeerId saver)
      : view_(view),
        saver_(saver),
        name_(view.name()),
        cursor_(survey.cursor),
        next_(cursor_.next),
        reach_(view.reach(view.raw_cursor())),
        place_(survey.place),
        surveyed_(spill, survey.pending) {}

  [[nodiscard]] const std::string& name() const noexcept { return name_; }

  // Moves the group's place past the dead letters below `end` that it made before the cut.
  void pass_dead_letters(Segments& segments, Position end) {
    end = std::min(end, reach_);
    for (const SegmentRef ref : segments.newest_first()) {
      if (end <= next_) return;
      const auto segment = segments.pin(ref);
      if (!segment || segment->first() >= end) continue;
      const log::DeliveryTable table(*segment, view_.index());
      end = std::min(end, segment->first() + segment->find_end().count);
      for (; end > std::max(next_, segment->first()); --end) {
        const auto index = static_cast<std::uint32_t>(end - 1 - segment->first());
        if (!moved_before_cut(table, index, cursor_.epoch, saver_)) continue;
        place_.entries_read += end - next_;
        next_ = end;
        place_.last_delivered_id = segment->record_at(index).id;
        return;
      }
    }
  }

  // Writes the group and its consumers.
  void begin(Number number, Writer& out) {
    place_.group = number;
    out.put(SavedGroup{name_});
    os::throws(Errc::no_such_group, [&] {
      for (const format::Owner owner : group::all_consumers(view_)) number_of(owner, out);
    });
  }

  // The segment must stay pinned until the next call.
  void enter(const log::Segment& segment) { ledger_.emplace(view_, segment, cursor_); }

  // Moves to the segment's next entry, and returns whether that entry is pending.
  bool visit_entry(std::uint32_t index, Id id, bool is_present) {
    position_ = ledger_->segment().first() + index;
    if (cursor_.covers(position_))
      place_.last_delivered_id = std::max(place_.last_delivered_id, id);
    pending_ = pending_at_cut(index, is_present);
    return pending_.has_value();
  }

  // Call it once the visited entry has been written. An entry whose owner has been deleted since
  // the survey goes to the first worker that finds it.
  void after_entry(Writer& out) {
    if (position_ < next_) ++place_.passed;
    if (!pending_) return;
    const Number owner = number_of(pending_->owner, out).value_or(SavedPending::abandoned);
    out.put(SavedPending{place_.group, owner, pending_->delivered_ms, pending_->deliveries});
  }

  void finish(Writer& out) {
    if (view_.exists()) out.put(place_);
  }

 private:
  // An entry that is still pending is saved with the owner that it has now.
  std::optional<format::DeliveryState> pending_at_cut(std::uint32_t index, bool is_present) {
    const std::optional<format::Pair> surveyed = surveyed_.find(position_);
    if ((position_ >= next_ && !surveyed) || !view_.exists()) return std::nullopt;
    std::optional<format::DeliveryState> delivery;
    os::throws(Errc::no_such_group, [&] {
      if (const auto found = ledger_->pending(index)) delivery = found->delivery;
    });
    if (delivery) return delivery;

    if (surveyed) {
      delivery = format::DeliveryState::decode(*surveyed);
    } else if (position_ >= cursor_.next && is_present) {
      // It was delivered after the survey, and may have been acknowledged only after the cut.
      delivery = {
          .owner = view_.unowned(format::Why::abandoned), .epoch = cursor_.epoch, .deliveries = 1};
    }
    const bool has_moved =
        delivery && (moved_before_cut(ledger_->table(), index, delivery->epoch, saver_) ||
                     moved_before_cut(ledger_->table(), index, cursor_.epoch, saver_));
    return has_moved ? std::nullopt : delivery;
  }

  // Returns the owner's number, or nothing if it has been deleted. Writes a consumer that is new.
  std::optional<Number> number_of(format::Owner owner, Writer& out) {
    if (format::is_unowned(owner)) return unowned_number(owner);
    if (const auto known = by_owner_.find(owner); known != by_owner_.end()) return known->second;

    const format::ConsumerSlot& entry = view_.entry_of(owner);  // Its times are only for show.
    SavedConsumer consumer{
        .group = place_.group,
        .name = {},
        .is_held = entry.word.high.load(seq_cst) != 0 ? 1U : 0U,  // SYNC(consumer)
        .seen_ms = std::min(max_ms, entry.seen_ms.load(relaxed)),
        .active_ms = std::min(
            max_ms, std::max(entry.read_ms.load(relaxed), entry.claimed_ms.load(relaxed)))};
    std::optional<std::string> name;
    os::throws(Errc::no_such_group, [&] { name = group::consumer_name(view_, owner); });
    if (!name) return std::nullopt;
    if (!by_name_.contains(*name)) {
      // So many consumers have come and gone during the save that a group could not hold them all.
      if (by_name_.size() == limits::consumers_per_group) return SavedPending::abandoned;
      consumer.name = *name;
      out.put(consumer);
      by_name_.emplace(*name, SavedPending::first_consumer + by_name_.size());
    }
    return by_owner_[owner] = by_name_.at(*name);
  }

  group::View view_;
  PeerId saver_;
  std::string name_;
  format::Cursor cursor_;  // As the survey found it.
  Position next_;          // The entries from here up are saved as unread.
  Position reach_;
  GroupPlace place_;
  Spill::Reader surveyed_;
  std::map<format::Owner, Number> by_owner_;
  std::map<std::string, Number> by_name_;

  std::optional<group::Ledger> ledger_;
  Position position_ = 0;
  std::optional<format::DeliveryState> pending_;
};

class StreamSaver {
 public:
  StreamSaver(Log& log, const log::CutMark& mark, Segments& segments, Writer& out)
      : log_(log), mark_(mark), segments_(segments), out_(out) {}

  void run(const LogKey& key, const StreamSurvey* survey, const Spill& spill) {
    if (survey != nullptr) removed_.emplace(spill, survey->removed);
    group::for_each_group(log_, [&](const group::View& view) { add_group(view, survey, spill); });
    out_.put(describe(key, survey));
    if (const Number word = catalog::companions_of(log_).word) out_.put(SavedCompanions{word});
    apply_tokens();
    save_tokens(log_, mark_.end, out_);
    for (Number number = 0; number < groups_.size(); ++number) {
      groups_[number].pass_dead_letters(segments_, mark_.end);
      groups_[number].begin(number, out_);
    }
    for (const SegmentRef ref : segments_.refs()) {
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
    GroupSaver group(view, surveyed(), spill, mark_.saver);
    // If the name is listed already, that group has been destroyed and created again meanwhile.
    if (std::ranges::count(groups_, group.name(), &GroupSaver::name) == 0) {
      groups_.push_back(std::move(group));
    }
  }

  // The segment that was the tail at the cut is always kept.
  Id last_id() {
    for (const SegmentRef ref : segments_.newest_first()) {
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
            .policy_chosen = how_chosen(header, format::Setting::policy),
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
    for (const SegmentRef ref : segments_.refs()) {
      if (!dedup::may_have_tokens(log_, ref.sequence)) return;
      if (const auto segment = segments_.pin(ref)) {
        dedup::apply_tokens(*segment, count_at_cut(*segment, mark_));
      }
    }
  }

  // A stream that has no survey is new, and its removals may have come after the cut.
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
      for (GroupSaver& group : groups_)
        is_pending |= group.visit_entry(index, record.id, is_present);
      if (is_present || is_pending) {
        out_.put(is_present ? describe(segment, record)
                            : SavedEntry{record.id, SavedEntry::gone, {}});
        for (GroupSaver& group : groups_) group.after_entry(out_);
      }
      footprint_.pass(log_, record.size + sizeof(format::Pair) * groups_.size());
    }
  }

  SavedEntry describe(const log::Segment& segment, const log::Record& record) {
    entry_.clear();
    segment.append_to(entry_, record);
    return encode_entry(entry_.front(), body_);
  }

  Log& log_;
  const log::CutMark& mark_;
  Segments& segments_;
  Writer& out_;
  std::optional<Spill::Reader> removed_;
  std::vector<GroupSaver> groups_;
  Footprint footprint_;
  std::vector<Entry> entry_;
  std::string body_;
};

// An element was in the list at the cut unless its element state shows an earlier removal.
void save_list(Log& log, const log::CutMark& mark, Segments& segments, Writer& out) {
  Footprint footprint;
  std::uint64_t saved = 0;
  const auto save_side = [&](SegmentRef ref, Side side) {
    const auto& watermark = list::header_of(log).push_watermark[list::index_of(side)];
    if (ref.sequence > watermark.load(seq_cst)) return;  // SYNC(watermark)
    const auto segment = segments.pin(ref);
    const std::uint32_t count = segment ? count_at_cut(*segment, mark) : 0;
    list::States states;
    for (std::uint32_t step = 0; step < count; ++step) {
      const std::uint32_t index = side == Side::left ? count - 1 - step : step;
      const std::uint64_t taken =
          states.at(*segment, index).taken.load(format::acquire);  // SYNC(removal)
      if (taken != 0 && format::TakenCount::get(taken) <= mark.start) continue;
      const list::Element element = states.element(*segment, index);
      if (element.side != side) continue;
      out.put(SavedElement{element.bytes});
      footprint.pass(log, element.bytes.size());
      ++saved;
    }
  };
  // A removal that was under way at the cut may have element states left to mark.
  log.peer().do_housekeeping([&] { list::help_finish(log); });
  for (const auto ref : segments.newest_first()) save_side(ref, Side::left);
  for (const auto ref : segments.refs()) save_side(ref, Side::right);
  if (saved + mark.start >= mark.end) return;
  check_cut(log.peer(), mark.saver);
  log.fail_corrupt("it has fewer elements than it counts");
}

}  // namespace

void save_log(Log& log, const log::CutMark& mark, const StreamSurvey* survey, const Spill& spill,
              Writer& out) {
  const std::string name = catalog::name_at_cut(log, mark.saver);
  // A rename that was paused across the cut has taken a name that another key had at the cut.
  if (out.has_log(name)) throw CutLost{};
  const LogKey key{.name = name,
                   .deadline = std::min<Number>(mark.deadline, INT64_MAX),
                   .capacity = log::capacity(log),
                   .capacity_chosen = how_chosen(log.header(), format::Setting::capacity)};
  Segments segments(log, mark);
  if (log.kind() == FileKind::list) {
    out.put(ListKey{key});
    save_list(log, mark, segments, out);
  } else {
    StreamSaver(log, mark, segments, out).run(key, survey, spill);
  }
  segments.release_all();
}

}  // namespace shmq::snapshot
