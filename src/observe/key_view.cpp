#include "observe/key_view.hpp"

#include "format/companions.hpp"
#include "format/sizing.hpp"
#include "observe/groups.hpp"
#include "observe/room.hpp"
#include "os/failure.hpp"

namespace shmq::observe {
namespace {

using format::StreamFront;

struct Sleeper {
  PeerId peer = 0;
  std::uint64_t audience = 0;
};

std::vector<Sleeper> find_sleepers(const ObservedStore& observed, const LogFile& log,
                                   std::uint64_t offset) {
  using format::WaitList;
  const Copy<WaitList, offsetof(WaitList, waiters)> list(log.file(), offset);
  std::vector<Sleeper> sleepers;
  if ((peek(list->state) & format::someone_waits) == 0) return sleepers;
  for (const std::uint64_t word :
       copy_array<std::uint64_t>(log.file(), offset + offsetof(WaitList, waiters),
                                 checked_limit(peek(list->limit), limits::sleepers_per_store))) {
    const auto peer = word == 0 ? std::nullopt : observed.sleeper(word);
    if (peer) sleepers.push_back({*peer, format::WaiterAudience::get(word)});
  }
  return sleepers;
}

std::vector<ProcessId> processes_of(const std::vector<Sleeper>& sleepers) {
  std::vector<ProcessId> processes;
  processes.reserve(sleepers.size());
  for (const Sleeper& sleeper : sleepers) processes.push_back(process_of(sleeper.peer));
  std::ranges::sort(processes);
  return processes;
}

bool awaits_retry(const DeliveryState& delivery) {
  const auto why = static_cast<format::Why>(format::UnownedWhy::get(delivery.owner));
  return format::is_unowned(delivery.owner) && delivery.delivered_ms != format::parked_ms &&
         (why == format::Why::failed || why == format::Why::deferred);
}

GroupView::Pending describe_pending(Id id, const DeliveryState& delivery, const GroupImage& group) {
  GroupView::Pending pending{id, std::nullopt, time_at(delivery.delivered_ms), delivery.deliveries};
  if (const auto owner = group.consumers.find(delivery.owner); owner != group.consumers.end())
    pending.consumer = owner->second.name;
  // The delivery state of an entry that awaits a retry has the time at which it is due.
  if (awaits_retry(delivery)) pending.retry_at = std::exchange(pending.delivered, time_at(id.ms));
  if (delivery.delivered_ms == format::parked_ms) pending.delivered = time_at(id.ms);
  return pending;
}

// Builds one log's view. Groups are read before the ring, so that it covers their cursors.
class ViewBuilder {
 public:
  ViewBuilder(ObservedStore& observed, LogFile& log, Detail detail, KeyView view)
      : observed_(observed), log_(log), detail_(detail), view_(std::move(view)) {
    const std::size_t groups = detail == Detail::sizes ? 0 : limits::groups_per_stream;
    for (std::uint32_t index = 0; index < groups; ++index) {
      if (auto group = read_group(log, index)) groups_.push_back(std::move(*group));
    }
    std::ranges::sort(groups_, {}, &GroupImage::name);
    if (log.is_list()) list_state_ = log.read<format::Pair>(offsetof(format::StreamHeader, list));
    ring_ = log.read_ring();
  }

  std::optional<KeyView> build() {
    if (ring_.is_destroyed || log_.is_void()) return std::nullopt;
    add_sizes();
    if (detail_ == Detail::sizes) return std::move(view_);
    sleepers_ = find_sleepers(observed_, log_, offsetof(StreamFront, for_entries));
    view_.sleeping_readers = processes_of(sleepers_);
    view_.blocked_writers =
        processes_of(find_sleepers(observed_, log_, offsetof(StreamFront, for_room)));
    contents_.resize(ring_.segments.size());
    if (log_.is_list()) {
      count_list();
    } else {
      add_ids();
      for (const GroupImage& group : groups_) add_group(group);
      count_stream();
    }
    describe_room(observed_, log_, ring_, contents_, detail_, view_);
    choose_hold();
    return std::move(view_);
  }

 private:
  void add_sizes() {
    view_.capacity = log_.capacity();
    view_.policy = log_.policy();
    view_.added = ring_.end();
    view_.refused = peek(log_.header().refused);
    if (const std::uint64_t deadline = peek(log_.header().deadline))
      view_.deadline = time_at(deadline);
    for (const Span& segment : ring_.segments) view_.used_bytes += segment.allocated;
    if (!log_.is_list()) {
      const format::Companions companions{peek(log_.header().companions)};
      if (companions.word != 0) view_.companion_prefix = companions.prefix();
      view_.length = log_.count_from(ring_, 0);
      return;
    }
    if (format::ListPhaseBits::get(list_state_.low) ==
        static_cast<std::uint8_t>(format::ListPhase::unknown)) {
      for (const Span& segment : ring_.segments) view_.length += count_elements(log_, segment);
    } else {
      require(list_state_.high <= ring_.end(), "more has left it than was pushed");
      view_.length = ring_.end() - list_state_.high;
    }
    view_.popped = view_.added - view_.length;
  }

