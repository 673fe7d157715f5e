// The watcher thread waits for all idle feeds in one Selector, and queues each that becomes ready
// for the pool. After each batch the pool queues the feed again, behind all other tasks, until it
// has no more work. So the watcher is involved only when a feed becomes ready or idle.
#include <shmq/listener.hpp>

#include <map>
#include <memory>
#include <thread>

#include "listener/blocking_queue.hpp"
#include "listener/feed.hpp"
#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq {
namespace listener {
namespace {

constexpr std::size_t max_threads = 1024;
constexpr std::size_t max_count = 1024;
constexpr std::chrono::milliseconds pause_after_error{100};

// Whether a read that failed with this error may succeed if it is tried again.
bool is_transient(const std::error_code& code) {
  return code == Errc::limit_reached || code == Errc::no_space || code == Errc::pinned ||
         code.category() != error_category();
}

constinit thread_local const void* pool_of_this_thread = nullptr;

}  // namespace

struct Task {
  static constexpr std::size_t next_batch = SIZE_MAX;

  Feed* feed;
  std::size_t part;
};

class Pool {
 public:
  explicit Pool(ListenerOptions options) : options_(std::move(options)) {
    if (options_.threads == 0 || options_.threads > max_threads || options_.count == 0 ||
        options_.count > max_count) {
      os::fail(Errc::invalid_argument,
               "a listener's threads and count must each be from 1 to 1024");
    }
    try {
      threads_.emplace_back([this] { watch(); });
      while (threads_.size() <= options_.threads) threads_.emplace_back([this] { work(); });
    } catch (...) {
      stop();
      throw;
    }
  }

  [[nodiscard]] const ListenerOptions& options() const noexcept { return options_; }
  [[nodiscard]] ListenerCounts counts() const noexcept { return reporter_.counts(); }

  Registration add(std::unique_ptr<Feed> feed) {
    const std::lock_guard lock(mutex_);
    if (stopping_.load(std::memory_order_relaxed)) {
      os::fail(Errc::invalid_argument, "this listener has been stopped; make another");
    }
    one_store_.remove(feed->join(one_store_));
    tasks_.reserve((feeds_.size() + 1) * options_.count);
    idle_.reserve(feeds_.size() + 1);
    const Registration id = feed->id = Registration{++registrations_};
    tasks_.push({feeds_.emplace(id, std::move(feed)).first->second.get(), Task::next_batch});
    return id;
  }

  bool remove(Registration registration) {
    {
      const std::lock_guard lock(mutex_);
      const auto found = feeds_.find(registration);
      if (found == feeds_.end() ||
          found->second->is_removed.exchange(true, std::memory_order_relaxed)) {
        return false;
      }
    }
    has_removals_.store(true, std::memory_order_release);  // SYNC(ending)
    interrupt_watcher();
    return true;
  }

  void stop() {
    stopping_.store(true, std::memory_order_relaxed);
    interrupt_watcher();
    tasks_.close();
    if (pool_of_this_thread == this) return;
    decltype(feeds_) ended;  // Their callbacks' destructors run after the locks are released.
    const std::lock_guard one_joiner(joining_);
    for (std::thread& thread : std::exchange(threads_, {})) thread.join();
    const std::lock_guard lock(mutex_);
    ended.swap(feeds_);
  }

 private:
  using Watched = std::map<std::size_t, Feed*>;  // The key is the feed's number in the selector.

  void interrupt_watcher() {
    std::unique_lock lock(mutex_);
    const std::stop_source source = interruption_;
    lock.unlock();
    source.request_stop();
  }

  // Destroys a feed. Only the thread that the feed belongs to may call this.
  void end(const Feed& feed) {
    std::unique_lock lock(mutex_);
    const auto ended = feeds_.extract(feed.id);
    lock.unlock();
  }

  void watch() {
    pool_of_this_thread = this;
    Selector selector;
    Watched watched;
    while (!stopping_.load(std::memory_order_relaxed)) {
      try {
        watch_once(selector, watched);
      } catch (const std::exception&) {
        reporter_.error(Registration::none);
        os::sleep_for(pause_after_error);
      }
    }
  }

  void watch_once(Selector& selector, Watched& watched) {
    std::unique_lock lock(mutex_);
    if (interruption_.stop_requested()) interruption_ = {};
    const std::stop_token interrupted = interruption_.get_token();
    lock.unlock();
    if (stopping_.load(std::memory_order_relaxed)) return;

    const auto queue_for_pool = [&](Watched::iterator member) {
      selector.remove(member->first);
      tasks_.push({member->second, Task::next_batch});
      return watched.erase(member);
    };
    // The pool destroys removed feeds. has_removals_ may miss one that was removed while in idle_.
    while (const auto feed = idle_.try_pop()) {
      const auto member = watched.emplace((*feed)->join(selector), *feed).first;
      if ((*feed)->is_removed.load(std::memory_order_relaxed)) queue_for_pool(member);
    }
    if (has_removals_.exchange(false, std::memory_order_acquire)) {  // SYNC(ending)
      for (auto member = watched.begin(); member != watched.end();) {
        const bool removed = member->second->is_removed.load(std::memory_order_relaxed);
        member = removed ? queue_for_pool(member) : std::next(member);
      }
    }

    if (watched.empty()) {
      lock.lock();
      std::condition_variable_any().wait(lock, interrupted, [] { return false; });
      return;
    }
    const WaitOptions options{.block = forever, .stop = interrupted, .spin = {}};
    for (const std::size_t number : selector.wait(options)) queue_for_pool(watched.find(number));
  }

