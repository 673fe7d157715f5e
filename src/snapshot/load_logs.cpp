#include "snapshot/load_logs.hpp"

#include "catalog/create.hpp"
#include "catalog/open.hpp"
#include "dedup/tokens.hpp"
#include "group/administration.hpp"
#include "group/membership.hpp"
#include "keys/kinds.hpp"
#include "log/append.hpp"
#include "log/deletion.hpp"
#include "log/seal.hpp"
#include "log/settings.hpp"
#include "log/trim.hpp"
#include "os/failure.hpp"
#include "snapshot/coding.hpp"
#include "snapshot/tokens.hpp"

// Nobody else can see these logs, so every access here is relaxed.
namespace shmq::snapshot {
namespace {

// A capacity may have been lowered below what the key held, and entries need not pack as they did.
// It rises by little, since the size of segments follows from it.
bool raise_for(const Error& error, std::uint64_t& capacity) {
  if ((error.code() != Errc::full && error.code() != Errc::too_large) ||
      capacity == limits::max_capacity) {
    return false;
  }
  capacity = std::min(limits::max_capacity, capacity + capacity / 8);
  return true;
}

format::Why reason_for(Number unowned) {
  if (unowned == SavedPending::failed) return format::Why::failed;
  return unowned == SavedPending::abandoned ? format::Why::abandoned : format::Why::released;
}

}  // namespace

StreamLoader::StreamLoader(peers::Peer& workshop, const StreamKey& stream)
    : last_id_(stream.last_id),
      max_removed_id_(stream.max_removed_id),
      entries_added_(stream.entries_added) {
  catalog::create_log(workshop, format::FileKind::stream, stream.key.name,
                      {.capacity = stream.key.capacity, .policy = Policy::keep_all});
  log_ = catalog::open_log(workshop, keys::key_logs(), stream.key.name);
  if (!log_) os::fail(Errc::removed, "the store was removed during the load");
  dedup::set_token_window(*log_, {std::chrono::seconds(stream.token_seconds),
                                  static_cast<std::uint32_t>(stream.tokens_per_producer)});
  log_->header().tokens.added.store(stream.tokens_added, format::relaxed);
  log_->header().tokens.repeated.store(stream.tokens_repeated, format::relaxed);
}

void StreamLoader::add(const SavedToken& token) { load_token(*log_, token); }

void StreamLoader::add(const SavedGroup& saved) {
  groups_.push_back({group::create_group(*log_, saved.name, {Start::oldest()}).group});
}

// Workers take over from a holder that is dead, as they do after a reboot.
void StreamLoader::add(const SavedConsumer& consumer) {
  NewGroup& group = groups_[consumer.group];
  const format::Owner owner = group::join(group.view, consumer.name, false).owner;
  format::ConsumerEntry& entry = group.view.entry_of(owner);
  entry.word.store({group.view.entry_word(format::ConsumerState::live, owner),
                    consumer.is_held != 0 ? format::dead_peer : 0});
  entry.seen_ms.store(consumer.seen_ms, format::relaxed);
  entry.claimed_ms.store(consumer.active_ms, format::relaxed);
  group.consumers.push_back(owner);
}

void StreamLoader::add(const SavedEntry& entry) {
  remove_if_gone();
  if (entry.kind == SavedEntry::fields) {
    fields_.clear();
    for (Bytes rest = entry.body; !rest.empty();) {
      const Bytes name = take_bytes(rest);
      fields_.push_back({name, take_bytes(rest)});
    }
    append(fields_, entry.id);
  } else {
    append(Message::raw(entry.body), entry.id);
  }
  ++end_;
  newest_is_gone_ = entry.kind == SavedEntry::gone;
  footprint_.pass(*log_, entry.body.size() + sizeof(format::Pair) * groups_.size());
}

// The group's place will begin another epoch, so this is as if it had been moved since.
void StreamLoader::add(const SavedPending& pending) {
  const NewGroup& group = groups_[pending.group];
  const format::DeliveryState delivery{
      .status = format::DeliveryStatus::pending,
      .owner = pending.owner >= SavedPending::first_consumer
                   ? group.consumers[pending.owner - SavedPending::first_consumer]
                   : group.view.unowned(reason_for(pending.owner)),
      .epoch = group.view.cursor().epoch,
      .delivered_ms = pending.time_ms,
      .deliveries = static_cast<std::uint32_t>(pending.deliveries)};
  log::Pin pin(*log_);
  const log::Tail tail = log::find_tail(pin);
  log::preallocate_table(tail.segment, group.view.index(), tail.end.count)
      .at(tail.end.count - 1)
      .store(delivery.encode());
  group.view.block().reach.store(end_, format::relaxed);
}

void StreamLoader::add(const GroupPlace& place) {
  NewGroup& group = groups_[place.group];
  const format::Cursor cursor = group.view.cursor();
  const std::uint64_t offset = place.entries_read - place.passed;
  group::start_epoch(
      group.view.block(), cursor,
      {.epoch = group::next_epoch(cursor.epoch),
       .position = place.passed,
       .after = place.after,
       .delivered = place.last_delivered_id,
       .read_offset = offset == entries_added_ - end_ ? format::no_read_offset : offset});
  static_cast<void>(group.view.cursor());  // Fences it.
  group.is_placed = true;
}

void StreamLoader::finish() {
  remove_if_gone();
  for (const NewGroup& group : groups_) {
    if (!group.is_placed) group::destroy_group(*log_, group.view.name());
  }
  log::set_capacity(*log_, limits::max_capacity);  // Another last ID takes a segment.
  log::set_last_id(*log_, last_id_, {entries_added_, max_removed_id_});
}

void StreamLoader::append(const Message& message, Id id) {
  for (;;) {
    try {
      const log::Outcome outcome = log::append(*log_, std::span(&message, 1), {.id = id}, 0);
      if (!outcome.ok()) log::fail_add(*log_, outcome);
      return;
    } catch (const Error& error) {
      std::uint64_t capacity = log::capacity(*log_);
      if (!raise_for(error, capacity)) throw;
      log::set_capacity(*log_, capacity);
    }
  }
}

// Once it is pending, or its segment could be retired. Those at the front count as trimmed.
void StreamLoader::remove_if_gone() {
  if (!std::exchange(newest_is_gone_, false)) return;
  if (log_->header().head.load(format::relaxed) == end_ - 1) {
    log::raise_head(*log_, end_);
    return;
  }
  log::Pin pin(*log_);
  const log::Tail tail = log::find_tail(pin);
  log::delete_entry(tail.segment, tail.end.count - 1);
}

ListLoader::ListLoader(Store workshop, const ListKey& list)
    : workshop_(std::move(workshop)), name_(list.key.name), capacity_(list.key.capacity) {
  reopen();
}

void ListLoader::add(const SavedElement& element) {
  for (;; reopen()) {
    try {
      list_->push(Side::right, element.bytes);
      break;
    } catch (const Error& error) {
      if (!raise_for(error, capacity_)) throw;
    }
  }
  if (footprint_.is_large_after(element.bytes.size())) reopen();
}

// Closing it unmaps it.
void ListLoader::reopen() {
  list_.reset();
  list_.emplace(workshop_.list(name_, {.capacity = capacity_}));
}

}  // namespace shmq::snapshot
