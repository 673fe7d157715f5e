#include "observe/audit.hpp"

#include <set>

#include "observe/key_view.hpp"
#include "observe/segment_audit.hpp"
#include "os/failure.hpp"

namespace shmq::observe {
namespace {

using format::SlotState;
using format::StreamFront;
using format::StreamHeader;

void check_tables(const LogFile& log) {
  const StreamHeader& header = log.header();
  require(
      format::naming_in(peek(header.generation), peek(header.naming)) != format::Naming::later &&
          peek(header.admission) <= format::Admission::refused,
      "a flag has an impossible value");
  require(peek(header.file_size) <= log.file().status().size, "it is cut short");
  require(std::has_single_bit(checked_limit(peek(header.hazard_limit), limits::pins_per_stream)),
          format::impossible_table_size);
  for (const std::size_t list :
       {offsetof(StreamFront, for_entries), offsetof(StreamFront, for_room)}) {
    checked_limit(log.read<std::uint32_t>(list + offsetof(format::WaitList, limit)),
                  limits::sleepers_per_store);
  }
}

// Each word that places an extent is set once, so they can be compared while the log is in use.
void check_extents(const LogFile& log) {
  std::vector<std::pair<std::uint64_t, std::uint64_t>> extents;
  const auto add = [&](std::uint64_t offset, std::uint64_t size) {
    if (offset == 0) return;
    require(offset >= sizeof(StreamFront) && offset % page_bytes == 0 &&
                offset < format::max_file_bytes &&
                offset + size <= format::zone_end(format::zone_of(offset)),
            format::extent_outside_file);
    extents.emplace_back(offset, offset + size);
  };
  const std::vector<format::Slot> slots = log.read_slots();
  const auto delivery_tables = copy_array<format::SlotTables>(
      log.file(), offsetof(StreamFront, delivery_tables), slots.size());
  for (std::size_t index = 0; index < slots.size(); ++index) {
    const std::uint64_t word = peek(slots[index].word.low);
    require(format::slot_state(word) <= SlotState::live &&
                word == format::slot_word(format::slot_state(word),
                                          format::SlotSequenceBits::get(word)),
            "a slot has stray bits");
    format::Extent extent;
    require_sound(format::decode_extent(slots[index], extent));
    if (extent.size == 0) continue;
    require(peek(slots[index].allocated) <= extent.size, format::impossible_segment_size);
    add(extent.offset, extent.size);
    for (const auto& table : delivery_tables[index].of_group) {
      format::DeliveryTablePlace place;
      require_sound(format::decode_delivery_table(peek(table), extent.size, place));
      add(place.offset, format::delivery_table_extent(extent.size));
    }
  }
  const StreamHeader& header = log.header();
  for (const format::GroupEntry& entry : header.groups)
    add(peek(entry.block), sizeof(format::GroupBlock));
  for (std::uint32_t level = 0; level < format::token_levels; ++level) {
    add(peek(header.tokens.levels[level]) & ~format::level_is_allocated,
        format::level_rows(level) * sizeof(format::TokenRow));
  }
  add(peek(header.list.move_intents), format::max_moves * sizeof(format::MoveIntent));

  std::ranges::sort(extents);
  const auto overlap = [](const auto& one, const auto& next) { return one.second > next.first; };
  require(std::ranges::adjacent_find(extents, overlap) == extents.end(),
          "two of its extents overlap");
  const auto end = log.read<std::uint64_t>(offsetof(StreamHeader, extents_end));
  require(end % page_bytes == 0 && end <= format::max_file_bytes &&
              (extents.empty() || extents.back().second <= end),
          "its extents end at an impossible place");
}

void check_deletions(const LogFile& log, Span segment) {
  const std::size_t word = slot_offset(segment.ref.slot) + offsetof(format::Slot, deletions);
  const auto deletions = log.read<std::uint32_t>(word);
  segment.count = format::record_count_bound(segment.allocated);
  segment.deletions = 1;  // So that the whole bitmap is read.
  const auto bits = log.within(segment, [&] { return Deleted(log.file(), segment).count_from(0); });
  if (!bits || format::DeletionsUnderWay::get(deletions) != 0 ||
      log.read<std::uint32_t>(word) != deletions)
    return;
  require(*bits == format::DeletionsDone::get(deletions), "its count of deleted entries is wrong");
}

void check_list(LogFile& log) {
  const auto state = log.read<format::Pair>(offsetof(StreamHeader, list));
  const auto phase = static_cast<format::ListPhase>(format::ListPhaseBits::get(state.low));
  require(phase <= format::ListPhase::link, "its state is impossible");
  if (phase != format::ListPhase::closed) return;
  const Ring ring = log.read_ring();
  std::uint64_t elements = 0;
  for (const Span& segment : ring.segments) elements += count_elements(log, segment);
  require(elements + state.high == ring.end() ||
              log.read<format::Pair>(offsetof(StreamHeader, list)) != state,
          "its length disagrees with its elements");
}

class Auditor {
 public:
  Auditor(const ObservedStore& observed, LogFile& log,
          const std::function<void(const Rescued&)>& rescue)
      : log_(log),
        rescue_(rescue),
        unrecovered_(observed.awaits_recovery(log.header())),
        has_checksums_(observed.is_on_disk() && peek(log.header().durability.session) != 0) {}

