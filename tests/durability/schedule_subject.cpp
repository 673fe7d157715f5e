// Entries that are scheduled, cancelled and delivered. Whatever reaches the disk of the two files,
// a read that comes afterwards finds each entry that was synced and not cancelled, once.
#include <set>

#include "durability/subject.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class ScheduleSubject final : public Subject {
 public:
  // Starts afresh each time, so that the files stay small.
  void attach(const Store& store) override {
    store.keys().clear();
    jobs_ = store.stream("jobs");
    tickets_.clear();
    cancelled_.clear();
    synced();
  }
  void detach() override { jobs_.reset(); }

  bool step(std::mt19937_64& random) override {
    const std::uint64_t choice = random() % 6;
    if (choice < 3 || tickets_.empty()) {
      tickets_.push_back(jobs_->schedule(Message::raw(make_payload(tickets_.size(), 64)), Time()));
      return true;
    }
    if (choice == 3) {
      const std::uint64_t key = tickets_.size() - 1;
      const bool is_new = cancelled_.insert(key).second;
      if (jobs_->cancel(tickets_.back())) return true;
      if (is_new) cancelled_.erase(key);
    } else {
      static_cast<void>(jobs_->length());
    }
    return false;
  }

  void synced() override {
    synced_ = tickets_.size();
    surely_cancelled_ = cancelled_;
  }

  // Any read would deliver what is due, so that is left to exercise().
  void check(const Store& store) const override { require_no_fault(store); }

  void exercise(const Store& store) const override {
    const std::vector<std::uint64_t> all_keys = keys(store.stream("jobs").range());
    const std::multiset<std::uint64_t> delivered(all_keys.begin(), all_keys.end());
    for (const std::uint64_t key : delivered) {
      require(delivered.count(key) == 1, key, " is delivered twice");
      require(!surely_cancelled_.contains(key), key, " is delivered although it was cancelled");
    }
    for (const std::uint64_t key : run_of(0, synced_))
      require(delivered.contains(key) || cancelled_.contains(key), key, " is lost");
  }

 private:
  std::optional<Stream> jobs_;
  std::vector<ScheduleTicket> tickets_;  // By key.
  std::set<std::uint64_t> cancelled_;    // With one whose cancel() is under way.
  std::set<std::uint64_t> surely_cancelled_;
  std::size_t synced_ = 0;
};

}  // namespace

std::unique_ptr<Subject> schedule_subject() { return std::make_unique<ScheduleSubject>(); }

}  // namespace shmq::test
