// Dead letters that are retried. Whatever reaches the disk of the two files, a further retry leaves
// each letter handed back once.
#include <set>

#include "durability/subject.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

class RetrySubject final : public Subject {
 public:
  // Starts afresh each time, so that the files stay small.
  void attach(const Store& store) override {
    store.keys().clear();
    const Stream jobs = store.stream("jobs");
    dead_.clear();
    while (dead_.size() < 12) dead_.push_back(add_keyed(jobs, dead_.size()));
    const std::stop_source stop;
    const auto reject = [&](const Entry& entry, Job& job) {
      job.reject("no");
      if (entry.id() == dead_.back()) stop.request_stop();
    };
    Worker(jobs.group("g"), reject).run(stop.get_token());
    store.sync();
    letters_.emplace(jobs.group("g"));
  }
  void detach() override { letters_.reset(); }

  bool step(std::mt19937_64& random) override {
    letters_->retry(std::array{dead_[random() % dead_.size()]});
    return false;
  }
  void synced() override {}

  void check(const Store& store) const override { require_no_fault(store); }

  void exercise(const Store& store) const override {
    DeadLetters(store.stream("jobs").group("g")).retry();
    std::multiset<Id> retried;
    for (const Entry& entry : store.stream(companion_name(store, "jobs", ":retry:g")).range())
      retried.insert(Id::parse(entry["retry.id"]).value());
    for (const Id id : dead_)
      require(retried.count(id) == 1, id, " is handed back ", retried.count(id), " times");
  }

 private:
  std::optional<DeadLetters> letters_;
  std::vector<Id> dead_;
};

}  // namespace

std::unique_ptr<Subject> retry_subject() { return std::make_unique<RetrySubject>(); }

}  // namespace shmq::test
