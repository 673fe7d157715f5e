#include "keys/housekeeping.hpp"

#include "keys/timers.hpp"
#include "pubsub/backlog.hpp"

namespace shmq::keys {
namespace {

using Layout = format::KeyTableLayout;

// One pass over some of the parts of a tree of deadlines that are due. It handles the timers that
// it meets, and collects the strings.
class Sweep {
 public:
  /// The table is the pin's own, or its parent.
  Sweep(Keyspace& keyspace, const Pin& pin, const Table& table, std::uint64_t now_ms) noexcept
      : keyspace_(keyspace), pin_(pin), table_(table), now_ms_(now_ms) {}

  /// Returns the node's bound. The collected strings still count, until the next pass.
  DeadlineMs visit(std::uint64_t node) {
    const DeadlineMs bound = table_.bound(node).get();
    if (!is_past(bound, now_ms_) || work_ >= work_per_batch) return bound;
    return table_.bound(node).review([&] {
      if (node >= table_.layout().first_leaf()) return visit_leaf(node);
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
    const std::uint64_t first = table_.layout().first_bucket_of(leaf);
    for (std::uint64_t number = first; number < first + Layout::buckets_per_leaf; ++number) {
      const std::uint64_t word = table_.bucket(number).load(seq_cst);  // SYNC(deadline)
      if (table_.is_used(word) && KeyBucket::HasDeadline::get(word) != 0)
        nearest = nearer(nearest, visit_record(table_.record_in(word)));
    }
    return nearest;
  }

  DeadlineMs visit_record(Record record) {
    // A parent's record may have been replaced. A later deadline is in the newer table's tree.
    if (&table_ == pin_.parent() && is_past(record.deadline(), now_ms_))
      record = pin_.find(record.kind(), record.name());
    if (!is_past(record.deadline(), now_ms_)) return record.deadline();
    if (record.kind() == RecordKind::string && record.is_intact()) {
      ++work_;
      return strings.emplace_back(record).deadline();
    }
    work_ += work_per_timer;
    // If it fails, as on a full file system, other keys must still expire.
    keyspace_.peer.do_housekeeping([&] {
      pin_.verify(record);
      handle_due_timer(keyspace_, record);
    });
    constexpr std::uint64_t retry_ms = 1000;
    return now_ms_ + retry_ms;
  }

  Keyspace& keyspace_;
  const Pin& pin_;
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

// On a full file system the strings go one by one, since a lost race then wastes only one record's
// bytes. A reaper that meets a rival leaves the rest to it, or each of them would be a race.
void remove_batch(Keyspace& keyspace, std::span<const Record> due) {
  std::vector<std::string_view> names(due.size());
  std::ranges::transform(due, names.begin(), &Record::name);
  const auto remove_all = [&] { remove_expired(keyspace, names, Transaction::Purpose::reaping); };
  if (!os::throws(Errc::no_space, remove_all)) return;
  for (const std::string_view& name : names) {
    if (remove_expired(keyspace, {&name, 1}) == 0) return;
  }
}

}  // namespace

// While a table is copying, each record is covered by its tree or by the parent's.
Housekeeper::Backlog Housekeeper::reap_batch(std::uint64_t now_ms) {
  bool waits = false;
  const DeadlineMs next = Bound(keyspace_.peer.shared().next_deadline).review([&]() -> DeadlineMs {
    Pin pin(keyspace_.strings.root());
    pin.catch_up();
    if (pin.table() == nullptr) return 0;
    const auto parent_bound = [&] { return pin.parent() ? pin.parent()->bound(0).get() : 0; };
    Sweep sweep(keyspace_, pin, is_past(parent_bound(), now_ms) ? *pin.parent() : *pin.table(),
                now_ms);
    sweep.visit(0);
    std::ranges::stable_sort(sweep.strings, {}, &Record::deadline);
    waits = must_wait_for_subscriber(keyspace_, sweep.strings, now_ms);
    if (!waits) remove_batch(keyspace_, sweep.strings);
    return nearer(parent_bound(), pin.table()->bound(0).get());
  });
  if (waits) return Backlog::stuck;
  return is_past(next, now_ms) ? Backlog::more : Backlog::none;
}

Housekeeper::Backlog Housekeeper::reap(std::uint64_t now_ms, unsigned steps) noexcept {
  if (stuck_ms_.load(relaxed) == now_ms || keyspace_.strings.is_out_of_reach(now_ms))
    return Backlog::stuck;
  Backlog left = Backlog::stuck;
  keyspace_.peer.do_housekeeping([&] { left = reap_batch(now_ms); });
  if (left == Backlog::stuck) stuck_ms_.store(os::wall_ms(), relaxed);
  compact(steps);
  return left;
}

void Housekeeper::reap_all() noexcept {
  run();
  if (!has_expired_keys()) return;
  while (has_expired_keys() && reap(os::wall_ms(), 0) == Backlog::more) {
  }
  compact(steps_per_batch);
}

os::Instant Housekeeper::reap_and_reschedule() noexcept {
  const DeadlineMs next = keyspace_.strings.next_deadline();
  const std::uint64_t now_ms = os::wall_ms();
  if (!is_past(next, now_ms) || reap(now_ms) != Backlog::stuck) return next_expiry();
  // Nobody says when it can go on, so poll: the later the key, the less often.
  return os::now() +
         std::chrono::milliseconds(std::clamp<std::uint64_t>((now_ms - next) / 8, 1, 20));
}

void Housekeeper::do_upkeep(std::uint64_t now_ms) noexcept {
  upkeep_ms_.store(now_ms, relaxed);
  keyspace_.peer.do_housekeeping([&] { keyspace_.strings.check_files(); });
  compact(1);
}

// A process that has not used the strings leaves them alone.
void Housekeeper::compact(unsigned steps) noexcept {
  Root* const root = keyspace_.strings.known_root();
  is_compacting_.store(root != nullptr && take_steps(*root, steps), relaxed);
}

}  // namespace shmq::keys
