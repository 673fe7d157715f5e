// The local stream is the puller's only state. Its last ID says where to go on, and its count of
// entries added is kept equal to what the server's was at that entry. Both change in the add's own
// commit, so dying anywhere leaves nothing to repair.
//
// A server does not tell a reader that it was overrun. While it still has our last entry, it has
// trimmed nothing after it. Once it does not, the counts say how many are missing.
#include <algorithm>
#include <utility>
#include <vector>

#include <shmq/shmq.hpp>

#include "bridge/job.hpp"
#include "bridge/remote_stream.hpp"

namespace shmq::bridge {
namespace {

using Entries = std::span<redisReply* const>;

constexpr std::string_view block_ms = "1000";
/// The number of entries in a read follows their size, so that an answer is about this large.
constexpr std::size_t answer_bytes = 1 << 20;
constexpr std::size_t max_count = 1024;

class Puller {
 public:
  Puller(const Store& store, const Job& job, const std::stop_token& stop)
      : key_(job.key),
        stop_(stop),
        waiter_(stop),
        notices_(job),
        link_(job.server, waiter_),
        lock_(store, "pull " + job.stream, "another bridge is pulling into " + quote(job.stream)),
        stream_(store.stream(job.stream)),
        last_(stream_.last_id()),
        ordinal_(stream_.info().entries_added),
        is_new_(last_ == Id::min()) {}

  void run() {
    keep_going(
        link_, waiter_, notices_, [this] { survey({}); }, [this] { step(); });
  }

 private:
  void step() {
    const std::string last = to_string(last_);
    link_.ask({"XREAD", "COUNT", std::to_string(count_), "BLOCK", block_ms, "STREAMS", key_, last});
    link_.ask({"XREVRANGE", key_, last, "-", "COUNT", "1"});
    const Reply streams = link_.reply();
    const Reply anchor = link_.reply();
    const Entries news = items(*streams).empty() ? Entries{} : items(item(item(*streams, 0), 1));
    const bool is_anchored = !items(*anchor).empty() && id_of(item(*anchor, 0)) == last_;
    if (!is_anchored || (news.empty() && !is_count_checked_)) {
      survey(news);
      return;
    }
    check_copied(item(*anchor, 0));
    copy(news);
  }

  /// Looks at the stream's figures and its next entries in one instant. `news` were read before.
  void survey(Entries news) {
    const std::string last = to_string(last_);
    link_.tell({"MULTI"});
    link_.tell({"XINFO", "STREAM", key_});
    link_.tell({"XREVRANGE", key_, last, "-", "COUNT", "1"});
    link_.tell({"XREAD", "COUNT", std::to_string(count_), "STREAMS", key_, last});
    link_.ask({"EXEC"});
    const Reply results = link_.reply();
    for (const redisReply* result : items(*results)) link_.check(*result);
    const RemoteStream remote = RemoteStream::from(item(*results, 0));
    for (const redisReply* anchor : items(item(*results, 1))) check_anchor(*anchor, remote);
    check_rollback(remote);
    if (std::exchange(is_new_, false)) set_ordinal(remote.gone());

    // What was read before may have been trimmed since, and is not lost if it is all there was.
    const bool is_all = !news.empty() && id_of(*news.back()) == remote.last_id &&
                        ordinal_ + news.size() == remote.entries_added;
    if (!is_all) {
      if (remote.last_id > last_ && remote.starts_after(last_)) check_overrun(remote);
      const redisReply& streams = item(*results, 2);
      news = items(streams).empty() ? Entries{} : items(item(item(streams, 0), 1));
    }
    copy(news);
    if (remote.last_id == last_) check_count(remote);
  }

  void check_overrun(const RemoteStream& remote) {
    const std::string after = " after " + to_string(last_);
    if (remote.gone() > ordinal_) {
      notices_.gap(title() + " dropped " + count_entries(remote.gone() - ordinal_) + after +
                   " that had not been copied");
    } else if (remote.gone() < ordinal_ && remote.gone() > 0) {
      notices_.gap(title() + " has been replaced or rolled back, and may have dropped entries" +
                   after);
    } else if (remote.gone() < ordinal_) {
      notices_.say(Topic::rollback, title() + " has begun anew; going on" + after);
    }
    set_ordinal(remote.gone());
  }

  // A server that has lost entries may be sent them again, so this is no reason to stop.
  void check_rollback(const RemoteStream& remote) {
    const bool was_behind = std::exchange(is_behind_, remote.last_id < last_);
    if (!is_behind_ || was_behind) return;
    notices_.say(Topic::rollback, title() + " ends at " + to_string(remote.last_id) +
                                      "; waiting for entries after " + to_string(last_));
  }