  void add_ids() {
    view_.last_id = ring_.segments.back().last_id;
    for (const Span& segment : ring_.segments) {
      if (log_.count_from(segment, ring_.head) == 0) continue;
      const Deleted deleted(log_.file(), segment);
      auto index = static_cast<std::uint32_t>(std::max(ring_.head, segment.first) - segment.first);
      while (deleted[index]) ++index;
      view_.first_id = log_.id_at(ring_, segment.first + index);
      if (view_.first_id) return;
    }
  }

  void add_group(const GroupImage& image) {
    const format::Cursor& cursor = image.cursor;
    GroupView& group = view_.groups.emplace_back();
    group.name = image.name;
    group.position = cursor.next;
    group.furthest_position = image.reach;
    group.lag = log_.count_from(ring_, cursor.next);
    group.overrun = ring_.count_gone(cursor.next);
    group.missed = image.missed;
    group.dropped = image.dropped;
    group.dead_lettered = image.dead_lettered;
    const auto last_read =
        cursor.last_count == 0 ? std::nullopt : log_.id_at(ring_, cursor.next - 1);
    group.last_delivered_id = std::max(image.delivered, last_read.value_or(Id{}));

    std::map<Owner, std::uint64_t> shares;
    Position& floor = observed_.floors[{log_.header().identity.file, image.index, cursor.epoch}];
    floor = scan_pending(
        log_, ring_, image, floor, Hints::trust, [&](std::span<const PendingDelivery> pending) {
          group.pending += pending.size();
          for (const PendingDelivery& found : pending) {
            ++shares[found.delivery.owner];
            if (!awaits_retry(found.delivery)) continue;
            ++group.retrying;
            group.next_retry = std::min(group.next_retry.value_or(Time::max()),
                                        time_at(found.delivery.delivered_ms));
          }
          const PendingDelivery& first = pending.front();
          contents_[static_cast<std::size_t>(ring_.find(first.position) - ring_.segments.data())]
              .pending += pending.size();
          const auto id = group.oldest_pending ? std::nullopt : log_.id_at(ring_, first.position);
          if (!id) return;
          group.oldest_pending = describe_pending(*id, first.delivery, image);
          if (first.position < cursor.next) note_hold(first.position, Hold::Cause::pending);
        });
    if (group.lag != 0) note_hold(cursor.next, Hold::Cause::unread);
    slowest_ = std::min(slowest_, cursor.next);
    add_consumers(image, shares, group);
  }

  void note_hold(Position position, Hold::Cause cause) {
    if (position >= held_from_) return;
    held_from_ = position;
    view_.hold = {cause, view_.groups.size() - 1};
  }

  // A wait list names processes, not consumers. Where a process has more consumers than sleepers,
  // those with nothing pending are taken for the ones asleep.
  void add_consumers(const GroupImage& image, std::map<Owner, std::uint64_t>& shares,
                     GroupView& group) {
    using State = ConsumerView::State;
    std::vector<Owner> owners;
    owners.reserve(image.consumers.size());
    for (const auto& consumer : image.consumers) owners.push_back(consumer.first);
    std::ranges::sort(owners, {}, [&](Owner owner) { return shares[owner]; });
    for (const Owner owner : owners) {
      const ConsumerImage& consumer = image.consumers.at(owner);
      const auto sleeper = std::ranges::find_if(sleepers_, [&](const Sleeper& one) {
        return one.peer == consumer.holder && one.audience == image.index + 1;
      });
      State state = State::unused;
      if (sleeper != sleepers_.end()) {
        sleepers_.erase(sleeper);
        state = State::asleep;
      } else if (consumer.holder != 0) {
        state = observed_.is_alive(consumer.holder) ? State::alive : State::dead;
      }
      // A load or a recovery leaves a holder that is dead, and that never was a process.
      const ProcessId process =
          consumer.holder == format::dead_peer ? 0 : process_of(consumer.holder);
      group.consumers.push_back(
          {consumer.name, state, process, shares[owner], time_at(consumer.seen_ms)});
    }
    std::ranges::sort(group.consumers, {}, &ConsumerView::name);
  }

  void count_stream() {
    for (std::size_t index = 0; index < contents_.size(); ++index) {
      const Span& segment = ring_.segments[index];
      contents_[index].entries = log_.count_from(segment, ring_.head);
      contents_[index].is_read = !groups_.empty() && slowest_ >= segment.end();
    }
  }

