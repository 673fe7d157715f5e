// What readers, consumers, subscribers and lists share: being waited on, alone or in a Selector.
#pragma once

#include <memory>

#include "api/batch_buffer.hpp"
#include "group/delivery.hpp"
#include "log/wait_list.hpp"
#include "peers/wait.hpp"
#include "reading/reading.hpp"

#include <boost/core/noncopyable.hpp>

namespace shmq::detail {

class Source : boost::noncopyable {
 public:
  [[nodiscard]] Log& log() const noexcept { return *stream_->log; }
  [[nodiscard]] const StreamState& stream() const noexcept { return *stream_; }
  [[nodiscard]] const std::shared_ptr<StoreState>& store() const noexcept { return stream_->store; }
  [[nodiscard, gnu::always_inline]] BatchBuffer& free_buffer() { return buffers_.take(stream_); }

  /// Whether a read would return something.
  virtual bool is_ready() = 0;
  virtual void enlist(peers::Ticket ticket) = 0;
  /// Called while it is waited on, and returns when to call it again. Throws nothing.
  virtual os::Instant tick() {
    stream().deliver_if_due();
    return log().next_tick();
  }

  /// Whether a ring of the ticket that it has left with its log announces all that can make it
  /// ready.
  [[nodiscard]] virtual bool can_idle() const noexcept { return true; }

  /// Wakes the next sleeper of its group, if it owes a wake-up and work is left.
  [[gnu::always_inline]] void pass_on() noexcept {
    if (!owes_wake) [[likely]]
      return;
    owes_wake = false;
    wake_next();
  }
  /// Set after a sleep, which may have used up the one wake-up that its group got.
  bool owes_wake = false;
  /// Set when its handle has gone and a Selector should let go of it too.
  bool has_left = false;
  peers::Pacer pacer;

 protected:
  explicit Source(std::shared_ptr<StreamState> stream) noexcept : stream_(std::move(stream)) {}
  ~Source() = default;

  /// Switches to another log, or none. Returns the old one, which no idle buffer holds any more.
  std::shared_ptr<StreamState> rebind(std::shared_ptr<StreamState> stream) noexcept {
    buffers_ = {};
    return std::exchange(stream_, std::move(stream));
  }

 private:
  virtual void wake_next() noexcept {}

  std::shared_ptr<StreamState> stream_;
  BufferPool buffers_;
};

class ReaderState final : public Source {
 public:
  ReaderState(std::shared_ptr<StreamState> stream, Start start)
      : Source(std::move(stream)), bookmark(reading::resolve(log(), start)) {}

  bool is_ready() override {
    stream().deliver_if_due();
    return reading::has_unread(log(), bookmark);
  }
  void enlist(peers::Ticket ticket) override {
    log::enlist(log(), log().front().for_entries, ticket);
  }

  reading::Bookmark bookmark;
};

class ConsumerState final : public Source {
 public:
  ConsumerState(const GroupState& of, group::Member as)
      : Source(of.stream), view(of.view), member(std::move(as)) {}
  ~ConsumerState() { group::note_closed(view, member.owner); }

  bool is_ready() override {
    stream().deliver_if_due();
    return group::has_work(view, member);
  }
  void enlist(peers::Ticket ticket) override {
    log::enlist(log(), log().front().for_entries, ticket, view.index());
  }
  void wake_next() noexcept override { group::pass_on_wake(view, member); }
  /// Every read begins with this, since acks look for their entries in the last read's buffer.
  void before_reusing_buffer() noexcept { member.last_delivery.entries = nullptr; }

  os::WallClock clock;
  group::View view;
  group::Member member;
};

[[noreturn]] void fail_zero_count();

/// The waiting part of a read: see read_from().
template <class Step>
class BlockingRead final : public peers::Awaited {
 public:
  BlockingRead(Source& source, BatchBuffer& buffer, Step step) noexcept
      : source_(source), buffer_(buffer), step_(step) {}

  /// Returns how many entries were missed.
  [[gnu::noinline]] std::uint64_t run(const ReadOptions& options) {
    peers::await(source_.log().peer(), *this, options.block, options.spin, options.stop);
    return missed_;
  }

 private:
  [[gnu::noinline]] bool step(bool polls) {
    source_.log().check_not_deleted();
    missed_ = step_(buffer_, polls);
    return !buffer_.entries().empty() || missed_ != 0;
  }
  bool attempt() override { return step(false); }
  bool keep_trying() override { return step(true); }
  os::Instant tick() override {
    source_.stream().check_usable();
    return source_.tick();
  }
  void enlist(peers::Ticket ticket) override { source_.enlist(ticket); }
  void rest() noexcept override { buffer_.pin().drop(); }
  void pass_on() noexcept override {
    source_.owes_wake = true;
    source_.pass_on();
  }

  Source& source_;
  BatchBuffer& buffer_;
  Step step_;
  std::uint64_t missed_ = 0;
};

/// One read call, whose caller has checked that the log is there. `step` fills a buffer and returns
/// how many entries were missed. It is given the buffer, and whether to poll for a stretch first.
/// `end`, if given, is where `step` leaves the place after the last entry that it has read.
template <class Step>
[[gnu::always_inline]] inline Batch read_from(Source& source, const ReadOptions& options, Step step,
                                              const log::Place* end = nullptr) {
  if (options.count == 0) [[unlikely]]
    fail_zero_count();
  const bool spins = options.block > Duration::zero() && options.spin > Duration::zero();
  if (spins) source.pacer.keep_distance();
  BatchBuffer& buffer = source.free_buffer();
  Batch batch = buffer.lend([&]() __attribute__((always_inline)) {
    const std::uint64_t missed = step(buffer, spins);
    if (!buffer.entries().empty() || missed != 0 || options.block <= Duration::zero()) [[likely]]
      return missed;
    return BlockingRead(source, buffer, step).run(options);
  });
  source.pass_on();
  if (batch.size() > 1) {
    // A full batch pins the segment of `end`, and may have reached the writer too.
    const bool is_full = batch.size() == options.count;
    source.pacer.found(batch.size(), !is_full || (end != nullptr && end->has_record() == false));
  }
  return batch;
}

}  // namespace shmq::detail
