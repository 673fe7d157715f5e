#include <shmq/selector.hpp>

#include <algorithm>
#include <vector>

#include "api/source.hpp"
#include "os/failure.hpp"

namespace shmq {

struct Selector::State final : log::Awaited {
  std::size_t add(std::shared_ptr<detail::Source> source) {
    if (!sources.empty() &&
        sources.front()->log().peer().store_id() != source->log().peer().store_id()) {
      os::fail(Errc::invalid_argument,
               source->log().title() +
                   " is in another store than this selector's other members; "
                   "use one selector, and one thread, for each store");
    }
    ready.reserve(sources.size() + 1);
    sources.push_back(std::move(source));
    return sources.size() - 1;
  }

  bool attempt() override {
    ready.clear();
    for (std::size_t index = 0; index < sources.size(); ++index) {
      try {
        sources[index]->log().check_usable();
        if (!sources[index]->is_ready()) continue;
      } catch (const Error&) {
        // Its read will throw the same, which tells the caller which member it was.
      }
      ready.push_back(index);
    }
    return !ready.empty();
  }

  os::Instant tick() override {
    // Nothing to throw here: attempt() reports a stream that is gone as ready.
    os::Instant next = os::Instant::max();
    for (const auto& source : sources) next = std::min(next, source->log().next_tick());
    return next;
  }

  void enlist(peers::Ticket ticket) override {
    for (const auto& source : sources) source->enlist(ticket);
  }

  // Waking another consumer now would wake two for each entry. So a ready member hands the
  // wake-up on after its read, or, if the caller does not read it, at the next wait.
  void pass_on() noexcept override {
    for (std::size_t index = 0; index < sources.size(); ++index) {
      sources[index]->owes_wake = true;
      if (!std::ranges::binary_search(ready, index)) sources[index]->pass_on();
    }
  }

  void settle_debts() const noexcept {
    for (const auto& source : sources) source->pass_on();
  }

  ~State() { settle_debts(); }

  std::vector<std::shared_ptr<detail::Source>> sources;
  std::vector<std::size_t> ready;
};

Selector::Selector() : state_(std::make_unique<State>()) {}
Selector::Selector(Selector&& other) noexcept = default;
Selector& Selector::operator=(Selector&& other) noexcept = default;
Selector::~Selector() = default;

std::size_t Selector::add(Reader& reader) { return state_->add(reader.state_); }

std::size_t Selector::add(Consumer& consumer) { return state_->add(consumer.state_); }

std::span<const std::size_t> Selector::wait(const WaitOptions& options) {
  if (state_->sources.empty()) {
    os::fail(Errc::invalid_argument, "this selector has no members; add a reader or a consumer");
  }
  state_->settle_debts();
  if (!state_->attempt()) {
    log::await(state_->sources.front()->log().peer(), *state_, options.block, options.spin,
               options.stop);
  }
  return state_->ready;
}

}  // namespace shmq