  // Only the element states say which elements have left. Unless the counts are to be shown, they
  // are read only while enough removals are unaccounted for to empty or strand the segment.
  void count_list() {
    std::uint64_t removed = 0;
    for (const Span& segment : ring_.segments) removed += segment.count;
    removed -= std::min(removed, view_.length);
    for (std::size_t index = 0; index < contents_.size() && view_.length != 0; ++index) {
      const Span& segment = ring_.segments[index];
      const bool may_be_sparse = removed >= segment.count - format::most_survivors(segment.count);
      contents_[index].entries = may_be_sparse || detail_ == Detail::segments
                                     ? count_elements(log_, segment)
                                     : segment.count;
      removed -= std::min(removed, segment.count - contents_[index].entries);
    }
  }

  void choose_hold() {
    if (view_.held_bytes == 0) {
      view_.hold = {};
    } else if (log_.is_list()) {
      view_.hold = {Hold::Cause::elements};
    } else if (view_.policy == Policy::keep_all) {
      view_.hold = {Hold::Cause::policy};
    } else if (groups_.empty()) {
      view_.hold = {Hold::Cause::no_group};
    }
  }

  ObservedStore& observed_;
  LogFile& log_;
  Detail detail_;
  KeyView view_;
  std::vector<GroupImage> groups_;
  format::Pair list_state_;
  Ring ring_;
  std::vector<Sleeper> sleepers_;
  std::vector<Contents> contents_;
  Position slowest_ = UINT64_MAX;
  Position held_from_ = UINT64_MAX;
};

// Empty if the file has gone, or holds no log. Whatever is wrong with it is in the view.
std::optional<KeyView> describe_file(ObservedStore& observed, const std::string& file_name,
                                     Detail detail) {
  KeyView bare;
  bare.name = bare.file = file_name;
  std::optional<KeyView> view;
  const bool is_sound = try_to_read(bare, [&] {
    auto file = observed.folder().open(file_name);
    if (!file) return;
    bare.memory_bytes = file->status().memory;
    LogFile log(std::move(*file), FileKind::stream);
    bare.type = log.is_list() ? KeyType::list : KeyType::stream;
    if (log.is_alias(observed.folder(), file_name)) return;
    if (format::log_file_name(log.header().identity.kind, log.name()) != file_name) {
      os::fail(Errc::foreign_file,
               "it holds the key " + os::quote(log.name()) + ", so it has been renamed or copied");
    }
    bare.name = log.name();
    check_store(observed, log.header().identity);
    if (log.is_void()) return;
    if (observed.awaits_recovery(log.header())) {
      bare.condition = KeyView::Condition::awaits_recovery;
    } else {
      view = ViewBuilder(observed, log, detail, bare).build();
    }
  });
  if (!is_sound) view = std::move(bare);
  return view;
}

// An empty list is no key. Its file is shown all the same while it matters to a reader or writer.
bool is_hidden(const KeyView& log) {
  return log.condition == KeyView::Condition::sound && log.type == KeyType::list &&
         log.length == 0 && log.sleeping_readers.empty() && log.refusal == Refusal::none;
}

}  // namespace

std::uint64_t count_elements(const LogFile& log, const Span& segment) {
  const auto count = [&] {
    const auto states = StateTable(log.file(), segment, format::list_table).read(0, segment.count);
    return static_cast<std::uint64_t>(std::ranges::count(states, 0U, &format::Pair::low));
  };
  return log.within(segment, count).value_or(0);
}

void check_store(const ObservedStore& observed, const format::Identity& identity) {
  if (observed.store_error()) throw Error(*observed.store_error());
  if (!observed.owns(identity)) {
    os::fail(Errc::foreign_file,
             "it was made in another store, or the file \"store\" has been replaced");
  }
}

bool try_to_read(KeyView& view, const std::function<void()>& read) {
  try {
    persistently(read);
    return view.condition == KeyView::Condition::sound;
  } catch (const Damage& damage) {
    view.fault = damage.fault;
  } catch (const Error& error) {
    view.fault = error.what();
  }
  view.condition = KeyView::Condition::unreadable;
  return false;
}

std::vector<KeyView> describe_log_files(ObservedStore& observed, Detail detail) {
  std::vector<KeyView> logs;
  for (const std::string& name : observed.folder().names()) {
    if (role_of(name) != Role::key) continue;
    if (auto view = describe_file(observed, name, detail)) logs.push_back(std::move(*view));
  }
  return logs;
}

std::vector<KeyView> describe_logs(ObservedStore& observed, Detail detail) {
  observed.floors.age();
  std::vector<KeyView> logs = describe_log_files(observed, detail);
  judge_space(observed, logs, logs);
  std::erase_if(logs, is_hidden);
  return logs;
}

std::optional<KeyView> describe_log(ObservedStore& observed, const std::string& file_name,
                                    Detail detail) {
  std::optional<KeyView> view = describe_file(observed, file_name, detail);
  if (view && view->next_segment_bytes > observed.free_bytes())
    judge_space(observed, describe_log_files(observed, Detail::groups), std::span(&*view, 1));
  if (view && is_hidden(*view)) view.reset();
  return view;
}

}  // namespace shmq::observe
