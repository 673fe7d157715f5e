#include <shmq/selector.hpp>

#include <algorithm>
#include <optional>
#include <vector>

#include "api/list_state.hpp"
#include "api/subscriber_state.hpp"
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
    ready.reserve(sources.size() + 1);
    vacant.reserve(sources.size() + 1);
    if (vacant.empty()) {
      sources.emplace_back();
      vacant.push_back(sources.size() - 1);
    }
    const std::size_t number = vacant.back();
    vacant.pop_back();
    if (!store) store = source->store();
    sources[number] = std::move(source);
    if (is_watched()) watch->notifier.signal();
    return number;
  }

  void remove(std::size_t number) {
    if (number >= sources.size() || std::ranges::find(vacant, number) != vacant.end()) {
      os::fail(Errc::invalid_argument, "this selector has no member " + std::to_string(number));
    }
    if (const auto source = std::move(sources[number])) source->pass_on();
    vacant.push_back(number);
    if (watch) watch->has_stray_ticket = true;
  }

  template <class Visit>
  void for_each_member(Visit visit) const {
    for (std::size_t index = 0; index < sources.size(); ++index) {
      if (sources[index]) visit(*sources[index], index);
    }
  }

  bool attempt() override {
    ready.clear();
    for_each_member([&](detail::Source& source, std::size_t index) {
      try {
        source.stream().check_usable();
        if (!source.is_ready()) return;
      } catch (const Error&) {
        // Its read will throw that error too, which tells the caller which member it was.
      }
      ready.push_back(index);
    });
    return !ready.empty();
  }

  os::Instant tick() override {
    // Nothing to throw here: attempt() reports a stream that is gone as ready.
    os::Instant next = os::Instant::max();
    for_each_member([&](auto& source, std::size_t) { next = std::min(next, source.tick()); });
    return next;
  }

  void enlist(peers::Ticket ticket) override {
    for_each_member([&](auto& source, std::size_t) { source.enlist(ticket); });
  }

  // Waking another consumer now would wake two for each entry. So a ready member hands the
  // wake-up on after its read, or, if the caller does not read it, at the next wait.
  void pass_on() noexcept override {
    for_each_member([&](detail::Source& source, std::size_t index) {
      source.owes_wake = true;
      if (!std::ranges::binary_search(ready, index)) source.pass_on();
    });
  }

  void pass_on_wake_ups() noexcept {
    for (auto& source : sources) {
      if (source && source->has_left) source.reset();
      if (source) source->pass_on();
    }
  }

  ~State() { pass_on_wake_ups(); }

  std::shared_ptr<detail::StoreState> store;             // Of the first member.
  std::vector<std::shared_ptr<detail::Source>> sources;  // Null for those that have gone.
  std::vector<std::size_t> vacant;                       // The numbers that remove() has freed.
  std::vector<std::size_t> ready;
  std::optional<Watch> watch;  // After `store`, which it needs.
};

Selector::Selector() : state_(std::make_unique<State>()) {}
Selector::Selector(Selector&& other) noexcept = default;
Selector& Selector::operator=(Selector&& other) noexcept = default;
Selector::~Selector() = default;

std::size_t Selector::add(Reader& reader) { return state_->add(reader.state_); }

std::size_t Selector::add(Consumer& consumer) { return state_->add(consumer.state_); }

std::size_t Selector::add(Subscriber& subscriber) { return state_->add(subscriber.state_); }

std::size_t Selector::add(List& list) {
  list.state_->attach(detail::ListState::IfAbsent::create);
  return state_->add(list.state_);
}

void Selector::remove(std::size_t member) { state_->remove(member); }

std::span<const std::size_t> Selector::wait(const WaitOptions& options) {
  peers::Peer& peer = state_->peer();
  state_->pass_on_wake_ups();
  if (state_->is_watched()) state_->rearm();
  if (!state_->attempt()) peers::await(peer, *state_, options.block, options.spin, options.stop);
  if (state_->is_watched() && !state_->ready.empty()) state_->watch->notifier.signal();
  return state_->ready;
}

int Selector::descriptor() {
  if (!state_->is_watched()) state_->watch.emplace(state_->peer());
  return state_->watch->notifier.descriptor();
}

}  // namespace shmq