  Audit run() {
    audit_.settings_are_lost = !attempt([&] {
      static_cast<void>(log_.capacity());
      static_cast<void>(log_.policy());
    });
    whole_ = !unrecovered_ && attempt([&] { ring_ = log_.read_ring(); });
    if (whole_ && ring_.is_destroyed) return {};
    if (!whole_) audit_.more_is_lost = !attempt([&] { list_segments(); });
    if (!unrecovered_) {
      attempt([&] { check_tables(log_); });
      attempt([&] { check_extents(log_); });
    }
    read_segments();
    if (whole_ && log_.is_list()) attempt([&] { check_list(log_); });
    std::set<std::string> names;
    for (std::uint32_t index = 0; index < limits::groups_per_stream; ++index) {
      if (!attempt([&] { audit_group(index, names); })) ++audit_.lost_groups;
    }
    return std::move(audit_);
  }

 private:
  void note(const std::string& fault) {
    if (std::ranges::count(audit_.faults, fault) == 0) audit_.faults.push_back(fault);
  }

  bool attempt(const std::function<void()>& check) {
    try {
      persistently(check);
      return true;
    } catch (const Damage& damage) {
      note(damage.fault);
      return false;
    }
  }

  // Lists the live segments without trusting `tail`. Those from `anchored_` up may be unsealed.
  void list_segments() {
    const StreamHeader& header = log_.header();
    const std::uint32_t limit = peek(header.slot_limit);
    const auto slots = copy_array<format::Slot>(
        log_.file(), slot_offset(0),
        format::is_possible_limit(limit, format::max_slots) ? limit : format::max_slots);
    std::map<Sequence, Span> live;
    const bool trusts_marks = unrecovered_ && has_checksums_;
    anchored_ = trusts_marks ? peek(header.durability.anchored) : 1;
    for (std::uint32_t index = 0; index < slots.size(); ++index) {
      const std::uint64_t word = peek(slots[index].word.low);
      const Sequence sequence = format::SlotSequenceBits::get(word);
      if (trusts_marks && word == format::slot_word(SlotState::idle, sequence))
        anchored_ = std::max(anchored_, sequence + 1);
      if (word != format::slot_word(SlotState::live, sequence)) continue;
      try {
        live.emplace(sequence, span_of(slots[index], index));
        if (!trusts_marks) anchored_ = std::max(anchored_, sequence);
      } catch (const Damage& damage) {
        if (trusts_marks && sequence > anchored_) continue;  // Recovery stops before it.
        note(damage.fault);
        audit_.segments_are_lost = true;
      }
    }
    ring_.segments.clear();
    for (const auto& entry : live) ring_.segments.push_back(entry.second);
    ring_.head = peek(header.head);
    if (has_checksums_ && !live.empty() &&
        live.begin()->second.first > peek(header.trims.retired_end)) {
      note("its oldest segment is missing");
      audit_.segments_are_lost = true;
    }
    require(!live.empty() && live.rbegin()->first >= anchored_, "its newest segment is missing");
  }

