// What readers, consumers, subscribers and lists share: being waited on, alone or in a Selector.
#pragma once

#include <memory>

#include "api/batch_buffer.hpp"
#include "group/delivery.hpp"
#include "log/reading.hpp"
#include "log/wait_list.hpp"
#include "peers/wait.hpp"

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
  virtual os::Instant tick() { return log().next_tick(); }

  /// Wakes the next sleeper of its group, if it owes a wake-up and work is left.
  void pass_on() noexcept {
    if (std::exchange(owes_wake, false)) [[unlikely]]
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
      : Source(std::move(stream)), bookmark(log::resolve(log(), start)) {}

  bool is_ready() override { return log::has_unread(log(), bookmark); }
  void enlist(peers::Ticket ticket) override {
    log::enlist(log(), log().front().for_entries, ticket);
  }

  log::Bookmark bookmark;
};

class ConsumerState final : public Source {
 public:
  ConsumerState(const GroupState& of, group::Member as)
      : Source(of.stream), view(of.view), member(std::move(as)) {}
  ConsumerState(const ConsumerState&) = delete;
  ConsumerState& operator=(const ConsumerState&) = delete;
  ~ConsumerState() { group::note_closed(view, member.owner); }

  bool is_ready() override { return group::has_work(view, member); }
  void enlist(peers::Ticket ticket) override {
    log::enlist(log(), log().front().for_entries, ticket, view.index());
  }
  void wake_next() noexcept override { group::pass_on_wake(view, member); }

  group::View view;
  group::Member member;
};

[[noreturn]] void fail_zero_count();

/// One read call. `Step` fills the entries from a walker and returns how many were missed; it is
/// told whether to poll for a stretch first, and whether time has passed since it last ran.
template <class Step>
class BlockingRead final : public peers::Awaited {
 public:
  BlockingRead(Source& source, BatchBuffer& buffer, Step step) noexcept
      : source_(source), buffer_(buffer), walker_(buffer.pin()), step_(step) {}

  Batch run(const ReadOptions& options) {
    if (options.count == 0) [[unlikely]]
      fail_zero_count();
    const bool spins = options.block > Duration::zero() && options.spin > Duration::zero();
    if (spins) source_.pacer.keep_distance();
    return buffer_.lend([&] {
      if (!step(spins)) {
        time_has_passed_ = true;
        peers::await(source_.log().peer(), *this, options.block, options.spin, options.stop);
      }
      source_.pass_on();
      if (buffer_.entries().size() < options.count) source_.pacer.found(buffer_.entries().size());
      return missed_;
    });
  }

 private:
  [[gnu::always_inline]] bool step(bool polls) {
    source_.log().check_not_deleted();
    missed_ = step_(walker_, buffer_.entries(), polls, std::exchange(time_has_passed_, false));
    return !buffer_.entries().empty() || missed_ != 0;
  }
  bool attempt() override { return step(false); }
  bool keep_trying() override { return step(true); }
  os::Instant tick() override {
    time_has_passed_ = true;
    source_.stream().check_usable();
    return source_.tick();
  }
  void enlist(peers::Ticket ticket) override { source_.enlist(ticket); }
  void rest() noexcept override {
    time_has_passed_ = true;
    buffer_.pin().drop();
  }
  void pass_on() noexcept override {
    source_.owes_wake = true;
    source_.pass_on();
  }

  Source& source_;
  BatchBuffer& buffer_;
  log::Walker walker_;
  Step step_;
  std::uint64_t missed_ = 0;
  bool time_has_passed_ = false;
};

}  // namespace shmq::detail
