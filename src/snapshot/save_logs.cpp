#include "snapshot/save_logs.hpp"

#include "list/read.hpp"
#include "log/settings.hpp"
#include "log/token_table.hpp"
#include "snapshot/coding.hpp"
#include "snapshot/footprint.hpp"
#include "snapshot/save_group.hpp"
#include "snapshot/tokens.hpp"

namespace shmq::snapshot {
namespace {

using format::Position;
using format::relaxed;
using format::seq_cst;

Number is_chosen(const format::Shared<std::uint64_t>& setting) {
  return (setting.load(relaxed) & format::setting_chosen) != 0 ? 1 : 0;  // Guards no other data.
}

LogKey describe_log(const log::Log& log) {
  return {
      .name = log.name(),
      .deadline = std::min<Number>(log.header().deadline.load(seq_cst), INT64_MAX),  // SYNC(expiry)
      .capacity = log::capacity(log),
      .capacity_is_chosen = is_chosen(log.header().capacity)};
}

class StreamSaver {
 public:
  StreamSaver(log::Log& log, Writer& out) : log_(log), out_(out) {}

  void run() {
    take_cut();
    out_.put(describe());
    save_tokens(log_, end_, out_);
    for (Number number = 0; number < groups_.size(); ++number) groups_[number].begin(number, out_);
    for (; !segments_.empty(); segments_.erase(segments_.begin())) {
      save_segment(segments_.begin()->second.segment);
    }
    for (GroupSaver& group : groups_) group.finish(out_);
  }

 private:
  struct Pinned {
    log::Pin pin;
    log::Segment segment;
  };

  // A segment that begins during the cut is pinned only afterwards, and may have gone by then.
  // That is worth a few more tries.
  void take_cut() {
    constexpr int tries = 8;
    for (int attempt = 1;; ++attempt) {
      segments_.clear();
      groups_.clear();
      const format::SegmentRef newest = log::tail_ref(log_);
      pin_up_to(newest);
      group::for_each_group(log_, [&](const group::View& view) { add_group(view); });
      forget_retired();
      head_ = log_.header().head.load(seq_cst);  // SYNC(head)
      log::Pin pin(log_);
      const log::Tail tail = log::find_tail(pin);
      end_ = tail.position();
      last_id_ = tail.end.id;
      if (tail.segment.ref() == newest) return;
      if (pin_up_to(tail.segment.ref()) > tail.segment.ref().sequence - newest.sequence ||
          attempt == tries) {
        return;
      }
    }
  }

  // A cursor may have skipped what was dropped since it was pinned. The newest goes first, so that
  // one that retires meanwhile leaves no hole.
  void forget_retired() {
    for (auto one = segments_.end(); one != segments_.begin();) {
      if (!log::is_live(log_, (--one)->second.segment.ref())) one = segments_.erase(one);
    }
  }

  // Returns how long a run of segments up to that one is pinned.
  std::uint64_t pin_up_to(format::SegmentRef newest) {
    const auto add = [&](format::SegmentRef ref) {
      if (segments_.contains(ref.sequence)) return;
      log::Pin pin(log_);
      if (const auto segment = log::try_pin(pin, ref)) {
        segments_.emplace(ref.sequence, Pinned{std::move(pin), *segment});
      }
    };
    add(newest);
    log::for_each_sealed(log_, newest.sequence,
                         [&](const log::Sealed& sealed) { add(sealed.ref); });
    std::uint64_t run = 0;
    while (segments_.contains(newest.sequence - run)) ++run;
    return run;
  }

  // One of the same name has been destroyed since it was met.
  void add_group(const group::View& view) {
    GroupSaver group(view);
    if (std::ranges::count(groups_, group.name(), &GroupSaver::name) == 0) {
      groups_.push_back(std::move(group));
    }
  }

  [[nodiscard]] StreamKey describe() const {
    const format::StreamHeader& header = log_.header();  // Its counts are only for show.
    const TokenWindow window = log::TokenTable(log_, 0).window();
    return {.key = describe_log(log_),
            .policy = static_cast<Number>(log::policy(log_)),
            .policy_is_chosen = is_chosen(header.policy),
            .last_id = last_id_,
            .entries_added = end_ + header.added_offset.load(relaxed),
            .max_removed_id = format::to_id(header.max_deleted.load()),
            .token_seconds = static_cast<Number>(window.lifetime.count()),
            .tokens_per_producer = window.per_producer,
            .tokens_added = header.tokens.added.load(relaxed),
            .tokens_repeated = header.tokens.repeated.load(relaxed)};
  }

  void save_segment(const log::Segment& segment) {
    for (GroupSaver& group : groups_) group.enter(segment);
    const std::uint32_t count = segment.find_end().count;
    for (std::uint32_t index = 0; index < count && segment.first() + index < end_; ++index) {
      const log::Record record = segment.record_at(index);
      bool is_pending = false;
      for (GroupSaver& group : groups_) is_pending |= group.look_at(index, record.id);
      const bool is_present = segment.first() + index >= head_ && !segment.is_deleted(index);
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
  Writer& out_;
  std::map<format::Sequence, Pinned> segments_;
  std::vector<GroupSaver> groups_;
  Position head_ = 0;
  Position end_ = 0;
  Id last_id_;
  Footprint footprint_;
  std::vector<Entry> entry_;
  std::string body_;
};

}  // namespace

void save_stream(log::Log& log, Writer& out) { StreamSaver(log, out).run(); }

void save_list(log::Log& log, Writer& out) {
  const ListKey list{describe_log(log)};
  bool has_begun = false;
  Footprint footprint;
  list::for_each_element(log, [&](std::string_view element) {
    if (!std::exchange(has_begun, true)) out.put(list);
    out.put(SavedElement{element});
    footprint.pass(log, element.size());
  });
}

}  // namespace shmq::snapshot
