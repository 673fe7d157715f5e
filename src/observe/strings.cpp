#include "observe/strings.hpp"

#include <unordered_map>

#include "observe/key_view.hpp"
#include "observe/string_count.hpp"
#include "os/clock.hpp"

namespace shmq::observe {
namespace {

using format::KeyBucket;
using format::KeyCommit;
using format::KeyLink;
using format::KeyRecord;
using format::KeyTableHeader;
using format::KeyTables;

// One table. Its header is copied first, so the later copies hold all that `applied` covers.
struct TableCopy {
  explicit TableCopy(os::File opened) : file(std::move(opened)) {
    require(header->layout.is_possible(), "a table's header is damaged");
    // Busy writers soon come round to a table again, so all but the largest are read in one go.
    window.at(0, std::min<std::uint64_t>(window_size(), 1U << 30));
  }

  [[nodiscard]] std::uint64_t window_size() const { return end - std::min(end, first); }
  [[nodiscard]] bool holds(std::uint64_t offset, std::uint64_t size) const noexcept {
    return offset >= first && offset % 8 == 0 && offset <= end && size <= end - offset;
  }
  /// Good until the next read.
  KeyRecord record(std::uint64_t offset, bool verifies) {
    if (!holds(offset, KeyRecord::header_bytes)) return {};
    const KeyRecord front(window.at(offset - first, KeyRecord::header_bytes).data());
    if (!front.is_possible() || !holds(offset, front.bytes())) return {};
    const KeyRecord found(window.at(offset - first, front.bytes()).data(), front.word());
    return !verifies || found.is_intact() ? found : KeyRecord();
  }
  const KeyCommit& commit(std::uint64_t offset) {
    return offset == format::origin_offset ? header->origin : window.as<KeyCommit>(offset - first);
  }
  bool leads_to_whole_commit(KeyLink link, bool verifies) {
    const auto record_at = [&](std::uint64_t offset) { return record(offset, verifies); };
    return holds(link.offset(), sizeof(KeyCommit)) &&
           end_of_commit(link, header->incarnation(), commit(link.offset()).totals, record_at) != 0;
  }
  [[nodiscard]] bool is_reused() const {
    return file.status().links == 0 ||
           Copy<KeyTableHeader>(file, 0)->incarnation() != header->incarnation();
  }

  os::File file;
  Copy<KeyTableHeader> header{file, 0};
  std::uint64_t first = header->layout.records();
  std::uint64_t end = file.status().size;
  Window window{file, first, window_size()};
};

class Replay {
 public:
  Replay(const ObservedStore& observed, const os::File& file, Depth depth)
      : observed_(observed), file_(file), root_(file, 0), depth_(depth) {}

  StringsReport run(const std::function<void(const format::KeyContent&)>& visit) {
    const std::uint32_t hazards = peek(root_->hazard_limit);
    if (hazards < format::first_key_hazards || hazards > limits::pins_per_stream ||
        file_.status().size <
            offsetof(format::StringsRoot, hazards) + 16 * std::uint64_t{hazards}) {
      note(format::impossible_table_size);
    }
    try {
      if (tables_.current != 0) replay_tables();
      for (const auto& [name, place] : live_) {
        const KeyRecord record = place.table->record(place.offset, false);
        require(static_cast<bool>(record), "a record has changed");
        visit(record.content());
      }
    } catch (const Damage&) {
      check_still_read();
      throw;
    }
    if (!report_.fault.empty()) check_still_read();
    return report_;
  }

 private:
  struct Place {
    TableCopy* table;
    std::uint64_t offset;
  };

  void note(const char* fault) {
    if (depth_ == Depth::quick) throw Damage{fault};
    if (report_.fault.empty()) report_.fault = fault;
  }

  // A table that the root no longer reads may be reused or punched out, and then looks damaged.
  void check_still_read() const {
    const auto is_reused = [](const auto& table) { return table && table->is_reused(); };
    if (peek(RootFront(file_, 0)->tables) != tables_.encode() || is_reused(anchor_) ||
        is_reused(child_)) {
      throw Overtaken{};
    }
  }

  bool open(std::optional<TableCopy>& table, format::KeyTableId id) {
    auto file = observed_.folder().open(format::table_file_name(root_->identity.file, id));
    if (!file || file->status().size < page_bytes) return false;
    table.emplace(std::move(*file));
    if (table->header->identity.store != root_->identity.file) note("a table's header is damaged");
    if (!may_be_cut_ && table->end < peek(table->header->allocated))
      note("a table is shorter than its header says");
    return true;
  }

