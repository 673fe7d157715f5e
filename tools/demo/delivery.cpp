#include "demo/delivery.hpp"

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <cstdio>
#include <optional>
#include <stdexcept>
#include <utility>

#include <shmq/shmq.hpp>

#include "demo/children.hpp"
#include "demo/shared_array.hpp"

namespace shmq::demo {
namespace {

using namespace std::chrono_literals;

// Far less than passes through it, so that the stream's memory is reused many times.
constexpr std::uint64_t capacity = std::uint64_t{4} << 20;
constexpr std::array producers{"producer-1", "producer-2"};
constexpr std::array consumers{"consumer-1", "consumer-2"};

/// What the parent and one consumer tell each other.
struct Mailbox {
  std::atomic<std::uint64_t> held;  // From the consumer: it waits to be killed, holding so many.
  std::atomic<bool> all_added;      // From the parent.
  Clock::time_point last_ack;       // From the consumer, read once it has ended.
};

class Run {
 public:
  Run(std::string store, std::uint64_t entries)
      : store_(std::move(store)), entries_(entries), tally_(entries) {}

  Delivery supervise();

 private:
  // In the parent.
  void start_producer(std::size_t index);
  void start_consumer(std::size_t index);
  void restart_victim(std::size_t index, const Group& group);
  bool react(const Group& group);
  template <class Names>
  [[nodiscard]] bool ended(const Names& names) const {
    return std::none_of(names.begin(), names.end(),
                        [this](const char* name) { return children_.is_running(name); });
  }

  // In the children.
  void produce(std::uint64_t first, std::uint64_t end);
  void consume(const char* name, Mailbox& mailbox);
  void handle(Consumer& consumer, const Batch& batch, Mailbox& mailbox);
  [[nodiscard]] bool is_fatal(const Entry& entry) const;
  [[noreturn]] void await_death(const Batch& batch, Mailbox& mailbox);

  [[nodiscard]] Stream open_stream() const {
    return Store::open(store_).stream("jobs", {.capacity = capacity});
  }
  [[nodiscard]] Group open_group() const { return open_stream().group("workers"); }

  std::string store_;
  std::uint64_t entries_;
  Tally tally_;
  SharedArray<Mailbox> mailboxes_{consumers.size()};
  std::uint64_t held_ = 0;
  Children children_;
};

void Run::produce(std::uint64_t first, std::uint64_t end) {
  const Stream stream = open_stream();
  for (std::uint64_t number = first; number < end; ++number) {
    const Payload payload(number, Clock::now());
    stream.add(Message::raw(payload.bytes()), {.block = patience});
    tally_.note_added(number);
  }
}

void Run::consume(const char* name, Mailbox& mailbox) {
  Consumer consumer = open_group().consumer(name);
  // Whatever an earlier process of this name left unfinished comes first.
  handle(consumer, consumer.read_pending(), mailbox);
  for (;;) {
    const bool all_added = mailbox.all_added;  // Before the read, so that empty means finished.
    const Batch batch = consumer.read({.count = 64, .block = 10ms});
    if (batch.empty() && all_added) return;
    if (std::any_of(batch.begin(), batch.end(), [this](const Entry& e) { return is_fatal(e); })) {
      await_death(batch, mailbox);
    }
    handle(consumer, batch, mailbox);
  }
}

void Run::handle(Consumer& consumer, const Batch& batch, Mailbox& mailbox) {
  if (batch.empty()) return;
  const Clock::time_point received = Clock::now();
  for (const Entry& entry : batch) {
    tally_.note_received(entry.payload(), received, consumer.ack(entry.id()));
  }
  mailbox.last_ack = Clock::now();
}

// Whoever draws the entry halfway through the first producer's share is killed. Choosing by entry
// and not by time makes sure that the kill finds work in hand.
bool Run::is_fatal(const Entry& entry) const {
  const std::optional<Payload> payload = Payload::verify(entry.payload());
  return payload && payload->number() == entries_ / producers.size() / 2;
}

void Run::await_death(const Batch& batch, Mailbox& mailbox) {
  const Clock::time_point received = Clock::now();
  for (const Entry& entry : batch) {
    tally_.note_received(entry.payload(), received, /*acknowledged=*/false);
  }
  mailbox.held = batch.size();
  Children::wake_parent();
  sleep(patience.count());
  throw std::runtime_error("waited in vain to be killed");
}

void Run::start_producer(std::size_t index) {
  const std::uint64_t first = entries_ * index / producers.size();
  const std::uint64_t end = entries_ * (index + 1) / producers.size();
  const pid_t pid = children_.start(producers[index], [&] { produce(first, end); });
  std::printf("  started %s (pid %d)\n", producers[index], pid);
}

void Run::start_consumer(std::size_t index) {
  const char* name = consumers[index];
  const pid_t pid = children_.start(name, [&] { consume(name, mailboxes_[index]); });
  std::printf("  started %s (pid %d)\n", name, pid);
}

void Run::restart_victim(std::size_t index, const Group& group) {
  const char* name = consumers[index];
  children_.kill(name);
  held_ += mailboxes_[index].held.exchange(0);
  std::printf("  killed  %s with SIGKILL; entries left pending under its name: %zu\n", name,
              group.pending({.consumer = name}).size());
  start_consumer(index);
}

// Answers whatever the children have done. True once all have ended.
bool Run::react(const Group& group) {
  for (std::size_t index = 0; index < consumers.size(); ++index) {
    if (mailboxes_[index].held > 0) restart_victim(index, group);
    mailboxes_[index].all_added = ended(producers);
  }
  return ended(producers) && ended(consumers);
}

Delivery Run::supervise() {
  std::printf("Passing %" PRIu64 " entries of %zu bytes through a %" PRIu64 " MiB stream in %s\n",
              entries_, sizeof(Payload), capacity >> 20, store_.c_str());
  const Group group = open_group();

  const Clock::time_point start = Clock::now();
  for (std::size_t index = 0; index < consumers.size(); ++index) start_consumer(index);
  for (std::size_t index = 0; index < producers.size(); ++index) start_producer(index);
  children_.wait_until([&] { return react(group); });

  Clock::time_point end = start;
  for (const Mailbox& mailbox : mailboxes_) end = std::max(end, mailbox.last_ack);
  return {.counts = tally_.count(),
          .held = held_,
          .left_pending = group.pending_summary().count,
          .elapsed = end - start,
          .delays = tally_.delays()};
}

}  // namespace

Delivery run_delivery(const std::string& store, std::uint64_t entries) {
  return Run(store, entries).supervise();
}

}  // namespace shmq::demo
