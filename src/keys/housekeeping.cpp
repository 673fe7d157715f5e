#include "keys/housekeeping.hpp"

#include "keys/timers.hpp"
#include "keys/transaction.hpp"
#include "pubsub/backlog.hpp"

namespace shmq::keys {
namespace {

using Layout = format::KeyTableLayout;

// One pass over the parts of the tree of deadlines that are due. It handles the timers that it
// meets, and collects the strings.
class Sweep {
 public:
  Sweep(Keyspace& keyspace, const Table& table, std::uint64_t now_ms) noexcept
      : keyspace_(keyspace), table_(table), now_ms_(now_ms) {}

  /// Returns the node's bound. The collected strings still count, until the next pass.
  DeadlineMs visit(std::uint64_t node) {
    const DeadlineMs bound = table_.bound(node).get();
    if (!is_past(bound, now_ms_) || work_ >= work_per_batch) return bound;
    return table_.bound(node).review([&] {
      const std::uint64_t first_leaf = table_.layout().first_leaf();
      if (node >= first_leaf) return visit_leaf(node - first_leaf);
      DeadlineMs nearest = 0;
      // Each peer starts at another child, so that rivals seldom collect the same strings.
      const std::uint64_t start = format::PeerNumber::get(keyspace_.peer.id());
      for (std::uint64_t step = 0; step < Layout::children; ++step) {
        const std::uint64_t child = node * Layout::children + 1 + (start + step) % Layout::children;
        if (child < table_.layout().nodes()) nearest = nearer(nearest, visit(child));
      }
      return nearest;
    });
  }

  std::vector<Record> strings;

 private:
  // In strings: so few that the reaper's own work is not held up, nor its own inbox overrun.
  static constexpr unsigned work_per_batch = 256;
  static constexpr unsigned work_per_timer = 32;

  DeadlineMs visit_leaf(std::uint64_t leaf) {
    DeadlineMs nearest = 0;
    ++work_;
    for (std::uint64_t place = 0; place < Layout::buckets_per_leaf; ++place) {
      // SYNC(deadline)
      const std::uint64_t word =
          table_.bucket(leaf * Layout::buckets_per_leaf + place).load(seq_cst);
      if (KeyBucket::Lap::get(word) == table_.lap() && KeyBucket::HasDeadline::get(word) != 0)
        nearest = nearer(nearest, visit_record(table_.record_in(word)));
    }
    return nearest;
  }

  DeadlineMs visit_record(const Record& record) {
    if (!is_past(record.deadline(), now_ms_)) return record.deadline();
    if (record.kind() == RecordKind::string && record.is_intact()) {
      ++work_;
      return strings.emplace_back(record).deadline();
    }
    work_ += work_per_timer;
    // If it fails, as on a full file system, other keys must still expire.
    keyspace_.peer.do_housekeeping([&] {
      if (!record.is_intact()) table_.fail_corrupt("a record fails its checksum");
      handle_due_timer(keyspace_, record);
    });
    constexpr std::uint64_t retry_ms = 1000;
    return now_ms_ + retry_ms;
  }

  Keyspace& keyspace_;
  const Table& table_;
  std::uint64_t now_ms_;
  unsigned work_ = 0;
};

// A subscriber that is slow for good must not keep the memory of expired keys for good.
bool must_wait_for_subscriber(Keyspace& keyspace, std::span<const Record> due,
                              std::uint64_t now_ms) {
  constexpr std::size_t harmless = 8;
  constexpr std::uint64_t longest_wait_ms = 60'000;
  return due.size() > harmless && now_ms - due.front().deadline() < longest_wait_ms &&
         keyspace.events.wants(EventClass::expired) &&
         pubsub::is_expiry_listener_behind(keyspace.broker.registry(), now_ms);
}

void remove_expired(Keyspace& keyspace, Root& root, std::span<const Record> due,
                    std::uint64_t now_ms) {
  std::vector<std::string_view> removed;
  Transaction transaction(&root);
  do {
    removed.clear();
    for (const Record& record : due) {
      const Record found = transaction.read(RecordKind::string, record.name());
      if (!found || !is_past(found.deadline(), now_ms)) continue;
      transaction.remove(transaction.reads() - 1);
      removed.push_back(record.name());
    }
  } while (!transaction.commit());
  for (const std::string_view name : removed)
    keyspace.events.emit(EventClass::expired, "expired", name);
}

}  // namespace

Housekeeper::Backlog Housekeeper::reap(std::uint64_t now_ms) noexcept {
  if (stuck_ms_.load(relaxed) == now_ms || keyspace_.strings.is_out_of_reach(now_ms))
    return Backlog::stuck;
  Backlog left = Backlog::stuck;
  keyspace_.peer.do_housekeeping([&] {
    bool waits = false;
    const DeadlineMs next =
        Bound(keyspace_.peer.shared().next_deadline).review([&]() -> DeadlineMs {
          Pin pin(keyspace_.strings.root());
          pin.catch_up();
          if (pin.table() == nullptr) return 0;
          // The table's tree covers all records only once they are copied.
          if (pin.parent() != nullptr) return copy_some(pin), format::deadline_passed;
          Sweep sweep(keyspace_, *pin.table(), now_ms);
          const DeadlineMs nearest = sweep.visit(0);
          std::ranges::stable_sort(sweep.strings, {}, &Record::deadline);
          waits = must_wait_for_subscriber(keyspace_, sweep.strings, now_ms);
          if (!waits) remove_expired(keyspace_, pin.root(), sweep.strings, now_ms);
          return nearest;
        });
    if (!waits) left = is_past(next, now_ms) ? Backlog::more : Backlog::none;
  });
  if (left == Backlog::stuck) stuck_ms_.store(os::wall_ms(), relaxed);
  // The pin has kept the table, which the removals may have made waste.
  if (left == Backlog::none) is_compacting_.store(true, relaxed);
  return left;
}

void Housekeeper::reap_all() noexcept {
  run();
  while (has_expired_keys() && reap(os::wall_ms()) == Backlog::more) {
  }
}

os::Instant Housekeeper::reap_and_reschedule() noexcept {
  const DeadlineMs next = keyspace_.strings.next_deadline();
  const std::uint64_t now_ms = os::wall_ms();
  if (!is_past(next, now_ms) || reap(now_ms) != Backlog::stuck) return next_expiry();
  // Nobody says when it can go on, so poll: the later the key, the less often.
  return os::now() +
         std::chrono::milliseconds(std::clamp<std::uint64_t>((now_ms - next) / 8, 1, 20));
}

// A process that has not used the strings leaves them alone.
void Housekeeper::do_upkeep(std::uint64_t now_ms) noexcept {
  upkeep_ms_.store(now_ms, relaxed);
  bool has_more = false;
  keyspace_.peer.do_housekeeping([&] {
    keyspace_.strings.check_files();
    if (Root* const root = keyspace_.strings.known_root()) has_more = compact(*root);
  });
  is_compacting_.store(has_more, relaxed);
}

}  // namespace shmq::keys