  [[nodiscard]] SegmentRules rules_for(const Span& segment) const {
    const bool is_sealed =
        whole_ ? &segment != &ring_.segments.back() : segment.ref.sequence < anchored_;
    SegmentRules rules{is_sealed, whole_ || is_sealed, has_checksums_};
    if (unrecovered_ && has_checksums_)
      rules.unsynced_from = is_sealed ? UINT64_MAX : peek(log_.header().durability.synced_end);
    return rules;
  }

  // Checks how `segment` follows `before`. Returns false if recovery would stop between them.
  bool check_gap(const Span& before, const Span& segment, format::Link link) {
    const bool adjoins = before.ref.sequence + 1 == segment.ref.sequence;
    const bool linked =
        adjoins && link == format::link_sealed(segment.ref.slot) && before.end() == segment.first;
    if (unrecovered_ && segment.ref.sequence > anchored_) return linked;
    const Position gaps_end = std::max(log_.read<Position>(offsetof(StreamHeader, holes_end)),
                                       log_.read<Position>(offsetof(StreamHeader, head)));
    if (log_.within(before, [] { return true; }) && !linked) {
      if (adjoins && format::is_sealed(link)) note("its segments are out of order");
      if (segment.first > std::max(gaps_end, before.end())) {
        note("a segment is missing");
        audit_.lost += segment.first - std::max(gaps_end, before.end());
      }
    }
    return true;
  }

  void read_segments() {
    format::Link link = format::link_empty;
    for (std::size_t index = 0; index < ring_.segments.size(); ++index) {
      Span& segment = ring_.segments[index];
      if (index != 0 && !check_gap(ring_.segments[index - 1], segment, link)) {
        ring_.segments.resize(index);
        break;
      }
      link = read_segment(segment);
      if (whole_) attempt([&] { check_deletions(log_, segment); });
    }
    const Position end = ring_.end();
    const Position synced = has_checksums_ ? peek(log_.header().durability.synced_end) : 0;
    if (!whole_ && end < synced) {
      note("the entries after " + to_string(audit_.last_id) +
           " were synced, and are now damaged or missing");
      audit_.lost += synced - end;
    } else if (!whole_ && !unrecovered_ && link != format::link_empty) {
      audit_.more_is_lost = true;
    }
    if (whole_) audit_.last_id = std::max(audit_.last_id, ring_.segments.back().last_id);
  }

  format::Link read_segment(Span& segment) {
    const SegmentRules rules = rules_for(segment);
    std::optional<SegmentAudit> found;
    try {
      found = log_.within(segment, [&] { return audit_segment(log_, segment, rules); });
      if (!found) return format::link_empty;
    } catch (const Damage& damage) {
      const std::uint32_t bound = format::record_count_bound(segment.allocated);
      found.emplace().count = rules.count_is_known ? std::min(segment.count, bound) : 0;
      if (!rules.unsynced_from || rules.is_sealed) found->fault = damage.fault;
      if (!found->fault.empty() && !rules.count_is_known) audit_.segments_are_lost = true;
    }
    if (!found->fault.empty()) note(found->fault);
    segment.count = found->count;
    std::vector<bool> gone(segment.count);
    attempt(
        [&] { static_cast<void>(log_.within(segment, [&] { return mark_gone(segment, gone); })); });

    Records records(log_.file(), segment);
    auto missing = static_cast<std::uint64_t>(std::ranges::count(gone, false));
    for (const auto& [record, index] : found->good) {
      if (gone[index]) continue;
      if (record.id <= audit_.last_id && !log_.is_list()) {
        note("its IDs do not rise");
        continue;
      }
      audit_.last_id = record.id;
      ++audit_.good;
      --missing;
      if (rescue_)
        rescue_({segment.first + index, records.entry(record),
                 (record.flags & format::record_is_left) != 0});
    }
    audit_.lost += missing;
    return found->last_link;
  }

