#include "peers/flusher.hpp"

#include <algorithm>
#include <list>
#include <utility>

#include "os/futex.hpp"
#include "os/process.hpp"

namespace shmq::peers {

// Every access is sequentially consistent: see SYNC(flush).
class Flusher::Thread : boost::noncopyable {
 public:
  Thread() : thread_(os::start_thread("shmq-flusher", [this] { run(); })) {}
  ~Thread() {
    is_stopping_.store(true, in_order);
    ring();
    thread_.join();
    take_arrivals();
  }

  [[nodiscard]] bool is_ours() const noexcept { return incarnation_ == os::incarnation(); }

  void add(const std::shared_ptr<FlushRequest>& request) {
    auto* const arrival = new Arrival{request, arrivals_.load(in_order)};
    while (!arrivals_.compare_exchange_weak(arrival->next, arrival, in_order)) {
    }
    ring();
  }

 private:
  static constexpr auto in_order = std::memory_order_seq_cst;

  struct Arrival {
    std::shared_ptr<FlushRequest> request;
    Arrival* next;
  };
  struct Task {
    std::shared_ptr<FlushRequest> request;
    FlushRequest::Job job;
    os::Instant due;
  };

  void ring() noexcept {
    bell_.fetch_add(1, in_order);
    os::futex_wake(bell_);
  }

  void take_arrivals() {
    for (Arrival* next = arrivals_.exchange(nullptr, in_order); next != nullptr;) {
      const std::unique_ptr<Arrival> arrival(std::exchange(next, next->next));
      tasks_.push_back({arrival->request, arrival->request->job, {}});
    }
  }

  // False once the file is clean, or a writer has submitted the request anew.
  bool serve(Task& task) const {
    std::optional<os::Instant> due = task.job();
    if (!due) {
      task.request->taken_in.store(0, in_order);
      due = task.job();
      if (!due || task.request->taken_in.exchange(incarnation_, in_order) != 0) return false;
    }
    task.due = *due;
    return true;
  }

  void run() {
    for (;;) {
      const std::uint32_t bell = bell_.load(in_order);
      if (is_stopping_.load(in_order)) return;
      take_arrivals();
      os::Instant wake = os::Instant::max();
      for (auto task = tasks_.begin(); task != tasks_.end();) {
        if (task->due <= os::now() && !serve(*task)) {
          task = tasks_.erase(task);
        } else {
          wake = std::min(wake, task++->due);
        }
      }
      os::futex_wait(bell_, bell, wake);
    }
  }

  const std::uint32_t incarnation_ = os::incarnation();
  std::atomic<Arrival*> arrivals_{nullptr};
  std::atomic<std::uint32_t> bell_{0};
  std::atomic<bool> is_stopping_{false};
  std::list<Task> tasks_;  // The thread's own, while it runs.
  std::thread thread_;
};

Flusher::~Flusher() {
  const Thread* const thread = thread_.load(std::memory_order_relaxed);  // No writer is left.
  if (thread != nullptr && thread->is_ours()) delete thread;
}

Flusher::Thread& Flusher::thread() {
  Thread* known = thread_.load(std::memory_order_acquire);  // SYNC(flush)
  if (known != nullptr && known->is_ours()) return *known;
  auto fresh = std::make_unique<Thread>();
  // SYNC(flush). Of writers that start a thread at once, the first to finish provides it.
  if (!thread_.compare_exchange_strong(known, fresh.get(), std::memory_order_acq_rel))
    return *known;
  return *fresh.release();
}

bool Flusher::submit(const std::shared_ptr<FlushRequest>& request) noexcept {
  auto& taken_in = request->taken_in;  // SYNC(flush): all.
  if (taken_in.load(std::memory_order_seq_cst) == os::incarnation()) return true;
  try {
    Thread& running = thread();
    if (taken_in.exchange(os::incarnation(), std::memory_order_seq_cst) != os::incarnation()) {
      running.add(request);
    }
    return true;
  } catch (const std::exception&) {
    taken_in.store(0, std::memory_order_seq_cst);
    return false;
  }
}

}  // namespace shmq::peers