  void replay_tables() {
    const format::KeyTableId anchor = tables_.is_copying ? tables_.other : tables_.current;
    if (!open(anchor_, anchor)) note("a table is missing");
    if (tables_.is_copying && !may_be_cut_ && !open(child_, tables_.current))
      note("a table is missing");
    if (!KeyTables::decode(peek(RootFront(file_, 0)->tables)).reads(anchor) ||
        (anchor_ && anchor_->is_reused())) {
      throw Overtaken{};
    }
    if (anchor_) {
      replay_inherited(*anchor_);
      const KeyLink last = replay_chain(*anchor_);
      // Recovery follows a seal if the table behind it has reached the disk.
      if (may_be_cut_ && last.is_seal() &&
          !(open(child_, last.extra()) &&
            peek(child_->header->parent) == anchor_->header->incarnation())) {
        child_.reset();
        if (peek(anchor_->header->synced) == KeyLink::seal) note("a table is missing");
      }
    }
    if (child_) replay_chain(*child_);
    if (depth_ == Depth::verify && report_.fault.empty() && !may_be_cut_) check_derived();
  }

  // Returns the record's size, or zero if none that is whole lies there.
  std::uint64_t take(TableCopy& table, std::uint64_t offset, bool& ends_commit) {
    const KeyRecord record = table.record(offset, depth_ == Depth::verify);
    if (!record) return 0;
    std::string key = std::string(record.name()) + static_cast<char>(record.kind());
    if (record.is_removal()) {
      live_.erase(key);
    } else {
      live_.insert_or_assign(std::move(key), Place{&table, offset});
    }
    ends_commit = record.ends_commit();
    return record.bytes();
  }

  void take_commit(TableCopy& table, std::uint64_t commit) {
    bool is_over = false;
    for (std::uint64_t offset = commit + sizeof(KeyCommit), bytes = 1; bytes != 0 && !is_over;)
      offset += bytes = take(table, offset, is_over);
    totals_ = format::KeyTotals::decode(table.commit(commit).totals);
  }

  void replay_inherited(TableCopy& table) {
    totals_ = format::KeyTotals::decode(table.header->origin.totals);
    const std::uint64_t end = std::min(table.first + totals_.bytes, table.end);
    for (std::uint64_t offset = table.first; offset < end;) {
      bool unused = false;
      const std::uint64_t bytes = take(table, offset, unused);
      if (bytes == 0) note("a record is malformed or fails its checksum");
      report_.lost_bytes += bytes == 0 ? 8 : 0;
      offset += std::max<std::uint64_t>(bytes, 8);
    }
  }

  // Returns the last link. After a power loss, the chain may end anywhere past its last sync.
  KeyLink replay_chain(TableCopy& table) {
    const std::uint64_t sure = peek(may_be_cut_ ? table.header->synced : table.header->applied);
    std::uint64_t searched = table.first;
    bool has_met_sure = false;
    std::uint64_t at = format::origin_offset;
    for (std::uint64_t steps = table.end / sizeof(KeyCommit); steps != 0; --steps) {
      const KeyLink link{peek(table.commit(at).next)};
      has_met_sure = has_met_sure || at == sure || (sure == KeyLink::seal && link.is_seal());
      if (has_met_sure && !may_be_cut_) return link;
      if (table.leads_to_whole_commit(link, depth_ == Depth::verify)) {
        take_commit(table, at = link.offset());
        continue;
      }
      if (has_met_sure) return link;
      note("a record is malformed or fails its checksum");
      // Commits lie nearly in their order, so it goes on at the next whose own link is right.
      const std::uint64_t from = std::max(searched, at + 8);
      for (at = from; table.holds(at, sizeof(KeyCommit)) && at != sure &&
                      !table.leads_to_whole_commit({peek(table.commit(at).next)}, true);) {
        at += 8;
      }
      report_.lost_bytes += sizeof(KeyCommit);
      if (!table.holds(at, sizeof(KeyCommit))) break;
      searched = at + 8;
      take_commit(table, at);
    }
    return {};
  }

