// The storm: writers, readers and consumers on a small ring, each killed or paused within a few
// dozen calls of starting or resuming, over and over.
//
// It comes in rounds. At the end of each, the faults run their course until every worker is dead or
// paused, and this process must lap the ring alone. Then the paused must finish, the evidence must
// add up, and the files must be no larger than if nobody had died. The seed fixes every choice, but
// not the kernel's timing.
#include <sys/wait.h>

#include "faults/audit.hpp"
#include "faults/storm_workers.hpp"

namespace shmq::test {
namespace {

constexpr std::uint64_t faults_per_round = 250;

enum class Role : std::uint8_t { writer, reader, consumer };

struct Post {
  Role role;
  std::size_t group = 0;
  std::optional<Child> child{};              // Empty while dead.
  std::optional<std::uint64_t> resume_at{};  // While paused: the count of faults that ends it.
};

class Storm {
 public:
  Storm(const std::filesystem::path& path, const StreamOptions& options, std::uint64_t seed)
      : store_(Store::open(path.native())),
        stream_(store_.stream("main", options)),
        audit_(store_, stream_),
        lossless_(options.policy != Policy::drop_oldest),
        random_(seed),
        writer_(board_, stream_, random_()) {
    for (std::size_t group = 0; group < storm_groups.size(); ++group) {
      consumers_.emplace_back(board_, stream_, random_()).join(group, "survivor");
    }
  }

  void run(std::uint64_t faults) {
    while (kills_ + pauses_ < faults) {
      rage();
      while (std::ranges::any_of(posts_, is_running)) await_fault();
      lap();
      let_paused_finish();
      lap();
      check_evidence();
      check_files();
    }
    audit_.require_no_stray_pages();
    std::cout << kills_ << " kills and " << pauses_ << " pauses; " << entries_ << " entries, "
              << workers_entries_ << " of them added in the thick of it\n";
    require(workers_entries_ > 0, "the workers never got to work");
  }

  [[nodiscard]] std::uint64_t faults() const { return kills_ + pauses_; }

 private:
  static bool is_running(const Post& post) { return post.child && !post.resume_at; }

  std::atomic<bool>& resumed(const Post& post) const {
    return board_.state().resumed.at(static_cast<std::size_t>(&post - posts_.data()));
  }

  void work(const Post& post, std::uint64_t seed) const {
    Fuse fuse(seed);
    if (seed % 8 == 0) {
      fuse.light(300us);  // While it attaches.
    } else {
      fuse.lay();
    }
    StormPeer worker(board_, Store::open(store_.path().native()).stream("main"), seed + 1);
    if (post.role == Role::consumer) {
      worker.join(post.group, "worker " + std::to_string(&post - posts_.data()));
    }
    constexpr Duration block = 300us;
    for (;;) {
      if (post.role == Role::writer) worker.write(block);
      if (post.role == Role::reader) worker.read(block);
      if (post.role == Role::consumer && (worker.consume(block) == 0 || worker.one_in(10))) {
        worker.rescue(16);
      }
      // Read in this order, because a pause can fall in between and `calm` is set first.
      const bool was_paused = resumed(post).exchange(false);
      if (board_.state().calm) return;
      if (was_paused) fuse.lay();
      fuse.count_turn();
    }
  }

  void start(Post& post) {
    resumed(post) = false;
    post.child.emplace([&, seed = random_()] { work(post, seed); });
  }

  void resume(Post& post) {
    post.resume_at.reset();
    resumed(post) = true;
    post.child->resume();
  }

  void await_fault() {
    siginfo_t info{};
    while (::waitid(P_ALL, 0, &info, WEXITED | WSTOPPED | WNOWAIT) != 0) {
      require(errno == EINTR, "waitid failed");
    }
    ++heartbeat;
    const auto post = std::ranges::find_if(
        posts_, [&](const Post& one) { return one.child && one.child->pid() == info.si_pid; });
    require(post != posts_.end(), "an unknown child has ended");
    if (info.si_code == CLD_STOPPED) {
      post->child->await_pause();
      ++pauses_;
      post->resume_at = faults() + random_() % (random_() % 8 == 0 ? 60 : 6);
    } else {
      require(info.si_code == CLD_KILLED && info.si_status == SIGKILL,
              "a worker failed with status or signal ", info.si_status);
      post->child.reset();
      ++kills_;
    }
  }

