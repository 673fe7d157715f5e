// The survivors' side of a trial: a small ring with one group, and the account of every entry.
//
// A plain reader, the witness, sees each entry before any group lets it go, which gives the
// stream's one true history. Everything that anyone else returned or received must agree with it.
#pragma once

#include <list>
#include <map>

#include "faults/actor.hpp"
#include "faults/audit.hpp"

namespace shmq::test {

class World {
 public:
  /// What has become of one entry in the group "main".
  struct Fate {
    Id id;
    std::uint64_t key = 0;
    unsigned reads = 0;  ///< Deliveries as a new entry that a read returned.
    unsigned acks = 0;   ///< Acknowledgements that counted.
    bool found_with_victim = false;
    bool waived = false;
  };

  World(const std::filesystem::path& directory, Policy policy)
      : store(Store::open((directory / "store").native())),
        stream(store.stream("main", {.capacity = limits::min_capacity, .policy = policy})),
        group(stream.group("main")),
        consumer(group.consumer("survivor")),
        audit(store, stream),
        other_path(directory / "other"),
        policy_(policy) {}

  // The survivors' work. Each call checks all that it sees.

  void add(std::size_t count) {
    for (; count > 0; --count) require(try_add(), "the stream is full");
  }

  /// Adds until the stream is full, or as far as is safe if it would drop entries instead.
  void fill() {
    const std::size_t most = (policy_ == Policy::drop_oldest ? 1 : 8) * entries_per_segment;
    std::size_t added = 0;
    while (added < most && try_add()) ++added;
    require(added < most || policy_ == Policy::drop_oldest, "the stream never gets full");
  }

  /// Reads `count` new entries under a consumer's name, and leaves them pending.
  std::vector<Id> deliver(std::string_view name, std::size_t count) {
    const Batch batch = group.consumer(name).read({.count = count});
    require(batch.size() == count, "too few entries to deliver");
    for (const Entry& entry : batch) ++fate_of(entry).reads;
    return ids(batch);
  }

  /// Reads and acknowledges new entries: all, or `count` of them.
  void consume(std::size_t count = all) {
    while (count > 0) {
      const Batch batch = consumer.read({.count = std::min<std::size_t>(count, 24)});
      require(batch.missed() == 0, "the group missed ", batch.missed(), " entries");
      if (batch.empty()) return;
      for (const Entry& entry : batch) ++fate_of(entry).reads;
      acknowledge(batch);
      count -= batch.size();
    }
  }

  /// Consumes all that is new. Then every entry must be pending with one owner, or acknowledged.
  std::vector<PendingEntry> account_for_entries() {
    const std::size_t known = history().size();
    consume();
    std::vector<PendingEntry> pending = group.pending();
    auto listed = pending.begin();
    for (Fate& fate : std::span(history_).first(known)) {
      if (listed == pending.end() || listed->id != fate.id) {
        require(fate.acks > 0 || fate.waived, fate.id, " is neither pending nor acknowledged");
        continue;
      }
      require(fate.acks == 0, fate.id, " is pending although acknowledged");
      if (fate.reads == 0) {
        require(listed->consumer == "victim", fate.id, " is pending although never read");
        fate.found_with_victim = true;
      }
      ++listed;
    }
    require(listed == pending.end(), "the pending list repeats or invents an entry");
    return pending;
  }

  /// Leaves nothing undelivered and nothing pending.
  void acknowledge_all() {
    for (const PendingEntry& pending : account_for_entries()) {
      const Batch claimed = consumer.claim({&pending.id, 1});
      require(claimed.size() == 1, pending.id, " is pending and cannot be claimed");
      require(claimed[0].deliveries() == pending.deliveries + 1, "a claim miscounts deliveries");
      acknowledge(claimed);
    }
  }

  /// Goes once round the ring, filling it before consuming so that the recycler is under pressure.
  void lap() {
    const std::uint64_t goal = next_key_ + 4 * entries_per_segment;
    for (int idle_rounds = 0; next_key_ < goal;) {
      const std::uint64_t before = next_key_;
      notice_newcomer();
      fill();
      account_for_entries();
      consume_for_newcomer();
      if (policy_ == Policy::keep_all) stream.trim_to_length(1);
      idle_rounds = next_key_ == before ? idle_rounds + 1 : 0;
      require(idle_rounds < 2, "the stream stays full although it is consumed");
    }
  }

