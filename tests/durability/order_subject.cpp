// Workers that keep the order of two keys, and put entries off so that others are parked. Whatever
// reaches the disk, a worker that comes afterwards handles all that is owed, in each key's order.
#include <map>
#include <set>

#include "durability/subject.hpp"
#include "support/support.hpp"

namespace shmq::test {
namespace {

// Runs a worker up to an entry that it adds, which has no key.
void work_in_order(const Stream& jobs, const Worker::JobHandler& handler) {
  const Id last = jobs.add({{"end", ""}});
  const std::stop_source stop;
  const auto handle = [&](const Entry& entry, Job& job) {
    if (entry.find("key")) handler(entry, job);
    if (entry.id() == last) stop.request_stop();
  };
  Worker(jobs.group("g"), handle, {.retry_delay = 0ms, .order_by = "key"}).run(stop.get_token());
}

class OrderSubject final : public Subject {
 public:
  // Starts afresh each time, so that the files stay small.
  void attach(const Store& store) override {
    store.keys().clear();
    jobs_ = store.stream("jobs", {.groups = {"g"}});
    added_.clear();
    succeeded_.clear();
    synced();
  }
  void detach() override { jobs_.reset(); }

  bool step(std::mt19937_64& random) override {
    if (random() % 3 != 0) {
      added_.push_back(jobs_->add({{"key", random() % 2 == 0 ? "a" : "b"}}));
      return true;
    }
    work_in_order(*jobs_, [&](const Entry& entry, Job& job) {
      if (random() % 3 == 0) return job.retry_after(0ms);
      succeeded_.insert(entry.id());
    });
    return false;
  }

  void synced() override { synced_ = added_.size(); }

  void check(const Store& store) const override { require_no_fault(store); }

  void exercise(const Store& store) const override {
    const Stream jobs = store.stream("jobs");
    std::map<std::string, Id, std::less<>> last_of_key;
    std::set<Id> handled;
    const auto note = [&](const Entry& entry, Job& /*job*/) {
      Id& last = last_of_key[std::string(entry["key"])];
      require(std::exchange(last, entry.id()) < entry.id(), entry.id(), " is out of order");
      handled.insert(entry.id());
    };
    require(eventually([&] {
              work_in_order(jobs, note);
              return jobs.group("g").pending().empty();
            }),
            "a key is stuck");
    for (const Id id : std::span(added_).first(synced_))
      require(handled.contains(id) || succeeded_.contains(id), id, " is lost");
  }

 private:
  std::optional<Stream> jobs_;
  std::vector<Id> added_;
  std::set<Id> succeeded_;
  std::size_t synced_ = 0;
};

}  // namespace

std::unique_ptr<Subject> order_subject() { return std::make_unique<OrderSubject>(); }

}  // namespace shmq::test
