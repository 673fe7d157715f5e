// A stream whose every entry fails. Whatever reaches the disk of the two files, a worker that comes
// afterwards leaves each entry that was synced in the dead letters, once.
#include <set>

#include "durability/subject.hpp"
#include "support/support.hpp"
#include "support/trials.hpp"

namespace shmq::test {
namespace {

// Runs a worker until it has moved `count` entries.
void move_dead_letters(const Group& group, std::uint64_t count) {
  std::stop_source stop;
  const auto count_down = [&](const WorkerEvent& event) {
    require(event.kind == WorkerEvent::Kind::dead_lettered, "a move failed: ", event.error);
    if (--count == 0) stop.request_stop();
  };
  const auto fail = [](const Entry& /*entry*/) { throw std::runtime_error("no"); };
  if (count == 0) return;
  Worker(group, fail, {.max_deliveries = 1, .dead_letter_stream = "dead", .on_event = count_down})
      .run(stop.get_token());
}

std::set<Id> owed_by(const Stream& jobs) {
  const Group group = jobs.group("g");
  std::set<Id> owed;
  for (const Entry& entry : jobs.reverse_range({.count = group.lag()})) owed.insert(entry.id());
  for (const PendingEntry& entry : group.pending()) owed.insert(entry.id);
  return owed;
}

std::multiset<Id> dead_letters(const Store& store) {
  std::multiset<Id> letters;
  for (const Entry& letter : store.stream("dead").range()) {
    letters.insert(Id::parse(letter["dead.id"]).value());
  }
  return letters;
}

class DeadLetterSubject final : public Subject {
 public:
  // Starts afresh each time, so that the files stay small.
  void attach(const Store& store) override {
    store.keys().clear();
    jobs_ = store.stream("jobs");
    jobs_->group("g");
    added_.clear();
    synced();
  }
  void detach() override { jobs_.reset(); }

  bool step(std::mt19937_64& random) override {
    if (random() % 2 == 0) {
      added_.push_back(add_keyed(*jobs_, added_.size()));
      return true;
    }
    move_dead_letters(jobs_->group("g"), std::min(owed_by(*jobs_).size(), random() % 3));
    return false;
  }

  void synced() override { synced_ = added_.size(); }

  void check(const Store& store) const override {
    const std::set<Id> owed = owed_by(store.stream("jobs"));
    const std::multiset<Id> letters = dead_letters(store);
    for (const Id id : std::span(added_).first(synced_)) {
      require(owed.contains(id) || letters.contains(id), id, " is lost");
    }
  }

  void exercise(const Store& store) const override {
    const Stream jobs = store.stream("jobs");
    move_dead_letters(jobs.group("g"), owed_by(jobs).size());
    const std::multiset<Id> letters = dead_letters(store);
    for (const Entry& entry : jobs.range()) {
      require(letters.count(entry.id()) == 1, entry.id(), " has ", letters.count(entry.id()),
              " dead letters");
    }
  }

 private:
  std::optional<Stream> jobs_;
  std::vector<Id> added_;
  std::size_t synced_ = 0;
};

}  // namespace

std::unique_ptr<Subject> dead_letter_subject() { return std::make_unique<DeadLetterSubject>(); }

}  // namespace shmq::test
