#include <shmq/store.hpp>
#include <shmq/subscriber.hpp>

#include "api/subscriber_state.hpp"
#include "log/settings.hpp"
#include "os/failure.hpp"
#include "pubsub/inbox.hpp"

namespace shmq {
namespace detail {

// Takes the membership last, so that after a failure the caller's closes the slot and its files.
SubscriberState::SubscriberState(const std::shared_ptr<StoreState>& store,
                                 std::unique_ptr<pubsub::Membership>& membership,
                                 const SubscriberOptions& options)
    : Source(std::make_shared<StreamState>(StreamState{
          store, pubsub::create_inbox(membership->registry(), membership->ref(), options)})),
      journal_(membership->registry(), membership->ref()),
      bookmark_(log::resolve(log(), Start::oldest())),
      membership_(std::move(membership)) {}

bool SubscriberState::is_ready() {
  check_ours();
  return log::has_news(log(), bookmark_) || membership_->misses() != 0;
}

void SubscriberState::enlist(peers::Ticket ticket) {
  tidier_.rest(log());
  log::enlist(log(), log().front().for_entries, ticket);
}

os::Instant SubscriberState::tick() { return log().next_tick(); }

Batch SubscriberState::receive(const ReadOptions& options) {
  check_ours();
  log().check_usable();
  const auto step = [&](log::Walker& walker, std::vector<Entry>& entries, bool lingers,
                        bool /*later*/) {
    const std::uint64_t overrun = log::read_on(walker, bookmark_, options.count, lingers, entries);
    tidier_.passed(log(), bookmark_.place);
    return overrun + membership_->take_misses();
  };
  return BlockingRead(*this, free_buffer(), step).run(options);
}

void SubscriberState::leave() noexcept {
  has_left = true;
  membership_.reset();
}

void SubscriberState::fail_inherited() {
  os::fail(Errc::invalid_argument,
           "this subscriber belongs to the process that forked this one; make another here");
}

}  // namespace detail

namespace {

pubsub::Journal& own_journal(detail::SubscriberState& state) {
  state.check_ours();
  return state.journal();
}

std::vector<std::string> copy_of(const pubsub::Journal::Names& names) {
  return {names.begin(), names.end()};
}

}  // namespace

Subscriber Store::subscriber(const SubscriberOptions& options) const {
  log::check_options({.capacity = options.capacity});
  pubsub::Registry& registry = state_->broker.registry();
  registry.check_present();
  auto membership = std::make_unique<pubsub::Membership>(registry);
  return Subscriber(std::make_shared<detail::SubscriberState>(state_, membership, options));
}

std::size_t Store::publish(std::string_view channel, std::string_view payload) const {
  return state_->broker.publish(channel, payload);
}

std::vector<std::string> Store::channels(std::optional<std::string_view> pattern) const {
  return state_->broker.channels(pattern);
}

std::size_t Store::subscriber_count(std::string_view channel) const {
  return state_->broker.subscriber_count(channel);
}

std::size_t Store::pattern_count() const { return state_->broker.pattern_count(); }

Publication Publications::decode(const Entry& entry) { return pubsub::decode(entry); }

Subscriber::~Subscriber() {
  if (state_) state_->leave();
}

bool Subscriber::subscribe(std::string_view channel) {
  return own_journal(*state_).add(pubsub::By::channel, channel);
}

bool Subscriber::subscribe_pattern(std::string_view pattern) {
  return own_journal(*state_).add(pubsub::By::pattern, pattern);
}

bool Subscriber::unsubscribe(std::string_view channel) {
  return own_journal(*state_).remove(pubsub::By::channel, channel);
}

bool Subscriber::unsubscribe_pattern(std::string_view pattern) {
  return own_journal(*state_).remove(pubsub::By::pattern, pattern);
}

std::vector<std::string> Subscriber::channels() const {
  return copy_of(state_->journal().names(pubsub::By::channel));
}

std::vector<std::string> Subscriber::patterns() const {
  return copy_of(state_->journal().names(pubsub::By::pattern));
}

std::size_t Subscriber::subscription_count() const noexcept {
  const pubsub::Journal& journal = state_->journal();
  return journal.names(pubsub::By::channel).size() + journal.names(pubsub::By::pattern).size();
}

bool Subscriber::still_wants(const Publication& message) const noexcept {
  const pubsub::By by = message.pattern ? pubsub::By::pattern : pubsub::By::channel;
  return state_->journal().names(by).contains(message.pattern.value_or(message.channel));
}

Publications Subscriber::receive(const ReadOptions& options) {
  return Publications(state_->receive(options));
}

}  // namespace shmq
