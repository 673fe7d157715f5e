#include "bridge/destination.hpp"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

#include "bridge/remote_stream.hpp"

namespace shmq::bridge {
namespace {

using namespace std::chrono_literals;

std::size_t count_words(const Entry& entry) {
  return 2 * static_cast<std::size_t>(std::ranges::distance(entry));
}

void encode_fields(std::string& commands, const Entry& entry) {
  for (const Field& field : entry) {
    encode_word(commands, field.name);
    encode_word(commands, field.value);
  }
}

/// The stream itself shows what has arrived, and the server refuses an ID for the second time. So a
/// transaction that executes late, or twice, adds each entry once and in its place. The WATCH keeps
/// us from adding anything after another writer has taken IDs that we need.
class KeptIds final : public Destination {
 public:
  KeptIds(const Job& job, Link& link, const Outbox& outbox)
      : key_(job.key), link_(link), outbox_(outbox) {}

  Id locate() override {
    link_.tell({"WATCH", key_});
    is_watching_ = true;
    const Id top = describe().last_id;
    // A trim aborts a transaction too. Where those are frequent, most would be sent twice.
    if (std::exchange(was_aborted_, false) && top == top_) {
      unwatched_until_ = Clock::now() + 1s;
      is_watching_ = false;
      link_.tell({"UNWATCH"});
    }
    top_ = top;
    compare();
    was_refused_ = false;
    return top_;
  }

  void encode_add(std::string& commands, const Entry& entry) const override {
    // Only WATCH would otherwise keep a deleted stream from starting again in the middle.
    const bool must_exist = !is_watching_ && top_ != Id::min();
    encode_count(commands, (must_exist ? 4 : 3) + count_words(entry));
    encode_word(commands, "XADD");
    encode_word(commands, key_);
    if (must_exist) encode_word(commands, "NOMKSTREAM");
    encode_word(commands, to_string(entry.id()));
    encode_fields(commands, entry);
  }

  [[nodiscard]] bool admits(const Parcel& parcel) const override {
    return parcel.entries == 0 || parcel.first > top_;
  }

  void commit(const Parcel& /*parcel*/) override {
    link_.ask({"EXEC"});
    is_watching_ = Clock::now() >= unwatched_until_;
    if (is_watching_) link_.tell({"WATCH", key_});
    link_.ask({"EXISTS", key_});
  }

  bool confirm(const Parcel& parcel) override {
    const Reply results = link_.reply(Strings::skip);
    was_aborted_ = results->type == REDIS_REPLY_NIL;
    bool has_all = !was_aborted_;
    for (const redisReply* result : items(*results)) {
      if (result == nullptr) continue;
      has_all = false;
      if (text(*result).starts_with("ERR The ID specified")) {
        was_refused_ = true;
      } else {
        link_.check(*result);
      }
    }
    if (has_all && parcel.entries > 0) top_ = parcel.last;
    const bool exists = number(*link_.reply()) != 0;
    return has_all && (exists || top_ == Id::min());
  }

 private:
  // Each of our entries up to the server's last ID must be there, or have been: from the last one
  // that was confirmed, in case the server has lost it and another writer has gone on. One that is
  // absent was there only if the server has dropped entries, and has had a later one of ours.
  void compare() {
    const Id confirmed = outbox_.confirmed();
    const Id start = std::min(confirmed, top_);
    const std::optional<Id> held = outbox_.newest_up_to(start);
    if (confirmed != Id::min() && confirmed < top_ && held != confirmed) {
      const std::string id = to_string(confirmed);
      link_.ask({"XRANGE", key_, id, id});
      const Reply copy = link_.reply();
      if (items(*copy).empty() && !describe().may_have_dropped(confirmed)) conflict(confirmed);
    }
    std::optional<Id> unproven;
    for (std::optional<Id> next = held.value_or(start); next;) {
      const Batch page = outbox_.stream().range({.first = *next, .last = top_, .count = 256});
      if (page.empty()) break;
      const std::vector<Reply> copies = fetch(page);
      const RemoteStream remote = describe();  // Afterwards, since trimming goes on.
      if (remote.last_id < top_) throw Outage(quote(key_) + " was deleted");
      for (std::size_t index = 0; index < page.size(); ++index) {
        const Id id = page[index].id();
        const bool is_there = !items(*copies[index]).empty();
        const bool is_new = id > confirmed;
        if (is_there ? !has_fields_of(item(*copies[index], 0), page[index])
                     : !remote.may_have_dropped(id) || (is_new && was_refused_)) {
          conflict(id);
        }
        if (is_there || id == top_) {
          unproven.reset();
        } else if (is_new && !unproven) {
          unproven = id;
        }
      }
      next = page.back().id().next();
    }
    if (unproven) conflict(*unproven);
  }

  RemoteStream describe() {
    link_.ask({"XINFO", "STREAM", key_});
    return RemoteStream::from(*link_.reply());
  }

