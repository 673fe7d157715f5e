// An idle inlet is with the watcher, in its Selector. When it is ready the watcher hands it to the
// pool, where it goes round for as long as it has work, each batch behind all that is queued by
// then. So the watcher is involved only when an inlet wakes or falls idle.
#include <shmq/listener.hpp>

#include <map>
#include <thread>

#include "listener/hand_off.hpp"
#include "listener/inlet.hpp"
#include "os/clock.hpp"
#include "os/failure.hpp"
#include "os/process.hpp"

namespace shmq {
namespace listener {
namespace {

constexpr std::size_t most_threads = 1024;
constexpr std::size_t most_count = 1024;
constexpr std::chrono::milliseconds pause_after_error{100};

// Whether another try at a read could end differently.
bool may_pass(const std::error_code& code) {
  return code == Errc::limit_reached || code == Errc::no_space || code == Errc::pinned ||
         code.category() != error_category();
}

constinit thread_local const void* pool_of_this_thread = nullptr;

}  // namespace

struct Task {
  static constexpr std::size_t next_batch = SIZE_MAX;

  Inlet* inlet;
  std::size_t part;
};

class Pool {
 public:
  explicit Pool(ListenerOptions options) : options_(std::move(options)) {
    if (options_.threads == 0 || options_.threads > most_threads || options_.count == 0 ||
        options_.count > most_count) {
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
  Registration add(std::unique_ptr<Inlet> inlet);
  bool remove(Registration registration);
  void stop();

 private:
  using Watched = std::map<std::size_t, Inlet*>;  // By number in the selector.

  void watch();
  void watch_once(Selector& selector, Watched& watched);
  void work();
  std::size_t take_batch(Inlet& inlet);
  void interrupt_watcher();
  void end(const Inlet& inlet);

  const ListenerOptions options_;
  Reporter reporter_{options_};
  HandOff<Task> tasks_;
  HandOff<Inlet*> idle_;
  // These and Inlet::is_removed are set before interrupt_watcher(), whose lock orders them for the
  // watcher. The other threads need only see them soon.
  std::atomic<bool> stopping_{false};
  std::atomic<bool> has_removals_{false};

  std::mutex mutex_;  // For the next four. Never held over a callback or a wait.
  std::map<Registration, std::unique_ptr<Inlet>> inlets_;
  std::uint64_t registrations_ = 0;
  Selector one_store_;  // Has no members, but remembers the store of the first.
  std::stop_source interruption_;

  std::mutex joining_;
  std::vector<std::thread> threads_;
};

Registration Pool::add(std::unique_ptr<Inlet> inlet) {
  const std::lock_guard lock(mutex_);
  if (stopping_.load(std::memory_order_relaxed)) {
    os::fail(Errc::invalid_argument, "this listener has been stopped; make another");
  }
  one_store_.remove(inlet->join(one_store_));
  tasks_.reserve((inlets_.size() + 1) * options_.count);
  idle_.reserve(inlets_.size() + 1);
  const Registration id = inlet->id = Registration{++registrations_};
  tasks_.give({inlets_.emplace(id, std::move(inlet)).first->second.get(), Task::next_batch});
  return id;
}

bool Pool::remove(Registration registration) {
  {
    const std::lock_guard lock(mutex_);
    const auto found = inlets_.find(registration);
    if (found == inlets_.end() ||
        found->second->is_removed.exchange(true, std::memory_order_relaxed)) {
      return false;
    }
  }
  has_removals_.store(true, std::memory_order_release);  // SYNC(ending)
  interrupt_watcher();
  return true;
}

void Pool::stop() {
  stopping_.store(true, std::memory_order_relaxed);
  interrupt_watcher();
  tasks_.close();
  if (pool_of_this_thread == this) return;
  decltype(inlets_) ended;  // Their callbacks' destructors run after the locks are released.
  const std::lock_guard one_joiner(joining_);
  for (std::thread& thread : std::exchange(threads_, {})) thread.join();
  const std::lock_guard lock(mutex_);
  ended.swap(inlets_);
}

void Pool::interrupt_watcher() {
  std::unique_lock lock(mutex_);
  const std::stop_source source = interruption_;
  lock.unlock();
  source.request_stop();
}

// For the thread that has the inlet.
void Pool::end(const Inlet& inlet) {
  std::unique_lock lock(mutex_);
  const auto ended = inlets_.extract(inlet.id);
  lock.unlock();
}

void Pool::watch() {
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

void Pool::watch_once(Selector& selector, Watched& watched) {
  std::unique_lock lock(mutex_);
  if (interruption_.stop_requested()) interruption_ = {};
  const std::stop_token interrupted = interruption_.get_token();
  lock.unlock();
  if (stopping_.load(std::memory_order_relaxed)) return;

  const auto hand_over = [&](Watched::iterator member) {
    selector.remove(member->first);
    tasks_.give({member->second, Task::next_batch});
    return watched.erase(member);
  };
  // The pool ends a removed inlet. One that was removed on its way here is not marked any more.
  while (const auto inlet = idle_.try_take()) {
    const auto member = watched.emplace((*inlet)->join(selector), *inlet).first;
    if ((*inlet)->is_removed.load(std::memory_order_relaxed)) hand_over(member);
  }
  if (has_removals_.exchange(false, std::memory_order_acquire)) {  // SYNC(ending)
    for (auto member = watched.begin(); member != watched.end();) {
      const bool removed = member->second->is_removed.load(std::memory_order_relaxed);
      member = removed ? hand_over(member) : std::next(member);
    }
  }

  if (watched.empty()) {
    lock.lock();
    std::condition_variable_any().wait(lock, interrupted, [] { return false; });
    return;
  }
  const WaitOptions options{.block = forever, .stop = interrupted, .spin = {}};
  for (const std::size_t number : selector.wait(options)) hand_over(watched.find(number));
}

void Pool::work() {
  pool_of_this_thread = this;
  while (const auto task = tasks_.take()) {
    Inlet& inlet = *task->inlet;
    std::size_t part = task->part;
    if (part == Task::next_batch) {
      const std::size_t parts = take_batch(inlet);
      if (parts == 0) continue;
      inlet.parts_left.store(parts, std::memory_order_relaxed);  // The queue publishes it.
      for (part = 1; part < parts; ++part) tasks_.give({&inlet, part});
      part = 0;
    }
    inlet.run(part, reporter_);
    // SYNC(parts): every part precedes the next batch.
    if (inlet.parts_left.fetch_sub(1, std::memory_order_acq_rel) == 1) {
      tasks_.give({&inlet, Task::next_batch});
    }
  }
}

// If there are no parts, the inlet is no longer this thread's.
std::size_t Pool::take_batch(Inlet& inlet) {
  if (stopping_.load(std::memory_order_relaxed)) return 0;
  bool goes_on = !inlet.is_removed.load(std::memory_order_relaxed);
  try {
    if (const std::size_t parts = goes_on ? inlet.take(options_.count, reporter_) : 0) return parts;
  } catch (const std::exception& error) {
    reporter_.error(inlet.id);
    const auto* const ours = dynamic_cast<const Error*>(&error);
    goes_on = ours == nullptr || may_pass(ours->code());
    if (goes_on) {
      os::sleep_for(pause_after_error);
      tasks_.give({&inlet, Task::next_batch});
      return 0;
    }
  }
  if (goes_on) {
    idle_.give(&inlet);
    interrupt_watcher();
  } else {
    end(inlet);
  }
  return 0;
}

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
  if (state_->incarnation == os::incarnation()) {
    stop();
  } else {
    // A forked child has none of the threads, which may have been in the middle of anything.
    static_cast<void>(state_.release());
  }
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
  return state_->pool.add(listener::make_inlet(std::move(subscriber), std::move(callback)));
}

Registration Listener::on_stream(Reader reader, OnEntry callback) {
  return state_->pool.add(listener::make_inlet(std::move(reader), std::move(callback)));
}

Registration Listener::on_stream(Consumer consumer, OnEntry callback) {
  return state_->pool.add(listener::make_inlet(std::move(consumer), std::move(callback)));
}

bool Listener::remove(Registration registration) { return state_->pool.remove(registration); }

void Listener::stop() { state_->pool.stop(); }

ListenerCounts Listener::counts() const noexcept { return state_->pool.counts(); }

}  // namespace shmq
