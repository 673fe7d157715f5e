#include "bridge/outbox.hpp"

#include <algorithm>
#include <random>
#include <utility>

namespace shmq::bridge {
namespace {

/// A parcel ends once it is this large. The server does nothing else while it executes one.
constexpr std::size_t parcel_bytes = 192 << 10;
constexpr std::size_t read_count = 256;

// The bridge works out for itself whether entries that have gone were sent: see move_to(). So it
// never asks the stream to count them as missed.
constexpr Start oldest_left = Start::oldest().ignoring_gone();
constexpr Start resume_after(Id id) { return Start::after(id).ignoring_gone(); }

std::string group_name(const Job& job) {
  if (job.group) return *job.group;
  std::string name = "bridge:" + to_string(job.server.address) + '/' +
                     std::to_string(job.server.database) + '/' + job.key;
  if (job.origin) name += '/' + *job.origin;
  if (name.size() > limits::group_name_bytes) {
    throw std::invalid_argument("the destination is too long to name a group after; give --name");
  }
  return name;
}

Group open_group(const Stream& stream, const std::string& name, Notices& notices) {
  if (auto group = stream.find_group(name)) return std::move(*group);
  Group group = stream.group(name, oldest_left);
  std::string text = "created the group " + quote(name) + " on " + quote(stream.name()) +
                     "; it holds unsent entries until XGROUP DESTROY removes it";
  if (const std::uint64_t gone = group.info().entries_read; gone != 0) {
    text += "; the copy will lack " + count_entries(gone) + " that had gone already";
  }
  notices.say(Topic::start, text);
  return group;
}

// The one consumer's name is the job's token.
Consumer open_consumer(const Group& group) {
  constexpr std::string_view prefix = "bridge-";
  const std::vector<std::string> names = group.consumer_names();
  if (names.size() == 1 && names.front().starts_with(prefix)) return group.consumer(names.front());
  if (!names.empty()) {
    throw std::runtime_error("the group " + quote(group.name()) +
                             " has consumers of its own; give the bridge another --name");
  }
  std::random_device random;
  return group.consumer(std::string(prefix) +
                        std::to_string(std::uniform_int_distribution<std::uint64_t>()(random)));
}

}  // namespace

Outbox::Outbox(const Store& store, const Job& job, Notices& notices)
    : notices_(notices),
      stream_(store.stream(job.stream)),
      group_name_(group_name(job)),
      lock_(store, "push " + std::to_string(job.stream.size()) + ' ' + job.stream + group_name_,
            "another bridge is pushing " + quote(job.stream) + " as " + quote(group_name_)),
      group_(open_group(stream_, group_name_, notices)),
      consumer_(open_consumer(group_)),
      reader_(stream_.reader(oldest_left)) {
  stream_.destroy_group(token());  // See keeps_its_start().
}

std::optional<Id> Outbox::newest_up_to(Id id) const {
  const Batch newest = stream_.reverse_range({.last = id, .count = 1});
  return newest.empty() ? std::nullopt : std::optional(newest.front().id());
}

void Outbox::resume(Id reached, Id newest) {
  move_to(reached, newest);
  for (;;) {  // See release().
    const Batch passed = consumer_.read_pending(Id::min(), read_count);
    if (consumer_.ack(passed) == 0) return;
  }
}

// A stream cannot count exactly what went after an ID that it no longer holds. So this needs other
// proof that nothing is missing after `reached`: an entry to go on from, or the group's count.
void Outbox::move_to(Id reached, Id newest) {
  const Id before = confirmed();
  const std::optional<Id> held = newest_up_to(std::min(reached, newest));
  if (reached < before) {
    const std::string loss = "the server has lost the entries after " + to_string(reached) +
                             ", up to " + to_string(before);
    if (!held || !start_after_held(*held)) {
      // Counting from the stream's beginning makes the next run find the same gap.
      group_.seek(resume_after(reached), 0);
      start_after(reached);
      if (lost_ahead_of_group() > 0) {
        notices_.gap(loss + ", and " + quote(stream_.name()) + " no longer has them all");
      }
      group_.seek(resume_after(reached));
    }
    notices_.say(Topic::rollback, loss + "; sending them again");
    return;
  }
  if (held > before && start_after_held(*held)) return;
  if (reached != before && reached == newest) {
    group_.seek(resume_after(reached));
    start_after(reached);
    return;
  }
  start_after(before);
  if (const std::uint64_t lost = lost_ahead_of_group(); lost > 0) {
    report_missed(lost);
    group_.seek(resume_after(before));  // The gap is accepted, so its count goes.
  }
}

void Outbox::start_after(Id id) {
  batch_ = {};
  packed_ = 0;
  skipped_ = 0;
  accounted_ = id;
  reader_.seek(resume_after(id));
}

// False if the entry has gone meanwhile. Moving the group could then hide a gap, so it goes back.
bool Outbox::start_after_held(Id id) {
  const GroupInfo before = group_.info();
  group_.seek(resume_after(id));
  start_after(id);
  if (newest_up_to(id) == id) return true;
  group_.seek(resume_after(before.last_delivered_id), before.entries_read);
  return false;
}

// An add between the two looks hides one lost entry, so this tries for a quiet moment.
std::uint64_t Outbox::lost_ahead_of_group() const {
  std::uint64_t lost = 0;
  for (int attempt = 0; attempt < 1000; ++attempt) {
    const std::uint64_t added = stream_.info().entries_added;
    const GroupInfo group = group_.info();
    lost = added - std::min(added, group.entries_read + group.lag);
    if (lost > 0 || stream_.info().entries_added == added) break;
  }
  return lost;
}

void Outbox::pack(Parcel& parcel, const Encoder& encode, const WaitOptions& wait) {
  parcel.clear();
  while (!parcel.is_full) {
    if (packed_ == batch_.size()) {
      batch_ = {};
      packed_ = 0;
      const Duration block = parcel.entries == 0 ? wait.block : Duration{};
      batch_ = reader_.read({.count = read_count, .block = block, .stop = wait.stop});
      parcel.missed += batch_.missed();
      if (batch_.empty()) return;
    }
    const Entry& entry = batch_[packed_];
    const std::size_t size = parcel.commands.size();
    encode(parcel.commands, entry);
    parcel.is_full = parcel.commands.size() >= parcel_bytes;
    // A large entry goes alone, so that a server that refuses it refuses nothing else.
    if (parcel.entries > 0 && parcel.commands.size() > 2 * parcel_bytes) {
      parcel.commands.resize(size);
      return;
    }
    if (parcel.entries++ == 0) parcel.first = entry.id();
    parcel.last = entry.id();
    ++packed_;
  }
}

void Outbox::account_for(const Parcel& parcel) {
  if (parcel.missed > 0) report_missed(parcel.missed);
  if (parcel.entries > 0) accounted_ = parcel.last;
}

// Whether nothing has gone from the front since the group was put there. A new group's count tells.
bool Outbox::keeps_its_start() const {
  const std::uint64_t gone = stream_.group(token(), oldest_left).info().entries_read;
  stream_.destroy_group(token());
  return gone <= group_.info().entries_read;
}

// Entries that were picked out of the middle are no part of the stream, nor then of its copy.
void Outbox::report_missed(std::uint64_t count) {
  const std::string which =
      quote(stream_.name()) + " lost " + count_entries(count) + " after " + to_string(accounted_);
  if (stream_.info().max_removed_id > accounted_ &&
      (accounted_ == Id::min() ? keeps_its_start() : newest_up_to(accounted_).has_value())) {
    notices_.say(Topic::removal, which + " to XDEL or the like, unsent");
  } else {
    notices_.gap(which + " that the server has not confirmed");
  }
}

// Reading moves the group without a lock. It goes too far only if entries of the parcel have been
// trimmed or removed since they were packed; dying just then makes the next run look for a gap.
// What it has passed stays pending until the group is in its place, and so keeps its room.
void Outbox::release(const Parcel& parcel) {
  skipped_ += parcel.missed;
  if (parcel.entries == 0) return;
  const std::uint64_t span = parcel.entries + std::exchange(skipped_, 0);
  const Batch passed = consumer_.read({.count = parcel.entries});
  if (passed.empty() || passed.back().id() != parcel.last) {
    const std::uint64_t before = group_.info().entries_read - passed.size() - passed.missed();
    group_.seek(resume_after(parcel.last), before + span);
  }
  consumer_.ack(passed);
}

}  // namespace shmq::bridge