  // A head past the end is itself the damage, and must not cost every entry.
  bool mark_gone(const Span& segment, std::vector<bool>& gone) const {
    const Span& tail = ring_.segments.back();
    const Position furthest = tail.first + format::record_count_bound(tail.allocated);
    const Position head = ring_.head > furthest ? 0 : ring_.head;
    for (std::uint32_t index = 0; index < segment.count; ++index)
      gone[index] = segment.first + index < head;
    const Deleted deleted(log_.file(), segment);
    for (std::uint32_t index = 0; index < segment.count; ++index)
      gone[index] = gone[index] || deleted[index];
    if (log_.is_list()) mark_taken(segment, gone);
    return true;
  }

  // Marks a list's removed elements. In an unrecovered list it judges as recovery will: the table
  // of element states may have reached the disk ahead of the file's new size.
  void mark_taken(const Span& segment, std::vector<bool>& gone) const {
    StateTable table(log_.file(), segment, format::list_table);
    const std::uint64_t size = log_.file().status().size;
    if (unrecovered_ && size >= peek(log_.header().durability.synced_size)) table.clip_to(size);
    const auto states = table.read(0, segment.count);
    for (std::uint32_t index = 0; index < segment.count; ++index) {
      const bool returns = unrecovered_ && (states[index].low & format::taken_until_reboot) != 0;
      if (states[index].low != 0 && !returns) gone[index] = true;
    }
  }

  // The first entry that the group is not known to have acknowledged.
  Position first_unacknowledged(const GroupImage& group) const {
    for (const Span& segment : ring_.segments) {
      Position position = segment.first;
      try {
        for (const format::Pair word :
             StateTable(log_.file(), segment, group.index).read(0, segment.count)) {
          if (position >= ring_.head &&
              DeliveryState::decode(word).status != format::DeliveryStatus::acknowledged)
            break;
          ++position;
        }
      } catch (const Damage&) {
      }
      if (position < segment.end()) return std::min(position, group.cursor.next);
    }
    return group.cursor.next;
  }

  void audit_group(std::uint32_t index, std::set<std::string>& names) {
    auto image = read_group(log_, index);
    if (!image) return;
    GroupRescue group{*image, image->cursor.next, {}};
    const std::string title = "in group " + os::quote(image->name) + ", ";
    const auto verify = [&] {
      try {
        group = {read_group(log_, index).value_or(*image), 0, {}};
        const Ring fresh = whole_ ? log_.read_ring() : Ring();
        const Ring& ring = whole_ ? fresh : ring_;
        if (group.image.reach > ring.end() && whole_) {
          if (log_.read_ring().end() != ring.end()) throw Overtaken{};
          throw Damage{"the cursor lies past the stream's end"};
        }
        scan_pending(log_, ring, group.image, 0, Hints::verify,
                     [&](std::span<const PendingDelivery> found) {
                       std::ranges::copy(found, std::back_inserter(group.pending));
                     });
        group.next = group.image.cursor.next;
      } catch (const Damage& damage) {
        throw Damage{title + damage.fault};
      }
    };
    if (unrecovered_ || !attempt(verify)) {
      group.pending.clear();
      group.next = first_unacknowledged(group.image);
    }
    require(names.insert(group.image.name).second, "two groups have one name");
    audit_.groups.push_back(std::move(group));
  }

  LogFile& log_;
  const std::function<void(const Rescued&)>& rescue_;
  bool unrecovered_;
  bool has_checksums_;
  bool whole_ = false;  // Whether the ring could be read as peers read it.
  Sequence anchored_ = 1;
  Ring ring_;
  Audit audit_;
};

}  // namespace

Audit audit_log(const ObservedStore& observed, LogFile& log,
                const std::function<void(const Rescued&)>& rescue) {
  return Auditor(observed, log, rescue).run();
}

}  // namespace shmq::observe
