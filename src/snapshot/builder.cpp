#include "snapshot/builder.hpp"

#include <sys/stat.h>

#include "catalog/create.hpp"
#include "catalog/open.hpp"
#include "catalog/settings.hpp"
#include "dedup/token_table.hpp"
#include "dedup/tokens.hpp"
#include "frames/frame.hpp"
#include "group/administration.hpp"
#include "group/membership.hpp"
#include "keys/kinds.hpp"
#include "log/deletion.hpp"
#include "log/settings.hpp"
#include "log/sync.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"
#include "snapshot/coding.hpp"
#include "writing/append.hpp"

// No other process can see these logs, so every access here is relaxed.
namespace shmq::snapshot {
namespace {

// A capacity may have been lowered below what the key held, and entries need not pack as they did.
// So this raises it until `add` succeeds, in small steps, since it decides the size of segments.
template <class Add, class ApplyCapacity>
void add_with_room(std::uint64_t& capacity, Add add, ApplyCapacity apply_capacity) {
  for (;; apply_capacity()) {
    try {
      return add();
    } catch (const Error& error) {
      const bool lacks_room = error.code() == Errc::full || error.code() == Errc::too_large;
      if (!lacks_room || capacity == limits::max_capacity) throw;
      capacity = std::min(limits::max_capacity, capacity + capacity / 8);
    }
  }
}

Store open_staging_store(const StagingDirectory& staging, os::Access access) {
  access.mode |= S_IRUSR | S_IWUSR;
  StoreOptions options = options_for(access);
  options.sync = SyncPolicy::never();
  return Store::open(staging.path().native(), options);
}

void store_setting(format::StreamHeader& header, format::Setting setting, Number value,
                   Number chosen) {
  auto& word = setting == format::Setting::policy ? header.policy : header.capacity;
  word.store(value | (chosen != Chosen::by_default ? format::setting_chosen : 0), relaxed);
  if (chosen == Chosen::by_setter)
    header.configured.fetch_or(static_cast<std::uint32_t>(setting), relaxed);
}

// Writes the field as if before the first entry, so that any token intent may overwrite it.
void seed(format::SharedPair& field, std::uint64_t value) { field.store({value, 0}); }

void seed_key(const dedup::TokenTable& table, format::TokenRow& row, format::Digest key,
              format::RowKind kind, std::uint64_t end_ms) {
  seed(row.key_low, key.low);
  seed(row.key_high, key.high);
  seed(row.expiry, format::ExpiryMs::put(end_ms) |
                       format::ExpiryGeneration::put(table.generation()) |
                       format::RowKindBits::put(static_cast<std::uint8_t>(kind)));
}

}  // namespace

StoreOptions options_for(const os::Access& access) {
  StoreOptions options{.mode = access.mode};
  if (access.group) options.group = std::to_string(*access.group);
  return options;
}

Builder::Builder(const StagingDirectory& staging, const os::Access& access)
    : store_(open_staging_store(staging, access)), state_(store_.path(), access) {}

void Builder::begin_key(const LogKey& key, Number policy, Number policy_chosen) {
  end_key();
  staged_.push_back({std::string(key.name), key.deadline, key.capacity, key.capacity_chosen, policy,
                     policy_chosen});
  capacity_ = key.capacity;
  footprint_ = {};
}

void Builder::add(const StreamKey& stream) {
  begin_key(stream.key, stream.policy, stream.policy_chosen);
  stream_ = stream;
  end_ = 0;
  catalog::create_log(state_.peer, FileKind::stream, stream.key.name,
                      {.capacity = capacity_, .policy = Policy::keep_all});
  log_ = catalog::open_log(state_.peer, keys::key_logs(), stream.key.name);
  if (!log_) os::fail(Errc::removed, "the store was removed while a key was being built");
  dedup::set_token_window(*log_, {std::chrono::seconds(stream.token_seconds),
                                  static_cast<std::uint32_t>(stream.tokens_per_producer)});
  log_->header().tokens.added.store(stream.tokens_added, relaxed);
  log_->header().tokens.repeated.store(stream.tokens_repeated, relaxed);
}

void Builder::add(const SavedToken& token) {
  const std::uint64_t now_ms = os::wall_ms();
  const dedup::TokenTable table(*log_, now_ms);
  const format::Digest key{token.token_low, token.token_high};
  if (token.end_ms <= now_ms || table.find(key, format::RowKind::token)) return;

  // The producer's row has the newest count of its tokens, and outlasts them all.
  const format::Digest name{token.producer_low, token.producer_high};
  const auto known = table.find(name, format::RowKind::producer);
  const dedup::TokenTable::Row source = known ? *known : table.find_free(name);
  format::TokenRow& producer = table.at(source);
  const std::uint64_t end_ms = known ? format::ExpiryMs::get(dedup::value_of(producer.expiry)) : 0;
  seed_key(table, producer, name, format::RowKind::producer, std::max(end_ms, token.end_ms));
  if (!known || format::TallyCount::get(token.count - dedup::value_of(producer.tally)) <=
                    format::TallyCount::max / 2) {
    seed(producer.tally, token.count);
  }

  format::TokenRow& row = table.at(table.find_free(key, source));
  seed_key(table, row, key, format::RowKind::token, token.end_ms);
  seed(row.tally, format::TallyProducer::put(source) | format::TallyCount::put(token.count));
  seed(row.first, token.id.ms);
  seed(row.second, token.id.seq);
}

void Builder::add(const SavedGroup& saved) {
  groups_.push_back({group::create_group(*log_, saved.name, {Start::oldest()}).group});
}

// A consumer's holder is recorded as dead, so workers take over as they do after a reboot.
void Builder::add(const SavedConsumer& consumer) {
  NewGroup& group = groups_[consumer.group];
  const format::Owner owner = group::join(group.view, consumer.name, false).owner;
  format::ConsumerSlot& entry = group.view.entry_of(owner);
  entry.word.store({group.view.entry_word(format::ConsumerState::live, owner),
                    consumer.is_held != 0 ? format::dead_peer : 0});
  entry.seen_ms.store(consumer.seen_ms, relaxed);
  entry.claimed_ms.store(consumer.active_ms, relaxed);
  group.consumers.push_back(owner);
}

void Builder::add(const SavedEntry& entry) {
  remove_if_gone();
  if (entry.form() == SavedEntry::fields) {
    fields_.clear();
    for (Bytes rest = entry.body; !rest.empty();) {
      const Bytes name = take_bytes(rest);
      fields_.push_back({name, take_bytes(rest)});
    }
    append(fields_, entry);
  } else {
    append(Message::raw(entry.body), entry);
  }
  ++end_;
  newest_is_gone_ = entry.kind == SavedEntry::gone;
  footprint_.pass(*log_, entry.body.size() + sizeof(format::Pair) * groups_.size());
}

// The GroupPlace begins another epoch, so the entry looks delivered before the group was moved.
void Builder::add(const SavedPending& pending) {
  const NewGroup& group = groups_[pending.group];
  const format::DeliveryState delivery{
      .status = format::DeliveryStatus::pending,
      .owner =
          pending.owner >= SavedPending::first_consumer && pending.owner != SavedPending::deferred
              ? group.consumers[pending.owner - SavedPending::first_consumer]
              : group.view.unowned(unowned_reason(pending.owner)),
      .epoch = group.view.cursor().epoch,
      .delivered_ms = pending.time_ms,
      .deliveries = static_cast<std::uint32_t>(pending.deliveries)};
  log::Pin pin(*log_);
  const log::Tail tail = log::find_tail(pin);
  log::preallocate_table(tail.segment, group.view.index(), tail.end.count)
      .at(tail.end.count - 1)
      .store(delivery.encode());
  group.view.block().reach.store(end_, relaxed);
}

void Builder::add(const GroupPlace& place) {
  NewGroup& group = groups_[place.group];
  const format::Cursor cursor = group.view.cursor();
  const std::uint64_t offset = place.entries_read - place.passed;
  group::start_epoch(
      group.view.block(), cursor,
      {.epoch = group::next_epoch(cursor.epoch),
       .position = place.passed,
       .after = place.after,
       .delivered = place.last_delivered_id,
       .read_offset = offset == stream_.entries_added - end_ ? format::no_read_offset : offset});
  static_cast<void>(group.view.cursor());  // Tells recyclers of the new cursor.
  group.is_placed = true;
}

void Builder::end_key() {
  list_.reset();
  if (!log_) return;
  remove_if_gone();
  for (const NewGroup& group : groups_) {
    if (!group.is_placed) group::destroy_group(*log_, group.view.name());
  }
  catalog::set_capacity(*log_, limits::max_capacity);  // Changing the last ID takes a segment.
  catalog::set_last_id(*log_, stream_.last_id, {stream_.entries_added, stream_.max_removed_id});
  groups_.clear();
  log_.reset();
}

void Builder::append(const Message& message, const SavedEntry& entry) {
  const AddOptions options{.id = entry.id};
  const std::uint32_t align = format::alignment_of(entry.alignment_class());
  const auto add = [&] {
    const writing::Outcome outcome =
        align == payload_alignment
            ? writing::append(*log_, *log_, std::span(&message, 1), options, 0)
            : frames::append_aligned(*log_, message, align, options);
    if (!outcome.ok()) writing::fail_add(*log_, outcome);
  };
  add_with_room(capacity_, add, [&] { catalog::set_capacity(*log_, capacity_); });
}

// Removes the newest entry if it was saved as gone. That must wait until it has been made pending,
// or its segment could be retired. Such entries at the front of the stream count as trimmed.
void Builder::remove_if_gone() {
  if (!std::exchange(newest_is_gone_, false)) return;
  if (log_->header().head.load(relaxed) == end_ - 1) {
    log::raise_head(*log_, end_);
    return;
  }
  log::Pin pin(*log_);
  const log::Tail tail = log::find_tail(pin);
  log::delete_entry(tail.segment, tail.end.count - 1);
}

void Builder::add(const ListKey& list) {
  begin_key(list.key, 0, Chosen::by_default);
  reopen_list();
}

void Builder::add(const SavedElement& element, Side side) {
  add_with_room(
      capacity_, [&] { list_->push(side, element.bytes); }, [&] { reopen_list(); });
  if (footprint_.is_large_after(element.bytes.size())) reopen_list();
}

// Applies `capacity_`, and unmaps the pages that have been written.
void Builder::reopen_list() {
  list_.reset();
  list_.emplace(store_.list(staged_.back().name, {.capacity = capacity_}));
}

std::vector<Builder::StagedLog> Builder::finish(
    const std::function<void(format::StreamHeader&)>& amend) {
  end_key();
  for (const StagedLog& staged : staged_) {
    const auto log = catalog::open_log(state_.peer, keys::key_logs(), staged.name);
    if (!log) continue;  // The caller finds that the file is missing.
    format::StreamHeader& header = log->header();
    header.configured.store(0, relaxed);
    store_setting(header, format::Setting::capacity, staged.capacity, staged.capacity_chosen);
    if (log->kind() == FileKind::stream)
      store_setting(header, format::Setting::policy, staged.policy, staged.policy_chosen);
    header.deadline.store(staged.deadline, relaxed);
    header.companions.store(staged.companions.word, relaxed);
    header.next_due.store(staged.companions.first_due_hint(), relaxed);
    if (amend) amend(header);
    log::sync_all(*log);
  }
  return std::exchange(staged_, {});
}

}  // namespace shmq::snapshot