  void work() {
    pool_of_this_thread = this;
    while (const auto task = tasks_.pop()) {
      Feed& feed = *task->feed;
      std::size_t part = task->part;
      if (part == Task::next_batch) {
        const std::size_t parts = take_batch(feed);
        if (parts == 0) continue;
        feed.parts_left.store(parts, std::memory_order_relaxed);  // tasks_ publishes this store.
        for (part = 1; part < parts; ++part) tasks_.push({&feed, part});
        part = 0;
      }
      feed.run(part, reporter_);
      // SYNC(parts): every part precedes the next batch.
      if (feed.parts_left.fetch_sub(1, std::memory_order_acq_rel) == 1) {
        tasks_.push({&feed, Task::next_batch});
      }
    }
  }

  // Returns the number of parts. If that is zero, the feed no longer belongs to this thread.
  std::size_t take_batch(Feed& feed) {
    if (stopping_.load(std::memory_order_relaxed)) return 0;
    bool keep = !feed.is_removed.load(std::memory_order_relaxed);
    try {
      if (const std::size_t parts = keep ? feed.take(options_.count, reporter_) : 0) return parts;
    } catch (const std::exception& error) {
      reporter_.error(feed.id);
      const auto* const ours = dynamic_cast<const Error*>(&error);
      keep = ours == nullptr || is_transient(ours->code());
      if (keep) {
        os::sleep_for(pause_after_error);
        tasks_.push({&feed, Task::next_batch});
        return 0;
      }
    }
    if (keep) {
      idle_.push(&feed);
      interrupt_watcher();
    } else {
      end(feed);
    }
    return 0;
  }

  const ListenerOptions options_;
  Reporter reporter_{options_};
  BlockingQueue<Task> tasks_;
  BlockingQueue<Feed*> idle_;
  // Both flags, and Feed::is_removed, are set before interrupt_watcher(), whose lock orders them
  // for the watcher. The other threads may see them a little late.
  std::atomic<bool> stopping_{false};
  std::atomic<bool> has_removals_{false};

  std::mutex mutex_;  // Guards the next four. It is never held during a callback or a wait.
  std::map<Registration, std::unique_ptr<Feed>> feeds_;
  std::uint64_t registrations_ = 0;
  Selector one_store_;  // Stays empty, and rejects a feed of another store than the first.
  std::stop_source interruption_;

  std::mutex joining_;
  std::vector<std::thread> threads_;
};

}  // namespace listener

struct Listener::State {
  State(Store of, ListenerOptions options) : store(std::move(of)), pool(std::move(options)) {}

  Store store;
  std::uint32_t incarnation = os::incarnation();
  listener::Pool pool;
};

Listener::Listener(Store store, ListenerOptions options)
    : state_(std::make_unique<State>(std::move(store), std::move(options))) {}

Listener::~Listener() {
  // A forked child has none of the threads, which may have been in the middle of anything.
  if (state_->incarnation != os::incarnation()) static_cast<void>(state_.release());
  if (state_) stop();
}

Registration Listener::on_channel(std::string_view channel, OnMessage callback) {
  Subscriber subscriber = state_->store.subscriber(state_->pool.options().subscriber);
  subscriber.subscribe(channel);
  return on_messages(std::move(subscriber), std::move(callback));
}

Registration Listener::on_pattern(std::string_view pattern, OnMessage callback) {
  Subscriber subscriber = state_->store.subscriber(state_->pool.options().subscriber);
  subscriber.subscribe_pattern(pattern);
  return on_messages(std::move(subscriber), std::move(callback));
}

Registration Listener::on_messages(Subscriber subscriber, OnMessage callback) {
  return state_->pool.add(
      std::make_unique<listener::MessageFeed>(std::move(subscriber), std::move(callback)));
}

Registration Listener::on_stream(Reader reader, OnEntry callback) {
  return state_->pool.add(
      std::make_unique<listener::StreamFeed<Reader>>(std::move(reader), std::move(callback)));
}

Registration Listener::on_stream(Consumer consumer, OnEntry callback) {
  return state_->pool.add(
      std::make_unique<listener::StreamFeed<Consumer>>(std::move(consumer), std::move(callback)));
}

bool Listener::remove(Registration registration) { return state_->pool.remove(registration); }

void Listener::stop() { state_->pool.stop(); }

ListenerCounts Listener::counts() const noexcept { return state_->pool.counts(); }

}  // namespace shmq
