#include "keys/transaction.hpp"

namespace shmq::keys {
namespace {

using format::KeyCommit;

// The bits of a record's word that tell of its name.
constexpr std::uint64_t name_bits =
    Record::Kind::put(UINT64_MAX) | Record::NameSize::put(UINT64_MAX);

// Freeing is quick however large the value, so it must not earn a whole compaction.
constexpr std::uint64_t most_steps_for_freeing = 32;

}  // namespace

struct Transaction::Effect {
  std::uint64_t bytes = sizeof(KeyCommit);
  std::uint64_t names = 0;
  KeyTotals gain;
  bool only_removes = true;
};

Transaction::Transaction(Root* root, Purpose purpose) : root_(root), purpose_(purpose), pin_(root) {
  begin();
}

Transaction::~Transaction() {
  if (patience_ != 0) root_->shared().patience.replace(patience_, 0, relaxed);
  if (steps_ == 0 || purpose_ == Purpose::reaping) [[likely]]
    return;
  pin_.reset();
  take_steps(*root_, steps_);
}

inline void Transaction::begin() {
  if (root_ == nullptr) return;
  fences_ = root_->shared().fences.load(seq_cst);  // SYNC(admission)
  base_ = pin_->catch_up().offset;
}

// Busy writers of small records could leave table after table before a slow commit is ready.
void Transaction::ask_for_patience(std::uint64_t bytes) noexcept {
  constexpr std::uint64_t most = std::uint64_t{1} << 30;
  patience_ = std::max(patience_, std::min(bytes, most));
  root_->shared().patience.raise(patience_);
}

Record Transaction::read(RecordKind kind, std::string_view name) {
  Change& change = changes_.emplace_back(kind, name);
  if (pin_->table() == nullptr) return {};
  const Key key = pin_->table()->key(kind, name);
  const Pin::Found found = pin_->look_up(key);
  change.hash = key.hash;
  change.old_bytes = found.record ? found.record.bytes() : 0;
  change.needs_bucket = found.needs_bucket;
  return found.record;
}

void Transaction::put(std::string_view value, DeadlineMs deadline, std::size_t nth) noexcept {
  Change& change = changes_[nth];
  change.word = (change.word & name_bits) | Record::ValueSize::put(value.size()) |
                Record::HasDeadline::put(deadline != 0 ? 1 : 0);
  change.value = value.data();
  change.deadline = deadline;
  change.is_written = true;
}

void Transaction::overwrite(std::size_t nth) noexcept { changes_[nth].overwrites = true; }

void Transaction::remove(std::size_t nth) noexcept {
  Change& change = changes_[nth];
  change.word = (change.word & name_bits) | Record::IsRemoval::put(1);
  change.is_written = change.old_bytes != 0;
}

inline Transaction::Effect Transaction::measure() const noexcept {
  Effect effect;
  for (const Change& change : changes_) {
    if (!change.is_written) continue;
    const std::uint64_t bytes = Record::bytes_for(change.word);
    const std::uint64_t stays = 1 - Record::IsRemoval::get(change.word);
    const std::uint64_t gain = stays - (change.old_bytes != 0 ? 1 : 0);  // It may wrap round.
    const bool is_string = Record(nullptr, change.word).kind() == RecordKind::string;
    effect.bytes += bytes;
    effect.names += change.needs_bucket ? 1 : 0;
    effect.gain.strings += is_string ? gain : 0;
    effect.gain.timers += is_string ? 0 : gain;
    effect.gain.bytes += stays * bytes - change.old_bytes;
    effect.gain.removal_bytes +=
        gain * (sizeof(KeyCommit) + Record::bytes_for(change.word & name_bits));
    effect.only_removes = effect.only_removes && stays == 0;
  }
  return effect;
}

// Returns the offset, or zero if the table cannot take the commit.
// SYNC(taken): follows the allocation, and the writes of whoever gave these bytes back.
inline std::uint64_t Transaction::reserve(const Effect& effect) const {
  const Table& table = *pin_->table();
  format::KeyTableHeader& header = table.header();
  std::uint64_t aside = 0;
  if (!effect.only_removes) {
    aside = set_aside(table.totals(base_) + effect.gain);
  } else if (purpose_ == Purpose::reaping) {
    aside = set_aside(table.totals(base_));
  }
  for (std::uint64_t offset = header.taken.load(acquire);;) {
    if (offset < table.inherited_end() || offset > table.allocated() || offset % 8 != 0)
        [[unlikely]]
      table.fail_corrupt("its records end at an impossible place");
    const std::uint64_t need = offset + effect.bytes + aside;
    if (need > table.allocated()) [[unlikely]] {
      if (need > table.layout().capacity ||
          (!effect.only_removes && is_short_of_space(*root_, table, table.totals(base_)))) {
        return 0;
      }
      table.allocate(need +
                     (effect.only_removes ? 0 : std::min<std::uint64_t>(need / 8, 1U << 19)));
    }
    if (header.taken.compare_exchange(offset, offset + effect.bytes, acq_rel)) return offset;
  }
}

// Returns the digest of the records. They are private until SYNC(record).
inline std::uint64_t Transaction::write(std::uint64_t offset, std::uint64_t end) const noexcept {
  const Table& table = *pin_->table();
  std::uint64_t content = table.header().incarnation();
  reinterpret_cast<KeyCommit*>(table.at(offset))->next.store(0, relaxed);
  offset += sizeof(KeyCommit);
  for (const Change& change : changes_) {
    if (!change.is_written) continue;
    std::byte* const start = table.at(offset);
    offset += Record::bytes_for(change.word);
    const std::uint64_t word = change.word | Record::CommitGoesOn::put(offset != end ? 1 : 0);
    std::memcpy(start + Record::word_offset, &word, sizeof word);
    if (Record::HasDeadline::get(word) != 0)
      std::memcpy(start + Record::header_bytes, &change.deadline, sizeof change.deadline);
    char* const name = reinterpret_cast<char*>(start + Record::name_offset(word));
    std::copy_n(change.value, Record::ValueSize::get(word),
                std::ranges::copy(change.name, name).out);
    const std::uint32_t checksum = Record(start, word).right_checksum();
    std::memcpy(start, &checksum, sizeof checksum);
    content = format::digest_key_record(content, checksum);
  }
  return content;
}

// Follows the chain to its end. Empty if it is sealed, or if a commit on the way has changed a name
// that was read, unless overwrite() allows that.
inline std::optional<ChainEnd> Transaction::follow(std::uint64_t from, Effect& effect) {
  const Table& table = *pin_->table();
  bool conflicts = false;
  const auto meet = [&](const Record& record) {
    const std::uint64_t hash = table.key(record.kind(), record.name()).hash;
    for (auto next = std::ranges::lower_bound(changes_, hash, {}, &Change::hash);
         next != changes_.end() && next->hash == hash; ++next) {
      Change& change = *next;
      conflicts = conflicts || !change.overwrites || record.is_removal() ||
                  record.kind() != RecordKind::string || record.name() != change.name;
      effect.gain.bytes -= record.bytes() - std::exchange(change.old_bytes, record.bytes());
    }
  };
  const ChainEnd end = table.walk(from, [&](std::uint64_t /*before*/, std::uint64_t commit) {
    if (!conflicts) table.for_each_record(commit, meet);
  });
  if (end.link.is_seal()) ask_for_patience(4 * std::max(patience_, bytes_per_step));
  return conflicts || end.link.is_seal() ? std::nullopt : std::optional(end);
}

bool Transaction::are_reads_current() {
  std::ranges::sort(changes_, {}, &Change::hash);
  Effect unused;
  return follow(base_, unused).has_value();
}

inline bool Transaction::link(std::uint64_t offset, Effect effect, Guard* guard) {
  const Table& table = *pin_->table();
  const std::uint64_t content = write(offset, offset + effect.bytes);
  if (guard != nullptr && !guard->holds(false)) return false;
  if (changes_.size() > 1) std::ranges::sort(changes_, {}, &Change::hash);
  for (std::uint64_t last = base_;;) {
    const std::optional<ChainEnd> end = follow(last, effect);
    if (!end) [[unlikely]]
      return false;
    last = end->offset;
    // SYNC(admission): read after the link, which a later fence changes.
    const std::uint64_t fences = root_->shared().fences.load(seq_cst);
    if (std::exchange(fences_, fences) != fences && guard != nullptr) [[unlikely]] {
      if (!guard->holds(true)) return false;
      continue;
    }
    const KeyTotals before = table.totals(last);
    const KeyTotals after = before + effect.gain;
    table.commit(offset).totals = after.encode();
    const KeyLink link = format::link_to_commit(offset, content, after.encode());
    // The commit. SYNC(record): publishes its bytes.
    if (!table.extend(*end, link)) continue;

    const std::uint64_t freed =
        before.bytes / bytes_per_step - std::min(before.bytes, after.bytes) / bytes_per_step;
    steps_ = (offset + effect.bytes) / bytes_per_step - offset / bytes_per_step +
             std::min(freed, most_steps_for_freeing);
    // Enough to give back a small table on a full file system, which only now can go.
    if (after.records() == 0) steps_ += 4;
    root_->peer().after_commit([&] { table.catch_up(); });
    return true;
  }
}

inline bool Transaction::try_commit(const Effect& effect, Guard* guard) {
  if (effect.bytes > 4 * bytes_per_step) [[unlikely]]
    ask_for_patience(4 * effect.bytes);
  if (const Table* const table = pin_->table()) [[likely]] {
    format::KeyTableHeader& header = table->header();
    std::uint64_t names = effect.names;  // They only share out room, so both adds are relaxed.
    std::uint64_t offset = 0;
    const os::Finally give_back{[&] {
      if (names != 0) header.names.fetch_add(-names, relaxed);
      // This works unless another writer has reserved bytes since. SYNC(taken)
      if (offset != 0) header.taken.replace(offset + effect.bytes, offset, release);
    }};
    if (names == 0 || header.names.fetch_add(names, relaxed) + names <= most_names(*table))
      offset = reserve(effect);
    if (offset != 0) [[likely]] {
      if (!link(offset, effect, guard)) return false;
      names = offset = 0;
      return true;
    }
  }
  pin_.reset();
  make_room(*root_, {4 * effect.bytes, effect.names});
  return false;
}

bool Transaction::commit(Guard* guard) {
  const Effect effect = measure();
  try {
    if (effect.bytes == sizeof(KeyCommit) || try_commit(effect, guard)) [[likely]]
      return true;
  } catch (const Error& error) {
    // A pin that has gone was in make_room(), which would only make the spare again.
    if (error.code() != Errc::no_space || !pin_) throw;
    pin_.reset();
    if (!release_memory(*root_)) throw;
  }
  changes_.clear();
  pin_.emplace(root_);
  begin();
  return false;
}

void put_record(Root& root, const format::KeyContent& record) {
  Transaction transaction(&root);
  do {
    transaction.read(record.kind, record.name);
    transaction.put(record.value, record.deadline);
  } while (!transaction.commit());
}

void fence(Root& root) {
  root.shared().fences.fetch_add(1, seq_cst);  // SYNC(admission), as is the CAS.
  Pin pin(&root);
  const ChainEnd end = pin.catch_up();
  if (pin.table() == nullptr) return;
  // If this fails, the link has changed since, which does as well.
  pin.table()->extend(end, KeyLink::to(0, end.link.extra() + 1));
  pin.catch_up();
}

}  // namespace shmq::keys