  void rage() {
    const std::uint64_t before = stream_.info().entries_added;
    board_.state().calm = false;
    for (const std::uint64_t end = faults() + faults_per_round;
         faults() < end && board_.round().size() < Board::keys_per_round / 2; await_fault()) {
      const bool all_paused =
          std::ranges::all_of(posts_, [](const Post& post) { return post.resume_at.has_value(); });
      for (Post& post : posts_) {
        if (!post.child) start(post);
        if (post.resume_at && (*post.resume_at <= faults() || all_paused)) resume(post);
      }
    }
    workers_entries_ += stream_.info().entries_added - before;
  }

  void let_paused_finish() {
    board_.state().calm = true;
    for (Post& post : posts_) {
      if (post.child) resume(post);
    }
    for (Post& post : posts_) {
      require(!post.child || post.child->succeeds(), "a worker failed after a pause");
      post.child.reset();
    }
  }

  void drain() {
    for (StormPeer& consumer : consumers_) {
      consumer.rescue(all);
      while (consumer.consume(0s) != 0) {
      }
    }
  }

  // With nobody else running, each add must succeed at once after a drain.
  void lap() {
    const format::Sequence goal =
        audit_.tail_sequence() + 2 * stream_.info().capacity / format::min_segment_bytes;
    while (audit_.tail_sequence() < goal) {
      drain();
      require(writer_.write(0s) != 0, "the stream is full although it is consumed");
    }
    drain();
  }

  void check_evidence() {
    const std::span<Evidence> round = board_.round();
    const std::uint64_t added = stream_.info().entries_added - entries_;
    for (std::size_t group = 0; group < storm_groups.size(); ++group) {
      require(stream_.group(storm_groups.at(group)).pending().empty(), "an entry stays pending");
      if (lossless_) check_nothing_lost(round, group, added);
    }
    entries_ += added;
    std::ranges::fill(std::as_writable_bytes(round), std::byte{0});
    board_.state().first_key = board_.state().next_key.load();
  }

  static void check_nothing_lost(std::span<const Evidence> round, std::size_t group,
                                 std::uint64_t added) {
    std::uint64_t handled = 0;
    const Evidence* before = nullptr;
    for (const Evidence& entry : round) {
      const bool present = entry.id != 0;
      require(entry.groups.at(group).handled == present, "a group lost an entry");
      if (entry.follows) {
        require(entry.id == (before->id != 0 ? before->id + 1 : 0), "a batch is split");
      }
      handled += present ? 1 : 0;
      before = &entry;
    }
    require(handled == added, "the stream took ", added, " entries and delivered ", handled);
  }

  // None of these bounds grows with the number of faults.
  void check_files() const {
    audit_.require_no_leaks();
    require(files_in(store_.path()).size() == 2, "a file is left");
    const StreamInfo info = stream_.info();
    require(info.memory_bytes <= 4 * info.capacity + 160 * kib, "the stream takes ",
            info.memory_bytes, " bytes");
    require(audit_.slot_limit() <= 128, "the stream has ", audit_.slot_limit(), " slots");
    require(audit_.file_size() <= 12 * mib, "the stream's file is ", audit_.file_size(), " long");
  }

  Board board_;
  Store store_;
  Stream stream_;
  Audit audit_;
  bool lossless_;
  std::mt19937_64 random_;
  StormPeer writer_;
  std::vector<StormPeer> consumers_;
  std::array<Post, 8> posts_{{{Role::writer},
                              {Role::writer},
                              {Role::writer},
                              {Role::reader},
                              {Role::consumer, 0},
                              {Role::consumer, 0},
                              {Role::consumer, 1},
                              {Role::consumer, 1}}};
  std::uint64_t kills_ = 0;
  std::uint64_t pauses_ = 0;
  std::uint64_t entries_ = 0;
  std::uint64_t workers_entries_ = 0;
};

void weather(const StreamOptions& options) {
  const std::uint64_t seed = choose_seed();
  const ScratchDirectory scratch;
  std::uint64_t faults = 0;
  const bool survived = run_watched("the storm", scratch, [&] {
    Storm storm(scratch.path() / "store", options, seed);
    storm.run(storm_faults());
    faults = storm.faults();
  });
  if (survived) tally("faults", faults, faults);
}

TEST(Storm, SmallestRing) { weather({.capacity = limits::min_capacity}); }

TEST(Storm, LargerRing) { weather({.capacity = 64 * kib}); }

TEST(Storm, DroppingOldest) {
  weather({.capacity = limits::min_capacity, .policy = Policy::drop_oldest});
}

}  // namespace
}  // namespace shmq::test