  // Other processes.

  /// In a child: the actor for a journal from new_journal().
  [[nodiscard]] Actor enter(std::string_view name, Journal& journal) const {
    const auto number = static_cast<std::uint64_t>(&journal - &journals_[0]);
    return {store.path(), name, (number + 1) * keys_per_actor, journal};
  }
  Journal& new_journal() {
    require(journal_count_ + 1 < journals_.items().size(), "too many actors");
    return journals_[++journal_count_];
  }
  [[nodiscard]] Journal& victim_journal() const { return journals_[0]; }

  /// Runs `body` in a process, and kills that when it calls stop_here().
  void leave_corpse(const std::function<void(Actor&)>& body) {
    const Child child([&, &journal = new_journal()] {
      Actor actor = enter("corpse", journal);
      body(actor);
    });
    child.await_pause();
  }

  /// Runs `body` in a process, until that is asleep.
  void start_sleeper(const std::function<void(Actor&)>& body) {
    Journal& journal = new_journal();
    const auto run = [&] {
      Actor actor = enter("sleeper", journal);
      body(actor);
      actor.report();
    };
    sleepers_.emplace_back(Child(run), &journal).first.await_sleep();
  }

  /// Waits for their end, which is a stall unless they have been woken.
  void join_sleepers() {
    for (; !sleepers_.empty(); sleepers_.pop_front()) {
      require(sleepers_.front().first.succeeds(), "a sleeper failed");
      take_in(*sleepers_.front().second);
    }
  }

  // The account.

  /// The victim's operation may end these entries' pendency without a word.
  void waive(const std::vector<Id>& entries) {
    for (const Id id : entries) fate_of(id).waived = true;
  }

  /// Counts what an actor that has finished says it received and acknowledged.
  void take_in(const Journal& journal) {
    Id last;
    for (const Journal::Receipt& receipt : journal.receipts) {
      Fate& fate = fate_of(receipt.id);
      require(fate.key == receipt.key, "the view of ", receipt.id, " shows another entry");
      require(receipt.id > std::exchange(last, receipt.id), "a batch's IDs do not rise");
      if (receipt.deliveries == 1) ++fate.reads;
    }
    for (const Id id : journal.acknowledged) ++fate_of(id).acks;
  }

  /// Every entry ever added, in order.
  const std::vector<Fate>& history() {
    for (;;) {
      const Batch batch = witness_.read();
      require(batch.missed() == 0, batch.missed(), " entries were dropped unconsumed");
      if (batch.empty()) return history_;
      for (const Entry& entry : batch) {
        const auto key = key_of(entry.payload());
        require(key.has_value(), entry.id(), " is torn");
        require(history_.empty() || history_.back().id < entry.id(), "IDs do not rise");
        require(places_.emplace(*key, history_.size()).second, entry.id(), " repeats an entry");
        history_.push_back({.id = entry.id(), .key = *key});
      }
    }
  }

  Fate& fate_of(Id id) {
    if (history_.empty() || history_.back().id < id) history();
    const auto found = std::ranges::lower_bound(history_, id, {}, &Fate::id);
    require(found != history_.end() && found->id == id, id, " is not in the stream's history");
    return *found;
  }