  void check_count(const RemoteStream& remote) {
    if (remote.entries_added > ordinal_) {
      notices_.say(Topic::removal, title() + " lost " +
                                       count_entries(remote.entries_added - ordinal_) +
                                       " to XDEL or the like, uncopied");
    }
    set_ordinal(remote.entries_added);
    is_count_checked_ = true;
  }

  // The server's newest entry up to our last ID will never be read, so it must be here already.
  void check_anchor(const redisReply& anchor, const RemoteStream& remote) const {
    const bool is_held = check_copied(anchor);
    const Id id = id_of(anchor);
    const bool server_had_last = id == last_ || last_ <= remote.max_deleted_id;
    if (!is_held && !server_had_last && remote.last_id > last_) conflict(id);
  }

  /// False if the entry may have been here and gone.
  bool check_copied(const redisReply& entry) const {
    const Id id = id_of(entry);
    const Batch held = stream_.reverse_range({.last = id, .count = 1});
    if (!held.empty() && held.front().id() == id) {
      if (!has_fields_of(entry, held.front())) conflict(id);
      return true;
    }
    const StreamInfo info = stream_.info();
    const bool may_have_gone =
        info.entries_added > info.length && (held.empty() || id <= info.max_removed_id);
    if (!may_have_gone) conflict(id);
    return false;
  }

  void copy(Entries entries) {
    if (entries.empty()) return;
    is_count_checked_ = false;
    std::size_t bytes = 1;
    for (const redisReply* entry : entries) {
      fields_.clear();
      const redisReply& words = item(*entry, 1);
      for (std::size_t index = 0; index < items(words).size(); index += 2) {
        fields_.push_back({text(item(words, index)), text(item(words, index + 1))});
        bytes += fields_.back().name.size() + fields_.back().value.size() + 2 * sizeof(redisReply);
      }
      const bool is_raw = fields_.size() == 1 && fields_.front().name == payload_field;
      add(id_of(*entry), is_raw ? Message::raw(fields_.front().value) : Message(fields_));
    }
    const std::size_t fitting = answer_bytes * entries.size() / bytes;
    count_ = std::clamp<std::size_t>(fitting, 1, std::min(2 * count_, max_count));
  }

  void add(Id id, const Message& message) {
    while (!stream_.try_add(message, {.id = id})) {
      try {
        stream_.add(message, {.id = id, .block = std::chrono::seconds(1), .stop = stop_});
        break;
      } catch (const Error& error) {
        if (stop_.stop_requested()) throw Stopped();
        if (error.code() == Errc::id_too_small) conflict(id);
        if (error.code() != Errc::full) {
          throw std::runtime_error("cannot copy entry " + to_string(id) + ": " + error.what());
        }
        notices_.say(Topic::full, quote(stream_.name()) + " is full; waiting for room");
      }
    }
    last_ = id;
    ++ordinal_;
  }

  void set_ordinal(std::uint64_t ordinal) {
    ordinal_ = ordinal;
    const StreamInfo info = stream_.info();
    if (info.entries_added == ordinal || info.last_id != last_) return;
    try {
      stream_.set_last_id(last_, {.entries_added = ordinal});
    } catch (const Error& error) {
      // The next survey that has caught up tries again.
      if (error.code() != Errc::full && error.code() != Errc::id_too_small) throw;
    }
  }

  [[nodiscard]] std::string title() const { return quote(key_) + " on " + link_.node(); }

  [[noreturn]] void conflict(Id id) const {
    throw std::runtime_error("ID conflict: entry " + to_string(id) + " of " + title() +
                             " cannot keep its ID, since " + quote(stream_.name()) +
                             " has reached " + to_string(stream_.last_id()) +
                             " with another writer's entries; pull into a stream of its own");
  }

  const std::string& key_;
  std::stop_token stop_;
  Waiter waiter_;
  Notices notices_;
  Link link_;
  JobLock lock_;
  Stream stream_;
  Id last_;
  std::uint64_t ordinal_;  // How many entries the server had been given, up to that one.
  bool is_new_;
  bool is_behind_ = false;
  bool is_count_checked_ = false;
  std::size_t count_ = 1;
  std::vector<Field> fields_;
};

}  // namespace

void pull(const Store& store, const Job& job, const std::stop_token& stop) {
  Puller(store, job, stop).run();
}

}  // namespace shmq::bridge