  // The index can be judged only if it covered every record, and nothing was written meanwhile.
  void check_derived() {
    if (totals_.records() != live_.size()) return note("its totals are wrong");
    if (child_) return;
    TableCopy& table = *anchor_;
    const format::KeyTableLayout& layout = table.header->layout;
    const std::uint64_t applied = peek(table.header->applied);
    if (peek(table.header->taken) % 8 != 0 || peek(table.header->taken) <= applied ||
        peek(table.header->taken) > table.end) {
      return note("its records end at an impossible place");
    }
    auto buckets = copy_array<std::uint64_t>(table.file, layout.index(), layout.buckets);
    if (KeyLink{copy_value<std::uint64_t>(table.file, applied)}.is_commit()) return;
    std::erase_if(buckets, [&](std::uint64_t word) {
      return KeyBucket::Lap::get(word) != KeyBucket::lap_of(peek(table.header->laps)) ||
             KeyBucket::IsRemoval::get(word) != 0;
    });
    const auto is_misplaced = [&](std::uint64_t word) {
      const std::uint64_t offset = 8 * KeyBucket::Offset::get(word);
      const KeyRecord record = table.record(offset, false);
      if (!record) return true;
      const auto place = live_.find(std::string(record.name()) + static_cast<char>(record.kind()));
      const std::uint64_t hash = format::hash_key(root_->seed, record.kind(), record.name());
      return place == live_.end() || place->second.offset != offset ||
             KeyBucket::Tag::get(word) != (hash & KeyBucket::Tag::max);
    };
    if (buckets.size() != live_.size() || std::ranges::any_of(buckets, is_misplaced))
      note("its index disagrees with its records");
  }

  const ObservedStore& observed_;
  const os::File& file_;
  RootFront root_;
  Depth depth_;
  KeyTables tables_ = KeyTables::decode(peek(root_->tables));
  bool may_be_cut_ = observed_.awaits_recovery(peek(root_->session)) && peek(root_->session) != 0;
  std::optional<TableCopy> anchor_;  // The table that has all its inherited records.
  std::optional<TableCopy> child_;
  std::unordered_map<std::string, Place> live_;  // By the name and then the kind.
  format::KeyTotals totals_;
  StringsReport report_;
};

std::uint64_t memory_of_strings(const os::Folder& folder) {
  std::uint64_t bytes = 0;
  for (const std::string& name : folder.names()) {
    if (role_of(name) != Role::strings && role_of(name) != Role::table) continue;
    if (const auto status = folder.status(name)) bytes += status->memory;
  }
  return bytes;
}

}  // namespace

StringsReport read_strings(const ObservedStore& observed, const os::File& file, Depth depth,
                           const std::function<void(const format::KeyContent&)>& visit) {
  if (!format::is_strings_v2(format::check_identity(file, FileKind::strings, 0)))
    return Replay(observed, file, depth).run(visit);
  // No file has the session 1 << 63, since sessions are odd.
  const format::Session session = !observed.is_on_disk() ? 0
                                  : observed.awaits_recovery()
                                      ? format::Session{1} << 63
                                      : peek(observed.front()->durability.session);
  const format::StringsV2Damage damage =
      format::read_strings_v2(file, session, format::IfDamaged::visit_the_rest, visit);
  if (damage.fault == nullptr) return {};
  if (file.status().links == 0) throw Overtaken{};
  if (depth == Depth::quick) throw Damage{damage.fault};
  return {damage.fault, damage.lost_bytes};
}

std::vector<KeyView> describe_strings(const ObservedStore& observed) {
  std::vector<KeyView> views;
  KeyView whole;
  whole.name = whole.file = format::strings_file_name;
  whole.type = KeyType::string;
  const bool is_sound = try_to_read(whole, [&] {
    views.clear();
    const auto file = observed.folder().open(format::strings_file_name);
    if (!file) return;
    const format::Identity identity = format::check_identity(*file, FileKind::strings, 0);
    check_store(observed, identity);
    if (format::is_strings_v2(identity)
            ? observed.awaits_recovery()
            : observed.awaits_recovery(peek(RootFront(*file, 0)->session))) {
      whole.condition = KeyView::Condition::awaits_recovery;
      return;
    }
    const std::uint64_t now_ms = os::wall_ms();
    read_strings(observed, *file, Depth::quick, [&](const format::KeyContent& record) {
      if (record.kind != format::KeyRecordKind::string ||
          (record.deadline != 0 && record.deadline < now_ms))
        return;
      KeyView& view = views.emplace_back(whole);
      view.length = record.value.size();
      view.memory_bytes = KeyRecord::bytes_for(KeyRecord::ValueSize::put(view.length) |
                                               KeyRecord::NameSize::put(record.name.size()));
      view.name = record.name;
      if (record.deadline != 0) view.deadline = time_at(record.deadline);
    });
  });
  if (is_sound) return views;
  whole.memory_bytes = memory_of_strings(observed.folder());
  return {whole};
}

}  // namespace shmq::observe
