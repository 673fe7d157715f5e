// Random work on a store whose disk loses power at every opportunity: between calls, and in the
// middle of each sync, those of a recovery included. Each image is opened and held against a model.
#include "durability/disk.hpp"
#include "durability/subject.hpp"
#include "faults/campaign.hpp"

namespace shmq::test {
namespace {

// One machine, through many boots.
class Machine {
 public:
  Machine(std::uint64_t seed, SyncPolicy policy, std::unique_ptr<Subject> subject)
      : random_(seed), policy_(policy), subject_(std::move(subject)) {
    const Store store = open();
    subject_->attach(store);
    store.sync();
    subject_->detach();
  }

  void run_until(std::uint64_t images) {
    while (checked_ < images) boot_and_work().write_to(path_);
  }

  [[nodiscard]] std::uint64_t checked() const { return checked_; }

 private:
  [[nodiscard]] Store open() const { return Store::open(path_.native(), {.sync = policy_}); }

  Image boot_and_work() {
    Disk disk(path_);
    disk.during_sync = [&] { images_.push_back(disk.lose_power(random_)); };
    const Store store = open();
    subject_->check(store);
    check_images();
    subject_->attach(store);
    store.sync();
    images_.clear();

    for (std::uint64_t steps = random_() % 150; steps > 0; --steps) {
      const bool wrote = subject_->step(random_);
      check_images();
      if (wrote && policy_ == SyncPolicy::always()) subject_->synced();
      if (random_() % 24 == 0) {
        store.sync();
        check_images();
        subject_->synced();
      }
      disk.look();
      images_.push_back(disk.lose_power(random_));
      check_images();
    }
    Image last = disk.lose_power(random_);
    disk.during_sync = {};
    subject_->detach();
    return last;
  }

  void check_images() {
    for (const Image& image : std::exchange(images_, {})) {
      image.write_to(other_path_);
      const Store store = Store::open(other_path_.native());
      require(store.sync_policy() == policy_, "the sync policy is lost");
      subject_->check(store);
      if (++checked_ % 4 == 0) subject_->exercise(store);
    }
  }

  PretendDisk pretend_;
  ScratchDirectory scratch_;
  std::filesystem::path path_ = scratch_.path() / "live";
  std::filesystem::path other_path_ = scratch_.path() / "image";
  std::mt19937_64 random_;
  SyncPolicy policy_;
  std::unique_ptr<Subject> subject_;
  std::vector<Image> images_;
  std::uint64_t checked_ = 0;
};

void lose_power(std::uint64_t images, const std::function<std::unique_ptr<Subject>()>& make) {
  std::mt19937_64 seeds(choose_seed());
  std::uint64_t checked = 0;
  for (const SyncPolicy& policy : {SyncPolicy::always(), SyncPolicy::never()}) {
    Machine machine(seeds(), policy, make());
    machine.run_until(images / 2 * (is_soak() ? 10 : 1));
    checked += machine.checked();
  }
  tally("images", checked, checked);
}

TEST(PowerLoss, StreamThatRecyclesWhatIsConsumed) {
  lose_power(5000, [] { return stream_subject(Policy::recycle_consumed); });
}

TEST(PowerLoss, StreamThatDropsItsOldest) {
  lose_power(2000, [] { return stream_subject(Policy::drop_oldest); });
}

TEST(PowerLoss, StreamThatIsTrimmed) {
  lose_power(2000, [] { return stream_subject(Policy::keep_all); });
}

TEST(PowerLoss, DeadLetters) { lose_power(1000, dead_letter_subject); }

TEST(PowerLoss, RetriedDeadLetters) { lose_power(400, retry_subject); }

TEST(PowerLoss, ScheduledEntries) { lose_power(600, schedule_subject); }

TEST(PowerLoss, OrderByKey) { lose_power(600, order_subject); }

TEST(PowerLoss, ListsAndMovesBetweenThem) { lose_power(1500, list_subject); }

TEST(PowerLoss, StringsDeadlinesAndRenames) { lose_power(1200, keys_subject); }

}  // namespace
}  // namespace shmq::test