  /// For when every entry is acknowledged and all other processes have ended.
  void close_account() {
    require(stream.info().entries_added == history().size(), "the stream miscounts its entries");
    std::size_t offered = returned_.size();
    for (std::uint64_t key = 0; key < returned_.size(); ++key) {
      require(fate_of(returned_[key]).key == key, returned_[key], " is not what was added");
    }
    for (const Journal& journal : journals_.items()) {
      for (const Journal::Offer& offer : journal.offers) offered += count_present(offer);
    }
    require(offered == history_.size(), "the stream has entries that nobody added");

    for (const Fate& fate : history_) {
      const unsigned reads = fate.reads + (fate.found_with_victim && !victim_finished ? 1U : 0U);
      require(reads >= 1 && reads <= most_reads, fate.id, " was read as new ", reads, " times");
      require(fate.acks <= reads && (fate.acks > 0 || fate.waived), fate.id, " was acknowledged ",
              fate.acks, " times");
    }
    require(group.pending_summary().count == 0 && group.lag() == 0, "the group is not drained");

    const Batch rest = laggard_.read({.count = all});
    require(rest.missed() + rest.size() == history_.size(), "an overrun reader is told wrongly");
    for (const Entry& entry : rest) fate_of(entry);
  }

  Store store;
  Stream stream;
  Group group;
  Consumer consumer;
  Audit audit;

  bool victim_finished = false;  ///< True once it has been resumed and has ended.
  unsigned most_reads = 1;       ///< Raise it if the victim rewinds the group.

  // For a scenario's own use.
  std::filesystem::path other_path;
  std::optional<Stream> other_stream;
  Batch held;
  std::uint64_t answer = 0;

 private:
  static constexpr std::uint64_t keys_per_actor = 1'000'000;

  bool try_add() {
    const Result<Id> added = stream.try_add(Message::raw(make_payload(next_key_, usual_bytes)));
    if (added.error == Errc::full) return false;
    if (!added) throw std::system_error(added.error, "a survivor's add");
    returned_.push_back(added.value);
    ++next_key_;
    return true;
  }

  Fate& fate_of(const Entry& entry) {
    Fate& fate = fate_of(entry.id());
    require(key_of(entry.payload()) == fate.key, entry.id(), " differs from one read to another");
    return fate;
  }

  void acknowledge(const Batch& entries) {
    for (const Entry& entry : entries) {
      ++fate_of(entry).acks;
      require(consumer.ack(entry.id()), entry.id(), " was delivered and is not pending");
    }
  }

  // All of an offer, side by side, or none of it; and all if its add returned.
  std::size_t count_present(const Journal::Offer& offer) {
    const auto first = places_.find(offer.first_key);
    if (first == places_.end()) {
      require(!offer.has_returned, offer.last_id, " was added and is lost");
      return 0;
    }
    for (std::size_t step = 0; step < offer.count; ++step) {
      const std::size_t place = first->second + step;
      require(place < history_.size() && history_[place].key == offer.first_key + step,
              "a batch is split");
    }
    require(!offer.has_returned || history_[first->second + offer.count - 1].id == offer.last_id,
            "an add returned the wrong ID");
    return offer.count;
  }

  // A group called "newcomer" is owed all that the stream held when it appeared, and all since.
  // Listing the names does not finish the group's creation for its creator, as opening it would.
  void notice_newcomer() {
    if (owed_to_newcomer_ || std::ranges::count(stream.group_names(), "newcomer") == 0) return;
    owed_to_newcomer_ = history().size() - stream.length();
  }

  void consume_for_newcomer() {
    if (!owed_to_newcomer_) return;
    Consumer member = stream.find_group("newcomer").value().consumer("survivor");
    const Batch entries = member.read({.count = all});
    require(entries.missed() == 0 && *owed_to_newcomer_ + entries.size() == history().size(),
            "a new group lost entries");
    for (const Entry& entry : entries) fate_of(entry);
    require(member.ack(entries) == entries.size(), "a new group's entries are not pending");
    owed_to_newcomer_ = history_.size();
  }

  Policy policy_;
  Reader witness_ = stream.reader();
  Reader laggard_ = stream.reader();
  std::vector<Fate> history_;
  std::map<std::uint64_t, std::size_t> places_;  // In the history, by key.
  std::vector<Id> returned_;                     // By our own adds, by key.
  std::uint64_t next_key_ = 0;
  std::optional<std::size_t> owed_to_newcomer_;  // From this place in the history.

  SharedArray<Journal> journals_{6};
  std::size_t journal_count_ = 0;
  std::list<std::pair<Child, Journal*>> sleepers_;
};

}  // namespace shmq::test