  std::vector<Reply> fetch(const Batch& page) {
    for (const Entry& entry : page) {
      const std::string id = to_string(entry.id());
      link_.ask({"XRANGE", key_, id, id});
    }
    std::vector<Reply> copies(page.size());
    std::ranges::generate(copies, [this] { return link_.reply(); });
    return copies;
  }

  [[noreturn]] void conflict(Id id) const {
    throw std::runtime_error("ID conflict: another writer has taken " + quote(key_) + " on " +
                             link_.node() + " to " + to_string(top_) + ", so entry " +
                             to_string(id) +
                             " cannot keep its ID; use another --key, or --origin to share this");
  }

  const std::string& key_;
  Link& link_;
  const Outbox& outbox_;
  Id top_;  // The server's last ID.
  bool is_watching_ = false;
  bool was_aborted_ = false;  // The last transaction, by the WATCH.
  bool was_refused_ = false;  // One of its IDs.
  Clock::time_point unwatched_until_;
};

/// Other origins write to the stream too, so a key of our own says how far we have come. It changes
/// in the same transaction as the stream, and is watched: of two transactions that go on from the
/// same place, only one executes. A server that loses entries loses the bookmark's change too.
class AssignedIds final : public Destination {
 public:
  AssignedIds(const Job& job, Link& link, const Outbox& outbox)
      : key_(job.key),
        origin_(*job.origin),
        bookmark_key_(in_slot_of(key_) + ":origin:" + origin_),
        link_(link),
        outbox_(outbox) {}

  Id locate() override {
    link_.tell({"XLEN", key_});  // An error unless it is a stream, or absent.
    watch();
    bookmark_ = text(item(*link_.reply(), 0));
    const std::string ours = outbox_.token() + ' ';
    if (bookmark_.starts_with(ours)) return parse_id(bookmark_.substr(ours.size()));
    // A new job takes over from an earlier one, as after a reboot.
    if (bookmark_.empty() || outbox_.confirmed() == Id::min()) return Id::min();
    throw std::runtime_error("conflict: another bridge has written to " + quote(key_) + " on " +
                             link_.node() + " as " + quote(origin_) +
                             "; give each its own --origin");
  }

  void encode_add(std::string& commands, const Entry& entry) const override {
    encode_count(commands, 7 + count_words(entry));
    for (const std::string_view word : Words{"XADD", key_, "*"}) encode_word(commands, word);
    encode_fields(commands, entry);
    const std::string id = to_string(entry.id());
    for (const std::string_view word : Words{"origin.name", origin_, "origin.id", id}) {
      encode_word(commands, word);
    }
  }

  [[nodiscard]] bool admits(const Parcel& /*parcel*/) const override { return true; }

  void commit(const Parcel& parcel) override {
    if (parcel.entries > 0) link_.tell({"SET", bookmark_key_, bookmark_after(parcel)});
    link_.ask({"EXEC"});
    watch();
  }

  bool confirm(const Parcel& parcel) override {
    const Reply results = link_.reply(Strings::skip);
    for (const redisReply* result : items(*results)) {
      if (result == nullptr || result->type != REDIS_REPLY_ERROR) continue;
      // The key has changed its type or run out of IDs, and the bookmark has moved all the same.
      link_.connect();
      link_.ask({"SET", bookmark_key_, bookmark_});
      static_cast<void>(link_.reply());
      link_.check(*result);
    }
    bookmark_ = bookmark_after(parcel);
    const bool is_as_left = text(item(*link_.reply(), 0)) == bookmark_;
    return results->type != REDIS_REPLY_NIL && is_as_left;
  }

 private:
  [[nodiscard]] std::string bookmark_after(const Parcel& parcel) const {
    return parcel.entries == 0 ? bookmark_ : outbox_.token() + ' ' + to_string(parcel.last);
  }

  // A cluster hashes what is between the first braces, if there is anything, and else the whole.
  static std::string in_slot_of(const std::string& key) {
    const std::size_t open = key.find('{');
    const std::size_t close = key.find('}', open);
    return close != std::string::npos && close > open + 1 ? key : '{' + key + '}';
  }

  // Naming both keys makes a cluster answer TRYAGAIN while they are on different nodes.
  void watch() {
    link_.tell({"WATCH", bookmark_key_});
    link_.ask({"MGET", bookmark_key_, key_});
  }

  const std::string& key_;
  const std::string& origin_;
  std::string bookmark_key_;
  Link& link_;
  const Outbox& outbox_;
  std::string bookmark_;  // The job's token and the last entry's own ID.
};

}  // namespace

std::unique_ptr<Destination> make_destination(const Job& job, Link& link, const Outbox& outbox) {
  if (job.origin) return std::make_unique<AssignedIds>(job, link, outbox);
  return std::make_unique<KeptIds>(job, link, outbox);
}

}  // namespace shmq::bridge
