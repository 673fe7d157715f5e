// What a Subscriber points to.
#pragma once

#include <memory>

#include "api/source.hpp"
#include "pubsub/journal.hpp"
#include "pubsub/membership.hpp"

namespace shmq::detail {

class SubscriberState final : public Source {
 public:
  SubscriberState(const std::shared_ptr<StoreState>& store,
                  std::unique_ptr<pubsub::Membership>& membership,
                  const SubscriberOptions& options);

  bool is_ready() override;
  void enlist(peers::Ticket ticket) override;
  os::Instant tick() override;
  [[nodiscard]] bool can_idle() const noexcept override { return expiry_subscriptions_ == 0; }

  /// From this instant on it counts as ready, whatever it has.
  void set_alarm(os::Instant alarm) noexcept {
    // A Selector must set its timer anew.
    if (alarm < std::exchange(alarm_, alarm)) log::announce_entries(log());
  }

  [[nodiscard]] bool is_ours() const { return membership_->is_ours(); }
  [[nodiscard]] std::uint32_t slot() const noexcept { return membership_->ref().slot; }
  /// Throws in a forked child.
  void check_ours() const {
    if (!is_ours()) [[unlikely]]
      fail_inherited();
  }
  [[nodiscard]] pubsub::Journal& journal() noexcept { return journal_; }
  /// add() and remove() return false if there was nothing to change.
  bool add(pubsub::By by, std::string_view name);
  bool remove(pubsub::By by, std::string_view name);
  Batch receive(const ReadOptions& options);
  /// Ends the subscriptions now, although a Selector may keep this object a while.
  void leave() noexcept {
    has_left = true;
    membership_.reset();
  }

 private:
  [[noreturn]] static void fail_inherited();
  [[nodiscard]] bool may_reap() noexcept;

  pubsub::Journal journal_;
  reading::Bookmark bookmark_;
  std::size_t expiry_subscriptions_ = 0;  // If not zero, it wakes at every key's deadline.
  os::Instant alarm_ = os::Instant::max();
  pubsub::InboxTrimmer trimmer_;
  std::unique_ptr<pubsub::Membership> membership_;  // Null once it has left.
};

std::shared_ptr<SubscriberState> make_subscriber(const std::shared_ptr<StoreState>& store,
                                                 const SubscriberOptions& options);

}  // namespace shmq::detail
