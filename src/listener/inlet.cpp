#include "listener/inlet.hpp"

#include <algorithm>
#include <optional>
#include <tuple>

#include "os/failure.hpp"

namespace shmq::listener {
namespace {

template <class Handle, class Callback>
class InletOf : public Inlet {
 public:
  InletOf(Handle handle, Callback callback)
      : handle_(std::move(handle)), callback_(std::move(callback)) {
    if (!callback_) os::fail(Errc::invalid_argument, "a listener's callback must not be empty");
  }

  std::size_t join(Selector& selector) override { return selector.add(handle_); }

 protected:
  Handle handle_;
  Callback callback_;
};

class MessageInlet final : public InletOf<Subscriber, Listener::OnMessage> {
 public:
  using InletOf::InletOf;

  std::size_t take(std::size_t count, Reporter& reporter) override {
    batch_ = {};
    batch_ = handle_.receive({.count = count});
    reporter.missed(id, batch_.missed());
    by_channel_.clear();
    for (const Publication message : batch_) by_channel_.push_back({message, by_channel_.size()});
    std::ranges::sort(by_channel_, {}, [](const Numbered& one) {
      return std::tie(one.message.channel, one.number);
    });
    starts_.clear();
    for (std::size_t at = 0; at < by_channel_.size(); ++at) {
      if (at == 0 || by_channel_[at].message.channel != by_channel_[at - 1].message.channel) {
        starts_.push_back(at);
      }
    }
    starts_.push_back(by_channel_.size());
    return starts_.size() - 1;
  }

  void run(std::size_t part, Reporter& reporter) noexcept override {
    for (std::size_t at = starts_[part]; at < starts_[part + 1]; ++at) {
      reporter.call(id, [&] { callback_(by_channel_[at].message); });
    }
  }

 private:
  struct Numbered {
    Publication message;
    std::size_t number = 0;
  };

  Publications batch_;
  std::vector<Numbered> by_channel_;
  std::vector<std::size_t> starts_;  // Of each part, and the end of the last.
};

class ReaderInlet final : public InletOf<Reader, Listener::OnEntry> {
 public:
  using InletOf::InletOf;

  std::size_t take(std::size_t count, Reporter& reporter) override {
    batch_ = {};
    batch_ = handle_.read({.count = count});
    reporter.missed(id, batch_.missed());
    return batch_.empty() ? 0 : 1;
  }

  void run(std::size_t /*part*/, Reporter& reporter) noexcept override {
    for (const Entry& entry : batch_) reporter.call(id, [&] { callback_(entry); });
  }

 private:
  Batch batch_;
};

class ConsumerInlet final : public InletOf<Consumer, Listener::OnEntry> {
 public:
  using InletOf::InletOf;

  std::size_t take(std::size_t count, Reporter& reporter) override {
    batch_ = {};
    if (pending_after_) {
      batch_ = handle_.read_pending(*pending_after_, count);
      pending_after_ = batch_.empty() ? std::nullopt : std::optional(batch_.back().id());
    }
    if (batch_.empty()) batch_ = handle_.read({.count = count});
    reporter.missed(id, batch_.missed());
    return batch_.empty() ? 0 : 1;
  }

  void run(std::size_t /*part*/, Reporter& reporter) noexcept override {
    for (const Entry& entry : batch_) {
      if (entry.is_trimmed()) {
        reporter.missed(id, 1);
      } else if (!reporter.call(id, [&] { callback_(entry); })) {
        continue;
      }
      try {
        handle_.ack(entry.id());
      } catch (const std::exception&) {
        reporter.error(id);
      }
    }
  }

 private:
  Batch batch_;
  std::optional<Id> pending_after_ = Id::min();  // Empty once it has been through them.
};

}  // namespace

void Reporter::error(Registration source) noexcept {
  errors_.fetch_add(1, std::memory_order_relaxed);
  try {
    if (options_.on_error) options_.on_error(source, std::current_exception());
  } catch (...) {
  }
}

void Reporter::missed(Registration source, std::uint64_t count) noexcept {
  if (count == 0) return;
  missed_.fetch_add(count, std::memory_order_relaxed);
  try {
    if (options_.on_missed) options_.on_missed(source, count);
  } catch (...) {
  }
}

ListenerCounts Reporter::counts() const noexcept {
  constexpr auto relaxed = std::memory_order_relaxed;
  return {handled_.load(relaxed), errors_.load(relaxed), missed_.load(relaxed)};
}

std::unique_ptr<Inlet> make_inlet(Subscriber subscriber, Listener::OnMessage callback) {
  return std::make_unique<MessageInlet>(std::move(subscriber), std::move(callback));
}

std::unique_ptr<Inlet> make_inlet(Reader reader, Listener::OnEntry callback) {
  return std::make_unique<ReaderInlet>(std::move(reader), std::move(callback));
}

std::unique_ptr<Inlet> make_inlet(Consumer consumer, Listener::OnEntry callback) {
  return std::make_unique<ConsumerInlet>(std::move(consumer), std::move(callback));
}

}  // namespace shmq::listener
