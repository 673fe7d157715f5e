#include <shmq/selector.hpp>

#include <algorithm>
#include <optional>
#include <vector>

#include "api/list_state.hpp"
#include "api/members.hpp"
#include "api/requests.hpp"
#include "os/failure.hpp"

namespace shmq {

struct Selector::State final : peers::Awaited {
  // A doorbell that stays armed between calls, and rings a descriptor.
  struct Watch {
    explicit Watch(peers::Peer& peer) : sleeper(peer), notifier(sleeper.make_notifier()) {
      notifier.signal();  // It is not armed until the first wait.
    }

    peers::Sleeper sleeper;
    os::Notifier notifier;
    // The ticket is still enlisted with a removed member, and would keep an empty list's file.
    bool has_stray_ticket = false;
  };

  [[nodiscard]] peers::Peer& peer() const {
    if (!store) {
      os::fail(Errc::invalid_argument, "this selector has no members; add a reader or a consumer");
    }
    return store->peer;
  }

  [[nodiscard]] bool is_watched() const noexcept { return watch && watch->sleeper.is_ours(); }

  // Must precede the look for work, as a sleeper's enlisting does. If it throws, the descriptor is
  // left readable, so that the event loop comes back.
  void rearm() {
    try {
      if (std::exchange(watch->has_stray_ticket, false)) watch->sleeper.interrupt();
      watch->notifier.reset();
      enlist(watch->sleeper.arm());
      watch->notifier.signal_at(tick());
    } catch (...) {
      watch->notifier.signal();
      throw;
    }
  }
  std::size_t add(std::shared_ptr<detail::Source> source) {
    if (store && store->peer.store_id() != source->log().peer().store_id()) {
      os::fail(Errc::invalid_argument,
               source->log().title() +
                   " is in another store than this selector's other members; "
                   "use one selector, and one thread, for each store");
    }
    if (!store) store = source->store();
    const std::size_t number = members.add(std::move(source));
    if (is_watched()) watch->notifier.signal();
    return number;
  }

  void remove(std::size_t number) {
    if (!members.remove(number)) {
      os::fail(Errc::invalid_argument, "this selector has no member " + std::to_string(number));
    }
    if (watch) watch->has_stray_ticket = true;
  }

  bool attempt() override { return members.find_ready(); }
  // It has nothing to throw, since attempt() reports a stream that is gone as ready.
  os::Instant tick() override { return members.tick(); }
  void enlist(peers::Ticket ticket) override { members.enlist(ticket); }
  void pass_on() noexcept override {
    has_slept = true;
    members.pass_on();
  }

  std::shared_ptr<detail::StoreState> store;  // Of the first member.
  detail::Members members;
  bool has_slept = false;
  std::optional<Watch> watch;  // After `store`, which it needs.
};

Selector::Selector() : state_(std::make_unique<State>()) {}
Selector::Selector(Selector&& other) noexcept = default;
Selector& Selector::operator=(Selector&& other) noexcept = default;
Selector::~Selector() = default;

std::size_t Selector::add(Reader& reader) { return state_->add(reader.state_); }

std::size_t Selector::add(Consumer& consumer) { return state_->add(consumer.state_); }

std::size_t Selector::add(Subscriber& subscriber) { return state_->add(subscriber.state_); }

std::size_t Selector::add(Requester& requester) {
  return state_->add(requester.requests_->inbox());
}

std::size_t Selector::add(List& list) {
  list.state_->attach(detail::ListState::IfAbsent::create);
  return state_->add(list.state_);
}

void Selector::remove(std::size_t member) { state_->remove(member); }

std::span<const std::size_t> Selector::wait(const WaitOptions& options) {
  peers::Peer& peer = state_->peer();
  state_->members.begin_wait();
  if (state_->is_watched()) state_->rearm();
  if (!state_->attempt()) peers::await(peer, *state_, options.block, options.spin, options.stop);
  // After a sleep, the ready set no longer forwards to the descriptor, so the loop must come back.
  const bool has_slept = std::exchange(state_->has_slept, false);
  if (state_->is_watched() && (has_slept || !state_->members.ready().empty()))
    state_->watch->notifier.signal();
  return state_->members.ready();
}

int Selector::descriptor() {
  if (!state_->is_watched()) state_->watch.emplace(state_->peer());
  return state_->watch->notifier.descriptor();
}

}  // namespace shmq
